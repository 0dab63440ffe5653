//! Sending mail.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use gavotte_http::Valid;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Key, Ledger};

/// A mail that was sent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mail {
    /// The caller's own name for it.
    pub reference: String,
    /// Its subject.
    pub subject: String,
    /// Its text.
    pub text: String,
}

pub(super) async fn send(
    State(ledger): State<Ledger<Mail>>,
    Key(key): Key,
    Valid(mail): Valid<Mail>,
) -> (StatusCode, Json<Value>) {
    ledger.lock().entry(key).or_insert(mail);
    (StatusCode::ACCEPTED, Json(json!({ "accepted": true })))
}
