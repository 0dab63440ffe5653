//! What the providers and the databases hold of one trip.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use gavotte::monitor::{SagaView, State};
use gavotte_providers::Call;
use gavotte_providers::travel::{Booking, Mail};

use crate::demo::system::System;

/// Each is the name of a service, and of its provider.
const AGENTS: [&str; 3] = ["flights", "hotels", "cars"];

/// Waits for a trip to complete. Each provider must then hold one booking, which its service's
/// database and the one mail must name.
pub(super) async fn booked(system: &System<'_>, id: &str) -> Result<SagaView> {
    let (saga, mail) = ended(system, id, State::Completed).await?;
    expect!("the mail's subject", mail.subject, "Your trip to Lisbon is booked");
    for agent in AGENTS {
        let held = held_at_provider(system, agent, id).await?;
        expect!(format!("bookings at the provider of {agent}"), held.len(), 1);
        expect!(format!("bookings in {agent}"), held_in_database(system, agent, id).await?, held);
        ensure!(mail.text.contains(&held[0]), "the mail lacks {}: {:?}", held[0], mail.text);
    }
    Ok(saga)
}

/// Waits for a trip to be compensated. Nothing may then be held anywhere, and the one mail must
/// be the apology.
pub(super) async fn released(system: &System<'_>, id: &str) -> Result<SagaView> {
    let (saga, mail) = ended(system, id, State::Compensated).await?;
    expect!("the mail's subject", mail.subject, "Your trip to Lisbon is not booked");
    for agent in AGENTS {
        let held = held_at_provider(system, agent, id).await?;
        ensure!(held.is_empty(), "the provider of {agent} still holds {held:?}");
        let held = held_in_database(system, agent, id).await?;
        ensure!(held.is_empty(), "the database of {agent} still holds {held:?}");
    }
    Ok(saga)
}

async fn ended(system: &System<'_>, id: &str, state: State) -> Result<(SagaView, Mail)> {
    let saga = system.closed("trip", id).await?;
    let timeline = crate::demo::timeline::render(&saga);
    ensure!(saga.state == state, "the trip should be {state:?}:\n{timeline}");
    let rows = sqlx::query_scalar::<_, i64>("select count(*) from trips where id = $1").bind(id);
    expect!("rows in trips", rows.fetch_one(&mut system.database("trips").await?).await?, 1);
    let mails: BTreeMap<String, Mail> = system.records("mail").await?;
    let mut mails: Vec<Mail> = mails.into_values().filter(|mail| mail.reference == id).collect();
    expect!("mails sent", mails.len(), 1);
    Ok((saga, mails.remove(0)))
}

/// The confirmations of the bookings that stand.
pub(super) async fn held_at_provider(
    system: &System<'_>,
    provider: &str,
    id: &str,
) -> Result<Vec<String>> {
    let bookings: BTreeMap<String, Booking> = system.records(provider).await?;
    let standing = bookings.into_values().filter(|it| it.reference == id && !it.cancelled);
    Ok(standing.filter_map(|booking| booking.confirmation).collect())
}

async fn held_in_database(system: &System<'_>, service: &str, id: &str) -> Result<Vec<String>> {
    let held = "select confirmation from bookings where trip = $1 and not cancelled";
    Ok(sqlx::query_scalar(held).bind(id).fetch_all(&mut system.database(service).await?).await?)
}

/// A trip's calls to the endpoints whose names end in `endpoint`.
pub(super) async fn calls_to(system: &System<'_>, endpoint: &str, id: &str) -> Result<Vec<Call>> {
    let mut calls = system.calls(id).await?;
    calls.retain(|call| call.endpoint.ends_with(endpoint));
    Ok(calls)
}

pub(super) fn statuses(calls: &[Call]) -> Vec<u16> {
    calls.iter().map(|call| call.status).collect()
}

/// The time from each call's arrival to the next one's.
pub(super) fn pauses(calls: &[Call]) -> Vec<Duration> {
    calls.windows(2).map(|pair| (pair[1].at - pair[0].at).to_std().unwrap_or_default()).collect()
}
