//! The crate's OpenTelemetry instruments.
//!
//! An instrument binds to the global meter provider when it is built, so each
//! part builds its own instead of sharing a static that might predate the
//! provider. Labels are names from the program, never data.

use opentelemetry::{
    KeyValue, global,
    metrics::{Counter, Meter},
};

pub(crate) fn meter() -> Meter {
    global::meter("gavotte-calls")
}

/// Counts what happens to one named part, labelled `name` and `event`.
#[derive(Debug, Clone)]
pub(crate) struct Events {
    counter: Counter<u64>,
    pub(crate) name: &'static str,
}

impl Events {
    pub(crate) fn new(metric: &'static str, about: &'static str, name: &'static str) -> Self {
        Self { counter: meter().u64_counter(metric).with_description(about).build(), name }
    }

    pub(crate) fn count(&self, event: &'static str) {
        self.counter.add(1, &[KeyValue::new("name", self.name), KeyValue::new("event", event)]);
    }
}
