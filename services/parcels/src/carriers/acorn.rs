//! Acorn speaks XML, and answers 200 whatever happened. Our reference is its idempotency key.

use gavotte_calls::{Body, Mapper, Mismatch, Provider, Reply, Request, When};
use gavotte_schemas::parcel::{ParcelRefused, Recipient};
use serde::{Deserialize, Serialize};

use crate::contracts::{Label, Register, Registration, Remove, Tariffs, registering};

pub(super) struct Acorn {
    pub(super) tariffs: Tariffs,
    pub(super) register: Register,
    /// Acorn refuses a voided reference for good, so a slow call cannot outlive the undo.
    pub(super) void: Remove,
}

#[derive(Clone, Default, Serialize)]
struct Consignment {
    #[serde(rename = "@product")]
    product: &'static str,
    reference: String,
    note: String,
    grams: i32,
    consignee: Option<Recipient>,
}

#[derive(Serialize)]
struct Void<'a> {
    reference: &'a str,
}

/// An enum, so that the root's name counts, and an `<Error>` is never read as a success.
#[derive(Deserialize)]
enum Voided {
    Voided {},
}

#[derive(Deserialize)]
struct Fault {
    code: String,
    message: String,
}

fn fault(code: &'static str) -> When {
    When::status(200).and(move |reply| reply.xml::<Fault>().is_ok_and(|fault| fault.code == code))
}

fn refusal(reply: &Reply) -> Result<ParcelRefused, Mismatch> {
    reply.xml().map(|Fault { message, .. }| ParcelRefused { reason: message })
}

impl Acorn {
    pub(super) fn new(acorn: &Provider) -> Self {
        let defaults = Consignment { product: "standard", ..Consignment::default() };
        let mapper = Mapper::xml("Consignment", defaults, |it: &Registration, wire| {
            wire.reference.clone_from(&it.key);
            wire.note.clone_from(&it.id);
            wire.grams = it.parcel.grams;
            wire.consignee = Some(it.parcel.to.clone());
        });
        let register = acorn
            .endpoint("register", move |it| Request::post("consignments").body(mapper.map(it)))
            .idempotent()
            .retry("busy", fault("BUSY"))
            .decline("bad_address", fault("BAD_ADDRESS"), refusal)
            .done("registered", 200, Reply::xml::<Label>);
        Self {
            register: registering(register, |label| &label.reference),
            tariffs: acorn
                .endpoint("tariff", |country| Request::get("tariffs").segment(country))
                .idempotent()
                .done("not_served", fault("NOT_SERVED"), |_| Ok(None))
                .done("tariff", 200, |reply| reply.xml().map(Some)),
            void: acorn
                .endpoint("void", |reference: &String| {
                    Request::post("voids").body(Body::xml("Void", &Void { reference }))
                })
                .idempotent()
                .retry("busy", fault("BUSY"))
                .done("voided", 200, |reply| reply.xml().map(|Voided::Voided {}| ())),
        }
    }
}
