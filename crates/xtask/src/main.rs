//! `cargo xtask test` and `cargo xtask bench`. It has no dependencies, so it builds at once.

use std::process::{Command, ExitCode};

const USAGE: &str = "\
usage: cargo xtask test [ARGS]     run all tests, on a private Kafka and PostgreSQL
       cargo xtask bench [ARGS]    run a benchmark in a release build; try --help";

fn main() -> ExitCode {
    let mut args = std::env::args().skip(1);
    let cargo_args: &[&str] = match args.next().as_deref() {
        Some("test") => &["test", "--workspace", "--locked", "--no-fail-fast"],
        Some("bench") => &["run", "--release", "--locked", "--package", "gavotte-bench", "--"],
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match Command::new(env!("CARGO")).args(cargo_args).args(args).status() {
        Ok(status) if status.success() => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("cannot run cargo: {error}");
            ExitCode::FAILURE
        }
    }
}
