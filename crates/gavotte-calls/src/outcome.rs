//! How a call ended, in the terms that decide what is safe to do next.

use std::{convert::Infallible, fmt, time::Duration};

use crate::{Capture, Violations};

/// The result of a call. `T` is its value and `D` the provider's business refusal.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "the call may have failed, or had an effect that is not known"]
pub enum Outcome<T, D = Infallible> {
    /// It took effect.
    Done(T),
    /// The provider's final business answer is no.
    Decline(D),
    /// It is known to have had no effect, and may work later.
    Retry {
        /// What happened.
        reason: String,
        /// The least time to wait, such as the provider's `Retry-After`.
        after: Option<Duration>,
    },
    /// It may have had an effect.
    Unknown {
        /// What happened.
        reason: String,
        /// The least time to wait, for a caller that can safely repeat the call.
        after: Option<Duration>,
        /// The redacted exchange.
        capture: Option<Box<Capture>>,
    },
    /// A guard stopped it before any request, so it should spend no retry.
    Deferred {
        /// The guard.
        by: Deferral,
        /// When to come back.
        after: Duration,
    },
    /// A precondition failed and no call was made. Retrying is pointless.
    Rejected(Violations),
}

/// What deferred a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deferral {
    /// A circuit breaker is open.
    Breaker,
    /// A bulkhead or a blocking pool is full.
    Bulkhead,
    /// A rate limit is used up.
    RateLimit,
}

impl fmt::Display for Deferral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Breaker => "the circuit breaker is open",
            Self::Bulkhead => "the bulkhead is full",
            Self::RateLimit => "the rate limit is used up",
        })
    }
}

impl<T, D> Outcome<T, D> {
    /// A failure that is known to have had no effect.
    pub fn retry(reason: impl Into<String>) -> Self {
        Self::Retry { reason: reason.into(), after: None }
    }

    /// A failure that may have had an effect.
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self::Unknown { reason: reason.into(), after: None, capture: None }
    }

    /// The variant's name in lower case, as metrics label it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Done(_) => "done",
            Self::Decline(_) => "decline",
            Self::Retry { .. } => "retry",
            Self::Unknown { .. } => "unknown",
            Self::Deferred { .. } => "deferred",
            Self::Rejected(_) => "rejected",
        }
    }

    /// The least time to wait before another call, if anything stated one.
    pub fn after(&self) -> Option<Duration> {
        match self {
            Self::Retry { after, .. } | Self::Unknown { after, .. } => *after,
            Self::Deferred { after, .. } => Some(*after),
            Self::Done(_) | Self::Decline(_) | Self::Rejected(_) => None,
        }
    }

    /// Converts the value of `Done`.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Outcome<U, D> {
        self.bind(|value| Outcome::Done(convert(value)), Outcome::Decline)
    }

    /// Converts the value of `Decline`.
    pub fn map_decline<E>(self, convert: impl FnOnce(D) -> E) -> Outcome<T, E> {
        self.bind(Outcome::Done, |decline| Outcome::Decline(convert(decline)))
    }

    fn bind<U, E>(
        self,
        done: impl FnOnce(T) -> Outcome<U, E>,
        decline: impl FnOnce(D) -> Outcome<U, E>,
    ) -> Outcome<U, E> {
        match self {
            Self::Done(value) => done(value),
            Self::Decline(value) => decline(value),
            Self::Retry { reason, after } => Outcome::Retry { reason, after },
            Self::Unknown { reason, after, capture } => Outcome::Unknown { reason, after, capture },
            Self::Deferred { by, after } => Outcome::Deferred { by, after },
            Self::Rejected(violations) => Outcome::Rejected(violations),
        }
    }
}
