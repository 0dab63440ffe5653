//! The harness over HTTP.

use std::net::IpAddr;

use axum::extract::{Path, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, put};
use axum::{Json, Router};
use gavotte_http::{Problem, Valid};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, AnswerError, Call, Harness};

impl Harness {
    pub(crate) fn control(&self) -> Router {
        Router::new()
            .route("/control/endpoints", get(endpoints))
            .route("/control/endpoints/{name}", put(set))
            .route("/control/calls", get(calls))
            .route("/control/records/{provider}", get(records))
            .route_layer(middleware::from_fn(refuse_other_sites))
            .with_state(self.clone())
    }
}

async fn endpoints(State(harness): State<Harness>) -> Json<Value> {
    let registry = harness.lock();
    let answers = registry.answers.iter();
    Json(answers.map(|(name, answer)| json!({ "name": name, "answer": answer })).collect())
}

async fn set(
    State(harness): State<Harness>,
    Path(name): Path<String>,
    Valid(answer): Valid<Answer>,
) -> Result<Json<Answer>, Problem> {
    harness.set(&name, answer.clone())?;
    Ok(Json(answer))
}

#[derive(Deserialize)]
struct Since {
    #[serde(default)]
    after: u64,
}

async fn calls(State(harness): State<Harness>, Query(since): Query<Since>) -> Json<Vec<Call>> {
    Json(harness.calls_after(since.after))
}

async fn records(
    State(harness): State<Harness>,
    Path(provider): Path<String>,
) -> Result<Json<Value>, Problem> {
    let unknown = || Problem::new(StatusCode::NOT_FOUND, format!("no provider is {provider:?}"));
    harness.records(&provider).map(Json).ok_or_else(unknown)
}

async fn refuse_other_sites(request: Request, next: Next) -> Result<Response, Problem> {
    if !is_own_site(request.headers()) {
        let remedy = "the control API serves no other site; reach it by IP address or as localhost";
        return Err(Problem::new(StatusCode::FORBIDDEN, remedy));
    }
    Ok(next.run(request).await)
}

/// A page elsewhere shows in `Origin`, or, if it has pointed its own name at us, in `Host`.
fn is_own_site(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let Some(host) = host else { return false };
    let name = host.host().trim_matches(['[', ']']);
    (name == "localhost" || name.parse::<IpAddr>().is_ok())
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

impl From<AnswerError> for Problem {
    fn from(error: AnswerError) -> Self {
        match error {
            AnswerError::NoEndpoint(_) => Self::new(StatusCode::NOT_FOUND, error.to_string()),
            AnswerError::Field(field, rule) => Self::field(field, rule),
        }
    }
}
