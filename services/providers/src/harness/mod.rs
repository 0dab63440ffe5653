//! What every fake provider shares: answers that can be set, a call log, and records.

mod answer;
mod control;
mod intercept;
mod log;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::middleware;
use axum::routing::MethodRouter;
use serde_json::Value;

pub use self::answer::{Answer, AnswerError, Fails};
use self::log::Log;
pub use self::log::{Call, Message};

/// Where providers register. Clones are cheap, and share everything.
#[derive(Clone, Default)]
pub struct Harness(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    /// In the order of registration, which is that of the dashboard's columns.
    answers: Vec<(String, Answer)>,
    records: BTreeMap<String, Arc<dyn Fn() -> Value + Send + Sync>>,
    log: Log,
}

impl Harness {
    /// Puts `route` under the harness as `name`, by convention `provider.action`.
    pub fn endpoint<S>(&self, name: &str, route: MethodRouter<S>) -> MethodRouter<S>
    where
        S: Clone + Send + Sync + 'static,
    {
        self.lock().answers.push((name.to_owned(), Answer::default()));
        let state = (self.clone(), name.to_owned());
        route.route_layer(middleware::from_fn_with_state(state, intercept::intercept))
    }

    /// Serves what `read` returns as the records of `provider`.
    pub fn expose(&self, provider: &str, read: impl Fn() -> Value + Send + Sync + 'static) {
        self.lock().records.insert(provider.to_owned(), Arc::new(read));
    }

    /// Sets how `endpoint` answers from now on.
    pub fn set(&self, endpoint: &str, answer: Answer) -> Result<(), AnswerError> {
        answer.check()?;
        *self.lock().answer(endpoint)? = answer;
        Ok(())
    }

    /// Those of the last 2,000 calls whose number is above `number`, oldest first.
    pub fn calls_after(&self, number: u64) -> Vec<Call> {
        self.lock().log.after(number)
    }

    /// A provider's own records.
    pub fn records(&self, provider: &str) -> Option<Value> {
        let read = self.lock().records.get(provider).cloned()?;
        Some(read())
    }

    fn lock(&self) -> MutexGuard<'_, Registry> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Registry {
    fn answer(&mut self, endpoint: &str) -> Result<&mut Answer, AnswerError> {
        let found = self.answers.iter_mut().find(|(name, _)| name == endpoint);
        found.map(|(_, answer)| answer).ok_or_else(|| AnswerError::NoEndpoint(endpoint.to_owned()))
    }
}
