//! A deterministic simulation of the real machine and journal, on one partition in virtual time.
//!
//! A storm of faults is followed by calm. Safety is checked throughout, and progress once nothing
//! is left to happen.

mod checks;
mod driver;
mod executor;
mod provider;
mod store;
mod storm;
mod world;

use std::collections::BTreeSet;

use gavotte_protocol::machine::Role;

use self::world::World;
use crate::random::for_seeds;

/// What the usual seeds must reach, or they prove too little.
const EXPECTED: &str = "Completed Compensated Done Skipped Failed InDoubt Withdrawn Undone Timeout \
    Cancel Stuck Retry Resolve lagging-checkpoint fenced sleeper-woken miss-loaded pruned \
    parked-start late-contract lost-race reconciled pending voided-call verified left-stuck handover";

#[test]
fn the_guarantees_hold_under_faults() {
    let mut seen = BTreeSet::new();
    let ran_all = for_seeds(200, |rng| {
        let mut world = World::new(rng);
        world.brew_storm();
        world.run();
        world.check_outcomes();

        let records = world.log.len();
        world.add_service(Role::Monitor);
        world.run();
        world.check_outcomes();
        world.check_nothing_applied_since(records);
        seen.append(&mut world.seen);
    });
    let missed: Vec<_> = EXPECTED.split_whitespace().filter(|&name| !seen.contains(name)).collect();
    assert!(!ran_all || missed.is_empty(), "never happened: {missed:?}");
}

#[test]
fn a_seed_always_gives_the_same_log() {
    let log = || {
        let mut world = World::new(fastrand::Rng::with_seed(1));
        world.brew_storm();
        world.run();
        world.log
    };
    assert_eq!(log(), log());
}
