//! How often to try, and how long to wait in between.

use std::time::Duration;

/// Exponential backoff with jitter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Backoff {
    attempts: u32,
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// Makes up to `attempts` attempts, the first included, with waits that double from 100 ms to 5 s.
    pub fn attempts(attempts: u32) -> Self {
        Self { attempts, first: Duration::from_millis(100), longest: Duration::from_secs(5) }
    }

    /// Sets the first and the longest wait. A longer `Retry-After` ends the
    /// call, and is handed to the caller.
    pub fn waits(self, first: Duration, longest: Duration) -> Self {
        Self { first, longest, ..self }
    }

    /// The wait after `made` attempts, or `None` to stop.
    pub(super) fn wait(&self, made: u32, asked: Option<Duration>) -> Option<Duration> {
        let asked = asked.unwrap_or_default();
        if made >= self.attempts || asked > self.longest {
            return None;
        }
        let full = self.first.saturating_mul(2_u32.saturating_pow(made - 1)).min(self.longest);
        Some(jitter(full).max(asked))
    }
}

/// From half of `wait` to all of it, so that callers who failed together do not return together.
pub(super) fn jitter(wait: Duration) -> Duration {
    wait - (wait / 2).mul_f64(fastrand::f64())
}
