//! Comet delivers overnight. It limits the rate of bookings, and confirms each by a signed webhook.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, post};
use axum::{Json, Router};
use gavotte_calls::{Backoff, Body, Endpoint, Outcome, Provider, Reply, Request, Resilience};
use gavotte_http::{Problem, Valid};
use ring::hmac;
use serde::Deserialize;
use serde_json::json;

use super::shipments::{Address, Shipments};
use super::{
    NO_SUCH_ADDRESS, Shared, Shipment, Stage, Tariff, UNDELIVERABLE, idempotency_key, json_tariff,
};
use crate::Harness;

/// The key of the HMAC-SHA256 in a webhook's `Comet-Signature`.
pub const WEBHOOK_SECRET: &str = "fake-webhook-secret";

/// For this postcode the webhook is delivered, twice, before the call that asks for it is answered.
pub const EARLY_WEBHOOK: &str = "00001";

/// For this postcode the webhook is held up until after the caller has voided the booking.
pub const LATE_WEBHOOK: &str = "00002";

/// For this postcode the webhook is lost.
pub const NO_WEBHOOK: &str = "00003";

const TARIFF: Tariff = Tariff { base_cents: 900, cents_per_kilo: 150, days: 1 };
const BOOKINGS_A_SECOND: u32 = 40;
const USUAL_DELAY: Duration = Duration::from_millis(200);
const LATE_DELAY: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Comet {
    shipments: Shipments,
    /// When the present second began, and its bookings.
    window: Option<(Instant, u32)>,
    callbacks: HashMap<String, Callback>,
    held_up: HashMap<usize, Webhook>,
}

#[derive(Deserialize)]
struct Booking {
    note: String,
    grams: u32,
    destination: Address,
}

#[derive(Deserialize)]
struct Confirmation {
    tracking: String,
    callback: String,
    correlation: String,
}

#[derive(Deserialize)]
struct Acknowledgement {
    result: String,
}

type Callback = Endpoint<String, Acknowledgement>;

#[derive(Clone)]
struct Webhook {
    callback: Callback,
    body: String,
    shipment: usize,
}

pub(super) fn routes(harness: &Harness) -> Router {
    Router::new()
        .route("/tariffs/{country}", harness.endpoint("comet.tariff", json_tariff(TARIFF)))
        .route("/bookings", harness.endpoint("comet.book", post(book)))
        .route("/confirmations", harness.endpoint("comet.confirm", post(confirm)))
        .route("/bookings/{key}", harness.endpoint("comet.void", delete(void)))
        .with_state(Shared::exposed(harness, "comet", |it: &Comet| &it.shipments.all))
}

async fn book(
    State(comet): State<Shared<Comet>>,
    headers: HeaderMap,
    Valid(Booking { note, grams, destination: Address { postcode } }): Valid<Booking>,
) -> Result<Response, Problem> {
    let Comet { shipments, window, .. } = &mut *comet.lock();
    window.take_if(|(began, _)| began.elapsed() >= Duration::from_secs(1));
    let (_, bookings) = window.get_or_insert((Instant::now(), 0));
    *bookings += 1;
    if *bookings > BOOKINGS_A_SECOND {
        return Ok((StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")]).into_response());
    }
    let (reference, grams) = (idempotency_key(&headers)?, Some(grams));
    let new = Shipment { reference, note, postcode, grams, ..Shipment::default() };
    let number = shipments.add_once('C', new);
    Ok((StatusCode::CREATED, Json(live(shipments, Some(number))?.label())).into_response())
}

async fn confirm(
    State(comet): State<Shared<Comet>>,
    Valid(confirmation): Valid<Confirmation>,
) -> Result<StatusCode, Problem> {
    let (webhook, postcode) = comet.lock().decide(confirmation)?;
    match &*postcode {
        NO_WEBHOOK => {}
        LATE_WEBHOOK => drop(comet.lock().held_up.insert(webhook.shipment, webhook)),
        EARLY_WEBHOOK => {
            webhook.clone().deliver(comet.clone(), Duration::ZERO).await;
            webhook.deliver(comet, Duration::ZERO).await;
        }
        _ => drop(tokio::spawn(webhook.deliver(comet, USUAL_DELAY))),
    }
    Ok(StatusCode::ACCEPTED)
}

async fn void(State(comet): State<Shared<Comet>>, Path(key): Path<String>) -> StatusCode {
    let Comet { shipments, held_up, .. } = &mut *comet.lock();
    if let Some(webhook) = held_up.remove(&shipments.void('C', key)) {
        tokio::spawn(webhook.deliver(comet.clone(), LATE_DELAY));
    }
    StatusCode::NO_CONTENT
}

fn live(shipments: &mut Shipments, number: Option<usize>) -> Result<&mut Shipment, Problem> {
    let found = number.and_then(|number| shipments.all.get_mut(number));
    (found.filter(|it| it.stage != Stage::Removed))
        .ok_or_else(|| Problem::new(StatusCode::GONE, "this booking is void, or unknown"))
}

impl Comet {
    /// Confirms or refuses a booking. Returns the webhook that says so, and the postcode.
    fn decide(&mut self, asked: Confirmation) -> Result<(Webhook, String), Problem> {
        let Confirmation { tracking, callback: url, correlation } = asked;
        let callback = self.callbacks.get(&url).cloned().map_or_else(|| callback(&url), Ok)?;
        self.callbacks.insert(url, callback.clone());

        let number = tracking.strip_prefix('C').and_then(|number| number.parse().ok());
        let shipment = live(&mut self.shipments, number)?;
        let body = if shipment.postcode == UNDELIVERABLE {
            json!({ "correlation": correlation, "status": "refused", "reason": NO_SUCH_ADDRESS })
        } else {
            shipment.stage = Stage::Registered;
            json!({ "correlation": correlation, "status": "confirmed" })
        };
        let webhook = Webhook { callback, body: body.to_string(), shipment: number.unwrap_or(0) };
        Ok((webhook, shipment.postcode.clone()))
    }
}

/// Repeats a webhook for about a minute, until it is acknowledged.
fn callback(url: &str) -> Result<Callback, Problem> {
    let backoff = Backoff::attempts(80).waits(Duration::from_millis(100), Duration::from_secs(1));
    let caller =
        Provider::builder("webhook", url).resilience(Resilience::new("webhook").retry(backoff));
    let caller = caller.build().map_err(|error| Problem::field("callback", &error.to_string()))?;
    let key = hmac::Key::new(hmac::HMAC_SHA256, WEBHOOK_SECRET.as_bytes());
    let signed = move |body: &String| {
        Request::post("")
            .header("comet-signature", hex::encode(hmac::sign(&key, body.as_bytes())))
            .body(Body::raw("application/json", body.as_bytes()))
    };
    Ok(caller.endpoint("deliver", signed).idempotent().done("acknowledged", 200, Reply::json))
}

impl Webhook {
    async fn deliver(self, comet: Shared<Comet>, delay: Duration) {
        tokio::time::sleep(delay).await;
        if let Outcome::Done(Acknowledgement { result }) = self.callback.call(&self.body).await {
            comet.lock().shipments.all[self.shipment].webhooks.push(result);
        }
    }
}
