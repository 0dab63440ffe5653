//! An endpoint's contract: its request, conditions and cases.

use std::{convert::Infallible, fmt, sync::Arc};

use super::{
    Mismatch, Provider, Reply, Request, When,
    cases::{self, Case},
};
use crate::{
    Capture, Outcome, Policy, Resilience, Violations, contract::Relation, resilience::Repeat,
};

type MakeRequest<In> = Arc<dyn Fn(&In) -> Request + Send + Sync>;

/// One operation of a [`Provider`], from an input `In` to a value `T` or a decline `D`.
///
/// Cases are tried in the order given. Failing those, a 429 is `Retry` and any
/// other response is `Unknown`. It is also a tower `Service`.
#[must_use]
pub struct Endpoint<In, T, D = Infallible> {
    pub(super) provider: Provider,
    pub(super) name: &'static str,
    pub(super) request: MakeRequest<In>,
    pub(super) preconditions: Policy<In>,
    pub(super) resilience: Resilience,
    pub(super) repeat: Repeat,
    cases: Vec<Arc<Case<T, D>>>,
    postconditions: Policy<T>,
    relations: Vec<Arc<Relation<In, T>>>,
}

impl<In: 'static, T: 'static, D: 'static> Endpoint<In, T, D> {
    pub(super) fn new(provider: Provider, name: &'static str, request: MakeRequest<In>) -> Self {
        Self {
            resilience: provider.0.settings.resilience.clone(),
            provider,
            name,
            request,
            preconditions: Policy::new(),
            repeat: Repeat::Unsafe,
            cases: Vec::new(),
            postconditions: Policy::new(),
            relations: Vec::new(),
        }
    }

    /// Adds preconditions. An input that breaks any is `Rejected`, and nothing is sent.
    pub fn requires(self, policy: Policy<In>) -> Self {
        Self { preconditions: self.preconditions.and(policy), ..self }
    }

    /// Adds postconditions. A value that breaks any is `Unknown`.
    pub fn ensures(self, policy: Policy<T>) -> Self {
        Self { postconditions: self.postconditions.and(policy), ..self }
    }

    /// Adds a postcondition that compares the value with the input.
    pub fn ensures_that(
        mut self,
        path: &'static str,
        message: &'static str,
        holds: impl Fn(&In, &T) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.relations.push(Arc::new(Relation::new(path, message, holds)));
        self
    }

    /// Declares that the same request twice has the effect of one, and gets the
    /// same answer. Only then is an unknown result retried. No method implies it.
    pub fn idempotent(self) -> Self {
        Self { repeat: Repeat::Idempotent, ..self }
    }

    /// Changes, for this endpoint alone, the resilience that it has from its provider.
    pub fn resilience(self, change: impl FnOnce(Resilience) -> Resilience) -> Self {
        Self { resilience: change(self.resilience), ..self }
    }

    /// A case in which the call took effect. It matches only if `read` succeeds.
    pub fn done(
        self,
        name: &'static str,
        when: impl Into<When>,
        read: impl Fn(&Reply) -> Result<T, Mismatch> + Send + Sync + 'static,
    ) -> Self {
        self.case(name, when, move |reply| read(reply).map(Outcome::Done))
    }

    /// A case that is the provider's final no. It matches only if `read` succeeds.
    pub fn decline(
        self,
        name: &'static str,
        when: impl Into<When>,
        read: impl Fn(&Reply) -> Result<D, Mismatch> + Send + Sync + 'static,
    ) -> Self {
        self.case(name, when, move |reply| read(reply).map(Outcome::Decline))
    }

    /// A case in which the provider is known to have done nothing.
    pub fn retry(self, name: &'static str, when: impl Into<When>) -> Self {
        self.case(name, when, move |reply| Ok(Outcome::retry(cases::answered(reply, name))))
    }

    /// A case that is expected, but leaves the effect in doubt.
    pub fn unknown(self, name: &'static str, when: impl Into<When>) -> Self {
        self.case(name, when, move |reply| Ok(Outcome::unknown(cases::answered(reply, name))))
    }

    /// Judges a captured response as if it answered `input`, without any
    /// request, and returns its tag and outcome. Redacted values stay redacted.
    pub fn replay(&self, input: &In, capture: &Capture) -> (&'static str, Outcome<T, D>) {
        let whole = capture.response.as_ref().filter(|response| !response.content.cut);
        let (case, mut outcome) = match whole {
            Some(response) => self.judge(input, &Reply::replayed(response)),
            None => ("no_reply", Outcome::unknown("the capture does not hold a whole response")),
        };
        if let Outcome::Unknown { capture: slot, .. } = &mut outcome {
            *slot = Some(Box::new(capture.clone()));
        }
        (case, outcome)
    }

    pub(super) fn judge(&self, input: &In, reply: &Reply) -> (&'static str, Outcome<T, D>) {
        let (case, mut outcome) = cases::classify(&self.cases, reply);
        match &mut outcome {
            Outcome::Done(value) => {
                let related = self.relations.iter().filter_map(|rule| rule.violation(input, value));
                let broken = self.postconditions.violations(value).chain(related).collect();
                if let Err(broken) = Violations::check(broken) {
                    outcome = Outcome::unknown(format!("`{case}` broke a postcondition: {broken}"));
                }
            }
            Outcome::Retry { after, .. } | Outcome::Unknown { after, .. } => {
                *after = reply.retry_after()
            }
            _ => {}
        }
        (case, outcome)
    }

    fn case(
        mut self,
        name: &'static str,
        when: impl Into<When>,
        read: impl Fn(&Reply) -> Result<Outcome<T, D>, Mismatch> + Send + Sync + 'static,
    ) -> Self {
        self.cases.push(Arc::new(Case { name, when: when.into(), read: Box::new(read) }));
        self
    }
}

impl<In, T, D> Clone for Endpoint<In, T, D> {
    fn clone(&self) -> Self {
        Self {
            provider: self.provider.clone(),
            request: self.request.clone(),
            preconditions: self.preconditions.clone(),
            resilience: self.resilience.clone(),
            cases: self.cases.clone(),
            postconditions: self.postconditions.clone(),
            relations: self.relations.clone(),
            ..*self
        }
    }
}

impl<In, T, D> fmt::Debug for Endpoint<In, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Endpoint").field(&self.provider).field(&self.name).finish()
    }
}
