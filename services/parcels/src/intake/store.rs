//! Submissions and their parcels in the database.

use std::collections::HashSet;

use gavotte::{Cancellation, Error, Sagas, Tx};
use gavotte_calls::Violation;
use gavotte_schemas::parcel::{self, ParcelSubmitted};
use serde::Serialize;
use serde_json::Value;
use sqlx::types::Json;
use sqlx::{PgPool, PgTransaction};
use uuid::Uuid;

use super::entry::Entry;

#[derive(Clone)]
pub(super) struct Parcels {
    pub(super) pool: PgPool,
    pub(super) sagas: Sagas<parcel::Saga>,
}

/// How one element of a submission stands.
#[derive(Serialize, sqlx::FromRow)]
pub(super) struct Status {
    pub(super) position: i32,
    reference: Option<String>,
    status: String,
    #[serde(flatten)]
    details: Value,
}

/// Neither part can hold a colon, so two sellers' references never meet.
fn saga_id(seller: &str, reference: &str) -> String {
    format!("{seller}:{reference}")
}

impl Parcels {
    /// Stores a submission and starts its new parcels' sagas, all or nothing.
    pub(super) async fn submit(&self, seller: &str, entries: &[Entry]) -> Result<Uuid, Error> {
        let parcels = entries.iter().filter_map(|entry| entry.parcel.as_ref().ok());
        let parcels: Vec<_> = parcels.map(|it| (saga_id(seller, &it.reference), it)).collect();

        let mut tx = self.pool.begin().await?;
        let (new, changed) = insert_parcels(&mut tx, &parcels).await?;
        let to_start = parcels.iter().filter(|(id, _)| new.contains(id));
        let to_start: Vec<_> = to_start.map(|(id, parcel)| (id.as_str(), *parcel)).collect();
        let _started = self.sagas.start_many(&mut tx, to_start).await?;

        let taken = [Violation::new("reference", "already names a parcel with other details")];
        let (ids, violations): (Vec<_>, Vec<_>) = (entries.iter())
            .map(|entry| match entry.parcel.as_ref().map(|it| saga_id(seller, &it.reference)) {
                Ok(id) if changed.contains(&id) => (None, Json(&taken[..])),
                Ok(id) => (Some(id), Json(&[][..])),
                Err(violations) => (None, Json(&violations[..])),
            })
            .unzip();
        let submission = Uuid::now_v7();
        sqlx::query(
            "insert into entries select $1, position - 1, $2, reference, parcel, violations
             from unnest($3::text[], $4::text[], $5::jsonb[])
             with ordinality as entry (reference, parcel, violations, position)",
        )
        .bind(submission)
        .bind(seller)
        .bind(entries.iter().map(|entry| entry.reference.as_deref()).collect::<Vec<_>>())
        .bind(ids)
        .bind(violations)
        .execute(&mut *tx)
        .await?;
        tx.commit().await?;
        Ok(submission)
    }

    /// Up to `limit` statuses, from the position `from` on.
    pub(super) async fn statuses(
        &self,
        seller: &str,
        submission: Uuid,
        (from, limit): (i32, i32),
    ) -> Result<Vec<Status>, Error> {
        let page = sqlx::query_as(
            "select position, reference, coalesce(status, 'rejected') as status,
                    coalesce(details, jsonb_build_object('violations', violations)) as details
             from entries left join parcels on parcels.id = parcel
             where (seller, submission) = ($1, $2) and position >= $3 order by position limit $4",
        );
        let page = page.bind(seller).bind(submission).bind(from).bind(limit);
        Ok(page.fetch_all(&self.pool).await?)
    }

    pub(super) async fn cancel(&self, seller: &str, parcel: &str) -> Result<Cancellation, Error> {
        self.sagas.cancel(&saga_id(seller, parcel), "the seller cancelled it").await
    }
}

/// Returns the ids that are new, and those that already stand for a different parcel.
async fn insert_parcels(
    tx: &mut PgTransaction<'_>,
    parcels: &[(String, &ParcelSubmitted)],
) -> sqlx::Result<(HashSet<String>, HashSet<String>)> {
    let (ids, requests): (Vec<_>, Vec<_>) =
        parcels.iter().map(|(id, parcel)| (id.as_str(), Json(parcel))).unzip();
    let ids_of = |sql: &'static str| sqlx::query_scalar(sql).bind(&ids).bind(&requests);
    // In one order, so that two submissions that overlap cannot deadlock.
    let new = "insert into parcels select * from unnest($1::text[], $2::jsonb[]) order by 1
               on conflict do nothing returning id";
    let changed = "select id from parcels
                   join unnest($1::text[], $2::jsonb[]) as sent (id, request) using (id)
                   where parcels.request <> sent.request";
    let new = ids_of(new).fetch_all(&mut **tx).await?;
    let changed = ids_of(changed).fetch_all(&mut **tx).await?;
    Ok((HashSet::from_iter(new), HashSet::from_iter(changed)))
}

pub(super) async fn conclude(
    tx: &mut Tx,
    id: &str,
    status: &str,
    details: Value,
) -> sqlx::Result<()> {
    let update = sqlx::query("update parcels set status = $2, details = $3 where id = $1");
    update.bind(id).bind(status).bind(details).execute(tx).await.map(drop)
}
