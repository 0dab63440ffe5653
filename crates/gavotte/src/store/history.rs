//! The monitor's copy of every saga.

use gavotte_protocol::contract::Fingerprint;
use gavotte_protocol::machine::Snapshot;
use gavotte_protocol::record::{Logged, Run};
use sqlx::PgConnection;

use super::checkpoints::pages;
use super::{Store, column, state_code, undecodable};
use crate::diagnostics::{Attempt, Report};

impl Store {
    pub(super) async fn save_history(
        &self,
        tx: &mut PgConnection,
        saga: &str,
        sagas: &[&Snapshot],
    ) -> sqlx::Result<()> {
        let save = "insert into @.history (saga, id, run, state, records) \
            select $1, * from unnest($2::text[], $3::uuid[], $4::smallint[], $5::bytea[]) \
            on conflict (id, saga, run) do update set state = excluded.state, records = excluded.records";
        for sagas in pages(sagas, |saga| &saga.records) {
            sqlx::query(self.sql(save))
                .bind(saga)
                .bind(column(sagas, |saga| &*saga.id))
                .bind(column(sagas, |saga| saga.run.0))
                .bind(column(sagas, |saga| state_code(saga.state)))
                .bind(column(sagas, |saga| Logged::to_stored(&saga.records)))
                .execute(&mut *tx)
                .await?;
        }
        Ok(())
    }

    /// Stores reports, but no more than about a hundred for a saga.
    pub(crate) async fn save_attempts(&self, reports: &[(Report, Vec<u8>)]) -> sqlx::Result<()> {
        let save = "insert into @.attempts select * from unnest($1::uuid[], $2::bigint[], $3::bigint[], $4::bytea[]) \
            as new (run) where not exists (select from @.attempts where run = new.run offset 99) on conflict do nothing";
        let mut tx = self.begin().await?;
        sqlx::query(self.sql(save))
            .bind(column(reports, |(report, _)| report.run.0))
            .bind(column(reports, |(report, _)| report.attempt.at.timestamp_millis()))
            .bind(column(reports, |(_, json)| Fingerprint::of(json).0.cast_signed()))
            .bind(column(reports, |(_, json)| json.as_slice()))
            .execute(&mut *tx)
            .await?;
        tx.commit().await
    }

    /// A saga's failed attempts, oldest first.
    pub(crate) async fn attempts(&self, run: Run) -> sqlx::Result<Vec<Attempt>> {
        let mut tx = self.begin().await?;
        let reports = sqlx::query_scalar(
            self.sql("select report from @.attempts where run = $1 order by at"),
        );
        let reports: Vec<Vec<u8>> = reports.bind(run.0).fetch_all(&mut *tx).await?;
        tx.commit().await?;
        Ok(reports.iter().filter_map(|json| Some(Report::read(json)?.attempt)).collect())
    }

    /// The records of the latest saga with this id.
    pub(crate) async fn history(&self, saga: &str, id: &str) -> sqlx::Result<Option<Vec<Logged>>> {
        let mut tx = self.begin().await?;
        let latest =
            "select records from @.history where id = $1 and saga = $2 order by run desc limit 1";
        let records = sqlx::query_scalar(self.sql(latest))
            .bind(id)
            .bind(saga)
            .fetch_optional(&mut *tx)
            .await?;
        tx.commit().await?;
        records.map(Logged::from_stored).transpose().map_err(undecodable)
    }
}
