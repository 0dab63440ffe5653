//! Partitions that stop rather than lose or repeat an effect, and how an operator resumes them.

use gavotte::{Halt, Outcome, Running};
use gavotte_e2e::solo;

use crate::harness::*;
use crate::replicas::owned;

/// Ids that go to partition 0 of two.
const ON_0: [&str; 3] = ["a", "b", "c"];
const ON_1: &str = "d";

const START_AFRESH: &str = "update gavotte_depot.logs set next_offset = -1 where partition = 0";

/// Two partitions, one ended saga on the first, and `depot` stopped.
async fn prepare() -> (World, Shop<solo::Saga>) {
    let mut world = World::new().await;
    world.config.partitions = 2;
    let (shop, depot) = crate::starting::services(&world).await;
    assert_eq!(shop.run(ON_0[0]).await, Outcome::Completed);
    world.until_count("gavotte_depot.traces", 1).await;
    depot.shutdown().await;
    (world, shop)
}

async fn restart(world: &World) -> Running {
    world.depot(solo::depot(world.puppet())).await
}

/// Starts `depot`, sees that partition 0 stops while partition 1 works, and stops it again.
async fn halt(world: &World, shop: &Shop<solo::Saga>, other: &str) -> Halt {
    let depot = restart(world).await;
    until("a halt", async || !depot.health().halted.is_empty()).await;
    shop.start(other).await;
    world.until_effect(other, "work").await;
    let mut halted = depot.health().halted;
    assert_eq!((halted.len(), halted[0].partition, owned(&depot)), (1, 0, [1].into()));
    depot.shutdown().await;
    halted.remove(0).cause
}

async fn assert_resumes(world: &World, shop: &Shop<solo::Saga>) {
    world.sql(START_AFRESH).await;
    let depot = restart(world).await;
    // A saga from before its new horizon would be parked.
    world.until_count("gavotte_depot.logs where next_offset >= 0 and horizon >= 0", 2).await;
    world
        .until_count("gavotte_depot.logs where horizon + 100 < extract(epoch from now()) * 1000", 2)
        .await;
    shop.start(ON_0[2]).await;
    world.until_effect(ON_0[2], "work").await;
    assert_eq!(depot.health().halted, []);
    assert_eq!(world.effects(ON_0[0]).await, ["work"]);
}

#[tokio::test]
async fn records_deleted_before_they_were_read() {
    let (world, shop) = prepare().await;
    shop.start(ON_0[1]).await;
    assert_eq!(world.record("solo", ON_0[1], RecordKind::Started, 1).await.partition, 0);
    world.until_count("gavotte_shop.outbox", 0).await;
    world.topic("solo").truncate(0).await;
    let halt = halt(&world, &shop, ON_1).await;
    assert!(matches!(halt, Halt::Gap { from: 2.., to: 2.. }), "{halt}");
    assert_resumes(&world, &shop).await;
}

#[tokio::test]
async fn an_envelope_from_a_later_release() {
    let (world, shop) = prepare().await;
    world.topic("solo").write_bytes(0, b"later", Some(br#"{"v":2}"#), None).await;
    let first = halt(&world, &shop, ON_1).await;
    assert!(matches!(first, Halt::Envelope { .. }), "{first}");

    world.sql(START_AFRESH).await;
    assert_eq!(halt(&world, &shop, ON_1).await, first, "the record is never skipped unasked");
    world.topic("solo").truncate(0).await;
    assert_resumes(&world, &shop).await;
}

#[tokio::test]
async fn a_database_restored_from_before_a_verdict() {
    let (world, shop) = prepare().await;
    world.sql("truncate gavotte_depot.steps, gavotte_depot.traces, gavotte_depot.open").await;
    world.sql("update gavotte_depot.logs set next_offset = 0, newest = null").await;
    let first = halt(&world, &shop, ON_1).await;
    assert!(matches!(first, Halt::LostRow { .. }), "{first}");

    world.sql(START_AFRESH).await;
    assert_eq!(halt(&world, &shop, ON_1).await, first, "the verdict is still in the log");
    world.topic("solo").truncate(0).await;
    assert_resumes(&world, &shop).await;
}

#[tokio::test]
async fn a_topic_that_was_created_again_and_has_grown_past_the_checkpoint() {
    let (world, shop) = prepare().await;
    shop.running.shutdown().await;
    let topic = world.topic("solo");
    topic.delete().await;
    topic.create(2, &[]).await;
    let shop = world.starter::<solo::Saga>().await;
    shop.start(ON_0[1]).await;
    for _ in 0..4 {
        topic.write_bytes(0, b"filler", None, None).await;
    }
    world.sql("update gavotte_depot.logs set next_offset = -1 where partition = 1").await;
    let halt = halt(&world, &shop, ON_1).await;
    assert!(matches!(halt, Halt::Replaced { .. }), "{halt}");
    assert!(world.effects(ON_0[1]).await.is_empty());

    world.sql("delete from gavotte_depot.open using gavotte_depot.logs where log = logs.id and partition = 0").await;
    assert_resumes(&world, &shop).await;
    world.until_effect(ON_0[1], "work").await;
}
