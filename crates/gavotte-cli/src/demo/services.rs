//! What the demo runs.

use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;

/// The saga types, whose topics the mock broker needs to have made for it.
pub(super) const SAGAS: &[&str] = &["trip", "order", "parcel"];

/// The one process that is no Gavotte service, and so has no database.
pub(super) const PROVIDERS: &str = "providers";

/// Each has a process, a database and a port of its name.
pub(super) const SERVICES: &[Service] = &[
    Service::http(PROVIDERS, || Box::pin(gavotte_providers::run())),
    Service::http("monitor", || Box::pin(gavotte_monitor::run())),
    Service::http("trips", || Box::pin(gavotte_trip::trips::run())),
    Service::worker("flights", || Box::pin(gavotte_trip::flights::run())),
    Service::worker("hotels", || Box::pin(gavotte_trip::hotels::run())),
    Service::worker("cars", || Box::pin(gavotte_trip::cars::run())),
    Service::worker("mailer", || Box::pin(gavotte_trip::mailer::run())),
    Service::http("orders", || Box::pin(gavotte_order::run("orders"))),
    Service::worker("stock", || Box::pin(gavotte_order::run("stock"))),
    Service::worker("payments", || Box::pin(gavotte_order::run("payments"))),
    Service::worker("shipping", || Box::pin(gavotte_order::run("shipping"))),
    Service::http("intake", || Box::pin(gavotte_parcels::run("intake"))),
    Service::http("routing", || Box::pin(gavotte_parcels::run("routing"))),
    Service::http("dispatch", || Box::pin(gavotte_parcels::run("dispatch"))),
    Service::http("postage", || Box::pin(gavotte_parcels::run("postage"))),
];

type Main = fn() -> LocalBoxFuture<'static, Result<()>>;

pub(super) struct Service {
    pub(super) name: &'static str,
    /// Whether it listens on its port.
    pub(super) http: bool,
    pub(super) run: Main,
}

impl Service {
    const fn http(name: &'static str, run: Main) -> Self {
        Self { name, http: true, run }
    }

    const fn worker(name: &'static str, run: Main) -> Self {
        Self { name, http: false, run }
    }
}

pub(super) fn find(name: &str) -> Result<&'static Service> {
    let found = SERVICES.iter().find(|service| service.name == name);
    found.with_context(|| format!("the demo has no service {name:?}"))
}
