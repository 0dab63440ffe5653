//! Matching a response to the first case that expects it.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use super::{Mismatch, Reply};
use crate::Outcome;

const TOO_MANY_REQUESTS: u16 = 429;

type Test = Arc<dyn Fn(&Reply) -> bool + Send + Sync>;

/// Which responses a case is for. A status or a range of them converts into it.
#[derive(Clone)]
#[must_use]
pub struct When(Test);

impl When {
    /// Responses of this status.
    pub fn status(status: u16) -> Self {
        Self(Arc::new(move |reply| reply.status == status))
    }

    /// Narrows it to responses that also pass `test`.
    pub fn and(self, test: impl Fn(&Reply) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |reply| (self.0)(reply) && test(reply)))
    }
}

impl From<u16> for When {
    fn from(status: u16) -> Self {
        Self::status(status)
    }
}

/// A range leaves out 429, so that `400..=499` cannot turn a rate limit into a decline.
impl From<RangeInclusive<u16>> for When {
    fn from(range: RangeInclusive<u16>) -> Self {
        Self(Arc::new(move |reply| {
            range.contains(&reply.status) && reply.status != TOO_MANY_REQUESTS
        }))
    }
}

impl fmt::Debug for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("When").finish_non_exhaustive()
    }
}

type Read<T, D> = Box<dyn Fn(&Reply) -> Result<Outcome<T, D>, Mismatch> + Send + Sync>;

pub(super) struct Case<T, D> {
    pub(super) name: &'static str,
    pub(super) when: When,
    pub(super) read: Read<T, D>,
}

/// The tag and outcome of `reply`. A case that cannot read the body does not match.
pub(super) fn classify<T, D>(
    cases: &[Arc<Case<T, D>>],
    reply: &Reply,
) -> (&'static str, Outcome<T, D>) {
    let mut near_misses = String::new();
    for case in cases.iter().filter(|case| (case.when.0)(reply)) {
        match (case.read)(reply) {
            Ok(outcome) => return (case.name, outcome),
            Err(mismatch) => near_misses += &format!("; not `{}`, as {mismatch}", case.name),
        }
    }
    if reply.status == TOO_MANY_REQUESTS {
        return ("rate_limited", Outcome::retry(answered(reply, "rate_limited")));
    }
    let reason = format!("the response, of status {}, matches no case{near_misses}", reply.status);
    ("unexpected", Outcome::unknown(reason))
}

pub(super) fn answered(reply: &Reply, case: &str) -> String {
    format!("the provider answered with status {} (`{case}`)", reply.status)
}
