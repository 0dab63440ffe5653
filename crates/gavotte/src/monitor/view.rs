//! One saga as people and scripts read it.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use gavotte_protocol::contract::{Contract, StepId};
use gavotte_protocol::fold::{Change, Saga, State, Verdict};
use gavotte_protocol::record::{Logged, RecordKind, Slot};
use serde::{Deserialize, Serialize};

use crate::Cause;
use crate::avro::{self, Schemas};
use crate::clock::to_date_time;
use crate::diagnostics::Attempt;
use crate::kafka::Catalog;

/// A saga's state and history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SagaView {
    /// Its type.
    #[serde(rename = "type")]
    pub saga: String,
    /// Its business id.
    pub id: String,
    /// The unique id of this execution.
    pub run: String,
    /// Where it stands.
    pub state: State,
    /// Whether any of its work waits for an operator.
    pub stuck: bool,
    /// Whether nothing more can happen: it has its outcome, and its follow-ups have run.
    pub closed: bool,
    /// Why it aborted.
    pub cause: Option<String>,
    /// Its steps, in the contract's order. Empty while its contract is not in the catalog.
    pub steps: Vec<StepView>,
    /// The records that applied, in the log's order.
    pub timeline: Vec<Entry>,
    /// Its failed attempts, oldest first: up to about a hundred, and on a best-effort basis.
    pub attempts: Vec<Attempt>,
}

/// One step of a saga.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepView {
    /// Its name.
    pub name: String,
    /// Its owner.
    pub service: String,
    /// Where it stands. For a `for_each` step, the first in [`StepState`]'s order that any item has.
    pub state: StepState,
}

/// Where a step stands, most pressing first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepState {
    /// It, or its undo, waits for an operator.
    Stuck,
    /// Its deadline passed, and its owner has not answered.
    TimedOut,
    /// Its owner has yet to answer.
    Ready,
    /// Its undo is due.
    Undoing,
    /// It took no effect.
    Failed,
    /// It may have taken effect.
    InDoubt,
    /// It took effect.
    Done,
    /// It was compensated.
    Undone,
    /// It never began.
    Withdrawn,
    /// It had nothing to do.
    Skipped,
    /// It has not become ready.
    NotReady,
}

/// One record in a saga's timeline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// When the broker appended it.
    pub at: DateTime<Utc>,
    /// Its offset in the saga's partition.
    pub offset: i64,
    /// What it says.
    pub kind: RecordKind,
    /// The step that it is about.
    pub step: Option<String>,
    /// The item of a `for_each` step.
    pub item: Option<u16>,
    /// The full name of its event.
    pub event: Option<String>,
    /// Its event.
    pub data: Option<serde_json::Value>,
    /// The last error, why the saga was cancelled, or why the event cannot be shown.
    pub reason: Option<String>,
}

impl SagaView {
    pub(super) fn of(
        saga: String,
        id: String,
        records: &[Logged],
        attempts: Vec<Attempt>,
        catalog: &Catalog,
    ) -> Option<Self> {
        let (started, rest) = records.split_first()?;
        let contract = catalog.contract(started.record.envelope.contract?);
        let mut folded = contract
            .clone()
            .map(|contract| Saga::start(contract, &started.record.envelope, started.at));
        let applies = |logged: &&Logged| {
            folded.as_mut().is_none_or(|saga| {
                saga.apply(&logged.record.envelope, logged.at) != Change::Ignored
            })
        };
        let applied: Vec<&Logged> =
            std::iter::once(started).chain(rest.iter().filter(applies)).collect();
        let timeline: Vec<Entry> = applied
            .iter()
            .map(|logged| Entry::of(logged, contract.as_deref(), &catalog.schemas))
            .collect();
        let cause = folded.as_ref().and_then(Saga::aborted_by).map(|position| {
            Cause::new(&applied[position].record, timeline[position].step.clone(), &catalog.schemas)
                .to_string()
        });
        Some(Self {
            saga,
            id,
            run: started.record.envelope.run.to_string(),
            state: folded.as_ref().map_or(State::Running, Saga::state),
            stuck: folded.as_ref().is_some_and(Saga::is_stuck),
            closed: folded.as_ref().is_some_and(Saga::is_closed),
            cause,
            steps: folded
                .iter()
                .flat_map(|saga| {
                    saga.contract().numbered().map(|(step, _)| StepView::of(saga, step))
                })
                .collect(),
            timeline,
            attempts,
        })
    }
}

impl StepView {
    fn of(saga: &Saga, id: StepId) -> Self {
        let (spec, step) = (saga.contract().step(id), saga.step(id));
        let items = (0..).zip(step.items()).map(|(index, item)| match item.verdict {
            _ if item.stuck => StepState::Stuck,
            _ if item.undone => StepState::Undone,
            None if step.timed_out() => StepState::TimedOut,
            None => StepState::Ready,
            Some(_) if saga.due(Slot { step: id, item: index }).is_some() => StepState::Undoing,
            Some(Verdict::Done) => StepState::Done,
            Some(Verdict::Skipped) => StepState::Skipped,
            Some(Verdict::Failed) => StepState::Failed,
            Some(Verdict::InDoubt) => StepState::InDoubt,
            Some(Verdict::Withdrawn) => StepState::Withdrawn,
        });
        let without_items =
            if step.ready_at().is_some() { StepState::Skipped } else { StepState::NotReady };
        Self {
            name: spec.name.clone(),
            service: spec.service.clone(),
            state: items.min().unwrap_or(without_items),
        }
    }
}

impl Entry {
    fn of(logged: &Logged, contract: Option<&Contract>, schemas: &Arc<Schemas>) -> Self {
        let (envelope, payload) = (&logged.record.envelope, &logged.record.payload);
        let step = envelope.step.and_then(|step| contract?.steps.get(step.index()));
        let (event, data, reason) = match (!payload.is_empty())
            .then(|| avro::to_json(payload, schemas))
        {
            Some(Ok((event, data))) => (Some(event), Some(data), None),
            Some(Err(error)) => (None, None, Some(format!("its event cannot be decoded: {error}"))),
            None => (None, None, envelope.reason.as_deref().map(str::to_owned)),
        };
        Self {
            at: to_date_time(logged.at),
            offset: logged.offset,
            kind: envelope.kind,
            step: step.map(|step| step.name.clone()),
            item: step.and_then(|step| step.for_each.as_ref()).map(|_| envelope.item),
            event,
            data,
            reason,
        }
    }
}
