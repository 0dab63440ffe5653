//! The demo without `--check`: a few sagas to read, and then the user's turn.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use gavotte_providers::Answer;
use gavotte_providers::travel::SOLD_OUT;

use super::client::TRIP;
use super::services::PROVIDERS;
use super::system::System;
use super::timeline;

const ORDER: &str = r#"{"sku":"teapot","quantity":2,"country":"PT"}"#;

/// Returns only if something fails.
pub(super) async fn run(system: &System<'_>) -> Result<ExitCode> {
    let first = show(system, "A trip succeeds", ("trip", "trips"), TRIP).await?;

    let sold_out = TRIP.replace("Miradouro", SOLD_OUT);
    show(system, "The hotel is full, so the flight is cancelled", ("trip", "trips"), &sold_out)
        .await?;

    system.set("cars.book", Answer::status(500).for_next(3)).await?;
    let title = "The car rental answers 500, so all is undone, once no call can still be under way";
    show(system, title, ("trip", "trips"), TRIP).await?;

    show(system, "An order, whose steps are local transactions", ("order", "orders"), ORDER)
        .await?;

    say!("\nMonitor:    {}", system.url("monitor", &format!("/api/sagas/trip/{first}")));
    say!("Providers:  {}  (watch their calls, and make them fail)", system.url(PROVIDERS, "/"));
    say!("Orders:     {}", system.url("orders", "/orders"));
    say!("Parcels:    {}", system.url("intake", "/sellers/shop/submissions"));
    say!("Logs:       {}", system.log("*").display());
    say!("\nBook a trip, and put its id in the monitor's URL:");
    let trips = system.url("trips", "/trips");
    say!("  curl --noproxy '*' {trips} -H 'Content-Type: application/json' -d '{TRIP}'");
    say!("\nPress Ctrl-C to stop everything and delete its data.");
    loop {
        system.check_alive()?;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn show(
    system: &System<'_>,
    title: &str,
    (saga, service): (&str, &str),
    body: &str,
) -> Result<String> {
    say!("\n{title}");
    let id = system.begin(service, body).await?;
    say!("{}", timeline::render(&system.closed(saga, &id).await?));
    Ok(id)
}
