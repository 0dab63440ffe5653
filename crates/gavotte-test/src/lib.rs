//! Tools for testing Gavotte services: a private PostgreSQL and Kafka in
//! [`stack`], and [`eventually`] to wait on a condition.

mod eventually;
pub mod stack;

pub use eventually::{TimedOut, eventually};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/private-stack.md")]
struct Manual;
