//! The rows that decide steps, written by compare-and-set.
//!
//! A lost compare-and-set is an SQL error, so it aborts the handler's writes with it.

use gavotte_protocol::Timestamp;
use gavotte_protocol::contract::{Fingerprint, StepId};
use gavotte_protocol::journal::{Doubt, Row};
use gavotte_protocol::record::{Record, Run, Slot};
use gavotte_protocol::work::WorkKey;
use rustc_hash::FxHashMap;
use sqlx::PgConnection;
use uuid::Uuid;

use super::{Store, bytes_literal, column, undecodable};

/// A row as it was read. Version 0 stands for no row.
#[derive(Debug, Clone, Default)]
pub(crate) struct Journaled {
    pub(crate) version: i32,
    pub(crate) row: Row,
}

/// Where a saga's records go, and what they mean.
#[derive(Debug, Clone, sqlx::FromRow)]
pub(crate) struct Address {
    pub(crate) saga: String,
    pub(crate) id: String,
    pub(crate) partition: i32,
    #[sqlx(try_from = "Signed")]
    pub(crate) contract: Fingerprint,
    /// That of the last call, as stored.
    pub(crate) trace: Option<String>,
}

#[derive(sqlx::Type)]
#[sqlx(transparent)]
struct Signed(i64);

impl From<Signed> for Fingerprint {
    fn from(stored: Signed) -> Self {
        Self(stored.0.cast_unsigned())
    }
}

/// A row to write in place of the version that was read.
#[derive(Clone)]
pub(crate) struct Write {
    pub(crate) key: WorkKey,
    pub(crate) read: i32,
    pub(crate) row: Row,
    pub(crate) address: Option<Address>,
}

impl Write {
    /// Whether the row is new, and nothing but its record matters.
    fn is_plain(&self) -> bool {
        let stuck =
            |record: &Record| record.envelope.kind == gavotte_protocol::record::RecordKind::Stuck;
        self.read == 0 && self.row.record.as_ref().is_some_and(|record| !stuck(record))
    }

    fn record(&self) -> Option<Vec<u8>> {
        self.row.record.as_ref().map(Record::to_stored)
    }
}

#[derive(sqlx::FromRow)]
struct StepRow {
    run: Uuid,
    step: i16,
    item: i16,
    undo: bool,
    version: i32,
    record: Option<Vec<u8>>,
    round: Option<i32>,
    attempts: Option<i32>,
    not_before: Option<i64>,
    doubt_since: Option<i64>,
    doubt_settles: Option<i64>,
    pending: Option<bool>,
    error: Option<String>,
}

impl StepRow {
    fn parse(self) -> sqlx::Result<(WorkKey, Journaled)> {
        let slot =
            Slot { step: StepId(self.step.cast_unsigned()), item: self.item.cast_unsigned() };
        let doubt = self.doubt_since.zip(self.doubt_settles);
        let row = Row {
            round: self.round.unwrap_or_default().cast_unsigned(),
            attempts: self.attempts.unwrap_or_default().cast_unsigned(),
            not_before: Timestamp(self.not_before.unwrap_or_default()),
            doubt: doubt.map(|(since, settles)| Doubt {
                since: Timestamp(since),
                settles: Timestamp(settles),
            }),
            pending: self.pending.unwrap_or_default(),
            error: self.error.unwrap_or_default(),
            record: self.record.map(Record::from_stored).transpose().map_err(undecodable)?,
        };
        Ok((
            WorkKey { run: Run(self.run), slot, undo: self.undo },
            Journaled { version: self.version, row },
        ))
    }
}

type Query<'q> = sqlx::query::Query<'q, sqlx::Postgres, sqlx::postgres::PgArguments>;

/// Binds the keys' columns as `$1` to `$4`.
fn bind_keys<'q, R>(query: Query<'q>, rows: &[R], key: impl Fn(&R) -> WorkKey) -> Query<'q> {
    query
        .bind(column(rows, |row| key(row).run.0))
        .bind(column(rows, |row| key(row).slot.step.0.cast_signed()))
        .bind(column(rows, |row| key(row).slot.item.cast_signed()))
        .bind(column(rows, |row| key(row).undo))
}

impl Store {
    /// The rows that exist among `keys`.
    pub(crate) async fn read_steps(
        &self,
        keys: &[WorkKey],
    ) -> sqlx::Result<FxHashMap<WorkKey, Journaled>> {
        let read = "select steps.* from unnest($1::uuid[], $2::smallint[], $3::smallint[], $4::bool[]) \
            as wanted (run, step, item, undo) join @.steps using (run, step, item, undo)";
        let mut tx = self.begin().await?;
        let rows =
            bind_keys(sqlx::query(self.sql(read)), keys, |key| *key).fetch_all(&mut *tx).await?;
        tx.commit().await?;
        rows.iter().map(|row| <StepRow as sqlx::FromRow<_>>::from_row(row)?.parse()).collect()
    }

    /// Locks the row of an external step, for its completion.
    pub(crate) async fn lock_call(
        &self,
        tx: &mut PgConnection,
        key: WorkKey,
    ) -> sqlx::Result<Option<(Journaled, Address)>> {
        let lock = format!(
            "select * from @.steps where (run, step, item, undo) = ('{}', {}, {}, {}) and saga is not null for update",
            key.run, key.slot.step.0, key.slot.item, key.undo
        );
        // Planned afresh, since the caller's transaction has no guard against a cached scan.
        let Some(row) = sqlx::raw_sql(self.sql(&lock)).fetch_all(tx).await?.pop() else {
            return Ok(None);
        };
        let (_, journaled) = <StepRow as sqlx::FromRow<_>>::from_row(&row)?.parse()?;
        Ok(Some((journaled, sqlx::FromRow::from_row(&row)?)))
    }

    /// The statement for a single small, new verdict, which can share a round trip with its `COMMIT`.
    pub(crate) fn step_statement(&self, writes: &[Write]) -> Option<String> {
        let [write @ Write { key, .. }] = writes else { return None };
        let record = bytes_literal(&write.record().filter(|_| write.is_plain())?)?;
        let (schema, Slot { step, item }) = (&self.schema, key.slot);
        Some(format!(
            "insert into {schema}.steps values ('{}',{},{item},{},1,{record})",
            key.run, step.0, key.undo
        ))
    }

    /// Writes rows in one statement, in key order so that two writers cannot deadlock.
    pub(crate) async fn write_steps(
        &self,
        tx: &mut PgConnection,
        writes: &mut [Write],
    ) -> sqlx::Result<()> {
        writes.sort_unstable_by_key(|write| write.key);
        if writes.iter().all(Write::is_plain) {
            let insert = "insert into @.steps (version, run, step, item, undo, record) select 1, * \
                from unnest($1::uuid[], $2::smallint[], $3::smallint[], $4::bool[], $5::bytea[])";
            let insert = bind_keys(sqlx::query(self.sql(insert)), writes, |write| write.key);
            return insert.bind(column(writes, Write::record)).execute(tx).await.map(drop);
        }
        // A version that has moved on becomes null, which the table refuses.
        let upsert = "insert into @.steps as kept select * from unnest($1::uuid[], $2::smallint[], \
                $3::smallint[], $4::bool[], $5::int[], $6::bytea[], $7::int[], $8::int[], $9::bigint[], \
                $10::bigint[], $11::bigint[], $12::bool[], $13::text[], $14::text[], $15::text[], \
                $16::int[], $17::bigint[], $18::text[]) \
            on conflict (run, step, item, undo) do update set \
                version = case when kept.version + 1 = excluded.version then excluded.version end, \
                record = excluded.record, round = excluded.round, attempts = excluded.attempts, \
                not_before = excluded.not_before, doubt_since = excluded.doubt_since, \
                doubt_settles = excluded.doubt_settles, pending = excluded.pending, error = excluded.error, \
                trace = coalesce(excluded.trace, kept.trace)";
        bind_keys(sqlx::query(self.sql(upsert)), writes, |write| write.key)
            .bind(column(writes, |write| write.read + 1))
            .bind(column(writes, Write::record))
            .bind(column(writes, |write| write.row.round.cast_signed()))
            .bind(column(writes, |write| write.row.attempts.cast_signed()))
            .bind(column(writes, |write| write.row.not_before.0))
            .bind(column(writes, |write| write.row.doubt.map(|doubt| doubt.since.0)))
            .bind(column(writes, |write| write.row.doubt.map(|doubt| doubt.settles.0)))
            .bind(column(writes, |write| write.row.pending))
            .bind(column(writes, |write| write.row.error.as_str()))
            .bind(column(writes, |write| write.address.as_ref().map(|to| to.saga.as_str())))
            .bind(column(writes, |write| write.address.as_ref().map(|to| to.id.as_str())))
            .bind(column(writes, |write| write.address.as_ref().map(|to| to.partition)))
            .bind(column(writes, |write| {
                write.address.as_ref().map(|to| to.contract.0.cast_signed())
            }))
            .bind(column(writes, |write| write.address.as_ref()?.trace.as_deref()))
            .execute(tx)
            .await
            .map(drop)
    }
}
