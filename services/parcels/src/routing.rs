//! `routing` quotes the carriers' tariffs, and chooses among them.

use std::time::Duration;

use gavotte::{Call, Service, Step, Tx, decline};
use gavotte_calls::{Fallback, Outcome, traverse};
use gavotte_schemas::parcel::{
    self, Carrier, ChooseRoute, NoRoute, ParcelSubmitted, Quote, QuoteTariffs, RouteChosen,
    TariffsQuoted,
};
use sqlx::PgPool;
use sqlx::types::Json;

use crate::carriers::{self, Carriers, never_declines};
use crate::contracts::Tariff;
use crate::providers::{ATTEMPT_LIMIT, CONCURRENCY, Providers};

/// A carrier and a country.
type Lane = (Carrier, String);

struct Routing {
    carriers: Carriers,
    tariffs: Fallback<Lane, Option<Tariff>>,
}

pub(crate) async fn join(service: &mut Service, providers: &Providers) -> anyhow::Result<()> {
    service.migrate(&sqlx::migrate!("migrations/routing")).await?;
    let (reads, writes) = (service.pool().clone(), service.pool().clone());
    let tariffs = Fallback::new("tariffs", 3000, Duration::from_secs(600)).store(
        Duration::from_secs(1),
        move |lane| load(reads.clone(), lane),
        move |lane, tariff| save(writes.clone(), lane, tariff),
    );
    let handlers = parcel::routing(Routing { carriers: Carriers::new(providers)?, tariffs })
        .grouped()
        .time_limit::<QuoteTariffs>(ATTEMPT_LIMIT)
        .concurrency::<QuoteTariffs>(CONCURRENCY);
    Ok(service.serve(handlers).await?)
}

impl parcel::Routing for Routing {
    /// One quote is enough to go on, so a carrier that is down loses the parcel to the others.
    async fn quote_tariffs(
        &self,
        _: &mut Call,
        saga: QuoteTariffs,
    ) -> Step<TariffsQuoted, NoRoute> {
        let calls = carriers::ALL.map(|carrier| self.quote(carrier, &saga.parcel_submitted));
        let (mut quotes, mut unanswered) = (Vec::new(), None);
        for outcome in traverse("quotes", calls.len(), calls).await {
            match never_declines(outcome) {
                Ok(quote) => quotes.extend(quote),
                Err(error) => unanswered = Some(error),
            }
        }
        match (quotes.is_empty(), unanswered) {
            (false, _) => Ok(TariffsQuoted { quotes }),
            // The carrier that did not answer may be the one that can do it.
            (true, Some(error)) => Err(error),
            (true, None) => decline(NoRoute {}),
        }
    }

    async fn choose_route(&self, _: &mut Tx, saga: ChooseRoute) -> Step<RouteChosen, NoRoute> {
        match saga.tariffs_quoted.quotes.into_iter().min_by_key(|it| (it.cents, it.days)) {
            Some(Quote { carrier, cents, .. }) => Ok(RouteChosen { carrier, cents }),
            None => decline(NoRoute {}),
        }
    }
}

impl Routing {
    /// `None` if the carrier does not go there, or not in time.
    async fn quote(&self, carrier: Carrier, parcel: &ParcelSubmitted) -> Outcome<Option<Quote>> {
        let country = &parcel.to.country;
        let remote = self.carriers.tariffs(carrier).call(country);
        self.tariffs.get((carrier, country.clone()), remote).await.map(|tariff| {
            let tariff = tariff.filter(|tariff| *tariff.days <= parcel.within_days)?;
            Some(Quote { carrier, cents: tariff.cents(parcel.grams), days: *tariff.days })
        })
    }
}

async fn load(pool: PgPool, (carrier, country): Lane) -> sqlx::Result<Option<Option<Tariff>>> {
    let stored = sqlx::query_scalar(
        "select tariff from tariffs
         where (carrier, country) = ($1, $2) and fetched_at > now() - interval '1 hour'",
    );
    let stored = stored.bind(carriers::name(carrier)).bind(country).fetch_optional(&pool).await?;
    Ok(stored.map(|Json(tariff)| tariff))
}

async fn save(pool: PgPool, (carrier, country): Lane, tariff: Option<Tariff>) -> sqlx::Result<()> {
    let upsert = sqlx::query(
        "insert into tariffs values ($1, $2, $3)
         on conflict (carrier, country) do update set tariff = $3, fetched_at = now()",
    );
    upsert.bind(carriers::name(carrier)).bind(country).bind(Json(tariff)).execute(&pool).await?;
    Ok(())
}
