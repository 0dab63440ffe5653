//! Choosing loopback ports, and losing the race for one.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Error;

/// Below the ephemeral range, where an outgoing connection could take the port first.
const PORTS: Range<u16> = 20_000..30_000;
const ATTEMPTS: usize = 5;

/// A TCP port that is free on 127.0.0.1 now.
///
/// Calls in one process take turns through 10,000 ports, so they do not collide.
/// Another process can still bind the port before the caller does.
pub fn free_port() -> Result<u16, Error> {
    static NEXT: LazyLock<AtomicUsize> = LazyLock::new(|| fastrand::usize(..PORTS.len()).into());
    let mut cause = io::ErrorKind::AddrInUse.into();
    for _ in PORTS {
        let port = PORTS.start + (NEXT.fetch_add(1, Ordering::Relaxed) % PORTS.len()) as u16;
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            Ok(_) => return Ok(port),
            Err(error) => cause = error,
        }
    }
    Err(Error::Io { action: format!("find a free loopback port in {PORTS:?}"), cause })
}

/// Repeats `start`, which picks new ports each time, while its server dies saying `bind_failure`.
pub(super) fn retry_if_taken<T>(
    bind_failure: &str,
    mut start: impl FnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    for _ in 1..ATTEMPTS {
        match start() {
            Err(Error::Exited { log_tail, .. }) if log_tail.contains(bind_failure) => {}
            outcome => return outcome,
        }
    }
    start()
}

/// A source of ports that gives one already in use on the given turn, and its listener.
#[cfg(test)]
pub(super) fn taken_at(turn: u32) -> (impl FnMut() -> Result<u16, Error>, TcpListener) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (taken, mut turns) = (listener.local_addr().unwrap().port(), 0..);
    (move || if turns.next() == Some(turn) { Ok(taken) } else { free_port() }, listener)
}
