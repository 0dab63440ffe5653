//! The widest `for_each` step through the machine, one record a poll.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use gavotte_protocol::Timestamp;
use gavotte_protocol::contract::MAX_ITEMS;
use gavotte_protocol::fold::State;
use gavotte_protocol::machine::{Effect, Input, Loaded};
use gavotte_protocol::record::RecordKind;

use crate::machine::{Rig, participant};
use crate::support::envelope;

#[derive(Debug, Default, PartialEq)]
struct Counts {
    runs: u32,
    undos: u32,
    /// How often the saga's events were gathered for handlers.
    facts: usize,
    loads: u32,
    checkpoints: u32,
    outcome: Option<State>,
}

/// Every run and undo is put off `retries` times, and the last item fails.
fn last_item_fails(items: u32, retries: u32) -> Counts {
    let steps = ["e undo for_each=Start.items deadline=1h"];
    let mut rig = Rig::new(participant(), &steps, Some(Timestamp(0)));
    let mut log = VecDeque::from([envelope(&rig.contract, rig.run, &format!("started e*{items}"))]);
    let (mut counts, mut effects, mut facts) = (Counts::default(), VecDeque::new(), Vec::new());
    let (mut tried, mut last) = (HashSet::new(), None);
    while counts.outcome.is_none() {
        let next = match effects.pop_front() {
            None => {
                log.extend(last.take_if(|_| counts.runs == items * (retries + 1)));
                log.pop_front().map(|record| rig.read(record)).unwrap_or_else(|| rig.tick())
            }
            Some(Effect::Run(work)) => {
                *(if work.is_undo() { &mut counts.undos } else { &mut counts.runs }) += 1;
                if !facts.iter().any(|known| Arc::ptr_eq(known, &work.facts)) {
                    facts.push(work.facts.clone());
                }
                let put_off = (0..retries).any(|attempt| tried.insert((work.key(), attempt)));
                match (put_off, work.is_undo()) {
                    (true, _) => {}
                    (_, true) => log.push_back(work.envelope(RecordKind::Undone)),
                    _ if u32::from(work.slot.item) + 1 == items => {
                        last = Some(work.envelope(RecordKind::Failed))
                    }
                    _ => log.push_back(work.envelope(RecordKind::Done)),
                }
                let again = Timestamp(rig.now.0 + 300 + i64::from(work.slot.item % 200));
                rig.feed(Input::Finished(work.key(), put_off.then_some(again)))
            }
            Some(Effect::Load(_)) => {
                counts.loads += 1;
                rig.feed(Input::Loaded(Loaded::default()))
            }
            Some(Effect::Checkpoint(checkpoint)) => {
                counts.checkpoints += 1;
                counts.outcome = checkpoint.ended.first().map(|ended| ended.snapshot.state);
                rig.feed(Input::Checkpointed)
            }
            Some(Effect::Progress(_) | Effect::Stop(..)) => Vec::new(),
            Some(other) => panic!("unexpected {other:?}"),
        };
        effects.extend(next);
    }
    Counts { facts: facts.len(), ..counts }
}

#[test]
fn each_of_the_most_items_costs_one_effect_an_attempt() {
    for (retries, checkpoints) in [(0, 1), (2, 2)] {
        let expected = Counts {
            runs: MAX_ITEMS * (retries + 1),
            undos: (MAX_ITEMS - 1) * (retries + 1),
            facts: 2,
            loads: 1,
            checkpoints,
            outcome: Some(State::Compensated),
        };
        assert_eq!(last_item_fails(MAX_ITEMS, retries), expected);
    }
}
