//! Gavotte's rules: the contract and its checker, the fold, and the partition machine.
//!
//! Nothing here does I/O, reads a clock or is async, so services, the monitor and tests all run
//! the same code. Services use what `gavotte` re-exports; any release may change the rest.

pub mod contract;
mod diagnostic;
pub mod fold;
pub mod journal;
pub mod machine;
pub mod record;
mod retry;
mod time;
pub mod work;

pub use diagnostic::{Diagnostic, Diagnostics};
pub use retry::Retry;
pub use time::Timestamp;
