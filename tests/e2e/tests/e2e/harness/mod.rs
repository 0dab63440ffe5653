//! A world for each test, and handlers that do what the test scripts.

mod handlers;
mod logs;
mod puppet;
mod world;

use std::time::Duration;

use gavotte::{Cause, Outcome, Retry};
pub(crate) use gavotte_e2e::types::{Begin, Did, NoCredit, NoStock};
pub(crate) use gavotte_e2e::{soon, until};
pub(crate) use gavotte_protocol::record::RecordKind;
pub(crate) use tokio_util::sync::CancellationToken as Gate;

pub(crate) use self::logs::{logged, until_logged};
pub(crate) use self::puppet::{ANY, Act, Puppet};
pub(crate) use self::world::{Shop, World};

pub(crate) fn begin() -> Begin {
    Begin { note: "hello".into() }
}

pub(crate) fn did(what: &str) -> Did {
    Did { what: what.into() }
}

/// This many attempts, with next to no pause.
pub(crate) fn attempts(count: u32) -> Retry {
    Retry::attempts(count).pauses(Duration::from_millis(10), Duration::from_millis(10))
}

#[track_caller]
pub(crate) fn cause(outcome: Outcome) -> Cause {
    match outcome {
        Outcome::Compensated(cause) => cause,
        Outcome::Completed => panic!("the saga completed"),
    }
}
