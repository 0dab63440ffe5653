//! A refusal, as a status and a JSON body.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use gavotte::Error;
use serde_json::json;

/// A response of the form `{"error": "…", "field": "…"}`.
#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    error: String,
    field: Option<String>,
}

impl Problem {
    /// A refusal that no one field is to blame for.
    pub fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self { status, error: error.into(), field: None }
    }

    /// A 422 for the field at this path.
    pub fn field(field: &str, fault: &str) -> Self {
        Self {
            field: Some(field.to_owned()),
            ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, format!("`{field}`: {fault}"))
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Id(_) => StatusCode::BAD_REQUEST,
            Error::Event(_) | Error::TooManyItems { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Error::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Error::UnknownSaga { .. } => StatusCode::NOT_FOUND,
            Error::Behind(_) | Error::Stopped => StatusCode::SERVICE_UNAVAILABLE,
            // The cause is the operator's business, not the caller's.
            _ => {
                tracing::error!(%error, "a request failed");
                return Self::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the service cannot do this now; repeat the request",
                );
            }
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": self.error, "field": self.field }))).into_response()
    }
}
