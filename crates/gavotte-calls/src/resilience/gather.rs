//! Many calls at once, with a limit on how many are in flight.

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};

use crate::{Outcome, Violation, metrics::Events};

/// How many calls of a [`scatter`] must end `Done`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Every one.
    All,
    /// One.
    Any,
    /// This many.
    Quorum(usize),
}

/// What the calls of a [`scatter`] came to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Gathered<T, D> {
    /// Each call's outcome, in the order given: `None` if it was never started,
    /// and `Unknown` if it was abandoned in flight.
    pub outcomes: Vec<Option<Outcome<T, D>>>,
    needed: usize,
}

/// Makes every call, `limit` at a time (at least one), and returns the outcomes in the order given.
pub async fn traverse<T, D>(
    name: &'static str,
    limit: usize,
    calls: impl IntoIterator<Item: Future<Output = Outcome<T, D>>>,
) -> Vec<Outcome<T, D>> {
    let outcomes = drive(name, limit, calls.into_iter().collect(), |_, _| Next::Start).await;
    outcomes.into_iter().flatten().collect()
}

/// Makes calls, `limit` at a time (at least one), until `need` is met or cannot be.
///
/// Once it is met, calls in flight are abandoned. Once it cannot be, no more
/// start, but those in flight finish, so that their effects are known.
pub async fn scatter<T, D>(
    name: &'static str,
    limit: usize,
    need: Need,
    calls: impl IntoIterator<Item: Future<Output = Outcome<T, D>>>,
) -> Gathered<T, D> {
    let calls: Vec<_> = calls.into_iter().collect();
    let total = calls.len();
    let needed = match need {
        Need::All => total,
        Need::Any => 1,
        Need::Quorum(count) => count,
    };
    let next = |done, failed| {
        if done >= needed {
            Next::Stop
        } else if total - failed < needed {
            Next::Drain
        } else {
            Next::Start
        }
    };
    Gathered { outcomes: drive(name, limit, calls, next).await, needed }
}

enum Next {
    Start,
    Drain,
    Stop,
}

/// Runs `calls`, asking `next(done, failed)` what to do at first and after each outcome.
async fn drive<T, D, F: Future<Output = Outcome<T, D>>>(
    name: &'static str,
    limit: usize,
    calls: Vec<F>,
    next: impl Fn(usize, usize) -> Next,
) -> Vec<Option<Outcome<T, D>>> {
    let events = Events::new("gavotte_gather_events", "Outcomes of parallel calls", name);
    let mut outcomes: Vec<_> = calls.iter().map(|_| None).collect();
    let mut waiting = calls.into_iter();
    let mut running = FuturesUnordered::new();
    let (mut started, mut done, mut failed) = (0, 0, 0);
    loop {
        match next(done, failed) {
            Next::Start => {
                for call in waiting.by_ref().take(limit.max(1) - running.len()) {
                    running.push(call.map(move |outcome| (started, outcome)));
                    started += 1;
                }
            }
            Next::Drain => {}
            Next::Stop => break,
        }
        let Some((index, outcome)) = running.next().await else { break };
        events.count(outcome.kind());
        if let Outcome::Done(_) = outcome {
            done += 1
        } else {
            failed += 1
        }
        outcomes[index] = Some(outcome);
    }
    for abandoned in outcomes[..started].iter_mut().filter(|outcome| outcome.is_none()) {
        events.count("abandoned");
        *abandoned = Some(Outcome::unknown("abandoned in flight, as enough calls were done"));
    }
    outcomes
}

impl<T, D> Gathered<T, D> {
    /// The calls as one: `Done` with the values, in order, if the need was met.
    ///
    /// Otherwise it is `Unknown` if any call had an effect or may have had one;
    /// a `Decline` or `Rejected` if those alone put the need out of reach; and
    /// else a `Retry` or `Deferred`.
    pub fn into_outcome(self) -> Outcome<Vec<T>, D> {
        let Self { outcomes, needed } = self;
        let total = outcomes.len();
        let mut values = Vec::new();
        let (mut unknown, mut refusals, mut transient) = (None, Vec::new(), Vec::new());
        for outcome in outcomes.into_iter().flatten() {
            match outcome {
                Outcome::Done(value) => values.push(value),
                Outcome::Unknown { .. } => unknown = unknown.or(Some(outcome)),
                Outcome::Decline(_) | Outcome::Rejected(_) => refusals.push(outcome),
                Outcome::Retry { .. } | Outcome::Deferred { .. } => transient.push(outcome),
            }
        }
        let done = values.len();
        if done >= needed {
            return Outcome::Done(values);
        }
        let failure = if unknown.is_some() {
            unknown
        } else if done > 0 {
            Some(Outcome::unknown(format!("only {done} of the {needed} calls needed were done")))
        } else if total - refusals.len() < needed {
            refusals.into_iter().next()
        } else {
            let is_retry = |outcome: &Outcome<T, D>| matches!(outcome, Outcome::Retry { .. });
            transient.into_iter().max_by_key(|outcome| (is_retry(outcome), outcome.after()))
        };
        let too_few = || Violation::new("calls", format!("must be at least {needed}, not {total}"));
        failure.unwrap_or_else(|| Outcome::Rejected(too_few().into())).map(|value| vec![value])
    }
}
