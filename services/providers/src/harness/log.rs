//! The latest calls.

use std::collections::VecDeque;

use axum::http::{HeaderMap, header};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

const KEPT_CALLS: usize = 2_000;
const KEPT_BYTES: usize = 4_096;

/// One call that was answered.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// Counts from 1 across all endpoints, in the order of the answers.
    pub number: u64,
    /// The endpoint's name.
    pub endpoint: String,
    /// When the request arrived.
    pub at: DateTime<Utc>,
    /// How long the answer took.
    pub elapsed_ms: u64,
    /// The method and the path, such as `POST /mail`.
    pub target: String,
    /// What the caller sent.
    pub request: Message,
    /// The status of the answer.
    pub status: u16,
    /// What the caller was sent.
    pub response: Message,
    /// Whether the provider itself answered, and with a 2xx.
    pub ok: bool,
}

/// A request or a response.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Message {
    /// The first 4 KiB of its headers, one a line, without the value of `authorization`.
    pub headers: String,
    /// The first 4 KiB of its body.
    pub body: String,
}

impl Message {
    pub(super) fn new(headers: &HeaderMap, body: &[u8]) -> Self {
        let lines = headers.iter().flat_map(|(name, value)| {
            let value =
                if name == header::AUTHORIZATION { b"[redacted]" } else { value.as_bytes() };
            [name.as_str().as_bytes(), b": ", value, b"\n"]
        });
        Self { headers: excerpt(&lines.collect::<Vec<_>>().concat()), body: excerpt(body) }
    }
}

fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(KEPT_BYTES)]).into_owned()
}

#[derive(Default)]
pub(super) struct Log(VecDeque<Call>);

impl Log {
    /// Numbers `call` and keeps it, in place of the oldest if need be.
    pub(super) fn push(&mut self, call: Call) {
        let number = self.0.back().map_or(1, |last| last.number + 1);
        if self.0.len() == KEPT_CALLS {
            self.0.pop_front();
        }
        self.0.push_back(Call { number, ..call });
    }

    pub(super) fn after(&self, number: u64) -> Vec<Call> {
        self.0.range(self.0.partition_point(|call| call.number <= number)..).cloned().collect()
    }
}
