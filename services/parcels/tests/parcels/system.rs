//! The servers, the fake providers and the four services.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use gavotte_calls::{Body, Endpoint, Outcome, Provider, Request, Resilience};
use gavotte_providers::carriers::{CARRIERS, Shipment, WEBHOOK_SECRET};
use gavotte_providers::{Harness, TOKEN};
use gavotte_test::eventually;
use gavotte_test::stack::{Kafka, Postgres, Process, Profile, Scratch, free_port};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sqlx::PgPool;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::block_in_place;

/// Only a test that is failing waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(300);

const PROGRAMS: [(&str, &str); 4] = [
    ("intake", env!("CARGO_BIN_EXE_intake")),
    ("routing", env!("CARGO_BIN_EXE_routing")),
    ("dispatch", env!("CARGO_BIN_EXE_dispatch")),
    ("postage", env!("CARGO_BIN_EXE_postage")),
];

/// One system at a time, so that a small machine is not asked for three brokers.
static TURN: Mutex<()> = Mutex::const_new(());

pub(crate) struct System {
    pub(crate) harness: Harness,
    services: HashMap<&'static str, Process>,
    addresses: HashMap<&'static str, String>,
    logs: Scratch,
    kafka: Kafka,
    postgres: Postgres,
    _turn: MutexGuard<'static, ()>,
}

impl System {
    pub(crate) async fn start() -> Self {
        let turn = TURN.lock().await;
        let (postgres, kafka) = block_in_place(|| {
            (Postgres::start(Profile::Test).unwrap(), Kafka::start(Profile::Test).unwrap())
        });
        let (harness, providers) = gavotte_providers::app();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut addresses =
            HashMap::from([("providers", listener.local_addr().unwrap().to_string())]);
        tokio::spawn(axum::serve(listener, providers).into_future());
        for (name, _) in PROGRAMS {
            postgres.create_database(name).await.unwrap();
            addresses.insert(name, format!("127.0.0.1:{}", free_port().unwrap()));
        }
        let (logs, services) = (Scratch::new("parcels").unwrap(), HashMap::new());
        let mut system = Self { harness, services, addresses, logs, kafka, postgres, _turn: turn };
        system.restart().await;
        system
    }

    /// Kills every service with SIGKILL, and starts it again.
    pub(crate) async fn restart(&mut self) {
        block_in_place(|| self.services.values().for_each(Process::kill));
        for (name, program) in PROGRAMS {
            let mut command = Command::new(program);
            command.envs([
                ("GAVOTTE_BROKERS", self.kafka.brokers()),
                ("GAVOTTE_DATABASE_URL", &self.postgres.url(name)),
                ("GAVOTTE_LISTEN", &self.addresses[name]),
                ("PROVIDERS_URL", &self.url("providers")),
                ("PROVIDERS_TOKEN", TOKEN),
                ("PARCELS_WEBHOOK_URL", &format!("{}/webhooks/comet", self.url("dispatch"))),
                ("PARCELS_WEBHOOK_SECRET", WEBHOOK_SECRET),
            ]);
            let process = Process::spawn(&mut command, self.logs.path().join(name)).unwrap();
            self.services.insert(name, process);
        }
        for (name, process) in &self.services {
            let healthy = async || {
                assert!(process.is_running(), "{name} exited");
                self.try_send(name, "/health", || Request::get("")).await.map(drop)
            };
            eventually(name, PATIENCE, healthy).await.unwrap();
        }
    }

    pub(crate) fn signal_kafka(&self, signal: Signal) {
        kill(Pid::from_raw(self.kafka.pid().cast_signed()), signal).unwrap();
    }

    fn url(&self, service: &str) -> String {
        format!("http://{}", self.addresses[service])
    }

    async fn try_send(
        &self,
        service: &str,
        path: &str,
        request: impl Fn() -> Request + Send + Sync + 'static,
    ) -> Option<(u16, Value)> {
        let server = Provider::builder("service", &format!("{}{path}", self.url(service)))
            .resilience(Resilience::new("service").time_limit(PATIENCE));
        let endpoint: Endpoint<(), _> = (server
            .build()
            .unwrap()
            .endpoint("any", move |()| request()))
        .done("any", 200..=599, |reply| Ok((reply.status(), reply.json().unwrap_or_default())));
        match endpoint.call(&()).await {
            Outcome::Done(answer) => Some(answer),
            _ => None,
        }
    }

    pub(crate) async fn send(
        &self,
        service: &str,
        path: &str,
        request: impl Fn() -> Request + Send + Sync + 'static,
    ) -> (u16, Value) {
        self.try_send(service, path, request).await.expect("an answer")
    }

    pub(crate) async fn get(&self, path: &str) -> (u16, Value) {
        self.send("intake", path, || Request::get("")).await
    }

    pub(crate) async fn post(&self, path: &str, body: impl ToString) -> (u16, Value) {
        let body = Body::raw("application/json", body.to_string());
        self.send("intake", path, move || Request::post("").body(body.clone())).await
    }

    pub(crate) async fn cancel(&self, seller: &str, reference: &str) -> u16 {
        let path = format!("/sellers/{seller}/parcels/{reference}");
        self.send("intake", &path, || Request::delete("")).await.0
    }

    /// Returns the submission's path, and the statuses in the response.
    pub(crate) async fn submit(&self, seller: &str, parcels: &[Value]) -> (String, Vec<Value>) {
        let path = format!("/sellers/{seller}/submissions");
        let (status, page) = self.post(&path, json!({ "parcels": parcels })).await;
        assert_eq!(status, 202, "{page}");
        let statuses = page["parcels"].as_array().unwrap().clone();
        (format!("{path}/{}", page["submission"].as_str().unwrap()), statuses)
    }

    /// Pages through a submission.
    pub(crate) async fn statuses(&self, submission: &str) -> Vec<Value> {
        let (mut statuses, mut next) = (Vec::new(), Some(0));
        while let Some(from) = next {
            let (status, page) = self.get(&format!("{submission}?from={from}")).await;
            assert_eq!(status, 200, "{page}");
            statuses.extend(page["parcels"].as_array().unwrap().iter().cloned());
            next = page["next"].as_u64();
        }
        statuses
    }

    /// Waits until at least `count` parcels have their final status.
    pub(crate) async fn until_ended(&self, count: usize) {
        let intake = self.database("intake").await;
        let enough = async || {
            let ended =
                sqlx::query_scalar("select count(*) from parcels where status <> 'working'");
            let ended: i64 = ended.fetch_one(&intake).await.unwrap();
            (ended as usize >= count).then_some(())
        };
        eventually(&format!("{count} parcels to end"), PATIENCE, enough).await.unwrap();
    }

    pub(crate) async fn database(&self, service: &str) -> PgPool {
        PgPool::connect(&self.postgres.url(service)).await.unwrap()
    }

    pub(crate) fn records<T: DeserializeOwned>(&self, provider: &str) -> Vec<T> {
        serde_json::from_value(self.harness.records(provider).unwrap()).unwrap()
    }

    /// Every shipment that any carrier has or had.
    pub(crate) fn shipments(&self) -> Vec<(&'static str, Shipment)> {
        let of = |carrier| self.records(carrier).into_iter().map(move |it| (carrier, it));
        CARRIERS.into_iter().flat_map(of).collect()
    }
}

impl Drop for System {
    fn drop(&mut self) {
        for (name, process) in self.services.iter().filter(|_| std::thread::panicking()) {
            eprintln!("--- the log of {name}\n{}", process.log_tail());
        }
    }
}

/// A parcel for which `carrier` has the best offer.
pub(crate) fn parcel(reference: &str, carrier: &str, postcode: &str) -> Value {
    json!({
        "reference": reference,
        "grams": if carrier == "bramble" { 12_000 } else { 800 },
        "within_days": if carrier == "comet" { 1 } else { 7 },
        "to": {
            "name": "Müller & Söhne <Lager>", "street": "Hafenstraße 1", "city": "Kiel",
            "postcode": postcode, "country": "DE",
        },
    })
}
