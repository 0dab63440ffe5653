//! One test's namespace and database, and the services in them.

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use gavotte::monitor::Monitor;
use gavotte::{Completions, Config, Outcome, Participant, Running, Saga, Sagas, Service, Started};
use gavotte_e2e::{Raw, Topic, servers};
use sqlx::{AssertSqlSafe, PgPool};

use super::{Begin, Puppet, RecordKind, begin, logs, soon, until};

/// The services share the database, each in its own schema. It derefs to their handlers.
pub(crate) struct World {
    pub(crate) config: Config,
    pub(crate) pool: PgPool,
    puppet: Puppet,
}

/// A replica of the service that starts every fixture saga.
pub(crate) struct Shop<S> {
    pub(crate) sagas: Sagas<S>,
    pub(crate) completions: Completions,
    pub(crate) running: Running,
    pool: PgPool,
}

impl Deref for World {
    type Target = Puppet;

    fn deref(&self) -> &Puppet {
        &self.puppet
    }
}

impl World {
    pub(crate) async fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        logs::record();
        let name = format!("world{:03}", COUNT.fetch_add(1, Ordering::Relaxed));
        let url = servers().postgres.create_database(&name).await.unwrap();
        let pool = PgPool::connect(&url).await.unwrap();
        let mut config = Config::new(servers().kafka.brokers(), url);
        (config.namespace, config.partitions) = (name, 1);
        config.checkpoint_interval = Duration::from_millis(100);
        let world = Self { config, pool, puppet: Puppet::default() };
        world.sql("create table effects (n serial, id text, step text, detail text)").await;
        world
    }

    pub(crate) fn puppet(&self) -> Puppet {
        self.puppet.clone()
    }

    pub(crate) async fn connect(&self, name: &str) -> Service {
        Service::connect(name, self.config.clone()).await.unwrap()
    }

    /// A `shop` that owns no steps.
    pub(crate) async fn starter<S: Saga>(&self) -> Shop<S> {
        self.open(self.connect("shop").await).await
    }

    pub(crate) async fn shop<S: Saga>(&self, handlers: Participant<Puppet>) -> Shop<S> {
        let mut service = self.connect("shop").await;
        service.serve(handlers).await.unwrap();
        self.open(service).await
    }

    pub(crate) async fn open<S: Saga>(&self, mut service: Service) -> Shop<S> {
        let (sagas, completions) = (service.sagas().await.unwrap(), service.completions());
        Shop { sagas, completions, running: service.start(), pool: self.pool.clone() }
    }

    pub(crate) async fn depot(&self, handlers: Participant<Puppet>) -> Running {
        let mut service = self.connect("depot").await;
        service.serve(handlers).await.unwrap();
        service.start()
    }

    pub(crate) async fn monitor(&self) -> (Monitor, Running) {
        let service = self.connect("monitor").await;
        (service.monitor(), service.start())
    }

    pub(crate) fn topic(&self, saga: &str) -> Topic {
        Topic::of(&self.config.namespace, saga)
    }

    /// Waits until the log holds `count` records of this kind and saga, and gives the last.
    pub(crate) async fn record(&self, saga: &str, id: &str, kind: RecordKind, count: usize) -> Raw {
        let mut found = Vec::new();
        until(&format!("{count} of {kind:?} for {id}"), async || {
            found = self.topic(saga).read().await;
            found.retain(|raw| raw.id == id && raw.envelope.kind == kind);
            found.len() >= count
        })
        .await;
        found.remove(count - 1)
    }

    pub(crate) async fn sql(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.pool).await.unwrap();
    }

    /// The number of rows in a table, which a `where` may follow.
    pub(crate) async fn count(&self, rows: &str) -> i64 {
        let count = sqlx::query_scalar(AssertSqlSafe(format!("select count(*) from {rows}")));
        count.fetch_one(&self.pool).await.unwrap()
    }

    pub(crate) async fn until_count(&self, rows: &str, count: i64) {
        until(&format!("{count} of {rows}"), async || self.count(rows).await == count).await;
    }

    /// The handlers whose writes committed for a saga, in the order of those writes.
    pub(crate) async fn effects(&self, id: &str) -> Vec<String> {
        let steps = sqlx::query_scalar("select step from effects where id = $1 order by n");
        steps.bind(id).fetch_all(&self.pool).await.unwrap()
    }

    pub(crate) async fn until_effect(&self, id: &str, step: &str) {
        let what = format!("the effect of {step} for {id}");
        until(&what, async || self.effects(id).await.iter().any(|it| it == step)).await;
    }
}

impl<S: Saga> Shop<S> {
    pub(crate) async fn start_with(&self, id: &str, event: &S::Start) -> Started {
        let mut tx = self.pool.begin().await.unwrap();
        let started = self.sagas.start(&mut tx, id, event).await.unwrap();
        tx.commit().await.unwrap();
        started
    }

    pub(crate) async fn outcome(&self, id: &str) -> Outcome {
        soon(&format!("the outcome of {id}"), self.sagas.outcome(id)).await.unwrap()
    }
}

impl<S: Saga<Start = Begin>> Shop<S> {
    pub(crate) async fn start(&self, id: &str) -> Started {
        self.start_with(id, &begin()).await
    }

    pub(crate) async fn run(&self, id: &str) -> Outcome {
        soon(&format!("the outcome of {id}"), self.start(id).await.outcome()).await.unwrap()
    }
}
