//! The HTTP API of `trips`.

use anyhow::Result;
use futures_util::future::try_join_all;
use gavotte_providers::Answer;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::evidence::{booked, calls_to, released};
use crate::demo::client::TRIP;
use crate::demo::system::System;

pub(super) async fn idempotency(system: &System<'_>) -> Result<()> {
    const KEY: &str = "one-trip-to-lisbon";
    let post = |body| send(system.post("trips", "/trips", body).header("idempotency-key", KEY));
    let mut answers = try_join_all([TRIP; 3].map(post)).await?;
    answers.sort_by_key(|&(status, _)| status);
    expect!("the answers", answers, [200, 200, 202].map(|status| (status, json!({ "id": KEY }))));

    let (status, refusal) = post(&TRIP.replace("Lisbon", "Porto")).await?;
    expect!("another trip", (status, refusal["field"].as_str()), (422, Some("Idempotency-Key")));
    booked(system, KEY).await.map(drop)
}

pub(super) async fn malformed(system: &System<'_>) -> Result<()> {
    let trips = async || -> Result<i64> {
        let count = sqlx::query_scalar("select count(*) from trips");
        Ok(count.fetch_one(&mut system.database("trips").await?).await?)
    };
    let before = trips().await?;
    for (good, bad, status, field) in [
        ("2027-10-01", "2027-02-30", 422, Some("flight.departureTime")),
        ("2027-10-01", "01-10-27", 422, Some("flight.departureTime")),
        (r#""BA286""#, "286", 422, Some("flight.flightCode")),
        (r#""city":"Lisbon","#, "", 422, Some("hotel.city")),
        ("Miradouro", " ", 422, Some("hotel.hotel")),
        ("Compact", r"Com\u0000pact", 422, Some("carRental.model")),
        (r#""city""#, r#""nights":3,"city""#, 422, Some("hotel.nights")),
        (r#"{"model":"Compact"}"#, r#"["Compact"]"#, 422, Some("carRental")),
        (TRIP, "null", 422, None),
        ("}}", "}", 400, None),
    ] {
        let (found, body) = send(system.post("trips", "/trips", &TRIP.replace(good, bad))).await?;
        expect!(format!("{bad:?} for {good:?}"), (found, body["field"].as_str()), (status, field));
    }
    expect!("rows in trips", trips().await?, before);
    expect!("an unknown trip", send(system.get("trips", "/trips/none/outcome")).await?.0, 404);
    Ok(())
}

pub(super) async fn cancel(system: &System<'_>) -> Result<()> {
    let cancel = |id: &str| send(system.post("trips", &format!("/trips/{id}/cancel"), ""));
    let outcome = |id: &str| send(system.get("trips", &format!("/trips/{id}/outcome")));

    let id = system.begin("trips", TRIP).await?;
    expect!("the outcome", outcome(&id).await?, (200, json!({ "state": "completed" })));
    expect!("a late cancel", cancel(&id).await?.0, 409);
    booked(system, &id).await?;

    // The hotel answers too slowly ever to be booked, and takes each call after it was given up.
    system.set("hotels.book", Answer { delay_ms: 8_000, ..Answer::default() }).await?;
    let id = system.begin("trips", TRIP).await?;
    let flown = async || Ok(calls_to(system, "flights.book", &id).await?.pop());
    system.until("the flight to be booked", flown).await?;
    expect!("a cancel in time", cancel(&id).await?, (200, json!({ "cancelled": true })));
    let cause = "the saga was cancelled: the traveller asked";
    expect!(
        "the outcome",
        outcome(&id).await?.1,
        json!({ "state": "compensated", "cause": cause })
    );
    // If the hotel's step had begun, its call lands now, and must find its key void.
    if !calls_to(system, "hotels.cancel", &id).await?.is_empty() {
        let landed = async || Ok(calls_to(system, "hotels.book", &id).await?.pop());
        system.until("the slow booking to land", landed).await?;
    }
    released(system, &id).await.map(drop)
}

async fn send(request: RequestBuilder) -> Result<(u16, Value)> {
    let response = request.send().await?;
    Ok((response.status().as_u16(), response.json().await?))
}
