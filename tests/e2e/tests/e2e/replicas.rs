//! Several replicas of one service.

use std::collections::BTreeSet;

use gavotte::{Outcome, Running};
use gavotte_e2e::{flow, solo};

use crate::harness::*;

pub(crate) fn owned(running: &Running) -> BTreeSet<i32> {
    running.health().owned.values().flat_map(|partitions| partitions.keys().copied()).collect()
}

#[tokio::test]
async fn a_replica_that_owns_no_partition_learns_the_outcome_and_its_cause() {
    let (world, gate) = (World::new().await, Gate::new());
    world.script("work", "a", [Act::After(gate.clone(), &Act::Decline)]);
    let (shop, _depot) = crate::starting::services(&world).await;
    let mut other = world.connect("shop").await;
    let elsewhere = other.sagas::<solo::Saga>().await.unwrap();
    shop.start("a").await;
    let (outcome, ()) = tokio::join!(soon("the wait", elsewhere.outcome("a")), async {
        world.called("work", "a").await;
        gate.cancel();
    });
    assert_eq!(cause(outcome.unwrap()).declined().unwrap(), Some(NoStock { missing: 3 }));
}

#[tokio::test]
async fn replicas_come_and_go_while_sagas_run() {
    let mut world = World::new().await;
    world.config.partitions = 4;
    let (shop, first) = crate::flow::services(&world).await;
    let done = Gate::new();
    let load = async {
        let mut ids = Vec::new();
        while !done.is_cancelled() {
            let wave: Vec<String> = (0..8).map(|n| (ids.len() + n).to_string()).collect();
            let outcomes = futures_util::future::join_all(wave.iter().map(|id| shop.run(id))).await;
            assert!(outcomes.iter().all(|outcome| *outcome == Outcome::Completed));
            ids.extend(wave);
        }
        ids
    };
    let churn = async {
        until("the first replica to own all", async || owned(&first).len() == 4).await;
        let (other_shop, second) = crate::flow::services(&world).await;
        until("the replicas to share", async || owned(&second).len() == 2).await;
        assert!(owned(&first).is_disjoint(&owned(&second)));
        let never_moved = world.count("gavotte_depot.logs where epoch = 1").await;
        assert_eq!(never_moved, 2, "a cooperative rebalance leaves the other partitions alone");
        tokio::join!(first.shutdown(), other_shop.running.shutdown());
        until("the second replica to own all", async || owned(&second).len() == 4).await;
        done.cancel();
        second
    };
    let (ids, _second) = tokio::join!(load, churn);
    world.until_count("effects where step = 'thank'", ids.len() as i64).await;
    for id in ids {
        assert_eq!(world.effects(&id).await[2..], ["pay", "ship", "thank"]);
    }
}

#[tokio::test]
async fn a_former_owner_that_finishes_late_takes_no_second_effect() {
    let (world, gate) = (World::new().await, Gate::new());
    let late = || Act::After(gate.clone(), &Act::Succeed);
    // The first verdict is a new row, and the second replaces the row of a failed attempt.
    world.script("left", "new", [late(), Act::Succeed]);
    world.script("left", "retried", [Act::Fail, late(), Act::Succeed]);
    let (shop, first) = crate::flow::services(&world).await;
    shop.start("new").await;
    shop.start("retried").await;
    world.called("left", "new").await;
    until("the retry", async || world.turns("left", "retried").len() == 2).await;

    // Shutdown hands over the partition at once, and then waits for the handlers.
    let ((), _second) = tokio::join!(first.shutdown(), async {
        let second = world.depot(flow::depot(world.puppet())).await;
        assert_eq!(shop.outcome("new").await, Outcome::Completed);
        assert_eq!(shop.outcome("retried").await, Outcome::Completed);
        gate.cancel();
        second
    });
    assert_eq!(world.count("effects where step = 'left'").await, 2);
}
