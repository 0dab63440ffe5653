//! The parcels example: the carrier that confirms by webhook.

use anyhow::{Context, Result};
use gavotte::monitor::State;
use gavotte_providers::carriers::{
    Charge, EARLY_WEBHOOK, LATE_WEBHOOK, NO_WEBHOOK, Shipment, Stage,
};
use serde_json::{Value, json};

use crate::demo::client::json;
use crate::demo::system::System;

pub(super) async fn early_webhook(system: &System<'_>) -> Result<()> {
    send(system, EARLY_WEBHOOK, State::Completed, &["accepted", "repeated"]).await
}

/// Both wait out the step's deadline, so they do it together.
pub(super) async fn late_and_lost_webhooks(system: &System<'_>) -> Result<()> {
    let late = send(system, LATE_WEBHOOK, State::Compensated, &["too_late"]);
    let lost = send(system, NO_WEBHOOK, State::Compensated, &[]);
    tokio::try_join!(late, lost).map(drop)
}

/// Sends a parcel overnight, which only Comet offers. The postcode decides when its webhook comes.
async fn send(system: &System<'_>, postcode: &str, state: State, acks: &[&str]) -> Result<()> {
    let to = json!({
        "name": "Depot", "street": "Rua Nova 1", "city": "Lisbon", "postcode": postcode, "country": "PT",
    });
    let parcel = json!({ "reference": postcode, "grams": 500, "within_days": 1, "to": to });
    let submission = json!({ "parcels": [parcel] }).to_string();
    json::<Value>(system.post("intake", "/sellers/demo/submissions", &submission)).await?;
    let id = format!("demo:{postcode}");
    expect!(format!("the state of {id}"), system.closed("parcel", &id).await?.state, state);

    let bookings = system.until("Comet's webhooks to be acknowledged", async || {
        let mut bookings: Vec<Shipment> = system.records("comet").await?;
        bookings.retain(|booking| booking.note == id);
        Ok(bookings.iter().all(|it| it.webhooks.len() >= acks.len()).then_some(bookings))
    });
    let [booking] = <[_; 1]>::try_from(bookings.await?).ok().context("not one booking at Comet")?;
    expect!("the answers to the webhooks", booking.webhooks, acks);

    let (stage, status, tracking, payments) = match state {
        State::Completed => (Stage::Registered, "registered", Some(booking.tracking), 1),
        _ => (Stage::Removed, "failed", None, 0),
    };
    expect!("the booking at Comet", booking.stage, stage);
    let charges: Vec<Charge> = system.records("postbank").await?;
    expect!("charges at the bank", charges.iter().filter(|it| it.note == id).count(), payments);
    let rows = sqlx::query("select from payments where parcel = $1").bind(&id);
    let rows = rows.fetch_all(&mut system.database("postage").await?).await?;
    expect!("rows in postage", rows.len(), payments);
    let told = "select status, details->>'tracking' from parcels where id = $1";
    let told = sqlx::query_as::<_, (String, Option<String>)>(told).bind(&id);
    let told = told.fetch_one(&mut system.database("intake").await?).await?;
    expect!("the parcel in intake", told, (status.to_owned(), tracking));
    Ok(())
}
