//! The monitor's copy of every saga.

use gavotte_protocol::machine::Snapshot;
use gavotte_protocol::record::Logged;
use sqlx::PgConnection;

use super::checkpoints::pages;
use super::{Store, column, state_code, undecodable};

impl Store {
    pub(super) async fn save_history(&self, tx: &mut PgConnection, saga: &str, sagas: &[&Snapshot]) -> sqlx::Result<()> {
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

    /// The records of the latest saga with this id.
    pub(crate) async fn history(&self, saga: &str, id: &str) -> sqlx::Result<Option<Vec<Logged>>> {
        let mut tx = self.begin().await?;
        let latest = "select records from @.history where id = $1 and saga = $2 order by run desc limit 1";
        let records = sqlx::query_scalar(self.sql(latest)).bind(id).bind(saga).fetch_optional(&mut *tx).await?;
        tx.commit().await?;
        records.map(Logged::from_stored).transpose().map_err(undecodable)
    }
}
