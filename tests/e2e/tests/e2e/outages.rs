//! Outages of a service's own database, which spend no retry.

use gavotte::Outcome;
use gavotte_e2e::{servers, solo};

use crate::harness::*;

#[tokio::test]
async fn a_database_that_is_away_spends_no_retry_in_any_shape() {
    let (mut world, ids) = (World::new().await, ["a", "b", "c"]);
    let shop = world.starter::<solo::Saga>().await;
    let url = servers().postgres.url(&world.config.namespace);
    for (shape, handlers) in crate::shapes::all(&world) {
        // With a role of its own, only `depot` is cut off.
        let role = format!("cut_off_{shape}");
        world.sql(&format!("create role {role} login superuser")).await;
        world.config.database_url = url.replace("postgres@", &format!("{role}@")).into();
        let (gate, ids) = (Gate::new(), ids.map(|id| format!("{shape} {id}")));
        world.script("work", ANY, [Act::After(gate.clone(), &Act::Succeed)]);
        for id in &ids {
            shop.start(id).await;
            world.record("solo", id, RecordKind::Started, 1).await;
        }
        let before = world.turns("work", ANY).len();
        let depot = world.depot(handlers).await;
        until("a handler", async || world.turns("work", ANY).len() > before).await;
        world.sql(&format!("alter role {role} nologin")).await;
        let end = format!(
            "select pg_terminate_backend(pid) from pg_stat_activity where usename = '{role}'"
        );
        world.until_count(&format!("({end}) ended"), 0).await;
        gate.cancel();
        until_logged(&["could not read steps", &role]).await;

        world.sql(&format!("alter role {role} login")).await;
        for id in &ids {
            assert_eq!(shop.outcome(id).await, Outcome::Completed, "{id}");
            assert_eq!(world.effects(id).await, ["work"]);
        }
        depot.shutdown().await;
    }
}

#[tokio::test]
async fn a_connection_that_ends_under_a_handler_spends_no_retry() {
    const END: &str = "select pg_terminate_backend(pg_backend_pid())";
    let world = World::new().await;
    let handlers = solo::depot(world.puppet()).retry::<solo::Work>(attempts(1));
    let (shop, _depot) = tokio::join!(world.starter::<solo::Saga>(), world.depot(handlers));
    for act in [Act::Sql(END), Act::Swallow(END), Act::DeclineUnless(END), Act::NestAfter(END)] {
        let id = format!("{act:?}");
        world.script("work", &id, [act, Act::Succeed]);
        assert_eq!(shop.run(&id).await, Outcome::Completed, "{id}");
        assert_eq!(world.effects(&id).await, ["work"]);
    }
}
