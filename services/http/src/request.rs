//! Reading a request's body and its idempotency key.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::Problem;

/// A JSON body, of at most 2 MiB. A refusal names the field at fault.
#[derive(Debug)]
pub struct Valid<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Valid<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let body = Bytes::from_request(request, state).await;
        let body = body.map_err(|refusal| match refusal.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Problem::new(status, "the body is over the limit of 2 MiB; send less at a time")
            }
            status => Problem::new(status, refusal.body_text()),
        })?;
        let mut json = serde_json::Deserializer::from_slice(
            body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body),
        );
        let not_json = |error: &serde_json::Error| {
            Problem::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {error}"))
        };
        let value =
            serde_path_to_error::deserialize(&mut json).map_err(|error| match error.inner() {
                cause if cause.is_data() => {
                    Problem::field(&field_at_fault(error.path(), cause), &cause.to_string())
                }
                cause => not_json(cause),
            })?;
        json.end().map_err(|error| not_json(&error))?;
        Ok(Self(value))
    }
}

/// serde reports a missing field at the object that lacks it.
fn field_at_fault(path: &serde_path_to_error::Path, cause: &serde_json::Error) -> String {
    let cause = cause.to_string();
    let missing = cause.strip_prefix("missing field `").and_then(|rest| rest.split('`').next());
    match (missing, path.iter().next()) {
        (Some(field), Some(_)) => format!("{path}.{field}"),
        (Some(field), None) => field.to_owned(),
        (None, _) => path.to_string(),
    }
}

/// The id for a new saga: the request's `Idempotency-Key`, or else a new UUID.
#[derive(Debug)]
pub struct SagaId(pub String);

impl<S: Sync> FromRequestParts<S> for SagaId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let Some(key) = parts.headers.get("idempotency-key") else {
            return Ok(Self(uuid::Uuid::now_v7().to_string()));
        };
        match str::from_utf8(key.as_bytes()) {
            Ok(key) if (1..=gavotte::MAX_ID_BYTES).contains(&key.len()) => Ok(Self(key.to_owned())),
            _ => Err(Problem::field("Idempotency-Key", "must be 1 to 255 bytes of UTF-8")),
        }
    }
}
