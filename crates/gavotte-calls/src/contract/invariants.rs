//! Rules on the state around a call.

use std::fmt::{self, Display};

use super::{Policy, Violations, policy::Relation};
use crate::{Outcome, metrics::Events};

/// What must be true of a state `S` both before and after a call.
#[must_use]
pub struct Invariants<S> {
    always: Policy<S>,
    changes: Vec<Relation<S, S>>,
    events: Events,
}

impl<S: 'static> Invariants<S> {
    /// Requires `always` of the state on both sides of a call.
    pub fn new(name: &'static str, always: Policy<S>) -> Self {
        let events = Events::new("gavotte_invariant_events", "Checks of invariants", name);
        Self { always, changes: Vec::new(), events }
    }

    /// Requires `holds(before, after)`.
    pub fn across(
        mut self,
        path: &'static str,
        message: &'static str,
        holds: impl Fn(&S, &S) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.changes.push(Relation::new(path, message, holds));
        self
    }

    /// Reads the state, makes the call, and reads the state again.
    ///
    /// Before the call, a broken invariant gives `Rejected` and an unreadable
    /// state `Retry`, and `call` is never polled. After it, both give `Unknown`.
    pub async fn around<T, D, E: Display, Read: Future<Output = Result<S, E>>>(
        &self,
        mut read: impl FnMut() -> Read,
        call: impl Future<Output = Outcome<T, D>>,
    ) -> Outcome<T, D> {
        let before = match read().await {
            Ok(state) => state,
            Err(error) => return Outcome::retry(self.unreadable("before", &error)),
        };
        if let Err(violations) = self.always.check(&before) {
            self.events.count("broken_before");
            return Outcome::Rejected(violations);
        }
        let outcome = call.await;
        if let Outcome::Unknown { .. } | Outcome::Deferred { .. } | Outcome::Rejected(_) = outcome {
            return outcome;
        }
        let after = match read().await {
            Ok(state) => state,
            Err(error) => return Outcome::unknown(self.unreadable("after", &error)),
        };
        let changes = self.changes.iter().filter_map(|change| change.violation(&before, &after));
        if let Err(broken) =
            Violations::check(self.always.violations(&after).chain(changes).collect())
        {
            self.events.count("broken_after");
            return Outcome::unknown(format!("the call broke an invariant: {broken}"));
        }
        self.events.count("held");
        outcome
    }

    fn unreadable(&self, side: &str, error: &dyn Display) -> String {
        self.events.count("unreadable");
        format!("cannot read `{}` {side} the call: {error}", self.events.name)
    }
}

impl<S> fmt::Debug for Invariants<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invariants").field("name", &self.events.name).finish_non_exhaustive()
    }
}
