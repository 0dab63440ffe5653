//! Deadlines, which two replicas of the monitor enforce.

use gavotte::CauseKind;
use gavotte::monitor::{Monitor, State};
use gavotte_e2e::{capped, timed};

use crate::harness::*;
use crate::replicas::owned;

const IDS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

async fn until_compensated(monitors: [&Monitor; 2], saga: &str, id: &str, step: RecordKind) {
    for monitor in monitors {
        let view = async || monitor.saga(saga, id).await.unwrap();
        until("the monitor", async || view().await.is_some_and(|view| view.closed)).await;
        let view = view().await.unwrap();
        assert_eq!(view.state, State::Compensated);
        assert_eq!(view.timeline.iter().filter(|entry| entry.kind == step).count(), 1, "{view:?}");
    }
}

#[tokio::test]
async fn a_step_whose_owner_is_down_times_out_and_earlier_steps_are_undone_meanwhile() {
    let mut world = World::new().await;
    world.config.partitions = 2;
    let (shop, (first, one), (second, other)) = tokio::join!(
        world.shop::<timed::Saga>(timed::shop(world.puppet())),
        world.monitor(),
        world.monitor()
    );
    until("the monitors to share", async || owned(&one).len() == 1 && owned(&other).len() == 1)
        .await;
    for id in IDS {
        shop.start(id).await;
    }
    world.until_count("effects where step = 'release'", IDS.len() as i64).await;

    let _depot = world.depot(timed::depot(world.puppet())).await;
    for id in IDS {
        let cause = cause(shop.outcome(id).await);
        assert_eq!((cause.kind, cause.step.as_deref()), (CauseKind::TimedOut, Some("hurry")));
        assert_eq!(world.effects(id).await, ["hold", "release"]);
        until_compensated([&first, &second], "timed", id, RecordKind::Timeout).await;
    }
}

#[tokio::test]
async fn a_saga_is_cancelled_at_its_deadline_even_if_the_monitors_come_late() {
    let mut world = World::new().await;
    world.config.partitions = 2;
    let (shop, _depot) = tokio::join!(
        world.shop::<capped::Saga>(capped::shop(world.puppet())),
        world.depot(capped::depot(world.puppet()))
    );
    for id in IDS {
        shop.start(id).await;
        world.until_effect(id, "hold").await;
    }
    let ((first, _one), (second, _other)) = tokio::join!(world.monitor(), world.monitor());
    for id in IDS {
        let cause = cause(shop.outcome(id).await);
        assert!(cause.kind == CauseKind::Cancelled && cause.reason.contains("deadline"), "{cause}");
        assert_eq!(world.effects(id).await, ["hold", "release"]);
        until_compensated([&first, &second], "capped", id, RecordKind::Cancel).await;
    }
}
