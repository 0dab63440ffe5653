//! External steps that are completed later.

use gavotte::{Attempted, CauseKind, Completion, Completions, Outcome};
use gavotte_e2e::brief;
use gavotte_e2e::remote::{self, Book, Unbook};

use crate::external_steps::{handlers, services};
use crate::harness::*;

async fn complete(completions: &Completions, key: &str, what: &str) -> Completion {
    completions.complete::<Book>(key, Ok(did(what))).await.unwrap()
}

/// Starts a saga, and gives its step's key once that is pending.
async fn park(world: &World, shop: &Shop<remote::Saga>, id: &str) -> String {
    world.script("book", id, [Act::Pending]);
    shop.start(id).await;
    world.until_effect(id, "book").await;
    world.called("book", id).await.key
}

async fn assert_completed_with(world: &World, shop: &Shop<remote::Saga>, id: &str, what: &str) {
    assert_eq!(shop.outcome(id).await, Outcome::Completed);
    let confirm = world.called("confirm", id).await;
    assert_eq!(confirm.input::<remote::Confirm>().book_result, did(what));
    assert_eq!(world.turns("book", id).len(), 1);
}

#[tokio::test]
async fn the_first_completion_is_the_verdict() {
    let world = World::new().await;
    let (shop, _depot) = services(&world, remote::shop(world.puppet())).await;
    let key = park(&world, &shop, "a").await;
    let mut tx = world.pool.begin().await.unwrap();
    let undone = shop.completions.complete_in::<Book>(&mut tx, &key, Ok(did("rolled back"))).await;
    assert_eq!(undone.unwrap(), Completion::Accepted);
    tx.rollback().await.unwrap();

    assert_eq!(complete(&shop.completions, &key, "first").await, Completion::Accepted);
    assert_eq!(complete(&shop.completions, &key, "first").await, Completion::Repeated);
    assert_eq!(complete(&shop.completions, &key, "second").await, Completion::TooLate);
    assert_completed_with(&world, &shop, "a", "first").await;
    for key in ["", "'; --", &format!("{key}0"), &format!("{key}.undo"), &format!("{key}65535")] {
        assert_eq!(complete(&shop.completions, key, "").await, Completion::UnknownKey, "{key}");
    }

    let key = park(&world, &shop, "b").await;
    let declined = shop.completions.complete::<Book>(&key, Err(NoStock { missing: 7 })).await;
    assert_eq!(declined.unwrap(), Completion::Accepted);
    assert_eq!(cause(shop.outcome("b").await).declined().unwrap(), Some(NoStock { missing: 7 }));
}

#[tokio::test]
async fn a_completion_before_the_handler_returns_is_kept() {
    let (world, gate) = (World::new().await, Gate::new());
    world.script("book", "a", [Act::After(gate.clone(), &Act::Pending)]);
    let (shop, _depot) = services(&world, remote::shop(world.puppet())).await;
    shop.start("a").await;
    let key = world.called("book", "a").await.key;
    assert_eq!(complete(&shop.completions, &key, "early").await, Completion::Accepted);
    gate.cancel();
    assert_completed_with(&world, &shop, "a", "early").await;
    shop.running.shutdown().await;
    assert_eq!(world.count("gavotte_shop.steps where record is not null and not pending").await, 1);
}

#[tokio::test]
async fn a_replica_that_serves_nothing_completes_a_step_and_may_then_die() {
    let world = World::new().await;
    let (shop, _depot) = services(&world, remote::shop(world.puppet())).await;
    let key = park(&world, &shop, "a").await;
    let (webhooks, mut tx) = (world.connect("shop").await, world.pool.begin().await.unwrap());
    let completions = webhooks.completions();
    let completion = completions.complete_in::<Book>(&mut tx, &key, Ok(did("far"))).await;
    assert_eq!(completion.unwrap(), Completion::Accepted);
    drop(webhooks);
    tx.commit().await.unwrap();
    assert_completed_with(&world, &shop, "a", "far").await;
}

#[tokio::test]
async fn a_completion_after_an_abort_is_too_late() {
    let world = World::new().await;
    let (shop, _depot) = services(&world, handlers(&world)).await;
    let key = park(&world, &shop, "a").await;
    soon("the cancel", shop.sagas.cancel("a", "tired of waiting")).await.unwrap();
    let unbook = world.called("unbook", "a").await;
    assert_eq!(unbook.input::<Unbook>().book_result, Attempted::Unknown);
    assert_eq!(complete(&shop.completions, &key, "late").await, Completion::TooLate);
    assert_eq!(cause(shop.outcome("a").await).kind, CauseKind::Cancelled);
}

#[tokio::test]
async fn a_step_that_is_never_completed_is_undone_at_its_deadline() {
    let world = World::new().await;
    world.script("ask", ANY, [Act::Pending]);
    let shop = world.shop::<brief::Saga>(brief::shop(world.puppet())).await;
    // On a slow machine the deadline can pass before the step is pending.
    let mut ids = (0..).map(|n| n.to_string());
    until("a step that was pending", async || {
        let id = ids.next().unwrap();
        let cause = cause(shop.run(&id).await);
        let was_pending = world.effects(&id).await.contains(&"ask".into());
        if was_pending {
            assert_eq!(cause.kind, CauseKind::InDoubt);
            assert_eq!(world.effects(&id).await, ["ask", "retract"]);
        }
        was_pending
    })
    .await;
}
