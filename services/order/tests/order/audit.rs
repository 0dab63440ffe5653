//! What the databases and the topic must hold once every saga has ended.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gavotte_e2e::{Topic, until};
use gavotte_protocol::record::RecordKind;
use sqlx::{AssertSqlSafe, PgPool};

use crate::fleet::{Fleet, SERVICES};
use crate::load::{DOOMED_SKU, decliner};

const COMPLETED: i16 = 3;

/// By id, each saga's stored state.
type States = BTreeMap<String, i16>;

/// Logs every write. A primary key would turn a repeated insert into an error, so it goes.
pub(crate) async fn install(fleet: &Fleet) {
    for ((.., table), database) in SERVICES.iter().zip(&fleet.databases) {
        let sql = format!(
            "alter table {table} drop constraint {table}_pkey; create index on {table} (id); \
             create table audit (n serial, id text, op text); \
             create function audit() returns trigger language plpgsql as $$ begin \
                 insert into audit (id, op) values (new.id, tg_op); return new; end $$; \
             create trigger audit after insert or update on {table} \
                 for each row execute function audit(); \
             create sequence rollbacks; \
             create function doom() returns trigger language plpgsql as $$ begin \
                 perform nextval('rollbacks'); raise 'doomed'; end $$; \
             create constraint trigger doom after insert on {table} initially deferred \
                 for each row when (new.sku = '{DOOMED_SKU}') execute function doom()"
        );
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(database).await.unwrap();
    }
}

async fn states(database: &PgPool, table: &str) -> States {
    let states = sqlx::query_as(AssertSqlSafe(format!("select id, state from {table}")));
    states.fetch_all(database).await.unwrap().into_iter().collect()
}

/// Returns the states that `orders` has.
pub(crate) async fn assert_exactly_once(fleet: &Fleet, orders: usize) -> States {
    let states = states(&fleet.databases[0], "gavotte_orders.starts").await;
    assert_eq!(states.len(), orders);
    let late = assert_only_commits_are_published(fleet).await;
    println!("{} sagas missed a deadline", late.len());

    for (service, database) in fleet.databases.iter().enumerate() {
        let writes = "select id, string_agg(op, ' ' order by n) from audit group by id";
        let writes = sqlx::query_as(writes).fetch_all(database).await.unwrap();
        let mut writes: HashMap<String, String> = writes.into_iter().collect();
        for n in 0..orders {
            let (id, name) = (n.to_string(), SERVICES[service].0);
            let (completed, writes) = (states[&id] == COMPLETED, writes.remove(&id));
            let allowed: &[_] = match decliner(n) {
                _ if service == 0 || completed => &[Some("INSERT")],
                Some(decliner) if service >= decliner => &[None],
                // A slow machine may abort it sooner, which must leave nothing behind either.
                _ if late.contains(&id) => &[None, Some("INSERT UPDATE")],
                _ => &[Some("INSERT UPDATE")],
            };
            assert!(allowed.contains(&writes.as_deref()), "{name} wrote {writes:?} for {id}");
            assert!(completed == decliner(n).is_none() || !completed && late.contains(&id), "{id}");
        }
        assert_eq!(writes, HashMap::new(), "writes of no saga");
    }
    assert!(states.values().filter(|&&state| state == COMPLETED).count() > orders / 2);
    states
}

/// Returns the ids of the sagas that missed a deadline.
async fn assert_only_commits_are_published(fleet: &Fleet) -> BTreeSet<String> {
    let orders = &fleet.databases[0];
    let rolled_back = sqlx::query_scalar::<_, bool>("select is_called from rollbacks");
    assert!(rolled_back.fetch_one(orders).await.unwrap());
    let committed = sqlx::query_as("select id, run::text from gavotte_orders.starts");
    let committed: BTreeSet<(String, String)> =
        committed.fetch_all(orders).await.unwrap().into_iter().collect();

    let log = Topic::of(&fleet.namespace, "order").read().await;
    let published = log.iter().map(|raw| (raw.id.clone(), raw.envelope.run.to_string())).collect();
    assert_eq!(committed.symmetric_difference(&published).next(), None);
    log.into_iter()
        .filter(|raw| matches!(raw.envelope.kind, RecordKind::Timeout | RecordKind::Withdrawn))
        .map(|raw| raw.id)
        .collect()
}

/// Waits until a monitor has every saga's outcome, and compares them.
pub(crate) async fn assert_monitor_agrees(monitor: &PgPool, expected: &States) {
    until("the monitor to have every outcome", async || {
        let ended = "select count(*) from gavotte_monitor.history where state > 2";
        let ended: i64 = sqlx::query_scalar(ended).fetch_one(monitor).await.unwrap();
        ended as usize >= expected.len()
    })
    .await;
    let states = states(monitor, "gavotte_monitor.history").await;
    assert_eq!(states.len(), expected.len());
    assert_eq!(states.iter().find(|(id, state)| expected.get(*id) != Some(state)), None);
}
