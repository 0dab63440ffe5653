//! Starting sagas: in the caller's transaction, and through the three starters.

use futures_util::future::join_all;
use gavotte::{BoxError, Error, OnStart, OnStartBatch, Outcome, Running, Start, Started, Tx};
use gavotte_e2e::solo;

use crate::harness::*;

const AWKWARD: [&str; 8] = [
    "it's",
    r#"say "hi""#,
    r"back\slash\",
    r"\'; select 1; --",
    "a@b.@",
    "é",
    "e\u{301}",
    "🦀 \n$1",
];

pub(crate) async fn services(world: &World) -> (Shop<solo::Saga>, Running) {
    tokio::join!(world.starter(), world.depot(solo::depot(world.puppet())))
}

#[tokio::test]
async fn a_start_that_rolls_back_is_never_published_and_leaves_its_id_free() {
    let world = World::new().await;
    let (shop, _depot) = services(&world).await;
    let mut tx = world.pool.begin().await.unwrap();
    let rolled_back = shop.sagas.start(&mut tx, "a", &begin()).await.unwrap();
    tx.rollback().await.unwrap();
    // COMMIT succeeds on a transaction that has failed, and rolls it back.
    let mut tx = world.pool.begin().await.unwrap();
    let spoiled = shop.sagas.start(&mut tx, "b", &begin()).await.unwrap();
    sqlx::raw_sql("select 1 / 0").execute(&mut *tx).await.unwrap_err();
    let _either_way = tx.commit().await;

    for outcome in soon("the waits", join_all([rolled_back.outcome(), spoiled.outcome()])).await {
        assert!(matches!(outcome, Err(Error::UnknownSaga { .. })), "{outcome:?}");
    }
    assert!(matches!(shop.sagas.outcome("a").await, Err(Error::UnknownSaga { .. })));
    assert!(world.topic("solo").read().await.is_empty());
    assert_eq!(shop.run("a").await, Outcome::Completed);
    assert_eq!(world.effects("a").await, ["work"]);
}

#[tokio::test]
async fn a_start_that_commits_after_its_replica_has_gone_is_still_published() {
    let world = World::new().await;
    let (first, _depot) = services(&world).await;
    let mut tx = world.pool.begin().await.unwrap();
    first.sagas.start(&mut tx, "slow", &begin()).await.unwrap();
    assert_eq!(first.run("quick").await, Outcome::Completed);
    first.running.shutdown().await;
    tx.commit().await.unwrap();
    assert_eq!(world.starter::<solo::Saga>().await.outcome("slow").await, Outcome::Completed);
}

#[tokio::test]
async fn an_id_starts_one_saga_however_often_it_is_given() {
    let world = World::new().await;
    let (shop, _depot) = services(&world).await;
    let racing = join_all(["a"; 5].map(|id| shop.start(id))).await;
    assert_eq!(racing.iter().filter(|started| started.is_new()).count(), 1);

    let (event, mut tx) = (begin(), world.pool.begin().await.unwrap());
    let ids: Vec<&str> = ["z", "a", "z"].into_iter().chain(AWKWARD).collect();
    let many = shop.sagas.start_many(&mut tx, ids.iter().map(|&id| (id, &event))).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(many.iter().map(Started::id).collect::<Vec<_>>(), ids);
    let old: Vec<usize> = (0..ids.len()).filter(|&index| !many[index].is_new()).collect();
    assert_eq!(old, [1, 2]);

    for started in racing.into_iter().chain(many) {
        assert_eq!(soon("an outcome", started.outcome()).await.unwrap(), Outcome::Completed);
    }
    for id in ids {
        assert!(!shop.start(id).await.is_new());
        assert_eq!(shop.outcome(id).await, Outcome::Completed);
        assert_eq!(world.effects(id).await, ["work"], "{id}");
    }
}

/// Notes each start with its transaction, and then fails for some.
struct Noting;

impl OnStart<solo::Saga> for Noting {
    async fn write(&self, tx: &mut Tx, start: &Start<solo::Saga>) -> Result<(), BoxError> {
        let note =
            "insert into effects (id, step, detail) values ($1, 'start', pg_current_xact_id())";
        sqlx::query(note).bind(start.id()).execute(&mut *tx).await?;
        match start.id() {
            "errs" => return Err("no such customer".into()),
            "panics" => panic!("no such customer"),
            "swallows" => _ = sqlx::raw_sql("select 1 / 0").execute(tx).await,
            _ => {}
        }
        Ok(())
    }
}

impl OnStartBatch<solo::Saga> for Noting {
    async fn write(&self, tx: &mut Tx, starts: &[Start<solo::Saga>]) -> Result<(), BoxError> {
        for start in starts {
            OnStart::write(self, tx, start).await?;
        }
        Ok(())
    }
}

#[tokio::test]
async fn each_starter_starts_an_id_once_and_fails_only_the_start_at_fault() {
    const BAD: [&str; 3] = ["errs", "panics", "swallows"];
    let world = World::new().await;
    let (shop, _depot) = services(&world).await;
    let starters = [
        ("default", shop.sagas.starter(Noting)),
        ("grouped", shop.sagas.grouped_starter(Noting)),
        ("batch", shop.sagas.batch_starter(Noting)),
    ];
    for (shape, starter) in starters {
        let start_all = async |ids: Vec<&str>| {
            soon("the starts", join_all(ids.iter().map(|id| starter.start(id, begin())))).await
        };
        let plain: Vec<String> = (0..8).map(|n| format!("plain {shape} {n}")).collect();
        let mut results = start_all(plain.iter().map(String::as_str).collect()).await;
        let xacts = format!(
            "(select distinct detail from effects where id like 'plain {shape}%' and step = 'start') xacts"
        );
        assert_eq!(world.count(&xacts).await < 8, shape != "default", "{shape}");

        let awkward = AWKWARD.map(|id| format!("{shape}{id}"));
        let twice = || awkward.iter().map(String::as_str);
        results.extend(start_all(twice().chain(BAD).chain(twice()).collect()).await);
        for refused in results.drain(16..19) {
            assert!(matches!(refused, Err(Error::StartRefused(_))), "{shape}: {refused:?}");
        }
        let started: Vec<Started> = results.into_iter().map(Result::unwrap).collect();
        assert_eq!(started.iter().filter(|started| started.is_new()).count(), 16, "{shape}");
        for started in started {
            let id = started.id().to_owned();
            assert_eq!(soon("an outcome", started.outcome()).await.unwrap(), Outcome::Completed);
            assert_eq!(world.effects(&id).await, ["start", "work"], "{id}");
        }
    }
    assert_eq!(world.count("effects").await, 3 * 16 * 2);
    assert!(world.topic("solo").read().await.iter().all(|raw| !BAD.contains(&raw.id.as_str())));
}

#[tokio::test]
async fn large_events_take_effect_once_and_are_compressed_quickly() {
    let world = World::new().await;
    let (shop, _depot) = services(&world).await;
    world.puppet().script("work", "a", [Act::Long(100_000)]);
    let (starter, event) = (shop.sagas.starter(Noting), Begin { note: "y".repeat(100_000) });
    for is_new in [true, false] {
        let started = soon("the start", starter.start("a", event.clone())).await.unwrap();
        assert_eq!(started.is_new(), is_new);
        assert_eq!(soon("the outcome", started.outcome()).await.unwrap(), Outcome::Completed);
    }
    assert_eq!(world.puppet().called("work", "a").await.input::<solo::Work>().begin, event);
    assert_eq!(world.effects("a").await, ["start", "work"]);

    let best = "select case when 'lz4' = any(enumvals) then 'lz4' else 'pglz' end \
        from pg_settings where name = 'default_toast_compression'";
    let compressed = format!("gavotte_depot.steps where pg_column_compression(record) = ({best})");
    assert_eq!(world.count(&compressed).await, 1);
}
