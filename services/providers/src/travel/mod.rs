//! An airline, a hotel chain, a car rental and a mail service.
//!
//! Every call needs the bearer [`TOKEN`] and an `Idempotency-Key`.

mod bookings;
mod mail;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::routing::post;
use gavotte_http::Problem;
use serde::Serialize;
use serde_json::json;

pub use self::bookings::{Booking, SOLD_OUT};
pub use self::mail::Mail;
use crate::{Harness, TOKEN};

pub(crate) fn routes(harness: &Harness) -> Router {
    let mut routes = Router::new();
    for name in ["flights", "hotels", "cars"] {
        let book = harness.endpoint(&format!("{name}.book"), post(bookings::book));
        let cancel = harness.endpoint(&format!("{name}.cancel"), post(bookings::cancel));
        let provider = Router::new().route("/bookings", book).route("/cancellations", cancel);
        routes = routes.nest(&format!("/{name}"), provider.with_state(Ledger::new(harness, name)));
    }
    let send = harness.endpoint("mail.send", post(mail::send));
    routes.route("/mail/messages", send.with_state(Ledger::new(harness, "mail")))
}

/// A provider's records, by idempotency key.
#[derive(Clone)]
struct Ledger<T> {
    provider: &'static str,
    records: Arc<Mutex<BTreeMap<String, T>>>,
}

impl<T: Clone + Send + Serialize + 'static> Ledger<T> {
    fn new(harness: &Harness, provider: &'static str) -> Self {
        let ledger = Self { provider, records: Arc::default() };
        let exposed = ledger.clone();
        harness.expose(provider, move || json!(*exposed.lock()));
        ledger
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, T>> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The idempotency key of an authorised call.
struct Key(String);

impl<S: Sync> FromRequestParts<S> for Key {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let text = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        let token = text(header::AUTHORIZATION.as_str()).and_then(|it| it.strip_prefix("Bearer "));
        if token != Some(TOKEN) {
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "a valid bearer token is required"));
        }
        let key = text("idempotency-key").filter(|key| !key.is_empty());
        key.map(|key| Self(key.to_owned()))
            .ok_or_else(|| Problem::field("Idempotency-Key", "is required"))
    }
}
