//! One case: a chain of steps that each insert a row, with the settings of the environment.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use gavotte::{Outcome, Participant, Running, Saga, Service, Starter, Step, Tx};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::sleepers;
use crate::drive::NoWrites;
use crate::generated::sleeper;
use crate::usage::{peak_rss_mb, round};

mod chains {
    include!(concat!(env!("OUT_DIR"), "/chains.rs"));
}

mod earlier_chains {
    include!(concat!(env!("OUT_DIR"), "/earlier_chains.rs"));
}

include!(concat!(env!("OUT_DIR"), "/chain_handlers.rs"));

/// Over all the sagas in flight.
const STEPS_IN_FLIGHT: usize = 3072;
const LONE_SAGAS: usize = 21;

#[derive(Debug, Args)]
pub(crate) struct Case {
    #[arg(long)]
    seconds: u64,
    #[arg(long, default_value_t = 3)]
    steps: usize,
    #[arg(long, default_value_t = 3)]
    services: usize,
    #[arg(long, default_value_t = 100)]
    payload: usize,
    #[arg(long, default_value_t = 1)]
    items: usize,
    #[arg(long)]
    old_writer: bool,
    #[arg(long, default_value_t = 0)]
    open: usize,
}

struct Rows;

async fn insert(tx: &mut Tx, id: &str) -> Step<chains::types::Did> {
    sqlx::query("insert into effects values ($1)").bind(id).execute(tx).await?;
    Ok(chains::types::Did {})
}

impl Case {
    pub(crate) async fn run(&self) -> Result<Value> {
        match (self.steps, self.services) {
            _ if self.old_writer => self.measure::<earlier_chains::chain3x3::Saga>().await,
            (3, _) => self.measure::<chains::chain3x3::Saga>().await,
            (30, _) => self.measure::<chains::chain30x3::Saga>().await,
            (_, 3) => self.measure::<chains::chain12x3::Saga>().await,
            _ => self.measure::<chains::chain12x12::Saga>().await,
        }
    }

    async fn measure<S: Saga<Start: DeserializeOwned + Clone>>(&self) -> Result<Value> {
        let payload: String =
            std::iter::repeat_with(fastrand::alphanumeric).take(self.payload).collect();
        let event: S::Start =
            serde_json::from_value(json!({ "payload": payload, "items": vec![0; self.items] }))?;
        let milliseconds = |since: Instant| round(since.elapsed().as_secs_f64() * 1e3, 1);

        let began = Instant::now();
        let mut desk = Service::from_env("desk").await?;
        let pool = desk.pool().clone();
        sqlx::query("create table effects (id text)").execute(&pool).await?;
        let starter = desk.sagas::<S>().await?.starter(NoWrites);
        let sleepers = if self.open > 0 { Some(desk.sagas().await?) } else { None };
        let mut running = self.start_others().await?;
        running.push(desk.start());
        complete(&starter, event.clone()).await?;
        let first_saga = milliseconds(began);

        let began = Instant::now();
        if let Some(sleepers) = &sleepers {
            sleepers::open(sleepers, &pool, self.open).await?;
        }
        let opening = milliseconds(began);

        let (rows, began) = (self.steps - 1 + self.items, Instant::now());
        let (until, mut lanes) = (began + Duration::from_secs(self.seconds), JoinSet::new());
        for _ in 0..STEPS_IN_FLIGHT / rows {
            let (starter, event) = (starter.clone(), event.clone());
            lanes.spawn(async move {
                let mut count = 0;
                while Instant::now() < until {
                    complete(&starter, event.clone()).await?;
                    count += 1;
                }
                anyhow::Ok(count)
            });
        }
        let count: usize = lanes.join_all().await.into_iter().sum::<Result<_>>()?;
        let rate = count as f64 / began.elapsed().as_secs_f64();

        let mut alone = Vec::new();
        for _ in 0..LONE_SAGAS {
            let began = Instant::now();
            complete(&starter, event.clone()).await?;
            alone.push(milliseconds(began));
        }
        alone.sort_by(f64::total_cmp);

        let whole =
            "select count(*) from (select from effects group by id having count(*) = $1) sagas";
        let whole: i64 = sqlx::query_scalar(whole).bind(rows as i64).fetch_one(&pool).await?;
        let began = Instant::now();
        JoinSet::from_iter(running.into_iter().map(Running::shutdown)).join_all().await;
        Ok(json!({
            "sagas_per_s": rate.round(),
            "steps_per_s": (rate * rows as f64).round(),
            "alone_ms": alone[LONE_SAGAS / 2],
            "first_saga_ms": first_saga,
            "opening_ms": opening,
            "shutdown_ms": milliseconds(began),
            "rss_mb": peak_rss_mb(std::process::id())?.round(),
            "verified": whole as usize == 1 + count + LONE_SAGAS,
        }))
    }

    async fn start_others(&self) -> Result<Vec<Running>> {
        let monitor = Service::from_env("monitor").await?;
        drop(monitor.monitor());
        let mut running = vec![monitor.start()];
        for index in 0..self.services {
            let mut service = Service::from_env(&format!("s{index}")).await?;
            service.serve(participant(self.steps, self.services, index)).await?;
            if index == 0 && self.open > 0 {
                service.serve(sleeper::s0(sleepers::Alarm)).await?;
            }
            running.push(service.start());
        }
        Ok(running)
    }
}

async fn complete<S: Saga>(starter: &Starter<S>, event: S::Start) -> Result<()> {
    let id = uuid::Uuid::now_v7().to_string();
    let outcome = starter.start(&id, event).await?.outcome().await?;
    ensure!(outcome == Outcome::Completed, "saga {id} aborted");
    Ok(())
}
