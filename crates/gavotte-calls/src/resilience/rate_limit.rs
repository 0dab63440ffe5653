//! The rate limit: governor's algorithm on tokio's clock.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use tokio::time::Instant;

use super::YEAR;
use crate::metrics::Events;

/// Defers calls beyond a rate, within this process. Clones share the allowance.
#[derive(Debug, Clone)]
pub struct RateLimit {
    limiter: Arc<RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Duration>>>,
    events: Events,
}

impl RateLimit {
    /// Admits a burst of `calls` attempts (at least one), and refills evenly over `per`.
    pub fn new(name: &'static str, calls: u32, per: Duration) -> Self {
        let calls = NonZeroU32::new(calls).unwrap_or(NonZeroU32::MIN);
        // A period that rounds to zero is no limit.
        let quota = Quota::with_period(per.min(YEAR) / calls.get())
            .map_or(Quota::per_second(NonZeroU32::MAX), |quota| quota.allow_burst(calls));
        Self {
            limiter: Arc::new(RateLimiter::direct_with_clock(quota, TokioClock(Instant::now()))),
            events: Events::new("gavotte_rate_limit_events", "Rate limit decisions", name),
        }
    }

    /// Spends one call, or says when there will be one.
    pub(super) fn admit(&self) -> Result<(), Duration> {
        let decision = self.limiter.check();
        self.events.count(if decision.is_ok() { "admitted" } else { "deferred" });
        decision.map_err(|not_until| not_until.wait_time_from(self.limiter.clock().now()))
    }
}

/// Follows `tokio::time::pause`, which governor's own clocks do not.
#[derive(Debug, Clone)]
struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}
