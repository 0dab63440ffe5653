//! `postage` charges the seller's account at the bank. This is the saga's point of no return.

use std::time::Duration;

use gavotte::{Call, Retry, Service, Step, answer};
use gavotte_calls::{Body, Endpoint, Reply, Request};
use gavotte_schemas::parcel::{self, PayPostage, PostageDeclined, PostagePaid};
use serde::{Deserialize, Serialize};

use crate::contracts::Code;
use crate::providers::{ATTEMPT_LIMIT, CONCURRENCY, Providers};

/// The bank forgets a key after a day. Past this, an unanswered charge is stuck, not repeated.
const KEY_LIFETIME: Duration = Duration::from_secs(23 * 60 * 60);

struct Postage {
    charge: Endpoint<Charge, Receipt, PostageDeclined>,
}

#[derive(Serialize)]
struct Charge {
    #[serde(skip)]
    key: String,
    account: String,
    note: String,
    cents: i64,
}

#[derive(Deserialize)]
struct Receipt {
    receipt: Code,
    cents: i64,
}

pub(crate) async fn join(service: &mut Service, providers: &Providers) -> anyhow::Result<()> {
    service.migrate(&sqlx::migrate!("migrations/postage")).await?;
    let charge = providers
        .connect("postbank")?
        .endpoint("charge", |it: &Charge| {
            Request::post("charges").header("idempotency-key", &it.key).body(Body::json(it))
        })
        .idempotent()
        .done("charged", 201, Reply::json::<Receipt>)
        .decline("declined", 402, Reply::json)
        .ensures_that("cents", "must be what we asked", |asked, got| got.cents == asked.cents);
    let handlers = parcel::postage(Postage { charge })
        .key_lifetime::<PayPostage>(KEY_LIFETIME)
        // Giving up on an unanswered charge calls an operator, so ask for a quarter of an hour.
        .retry::<PayPostage>(Retry::attempts(25))
        .time_limit::<PayPostage>(ATTEMPT_LIMIT)
        .concurrency::<PayPostage>(CONCURRENCY / 2);
    Ok(service.serve(handlers).await?)
}

impl parcel::Postage for Postage {
    async fn pay_postage(
        &self,
        call: &mut Call,
        saga: PayPostage,
    ) -> Step<PostagePaid, PostageDeclined> {
        let charge = Charge {
            key: call.key().to_owned(),
            account: saga.parcel_submitted.seller,
            note: saga.id,
            cents: saga.route_chosen.cents,
        };
        let Receipt { receipt, cents } =
            answer::<_, PostageDeclined>(self.charge.call(&charge).await)?;
        // This row commits with the step's verdict, so it is written exactly once.
        sqlx::query("insert into payments values ($1, $2, $3)")
            .bind(&charge.note)
            .bind(cents)
            .bind(&*receipt)
            .execute(call.tx().await?)
            .await?;
        Ok(PostagePaid { receipt: receipt.into_inner() })
    }
}
