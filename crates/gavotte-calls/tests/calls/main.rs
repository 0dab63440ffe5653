//! Tests of the public API, against loopback servers that they start.

mod capture;
mod contracts;
mod endpoint;
mod fallback;
mod gather;
mod guards;
mod pool;
mod redaction;
mod retries;
mod server;
mod telemetry;
mod transport;

use std::time::Duration;

use gavotte_calls::{Capture, Outcome};

type Plain = Outcome<u32, &'static str>;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The reason and capture of an outcome that must be unknown.
#[track_caller]
fn unknown<T, D>(outcome: Outcome<T, D>) -> (String, Capture) {
    match outcome {
        Outcome::Unknown { reason, capture: Some(capture), .. } => (reason, *capture),
        other => panic!("expected an unknown outcome with a capture, got {}", other.kind()),
    }
}
