//! Guards and combinators for anything that ends in an [`Outcome`](crate::Outcome).

mod backoff;
mod breaker;
mod bulkhead;
mod fallback;
mod gather;
mod layer;
mod pool;
mod rate_limit;
mod stack;

pub use backoff::Backoff;
pub use breaker::Breaker;
pub use bulkhead::Bulkhead;
pub use fallback::Fallback;
pub use gather::{Gathered, Need, scatter, traverse};
pub use layer::Resilient;
pub use pool::BlockingPool;
pub use rate_limit::RateLimit;
pub(crate) use stack::Repeat;
pub use stack::Resilience;

/// Stands for "never" where a setting is added to a clock, which would overflow.
const YEAR: std::time::Duration = std::time::Duration::from_secs(365 * 24 * 60 * 60);
