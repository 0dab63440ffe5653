//! The sellers' HTTP API. It believes the seller in the path, so it belongs behind a gateway that
//! checks it.

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use gavotte::Cancellation;
use gavotte_calls::Refined;
use gavotte_calls::refine::Between;
use gavotte_http::{Problem, Valid};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::entry;
use super::store::{Parcels, Status};
use crate::contracts::Code;

const MOST_PARCELS: i32 = 5000;
const USUAL_PAGE: i32 = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a list `parcels`")]
struct Submission {
    parcels: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Paging {
    from: Option<Refined<i32, Between<0, { MOST_PARCELS as i64 }>>>,
    limit: Option<Refined<i32, Between<1, { MOST_PARCELS as i64 }>>>,
}

#[derive(Serialize)]
struct Page {
    submission: Uuid,
    parcels: Vec<Status>,
    /// The `from` of the next page, if there is one.
    next: Option<i32>,
}

pub(super) fn routes(parcels: Parcels) -> Router {
    Router::new()
        .route("/sellers/{seller}/submissions", post(submit))
        .route("/sellers/{seller}/submissions/{submission}", get(statuses))
        .route("/sellers/{seller}/parcels/{reference}", delete(cancel))
        .with_state(parcels)
}

async fn submit(
    State(parcels): State<Parcels>,
    path: Result<Path<Code>, PathRejection>,
    Valid(Submission { parcels: elements }): Valid<Submission>,
) -> Result<(StatusCode, Json<Page>), Problem> {
    let Path(seller) = path.map_err(bad_url)?;
    if !(1..=MOST_PARCELS as usize).contains(&elements.len()) {
        let rule = format!("must have 1 to {MOST_PARCELS} elements; split a larger submission");
        return Err(Problem::field("parcels", &rule));
    }
    // Checking thousands of parcels takes long enough to hold up the service's other work.
    let owner = seller.clone();
    let entries = tokio::task::spawn_blocking(move || entry::read_all(&owner, elements)).await;
    let entries = entries.map_err(|_| gavotte::Error::Stopped)?;
    let submission = parcels.submit(&seller, &entries).await?;
    Ok((StatusCode::ACCEPTED, page(&parcels, &seller, submission, (0, MOST_PARCELS)).await?))
}

async fn statuses(
    State(parcels): State<Parcels>,
    path: Result<Path<(Code, Uuid)>, PathRejection>,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Json<Page>, Problem> {
    let (Path((seller, submission)), Query(paging)) =
        (path.map_err(bad_url)?, paging.map_err(bad_url)?);
    let range = (paging.from.map_or(0, |it| *it), paging.limit.map_or(USUAL_PAGE, |it| *it));
    page(&parcels, &seller, submission, range).await
}

async fn page(
    parcels: &Parcels,
    seller: &str,
    submission: Uuid,
    (from, limit): (i32, i32),
) -> Result<Json<Page>, Problem> {
    // One more than asked for tells whether there is a next page.
    let mut parcels = parcels.statuses(seller, submission, (from, limit + 1)).await?;
    if parcels.is_empty() {
        let error =
            format!("this seller has no such submission, or it ends before position {from}");
        return Err(Problem::new(StatusCode::NOT_FOUND, error));
    }
    let next = parcels.pop_if(|last| last.position == from + limit).map(|next| next.position);
    Ok(Json(Page { submission, parcels, next }))
}

async fn cancel(
    State(parcels): State<Parcels>,
    path: Result<Path<(Code, Code)>, PathRejection>,
) -> Result<StatusCode, Problem> {
    let Path((seller, reference)) = path.map_err(bad_url)?;
    match parcels.cancel(&seller, &reference).await? {
        Cancellation::InTime => Ok(StatusCode::ACCEPTED),
        Cancellation::TooLate => {
            Err(Problem::new(StatusCode::CONFLICT, "the postage is paid, so it is too late"))
        }
    }
}

fn bad_url(rejection: impl ToString) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, rejection.to_string())
}
