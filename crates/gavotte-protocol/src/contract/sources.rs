//! What `saga.toml` says beyond the contract: lines and documentation.

use std::path::{Path, PathBuf};

use super::StepId;
use super::draft::Draft;

/// Where a contract's parts were written, and their `doc` texts. None of it is fingerprinted.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sources {
    /// The contract's file.
    pub file: PathBuf,
    /// The saga's documentation.
    pub doc: Option<String>,
    /// Every mention of an event: `starts`, then each step's `done`, `declined` and `emits`.
    pub events: Vec<EventSource>,
    /// One for each of the contract's steps, in the same order.
    pub steps: Vec<StepSource>,
}

/// One mention of an event.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventSource {
    /// The event's name, as written.
    pub name: String,
    /// The line that names it.
    pub line: usize,
}

/// One step's lines and documentation.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepSource {
    /// The line of its `[[step]]`.
    pub line: usize,
    /// The line of its `for_each`.
    pub for_each_line: Option<usize>,
    /// Its documentation.
    pub doc: Option<String>,
    /// Its undo's documentation.
    pub undo_doc: Option<String>,
}

impl Sources {
    pub(super) fn new(file: &Path, draft: &Draft) -> Self {
        let events = draft
            .events()
            .map(|event| EventSource { name: event.value.clone(), line: event.line.unwrap_or(1) });
        let steps = draft.steps.value.iter().map(|step| StepSource {
            line: step.line.unwrap_or(1),
            for_each_line: step.value.for_each.as_ref().and_then(|for_each| for_each.line),
            doc: step.value.doc.clone(),
            undo_doc: step.value.undo.as_ref().and_then(|undo| undo.doc.clone()),
        });
        Self {
            file: file.to_owned(),
            doc: draft.doc.clone(),
            events: events.collect(),
            steps: steps.collect(),
        }
    }

    /// The sources of the step with this id.
    ///
    /// # Panics
    /// If the id comes from another contract and is out of range.
    pub fn step(&self, id: StepId) -> &StepSource {
        &self.steps[id.index()]
    }
}
