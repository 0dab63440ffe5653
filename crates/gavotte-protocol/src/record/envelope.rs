//! The envelope: the small, versioned JSON object in a record's headers that the fold reads.

use serde::{Deserialize, Serialize};

use super::{Run, Slot};
use crate::Timestamp;
use crate::contract::{Fingerprint, MAX_ITEMS, StepId};

/// The version of the envelope and of the fold that reads it.
const VERSION: u32 = 1;

/// The longest envelope. The largest that we write, with every count and a reason of control
/// characters, fits.
pub const MAX_ENVELOPE_BYTES: usize = 8192;

/// Reasons are cut here, so that an error's text cannot make a record unsendable.
const MAX_REASON_BYTES: usize = 512;

/// What a record says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordKind {
    /// The saga exists.
    Started,
    /// Verdict: the step took effect.
    Done,
    /// Verdict: the optional step had nothing to do.
    Skipped,
    /// Verdict: the step took no effect. It declined, or ran out of retries.
    Failed,
    /// Verdict: the step may have taken effect.
    InDoubt,
    /// Verdict: the step never began.
    Withdrawn,
    /// The step's effect was compensated.
    Undone,
    /// The step's deadline passed.
    Timeout,
    /// Someone, or the saga's deadline, asks the saga to abort.
    Cancel,
    /// Work that must succeed is out of retries.
    Stuck,
    /// An operator opens the next round of stuck work.
    Retry,
    /// An operator states the result of stuck work.
    Resolve,
}

impl RecordKind {
    /// Whether a step's owner writes it, so that a row of the owner's backs it.
    pub fn is_owners(self) -> bool {
        !matches!(self, Self::Started | Self::Timeout | Self::Cancel | Self::Retry | Self::Resolve)
    }
}

/// The result that an operator states for stuck work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    /// The step took effect; the record carries its event.
    Done,
    /// The pivot took no effect.
    Failed,
    /// The undo took effect.
    Undone,
}

/// All that the fold reads of a record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    v: u32,
    /// The saga.
    pub run: Run,
    /// What the record says.
    pub kind: RecordKind,
    /// The step that it is about; absent in `Started` and `Cancel`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<StepId>,
    /// The item of a `for_each` step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub item: u16,
    /// In `Stuck`, `Retry` and `Resolve`: how often the work had been reopened when it stuck.
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: u32,
    /// In `Resolve`: the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Resolution>,
    /// In `Started`: the contract that the saga is pinned to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contract: Option<Fingerprint>,
    /// For each `for_each` step over this record's event, its number of items.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counts: Vec<(StepId, u32)>,
    /// In a verdict: when the last unanswered call's time limit ends. Its undo waits until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settles: Option<Timestamp>,
    /// For people: the name of a decline, the last error, or why the saga was cancelled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Box<str>>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Why bytes are no envelope that this release can read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EnvelopeError {
    /// A later release wrote it. Skipping it would make readers disagree.
    #[error(
        "its envelope has version {0}, and this release reads only version {VERSION}; \
         upgrade this service's Gavotte"
    )]
    UnknownVersion(u32),
    /// No release wrote it, so every reader skips it.
    #[error("its envelope is malformed: {0}")]
    Malformed(String),
}

impl Envelope {
    /// An envelope about the saga as a whole.
    pub fn new(run: Run, kind: RecordKind) -> Self {
        Self {
            v: VERSION,
            run,
            kind,
            step: None,
            item: 0,
            round: 0,
            result: None,
            contract: None,
            counts: Vec::new(),
            settles: None,
            reason: None,
        }
    }

    /// An envelope about one step or item.
    pub fn about(run: Run, kind: RecordKind, slot: Slot) -> Self {
        Self { step: Some(slot.step), item: slot.item, ..Self::new(run, kind) }
    }

    /// Adds a reason, cut to 512 bytes.
    #[must_use]
    pub fn because(mut self, reason: &str) -> Self {
        self.reason = Some(reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into());
        self
    }

    /// The step or item that the record is about.
    pub fn slot(&self) -> Option<Slot> {
        self.step.map(|step| Slot { step, item: self.item })
    }

    /// Appends the envelope's JSON to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, self).expect("an envelope has no map and a Vec takes any write");
    }

    /// Reads an envelope from its JSON.
    pub fn read(bytes: &[u8]) -> Result<Self, EnvelopeError> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u32,
        }

        let malformed = |cause: &str| Err(EnvelopeError::Malformed(cause.to_owned()));
        if bytes.len() > MAX_ENVELOPE_BYTES {
            return malformed("it is too long");
        }
        // Serde would also take an array, and a stray `[2]` would pass for a later version.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return malformed("it is no JSON object");
        }
        let envelope = match serde_json::from_slice::<Self>(bytes) {
            Ok(envelope) if envelope.v == VERSION => envelope,
            other => {
                return match (serde_json::from_slice(bytes), other) {
                    (Ok(Versioned { v }), _) if v > VERSION => {
                        Err(EnvelopeError::UnknownVersion(v))
                    }
                    (_, Err(error)) => malformed(&error.to_string()),
                    (_, Ok(_)) => malformed("there is no version 0"),
                };
            }
        };
        if envelope.counts.iter().any(|&(_, count)| count > MAX_ITEMS) {
            return malformed("a count is over the limit of items");
        }
        if envelope.kind == RecordKind::Started && envelope.contract.is_none() {
            return malformed("`started` names no contract");
        }
        Ok(envelope)
    }
}
