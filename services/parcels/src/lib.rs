//! The parcels example: quote a tariff, choose a route, register the parcel, pay.
//!
//! Four services, each with its own database, run one saga for each parcel against three carriers
//! and a bank that fail, lose replies and answer late. `docs/parcels.md` describes it.

mod carriers;
mod contracts;
mod dispatch;
mod intake;
mod postage;
mod providers;
mod routing;
mod webhook;

use axum::Router;
use gavotte::Service;

use self::providers::Providers;

const SERVICES: [&str; 4] = ["intake", "routing", "dispatch", "postage"];

/// Runs `intake`, `routing`, `dispatch` or `postage` until it is told to stop.
pub async fn run(name: &str) -> anyhow::Result<()> {
    let mut service = Service::from_env(name).await?;
    let routes = match name {
        "intake" => intake::join(&mut service).await?,
        "dispatch" => dispatch::join(&mut service, &Providers::from_env()?).await?,
        "routing" => {
            routing::join(&mut service, &Providers::from_env()?).await?;
            Router::new()
        }
        "postage" => {
            postage::join(&mut service, &Providers::from_env()?).await?;
            Router::new()
        }
        other => {
            anyhow::bail!("the parcels example has no service `{other}`; use one of {SERVICES:?}")
        }
    };
    Ok(gavotte_http::serve(service, routes).await?)
}
