//! Fake outside systems for the examples, in one HTTP service.
//!
//! Each provider registers its endpoints and its records with a [`Harness`], which logs every call
//! and lets a test or a person set an endpoint's [`Answer`].

pub mod carriers;
mod dashboard;
mod harness;
pub mod travel;

use anyhow::Context;
use axum::Router;
use tokio::net::TcpListener;

pub use self::harness::{Answer, AnswerError, Call, Fails, Harness, Message};

/// The bearer token that the providers accept.
pub const TOKEN: &str = "fake-provider-token";

/// Every provider, the control API and the dashboard, with empty records.
pub fn app() -> (Harness, Router) {
    let harness = Harness::default();
    let routes = harness.control().merge(dashboard::routes()).merge(travel::routes(&harness));
    let routes = routes.merge(carriers::routes(&harness));
    (harness, routes)
}

/// Serves on `PROVIDERS_LISTEN`, by default `127.0.0.1:8090`, until SIGTERM or Ctrl-C.
pub async fn run() -> anyhow::Result<()> {
    let address = std::env::var("PROVIDERS_LISTEN").unwrap_or("127.0.0.1:8090".to_owned());
    let signal = gavotte::shutdown_signal()?;
    let listener = TcpListener::bind(&address).await.with_context(|| {
        format!("cannot listen on {address:?}; set PROVIDERS_LISTEN to a free address and port")
    })?;
    eprintln!("the fake providers listen on http://{}", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, app().1) => Ok(served?),
        () = signal => Ok(()),
    }
}
