//! Booking and cancelling, which the three travel providers do alike.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use gavotte_http::{Problem, Valid};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Key, Ledger};

/// A flight, hotel or car of this name is never available.
pub const SOLD_OUT: &str = "Sold Out";

/// What a provider holds under one idempotency key.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Booking {
    /// The caller's own name for it.
    pub reference: String,
    /// Its code, unless the key was voided before anything was booked under it.
    pub confirmation: Option<String>,
    /// Whether its key is void.
    pub cancelled: bool,
}

#[derive(Deserialize)]
pub(super) struct Order {
    reference: String,
    item: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cancellation {
    reference: String,
    booking_key: String,
}

pub(super) async fn book(
    State(ledger): State<Ledger<Booking>>,
    Key(key): Key,
    Valid(Order { reference, item }): Valid<Order>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let mut records = ledger.lock();
    if !records.contains_key(&key) && item.values().any(|value| value == SOLD_OUT) {
        return Ok((StatusCode::CONFLICT, Json(json!({ "reason": "sold out" }))));
    }
    let code = format!("{}-{:05}", ledger.provider[..1].to_uppercase(), records.len() + 1);
    let new = Booking { reference, confirmation: Some(code), cancelled: false };
    let booking = records.entry(key).or_insert(new);
    if booking.cancelled {
        return Err(Problem::new(StatusCode::GONE, "a cancellation has voided this key"));
    }
    let receipt = json!({ "reference": booking.reference, "confirmation": booking.confirmation });
    Ok((StatusCode::CREATED, Json(receipt)))
}

/// Voids the booking's key, whether or not the booking has arrived.
pub(super) async fn cancel(
    State(ledger): State<Ledger<Booking>>,
    _: Key,
    Valid(Cancellation { reference, booking_key }): Valid<Cancellation>,
) -> Json<Value> {
    let void = Booking { reference, confirmation: None, cancelled: true };
    ledger.lock().entry(booking_key).or_insert(void).cancelled = true;
    Json(json!({ "cancelled": true }))
}
