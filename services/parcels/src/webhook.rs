//! Where Comet says whether it will carry a booking. It repeats a webhook until it gets a 2xx.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use gavotte::{Completion, Completions};
use gavotte_http::Problem;
use gavotte_schemas::parcel::{ConfirmParcel, ParcelConfirmed, ParcelRefused};
use ring::hmac;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Notice {
    Confirmed { correlation: String },
    Refused { correlation: String, reason: String },
}

pub(crate) fn routes(completions: Completions, secret: &str) -> Router {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    Router::new().route("/webhooks/comet", post(receive)).with_state((completions, key))
}

async fn receive(
    State((completions, key)): State<(Completions, hmac::Key)>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    // A replay needs no guard of its own, since a step takes only its first completion.
    let signature = headers.get("comet-signature").and_then(|text| hex::decode(text).ok());
    if signature.is_none_or(|signature| hmac::verify(&key, &body, &signature).is_err()) {
        let error = "`Comet-Signature` must be the body's HMAC-SHA256, in hexadecimal";
        return Err(Problem::new(StatusCode::UNAUTHORIZED, error));
    }
    let notice = serde_json::from_slice(&body).map_err(|error| {
        Problem::new(StatusCode::BAD_REQUEST, format!("the body is not a notice: {error}"))
    })?;
    let (step_key, answer) = match notice {
        Notice::Confirmed { correlation } => (correlation, Ok(Some(ParcelConfirmed {}))),
        Notice::Refused { correlation, reason } => (correlation, Err(ParcelRefused { reason })),
    };
    let result = match completions.complete::<ConfirmParcel>(&step_key, answer).await? {
        // Also when the webhook overtakes the reply to the call that asked for it.
        Completion::Accepted => "accepted",
        Completion::Repeated => "repeated",
        // The saga gave up, and its undo voids the booking. Another delivery would not help.
        Completion::TooLate => {
            tracing::info!(step_key, "a confirmation came after its step had ended");
            "too_late"
        }
        Completion::UnknownKey => {
            let error = "no confirmation was asked for under this `correlation`";
            return Err(Problem::new(StatusCode::NOT_FOUND, error));
        }
    };
    Ok(Json(json!({ "result": result })))
}
