//! Runs one piece of work by its row, with scripted handlers.

use std::time::Duration;

use gavotte_protocol::contract::Kind;
use gavotte_protocol::journal::{Plan, Policy, Row, Setback};
use gavotte_protocol::machine::Input;
use gavotte_protocol::record::{Record, RecordKind};
use gavotte_protocol::work::Work;
use gavotte_protocol::{Retry, Timestamp};

use super::provider::Answer;
use super::world::World;
use crate::random::{chance, counts};

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(1);
pub(super) const FOREVER: Duration = Duration::from_secs(1 << 30);

/// A step's policy, which follows from its contract so that all instances share it.
pub(super) fn policy(work: &Work) -> Policy {
    let seed = work.facts.contract.fingerprint.0 ^ u64::from(work.slot.step.0);
    let mut rng = fastrand::Rng::with_seed(seed);
    Policy {
        retry: rng.choice([None, Some(1), Some(3)]).unwrap().map(Retry::attempts),
        time_limit: TIME_LIMIT,
        key_lifetime: rng.choice([Duration::ZERO, 3 * TIME_LIMIT, FOREVER, FOREVER]).unwrap(),
        reconciles: rng.bool(),
    }
}

/// Work in the hands of one instance.
struct Job {
    instance: usize,
    work: Work,
    /// The row that a write expects to replace.
    expected: Option<Row>,
}

impl World {
    pub(super) fn execute(&mut self, instance: usize, work: Work) {
        let key = work.key();
        let expected = self.store(instance).rows.get(&key).filter(|_| work.resumed).cloned();
        let row = expected.clone().unwrap_or_default();
        let plan = row.plan(&work, &policy(&work), self.now);
        let local = work.step().kind == Kind::Local;
        let job = Job { instance, work, expected };
        match plan {
            Plan::Publish(_) => self.finish(job, row),
            Plan::Wait(until) => {
                assert!(until > self.now, "a wait for the past spins");
                self.answer(instance, Input::Finished(key, Some(until)));
            }
            Plan::Conclude(row) => self.write(job, row, Self::finish),
            Plan::Attempt if local => self.run_locally(job, &row),
            Plan::Attempt => self.call_out(job, row),
            Plan::Reconcile => {
                self.note("reconciled");
                let answer = self.reconcile(&job.work);
                let row = self.row_after(&job.work, &row, self.now, answer);
                self.write(job, row, Self::finish);
            }
        }
    }

    fn run_locally(&mut self, job: Job, row: &Row) {
        let answer = self.script(&job.work);
        let row = self.row_after(&job.work, row, self.now, answer);
        self.write(job, row, move |world, job, row| {
            if matches!(answer, Ok(RecordKind::Done | RecordKind::Undone)) {
                world.take_effect(job.work.key());
            }
            world.finish(job, row);
        });
    }

    fn call_out(&mut self, job: Job, row: Row) {
        let began = self.now;
        let calling = row.calling(&job.work, &policy(&job.work), began);
        self.write(job, calling, move |world, job, _| {
            world.call(job.work.clone(), began + TIME_LIMIT, move |world, answer| {
                if answer == Err(Setback::Pending) {
                    world.complete_later(job.instance, job.work.clone());
                }
                let row = world.row_after(&job.work, &row, began, answer);
                world.write(job, row, Self::finish);
            });
        });
    }

    /// A webhook: any replica takes it, and its record goes through the outbox.
    fn complete_later(&mut self, instance: usize, work: Work) {
        self.note("pending");
        let (delay, done) = (self.rng.u64(..4000), self.record(&work, RecordKind::Done));
        self.after(delay, move |world| {
            let row = world.store(instance).rows.get_mut(&work.key());
            if let Some(row) = row.filter(|row| row.record.is_none()) {
                *row = row.clone().ended(done);
                let record = row.record.clone().unwrap();
                world.append(record);
            }
        });
    }

    /// What a handler says when it is free to choose.
    pub(super) fn script(&mut self, work: &Work) -> Answer {
        let pause = Duration::from_millis(self.rng.u64(1..1500));
        if self.disturbed() {
            let refused = Setback::Refused(pause);
            Err(self
                .rng
                .choice([refused, refused, Setback::Deferred(pause), Setback::Rejected])
                .unwrap())
        } else if work.is_undo() {
            Ok(RecordKind::Undone)
        } else if work.can_fail() && chance(&mut self.rng, 8) {
            Ok(RecordKind::Failed)
        } else if work.step().optional && chance(&mut self.rng, 30) {
            Ok(RecordKind::Skipped)
        } else {
            Ok(RecordKind::Done)
        }
    }

    fn row_after(&mut self, work: &Work, row: &Row, began: Timestamp, answer: Answer) -> Row {
        match answer {
            Ok(kind) => row.in_round(work).ended(self.record(work, kind)),
            Err(setback) => {
                row.set_back(work, &policy(work), (began, self.now), setback, "scripted")
            }
        }
    }

    fn record(&mut self, work: &Work, kind: RecordKind) -> Record {
        let mut record = work.record(work.envelope(kind));
        if kind == RecordKind::Done {
            record.envelope.counts =
                counts(&mut self.rng, &work.facts.contract, Some(work.slot.step));
            record.payload = super::checks::event_of(work.slot);
        }
        record
    }

    /// Compare-and-set. `committed` runs in the same instant as the commit.
    fn write(
        &mut self,
        mut job: Job,
        row: Row,
        committed: impl FnOnce(&mut Self, Job, Row) + 'static,
    ) {
        self.then(job.instance, move |world| {
            let (key, rows) = (job.work.key(), &mut world.store(job.instance).rows);
            if rows.get(&key) == job.expected.as_ref() {
                rows.insert(key, row.clone());
                job.expected = Some(row.clone());
                committed(world, job, row);
            } else {
                world.note("lost-race");
                world.answer(job.instance, Input::Finished(key, Some(world.now)));
            }
        });
    }

    fn finish(&mut self, job: Job, row: Row) {
        let again = row.record.is_none().then_some(row.not_before);
        if let Some(record) = row.record {
            self.publish(job.instance, record);
        }
        self.answer(job.instance, Input::Finished(job.work.key(), again));
    }
}
