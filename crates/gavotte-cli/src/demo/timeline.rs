//! A saga's history as lines of text.

use gavotte::monitor::{Attempt, Entry, RecordKind, SagaView};
use serde::Serialize;
use serde_json::Value;

const WIDEST_DETAIL: usize = 72;

/// The saga's records and failed attempts, in the order of time.
pub(super) fn render(saga: &SagaView) -> String {
    // Attempts go first, since one can end in the same millisecond as the verdict that it causes.
    let attempts = saga.attempts.iter().map(|attempt| (attempt.at, attempt_line(attempt)));
    let records = saga.timeline.iter().map(|entry| (entry.at, record_line(entry)));
    let mut lines: Vec<_> = attempts.chain(records).collect();
    lines.sort_by_key(|&(at, _)| at);

    let mut text = format!("  {} {}: {}", saga.saga, saga.id, name(saga.state));
    for (at, line) in &lines {
        text += &format!("\n  {:>6.2}s  {line}", (*at - lines[0].0).as_seconds_f64());
    }
    text
}

fn record_line(entry: &Entry) -> String {
    let event = entry.event.as_deref().and_then(|event| event.rsplit('.').next());
    let detail = match (event, &entry.data) {
        (Some(event), Some(data)) if entry.kind != RecordKind::Started => format!("{event} {data}"),
        _ => event.or(entry.reason.as_deref()).unwrap_or_default().to_owned(),
    };
    line(entry.step.as_deref().unwrap_or_default(), &name(entry.kind), &detail)
}

fn attempt_line(attempt: &Attempt) -> String {
    let what = format!("{} {} failed", if attempt.undo { "undo" } else { "try" }, attempt.attempt);
    line(&attempt.step, &what, &attempt.error)
}

fn line(step: &str, what: &str, detail: &str) -> String {
    let detail = match detail.char_indices().nth(WIDEST_DETAIL) {
        Some((end, _)) => format!("{}...", &detail[..end]),
        None => detail.to_owned(),
    };
    format!("{step:<18} {what:<14} {detail}").trim_end().to_owned()
}

/// An enum's variant, as the monitor's API spells it.
fn name(variant: impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(Value::String(name)) => name.replace('_', " "),
        _ => String::new(),
    }
}
