//! What really happened: the effects of local handlers, and a provider that dedupes and voids by key.

use std::collections::BTreeMap;

use gavotte_protocol::Timestamp;
use gavotte_protocol::journal::Setback;
use gavotte_protocol::record::RecordKind;
use gavotte_protocol::work::{Work, WorkKey};

use super::executor::{FOREVER, policy};
use super::world::World;

pub(super) type Answer = Result<RecordKind, Setback>;

#[derive(Default)]
pub(super) struct Ledger {
    /// When each step or undo took effect. An undo also voids its step's key.
    pub(super) effects: BTreeMap<WorkKey, Timestamp>,
    /// The keys that the provider declined or skipped.
    pub(super) turned_down: BTreeMap<WorkKey, RecordKind>,
}

impl Ledger {
    pub(super) fn has(&self, key: WorkKey, undo: bool) -> bool {
        self.effects.contains_key(&WorkKey { undo, ..key })
    }
}

fn success(work: &Work) -> RecordKind {
    if work.is_undo() { RecordKind::Undone } else { RecordKind::Done }
}

impl World {
    pub(super) fn take_effect(&mut self, key: WorkKey) {
        self.check_effect(key);
        self.ledger.effects.insert(key, self.now);
    }

    /// Calls the provider, and answers by `limit`.
    pub(super) fn call(
        &mut self,
        work: Work,
        limit: Timestamp,
        answered: impl FnOnce(&mut Self, Answer) + 'static,
    ) {
        let left = limit.since(self.now).as_millis() as u64;
        if left > 0 && !self.disturbed() {
            let delay = self.latency().min(left - 1);
            return self.after(delay, move |world| {
                let mut answer = world.serve(&work);
                if answer == Ok(RecordKind::Done) && world.disturbed() {
                    answer = Err(Setback::Pending);
                }
                answered(world, answer);
            });
        }
        // The answer is lost, and perhaps the call. Only a key that will be voided may land late.
        if left > 0 && self.rng.bool() {
            let voidable = work.step().undo.is_some() && !work.is_undo();
            let slow = voidable && policy(&work).key_lifetime == FOREVER;
            let delay = self.rng.u64(..if slow { 8000 } else { left });
            self.after(delay, move |world| _ = world.serve(&work));
        }
        let delay = self.rng.u64(..=left);
        self.after(delay, |world| answered(world, Err(Setback::Unknown)));
    }

    fn serve(&mut self, work: &Work) -> Answer {
        let key = work.key();
        // A refusal comes from in front of the provider, and says nothing of the key.
        let kind = self.script(work)?;
        let remembered = |&at: &Timestamp| self.now < at + policy(work).key_lifetime;
        if self.ledger.effects.get(&key).is_some_and(remembered) {
            return Ok(success(work));
        }
        if !key.undo && self.ledger.has(key, true) {
            self.note("voided-call");
            return Err(Setback::Rejected);
        }
        if let Some(&earlier) = self.ledger.turned_down.get(&key) {
            return Ok(earlier);
        }
        if kind == success(work) || self.ledger.effects.contains_key(&key) {
            self.take_effect(key);
        } else {
            self.ledger.turned_down.insert(key, kind);
        }
        Ok(kind)
    }

    pub(super) fn reconcile(&mut self, work: &Work) -> Answer {
        match self.ledger.effects.contains_key(&work.key()) {
            _ if self.disturbed() => Err(Setback::Unknown),
            true => Ok(success(work)),
            false => Err(Setback::NeverHappened),
        }
    }
}
