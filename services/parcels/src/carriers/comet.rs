//! Comet limits the rate of bookings, and says by webhook whether it will carry one.

use std::time::Duration;

use gavotte_calls::{Body, Endpoint, Mapper, Provider, RateLimit, Reply, Request, Resilience};
use gavotte_schemas::parcel::Recipient;
use serde::Serialize;

use super::json_tariffs;
use crate::contracts::{Label, Register, Registration, Remove, Tariffs, registering};
use crate::providers::CALL_LIMIT;

/// Comet's limit. Each replica counts alone, so a 429 can still come; its `Retry-After` is obeyed.
const BOOKINGS_A_SECOND: u32 = 40;

pub(crate) struct Comet {
    pub(super) tariffs: Tariffs,
    pub(super) book: Register,
    pub(crate) confirm: Endpoint<Confirmation, ()>,
    /// Comet refuses a voided key for good, so a slow call cannot outlive the undo.
    pub(super) void: Remove,
}

#[derive(Clone, Default, Serialize)]
struct Booking {
    product: &'static str,
    note: String,
    grams: i32,
    destination: Option<Recipient>,
}

/// Asks Comet to check a booking, and to post its answer to `callback` with `correlation`.
#[derive(Serialize)]
pub(crate) struct Confirmation {
    pub(crate) tracking: String,
    pub(crate) callback: String,
    pub(crate) correlation: String,
}

impl Comet {
    pub(super) fn new(comet: &Provider) -> Self {
        let defaults = Booking { product: "overnight", ..Booking::default() };
        let mapper = Mapper::json(defaults, |it: &Registration, wire| {
            wire.note.clone_from(&it.id);
            wire.grams = it.parcel.grams;
            wire.destination = Some(it.parcel.to.clone());
        });
        let rate = RateLimit::new("comet", BOOKINGS_A_SECOND, Duration::from_secs(1));
        let book = comet
            .endpoint("book", move |it: &Registration| {
                Request::post("bookings").header("idempotency-key", &it.key).body(mapper.map(it))
            })
            .idempotent()
            .resilience(|guards| guards.rate_limit(rate))
            .done("booked", 201, Reply::json::<Label>);
        Self {
            tariffs: json_tariffs(comet),
            book: registering(book, |label| &label.reference),
            confirm: comet
                .endpoint("confirm", |it| Request::post("confirmations").body(Body::json(it)))
                // Its deadline is short, so it must not wait on guards that the bookings have tripped.
                .resilience(|_| Resilience::new("comet_confirm").time_limit(CALL_LIMIT))
                .done("accepted", 202, |_| Ok(())),
            void: comet
                .endpoint("void", |key| Request::delete("bookings").segment(key))
                .idempotent()
                .done("voided", 204, |_| Ok(())),
        }
    }
}
