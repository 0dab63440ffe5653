//! Golden logs, which freeze the fold.
//!
//! Sagas in flight were folded by these rules. If a log fails, the fold has changed and needs a new
//! version: add logs, and never edit one.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use gavotte_protocol::Timestamp;
use gavotte_protocol::fold::{Change, Due, Saga, State};
use gavotte_protocol::record::{Envelope, Slot};
use serde::Deserialize;

use crate::folding::KINDS;
use crate::support::parse;

/// One record, and the saga after it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    at: Timestamp,
    envelope: serde_json::Value,
    applies: bool,
    state: State,
    closed: bool,
    due: Vec<String>,
}

fn due(saga: &Saga) -> Vec<String> {
    let describe = |name: &str, Due { duty, at, deadline, round, stop }| {
        format!("{duty:?} {name} {}..{} round={round} stop={stop:?}", at.0, deadline.0)
    };
    let mut all = Vec::new();
    for (id, step) in saga.contract().numbered() {
        for item in 0..saga.step(id).items().len() as u16 {
            let name = format!("{}.{item}", step.name);
            all.extend(saga.due(Slot { step: id, item }).map(|due| describe(&name, due)));
        }
        all.extend(saga.step_deadline(id).map(|due| describe(&step.name, due)));
    }
    all.extend(saga.saga_deadline().map(|due| describe("saga", due)));
    all
}

#[test]
fn the_fold_is_frozen() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/protocol/golden");
    let contract = parse(&fs::read_to_string(folder.join("saga.toml")).unwrap());
    let mut seen = HashSet::new();
    for path in fs::read_dir(folder.join("logs")).unwrap().map(|file| file.unwrap().path()) {
        let mut saga: Option<Saga> = None;
        for (number, text) in (1..).zip(fs::read_to_string(&path).unwrap().lines()) {
            let line: Line = serde_json::from_str(text).unwrap();
            let envelope = Envelope::read(line.envelope.to_string().as_bytes()).unwrap();
            let change = saga.as_mut().map(|saga| saga.apply(&envelope, line.at));
            let saga =
                saga.get_or_insert_with(|| Saga::start(contract.clone(), &envelope, line.at));
            assert!(envelope.contract.is_none_or(|pinned| pinned == contract.fingerprint));
            assert_eq!(
                (change != Some(Change::Ignored), saga.state(), saga.is_closed(), due(saga)),
                (line.applies, line.state, line.closed, line.due),
                "{}:{number}",
                path.display()
            );
            seen.insert((envelope.kind, line.applies));
        }
    }
    assert_eq!(seen.len(), 2 * KINDS.len(), "every kind is both applied and ignored");
}
