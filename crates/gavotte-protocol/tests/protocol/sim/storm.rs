//! All that comes from outside: new sagas, cancels, crashes, pruning and operators.

use std::time::Duration;

use gavotte_protocol::Timestamp;
use gavotte_protocol::record::{Envelope, Record, RecordKind, Resolution, Run, Slot};
use gavotte_protocol::work::WorkKey;

use super::checks::event_of;
use super::world::{STORM_MS, World};
use crate::random::{chance, counts};
use crate::support::{run, started};

/// Longer than any zombie lives or lags, as the guarantees assume.
const RETENTION: Duration = Duration::from_secs(40);

impl World {
    pub(super) fn brew_storm(&mut self) {
        // A burst leaves so many sagas unsaved that checkpoints lag.
        let burst = if chance(&mut self.rng, 25) { 130 } else { 6 };
        let burst_at = self.rng.choice([0, 50_000, STORM_MS - 3000]).unwrap();
        for serial in 0..burst + 12 {
            let at = match serial < burst {
                true => burst_at + self.rng.u64(..400),
                false => self.rng.u64(..STORM_MS),
            };
            self.after(at, move |world| world.start_saga(serial));
            if serial >= burst {
                let (soon, in_burst) = (self.rng.u64(..300), self.rng.u64(..6000));
                self.after(at + soon, Self::replace_instance);
                self.after(burst_at + in_burst, Self::replace_instance);
            }
        }
        for at in (0..STORM_MS).step_by(3000) {
            self.after(at, Self::prune);
            self.after(at, Self::operate);
        }
    }

    fn start_saga(&mut self, serial: u32) {
        let contract = self.rng.choice(&self.contracts).unwrap().clone();
        // The starter's clock may be behind the broker's, or ahead.
        let run = run(Timestamp(self.now.0 + self.rng.i64(-3000..3000)), serial);
        let mut envelope = started(&contract, run);
        envelope.counts = counts(&mut self.rng, &contract, None);
        let latency = self.latency();
        self.after(latency, |world| _ = world.append(envelope.into()));
        if chance(&mut self.rng, 15) {
            let (delay, cancel) = (self.rng.u64(..1500), Envelope::new(run, RecordKind::Cancel));
            self.after(latency + delay, |world| _ = world.append(cancel.into()));
        }
    }

    fn replace_instance(&mut self) {
        let service = self.rng.usize(..self.services.len());
        let old = self.services[service].owner;
        if !self.instances[old].alive {
            return;
        }
        let (mut downtime, zombie_life) =
            (self.rng.choice([0, 200, 8000]).unwrap(), self.rng.u64(..4000));
        match self.rng.u8(..5) {
            0 => self.hand_over(old),
            1 | 2 => self.instances[old].alive = false,
            _ => {
                downtime = 0;
                self.after(zombie_life, move |world| world.instances[old].alive = false);
            }
        }
        match downtime {
            0 => self.take_over(service),
            _ => self.after(downtime, move |world| world.take_over(service)),
        }
    }

    fn prune(&mut self) {
        for service in 0..self.services.len() {
            let owner = &self.instances[self.services[service].owner];
            let before = owner.machine.replay_time(self.now) - RETENTION;
            if owner.alive && self.services[service].store.prune(before) {
                self.note("pruned");
            }
        }
    }

    fn operate(&mut self) {
        let stuck =
            self.truth.iter().flat_map(|(&run, saga)| saga.stuck.iter().map(move |&s| (run, s)));
        for (run, slot) in stuck.collect::<Vec<_>>() {
            let mut envelope = Envelope::about(run, RecordKind::Retry, slot);
            envelope.round = self.truth[&run].round(slot);
            match self.rng.u8(..4) {
                0 => self.resolve(run, slot, envelope),
                1 => {}
                _ => {
                    let latency = self.latency() * 5;
                    self.after(latency, |world| _ = world.append(envelope.into()));
                }
            }
        }
    }

    /// An honest operator waits out calls under way, makes the result true, and then states it.
    fn resolve(&mut self, run: Run, slot: Slot, mut envelope: Envelope) {
        let saga = &self.truth[&run];
        let (key, contract) =
            (WorkKey { run, slot, undo: !saga.waits(slot) }, saga.contract.clone());
        let row = self.services.iter().find_map(|service| service.store.rows.get(&key)).unwrap();
        if row.doubt.is_some_and(|doubt| self.now <= doubt.settles) {
            return;
        }
        let happened = self.ledger.effects.contains_key(&key);
        let result = match key.undo {
            true => Resolution::Undone,
            false if !happened && contract.pivot == Some(slot.step) => Resolution::Failed,
            false => Resolution::Done,
        };
        if !happened && result != Resolution::Failed {
            self.take_effect(key);
        }
        (envelope.kind, envelope.result) = (RecordKind::Resolve, Some(result));
        envelope.counts = counts(&mut self.rng, &contract, Some(slot.step));
        assert!(self.append(Record { payload: event_of(slot), ..envelope.into() }));
    }
}
