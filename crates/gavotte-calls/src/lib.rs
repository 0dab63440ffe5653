//! Calls to systems that are slow, flaky and unlike their documentation.
//!
//! Every call ends in an [`Outcome`], which says whether it had an effect, had
//! none, or may have had one. Nothing here needs Kafka or a database.
//!
//! The default feature `client` adds HTTP endpoints and resilience. Without it
//! the crate holds outcomes, captures, contracts and [`watch_blocking`], and
//! depends on no async runtime.

mod capture;
mod contract;
mod metrics;
mod outcome;
mod watch;

pub use capture::{Capture, CapturedRequest, CapturedResponse, Content};
pub use contract::{Invariants, Policy, Violation, Violations, refine};
pub use outcome::{Deferral, Outcome};
pub use refine::Refined;
pub use watch::{WatchBlocking, watch_blocking};

#[cfg(feature = "client")]
mod http;
#[cfg(feature = "client")]
mod redact;
#[cfg(feature = "client")]
mod resilience;

#[cfg(feature = "client")]
pub use self::{
    http::{
        Body, Endpoint, Exchange, Mapper, Mismatch, Provider, ProviderBuilder, ProviderError,
        Reply, Request, When,
    },
    resilience::{
        Backoff, BlockingPool, Breaker, Bulkhead, Fallback, Gathered, Need, RateLimit, Resilience,
        Resilient, scatter, traverse,
    },
};

#[cfg(all(doctest, feature = "client"))]
#[doc = include_str!("../../../docs/calls.md")]
struct Manual;
