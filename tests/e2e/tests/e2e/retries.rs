//! Retries, handlers that misbehave, and work that is stuck.

use std::time::Duration;

use gavotte::monitor::State;
use gavotte::{CauseKind, Outcome, Retry, avro};
use gavotte_e2e::{flow, solo};
use gavotte_protocol::record::{Envelope, Resolution};

use crate::harness::*;

#[tokio::test]
async fn attempts_and_their_growing_pauses_survive_a_restart() {
    let world = World::new().await;
    world.script("work", "a", [Act::Fail, Act::Fail, Act::Hang, Act::Fail]);
    let retry = Retry::attempts(4).pauses(Duration::from_millis(200), Duration::from_secs(9));
    let handlers = || solo::depot(world.puppet()).retry::<solo::Work>(retry);
    let (shop, depot) = tokio::join!(world.starter::<solo::Saga>(), world.depot(handlers()));
    shop.start("a").await;
    until("the third attempt", async || world.turns("work", "a").len() == 3).await;
    drop(depot);

    let _depot = world.depot(handlers()).await;
    let cause = cause(shop.outcome("a").await);
    assert_eq!((cause.kind, cause.reason.as_str()), (CauseKind::Failed, "the script says to fail"));
    let mut turns = world.turns("work", "a");
    assert_eq!(turns.len(), 5);
    let _rolled_back_by_the_crash = turns.remove(2);
    for (pair, least) in turns.windows(2).zip([145, 295, 595]) {
        assert!((pair[1].at - pair[0].at).as_millis() >= least);
    }
    assert!(world.effects("a").await.is_empty());
}

#[tokio::test]
async fn a_handler_that_misbehaves_fails_only_its_own_saga_and_keeps_no_writes() {
    let world = World::new().await;
    let handlers = solo::depot(world.puppet()).retry::<solo::Work>(attempts(2));
    let (shop, _depot) = tokio::join!(world.starter::<solo::Saga>(), world.depot(handlers));
    for (act, words) in [
        (Act::Panic, "panicked: the script says to panic \u{fffd} é"),
        (Act::Swallow("select 1 / 0"), "went on after an SQL error"),
        (Act::Sql("rollback"), "ended its transaction"),
        (Act::NestAfter("select 1 / 0"), "a nested `begin()` failed"),
        (Act::Long(2 << 20), "over the limit"),
        (Act::Pending, "only an external step"),
    ] {
        let id = format!("{act:?}");
        world.script("work", &id, [act]);
        let cause = cause(shop.run(&id).await);
        assert!(cause.kind == CauseKind::Failed && cause.reason.contains(words), "{id}: {cause}");
        assert_eq!(world.effects(&id).await, [""; 0], "{id}");
        assert_eq!(shop.run(&format!("after {id}")).await, Outcome::Completed);
    }
}

#[tokio::test]
async fn a_handler_that_hangs_is_cut_off_at_its_time_limit() {
    let world = World::new().await;
    world.script("work", "hangs", [Act::Hang, Act::Succeed]);
    let handlers = solo::depot(world.puppet()).time_limit::<solo::Work>(Duration::from_secs(1));
    let (shop, _depot) = tokio::join!(world.starter::<solo::Saga>(), world.depot(handlers));
    assert_eq!(shop.run("hangs").await, Outcome::Completed);
    assert_eq!(world.effects("hangs").await, ["work"]);
    assert!(logged(&["hangs", "longer than its time limit"]));
}

#[tokio::test]
async fn stuck_work_waits_for_an_operators_retry_or_resolve() {
    let world = World::new().await;
    world.script("ship", ANY, [Act::Fail]);
    world.script("pay", "undo", [Act::Decline]);
    world.script("undo_left", "undo", [Act::Fail]);
    let handlers = flow::depot(world.puppet());
    let handlers = handlers.retry::<flow::Ship>(attempts(2)).retry::<flow::UndoLeft>(attempts(2));
    let (shop, _depot, (monitor, _running)) = tokio::join!(
        world.shop::<flow::Saga>(flow::shop(world.puppet())),
        world.depot(handlers),
        world.monitor()
    );
    let operate = async |id, round, kind, result, event: &[u8]| {
        let stuck = world.record("flow", id, RecordKind::Stuck, round + 1).await.envelope;
        assert_eq!(stuck.round as usize, round);
        let mut envelope = Envelope::about(stuck.run, kind, stuck.slot().unwrap());
        (envelope.round, envelope.result) = (stuck.round, result);
        // An operator's record may be delivered twice.
        for _ in 0..2 {
            world.topic("flow").write(0, id, &envelope, event).await;
        }
    };
    for id in ["retry", "resolve", "undo"] {
        shop.start(id).await;
    }
    until("the monitor to show it stuck, and why", async || {
        let view = monitor.saga("flow", "retry").await.unwrap();
        view.is_some_and(|it| it.stuck && it.state == State::Finishing && it.attempts.len() == 2)
    })
    .await;

    operate("retry", 0, RecordKind::Retry, None, &[]).await;
    world.record("flow", "retry", RecordKind::Stuck, 2).await;
    assert_eq!(world.turns("ship", "retry").len(), 4, "a new round has new attempts");
    world.script("ship", "retry", [Act::Succeed]);
    operate("retry", 1, RecordKind::Retry, None, &[]).await;
    assert_eq!(shop.outcome("retry").await, Outcome::Completed);
    assert_eq!(world.count("effects where step = 'ship'").await, 1);

    let event = avro::encode(&did("by hand")).unwrap();
    operate("resolve", 0, RecordKind::Resolve, Some(Resolution::Done), &event).await;
    let thank = world.called("thank", "resolve").await;
    assert_eq!(thank.input::<flow::Thank>().ship_result, did("by hand"));
    assert_eq!(world.turns("ship", "resolve").len(), 2);

    operate("undo", 0, RecordKind::Resolve, Some(Resolution::Undone), &[]).await;
    assert_eq!(cause(shop.outcome("undo").await).kind, CauseKind::Declined);
    assert_eq!(world.turns("undo_left", "undo").len(), 2);
}
