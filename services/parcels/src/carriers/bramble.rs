//! Bramble needs three calls for a parcel, and has no idempotency keys: open a draft, give it its
//! contents, and close it. It can list and delete by our reference.
//!
//! The last two calls name a draft, so deleting the draft disarms any that are still on their way.
//! Only time can disarm the first: see [`LATEST_ARRIVAL`].

use std::time::Duration;

use gavotte::{Call, Step, StepError, answer, decline, defer, rejected};
use gavotte_calls::{
    Backoff, Body, Endpoint, Invariants, Mapper, Outcome, Provider, Reply, Request,
};
use gavotte_schemas::parcel::{ParcelRefused, Recipient};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{json_tariffs, never_declines};
use crate::contracts::{
    Label, Register, Registration, Remove, Tariffs, registered_once, registering,
};
use crate::providers::PATIENCE;

/// We assume that Bramble acts on a request within this time, or never. Reconciling and undoing
/// wait out the attempt's time limit, so a draft is opened only while this much of it is left.
const LATEST_ARRIVAL: Duration = Duration::from_secs(6);

pub(super) struct Bramble {
    pub(super) tariffs: Tariffs,
    open: Register<Draft>,
    fill: Endpoint<(u64, i32), ()>,
    close: Endpoint<Draft, Label, ParcelRefused>,
    labels: Endpoint<String, Vec<Label>>,
    /// It spares closed shipments, so one that lands late cannot take a later attempt's label.
    delete_drafts: Remove,
    pub(super) delete_all: Remove,
    once: Invariants<Vec<Label>>,
}

#[derive(Clone, Default, Serialize)]
struct NewDraft {
    handover: &'static str,
    reference: String,
    note: String,
    receiver: Option<Recipient>,
}

#[derive(Deserialize)]
struct Draft {
    id: u64,
    reference: String,
}

impl Bramble {
    pub(super) fn new(bramble: &Provider) -> Self {
        let defaults = NewDraft { handover: "pickup", ..NewDraft::default() };
        let mapper = Mapper::json(defaults, |it: &Registration, wire| {
            wire.reference.clone_from(&it.key);
            wire.note.clone_from(&it.id);
            wire.receiver = Some(it.parcel.to.clone());
        });
        let open = bramble
            .endpoint("open", move |it| Request::post("drafts").body(mapper.map(it)))
            .resilience(|guards| guards.retry(Backoff::attempts(1)))
            .done("opened", 201, Reply::json::<Draft>);
        let delete = |name, path| {
            bramble
                .endpoint(name, move |key| Request::delete(path).query("reference", key))
                .idempotent()
                .done("deleted", 204, |_| Ok(()))
        };
        Self {
            tariffs: json_tariffs(bramble),
            open: registering(open, |draft| &draft.reference),
            fill: bramble
                .endpoint("fill", |(draft, grams): &(u64, i32)| {
                    let contents = Body::json(&json!({ "grams": grams }));
                    Request::put("drafts").segment(draft).segment("contents").body(contents)
                })
                .idempotent()
                .done("filled", 204, |_| Ok(())),
            close: bramble
                .endpoint("close", |it: &Draft| Request::put("shipments").segment(it.id))
                .idempotent()
                .done("closed", 200, Reply::json::<Label>)
                .decline("refused", 422, Reply::json)
                .ensures_that("reference", "must be ours", |it, got| got.reference == it.reference),
            labels: bramble
                .endpoint("list", |key| Request::get("shipments").query("reference", key))
                .idempotent()
                .done("listed", 200, Reply::json::<Vec<Label>>)
                .ensures_that("reference", "must be ours", |key, labels| {
                    labels.iter().all(|label| label.reference == *key)
                }),
            delete_drafts: delete("delete_drafts", "drafts"),
            delete_all: delete("delete_all", "shipments"),
            once: registered_once(),
        }
    }

    pub(super) async fn register(
        &self,
        call: &Call,
        registration: &Registration,
    ) -> Step<Label, ParcelRefused> {
        if call.time_left() < PATIENCE + LATEST_ARRIVAL {
            return defer(PATIENCE);
        }
        let draft = answer::<_, ParcelRefused>(self.open.call(registration).await)?;
        // The draft exists, so from here on not even a refused connection means "no effect".
        self.finish(&draft, registration.parcel.grams).await.map_err(StepError::after_effect)
    }

    async fn finish(&self, draft: &Draft, grams: i32) -> Step<Label, ParcelRefused> {
        never_declines(self.fill.call(&(draft.id, grams)).await)?;
        let labels = async || match self.labels.call(&draft.reference).await {
            Outcome::Done(labels) => Ok(labels),
            other => Err(other.kind()),
        };
        match self.once.around(labels, self.close.call(draft)).await {
            // No undo follows a decline, so it must leave nothing behind.
            Outcome::Decline(refusal) => {
                never_declines(self.delete_drafts.call(&draft.reference).await)?;
                decline(refusal)
            }
            other => answer(other),
        }
    }

    /// Drafts go first. Then none can be closed behind our back, and the list is the whole truth.
    pub(super) async fn recover(&self, key: &String) -> Step<Option<Label>, ParcelRefused> {
        never_declines(self.delete_drafts.call(key).await)?;
        let mut labels = never_declines(self.labels.call(key).await)?;
        match labels.len() {
            0 | 1 => Ok(labels.pop()),
            // The step stays in doubt, and its undo deletes them all.
            _ => rejected("Bramble has more than one shipment under this reference"),
        }
    }
}
