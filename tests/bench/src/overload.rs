//! Offering three times the peak, then letting the system recover unaided.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gavotte::Outcome;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{interval, timeout};

use crate::Options;
use crate::drive::{Driver, Finished};
use crate::order::{by_service, in_flight};
use crate::system::System;
use crate::usage::{round, rss_mb};

/// As a server with a limit on requests would, the driver turns callers away while this many are
/// inside `start`. Nothing limits the sagas in flight.
const MOST_CALLERS: usize = 8192;

const PEAK_WINDOW: Duration = Duration::from_secs(10);
const RECOVERY: Duration = Duration::from_secs(600);

pub(crate) async fn run(
    options: &Options,
    system: &System,
    driver: &Arc<Driver>,
    finished: &mut Vec<Finished>,
) -> Result<Value> {
    let from = Instant::now() + Duration::from_secs(options.warm_up);
    finished.extend(driver.clone().closed_loop(in_flight(options), from + PEAK_WINDOW).await?);
    let peak = rate(finished, from, PEAK_WINDOW);

    let (began, length) = (Instant::now(), Duration::from_secs(options.seconds()));
    let (callers, mut sagas) = (Arc::new(Semaphore::new(MOST_CALLERS)), JoinSet::new());
    let (mut offered, mut memory, first) = (0, Vec::new(), finished.len());
    let mut ticks = interval(Duration::from_millis(5));
    while began.elapsed() < length {
        ticks.tick().await;
        let due = (began.elapsed().as_secs_f64() * 3.0 * peak) as u64;
        for caller in (offered..due).filter_map(|_| callers.clone().try_acquire_owned().ok()) {
            let (driver, start) = (driver.clone(), Instant::now());
            sagas.spawn(async move {
                let order = driver.next_order();
                let saga = driver.start(order).await?;
                drop(caller);
                let completed = saga.outcome().await? == Outcome::Completed;
                anyhow::Ok(Finished { order, completed, start, end: Instant::now() })
            });
        }
        offered = due;
        while let Some(saga) = sagas.try_join_next() {
            finished.push(saga??);
        }
        if began.elapsed() >= length / 4 * (memory.len() as u32 + 1) {
            memory.push(by_service(system, |pid| Ok(rss_mb(pid)?.round()))?);
        }
    }
    for saga in timeout(RECOVERY, sagas.join_all()).await.context("it did not recover")? {
        finished.push(saga?);
    }

    let accepted = &finished[first..];
    let timed_out =
        accepted.iter().filter(|saga| !saga.completed && !saga.order.is_undeliverable());
    let longest = accepted.iter().map(|saga| saga.end - saga.start).max().unwrap_or_default();
    let quarters: Vec<f64> = (0..4)
        .map(|quarter| rate(accepted, began + length / 4 * quarter, length / 4).round())
        .collect();
    Ok(json!({
        "peak_sagas_per_s": peak.round(),
        "offered": offered,
        "accepted": accepted.len(),
        "timed_out": timed_out.count(),
        "sagas_per_s_by_quarter": quarters,
        "service_rss_mb_by_quarter": memory,
        "longest_saga_s": round(longest.as_secs_f64(), 1),
        "recovery_s": round((began.elapsed() - length).as_secs_f64(), 1),
    }))
}

fn rate(finished: &[Finished], from: Instant, length: Duration) -> f64 {
    finished.iter().filter(|saga| (from..from + length).contains(&saga.end)).count() as f64
        / length.as_secs_f64()
}
