//! `stock` reserves what was ordered.

use gavotte::{Batch, Error, Service, Step, Tx, Undo, decline};
use gavotte_schemas::order::{
    self, OrderPlaced, OutOfStock, ReleaseStock, ReserveStock, StockReleased, StockReserved,
};

use crate::Shape;
use crate::rows::{Table, table};

const RESERVATIONS: Table = table!("reservations");

/// No order can have more than this many.
pub const SHELF: i32 = 1000;

/// The service's handlers.
pub struct Stock;

/// Migrates the service's table, and gives it its handlers.
pub async fn join(service: &mut Service, shape: Shape) -> Result<(), Error> {
    migrate(service).await?;
    shape.serve(service, Stock, [order::stock, order::stock_batch]).await
}

/// Migrates the service's table.
pub async fn migrate(service: &Service) -> Result<(), Error> {
    service.migrate(&sqlx::migrate!("migrations/stock")).await
}

fn decide(order: &OrderPlaced) -> Step<StockReserved, OutOfStock> {
    if order.quantity > SHELF {
        return decline(OutOfStock { sku: order.sku.clone() });
    }
    Ok(StockReserved { quantity: order.quantity })
}

impl order::Stock for Stock {
    async fn reserve_stock(
        &self,
        tx: &mut Tx,
        saga: ReserveStock,
    ) -> Step<StockReserved, OutOfStock> {
        let reserved = decide(&saga.order_placed)?;
        RESERVATIONS.insert(tx, &saga.id, &saga.order_placed).await?;
        Ok(reserved)
    }

    async fn release_stock(&self, tx: &mut Tx, saga: ReleaseStock) -> Undo<StockReleased> {
        RESERVATIONS.cancel(tx, &saga.id).await?;
        Ok(StockReleased {})
    }
}

impl order::StockBatch for Stock {
    async fn reserve_stock(
        &self,
        tx: &mut Tx,
        sagas: Vec<ReserveStock>,
    ) -> Batch<StockReserved, OutOfStock> {
        let orders = sagas.into_iter().map(|saga| (saga.id, saga.order_placed));
        RESERVATIONS.insert_accepted(tx, orders.collect(), decide).await
    }

    async fn release_stock(&self, tx: &mut Tx, sagas: Vec<ReleaseStock>) -> Batch<StockReleased> {
        RESERVATIONS.cancel_many(tx, sagas.iter().map(|saga| saga.id.as_str()).collect()).await?;
        Ok(sagas.into_iter().map(|saga| (saga.id, Ok(StockReleased {}))).collect())
    }
}
