//! The bank charges sellers' accounts. It forgets an idempotency key after a day.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use gavotte_http::{Problem, Valid};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Shared, idempotency_key};
use crate::Harness;

/// The bank declines every charge to this account.
pub const OVERDRAWN: &str = "overdrawn";

const KEY_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// One charge that was made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Charge {
    /// Who paid.
    pub account: String,
    /// The caller's text for the statement.
    pub note: String,
    /// How much.
    pub cents: i64,
}

#[derive(Default)]
struct Bank {
    charges: Vec<Charge>,
    /// When each key was first seen, and its charge's place in the list.
    keys: HashMap<String, (Instant, usize)>,
}

pub(super) fn routes(harness: &Harness) -> Router {
    Router::new()
        .route("/charges", harness.endpoint("postbank.charge", post(charge)))
        .with_state(Shared::exposed(harness, "postbank", |bank: &Bank| &bank.charges))
}

async fn charge(
    State(bank): State<Shared<Bank>>,
    headers: HeaderMap,
    Valid(charge): Valid<Charge>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let key = idempotency_key(&headers)?;
    if charge.account == OVERDRAWN {
        let refusal = json!({ "reason": "the account is overdrawn" });
        return Ok((StatusCode::PAYMENT_REQUIRED, Json(refusal)));
    }
    let Bank { charges, keys } = &mut *bank.lock();
    if keys.get(&key).is_none_or(|(seen, _)| seen.elapsed() > KEY_LIFETIME) {
        keys.insert(key.clone(), (Instant::now(), charges.len()));
        charges.push(charge);
    }
    let (_, number) = keys[&key];
    let receipt = json!({ "receipt": format!("R{number:08}"), "cents": charges[number].cents });
    Ok((StatusCode::CREATED, Json(receipt)))
}
