//! The monitor: it folds every saga of every type in the catalog, writes timeouts, and keeps each
//! saga's history.
//!
//! It needs no generated code, and no healthy saga waits for it. All that it stores can be rebuilt
//! from the retained log.

mod view;

use std::collections::HashSet;
use std::sync::Arc;

use gavotte_protocol::machine::Role;
use gavotte_protocol::record::check_id;

pub use gavotte_protocol::fold::State;
pub use gavotte_protocol::record::RecordKind;

pub use self::view::{Entry, SagaView, StepState, StepView};
pub use crate::diagnostics::Attempt;
use crate::diagnostics::Report;
use crate::driver::{Handlers, Part, drive};
use crate::kafka::read_reports;
use crate::runtime::{Runtime, blocking, persist};
use crate::sagas::Outcomes;
use crate::store::{Keeps, patiently};
use crate::{Error, Service};

/// Reads the histories that a monitor has stored. Made by [`Service::monitor`]; clones are cheap.
#[derive(Clone)]
pub struct Monitor(Arc<Runtime>);

impl Service {
    /// Makes this service the monitor of its namespace, from now on. It must own no steps.
    pub fn monitor(&self) -> Monitor {
        self.runtime.spawn_chore(watch_catalog(self.runtime.clone()));
        self.runtime.spawn_chore(keep_attempts(self.runtime.clone()));
        Monitor(self.runtime.clone())
    }
}

impl Monitor {
    /// The latest saga of this type and id, as of the last checkpoint of its partition.
    pub async fn saga(&self, saga: &str, id: &str) -> Result<Option<SagaView>, Error> {
        if check_id(id).is_err() || check_id(saga).is_err() {
            return Ok(None);
        }
        let records = patiently(self.0.store.history(saga, id)).await?.unwrap_or_default();
        let Some(started) = records.first() else { return Ok(None) };
        let attempts = patiently(self.0.store.attempts(started.record.envelope.run)).await?;
        let (catalog, saga, id) = (self.0.catalog.clone(), saga.to_owned(), id.to_owned());
        // A wide saga has many events to decode.
        Ok(blocking(move || SagaView::of(saga, id, &records, attempts, &catalog)).await)
    }
}

async fn watch_catalog(runtime: Arc<Runtime>) {
    let (mut contracts, mut watched) = (runtime.catalog.contracts.subscribe(), HashSet::new());
    loop {
        for contract in contracts.borrow_and_update().values() {
            if watched.insert(contract.name.clone()) {
                let topic = runtime.outbox.topic(&contract.name);
                let outcomes = Outcomes::new(&runtime, topic.saga.clone());
                let part = Part {
                    topic,
                    role: Role::Monitor,
                    handlers: Handlers::default(),
                    outcomes,
                    keeps: Keeps::History,
                };
                runtime.spawn_work(drive(runtime.clone(), Arc::new(part)));
            }
        }
        if contracts.changed().await.is_err() {
            return;
        }
    }
}

async fn keep_attempts(runtime: Arc<Runtime>) {
    let mut source =
        persist("read diagnostics", || read_reports(&runtime.settings, &runtime.diagnostics.topic))
            .await;
    let mut values = Vec::new();
    while source.recv_many(&mut values, 64).await > 0 {
        let reports: Vec<_> =
            values.drain(..).filter_map(|json| Some((Report::read(&json)?, json))).collect();
        persist("store diagnostics", || patiently(runtime.store.save_attempts(&reports))).await;
    }
}
