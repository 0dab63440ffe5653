//! One instance of a service: it feeds its machine and performs the effects.

use gavotte_protocol::Timestamp;
use gavotte_protocol::machine::{Alert, Arrival, Checkpoint, Effect, Input, Load, Machine, Open};
use gavotte_protocol::record::RecordKind;

use super::store::Store;
use super::world::World;

pub(super) struct Instance {
    pub(super) service: usize,
    pub(super) machine: Machine,
    pub(super) alive: bool,
    epoch: u32,
    position: usize,
    polling: bool,
    at_end: bool,
    tick: Option<Timestamp>,
}

impl World {
    /// Starts a new instance. The old one, if it lives, is a zombie from now on.
    pub(super) fn take_over(&mut self, service: usize) {
        let (id, owned) = (self.instances.len(), &mut self.services[service]);
        let takeover = owned.store.claim(self.log.len() as i64);
        owned.owner = id;
        self.instances.push(Instance {
            service,
            machine: Machine::new(owned.role.clone(), self.limits, takeover, self.now),
            alive: true,
            epoch: owned.store.epoch,
            position: takeover.offset as usize,
            polling: false,
            at_end: false,
            tick: None,
        });
        for contract in self.contracts.clone() {
            if self.rng.u8(..3) > 0 {
                self.feed(id, Input::Contract(contract));
            }
        }
        self.poll_soon(id);
    }

    /// Stops an instance cleanly.
    pub(super) fn hand_over(&mut self, id: usize) {
        if let Some(checkpoint) = self.instances[id].machine.final_checkpoint(self.now) {
            self.note("handover");
            self.commit(id, checkpoint);
        }
        self.instances[id].alive = false;
    }

    pub(super) fn store(&mut self, id: usize) -> &mut Store {
        &mut self.services[self.instances[id].service].store
    }

    pub(super) fn poll_soon(&mut self, id: usize) {
        let instance = &mut self.instances[id];
        let has_news = instance.position < self.log.len() || !instance.at_end;
        if instance.alive && has_news && !instance.polling && !instance.machine.is_backed_up() {
            instance.polling = true;
            self.then(id, move |world| world.poll(id));
        }
    }

    fn poll(&mut self, id: usize) {
        let (instance, most) = (&mut self.instances[id], self.rng.choice([1, 5, 500]).unwrap());
        let unread = self.log[instance.position..].iter().take(most).cloned();
        let records: Vec<_> =
            unread.map(|(id, logged)| Arrival::Record(id.to_string().into(), logged)).collect();
        instance.position += records.len();
        (instance.polling, instance.at_end) = (false, records.is_empty());
        self.feed(id, if records.is_empty() { Input::AtEnd } else { Input::Records(records) });
    }

    pub(super) fn answer(&mut self, id: usize, input: Input) {
        self.then(id, move |world| world.feed(id, input));
    }

    fn feed(&mut self, id: usize, input: Input) {
        let (instance, now) = (&mut self.instances[id], self.now);
        let (ticked, mut effects) = (matches!(input, Input::Tick), Vec::new());
        instance.machine.handle(now, input, &mut effects);
        let next = instance.machine.next_tick();
        assert!(!ticked || !effects.is_empty() || next.is_none_or(|at| at > now), "ticks spin");
        if let Some(at) = next.filter(|&at| instance.tick.is_none_or(|armed| at < armed)) {
            instance.tick = Some(at);
            self.after(at.since(now).as_millis() as u64, move |world| {
                let instance = &mut world.instances[id];
                if instance.alive && instance.tick.take_if(|armed| *armed == at).is_some() {
                    world.feed(id, Input::Tick);
                }
            });
        }
        effects.into_iter().for_each(|effect| self.perform(id, effect));
        self.poll_soon(id);
    }

    fn perform(&mut self, id: usize, effect: Effect) {
        match effect {
            Effect::Load(load) => self.then(id, move |world| {
                let loaded = world.store(id).load(&load);
                if !loaded.open.is_empty() {
                    let missed = matches!(load, Load::Runs(_));
                    world.note(if missed { "miss-loaded" } else { "sleeper-woken" });
                }
                world.answer(id, Input::Loaded(loaded));
            }),
            Effect::Verify(keys) => self.then(id, move |world| {
                let found = keys.iter().all(|key| world.store(id).rows.contains_key(key));
                assert!(found || world.is_fenced(id), "a row is missing: {keys:?}");
                world.note("verified");
                world.answer(id, Input::Verified);
            }),
            Effect::Checkpoint(checkpoint) => self.then(id, move |world| {
                world.commit(id, checkpoint);
                world.answer(id, Input::Checkpointed);
            }),
            Effect::Run(work) => {
                self.check_work(id, &work);
                self.then(id, move |world| world.execute(id, work));
            }
            // Work that misses it is merely undone, and that is the harder case.
            Effect::Stop(..) => {}
            Effect::Publish(_, record) => self.publish(id, record),
            Effect::FindContract(wanted) => {
                let contract = self.contracts.iter().find(|c| c.fingerprint == wanted).cloned();
                let delay = self.rng.u64(..6000);
                self.note("late-contract");
                self.after(delay, move |world| {
                    world.answer(id, Input::Contract(contract.unwrap()))
                });
            }
            Effect::Progress(progress) => self.check_progress(&progress),
            Effect::Alert(Alert::Parked { offset, .. }) => {
                let envelope = self.log[offset as usize].1.record.envelope.clone();
                assert!(self.store(id).outcomes.contains_key(&envelope.run), "parked {envelope:?}");
                if envelope.kind == RecordKind::Started {
                    self.note("parked-start");
                }
            }
            Effect::Alert(Alert::Overdue { .. }) => {}
        }
    }

    fn is_fenced(&mut self, id: usize) -> bool {
        self.instances[id].epoch != self.store(id).epoch
    }

    fn commit(&mut self, id: usize, checkpoint: Checkpoint) {
        if self.is_fenced(id) {
            self.note("fenced");
            self.instances[id].alive = false;
            return;
        }
        let ahead = |open: &Open| {
            open.snapshot.records.iter().any(|logged| logged.offset >= checkpoint.offset)
        };
        if checkpoint.open.iter().any(ahead) {
            self.note("lagging-checkpoint");
        }
        self.store(id).commit(checkpoint);
    }
}
