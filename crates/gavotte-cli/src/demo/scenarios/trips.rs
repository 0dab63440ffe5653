//! A trip, and the ways in which it is undone.

use std::time::Duration;

use anyhow::{Result, ensure};
use gavotte::monitor::{RecordKind, SagaView};
use gavotte_providers::{Answer, Fails};

use super::evidence::{booked, calls_to, held_at_provider, pauses, released, statuses};
use crate::demo::client::TRIP;
use crate::demo::system::System;

pub(super) async fn succeeds(system: &System<'_>) -> Result<()> {
    let id = system.begin("trips", TRIP).await?;
    booked(system, &id).await?;
    let order = ["flights.book", "hotels.book", "cars.book", "mail.send"];
    expect!("the calls", successes(system, "", &id).await?, order);
    Ok(())
}

pub(super) async fn car_fails(system: &System<'_>) -> Result<()> {
    // The worse kind of 500: the car is booked all the same.
    system.set("cars.book", Answer { fails: Fails::After, ..Answer::status(500) }).await?;
    let id = system.begin("trips", TRIP).await?;
    cancelled_in_reverse(system, &id).await
}

pub(super) async fn cancel_fails(system: &System<'_>) -> Result<()> {
    system.set("cars.book", Answer::status(500)).await?;
    system.set("cars.cancel", Answer::status(500).for_next(5)).await?;
    let id = system.begin("trips", TRIP).await?;
    cancelled_in_reverse(system, &id).await?;

    let cancels = calls_to(system, "cars.cancel", &id).await?;
    expect!("the car's cancels", statuses(&cancels), [500, 500, 500, 500, 500, 200]);
    // Pauses double from 200 ms, less up to a quarter of jitter. A busy machine stretches any one
    // of them, so each is held to its own minimum and not to its neighbour.
    let pauses = pauses(&cancels);
    let minimums = (0..).map(|doublings| Duration::from_millis(145 << doublings));
    let doubled = pauses.iter().zip(minimums).all(|(pause, minimum)| *pause >= minimum);
    ensure!(doubled && pauses.first() < pauses.last(), "the pauses do not grow: {pauses:?}");
    Ok(())
}

pub(super) async fn hotels_is_down(system: &System<'_>) -> Result<()> {
    system.kill("hotels");
    let id = system.begin("trips", TRIP).await?;
    let has = |saga: &SagaView, kind, step| {
        saga.timeline.iter().any(|it| it.kind == kind && it.step.as_deref() == Some(step))
    };
    let undone = |saga: &SagaView| has(saga, RecordKind::Undone, "book_flight");
    let saga = system.saga_when(("trip", &id), "the flight to be released", undone).await?;
    ensure!(has(&saga, RecordKind::Timeout, "book_hotel"), "the hotel's step did not time out");
    expect!("the airline's bookings", successes(system, ".book", &id).await?, ["flights.book"]);
    expect!("flights held", held_at_provider(system, "flights", &id).await?.len(), 0);

    system.revive("hotels")?;
    released(system, &id).await?;
    expect!("calls to book a room", calls_to(system, "hotels.book", &id).await?.len(), 0);
    Ok(())
}

async fn cancelled_in_reverse(system: &System<'_>, id: &str) -> Result<()> {
    released(system, id).await?;
    let cancels = calls_to(system, ".cancel", id).await?;
    let mut order: Vec<&str> = cancels.iter().map(|call| call.endpoint.as_str()).collect();
    order.dedup();
    expect!("the cancels", order, ["cars.cancel", "hotels.cancel", "flights.cancel"]);
    Ok(())
}

/// The endpoints that answered with success, in order. One that was asked again counts once.
async fn successes(system: &System<'_>, endpoint: &str, id: &str) -> Result<Vec<String>> {
    let calls = calls_to(system, endpoint, id).await?.into_iter();
    let mut endpoints: Vec<_> = calls.filter(|call| call.ok).map(|call| call.endpoint).collect();
    endpoints.dedup();
    Ok(endpoints)
}
