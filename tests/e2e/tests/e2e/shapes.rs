//! Sagas that share a transaction do not share their fates.
//!
//! Each has a single attempt, so a retry spent on another's account would fail it.

use std::time::Duration;

use gavotte::{CauseKind, Outcome, Participant};
use gavotte_e2e::solo;

use crate::harness::*;

/// Holds lock 2, waits until the rival waits for it, and then asks for the rival's lock 1.
const DEADLOCK: &str = "select pg_advisory_xact_lock(2); do $$ begin \
    while not exists (select from pg_locks join pg_database on database = oid \
        where locktype = 'advisory' and objid = 2 and not granted and datname = current_database()) \
    loop perform pg_sleep(0.002); end loop; end $$; \
    set local deadlock_timeout = '1ms'; select pg_advisory_xact_lock(1)";

const FAILS_AT_COMMIT: &str = "update shelf set count = 0; insert into once values (1), (1)";

pub(crate) fn all(world: &World) -> [(&'static str, Participant<Puppet>); 3] {
    let once = |handlers: Participant<Puppet>| {
        handlers.retry::<solo::Work>(attempts(1)).concurrency::<solo::Work>(1)
    };
    [
        ("default", once(solo::depot(world.puppet()))),
        ("grouped", once(solo::depot(world.puppet()).grouped())),
        ("batch", once(solo::depot_batch(world.puppet()))),
    ]
}

struct Company {
    world: World,
    shop: Shop<solo::Saga>,
    shape: &'static str,
}

impl Company {
    async fn new(shape: &'static str) -> Self {
        let world = World::new().await;
        world.sql("create table once (n int unique deferrable initially deferred)").await;
        world.sql("create table shelf as select 1 as count").await;
        Self { shop: world.starter().await, world, shape }
    }

    /// Queues a saga for each act, in order, and then starts `depot`. A group ends early on a slow
    /// machine, so this repeats until the first `together` of them were in one transaction.
    async fn run(&self, name: &str, acts: &[Act], together: usize) -> Vec<(Outcome, Vec<String>)> {
        let Self { world, shop, shape } = self;
        for round in 0..20 {
            world.sql("update shelf set count = 1").await;
            let ids: Vec<String> = (0..acts.len()).map(|n| format!("{name} {round} {n}")).collect();
            for (id, act) in ids.iter().zip(acts) {
                world.script("work", id, [act.clone()]);
                shop.start(id).await;
                world.record("solo", id, RecordKind::Started, 1).await;
            }
            let (_, handlers) = all(world).into_iter().find(|(name, _)| name == shape).unwrap();
            let depot = world.depot(handlers).await;
            let mut results = Vec::new();
            for id in &ids {
                results.push((shop.outcome(id).await, world.effects(id).await));
            }
            depot.shutdown().await;
            let xact = |id: &String| world.turns("work", id).remove(0).xact;
            if ids[..together].iter().all(|id| xact(id).is_some() && xact(id) == xact(&ids[0])) {
                return results;
            }
        }
        panic!("{name}: the sagas never shared a transaction");
    }

    /// Puts `act` third among sagas that decline on any SQL error, as careless handlers do.
    async fn assert_isolated(&self, act: Act, kind: CauseKind, words: &str) {
        let mut acts = vec![Act::DeclineUnless("select 1"); 5];
        acts[2] = act.clone();
        let mut results = self.run(words, &acts, 3).await;
        let (outcome, effects) = results.remove(2);
        let cause = cause(outcome);
        assert!(cause.kind == kind && cause.reason.contains(words), "{act:?}: {cause}");
        assert_eq!(effects, [""; 0], "{act:?}");
        assert_eq!(results, vec![(Outcome::Completed, vec!["work".to_owned()]); 4], "{act:?}");
    }

    async fn assert_all_isolated(&self) {
        use CauseKind::{Declined, Failed};
        self.assert_isolated(Act::Decline, Declined, "NoStock").await;
        self.assert_isolated(Act::DeclineUnless("select 1 / 0"), Declined, "Stock").await;
        self.assert_isolated(Act::Fail, Failed, "says to fail").await;
        self.assert_isolated(Act::Panic, Failed, "panicked").await;
        self.assert_isolated(Act::Sql("select 1 / 0"), Failed, "division by zero").await;
        self.assert_isolated(Act::Swallow("select 1 / 0"), Failed, "went on after").await;
        self.assert_isolated(Act::Sql(FAILS_AT_COMMIT), Failed, "duplicate key").await;

        let mut rival = self.world.pool.acquire().await.unwrap().detach();
        let hold = "set deadlock_timeout = '1h'; select pg_advisory_lock(1)";
        sqlx::raw_sql(hold).execute(&mut rival).await.unwrap();
        let contend = async {
            loop {
                let take = "select pg_advisory_xact_lock(2)";
                sqlx::raw_sql(take).execute(&mut rival).await.unwrap();
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            () = self.assert_isolated(Act::Sql(DEADLOCK), Failed, "deadlock detected") => {}
            _ = contend => {}
        }
    }

    async fn assert_decline_falls_with_its_reason(&self) {
        let take = Act::DeclineUnless("update shelf set count = 0 where count = 1");
        let results = self.run("sold", &[take.clone(), take.clone()], 2).await;
        assert_eq!(results[0].0, Outcome::Completed);
        assert_eq!(cause(results[1].0.clone()).kind, CauseKind::Declined);

        let acts = [Act::DeclineAfter("update shelf set count = 0"), take.clone()];
        // A group starts over, with savepoints, at its first decline.
        let results = self.run("returned", &acts, 1 + usize::from(self.shape == "batch")).await;
        assert_eq!(cause(results[0].0.clone()).kind, CauseKind::Declined);
        assert_eq!(results[1].0, Outcome::Completed);

        let results = self.run("freed", &[Act::Sql(FAILS_AT_COMMIT), take], 2).await;
        assert_eq!(cause(results[0].0.clone()).kind, CauseKind::Failed);
        assert_eq!(results[1].0, Outcome::Completed);
    }
}

#[tokio::test]
async fn in_a_group_one_sagas_trouble_is_its_own() {
    Company::new("grouped").await.assert_all_isolated().await;
}

#[tokio::test]
async fn in_a_batch_one_sagas_trouble_is_its_own() {
    Company::new("batch").await.assert_all_isolated().await;
}

#[tokio::test]
async fn a_decline_that_another_saga_caused_stands_only_if_that_saga_commits() {
    let (group, batch) = tokio::join!(Company::new("grouped"), Company::new("batch"));
    tokio::join!(
        group.assert_decline_falls_with_its_reason(),
        batch.assert_decline_falls_with_its_reason()
    );
}

#[tokio::test]
async fn a_handlers_nested_transaction_is_a_savepoint_in_every_shape() {
    for (shape, together) in [("default", 1), ("grouped", 2), ("batch", 2)] {
        let company = Company::new(shape).await;
        let results = company.run("nested", &[Act::Nest, Act::Decline, Act::Nest], together).await;
        for (outcome, effects) in [&results[0], &results[2]] {
            assert_eq!(
                (outcome, &effects[..]),
                (&Outcome::Completed, &["work", "kept"].map(String::from)[..])
            );
        }
        assert_eq!(company.world.count("effects where step = 'dropped'").await, 0);
    }
}
