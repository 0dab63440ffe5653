//! The benchmarks. Each starts a private Kafka and PostgreSQL, and prints one JSON line last.

mod bridge;
mod calls;
mod chain;
mod commands;
mod drive;
mod events;
mod http;
mod loads;
mod monitor;
mod order;
mod overload;
mod peers;
mod recovery;
mod soak;
mod system;
mod testing;
mod usage;
mod verify;
mod width;

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};
use gavotte_order::Shape;

use crate::loads::Load;

mod generated {
    gavotte::include_sagas!();
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "cargo xtask bench", bin_name = "cargo xtask bench")]
enum Command {
    /// The order saga, as the peers run it.
    Order(Options),
    /// External steps, against slow and hanging providers.
    Calls(calls::Options),
    /// One step through the bridge, with small and large events.
    Bridge(bridge::Options),
    /// Scenario tests, explorations and simulated schedules, for 3 steps and for 30.
    Testing(testing::Options),
    /// Plain events.
    #[command(subcommand)]
    Events(events::Benchmark),
    /// A plain saga with more steps, services, partitions, items and bytes, and with tracing.
    Width(width::Options),
    /// Code generation and the `gavotte` command, on short and long contracts.
    Commands,
    /// One case of `width`.
    #[command(hide = true)]
    WidthCase(width::Case),
    /// What a build script does, for `commands`.
    #[command(hide = true)]
    Generate,
    /// The monitor's pages with many stored sagas, and many deadlines at once.
    Monitor(monitor::Options),
    /// One service of a run with `--processes`.
    #[command(hide = true)]
    Service { name: String, shape: Shape, load: Load },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Mode {
    /// A closed loop that saturates the machine.
    Throughput,
    /// An open loop at a fixed rate, timed from each saga's scheduled start.
    Latency,
    /// Three times the peak for a minute, then recovery. Implies --processes.
    Overload,
    /// The memory and CPU of services with nothing to do. Implies --processes.
    Idle,
    /// One of two replicas is killed, and then stopped, at --rate. Implies --processes.
    FailOver,
    /// A service is down while --sagas start, and then comes back. Implies --processes.
    CatchUp,
    /// A long run at --rate with a minute's retention. Implies --processes.
    Soak,
}

#[derive(Debug, Clone, Args)]
struct Options {
    mode: Mode,
    /// The shape of the handlers and the starts: default, grouped or batch.
    #[arg(long, default_value = "default")]
    shape: Shape,
    /// Start each saga in a transaction of the caller's own, whatever the shape.
    #[arg(long)]
    caller_starts: bool,
    /// Place each order, and await its outcome, over HTTP.
    #[arg(long, conflicts_with_all = ["caller_starts", "peers"])]
    http: bool,
    /// What the handlers do.
    #[arg(long, value_enum, default_value_t)]
    load: Load,
    /// Run each service as a process of its own.
    #[arg(long)]
    processes: bool,
    /// Have Kafka sync every write.
    #[arg(long)]
    sync_kafka: bool,
    /// How long to measure, in seconds: by default 20, 60 for an overload and 1,800 for a soak.
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: Option<u64>,
    /// How long to run before measuring, in seconds. The default is the Java peer's.
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(0..=600))]
    warm_up: u64,
    /// How many sagas the closed loop keeps in flight: by default, enough for the shape.
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    in_flight: Option<u32>,
    /// The open loop's sagas a second.
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rate: u32,
    /// How many sagas there are to catch up on.
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    sagas: u32,
    /// Print PostgreSQL's statistics for each statement, which slows the run a little.
    #[arg(long)]
    statements: bool,
    /// Interleave every shape with the peers whose scripts are in this folder, and print ratios.
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// With --peers: how many rounds to take medians of.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=99))]
    rounds: u32,
}

impl Options {
    fn seconds(&self) -> u64 {
        self.seconds.unwrap_or(match self.mode {
            Mode::Overload => 60,
            Mode::Soak => 1800,
            _ => 20,
        })
    }
}

fn main() -> anyhow::Result<()> {
    // One thread, as in the peers, unless tokio's own variable asks for more.
    let mut runtime = match std::env::var_os("TOKIO_WORKER_THREADS") {
        Some(_) => tokio::runtime::Builder::new_multi_thread(),
        None => tokio::runtime::Builder::new_current_thread(),
    };
    runtime.enable_all().build()?.block_on(run())
}

async fn run() -> anyhow::Result<()> {
    let command = Command::parse();
    let usual = match command {
        // Its sagas are overdue on purpose, and each would log an error.
        Command::Monitor(_) => "off,gavotte=error,gavotte::driver::partition=off",
        // Its explorations make work stuck on purpose.
        Command::Testing(_) => "off",
        _ => "off,gavotte=error",
    };
    let filter = std::env::var("RUST_LOG").unwrap_or_else(|_| usual.to_owned());
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    let report = match command {
        Command::Service { name, shape, load } => {
            return system::host_alone(&name, shape, load).await;
        }
        Command::Bridge(options) => bridge::run(options).await?,
        Command::Generate => return Ok(gavotte_build::compile(".")?),
        Command::Commands => commands::run()?,
        Command::Width(options) => width::run(options).await?,
        Command::WidthCase(case) => case.run().await?,
        Command::Monitor(options) => monitor::run(options).await?,
        Command::Calls(options) => calls::run(options).await?,
        Command::Testing(options) => testing::run(options)?,
        Command::Events(benchmark) => events::run(benchmark).await?,
        Command::Order(options) => match &options.peers {
            Some(folder) => peers::compare(folder, &options)?,
            None => order::run(options).await?,
        },
    };
    println!("{report}");
    anyhow::ensure!(report["verified"] == true, "the run was not verified");
    Ok(())
}
