//! The partition machine, in cases that the simulation reaches seldom or never.

use std::sync::Arc;
use std::time::Duration;

use gavotte_protocol::Timestamp;
use gavotte_protocol::contract::Contract;
use gavotte_protocol::machine::{
    Alert, Arrival, Checkpoint, Effect, Input, Limits, Loaded, Machine, Role, Takeover,
};
use gavotte_protocol::record::{Envelope, Logged, Run};

use crate::support::{contract, envelope, run};

const SECOND: Duration = Duration::from_secs(1);
const WHOLE_LOG: Option<Timestamp> = Some(Timestamp(0));

/// A machine that is driven by hand.
pub(crate) struct Rig {
    pub(crate) machine: Machine,
    pub(crate) contract: Arc<Contract>,
    pub(crate) now: Timestamp,
    pub(crate) run: Run,
    offset: i64,
}

impl Rig {
    pub(crate) fn new(role: Role, steps: &[&str], horizon: Option<Timestamp>) -> Self {
        let limits = Limits {
            checkpoint_interval: SECOND,
            save_after: SECOND,
            evict_after: 60 * SECOND,
            resident_sagas: 100,
        };
        let (now, contract) = (Timestamp(100_000), contract(steps));
        let machine = Machine::new(role, limits, Takeover { horizon, ..Takeover::default() }, now);
        let mut rig =
            Self { machine, contract: contract.clone(), now, run: run(now, 0), offset: 0 };
        rig.feed(Input::Contract(contract));
        rig
    }

    pub(crate) fn feed(&mut self, input: Input) -> Vec<Effect> {
        let mut effects = Vec::new();
        self.machine.handle(self.now, input, &mut effects);
        effects
    }

    pub(crate) fn read(&mut self, envelope: Envelope) -> Vec<Effect> {
        self.offset += 1;
        let logged = Logged { offset: self.offset - 1, at: self.now, record: envelope.into() };
        self.feed(Input::Records(vec![Arrival::Record("id".into(), logged)]))
    }

    fn say(&mut self, text: &str) -> Vec<Effect> {
        self.read(envelope(&self.contract, self.run, text))
    }

    pub(crate) fn tick(&mut self) -> Vec<Effect> {
        self.now = self.now.max(self.machine.next_tick().unwrap());
        self.feed(Input::Tick)
    }

    /// Ticks, over an empty store, until `pick` takes an effect.
    fn until<T>(&mut self, pick: impl Fn(Effect) -> Option<T>) -> T {
        for _ in 0..100 {
            let mut effects = self.tick();
            while let Some(effect) = effects.pop() {
                match effect {
                    Effect::Load(_) => effects.extend(self.feed(Input::Loaded(Loaded::default()))),
                    Effect::Checkpoint(_) => effects.extend(self.feed(Input::Checkpointed)),
                    _ => {}
                }
                if let Some(picked) = pick(effect) {
                    return picked;
                }
            }
        }
        panic!("the effect never came");
    }

    fn checkpoint(&mut self) -> Checkpoint {
        self.until(|effect| if let Effect::Checkpoint(it) = effect { Some(it) } else { None })
    }
}

pub(crate) fn participant() -> Role {
    Role::Participant("s0".into())
}

#[test]
fn a_trace_is_no_older_than_its_saga() {
    // Its starter's clock is ahead of the broker's.
    let mut rig = Rig::new(participant(), &["a undo service=other"], WHOLE_LOG);
    rig.run = run(rig.now + 5 * SECOND, 0);
    rig.say("started");
    rig.say("done a");
    assert_eq!(rig.checkpoint().log_time, rig.run.created_at());

    // It was stored while its contract was unknown, and ends as it wakes, with nothing read.
    let mut rig = Rig::new(participant(), &["a undo service=other"], WHOLE_LOG);
    let records = [(0, "started"), (1, "done a")].map(|(offset, text)| {
        let record = envelope(&rig.contract, rig.run, text).into();
        Logged { offset, at: Timestamp(200_000 + offset), record }
    });
    assert!(matches!(rig.tick()[..], [Effect::Load(_)]));
    rig.feed(Input::Loaded(Loaded {
        open: vec![("id".into(), records.into())],
        ..Loaded::default()
    }));
    let checkpoint = rig.checkpoint();
    assert_eq!((checkpoint.ended.len(), checkpoint.log_time), (1, Timestamp(200_001)));
}

#[test]
fn a_service_that_joins_late_parks_older_sagas() {
    let mut rig = Rig::new(participant(), &["a undo"], None);
    let joined = rig.now;
    for record in ["done a", "started"] {
        assert!(matches!(rig.say(record)[..], [Effect::Alert(Alert::Parked { .. })]));
        let checkpoint = rig.checkpoint();
        assert_eq!((checkpoint.parked.len(), checkpoint.horizon), (1, Some(joined)));
    }
}

/// After a crash the next instance would choose a later horizon, and park a saga that had begun.
#[test]
fn no_work_runs_until_a_new_horizon_is_stored() {
    let mut rig = Rig::new(participant(), &["a undo"], None);
    let joined = rig.now;
    let mut effects = rig.feed(Input::AtEnd);
    rig.now = joined + SECOND / 10;
    rig.run = run(rig.now, 0);
    effects.extend(rig.say("started"));
    assert!(matches!(&effects[..], [Effect::Checkpoint(it)] if it.horizon == Some(joined)));
    rig.feed(Input::Checkpointed);
    assert!(matches!(rig.tick()[..], [Effect::Run(_), ..]));
}

#[test]
fn an_own_verdict_from_elsewhere_holds_work_until_its_row_is_found() {
    let mut rig = Rig::new(participant(), &["a undo delay=5s", "b <a undo"], WHOLE_LOG);
    assert!(rig.say("started").is_empty());
    assert!(matches!(&rig.say("done a")[..], [Effect::Verify(keys)] if keys.len() == 1));
    assert_eq!(rig.machine.next_tick(), None);
    rig.feed(Input::Verified);
    assert!(matches!(rig.tick()[..], [Effect::Run(_), ..]));
}

#[test]
fn the_monitor_times_out_by_the_log_and_only_alerts_after_the_pivot() {
    let mut rig =
        Rig::new(Role::Monitor, &["p pivot delay=2s deadline=3s", "z <p deadline=4s"], WHOLE_LOG);
    let began = rig.now;
    rig.say("started");
    rig.checkpoint();
    rig.now = began + 6 * SECOND;
    let publishes = |effect: &Effect| matches!(effect, Effect::Publish(..));
    assert!(!rig.feed(Input::Tick).iter().any(publishes), "the verdict may lie ahead");
    rig.feed(Input::Loaded(Loaded::default()));
    rig.feed(Input::AtEnd);
    assert_eq!(rig.machine.next_tick(), Some(began + 5 * SECOND));
    let timeout = envelope(&rig.contract, rig.run, "timeout p");
    assert!(matches!(&rig.tick()[..], [Effect::Publish(_, record)] if record.envelope == timeout));

    rig.say("done p");
    rig.feed(Input::AtEnd);
    let alert = rig.until(|effect| if let Effect::Alert(it) = effect { Some(it) } else { None });
    assert_eq!(alert, Alert::Overdue { id: "id".into(), step: "z".into() });
    assert_eq!(rig.now, began + 10 * SECOND);
}
