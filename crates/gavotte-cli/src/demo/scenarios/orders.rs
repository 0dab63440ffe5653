//! The order example.

use anyhow::Result;
use gavotte::monitor::State;
use gavotte_order::shipping::UNSERVED_COUNTRY;
use serde_json::json;

use crate::demo::system::System;

const CANCELLED: [(&str, &str); 3] = [
    ("stock", "select cancelled from reservations where id = $1"),
    ("payments", "select cancelled from payments where id = $1"),
    ("shipping", "select cancelled from shipments where id = $1"),
];

pub(super) async fn ships_or_refunds(system: &System<'_>) -> Result<()> {
    for (country, state, rows) in [
        ("PT", State::Completed, [Some(false); 3]),
        (UNSERVED_COUNTRY, State::Compensated, [Some(true), Some(true), None]),
    ] {
        let order = json!({ "sku": "teapot", "quantity": 2, "country": country });
        let id = system.begin("orders", &order.to_string()).await?;
        expect!("the order's state", system.closed("order", &id).await?.state, state);
        for ((service, query), cancelled) in CANCELLED.into_iter().zip(rows) {
            let mut database = system.database(service).await?;
            let found =
                sqlx::query_scalar::<_, bool>(query).bind(&id).fetch_optional(&mut database);
            expect!(format!("whether {service} cancelled it"), found.await?, cancelled);
        }
    }
    Ok(())
}
