//! The guards in their one right order: retry, breaker, bulkhead, rate limit, time limit.
//!
//! Once an attempt's result is unknown, only the provider's answer (`Done` or
//! `Decline`) can settle the call. No later refusal hides that attempt.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::{Backoff, Breaker, Bulkhead, RateLimit, breaker::Pass, bulkhead::Place};
use crate::{Deferral, Outcome, metrics::Events};

/// A time limit, retries and guards around any call. It is also a tower `Layer`.
///
/// Clones share their breaker, bulkhead and rate limit.
#[derive(Debug, Clone)]
#[must_use]
pub struct Resilience {
    pub(crate) time_limit: Duration,
    backoff: Backoff,
    patience: Duration,
    breaker: Option<Breaker>,
    bulkhead: Option<Bulkhead>,
    rate_limit: Option<RateLimit>,
    pub(crate) events: Events,
}

/// Whether a call may be made again when it may already have had its effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeat {
    Unsafe,
    Idempotent,
}

type Admission<'a> = (Option<Pass<'a>>, Option<Place>);

impl Resilience {
    /// One attempt of at most 10 seconds, with no guards.
    pub fn new(name: &'static str) -> Self {
        Self {
            time_limit: Duration::from_secs(10),
            backoff: Backoff::attempts(1),
            patience: Duration::ZERO,
            breaker: None,
            bulkhead: None,
            rate_limit: None,
            events: Events::new("gavotte_resilience_events", "Retries and time limits", name),
        }
    }

    /// Limits each attempt. One that runs out of time is `Unknown`.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Retries in this process after `Retry`, and after `Unknown` if the call is idempotent.
    pub fn retry(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// Lets each attempt wait this long for the guards before it is `Deferred`.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Adds a circuit breaker.
    pub fn breaker(self, breaker: Breaker) -> Self {
        Self { breaker: Some(breaker), ..self }
    }

    /// Adds a bulkhead. A call holds no place while it waits to retry.
    pub fn bulkhead(self, bulkhead: Bulkhead) -> Self {
        Self { bulkhead: Some(bulkhead), ..self }
    }

    /// Adds a rate limit, which retries also spend.
    pub fn rate_limit(self, rate_limit: RateLimit) -> Self {
        Self { rate_limit: Some(rate_limit), ..self }
    }

    /// Makes a call that must not be repeated once it may have had its effect.
    pub async fn run<T, D, F>(&self, attempt: impl FnMut() -> F) -> Outcome<T, D>
    where
        F: Future<Output = Outcome<T, D>>,
    {
        self.run_limited(Repeat::Unsafe, attempt).await
    }

    /// Makes a call that is safe to repeat after an unknown result.
    pub async fn run_idempotent<T, D, F>(&self, attempt: impl FnMut() -> F) -> Outcome<T, D>
    where
        F: Future<Output = Outcome<T, D>>,
    {
        self.run_limited(Repeat::Idempotent, attempt).await
    }

    pub(super) async fn run_limited<T, D, F: Future<Output = Outcome<T, D>>>(
        &self,
        repeat: Repeat,
        mut attempt: impl FnMut() -> F,
    ) -> Outcome<T, D> {
        self.attempts(repeat, move || {
            let limited = self.limit(attempt());
            async move { limited.await.unwrap_or_else(Outcome::unknown) }
        })
        .await
    }

    /// Applies the time limit. The error is the reason of an unknown outcome.
    pub(crate) async fn limit<F: Future>(&self, attempt: F) -> Result<F::Output, String> {
        timeout(self.time_limit, attempt).await.map_err(|_| {
            self.events.count("timed_out");
            format!("no complete answer within the time limit of {:?}", self.time_limit)
        })
    }

    /// Retries and guards attempts that apply [`Self::limit`] themselves.
    pub(crate) async fn attempts<T, D, F: Future<Output = Outcome<T, D>>>(
        &self,
        repeat: Repeat,
        mut attempt: impl FnMut() -> F,
    ) -> Outcome<T, D> {
        let mut earlier = None;
        let mut made = 0;
        loop {
            let latest = match self.admit_patiently().await {
                Err((by, after)) => Outcome::Deferred { by, after },
                Ok((pass, _place)) => {
                    let outcome = attempt().await;
                    if let Some(pass) = pass {
                        pass.record(&outcome);
                    }
                    outcome
                }
            };
            made += 1;
            let may_repeat = match latest {
                Outcome::Retry { .. } => true,
                Outcome::Unknown { .. } => repeat == Repeat::Idempotent,
                _ => false,
            };
            let outcome = settle(earlier, latest);
            let wait = self.backoff.wait(made, outcome.after()).filter(|_| may_repeat);
            let Some(wait) = wait else { return outcome };
            earlier = Some(outcome);
            self.events.count("retried");
            sleep(wait).await;
        }
    }

    async fn admit_patiently(&self) -> Result<Admission<'_>, (Deferral, Duration)> {
        let start = Instant::now();
        loop {
            match self.admit() {
                Err((_, after)) if start.elapsed() + after < self.patience => {
                    sleep(after.max(Duration::from_millis(1))).await;
                }
                decision => return decision,
            }
        }
    }

    /// The rate limit comes last, because only what it spends cannot be given back.
    fn admit(&self) -> Result<Admission<'_>, (Deferral, Duration)> {
        let by = |guard| move |after| (guard, after);
        let pass = self.breaker.as_ref().map(Breaker::admit).transpose();
        let pass = pass.map_err(by(Deferral::Breaker))?;
        let place = self.bulkhead.as_ref().map(Bulkhead::admit).transpose();
        let place = place.map_err(by(Deferral::Bulkhead))?;
        self.rate_limit
            .as_ref()
            .map_or(Ok(()), RateLimit::admit)
            .map_err(by(Deferral::RateLimit))?;
        Ok((pass, place))
    }
}

/// What a call's attempts add up to.
fn settle<T, D>(earlier: Option<Outcome<T, D>>, latest: Outcome<T, D>) -> Outcome<T, D> {
    let after = latest.after();
    match (earlier, latest) {
        (
            Some(Outcome::Unknown { reason, capture, .. }),
            Outcome::Retry { .. } | Outcome::Deferred { .. } | Outcome::Rejected(_),
        ) => Outcome::Unknown { reason, after, capture },
        // A request was made and failed, so the call no longer counts as deferred.
        (Some(Outcome::Retry { reason, .. }), Outcome::Deferred { .. }) => {
            Outcome::Retry { reason, after }
        }
        (_, latest) => latest,
    }
}
