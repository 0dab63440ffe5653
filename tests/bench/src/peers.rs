//! Rounds that interleave Gavotte's shapes with the peers' scripts, since runs on one machine vary
//! too much to compare otherwise.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use crate::loads::Load;
use crate::system::name_of;
use crate::usage::round;
use crate::{Mode, Options};

/// The peers that handle one saga at a time. Each has a script `NAME/run MODE SECONDS`.
const PEERS: [&str; 4] = ["restate", "debezium", "dbos", "temporal"];
const HAND_BATCHED: &str = "debezium, batched by hand";
const CALLER_STARTS: &str = "batch, caller's starts";

const FIGURES: [&str; 5] = ["sagas_per_s", "p50_ms", "p99_ms", "cpu_ms_per_saga", "rss_mb"];

pub(crate) fn compare(folder: &Path, options: &Options) -> Result<Value> {
    let fair =
        matches!(options.mode, Mode::Throughput | Mode::Latency) && options.load == Load::Plain;
    ensure!(fair, "the peers run only throughput and latency, under the plain load");
    let mut runs = contenders(folder, options)?;
    let mut results: Vec<Vec<Value>> = vec![Vec::new(); runs.len()];
    for round in 1..=options.rounds {
        for ((name, command), results) in runs.iter_mut().zip(&mut results) {
            let output = command
                .stderr(Stdio::inherit())
                .output()
                .with_context(|| format!("cannot run {name}"))?;
            let line = String::from_utf8_lossy(&output.stdout)
                .lines()
                .last()
                .unwrap_or_default()
                .to_owned();
            println!("round {round}, {name}: {line}");
            results.push(
                serde_json::from_str(&line).with_context(|| format!("{name} printed no result"))?,
            );
        }
    }

    let medians: Vec<(&str, Value)> = (runs.iter().zip(&results))
        .map(|((name, _), results)| {
            (
                name.as_str(),
                FIGURES.iter().map(|&figure| (figure, median(results, figure))).collect(),
            )
        })
        .collect();
    let speed = |names: &[&str]| {
        let named = medians.iter().filter(|(name, _)| names.contains(name));
        named.filter_map(|(_, medians)| medians["sagas_per_s"].as_f64()).fold(f64::NAN, f64::max)
    };
    let mut systems = Map::new();
    println!(
        "\n{:40} {:>9} {:>8} {:>8} {:>8} {:>6} {:>7}",
        "", "sagas/s", "p50 ms", "p99 ms", "CPU ms", "MB", "ratio"
    );
    for (name, medians) in &medians {
        let [rate, p50, p99, cpu, rss] =
            FIGURES.map(|figure| medians[figure].as_f64().unwrap_or(f64::NAN));
        let ratio = rate
            / if name.contains(CALLER_STARTS) { speed(&[HAND_BATCHED]) } else { speed(&PEERS) };
        println!("{name:40} {rate:9.0} {p50:8.2} {p99:8.2} {cpu:8.3} {rss:6.0} {ratio:7.2}");
        let mut medians = medians.clone();
        medians["ratio"] = json!(round(ratio, 2));
        systems.insert((*name).to_owned(), medians);
    }
    println!(
        "Ratios are to the best peer that handles one saga at a time; for caller's starts, to the hand-batched one."
    );
    let verified = results.iter().flatten().all(|result| result["verified"] == true);
    Ok(
        json!({ "mode": name_of(options.mode), "rounds": options.rounds, "medians": systems, "verified": verified }),
    )
}

fn contenders(folder: &Path, options: &Options) -> Result<Vec<(String, Command)>> {
    let (mode, seconds, warm_up) =
        (name_of(options.mode), options.seconds().to_string(), options.warm_up.to_string());
    let peer = |name: &str| {
        let mut command = Command::new(folder.join(name).join("run"));
        command.args([&mode, &seconds]).env_remove("BATCH");
        command
    };
    let this = std::env::current_exe()?;
    let ours = |name: &str, flags: &[&str]| {
        let mut command = Command::new(&this);
        command.args(["order", &mode, "--seconds", &seconds, "--warm-up", &warm_up]).args(flags);
        command
            .args(options.processes.then_some("--processes"))
            .args(options.sync_kafka.then_some("--sync-kafka"));
        (format!("gavotte {name}"), command)
    };
    let present = PEERS.into_iter().filter(|name| folder.join(name).join("run").exists());
    let mut runs: Vec<_> = present.map(|name| (name.to_owned(), peer(name))).collect();
    ensure!(!runs.is_empty(), "{} holds no peer's `run` script", folder.display());
    if options.mode == Mode::Throughput && runs.iter().any(|(name, _)| name == "debezium") {
        let mut batched = peer("debezium");
        batched.env("BATCH", "1");
        runs.extend([
            (HAND_BATCHED.to_owned(), batched),
            ours(CALLER_STARTS, &["--shape", "batch", "--caller-starts"]),
        ]);
    }
    runs.extend(["default", "grouped", "batch"].map(|shape| ours(shape, &["--shape", shape])));
    Ok(runs)
}

fn median(results: &[Value], figure: &str) -> f64 {
    let mut values: Vec<f64> =
        results.iter().filter_map(|result| result[figure].as_f64()).collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
