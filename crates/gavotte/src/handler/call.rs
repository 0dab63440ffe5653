//! What an external step is given in place of a transaction.

use std::time::{Duration, Instant};

use gavotte_protocol::contract::{MAX_DURATION, StepId};
use gavotte_protocol::record::{Run, Slot};
use gavotte_protocol::work::WorkKey;

use super::Tx;
use crate::executor::Lease;

/// One attempt of an external step or its undo.
pub struct Call {
    key: String,
    forward_key: String,
    attempt: u32,
    ends: Instant,
    pub(crate) lease: Lease,
}

impl Call {
    pub(crate) fn new(key: WorkKey, attempt: u32, time_left: Duration, lease: Lease) -> Self {
        let forward_key = format_key(WorkKey { undo: false, ..key });
        Self {
            key: format_key(key),
            forward_key,
            attempt,
            ends: Instant::now() + time_left.min(MAX_DURATION),
            lease,
        }
    }

    /// The idempotency key to give the provider: the same in every attempt, and different for
    /// every other step, item, undo and saga. At most 52 characters of `[0-9a-z.-]`.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// In an undo, the key that the step was called under. Have the provider void it, since a
    /// slow call can land after its undo.
    pub fn forward_key(&self) -> &str {
        &self.forward_key
    }

    /// Which attempt this is, counted from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// How long until this attempt's time limit cuts it off.
    pub fn time_left(&self) -> Duration {
        self.ends.saturating_duration_since(Instant::now())
    }

    /// Opens the transaction that will commit this step's verdict. It holds a connection, so ask
    /// for it after the call to the provider.
    pub async fn tx(&mut self) -> sqlx::Result<&mut Tx> {
        self.lease.begin().await
    }
}

/// What an external undo knows of its step.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Attempted<T> {
    /// The step succeeded with this event.
    Done(T),
    /// The step may or may not have had an effect.
    Unknown,
}

pub(crate) fn format_key(key: WorkKey) -> String {
    let suffix = if key.undo { ".undo" } else { "" };
    format!("{}.{}.{}{suffix}", key.run, key.slot.step.0, key.slot.item)
}

pub(crate) fn parse_key(text: &str) -> Option<WorkKey> {
    let mut parts = text.split('.');
    let run = Run(parts.next()?.parse().ok()?);
    let slot =
        Slot { step: StepId(parts.next()?.parse().ok()?), item: parts.next()?.parse().ok()? };
    let key = WorkKey { run, slot, undo: parts.next().is_some() };
    (format_key(key) == text).then_some(key)
}
