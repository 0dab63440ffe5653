//! `trips` keeps the trips, and starts a saga with each.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use chrono::Datelike;
use gavotte::{Cancellation, Error, Sagas, Service};
use gavotte_http::{Exact, Problem, SagaId};
use gavotte_schemas::trip::{self, TripRequested};
use serde_json::{Value, json};
use sqlx::PgPool;

/// Runs the service until it is told to stop.
pub async fn run() -> anyhow::Result<()> {
    let mut service = Service::from_env("trips").await?;
    service.migrate(&sqlx::migrate!("migrations/trips")).await?;
    let trips = Trips { pool: service.pool().clone(), sagas: service.sagas().await? };
    let routes = Router::new()
        .route("/trips", post(request))
        .route("/trips/{id}/outcome", get(outcome))
        .route("/trips/{id}/cancel", post(cancel))
        .with_state(trips);
    Ok(gavotte_http::serve(service, routes).await?)
}

#[derive(Clone)]
struct Trips {
    pool: PgPool,
    sagas: Sagas<trip::Saga>,
}

enum Stored {
    New,
    Repeated,
    Different,
}

impl Trips {
    /// The row and the saga commit together, or neither does. The row decides whether the id is
    /// new, because it outlasts Gavotte's memory of an ended saga.
    async fn store(&self, id: &str, trip: &TripRequested) -> Result<Stored, Error> {
        let (mut tx, request) = (self.pool.begin().await?, sqlx::types::Json(trip));
        let insert = sqlx::query("insert into trips values ($1, $2) on conflict do nothing");
        if insert.bind(id).bind(request).execute(&mut *tx).await?.rows_affected() == 0 {
            let compare = sqlx::query_scalar("select request = $2 from trips where id = $1");
            let same = compare.bind(id).bind(request).fetch_one(&mut *tx).await?;
            return Ok(if same { Stored::Repeated } else { Stored::Different });
        }
        // Held past the commit: dropping it is what wakes the outbox.
        let _saga = self.sagas.start(&mut tx, id, trip).await?;
        tx.commit().await?;
        Ok(Stored::New)
    }
}

async fn request(
    State(trips): State<Trips>,
    SagaId(id): SagaId,
    Exact(trip): Exact<TripRequested>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    check(&trip)?;
    let status = match trips.store(&id, &trip).await? {
        Stored::New => StatusCode::ACCEPTED,
        Stored::Repeated => StatusCode::OK,
        Stored::Different => {
            return Err(Problem::field("Idempotency-Key", "was used for another trip"));
        }
    };
    Ok((status, Json(json!({ "id": id }))))
}

/// What any trip must be. Each provider's own rules are the preconditions of its service.
fn check(TripRequested { flight, hotel, car_rental }: &TripRequested) -> Result<(), Problem> {
    // Otherwise `01-10-27` would pass, as a day in the year 1.
    if !(1000..=9999).contains(&flight.departure_time.year()) {
        return Err(Problem::field("flight.departureTime", "must be a date like 2027-10-01"));
    }
    for (field, text) in [
        ("flight.flightCode", &flight.flight_code),
        ("hotel.city", &hotel.city),
        ("hotel.hotel", &hotel.hotel),
        ("carRental.model", &car_rental.model),
    ] {
        if text.trim().is_empty() || text.chars().count() > 200 || text.contains(char::is_control) {
            return Err(Problem::field(field, "must be one line of 1 to 200 characters"));
        }
    }
    Ok(())
}

/// Answers once the saga has ended.
async fn outcome(
    State(trips): State<Trips>,
    Path(id): Path<String>,
) -> Result<Json<Value>, Problem> {
    Ok(gavotte_http::outcome(trips.sagas.outcome(&id).await?))
}

async fn cancel(
    State(trips): State<Trips>,
    Path(id): Path<String>,
) -> Result<Json<Value>, Problem> {
    match trips.sagas.cancel(&id, "the traveller asked").await? {
        Cancellation::InTime => Ok(Json(json!({ "cancelled": true }))),
        Cancellation::TooLate => {
            Err(Problem::new(StatusCode::CONFLICT, "it is too late: the trip is booked"))
        }
    }
}
