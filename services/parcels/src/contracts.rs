//! The call contracts that all carriers share: what we send, and what we believe of an answer.

use gavotte_calls::refine::{And, Between, MaxChars, NonEmpty, Predicate};
use gavotte_calls::{Endpoint, Invariants, Policy, Refined};
use gavotte_schemas::parcel::{ParcelRefused, ParcelRegistered, ParcelSubmitted, Recipient};
use serde::{Deserialize, Serialize};

/// Text that is safe in a path, a header and a saga's id.
pub(crate) struct Plain;

impl Predicate<String> for Plain {
    fn holds(text: &String) -> bool {
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    }

    fn expects() -> String {
        "hold only ASCII letters, digits, `-` and `_`".into()
    }
}

/// Text that a label printer, XML and PostgreSQL all take.
struct Printable;

impl Predicate<String> for Printable {
    fn holds(text: &String) -> bool {
        let unprintable = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
        !text.trim().is_empty() && !text.contains(unprintable)
    }

    fn expects() -> String {
        "be one line of text that is not blank".into()
    }
}

type IsCode = And<NonEmpty, And<Plain, MaxChars<64>>>;

/// A seller's name, a reference, a tracking number or a receipt.
pub(crate) type Code = Refined<String, IsCode>;

/// The parcels that every carrier's API takes. `intake` turns the others away at once.
pub(crate) fn sendable() -> Policy<ParcelSubmitted> {
    let line = || Policy::of::<Printable>().and(Policy::of::<MaxChars<70>>());
    let recipient = Policy::new()
        .field("name", |to: &Recipient| &to.name, line())
        .field("street", |to| &to.street, line())
        .field("city", |to| &to.city, line())
        .field("postcode", |to| &to.postcode, Policy::of::<And<Printable, MaxChars<10>>>())
        .rule("country", "must be two capital letters, such as `DE`", |to| {
            to.country.len() == 2 && to.country.bytes().all(|byte| byte.is_ascii_uppercase())
        });
    Policy::new()
        .field("reference", |it: &ParcelSubmitted| &it.reference, Policy::of::<IsCode>())
        .field("grams", |it| &it.grams, Policy::of::<Between<1, 30_000>>())
        .field("within_days", |it| &it.within_days, Policy::of::<Between<1, 30>>())
        .field("to", |it| &it.to, recipient)
}

/// What a carrier charges to one country. An absurd one is an unexpected response.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Tariff {
    base_cents: Refined<i64, Between<1, 100_000>>,
    cents_per_kilo: Refined<i64, Between<0, 100_000>>,
    pub(crate) days: Refined<i32, Between<1, 90>>,
}

impl Tariff {
    /// Each kilogram begun is charged in full.
    pub(crate) fn cents(&self, grams: i32) -> i64 {
        *self.base_cents + *self.cents_per_kilo * i64::from(grams.unsigned_abs().div_ceil(1000))
    }
}

/// A parcel, and the name that a carrier files it under.
pub(crate) struct Registration {
    /// The step's key: our reference at the carrier, which the undo knows even if no reply came.
    pub(crate) key: String,
    /// The saga's id, for the carrier to print on the label.
    pub(crate) id: String,
    pub(crate) parcel: ParcelSubmitted,
}

/// A carrier's word that it has a parcel.
#[derive(Debug, Deserialize)]
pub(crate) struct Label {
    pub(crate) reference: String,
    tracking: Code,
}

impl From<Label> for ParcelRegistered {
    fn from(label: Label) -> Self {
        Self { tracking: label.tracking.into_inner() }
    }
}

/// From a country's code to its tariff, or to `None` if the carrier does not go there.
pub(crate) type Tariffs = Endpoint<String, Option<Tariff>>;

/// Removes whatever a carrier holds under our reference, and succeeds if that is nothing.
pub(crate) type Remove = Endpoint<String, ()>;

/// The first call of a registration.
pub(crate) type Register<T = Label> = Endpoint<Registration, T, ParcelRefused>;

/// Sends only a sendable parcel, and believes only an answer that is about that parcel.
pub(crate) fn registering<T: 'static>(
    endpoint: Register<T>,
    reference: fn(&T) -> &str,
) -> Register<T> {
    endpoint
        .requires(Policy::new().field("", |it: &Registration| &it.parcel, sendable()))
        .ensures_that("reference", "must be ours", move |sent, got| reference(got) == sent.key)
}

/// Holds of the labels under one reference. A carrier with idempotency keys sees to it itself.
pub(crate) fn registered_once() -> Invariants<Vec<Label>> {
    let once = |labels: &Vec<Label>| labels.len() <= 1;
    Invariants::new("registered_once", Policy::new().rule("labels", "must be at most one", once))
}
