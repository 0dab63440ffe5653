//! The guarantees, checked against the reference fold and against what really happened.

use bytes::Bytes;
use gavotte_protocol::fold::{Saga, State};
use gavotte_protocol::machine::{Progress, Role};
use gavotte_protocol::record::{RecordKind, Run, Slot};
use gavotte_protocol::work::{Work, WorkKey};

use super::world::World;

/// The payload of a slot's success.
pub(super) fn event_of(slot: Slot) -> Bytes {
    vec![slot.step.0 as u8, slot.item as u8].into()
}

impl World {
    /// Work goes only to its owner, with the right events.
    pub(super) fn check_work(&self, instance: usize, work: &Work) {
        let role = &self.services[self.instances[instance].service].role;
        assert_eq!(*role, Role::Participant(work.step().service.clone()));
        let saga = &self.truth[&work.facts.run];
        let event = |slot| (saga.verdicts[&slot] == RecordKind::Done).then(|| event_of(slot));
        for &step in &work.step().ancestors {
            let seen = work.facts.results.iter().filter(|(of, _)| *of == step);
            let expected = saga.slots().filter(|slot| slot.step == step).map(event);
            assert!(seen.map(|(_, event)| event.clone()).eq(expected), "{work:?}");
        }
        if work.is_undo() {
            assert_eq!(work.done, event(work.slot));
            assert!(work.facts.abort.is_some(), "an undo does not see why its saga aborted");
        }
    }

    pub(super) fn check_progress(&self, progress: &Progress) {
        let state = self.truth[&progress.run].state();
        assert!(progress.state == state || !progress.state.is_outcome(), "G6: {progress:?}");
    }

    pub(super) fn check_effect(&self, key: WorkKey) {
        assert!(!self.ledger.effects.contains_key(&key), "G2: {key:?} took effect twice");
        let saga = &self.truth[&key.run];
        assert!(saga.slots().any(|slot| slot == key.slot), "{key:?} ran before it was ready");
        if !key.undo {
            return;
        }
        assert!(saga.aborted, "G4: {key:?} was undone without an abort");
        for slot in saga.slots_after(key.slot.step).filter(|slot| !saga.late.contains(slot)) {
            let later = WorkKey { slot, ..key };
            let stands = self.ledger.has(later, false) && !self.ledger.has(later, true);
            let has_undo = saga.contract.step(slot.step).undo.is_some();
            let unsettled = saga.waits(slot) || stands && has_undo;
            assert!(!unsettled, "G5: {key:?} before {slot:?}");
        }
    }

    /// Call once nothing is left to happen.
    pub(super) fn check_outcomes(&mut self) {
        for run in self.truth.keys().copied().collect::<Vec<_>>() {
            self.check_effects_match_log(run);
            self.check_agreement(run);
            let saga = &self.truth[&run];
            let idle = |slot| !saga.has_work(slot) && !saga.may_time_out(slot.step);
            assert!(saga.slots().all(idle), "G3: {run} has work that nobody does");
            assert!(saga.is_closed() || !saga.stuck.is_empty(), "G3: {run} is lost");
            self.note(if saga.is_closed() {
                format!("{:?}", saga.state())
            } else {
                "left-stuck".into()
            });
        }
    }

    pub(super) fn check_nothing_applied_since(&self, offset: usize) {
        assert!(self.last_applied < offset, "G6: a rebuilt monitor changed a saga");
    }

    fn check_effects_match_log(&self, run: Run) {
        let saga = &self.truth[&run];
        for (&slot, &verdict) in &saga.verdicts {
            let key = WorkKey { run, slot, undo: false };
            let (done, undone) = (self.ledger.has(key, false), self.ledger.has(key, true));
            let truthful = verdict == RecordKind::InDoubt || done == (verdict == RecordKind::Done);
            assert!(truthful, "G2: {key:?} is {verdict:?}, and its effect is {done}");
            assert!(undone || !saga.undone.contains(&slot), "G2: {key:?} was not undone");
            if saga.state() == State::Compensated && done {
                assert_eq!(undone, saga.contract.step(slot.step).undo.is_some(), "G4: {key:?}");
                assert_ne!(saga.contract.pivot, Some(slot.step), "G4: {key:?}");
            }
        }
    }

    fn check_agreement(&self, run: Run) {
        let truth = &self.truth[&run];
        for service in &self.services {
            let (store, role) = (&service.store, &service.role);
            let outcome = truth.is_closed().then(|| truth.state());
            assert_eq!(store.outcomes.get(&run).copied(), outcome, "G6: {run} in {role:?}");
            assert_eq!(store.open.contains_key(&run), outcome.is_none(), "G3: {run} in {role:?}");
            if let Some(open) = store.open.get(&run) {
                let (first, rest) = open.snapshot.records.split_first().unwrap();
                let mut saga =
                    Saga::start(truth.contract.clone(), &first.record.envelope, first.at);
                rest.iter().for_each(|logged| _ = saga.apply(&logged.record.envelope, logged.at));
                assert_eq!((saga.state(), saga.is_stuck()), (truth.state(), true), "G6: {run}");
            }
        }
    }
}
