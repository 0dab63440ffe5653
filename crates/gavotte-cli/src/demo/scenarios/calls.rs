//! What guards a step against its provider.

use anyhow::{Context, Result, ensure};
use gavotte::monitor::SagaView;
use gavotte_providers::{Answer, Fails, TOKEN};
use gavotte_trip::provider::{BREAKER_FAILURES, BREAKER_PAUSE};
use serde_json::json;

use super::evidence::{booked, calls_to, pauses, released, statuses};
use crate::demo::client::TRIP;
use crate::demo::system::System;

pub(super) async fn lost_reply(system: &System<'_>) -> Result<()> {
    let lost = Answer { fails: Fails::After, ..Answer::status(502).for_next(1) };
    system.set("hotels.book", lost).await?;
    let id = system.begin("trips", TRIP).await?;
    booked(system, &id).await?;
    expect!("the answers", statuses(&calls_to(system, "hotels.book", &id).await?), [502, 201]);
    Ok(())
}

pub(super) async fn precondition(system: &System<'_>) -> Result<()> {
    let id = system.begin("trips", &TRIP.replace("BA286", "the early one")).await?;
    let cause = released(system, &id).await?.cause.unwrap_or_default();
    ensure!(cause.contains("flightCode must be like BA286"), "the cause is {cause:?}");
    let called: Vec<_> = system.calls(&id).await?.into_iter().map(|call| call.endpoint).collect();
    expect!("the calls", called, ["mail.send"]);
    Ok(())
}

pub(super) async fn unexpected_response(system: &System<'_>) -> Result<()> {
    const CARD: &str = "4111111111111111";
    let body = json!({ "note": "under review", "card": CARD, "echo": TOKEN }).to_string();
    system
        .set("hotels.book", Answer { body: Some(body), ..Answer::status(200).for_next(1) })
        .await?;
    let id = system.begin("trips", TRIP).await?;
    booked(system, &id).await?;
    expect!("the answers", statuses(&calls_to(system, "hotels.book", &id).await?), [200, 201]);

    let capture = |saga: &SagaView| saga.attempts.iter().find_map(|it| it.capture.clone());
    let saga = system.saga_when(("trip", &id), "a capture", |it| capture(it).is_some()).await?;
    let capture = capture(&saga).context("the history has no capture")?;
    expect!("the capture's case", capture.case, "unexpected");
    ensure!(capture.request.content.body.contains("Miradouro"), "the request was not captured");
    let response = capture.response.context("the response was not captured")?.content.body;
    let redacted = json!({ "note": "under review", "card": "[redacted]", "echo": "[redacted]" });
    expect!("the captured response", response, redacted.to_string());
    let visible = serde_json::to_string(&saga)? + &system.log_tail("hotels");
    ensure!(!visible.contains(TOKEN) && !visible.contains(CARD), "a secret leaked: {visible}");
    Ok(())
}

pub(super) async fn breaker(system: &System<'_>) -> Result<()> {
    // Three trips spend their three attempts each, and the first attempt of a fourth opens it.
    system.set("flights.book", Answer::status(429).for_next(BREAKER_FAILURES)).await?;
    let mut refused = Vec::new();
    for _ in 0..3 {
        refused.push(system.begin("trips", TRIP).await?);
    }
    for id in refused {
        released(system, &id).await?;
        expect!("the answers", statuses(&calls_to(system, "flights.book", &id).await?), [429; 3]);
    }

    let id = system.begin("trips", TRIP).await?;
    booked(system, &id).await?;
    let calls = calls_to(system, "flights.book", &id).await?;
    expect!("the answers around the open breaker", statuses(&calls), [429, 201]);
    let pause = pauses(&calls)[0];
    ensure!(pause >= BREAKER_PAUSE, "the airline was left alone for only {pause:?}");
    let log = system.log_tail("flights");
    let (_, since) = log.rsplit_once("breaker opened").context("flights logged no open breaker")?;
    ensure!(since.contains("breaker closed"), "flights did not log that its breaker closed");
    Ok(())
}
