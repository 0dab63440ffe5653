//! Acorn is cheapest for light parcels. It speaks XML, and answers 200 whatever happened.

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::shipments::{Address, Shipments};
use super::{NO_SUCH_ADDRESS, Shared, Shipment, Stage, Tariff, UNDELIVERABLE, UNSERVED};
use crate::Harness;

const TARIFF: Tariff = Tariff { base_cents: 300, cents_per_kilo: 100, days: 5 };

/// It is too busy for one registration in so many.
const BUSY_EVERY: u64 = 13;

#[derive(Default)]
struct Acorn {
    shipments: Shipments,
    calls: u64,
}

#[derive(Deserialize)]
struct Consignment {
    reference: String,
    note: String,
    grams: u32,
    consignee: Address,
}

#[derive(Deserialize)]
struct Void {
    reference: String,
}

#[derive(Serialize)]
struct Fault {
    code: &'static str,
    message: &'static str,
}

pub(super) fn routes(harness: &Harness) -> Router {
    Router::new()
        .route("/tariffs/{country}", harness.endpoint("acorn.tariff", get(tariff)))
        .route("/consignments", harness.endpoint("acorn.register", post(register)))
        .route("/voids", harness.endpoint("acorn.void", post(void)))
        .with_state(Shared::exposed(harness, "acorn", |it: &Acorn| &it.shipments.all))
}

async fn tariff(Path(country): Path<String>) -> Result<Response, Fault> {
    if country == UNSERVED {
        return Err(Fault { code: "NOT_SERVED", message: "we do not go there" });
    }
    Ok(write("Tariff", &TARIFF))
}

async fn register(State(acorn): State<Shared<Acorn>>, body: String) -> Result<Response, Fault> {
    let Consignment { reference, note, grams, consignee: Address { postcode } } = read(&body)?;
    let Acorn { shipments, calls } = &mut *acorn.lock();
    *calls += 1;
    if calls.is_multiple_of(BUSY_EVERY) {
        return Err(Fault { code: "BUSY", message: "nothing was done; try again" });
    }
    if postcode == UNDELIVERABLE {
        return Err(Fault { code: "BAD_ADDRESS", message: NO_SUCH_ADDRESS });
    }
    let (grams, stage) = (Some(grams), Stage::Registered);
    let new = Shipment { reference, note, postcode, grams, stage, ..Shipment::default() };
    let number = shipments.add_once('A', new);
    match &shipments.all[number] {
        Shipment { stage: Stage::Removed, .. } => {
            Err(Fault { code: "VOIDED", message: "this reference is void" })
        }
        shipment => Ok(write("Registered", &shipment.label())),
    }
}

async fn void(State(acorn): State<Shared<Acorn>>, body: String) -> Result<Response, Fault> {
    acorn.lock().shipments.void('A', read::<Void>(&body)?.reference);
    Ok(write("Voided", &()))
}

fn read<T: DeserializeOwned>(body: &str) -> Result<T, Fault> {
    let malformed = Fault { code: "MALFORMED", message: "the body is not the expected XML" };
    quick_xml::de::from_str(body).map_err(|_| malformed)
}

fn write(root: &str, value: &impl Serialize) -> Response {
    let xml = quick_xml::se::to_string_with_root(root, value).unwrap_or_default();
    ([(header::CONTENT_TYPE, "application/xml")], xml).into_response()
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        write("Error", &self)
    }
}
