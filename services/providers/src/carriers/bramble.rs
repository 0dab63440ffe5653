//! Bramble is cheapest for heavy parcels. A shipment is opened, filled and closed in three calls,
//! and opening twice makes two. Shipments can be listed and deleted by the caller's reference.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, delete, get, post, put};
use axum::{Json, Router};
use gavotte_http::{Problem, Valid};
use serde::Deserialize;
use serde_json::{Value, json};

use super::shipments::{Address, Label, Shipments};
use super::{NO_SUCH_ADDRESS, Shared, Shipment, Stage, Tariff, UNDELIVERABLE, json_tariff};
use crate::Harness;

const TARIFF: Tariff = Tariff { base_cents: 600, cents_per_kilo: 20, days: 6 };

type Bramble = Shared<Shipments>;

#[derive(Deserialize)]
struct NewDraft {
    reference: String,
    note: String,
    receiver: Address,
}

#[derive(Deserialize)]
struct Contents {
    grams: u32,
}

#[derive(Deserialize)]
struct Filter {
    reference: String,
}

pub(super) fn routes(harness: &Harness) -> Router {
    let endpoint = |name, route| harness.endpoint(&format!("bramble.{name}"), route);
    Router::new()
        .route("/tariffs/{country}", endpoint("tariff", json_tariff(TARIFF)))
        .route("/drafts", endpoint("open", post(open)))
        .route("/drafts/{number}/contents", endpoint("fill", put(fill)))
        .route("/shipments/{number}", endpoint("close", put(close)))
        .route("/shipments", endpoint("list", get(list)))
        .route("/drafts", endpoint("delete_drafts", remove(|stage| stage == Stage::Partial)))
        .route("/shipments", endpoint("delete_all", remove(|_| true)))
        .with_state(Shared::exposed(harness, "bramble", |it: &Shipments| &it.all))
}

async fn open(
    State(bramble): State<Bramble>,
    Valid(NewDraft { reference, note, receiver: Address { postcode } }): Valid<NewDraft>,
) -> (StatusCode, Json<Value>) {
    let draft = Shipment { reference: reference.clone(), note, postcode, ..Shipment::default() };
    let id = bramble.lock().add('B', draft);
    (StatusCode::CREATED, Json(json!({ "id": id, "reference": reference })))
}

async fn fill(
    State(bramble): State<Bramble>,
    Path(number): Path<usize>,
    Valid(Contents { grams }): Valid<Contents>,
) -> Result<StatusCode, Problem> {
    existing(&mut bramble.lock(), number)?.grams = Some(grams);
    Ok(StatusCode::NO_CONTENT)
}

/// Only now does it look at the address, so a refusal leaves a draft.
async fn close(
    State(bramble): State<Bramble>,
    Path(number): Path<usize>,
) -> Result<Response, Problem> {
    let mut shipments = bramble.lock();
    let shipment = existing(&mut shipments, number)?;
    if shipment.grams.is_none() {
        return Err(Problem::new(StatusCode::CONFLICT, "give the draft its contents first"));
    }
    if shipment.postcode == UNDELIVERABLE {
        let refusal = Json(json!({ "reason": NO_SUCH_ADDRESS }));
        return Ok((StatusCode::UNPROCESSABLE_ENTITY, refusal).into_response());
    }
    shipment.stage = Stage::Registered;
    Ok(Json(shipment.label()).into_response())
}

async fn list(State(bramble): State<Bramble>, Query(filter): Query<Filter>) -> Json<Vec<Label>> {
    let shipments = bramble.lock();
    let found = shipments.numbers(&filter.reference).into_iter().map(|it| &shipments.all[it]);
    Json(found.filter(|it| it.stage == Stage::Registered).map(Shipment::label).collect())
}

fn remove(which: fn(Stage) -> bool) -> MethodRouter<Bramble> {
    delete(async move |State(bramble): State<Bramble>, Query(filter): Query<Filter>| {
        let mut shipments = bramble.lock();
        for number in shipments.numbers(&filter.reference) {
            if which(shipments.all[number].stage) {
                shipments.all[number].stage = Stage::Removed;
            }
        }
        StatusCode::NO_CONTENT
    })
}

fn existing(shipments: &mut Shipments, number: usize) -> Result<&mut Shipment, Problem> {
    let found = shipments.all.get_mut(number).filter(|it| it.stage != Stage::Removed);
    found.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such draft"))
}
