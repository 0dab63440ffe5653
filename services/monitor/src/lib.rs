//! The monitor: one binary for every saga type, in any number of replicas.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use gavotte::Service;
use gavotte::monitor::{Monitor, SagaView};
use gavotte_http::Problem;

/// Runs the monitor until it is told to stop.
pub async fn run() -> anyhow::Result<()> {
    let service = Service::from_env("monitor").await?;
    let listen = service.config().listen;
    anyhow::ensure!(
        listen.ip().is_loopback(),
        "the monitor shows every saga's events and has no authentication, so it will not listen on \
         {listen}; set GAVOTTE_LISTEN to a loopback address, and put an authenticating proxy in front"
    );
    let routes =
        Router::new().route("/api/sagas/{type}/{id}", get(saga)).with_state(service.monitor());
    Ok(gavotte_http::serve(service, routes).await?)
}

async fn saga(
    State(monitor): State<Monitor>,
    Path((saga, id)): Path<(String, String)>,
) -> Result<Json<SagaView>, Problem> {
    monitor.saga(&saga, &id).await?.map(Json).ok_or_else(|| {
        let error =
            format!("there is no `{saga}` saga with id {id:?}; a new one takes a moment to appear");
        Problem::new(StatusCode::NOT_FOUND, error)
    })
}
