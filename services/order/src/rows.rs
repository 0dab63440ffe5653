//! The four services' tables have the same columns, so they share their statements.

use gavotte::{Batch, Step, Tx};
use gavotte_schemas::order::OrderPlaced;
use sqlx::PgConnection;

/// The statements of one table.
pub(crate) struct Table {
    pub(crate) insert: &'static str,
    pub(crate) insert_many: &'static str,
    pub(crate) cancel: &'static str,
    pub(crate) cancel_many: &'static str,
}

macro_rules! table {
    ($name:literal) => {
        $crate::rows::Table {
            insert: concat!("insert into ", $name, " values ($1, $2, $3)"),
            insert_many: concat!(
                "insert into ",
                $name,
                " select * from unnest($1::text[], $2::text[], $3::int[])"
            ),
            cancel: concat!("update ", $name, " set cancelled = true where id = $1"),
            cancel_many: concat!("update ", $name, " set cancelled = true where id = any($1)"),
        }
    };
}
pub(crate) use table;

impl Table {
    pub(crate) async fn insert(
        &self,
        tx: &mut PgConnection,
        id: &str,
        order: &OrderPlaced,
    ) -> sqlx::Result<()> {
        let insert = sqlx::query(self.insert).bind(id).bind(&order.sku).bind(order.quantity);
        insert.execute(tx).await.map(drop)
    }

    pub(crate) async fn insert_many(
        &self,
        tx: &mut PgConnection,
        orders: Vec<(&str, &OrderPlaced)>,
    ) -> sqlx::Result<()> {
        let columns =
            orders.into_iter().map(|(id, order)| (id, order.sku.as_str(), order.quantity));
        let (ids, skus, quantities): (Vec<_>, Vec<_>, Vec<_>) = columns.collect();
        sqlx::query(self.insert_many)
            .bind(ids)
            .bind(skus)
            .bind(quantities)
            .execute(tx)
            .await
            .map(drop)
    }

    /// A batch step: decides on each order, and inserts those that it accepts in one statement.
    pub(crate) async fn insert_accepted<T, D>(
        &self,
        tx: &mut Tx,
        orders: Vec<(String, OrderPlaced)>,
        decide: fn(&OrderPlaced) -> Step<T, D>,
    ) -> Batch<T, D> {
        let results: Vec<Step<T, D>> = orders.iter().map(|(_, order)| decide(order)).collect();
        let accepted = orders.iter().zip(&results).filter(|(_, result)| result.is_ok());
        let accepted = accepted.map(|((id, order), _)| (id.as_str(), order)).collect();
        self.insert_many(tx, accepted).await?;
        Ok(orders.into_iter().map(|(id, _)| id).zip(results).collect())
    }

    pub(crate) async fn cancel(&self, tx: &mut Tx, id: &str) -> sqlx::Result<()> {
        sqlx::query(self.cancel).bind(id).execute(tx).await.map(drop)
    }

    /// Planned afresh each time: a plan cached while the table was small would scan all of it.
    pub(crate) async fn cancel_many(&self, tx: &mut Tx, ids: Vec<&str>) -> sqlx::Result<()> {
        sqlx::query(self.cancel_many).persistent(false).bind(ids).execute(tx).await.map(drop)
    }
}
