//! Holds what the seller was told against everyone else's records.

use std::collections::HashMap;

use gavotte_providers::carriers::{Charge, Stage};
use serde_json::{Value, json};

use crate::system::System;

/// Asserts that each parcel of `submissions`, by seller, is either registered and paid for exactly
/// once, or has left nothing anywhere; and that nobody holds anything else.
pub(crate) async fn audit(system: &System, submissions: &[(&str, &[Value])]) {
    let mut found = HashMap::<String, Vec<Value>>::new();
    let mut add = |id, fact| found.entry(id).or_default().push(fact);
    for (carrier, it) in system.shipments().into_iter().filter(|it| it.1.stage != Stage::Removed) {
        add(it.note, json!([carrier, it.stage, it.tracking, it.grams.is_some()]));
    }
    for Charge { account, note, cents } in system.records("postbank") {
        add(note, json!(["charged", account, cents]));
    }
    let payments = sqlx::query_as::<_, (String, i64)>("select parcel, cents from payments");
    for (id, cents) in payments.fetch_all(&system.database("postage").await).await.unwrap() {
        add(id, json!(["booked", cents]));
    }
    let aborts = "select id, abort is not null from gavotte_intake.starts";
    let aborts = sqlx::query_as::<_, (String, bool)>(aborts);
    for (id, aborted) in aborts.fetch_all(&system.database("intake").await).await.unwrap() {
        add(id, json!(if aborted { "aborted" } else { "not aborted" }));
    }

    for (seller, statuses) in submissions {
        for told in *statuses {
            let expected = match told["status"].as_str().unwrap() {
                "registered" => json!([
                    [told["carrier"], Stage::Registered, told["tracking"], true],
                    ["charged", seller, told["cents"]],
                    ["booked", told["cents"]],
                    "not aborted",
                ]),
                "failed" => json!(["aborted"]),
                _ => panic!("this parcel has not ended: {told}"),
            };
            let id = format!("{seller}:{}", told["reference"].as_str().unwrap());
            assert_eq!(json!(found.remove(&id)), expected, "the records of {told}");
        }
    }
    assert!(found.is_empty(), "these belong to no parcel: {found:?}");
}
