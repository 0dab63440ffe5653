//! `intake` takes sellers' submissions, starts a saga for each parcel, and reports how each ended.

mod api;
mod entry;
mod store;

use std::time::Duration;

use axum::Router;
use gavotte::{Cause, Service, Step, Tx};
use gavotte_schemas::parcel::{
    self, NoRoute, ParcelRefused, PostageDeclined, ReportFailure, ReportLabel, SellerTold,
};
use serde_json::json;

use self::store::Parcels;

/// New parcels are refused while an accepted one has waited this long to reach Kafka.
const MOST_BEHIND: Duration = Duration::from_secs(10);

struct Intake;

pub(crate) async fn join(service: &mut Service) -> anyhow::Result<Router> {
    service.migrate(&sqlx::migrate!("migrations/intake")).await?;
    service.serve(parcel::intake(Intake).grouped()).await?;
    let sagas = service.sagas().await?.refusing_when_behind(MOST_BEHIND);
    Ok(api::routes(Parcels { pool: service.pool().clone(), sagas }))
}

impl parcel::Intake for Intake {
    async fn report_label(&self, tx: &mut Tx, saga: ReportLabel) -> Step<SellerTold> {
        let details = json!({
            "carrier": saga.route_chosen.carrier,
            "tracking": saga.parcel_registered.tracking,
            "cents": saga.route_chosen.cents,
        });
        store::conclude(tx, &saga.id, "registered", details).await?;
        Ok(SellerTold {})
    }

    async fn report_failure(&self, tx: &mut Tx, saga: ReportFailure) -> Step<SellerTold> {
        // A provider's words may hold a NUL, which PostgreSQL would refuse in every retry.
        let reason = explain(&saga.cause)?.replace('\0', "");
        store::conclude(tx, &saga.id, "failed", json!({ "reason": reason })).await?;
        Ok(SellerTold {})
    }
}

/// A seller gets business answers. Errors are the operator's, and stay in the saga's history.
fn explain(cause: &Cause) -> Result<String, gavotte::avro::AvroError> {
    Ok(if let Some(ParcelRefused { reason }) = cause.declined()? {
        format!("the carrier refused it: {reason}")
    } else if let Some(PostageDeclined { reason }) = cause.declined()? {
        format!("the bank declined the postage: {reason}")
    } else if let Some(NoRoute {}) = cause.declined()? {
        "no carrier takes it to that country in time".to_owned()
    } else if let Some(step) = &cause.step {
        format!("`{step}` did not succeed in time; submit it again under a new reference")
    } else {
        "it was cancelled".to_owned()
    })
}
