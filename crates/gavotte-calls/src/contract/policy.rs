//! Rules on a value, all checked at once.

use std::{fmt, sync::Arc};

use super::{Violation, Violations, refine::Predicate};

type Rule<T> = Arc<dyn Fn(&T) -> Vec<Violation> + Send + Sync>;

/// Rules on a `T`. A check reports every broken one, with its field path.
#[must_use]
pub struct Policy<T> {
    rules: Vec<Rule<T>>,
}

impl<T: 'static> Policy<T> {
    /// A policy that accepts everything.
    pub fn new() -> Self {
        Self { rules: Vec::new() }
    }

    /// A policy that accepts what a refinement predicate does.
    pub fn of<P: Predicate<T>>() -> Self {
        Self::new().rule("", format!("must {}", P::expects()), {
            let holds: fn(&T) -> bool = P::holds;
            holds
        })
    }

    /// Reports `message` at `path` unless `holds` is true.
    pub fn rule(
        self,
        path: &'static str,
        message: impl Into<String>,
        holds: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> Self {
        let violation = Violation::new(path, message);
        self.with(move |value| if holds(value) { Vec::new() } else { vec![violation.clone()] })
    }

    /// Applies `policy` to a field.
    pub fn field<F: 'static>(
        self,
        path: &'static str,
        get: impl Fn(&T) -> &F + Send + Sync + 'static,
        policy: Policy<F>,
    ) -> Self {
        self.with(move |value| policy.violations(get(value)).map(|v| v.under(path)).collect())
    }

    /// Applies `policy` to each element of a list, at paths such as `items[2]`.
    pub fn each<F: 'static>(
        self,
        path: &'static str,
        get: impl Fn(&T) -> &[F] + Send + Sync + 'static,
        policy: Policy<F>,
    ) -> Self {
        self.with(move |value| {
            let of_element = |(index, element)| {
                policy.violations(element).map(move |v| v.under(&format!("{path}[{index}]")))
            };
            get(value).iter().enumerate().flat_map(of_element).collect()
        })
    }

    /// Adds the rules of `other`.
    pub fn and(mut self, other: Self) -> Self {
        self.rules.extend(other.rules);
        self
    }

    /// Checks every rule.
    pub fn check(&self, value: &T) -> Result<(), Violations> {
        Violations::check(self.violations(value).collect())
    }

    pub(crate) fn violations(&self, value: &T) -> impl Iterator<Item = Violation> {
        self.rules.iter().flat_map(move |rule| rule(value))
    }

    fn with(mut self, rule: impl Fn(&T) -> Vec<Violation> + Send + Sync + 'static) -> Self {
        self.rules.push(Arc::new(rule));
        self
    }
}

impl<T: 'static> Default for Policy<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Policy<T> {
    fn clone(&self) -> Self {
        Self { rules: self.rules.clone() }
    }
}

impl<T> fmt::Debug for Policy<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("rules", &self.rules.len()).finish()
    }
}

/// A rule that relates two values: a request and its result, or a state before and after.
pub(crate) struct Relation<A, B> {
    violation: Violation,
    holds: Holds<A, B>,
}

type Holds<A, B> = Box<dyn Fn(&A, &B) -> bool + Send + Sync>;

impl<A, B> Relation<A, B> {
    pub(crate) fn new(
        path: &'static str,
        message: &'static str,
        holds: impl Fn(&A, &B) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { violation: Violation::new(path, message), holds: Box::new(holds) }
    }

    pub(crate) fn violation(&self, a: &A, b: &B) -> Option<Violation> {
        (!(self.holds)(a, b)).then(|| self.violation.clone())
    }
}
