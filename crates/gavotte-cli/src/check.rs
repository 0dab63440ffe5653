//! `gavotte check`.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

pub(crate) fn run(path: &Path) -> ExitCode {
    let contracts = match gavotte_build::check(path) {
        Ok(contracts) => contracts,
        Err(faults) => {
            eprintln!("{faults}\n{}", count(faults.0.len(), "fault"));
            return ExitCode::FAILURE;
        }
    };
    // A build script may want schemas alone. Here, it means that the path is wrong.
    if contracts.is_empty() {
        eprintln!("{}: no contract is here", path.display());
        eprintln!("  help: give a saga.toml, its folder, or the folder above that");
        return ExitCode::FAILURE;
    }
    for contract in contracts {
        let owners = contract.steps.iter().map(|step| &step.service);
        let services: BTreeSet<_> = owners.chain([&contract.service]).collect();
        let (steps, services) =
            (count(contract.steps.len(), "step"), count(services.len(), "service"));
        say!("ok  {}: {steps}, {services}, fingerprint {}", contract.name, contract.fingerprint);
    }
    ExitCode::SUCCESS
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
