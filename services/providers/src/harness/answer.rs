//! How an endpoint has been told to answer.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

const MAX_DELAY_MS: u64 = 600_000;

/// How an endpoint misbehaves. The default is not at all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Answer {
    /// The status of a failure, from 200 to 599. It is 500 if only other fields ask for failures.
    pub status: Option<u16>,
    /// The body of a failure.
    pub body: Option<String>,
    /// How long each call waits, failing or not. At most ten minutes.
    pub delay_ms: u64,
    /// The share of calls that fail, from 0 to 1. Without it, all do if `status` or `body` is set.
    pub failure_rate: Option<f64>,
    /// After this many calls, the endpoint behaves again.
    pub next: Option<u32>,
    /// Where the delay and the failure fall.
    pub fails: Fails,
}

/// Which side of a call's effect goes wrong.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fails {
    /// A failing call has no effect, and a slow one has it late.
    #[default]
    Before,
    /// The effect comes at once, and then the reply is lost or slow.
    After,
}

/// Why an answer was not set.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AnswerError {
    /// No provider registered this name.
    #[error("there is no endpoint {0:?}; GET /control/endpoints lists them")]
    NoEndpoint(String),
    /// A field, and the rule that it breaks.
    #[error("`{0}`: {1}")]
    Field(&'static str, &'static str),
}

/// What becomes of one call.
pub(super) struct Fate {
    pub(super) delay: Duration,
    pub(super) fails: Fails,
    pub(super) failure: Option<Response>,
}

impl Answer {
    /// Fails every call with `status`, before its effect.
    pub fn status(status: u16) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    /// The same, for only the next `calls` calls.
    #[must_use]
    pub fn for_next(self, calls: u32) -> Self {
        Self { next: Some(calls), ..self }
    }

    pub(super) fn check(&self) -> Result<(), AnswerError> {
        let (field, rule) = if self.status.is_some_and(|it| !(200..600).contains(&it)) {
            ("status", "must be from 200 to 599")
        } else if self.failure_rate.is_some_and(|it| !(0.0..=1.0).contains(&it)) {
            ("failureRate", "must be from 0 to 1")
        } else if self.delay_ms > MAX_DELAY_MS {
            ("delayMs", "must be at most 600000")
        } else if self.next == Some(0) {
            ("next", "must be at least 1")
        } else {
            return Ok(());
        };
        Err(AnswerError::Field(field, rule))
    }

    /// Decides one call, and counts it against `next`.
    pub(super) fn spend(&mut self) -> Fate {
        let failing = match self.failure_rate {
            Some(rate) => fastrand::f64() < rate,
            None => self.status.is_some() || self.body.is_some(),
        };
        let fate = Fate {
            delay: Duration::from_millis(self.delay_ms),
            fails: self.fails,
            failure: failing.then(|| self.failure()),
        };
        match &mut self.next {
            Some(1) => *self = Self::default(),
            Some(left) => *left -= 1,
            None => {}
        }
        fate
    }

    fn failure(&self) -> Response {
        let status = self.status.and_then(|status| StatusCode::from_u16(status).ok());
        let body = self.body.as_deref().unwrap_or(r#"{"error":"this endpoint was set to fail"}"#);
        (status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), body.to_owned()).into_response()
    }
}
