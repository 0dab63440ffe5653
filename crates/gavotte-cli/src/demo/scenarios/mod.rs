//! `gavotte demo --check`.
//!
//! A scenario passes on the providers' and the databases' own records, not on what a saga says of
//! itself. They run in turn, and each begins with every service up and every endpoint behaving.

/// Like `assert_eq!`, but it fails the scenario.
macro_rules! expect {
    ($what:expr, $found:expr, $expected:expr) => {{
        let (found, expected) = (&$found, &$expected);
        anyhow::ensure!(*found == *expected, "{}: expected {expected:?}, found {found:?}", $what);
    }};
}

mod api;
mod calls;
mod evidence;
mod orders;
mod parcels;
mod trips;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::services::SERVICES;
use super::system::System;

type Scenario = for<'a> fn(&'a System<'a>) -> LocalBoxFuture<'a, Result<()>>;

macro_rules! scenarios {
    ($($name:literal => $run:path,)*) => { &[$(($name, |system| Box::pin($run(system)))),*] };
}

const SCENARIOS: &[(&str, Scenario)] = scenarios![
    "a trip succeeds" => trips::succeeds,
    "booking the car answers 500: all is cancelled in reverse order" => trips::car_fails,
    "cancelling the car fails too: it is retried with growing pauses" => trips::cancel_fails,
    "hotels is down: the flight is released without it" => trips::hotels_is_down,
    "a lost reply books nothing twice" => calls::lost_reply,
    "a precondition stops a call" => calls::precondition,
    "an unexpected response is captured and redacted" => calls::unexpected_response,
    "a breaker opens and closes" => calls::breaker,
    "a repeated request starts one trip" => api::idempotency,
    "a malformed request is refused by its field" => api::malformed,
    "a trip is cancelled in time, and another too late" => api::cancel,
    "an order ships, and one that cannot is refunded" => orders::ships_or_refunds,
    "a carrier's webhook comes early, and twice" => parcels::early_webhook,
    "a carrier's webhook comes too late, and another never" => parcels::late_and_lost_webhooks,
];

pub(super) async fn run(system: &System<'_>) -> ExitCode {
    let mut failed = 0;
    for (name, scenario) in SCENARIOS {
        let began = Instant::now();
        let result = async {
            SERVICES.iter().try_for_each(|service| system.revive(service.name))?;
            system.reset_answers().await?;
            scenario(system).await
        };
        match result.await {
            Ok(()) => say!("ok      {name} ({:.1}s)", began.elapsed().as_secs_f64()),
            Err(error) => {
                failed += 1;
                say!("FAILED  {name}\n        {error:#}");
            }
        }
    }
    say!("{} passed, {failed} failed", SCENARIOS.len() - failed);
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
