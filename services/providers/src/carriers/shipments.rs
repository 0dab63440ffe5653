//! What a carrier knows of its shipments.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// How far a shipment has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// Begun, but not closed or confirmed.
    #[default]
    Partial,
    /// The carrier will come for it.
    Registered,
    /// Deleted or voided. Only the carrier's records remember it.
    Removed,
}

/// One shipment in a carrier's records.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shipment {
    /// The reference or idempotency key that the caller filed it under.
    pub reference: String,
    /// The caller's text for the label. Empty if the key was voided before anything came under it.
    pub note: String,
    /// Its tracking number.
    pub tracking: String,
    /// Where it goes.
    pub postcode: String,
    /// Its weight, once that was given.
    pub grams: Option<u32>,
    /// How far it has come.
    pub stage: Stage,
    /// The `result` that the caller gave to each webhook about it.
    pub webhooks: Vec<String>,
}

/// The part of a recipient that the fakes look at.
#[derive(Deserialize)]
pub(super) struct Address {
    pub(super) postcode: String,
}

/// What a carrier tells of a shipment.
#[derive(Serialize)]
pub(super) struct Label {
    reference: String,
    tracking: String,
}

impl Shipment {
    pub(super) fn label(&self) -> Label {
        Label { reference: self.reference.clone(), tracking: self.tracking.clone() }
    }
}

/// A shipment's number is its place in the list, and its tracking number a letter before that.
#[derive(Default)]
pub(super) struct Shipments {
    pub(super) all: Vec<Shipment>,
    by_reference: HashMap<String, Vec<usize>>,
}

impl Shipments {
    pub(super) fn add(&mut self, letter: char, shipment: Shipment) -> usize {
        let number = self.all.len();
        self.by_reference.entry(shipment.reference.clone()).or_default().push(number);
        self.all.push(Shipment { tracking: format!("{letter}{number:08}"), ..shipment });
        number
    }

    pub(super) fn numbers(&self, reference: &str) -> Vec<usize> {
        self.by_reference.get(reference).cloned().unwrap_or_default()
    }

    /// For a carrier with idempotency keys: the first shipment under a key is its only one.
    pub(super) fn add_once(&mut self, letter: char, shipment: Shipment) -> usize {
        let first = self.numbers(&shipment.reference).pop();
        first.unwrap_or_else(|| self.add(letter, shipment))
    }

    /// Voids a key, whether or not anything has come under it.
    pub(super) fn void(&mut self, letter: char, reference: String) -> usize {
        let number = self.add_once(letter, Shipment { reference, ..Shipment::default() });
        self.all[number].stage = Stage::Removed;
        number
    }
}
