//! The sagas that this service started: one row for each business id, with its outcome.

use std::sync::Arc;

use gavotte_protocol::Timestamp;
use gavotte_protocol::machine::Progress;
use gavotte_protocol::record::{Record, Run, Trace};
use sqlx::PgConnection;
use uuid::Uuid;

use super::outbox::STARTED;
use super::{
    OutboxRow, STATES, Store, bytes_literal, column, read_trace, state_code, text_literal,
    trace_column, undecodable,
};

/// A started saga.
#[derive(Debug, Clone)]
pub(crate) struct StartRow {
    pub(crate) partition: i32,
    pub(crate) progress: Progress,
    pub(crate) trace: Option<Trace>,
}

#[derive(sqlx::FromRow)]
struct Columns {
    run: Uuid,
    partition: i32,
    state: i16,
    id: String,
    abort: Option<Vec<u8>>,
    abort_step: Option<String>,
    trace: Option<String>,
}

impl Columns {
    fn parse(self) -> sqlx::Result<StartRow> {
        let state = STATES.get(self.state as usize).copied();
        let state = state.ok_or_else(|| sqlx::Error::Decode("a saga's state is unknown".into()))?;
        let abort = self.abort.map(Record::from_stored).transpose().map_err(undecodable)?;
        let abort = abort.map(|record| (record, self.abort_step));
        let progress = Progress { run: Run(self.run), id: self.id.into(), state, abort };
        Ok(StartRow {
            partition: self.partition,
            progress,
            trace: read_trace(self.trace.as_deref()),
        })
    }
}

/// Takes `$1` to `$7` as [`Store::bind_starts`] binds them.
const NEW: &str = "new as (select * from unnest($3::uuid[], $4::int[], $5::text[], $6::bytea[], $7::text[]) \
    as new (run, partition, id, record, trace))";

impl Store {
    /// The statements for a single small start, which can share a round trip with their `COMMIT`. An id
    /// that is taken is an error.
    pub(crate) fn start_statement(&self, row: &OutboxRow, due: Timestamp) -> Option<String> {
        let (schema, run, partition) = (&self.schema, row.record.envelope.run, row.partition);
        let (saga, id) = (text_literal(&row.saga), text_literal(&row.id));
        let record = bytes_literal(&row.record.to_stored())?;
        let trace = trace_column(row.record.trace.as_ref());
        let trace = trace.map(|it| format!(",null,null,{}", text_literal(&it))).unwrap_or_default();
        Some(format!(
            "insert into {schema}.starts values ('{run}',{partition},0,{id},{saga}{trace});\
             insert into {schema}.outbox values ('{run}',{STARTED},{partition},{},{saga},{id},{record})",
            due.0
        ))
    }

    /// Starts sagas of one type. An id that is taken is an error.
    pub(crate) async fn insert_starts(
        &self,
        tx: &mut PgConnection,
        rows: &mut [&OutboxRow],
        due: Timestamp,
    ) -> sqlx::Result<()> {
        let insert = format!(
            "with {NEW}, started as (insert into @.starts (run, partition, id, saga, trace) \
                select run, partition, id, $1, trace from new) \
            insert into @.outbox select run, {STARTED}, partition, $2, $1, id, record from new"
        );
        self.bind_starts(&insert, rows, due).execute(tx).await.map(drop)
    }

    /// Starts those of the sagas whose id is free. Returns their runs, and the transaction's id.
    pub(crate) async fn insert_free_starts(
        &self,
        tx: &mut PgConnection,
        rows: &mut [&OutboxRow],
        due: Timestamp,
    ) -> sqlx::Result<Vec<(Run, i64)>> {
        const RETURNING: &str = "returning run, pg_current_xact_id()::text::bigint";
        let query = if let [row] = rows {
            let insert = "with started as (insert into @.starts (run, partition, id, saga, trace) \
                    values ($3, $4, $5, $1, $8) on conflict do nothing returning run) \
                insert into @.outbox select run, $7, $4, $2, $1, $5, $6 from started";
            let query = sqlx::query(self.sql(&format!("{insert} {RETURNING}")))
                .bind(&*row.saga)
                .bind(due.0);
            let query = query.bind(row.record.envelope.run.0).bind(row.partition).bind(&*row.id);
            query
                .bind(row.record.to_stored())
                .bind(STARTED)
                .bind(trace_column(row.record.trace.as_ref()))
        } else {
            let insert = format!(
                "with {NEW}, started as (insert into @.starts (run, partition, id, saga, trace) \
                    select run, partition, id, $1, trace from new on conflict do nothing returning run) \
                insert into @.outbox select run, {STARTED}, partition, $2, $1, id, record from new \
                where (run in (select run from started)) is true {RETURNING}"
            );
            self.bind_starts(&insert, rows, due)
        };
        let started = query.fetch_all(tx).await?;
        started
            .iter()
            .map(|row| sqlx::FromRow::from_row(row).map(|(run, xact)| (Run(run), xact)))
            .collect()
    }

    fn bind_starts<'q>(
        &self,
        sql: &str,
        rows: &mut [&OutboxRow],
        due: Timestamp,
    ) -> sqlx::query::Query<'q, sqlx::Postgres, sqlx::postgres::PgArguments> {
        // In key order, so that two callers with the same ids cannot deadlock. Among equal ids,
        // the first stays first.
        rows.sort_by(|left, right| left.id.cmp(&right.id));
        // `unnest` pads a short array with nulls.
        let traced = rows.iter().rposition(|row| row.record.trace.is_some()).map_or(0, |at| at + 1);
        sqlx::query(self.sql(sql))
            .bind(rows.first().map(|row| &*row.saga))
            .bind(due.0)
            .bind(column(rows, |row| row.record.envelope.run.0))
            .bind(column(rows, |row| row.partition))
            .bind(column(rows, |row| &*row.id))
            .bind(column(rows, |row| row.record.to_stored()))
            .bind(column(&rows[..traced], |row| trace_column(row.record.trace.as_ref())))
    }

    /// The sagas with these ids, as the caller's own transaction sees them.
    pub(crate) async fn find_starts_in(
        &self,
        tx: &mut PgConnection,
        saga: &str,
        ids: &[Arc<str>],
    ) -> sqlx::Result<Vec<StartRow>> {
        // As a literal it is planned afresh, so no plan that scans the table outlives its youth.
        let ids = column(ids, |id| text_literal(id)).join(",");
        let find =
            format!("select * from @.starts where id in ({ids}) and saga = {}", text_literal(saga));
        let rows = sqlx::raw_sql(self.sql(&find)).fetch_all(tx).await?;
        rows.iter().map(|row| <Columns as sqlx::FromRow<_>>::from_row(row)?.parse()).collect()
    }

    pub(crate) async fn find_starts(
        &self,
        saga: &str,
        ids: &[Arc<str>],
    ) -> sqlx::Result<Vec<StartRow>> {
        self.find_starts_in(&mut *self.pool.acquire().await?, saga, ids).await
    }

    /// Whether the transaction with this id is still open.
    pub(crate) async fn is_in_progress(&self, xact: i64) -> sqlx::Result<bool> {
        let status = "select coalesce(pg_xact_status($1::text::xid8) = 'in progress', false)";
        sqlx::query_scalar(status).bind(xact).fetch_one(&self.pool).await
    }

    /// Stores new states, at most one for each saga. A state never moves back, so replay and a
    /// former owner do no harm.
    pub(crate) async fn save_progress(
        &self,
        saga: &str,
        progress: &[Progress],
    ) -> sqlx::Result<()> {
        // The type is a column too. As a constant, it lets the planner walk the whole index for it.
        let save = "update @.starts kept set state = new.state, abort = new.abort, abort_step = new.step \
            from unnest($1::text[], $2::text[], $3::uuid[], $4::smallint[], $5::bytea[], $6::text[]) \
                as new (saga, id, run, state, abort, step) \
            where (kept.id, kept.saga, kept.run) = (new.id, new.saga, new.run) and kept.state < new.state";
        let mut tx = self.begin().await?;
        sqlx::query(self.sql(save))
            .bind(column(progress, |_| saga))
            .bind(column(progress, |new| &*new.id))
            .bind(column(progress, |new| new.run.0))
            .bind(column(progress, |new| state_code(new.state)))
            .bind(column(progress, |new| new.abort.as_ref().map(|(record, _)| record.to_stored())))
            .bind(column(progress, |new| new.abort.as_ref().and_then(|(_, step)| step.as_deref())))
            .execute(&mut *tx)
            .await?;
        tx.commit().await
    }
}
