//! From records to sagas: finding each record's saga, in memory or in the store, and folding it.

use std::collections::hash_map;
use std::sync::Arc;

use bytes::Bytes;

use super::entry::{Entry, Stage, Unsaved};
use super::{Alert, Arrival, Effect, Load, Loaded, Machine, Parked, Role, Storing};
use crate::Timestamp;
use crate::contract::{Contract, Phase};
use crate::fold::Change;
use crate::record::{Envelope, Logged, RecordKind, Run};
use crate::work::WorkKey;

/// Sleepers are loaded in pages of at most this many.
const PAGE: usize = 1024;

impl Machine {
    /// Folds polls until one needs the store.
    pub(super) fn read(&mut self, now: Timestamp, effects: &mut Vec<Effect>) {
        while self.storing != Some(Storing::LoadingMisses)
            && let Some(poll) = self.inbox.front()
        {
            let misses = self.misses(poll.as_deref().unwrap_or_default());
            if misses.is_empty() {
                self.fold_poll(now, effects);
                continue;
            }
            if self.storing.is_none() {
                self.storing = Some(Storing::LoadingMisses);
                effects.push(Effect::Load(Load::Runs(misses)));
            }
            return;
        }
    }

    fn misses(&self, arrivals: &[Arrival]) -> Vec<Run> {
        let runs = arrivals.iter().filter_map(|arrival| match arrival {
            Arrival::Record(_, logged) => Some(logged.record.envelope.run),
            Arrival::Stray(_) => None,
        });
        let mut misses: Vec<Run> = runs
            .filter(|&run| self.memory.may_have_forgotten(run) && !self.sagas.contains_key(&run))
            .collect();
        misses.sort_unstable();
        misses.dedup();
        misses
    }

    pub(super) fn wake_sleepers(&mut self, now: Timestamp, effects: &mut Vec<Effect>) {
        let until = self.work_clock(now);
        let due = self.first_sleeper.filter(|&(wake, _)| wake <= until);
        if let Some(from) = due.filter(|_| self.may_work() && self.storing.is_none()) {
            self.first_sleeper = None;
            self.storing = Some(Storing::LoadingSleepers);
            let limit = PAGE.min(self.limits.resident_sagas);
            effects.push(Effect::Load(Load::Waking { from, until, limit }));
        }
    }

    pub(super) fn note_sleeper(&mut self, sleeper: Option<(Timestamp, Run)>) {
        self.first_sleeper = self.first_sleeper.into_iter().chain(sleeper).min();
    }

    pub(super) fn loaded(&mut self, now: Timestamp, loaded: Loaded, effects: &mut Vec<Effect>) {
        for (id, records) in loaded.open.into_iter().filter(|(_, records)| !records.is_empty()) {
            let mut entry = Entry::new(id, records, now);
            (entry.stored, entry.resumed) = (true, true);
            // The row of a saga that is in memory, or ended since the last checkpoint, is older.
            let run = entry.run();
            if !self.sagas.contains_key(&run) && !self.memory.has_ended(run) {
                self.admit(entry, effects);
            }
        }
        loaded.ended.into_iter().for_each(|run| self.memory.note_ended(run));
        if self.storing.take() == Some(Storing::LoadingMisses) {
            self.horizon = self.horizon.map(|horizon| horizon.max(loaded.horizon));
            // What the store did not know is new, so this poll has no misses left.
            self.fold_poll(now, effects);
        } else {
            self.note_sleeper(loaded.next);
        }
    }

    fn fold_poll(&mut self, now: Timestamp, effects: &mut Vec<Effect>) {
        let Some(poll) = self.inbox.pop_front() else { return };
        self.at_end = poll.is_none();
        let mut unverified = Vec::new();
        for arrival in poll.into_iter().flatten() {
            self.unsaved = true;
            match arrival {
                Arrival::Record(id, logged) => {
                    self.next_offset = logged.offset + 1;
                    self.log_time = self.log_time.max(logged.at);
                    self.horizon.get_or_insert(logged.at);
                    self.fold_record(now, id, logged, &mut unverified, effects);
                }
                Arrival::Stray(parked) => {
                    self.next_offset = parked.offset + 1;
                    self.park(parked, effects);
                }
            }
        }
        if self.at_end && self.horizon.is_none() {
            (self.horizon, self.unsaved) = (Some(now), true);
        }
        self.catching_up_to.take_if(|end| self.at_end || self.next_offset >= *end);
        if !unverified.is_empty() {
            self.verifying += 1;
            effects.push(Effect::Verify(unverified));
        }
    }

    fn fold_record(
        &mut self,
        now: Timestamp,
        id: Bytes,
        logged: Logged,
        unverified: &mut Vec<WorkKey>,
        effects: &mut Vec<Effect>,
    ) {
        let envelope = &logged.record.envelope;
        let run = envelope.run;
        let unsaved = Unsaved { offset: logged.offset, log_time: logged.at, since: now };
        let Some(entry) = self.sagas.get_mut(&run) else {
            if self.memory.has_ended(run) {
                return;
            }
            if let Some(reason) = self.refusal(envelope) {
                return self.park(Parked::of(id, &logged, reason), effects);
            }
            let mut records = Vec::with_capacity(4);
            records.push(logged);
            let mut entry = Entry::new(String::from_utf8_lossy(&id).into(), records, now);
            (entry.unsaved, entry.resumed) = (Some(unsaved), self.catching_up_to.is_some());
            self.newest = self.newest.max(run);
            return self.admit(entry, effects);
        };
        let unbacked = unbacked(&self.role, entry, envelope);
        let change = entry.apply(logged);
        if change == Change::Ignored {
            return;
        }
        unverified.extend(unbacked);
        entry.unsaved.get_or_insert(unsaved);
        entry.used_at = now;
        match change {
            _ if entry.stale => {}
            Change::Slot(slot) if self.role != Role::Monitor => {
                self.stale_slots.push((run, slot));
            }
            _ => {
                entry.stale = true;
                self.stale.push(run);
            }
        }
    }

    /// Why a record of an unknown saga cannot start it.
    fn refusal(&self, envelope: &Envelope) -> Option<&'static str> {
        if envelope.kind != RecordKind::Started {
            Some("it belongs to a saga that this service never saw start")
        } else if self.horizon.is_some_and(|horizon| envelope.run.created_at() <= horizon) {
            Some("it starts a saga from before this service's horizon, which may have run already")
        } else {
            None
        }
    }

    fn admit(&mut self, mut entry: Entry, effects: &mut Vec<Effect>) {
        let Some(fingerprint) = entry.fingerprint() else { return };
        match self.contracts.entry(fingerprint) {
            hash_map::Entry::Occupied(known) => {
                known.get().iter().for_each(|c| entry.fold(c.clone()))
            }
            hash_map::Entry::Vacant(unknown) => {
                unknown.insert(None);
                effects.push(Effect::FindContract(fingerprint));
            }
        }
        entry.stale = true;
        self.stale.push(entry.run());
        self.sagas.insert(entry.run(), Box::new(entry));
    }

    pub(super) fn learn(&mut self, contract: Arc<Contract>) {
        if !matches!(
            self.contracts.insert(contract.fingerprint, Some(contract.clone())),
            Some(None)
        ) {
            return;
        }
        let mut waiting: Vec<_> = (self.sagas.values_mut())
            .filter(|entry| {
                entry.saga.is_none() && entry.fingerprint() == Some(contract.fingerprint)
            })
            .collect();
        waiting.sort_unstable_by_key(|entry| entry.run());
        for entry in waiting {
            entry.fold(contract.clone());
            (entry.stale, entry.resumed) = (true, true);
            self.stale.push(entry.run());
        }
        // Those that were evicted while they waited are stored with the earliest wake time.
        self.note_sleeper(Some(Default::default()));
    }

    fn park(&mut self, parked: Parked, effects: &mut Vec<Effect>) {
        let alert = Alert::Parked { offset: parked.offset, reason: parked.reason.clone() };
        effects.push(Effect::Alert(alert));
        self.parked.push(parked);
    }
}

/// The row behind a record of this service's own, unless this instance is known to have written it.
fn unbacked(role: &Role, entry: &Entry, envelope: &Envelope) -> Option<WorkKey> {
    let Role::Participant(service) = role else { return None };
    let slot = envelope.slot().filter(|_| envelope.kind.is_owners())?;
    let step = entry.saga.as_ref()?.contract().steps.get(slot.step.index())?;
    let ours = |stage| matches!(stage, Stage::Running | Stage::Sent);
    if step.service != *service || entry.tasks.get(&slot).is_some_and(|task| ours(task.stage)) {
        return None;
    }
    let undo = envelope.kind == RecordKind::Undone
        || envelope.kind == RecordKind::Stuck && step.phase == Phase::BeforePivot;
    Some(WorkKey { run: envelope.run, slot, undo })
}

impl Parked {
    fn of(key: Bytes, logged: &Logged, reason: &str) -> Self {
        let mut envelope = Vec::new();
        logged.record.envelope.write(&mut envelope);
        Self {
            offset: logged.offset,
            reason: reason.to_owned(),
            key,
            envelope: envelope.into(),
            payload: logged.record.payload.clone(),
        }
    }
}
