//! Failed attempts, on their way to a saga's history.
//!
//! They travel on a topic of their own that the fold never reads. It is bounded and best effort:
//! nothing waits for it, and a healthy saga adds nothing to it.

use std::sync::Mutex;
use std::time::Duration;

use chrono::{DateTime, Utc};
use gavotte_calls::Capture;
use gavotte_protocol::record::Run;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::kafka::Publisher;
use crate::runtime::Locked;

const VERSION: u32 = 1;

/// A replica reports at most this many attempts a second.
const MOST_A_SECOND: u32 = 200;

/// A longer report is neither sent nor stored.
const MAX_REPORT_BYTES: usize = 64 * 1024;

/// An attempt that ended without a verdict.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// When it ended.
    pub at: DateTime<Utc>,
    /// Its step.
    pub step: String,
    /// Its item, in a `for_each` step.
    pub item: u16,
    /// Whether it was of the step's undo.
    pub undo: bool,
    /// Which attempt it was, counted from 1.
    pub attempt: u32,
    /// Its error, with that error's causes.
    pub error: String,
    /// The exchange that no case expected, redacted.
    pub capture: Option<Box<Capture>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    v: u32,
    pub(crate) run: Run,
    pub(crate) attempt: Attempt,
}

impl Report {
    /// `None` for anything that this release cannot read.
    pub(crate) fn read(json: &[u8]) -> Option<Self> {
        let report: Self =
            serde_json::from_slice(Some(json).filter(|json| json.len() <= MAX_REPORT_BYTES)?)
                .ok()?;
        (report.v == VERSION).then_some(report)
    }
}

pub(crate) struct Diagnostics {
    pub(crate) topic: String,
    /// When the present second began, and the reports in it.
    sent: Mutex<(Instant, u32)>,
}

impl Diagnostics {
    pub(crate) fn new(namespace: &str) -> Self {
        Self { topic: format!("{namespace}.diagnostics"), sent: Mutex::new((Instant::now(), 0)) }
    }

    pub(crate) fn report(&self, publisher: &Publisher, run: Run, attempt: Attempt) {
        let mut sent = self.sent.locked();
        if sent.0.elapsed() >= Duration::from_secs(1) {
            *sent = (Instant::now(), 0);
        }
        sent.1 = sent.1.saturating_add(1);
        if sent.1 <= MOST_A_SECOND
            && let Ok(json) = serde_json::to_vec(&Report { v: VERSION, run, attempt })
            && json.len() <= MAX_REPORT_BYTES
        {
            publisher.send_unwatched(&self.topic, &json);
        }
    }
}
