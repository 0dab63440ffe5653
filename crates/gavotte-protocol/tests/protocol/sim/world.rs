//! Virtual time, the log, and everything that lives in them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use gavotte_protocol::Timestamp;
use gavotte_protocol::contract::Contract;
use gavotte_protocol::machine::{Limits, Role};
use gavotte_protocol::record::{Logged, Record, RecordKind, Run};

use super::driver::Instance;
use super::provider::Ledger;
use super::store::Store;
use crate::random::{SERVICES, chance, random_contract};
use crate::reference::Reference;

pub(super) const BEGINNING: Timestamp = Timestamp(1_000_000);
pub(super) const STORM_MS: u64 = 120_000;

/// A run that takes more events than this is going in circles.
const MAX_EVENTS: u64 = 2_000_000;

type Event = Box<dyn FnOnce(&mut World)>;

pub(super) struct Service {
    pub(super) role: Role,
    pub(super) store: Store,
    /// Its newest instance.
    pub(super) owner: usize,
}

pub(super) struct World {
    pub(super) rng: Rng,
    pub(super) now: Timestamp,
    pub(super) log: Vec<(Arc<str>, Logged)>,
    pub(super) contracts: Vec<Arc<Contract>>,
    pub(super) limits: Limits,
    pub(super) services: Vec<Service>,
    pub(super) instances: Vec<Instance>,
    /// What the log says of each saga, by the reference fold.
    pub(super) truth: BTreeMap<Run, Reference>,
    /// The offset of the last record that applied.
    pub(super) last_applied: usize,
    pub(super) ledger: Ledger,
    /// The names of the rare things that happened.
    pub(super) seen: BTreeSet<String>,
    /// How often, in percent, the storm disturbs something.
    severity: u8,
    events: BTreeMap<(Timestamp, u64), Event>,
    scheduled: u64,
}

impl World {
    pub(super) fn new(mut rng: Rng) -> Self {
        let mut millis = |choices: [u64; 3]| Duration::from_millis(rng.choice(choices).unwrap());
        let limits = Limits {
            checkpoint_interval: millis([50, 300, 2000]),
            save_after: millis([100, 3000, 10_000]),
            evict_after: millis([1, 500, 20_000]),
            resident_sagas: rng.choice([1, 4, 200, 200]).unwrap(),
        };
        let mut world = Self {
            contracts: (0..2).map(|_| random_contract(&mut rng)).collect(),
            severity: rng.choice([2, 10, 25]).unwrap(),
            rng,
            limits,
            now: BEGINNING,
            log: Vec::new(),
            services: Vec::new(),
            instances: Vec::new(),
            truth: BTreeMap::new(),
            last_applied: 0,
            ledger: Ledger::default(),
            seen: BTreeSet::new(),
            events: BTreeMap::new(),
            scheduled: 0,
        };
        (0..SERVICES).for_each(|n| world.add_service(Role::Participant(format!("s{n}"))));
        (0..2).for_each(|_| world.add_service(Role::Monitor));
        world
    }

    pub(super) fn add_service(&mut self, role: Role) {
        self.services.push(Service { role, store: Store::default(), owner: 0 });
        self.take_over(self.services.len() - 1);
    }

    /// Runs until nothing is left to happen.
    pub(super) fn run(&mut self) {
        while let Some(((at, serial), event)) = self.events.pop_first() {
            assert!(serial < MAX_EVENTS, "the simulation never comes to rest");
            self.now = at;
            event(self);
        }
    }

    pub(super) fn after(&mut self, millis: u64, event: impl FnOnce(&mut Self) + 'static) {
        self.scheduled += 1;
        let at = self.now + Duration::from_millis(millis);
        self.events.insert((at, self.scheduled), Box::new(event));
    }

    /// Lets an instance go on after one round trip, unless it has crashed by then.
    pub(super) fn then(&mut self, instance: usize, event: impl FnOnce(&mut Self) + 'static) {
        let latency = self.latency();
        self.after(latency, move |world| {
            if world.instances[instance].alive {
                event(world);
            }
        });
    }

    pub(super) fn latency(&mut self) -> u64 {
        if self.disturbed() { self.rng.u64(..800) } else { self.rng.u64(..10) }
    }

    pub(super) fn is_stormy(&self) -> bool {
        self.now < BEGINNING + Duration::from_millis(STORM_MS)
    }

    pub(super) fn disturbed(&mut self) -> bool {
        self.is_stormy() && chance(&mut self.rng, self.severity)
    }

    pub(super) fn note(&mut self, name: impl Into<String>) {
        self.seen.insert(name.into());
    }

    /// Appends a record now, and perhaps once more much later. Returns whether it applied.
    pub(super) fn append(&mut self, record: Record) -> bool {
        let envelope = &record.envelope;
        let applied = match self.truth.get_mut(&envelope.run) {
            Some(saga) => saga.apply(envelope),
            None => {
                assert_eq!(envelope.kind, RecordKind::Started);
                let contract =
                    self.contracts.iter().find(|c| Some(c.fingerprint) == envelope.contract);
                let saga = Reference::start(contract.unwrap().clone(), envelope);
                self.truth.insert(envelope.run, saga).is_none()
            }
        };
        if applied {
            self.last_applied = self.log.len();
            self.note(format!("{:?}", envelope.kind));
        }
        if self.disturbed() {
            let (copy, longest) = (record.clone(), self.rng.choice([100, 5000, STORM_MS]).unwrap());
            let delay = self.rng.u64(..longest);
            self.after(delay, |world| _ = world.append(copy));
        }
        let id = envelope.run.to_string().into();
        self.log.push((id, Logged { offset: self.log.len() as i64, at: self.now, record }));
        (0..self.instances.len()).for_each(|instance| self.poll_soon(instance));
        applied
    }

    /// Sends a record until it is delivered. If the sender crashes, it may still arrive.
    pub(super) fn publish(&mut self, instance: usize, record: Record) {
        let (latency, in_flight) = (self.latency() * 3, self.rng.bool());
        self.after(latency, move |world| {
            if in_flight || world.instances[instance].alive {
                world.append(record);
            }
        });
    }
}
