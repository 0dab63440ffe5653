//! Restarts after sagas have left memory, and after they have left the database.

use std::time::Duration;

use gavotte::{Error, Outcome, Running};
use gavotte_e2e::{flow, solo};

use crate::harness::*;

fn resident(running: &Running) -> usize {
    running.health().owned.values().flat_map(|partitions| partitions.values()).sum()
}

#[tokio::test]
async fn evicted_sagas_go_on_before_and_after_a_restart() {
    let (mut world, gates) = (World::new().await, [Gate::new(), Gate::new()]);
    world.config.evict_after = Duration::ZERO;
    for (id, gate) in ["before", "after"].into_iter().zip(&gates) {
        world.script("right", id, [Act::After(gate.clone(), &Act::Succeed)]);
    }
    let (shop, depot) = crate::flow::services(&world).await;
    shop.start("before").await;
    shop.start("after").await;
    world.until_count("gavotte_depot.open where not unconfirmed", 2).await;
    until("their eviction", async || resident(&depot) == 0).await;
    gates[0].cancel();
    assert_eq!(shop.outcome("before").await, Outcome::Completed);

    drop(depot);
    let _depot = world.depot(flow::depot(world.puppet())).await;
    gates[1].cancel();
    assert_eq!(shop.outcome("after").await, Outcome::Completed);
    for id in ["before", "after"] {
        assert_eq!(world.effects(id).await[..4], ["left", "right", "pay", "ship"]);
        assert_eq!(world.called("pay", id).await.input::<flow::Pay>().left_result, did("left"));
    }
    world.until_count("gavotte_depot.open", 0).await;
}

/// Appends the `Started` of `a` again, and returns once `depot` has read past it.
async fn repeat_start(world: &World, shop: &Shop<solo::Saga>, marker: &str) {
    let started = world.record("solo", "a", RecordKind::Started, 1).await;
    world.topic("solo").write(0, "a", &started.envelope, &started.payload).await;
    assert_eq!(shop.run(marker).await, Outcome::Completed);
    assert_eq!(world.turns("work", "a").len(), 1, "{marker}");
}

#[tokio::test]
async fn a_late_duplicate_of_a_start_never_runs_again() {
    let mut world = World::new().await;
    let (shop, depot) = crate::starting::services(&world).await;
    assert_eq!(shop.run("a").await, Outcome::Completed);
    repeat_start(&world, &shop, "remembered").await;

    depot.shutdown().await;
    let depot = world.depot(solo::depot(world.puppet())).await;
    repeat_start(&world, &shop, "traced").await;
    assert_eq!(depot.health().parked, 0);

    tokio::join!(depot.shutdown(), shop.running.shutdown());
    let retention = std::mem::replace(&mut world.config.retention, Duration::from_secs(1));
    let (shop, depot) = crate::starting::services(&world).await;
    // Pruning goes by the time that the log has reached.
    let mut ticks = 0..;
    until("pruning", async || {
        shop.start(&format!("tick {}", ticks.next().unwrap())).await;
        let kept = world.count("gavotte_depot.steps").await as usize;
        kept + 3 < world.turns("work", ANY).len()
            && matches!(shop.sagas.outcome("a").await, Err(Error::UnknownSaga { .. }))
    })
    .await;
    let run = world.record("solo", "a", RecordKind::Started, 1).await.envelope.run;
    world.until_count(&format!("gavotte_depot.steps where run = '{run}'"), 0).await;

    tokio::join!(depot.shutdown(), shop.running.shutdown());
    world.config.retention = retention;
    let (shop, depot) = crate::starting::services(&world).await;
    repeat_start(&world, &shop, "pruned").await;
    assert!(depot.health().parked >= 1);
    world.until_count("gavotte_depot.parked where key = 'a' and reason like '%horizon%'", 1).await;

    assert_eq!(shop.run("a").await, Outcome::Completed, "its id is free for a new saga");
    assert_eq!(world.effects("a").await, ["work", "work"]);
}
