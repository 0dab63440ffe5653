//! Branches, joins, pivots, optional steps, declines and follow-ups.

use gavotte::{CauseKind, Outcome, Running};
use gavotte_e2e::{flow, nap};

use crate::harness::*;

pub(crate) async fn services(world: &World) -> (Shop<flow::Saga>, Running) {
    tokio::join!(world.shop(flow::shop(world.puppet())), world.depot(flow::depot(world.puppet())))
}

#[tokio::test]
async fn branches_run_together_and_their_join_waits_for_both() {
    let (world, gate) = (World::new().await, Gate::new());
    world.script("right", "a", [Act::After(gate.clone(), &Act::Succeed)]);
    let (shop, _depot) = services(&world).await;
    shop.start("a").await;
    world.called("right", "a").await;
    world.until_effect("a", "left").await;
    // `depot` has now read past the verdict of `left`, and has not gone on.
    world.record("flow", "a", RecordKind::Done, 1).await;
    assert_eq!(shop.run("later").await, Outcome::Completed);
    assert!(world.turns("pay", "a").is_empty());

    gate.cancel();
    assert_eq!(shop.outcome("a").await, Outcome::Completed);
    world.until_effect("a", "thank").await;
    assert_eq!(world.effects("a").await, ["left", "right", "pay", "ship", "thank"]);
    let (id, left_result, right_result) = ("a".into(), did("left"), Some(did("right")));
    let expected = flow::Pay { id, begin: begin(), left_result, right_result };
    assert_eq!(world.called("pay", "a").await.input::<flow::Pay>(), &expected);
    assert_eq!(world.called("thank", "a").await.input::<flow::Thank>().ship_result, did("ship"));
}

#[tokio::test]
async fn a_skipped_step_has_no_effect_no_result_and_no_undo() {
    let world = World::new().await;
    world.script("right", "a", [Act::Skip]);
    world.script("pay", "a", [Act::Decline]);
    let (shop, _depot) = services(&world).await;
    assert_eq!(cause(shop.run("a").await).step.as_deref(), Some("pay"));
    assert_eq!(world.called("pay", "a").await.input::<flow::Pay>().right_result, None);
    let mut effects = world.effects("a").await;
    effects.retain(|step| step != "warn" && step != "close");
    assert_eq!(effects, ["left", "undo_left"]);
}

#[tokio::test]
async fn a_declined_pivot_undoes_both_branches_and_follow_ups_see_why() {
    let (world, gate) = (World::new().await, Gate::new());
    world.script("pay", "a", [Act::Decline]);
    world.script("undo_left", "a", [Act::After(gate.clone(), &Act::Succeed)]);
    let (shop, _depot) = services(&world).await;
    shop.start("a").await;
    world.until_effect("a", "warn").await;
    world.until_effect("a", "undo_right").await;
    assert!(world.turns("close", "a").is_empty(), "an undo is still under way");

    gate.cancel();
    let cause = cause(shop.outcome("a").await);
    assert_eq!((cause.kind, cause.step.as_deref()), (CauseKind::Declined, Some("pay")));
    assert_eq!(cause.declined().unwrap(), Some(NoStock { missing: 3 }));
    world.until_effect("a", "close").await;
    assert_eq!(world.called("warn", "a").await.input::<flow::Warn>().cause, cause);
    assert_eq!(world.called("close", "a").await.input::<flow::Close>().cause, cause);
    let undo = world.called("undo_left", "a").await;
    assert_eq!(undo.input::<flow::UndoLeft>().left_result, did("left"));
    let mut effects = world.effects("a").await;
    effects.sort();
    assert_eq!(effects, ["close", "left", "right", "undo_left", "undo_right", "warn"]);
}

#[tokio::test]
async fn declines_with_the_same_fields_stay_distinct() {
    let world = World::new().await;
    world.script("left", "stock", [Act::Decline]);
    world.script("left", "credit", [Act::DeclineOtherwise]);
    let (shop, _depot) = services(&world).await;
    for (id, stock, credit) in [
        ("stock", Some(NoStock { missing: 3 }), None),
        ("credit", None, Some(NoCredit { missing: 3 })),
    ] {
        let cause = cause(shop.run(id).await);
        assert_eq!((cause.declined().unwrap(), cause.declined().unwrap()), (stock, credit));
        assert_eq!(world.turns("left", id).len(), 1, "a decline is final");
        assert!(!world.effects(id).await.contains(&"left".into()), "and rolls back");
    }
}

#[tokio::test]
async fn a_delayed_step_waits_even_if_it_is_evicted_meanwhile() {
    let mut world = World::new().await;
    world.config.evict_after = std::time::Duration::ZERO;
    let (shop, _depot) =
        tokio::join!(world.starter::<nap::Saga>(), world.depot(nap::depot(world.puppet())));
    assert_eq!(shop.run("a").await, Outcome::Completed);
    let started = world.record("nap", "a", RecordKind::Started, 1).await;
    let done = world.record("nap", "a", RecordKind::Done, 1).await;
    assert!(done.at - started.at >= 2000, "it ran after {} ms", done.at - started.at);
}
