//! Short ways to write contracts and records.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use gavotte_protocol::Timestamp;
use gavotte_protocol::contract::Contract;
use gavotte_protocol::record::{Envelope, RecordKind, Run, Slot};
use uuid::Uuid;

pub(crate) fn parse(toml: &str) -> Arc<Contract> {
    let parsed = Contract::parse(Path::new("saga.toml"), toml);
    Arc::new(parsed.unwrap_or_else(|error| panic!("{error}\n{toml}")))
}

/// A contract from steps such as `b <a undo optional`: a name, then its parents and features.
/// Step `b` emits `B`, and the saga starts with `Start`.
pub(crate) fn contract(steps: &[impl AsRef<str>]) -> Arc<Contract> {
    let mut toml = "name = 'saga'\nservice = 's0'\nstarts = 'Start'\ndeadline = '20s'\n".to_owned();
    for step in steps {
        let mut words = step.as_ref().split_whitespace();
        let name = words.next().unwrap();
        let (mut after, mut service, mut follows) = (Vec::new(), "s0", false);
        writeln!(toml, "[[step]]\nname = '{name}'\ndone = '{}'", name.to_uppercase()).unwrap();
        for word in words {
            match (word, word.split_once('=')) {
                (_, Some(("service", owner))) => service = owner,
                (_, Some((key, value))) => {
                    follows |= key == "when";
                    writeln!(toml, "{key} = '{value}'").unwrap();
                }
                ("undo", _) => writeln!(toml, "undo = {{ name = 'undo_{name}' }}").unwrap(),
                _ if word.starts_with('<') => after.push(&word[1..]),
                _ => writeln!(toml, "{word} = true").unwrap(),
            }
        }
        writeln!(toml, "service = '{service}'").unwrap();
        if !follows {
            writeln!(toml, "after = {after:?}").unwrap();
        }
    }
    parse(&toml)
}

pub(crate) fn run(created_at: Timestamp, serial: u32) -> Run {
    Run(Uuid::from_u128((created_at.0 as u128) << 80 | u128::from(serial)))
}

pub(crate) fn started(contract: &Contract, run: Run) -> Envelope {
    let mut envelope = Envelope::new(run, RecordKind::Started);
    envelope.contract = Some(contract.fingerprint);
    envelope
}

/// The slot `a`, or item 2 of it as `a.2`.
pub(crate) fn slot(contract: &Contract, text: &str) -> Slot {
    let (name, item) = text.split_once('.').unwrap_or((text, "0"));
    Slot { step: contract.find(name).unwrap(), item: item.parse().unwrap() }
}

/// An envelope such as `resolve a.2 @1 =done b*3`: kind, slot, round, result and item counts.
pub(crate) fn envelope(contract: &Contract, run: Run, text: &str) -> Envelope {
    let mut words = text.split_whitespace();
    let mut envelope = match serde_json::from_value(words.next().into()).unwrap() {
        RecordKind::Started => started(contract, run),
        kind => Envelope::new(run, kind),
    };
    for word in words {
        if let Some(round) = word.strip_prefix('@') {
            envelope.round = round.parse().unwrap();
        } else if let Some(result) = word.strip_prefix('=') {
            envelope.result = serde_json::from_value(result.into()).unwrap();
        } else if let Some((step, count)) = word.split_once('*') {
            envelope.counts.push((slot(contract, step).step, count.parse().unwrap()));
        } else {
            let Slot { step, item } = slot(contract, word);
            (envelope.step, envelope.item) = (Some(step), item);
        }
    }
    envelope
}
