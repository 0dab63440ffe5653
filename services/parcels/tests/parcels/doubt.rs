//! Undoing a registration whose result nobody knows.

use gavotte_providers::carriers::Stage;
use gavotte_providers::{Answer, Fails};
use gavotte_test::eventually;

use crate::audit::audit;
use crate::system::{PATIENCE, System, parcel};

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_leaves_nothing_of_a_call_that_was_unanswered_or_slow() {
    let system = System::start().await;
    let lost = Answer { fails: Fails::After, ..Answer::status(504) };
    // It lands after the step's time limit of 10 s, and so after the undo.
    let slow = Answer { delay_ms: 25_000, ..Answer::default() };
    let rounds = [
        ("lost", [("acorn.register", &lost), ("bramble.close", &lost), ("comet.book", &lost)]),
        ("slow", [("acorn.register", &slow), ("bramble.close", &slow), ("comet.book", &slow)]),
    ];
    let dispatch = system.database("dispatch").await;
    let mut statuses = Vec::new();
    for (round, answers) in rounds {
        let mut parcels = Vec::new();
        for (endpoint, answer) in answers {
            system.harness.set(endpoint, answer.clone()).unwrap();
            let (carrier, _) = endpoint.split_once('.').unwrap();
            parcels.push(parcel(&format!("{round}-{carrier}"), carrier, "24103"));
        }
        let (submission, _) = system.submit("shop", &parcels).await;
        let in_doubt = async || {
            let doubts = sqlx::query_scalar(
                "select count(*) from gavotte_dispatch.steps
                 where doubt_since is not null and record is null",
            );
            let doubts: i64 = doubts.fetch_one(&dispatch).await.unwrap();
            (doubts == 3).then_some(())
        };
        eventually("three calls to begin", PATIENCE, in_doubt).await.unwrap();
        for parcel in &parcels {
            assert_eq!(system.cancel("shop", parcel["reference"].as_str().unwrap()).await, 202);
        }
        system.until_ended(statuses.len() + 3).await;
        statuses.extend(system.statuses(&submission).await);
    }

    let landed = async || {
        let calls = system.harness.calls_after(0);
        let landed = |name| calls.iter().any(|it| it.endpoint == name && it.elapsed_ms >= 25_000);
        ["acorn.register", "bramble.close", "comet.book"].into_iter().all(landed).then_some(())
    };
    eventually("the slow calls to land", PATIENCE, landed).await.unwrap();
    assert!(statuses.iter().all(|it| it["reason"] == "it was cancelled"), "{statuses:?}");
    audit(&system, &[("shop", &statuses)]).await;
    let undone = |id: &str| {
        system.shipments().iter().any(|(_, it)| it.note == id && it.stage == Stage::Removed)
    };
    assert!(["shop:lost-acorn", "shop:lost-bramble", "shop:lost-comet"].into_iter().all(undone));
}
