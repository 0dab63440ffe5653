//! One plain saga, varied in one way at a time. Each case is a process of its own.

mod case;
mod sleepers;

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use clap::Args;
use gavotte_test::stack::Proxy;
use serde_json::{Map, Value, json};
use sqlx::{Connection, PgConnection};
use tokio::process::Command;

pub(crate) use self::case::Case;
use crate::system::System;
use crate::usage::round;

/// The broker's JIT compiler needs this long, or later cases would look faster than earlier ones.
const WARM_UP_SECONDS: u64 = 45;

const WARM_UP: &str = "warm_up";
const FAR: &str = "far_database";
const TRACED: &str = "traced";

type Settings = &'static [(&'static str, &'static str)];

/// Each case's name, flags and settings.
const CASES: [(&str, &str, Settings); 15] = [
    (WARM_UP, "", &[]),
    ("usual", "", &[]),
    ("steps_30", "--steps 30", &[]),
    ("payload_100kb", "--payload 100000", &[]),
    ("partitions_1", "", &[("GAVOTTE_PARTITIONS", "1")]),
    ("partitions_64", "", &[("GAVOTTE_PARTITIONS", "64")]),
    ("steps_12_in_3_services", "--steps 12", &[]),
    // Fourteen default pools would exceed the server's 200 connections.
    ("steps_12_in_12_services", "--steps 12 --services 12", &[("GAVOTTE_CONNECTIONS", "10")]),
    ("items_10", "--items 10", &[]),
    ("items_100", "--items 100", &[]),
    ("old_writer", "--old-writer", &[]),
    (FAR, "", &[]),
    (TRACED, "", &[]),
    ("open_1000", "--open 1000", &[]),
    ("open_1000000", "--open 1000000", &[]),
];

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// Only the cases whose names contain one of these.
    only: Vec<String>,
    /// How long to measure each case, in seconds.
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
}

pub(crate) async fn run(options: Options) -> Result<Value> {
    let (system, mut cases) = (System::start(false, false)?, Map::new());
    let (collector, exported) = collect_spans()?;
    let proxy = Proxy::start(system.postgres.port()).await?;
    // Tokio's timer rounds this up to its next millisecond, in each direction.
    proxy.delay(Duration::from_nanos(1));
    let chosen = |name: &str| options.only.iter().any(|part| name.contains(part));
    for (name, flags, settings) in CASES {
        if !options.only.is_empty() && !chosen(name) {
            continue;
        }
        let mut url = system.postgres.create_database(name).await?;
        if name == FAR {
            url = url.replace(&system.postgres.port().to_string(), &proxy.port().to_string());
        }
        let seconds = if name == WARM_UP { WARM_UP_SECONDS } else { options.seconds };
        let mut case = Command::new(std::env::current_exe()?);
        case.args(["width-case", "--seconds", &seconds.to_string()])
            .args(flags.split_whitespace())
            .envs([("GAVOTTE_BROKERS", system.kafka.brokers()), ("GAVOTTE_NAMESPACE", name)])
            .env("GAVOTTE_DATABASE_URL", &url)
            .envs(settings.iter().copied())
            .envs((name == TRACED).then_some(("OTEL_EXPORTER_OTLP_ENDPOINT", &collector)));
        let output = case.stdout(Stdio::piped()).spawn()?.wait_with_output().await?.stdout;
        let mut figures: Value =
            serde_json::from_slice(&output).with_context(|| format!("{name} printed no result"))?;
        match name {
            FAR => figures["round_trip_ms"] = json!(round_trip_ms(&url).await?),
            TRACED => figures["exported_mb"] = json!(exported.load(Relaxed) >> 20),
            _ => {}
        }
        eprintln!("{name}: {figures}");
        cases.insert(name.to_owned(), figures);
    }
    let verified = cases.values().all(|figures| figures["verified"] == true);
    Ok(json!({ "mode": "width", "cases": cases, "verified": verified }))
}

/// A collector that only counts bytes.
fn collect_spans() -> Result<(String, Arc<AtomicUsize>)> {
    let bytes = Arc::<AtomicUsize>::default();
    let count = bytes.clone();
    let take = move |spans: Bytes| std::future::ready(_ = count.fetch_add(spans.len(), Relaxed));
    let routes = axum::Router::new().fallback(take).layer(DefaultBodyLimit::disable());
    Ok((crate::http::serve(routes)?, bytes))
}

async fn round_trip_ms(url: &str) -> Result<f64> {
    let mut connection = PgConnection::connect(url).await?;
    let began = Instant::now();
    for _ in 0..100 {
        connection.ping().await?;
    }
    Ok(round(began.elapsed().as_secs_f64() * 10.0, 1))
}
