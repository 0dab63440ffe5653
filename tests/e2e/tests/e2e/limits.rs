//! Limits on concurrency, backpressure, and handlers that block.

use std::time::Duration;

use gavotte::{Error, Outcome};
use gavotte_e2e::{remote, solo};

use crate::harness::*;

#[tokio::test]
async fn no_more_calls_or_transactions_run_at_once_than_the_limit() {
    let (world, gates) = (World::new().await, [Gate::new(), Gate::new()]);
    world.script("book", ANY, [Act::After(gates[0].clone(), &Act::Succeed)]);
    world.script("confirm", ANY, [Act::After(gates[1].clone(), &Act::Succeed)]);
    let (shop, _depot) = tokio::join!(
        world.shop::<remote::Saga>(remote::shop(world.puppet()).concurrency::<remote::Book>(3)),
        world.depot(remote::depot(world.puppet()).concurrency::<remote::Confirm>(2))
    );
    let ids = ["a", "b", "c", "d", "e", "f"];
    for id in ids {
        shop.start(id).await;
    }
    for (gate, (service, step, limit)) in
        gates.iter().zip([("shop", "book", 3), ("depot", "confirm", 2)])
    {
        // A checkpoint says that all six have work under way or queued.
        world.until_count(&format!("gavotte_{service}.open where unconfirmed"), 6).await;
        until("the first calls", async || world.turns(step, ANY).len() >= limit).await;
        assert_eq!(world.turns(step, ANY).len(), limit);
        gate.cancel();
    }
    for id in ids {
        assert_eq!(shop.outcome(id).await, Outcome::Completed);
    }
}

#[tokio::test]
async fn starts_are_refused_while_the_outbox_is_behind() {
    let world = World::new().await;
    let shop = world.starter::<solo::Saga>().await;
    let careful = shop.sagas.refusing_when_behind(Duration::from_millis(500));
    let is_refused = async || {
        let mut tx = world.pool.begin().await.unwrap();
        match careful.start(&mut tx, "probe", &begin()).await {
            Err(Error::Behind(delay)) => delay > Duration::from_millis(500),
            other => other.map(|_| false).unwrap(),
        }
    };
    assert!(!is_refused().await);
    world.topic("solo").delete().await;
    shop.start("waits").await;
    until("a refusal", &is_refused).await;
    assert!(shop.start("unconditional").await.is_new());

    world.topic("solo").create(1, &[]).await;
    until("the outbox to catch up", async || !is_refused().await).await;
    world.record("solo", "waits", RecordKind::Started, 1).await;
}

#[tokio::test]
async fn a_handler_that_blocks_the_runtime_is_named_in_the_log() {
    let world = World::new().await;
    world.script("thank", "a", [Act::Block]);
    let (shop, _depot) = crate::flow::services(&world).await;
    shop.start("a").await;
    until_logged(&["`thank` blocked the async runtime"]).await;
}
