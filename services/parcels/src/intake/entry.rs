//! From the elements of a submission to parcels, or to all that is wrong with each.
//!
//! A derived `Deserialize` would stop at the first fault, and take the whole submission with it.

use std::collections::HashSet;

use gavotte_calls::{Policy, Violation};
use gavotte_schemas::parcel::{ParcelSubmitted, Recipient};
use serde_json::{Map, Value};

use crate::contracts::{Code, sendable};

const DEFAULT_DAYS: i32 = 30;

/// One element of a submission.
pub(super) struct Entry {
    /// The seller's reference, if it is a valid one.
    pub(super) reference: Option<String>,
    pub(super) parcel: Result<ParcelSubmitted, Vec<Violation>>,
}

pub(super) fn read_all(seller: &str, elements: Vec<Value>) -> Vec<Entry> {
    let (policy, mut seen) = (sendable(), HashSet::new());
    let entries = elements.into_iter().map(|element| {
        let (parcel, mut violations) = read(seller, element, &policy);
        let reference = Code::new(parcel.reference.clone()).ok().map(Code::into_inner);
        if reference.clone().is_some_and(|reference| !seen.insert(reference)) {
            violations.push(Violation::new("reference", "must not repeat within a submission"));
        }
        let parcel = if violations.is_empty() { Ok(parcel) } else { Err(violations) };
        Entry { reference, parcel }
    });
    entries.collect()
}

/// A field that cannot be read gets a blank, so that the policy can still judge the others.
fn read(
    seller: &str,
    element: Value,
    policy: &Policy<ParcelSubmitted>,
) -> (ParcelSubmitted, Vec<Violation>) {
    let mut faults = Vec::new();
    let parcel = Fields::read("", Some(element), &mut faults, |it| ParcelSubmitted {
        seller: seller.to_owned(),
        reference: it.text("reference"),
        grams: it.number("grams", None),
        within_days: it.number("within_days", Some(DEFAULT_DAYS)),
        to: Fields::read("to", it.fields.remove("to"), it.faults, |to| Recipient {
            name: to.text("name"),
            street: to.text("street"),
            city: to.text("city"),
            postcode: to.text("postcode"),
            country: to.text("country"),
        }),
    });
    let is_blank = |path: &str| {
        let parent = path.split('.').next();
        faults.iter().any(|it| it.path.is_empty() || it.path == path || parent == Some(&it.path))
    };
    let broken = policy.check(&parcel).err();
    let broken = broken.iter().flat_map(|all| all.iter()).filter(|it| !is_blank(&it.path));
    let broken: Vec<_> = broken.cloned().collect();
    faults.extend(broken);
    (parcel, faults)
}

/// The fields of one JSON object that are yet to be read.
struct Fields<'a> {
    path: &'static str,
    fields: Map<String, Value>,
    faults: &'a mut Vec<Violation>,
}

impl Fields<'_> {
    fn read<T>(
        path: &'static str,
        value: Option<Value>,
        faults: &mut Vec<Violation>,
        build: impl FnOnce(&mut Fields<'_>) -> T,
    ) -> T {
        let Some(Value::Object(fields)) = value else {
            faults.push(Violation::new(path, "must be an object"));
            return build(&mut Fields { path, fields: Map::new(), faults: &mut Vec::new() });
        };
        let mut object = Fields { path, fields, faults };
        let built = build(&mut object);
        // A misspelt `within_days` must not quietly become the default.
        for name in std::mem::take(&mut object.fields).keys() {
            object.fault(&format!("{name:.64}").escape_debug().to_string(), "is not a known field");
        }
        built
    }

    fn text(&mut self, name: &str) -> String {
        match self.fields.remove(name) {
            Some(Value::String(text)) => return text,
            Some(Value::Null) | None => self.fault(name, "is required"),
            Some(_) => self.fault(name, "must be text, in quotes"),
        }
        String::new()
    }

    fn number(&mut self, name: &str, default: Option<i32>) -> i32 {
        match (self.fields.remove(name).filter(|value| !value.is_null()), default) {
            (None, Some(default)) => return default,
            (None, None) => self.fault(name, "is required"),
            (Some(value), _) => match value.as_f64().filter(|number| number.fract() == 0.0) {
                // The cast saturates, and the policy then states the range.
                Some(whole) => return whole as i32,
                None => self.fault(name, "must be a whole number, without quotes"),
            },
        }
        0
    }

    fn fault(&mut self, name: &str, message: &str) {
        let path = if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) };
        self.faults.push(Violation::new(path, message));
    }
}
