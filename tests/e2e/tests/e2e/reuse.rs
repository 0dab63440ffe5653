//! A saga as a step of another.

use gavotte::{Call, CauseKind, Outcome, Running, Sagas, Step, Undo, decline};
use gavotte_e2e::remote::{self, Book, Unbook};
use gavotte_e2e::solo;

use crate::harness::*;

struct Outer(Sagas<solo::Saga>);

impl remote::Shop for Outer {
    async fn book(&self, call: &mut Call, saga: Book) -> Step<Did, NoStock> {
        match self.0.run_as_step(call, &saga.begin).await? {
            Outcome::Completed => Ok(did(call.key())),
            Outcome::Compensated(cause) => {
                decline(cause.declined::<NoStock>()?.ok_or("no decline")?)
            }
        }
    }

    async fn unbook(&self, call: &mut Call, saga: Unbook) -> Undo {
        let step = match self.0.cancel_as_undo(call).await? {
            Some(Outcome::Compensated(cause)) => format!("inner {:?}", cause.kind),
            other => format!("inner {other:?}"),
        };
        let note = sqlx::query("insert into effects (id, step) values ($1, $2)");
        note.bind(saga.id).bind(step).execute(call.tx().await?).await?;
        Ok(())
    }
}

/// One attempt is enough, since waiting spends none.
async fn services(world: &World) -> (Shop<remote::Saga>, Running) {
    let mut service = world.connect("shop").await;
    let handlers = remote::shop(Outer(service.sagas().await.unwrap()));
    let handlers = handlers.retry::<Book>(attempts(1)).retry::<Unbook>(attempts(1));
    service.serve(handlers).await.unwrap();
    tokio::join!(world.open(service), world.depot(remote::depot(world.puppet())))
}

#[tokio::test]
async fn the_inner_sagas_outcome_is_the_steps_verdict() {
    let world = World::new().await;
    world.script("work", ANY, [Act::Succeed, Act::Decline, Act::Succeed]);
    world.script("confirm", "undone", [Act::Decline]);
    let ((shop, _depot), _inner) =
        tokio::join!(services(&world), world.depot(solo::depot(world.puppet())));
    assert_eq!(shop.run("done").await, Outcome::Completed);
    let confirm = world.called("confirm", "done").await;
    assert_eq!(world.effects(&confirm.input::<remote::Confirm>().book_result.what).await, ["work"]);

    let declined = cause(shop.run("declined").await);
    assert_eq!((declined.kind, declined.step.as_deref()), (CauseKind::Declined, Some("book")));
    assert_eq!(cause(shop.run("undone").await).step.as_deref(), Some("confirm"));
    assert_eq!(world.effects("undone").await, ["inner Some(Completed)"]);
    assert_eq!(world.count("gavotte_shop.starts where saga = 'solo'").await, 3);
}

#[tokio::test]
async fn an_abort_of_the_outer_saga_cancels_the_inner() {
    let world = World::new().await;
    let (shop, _depot) = services(&world).await;
    shop.start("a").await;
    world.until_count("gavotte_shop.starts where saga = 'solo'", 1).await;
    soon("the cancel", shop.sagas.cancel("a", "changed my mind")).await.unwrap();
    until("the inner cancel", async || {
        world.topic("solo").read().await.iter().any(|raw| raw.envelope.kind == RecordKind::Cancel)
    })
    .await;

    let _inner = world.depot(solo::depot(world.puppet())).await;
    assert_eq!(cause(shop.outcome("a").await).kind, CauseKind::Cancelled);
    assert_eq!(world.effects("a").await, ["inner Withdrawn"]);
    assert!(world.turns("work", ANY).is_empty());
}
