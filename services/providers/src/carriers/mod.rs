//! Three carriers with different habits, and the bank that postage is paid through.
//!
//! Every call needs the bearer [`TOKEN`]. A carrier's records are a list of [`Shipment`]s, and the
//! bank's a list of [`Charge`]s.

mod acorn;
mod bramble;
mod comet;
mod postbank;
mod shipments;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::{Path, Request};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use gavotte_http::Problem;
use serde::Serialize;
use serde_json::json;

pub use self::comet::{EARLY_WEBHOOK, LATE_WEBHOOK, NO_WEBHOOK, WEBHOOK_SECRET};
pub use self::postbank::{Charge, OVERDRAWN};
pub use self::shipments::{Shipment, Stage};
use crate::{Harness, TOKEN};

/// The carriers' names, as in paths and records.
pub const CARRIERS: [&str; 3] = ["acorn", "bramble", "comet"];

/// Every carrier refuses a parcel to this postcode, each at its own point.
pub const UNDELIVERABLE: &str = "00000";

/// No carrier has a tariff for this country.
pub const UNSERVED: &str = "AQ";

const NO_SUCH_ADDRESS: &str = "there is no such address";

pub(crate) fn routes(harness: &Harness) -> Router {
    Router::new()
        .nest("/acorn", acorn::routes(harness))
        .nest("/bramble", bramble::routes(harness))
        .nest("/comet", comet::routes(harness))
        .nest("/postbank", postbank::routes(harness))
        .route_layer(middleware::from_fn(authorised))
}

async fn authorised(request: Request, next: Next) -> Result<Response, Problem> {
    let token = request.headers().get(header::AUTHORIZATION);
    if token.is_none_or(|token| *token != format!("Bearer {TOKEN}")) {
        return Err(Problem::new(StatusCode::UNAUTHORIZED, "a valid bearer token is required"));
    }
    Ok(next.run(request).await)
}

fn idempotency_key(headers: &HeaderMap) -> Result<String, Problem> {
    let key = headers.get("idempotency-key").and_then(|key| key.to_str().ok());
    key.map(str::to_owned).ok_or_else(|| Problem::field("Idempotency-Key", "is required"))
}

/// A provider's state. Clones share it.
#[derive(Default)]
struct Shared<T>(Arc<Mutex<T>>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default + Send + 'static> Shared<T> {
    /// Empty state, of which the harness shows the part `records`.
    fn exposed<R: Serialize + 'static>(
        harness: &Harness,
        name: &str,
        records: fn(&T) -> &R,
    ) -> Self {
        let state = Self::default();
        let exposed = state.clone();
        harness.expose(name, move || json!(records(&exposed.lock())));
        state
    }

    fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone, Copy, Serialize)]
struct Tariff {
    base_cents: u32,
    cents_per_kilo: u32,
    days: u32,
}

fn json_tariff<S: Clone + Send + Sync + 'static>(tariff: Tariff) -> MethodRouter<S> {
    get(async move |Path(country): Path<String>| match &*country {
        UNSERVED => StatusCode::NO_CONTENT.into_response(),
        _ => Json(tariff).into_response(),
    })
}
