//! Seeds, and random contracts that use every feature.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;
use gavotte_protocol::contract::{Contract, StepId};

use crate::support::contract;

pub(crate) const SERVICES: usize = 3;

/// Runs `test` for `usual` seeds, or `GAVOTTE_SEEDS` if that is more, or only for `GAVOTTE_SEED`.
/// Returns whether at least the usual seeds ran.
pub(crate) fn for_seeds(usual: u64, mut test: impl FnMut(Rng)) -> bool {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let only = setting("GAVOTTE_SEED");
    let all = 0..setting("GAVOTTE_SEEDS").unwrap_or(0).max(usual);
    for seed in only.map_or(all, |seed| seed..seed + 1) {
        let passed = catch_unwind(AssertUnwindSafe(|| test(Rng::with_seed(seed)))).is_ok();
        assert!(passed, "repeat this failure with GAVOTTE_SEED={seed}");
    }
    only.is_none()
}

pub(crate) fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

pub(crate) fn random_contract(rng: &mut Rng) -> Arc<Contract> {
    let count = rng.usize(1..=5);
    let pivot = chance(rng, 60).then(|| rng.usize(..count));
    let mut steps: Vec<String> = Vec::new();
    for index in 0..count + rng.usize(..3) {
        let mut words = vec![format!("n{index} service=s{}", rng.usize(..SERVICES))];
        let is_pivot = pivot == Some(index);
        let mut earlier: Vec<usize> = Vec::new();
        if index >= count {
            let when = rng.choice(["completed", "aborted", "compensated"]).unwrap();
            words.push(format!("when={when}"));
            earlier.extend((0..count).filter(|_| when == "completed"));
        } else {
            earlier.extend((0..index).filter(|&n| is_pivot || pivot == Some(n) || rng.bool()));
            words.extend(earlier.iter().map(|parent| format!("<n{parent}")));
            if is_pivot {
                words.push("pivot".into());
            } else if pivot.is_none_or(|pivot| index < pivot) {
                words.push(if chance(rng, 80) { "undo" } else { "undo=none" }.into());
            }
        }
        if !is_pivot && chance(rng, 30) {
            earlier.retain(|&source| !steps[source].contains("for_each"));
            let source = rng.choice(earlier).map_or("Start".into(), |n| format!("N{n}"));
            words.push(format!("for_each={source}.items"));
        }
        for (percent, word) in [(25, "optional"), (50, "kind=external"), (20, "delay=2s")] {
            words.extend(chance(rng, percent).then(|| word.to_owned()));
        }
        words.push(format!("deadline={}s", rng.choice([1, 5, 30]).unwrap()));
        steps.push(words.join(" "));
    }
    // A contract may list its steps in any order.
    rng.shuffle(&mut steps);
    contract(&steps)
}

/// Item counts for the `for_each` steps over `source`'s event.
pub(crate) fn counts(
    rng: &mut Rng,
    contract: &Contract,
    source: Option<StepId>,
) -> Vec<(StepId, u32)> {
    (contract.numbered())
        .filter(|(_, step)| step.for_each.as_ref().is_some_and(|each| each.source == source))
        .map(|(id, _)| (id, rng.u32(..4)))
        .collect()
}
