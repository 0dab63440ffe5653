//! Cancels, in time and too late.

use gavotte::{Cancellation, CauseKind, Error, Outcome};
use gavotte_e2e::flow;

use crate::flow::services;
use crate::harness::*;

#[tokio::test]
async fn a_cancel_before_the_pivot_undoes_even_a_step_that_was_under_way() {
    let (world, gate) = (World::new().await, Gate::new());
    world.script("left", "a", [Act::After(gate.clone(), &Act::Succeed)]);
    let (shop, _depot) = services(&world).await;
    shop.start("a").await;
    world.called("left", "a").await;
    let cancel = soon("the cancel", shop.sagas.cancel("a", "no longer wanted")).await;
    assert_eq!(cancel.unwrap(), Cancellation::InTime);

    gate.cancel();
    let cause = cause(shop.outcome("a").await);
    assert_eq!((cause.kind, cause.reason.as_str()), (CauseKind::Cancelled, "no longer wanted"));
    let mut effects = world.effects("a").await;
    effects.retain(|step| step.ends_with("left") || step == "pay");
    assert_eq!(effects, ["left", "undo_left"]);
    assert_eq!(shop.sagas.cancel("a", "again").await.unwrap(), Cancellation::InTime);
}

#[tokio::test]
async fn a_cancel_once_the_pivot_has_begun_is_too_late() {
    let (world, gate) = (World::new().await, Gate::new());
    world.script("pay", "a", [Act::After(gate.clone(), &Act::Succeed)]);
    let (shop, _depot) = services(&world).await;
    shop.start("a").await;
    world.called("pay", "a").await;
    let (cancel, ()) = tokio::join!(soon("the cancel", shop.sagas.cancel("a", "late")), async {
        world.record("flow", "a", RecordKind::Cancel, 1).await;
        gate.cancel();
    });
    assert_eq!(cancel.unwrap(), Cancellation::TooLate);
    assert_eq!(shop.outcome("a").await, Outcome::Completed);
    assert_eq!(shop.sagas.cancel("a", "later").await.unwrap(), Cancellation::TooLate);
    assert!(world.turns("undo_left", "a").is_empty());
    assert!(matches!(shop.sagas.cancel("b", "").await, Err(Error::UnknownSaga { .. })));
}

#[tokio::test]
async fn a_cancel_in_the_transaction_of_its_start_follows_that_start() {
    let world = World::new().await;
    let shop = world.shop::<flow::Saga>(flow::shop(world.puppet())).await;
    let mut tx = world.pool.begin().await.unwrap();
    shop.sagas.start(&mut tx, "a", &begin()).await.unwrap();
    let cancelling = shop.sagas.cancel_in(&mut tx, "a", "at once").await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(soon("the cancel", cancelling.result()).await.unwrap(), Cancellation::InTime);

    let _depot = world.depot(flow::depot(world.puppet())).await;
    assert_eq!(cause(shop.outcome("a").await).kind, CauseKind::Cancelled);
    assert!(world.turns("left", "a").is_empty(), "its owner withdraws it");
}
