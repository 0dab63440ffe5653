//! Harder loads: the example's handlers, with stock totals and with trouble added.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use clap::ValueEnum;
use gavotte::{Batch, Service, Step, Tx, Undo, decline};
use gavotte_order::Shape;
use gavotte_order::payments::{self, Payments};
use gavotte_order::shipping::{self, Shipping};
use gavotte_order::stock::{self, Stock};
use gavotte_schemas::order::{
    self, OrderPlaced, OrderShipped, OutOfStock, PaymentDeclined, PaymentRefunded, PaymentTaken,
    RefundPayment, ReleaseStock, ReserveStock, Ship, StockReleased, StockReserved, TakePayment,
    Undeliverable,
};

/// What every row of the table `shelf` begins with.
pub(crate) const ON_SHELF: i64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Load {
    /// The peers' workload.
    #[default]
    Plain,
    /// Every saga updates one of ten stock rows, from two replicas.
    Hot,
    /// A third of the handlers decline after writing.
    Declines,
    /// One handler in a hundred takes 50 ms, and one in a thousand errs once.
    Erratic,
}

impl Load {
    pub(crate) fn articles(self) -> u32 {
        match self {
            Self::Plain => 1,
            Self::Hot => 10,
            Self::Declines | Self::Erratic => 100_000,
        }
    }

    /// Whether this load declines a saga's step, counted from 0.
    pub(crate) fn declines(self, id: &str, step: u8) -> bool {
        self == Self::Declines && lot(id, step).is_multiple_of(3)
    }
}

/// The same for a saga's step in every process.
fn lot(id: &str, step: u8) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((id, step))
}

pub(crate) async fn join(
    service: &mut Service,
    name: &str,
    shape: Shape,
    load: Load,
) -> anyhow::Result<()> {
    let harder = Harder { load, erred: Mutex::default() };
    match name {
        "stock" => {
            stock::migrate(service).await?;
            let stock = format!(
                "select pg_advisory_xact_lock(1); create table if not exists shelf (sku text primary key, quantity bigint) \
                 with (fillfactor = 50); insert into shelf select 'sku-' || n, {ON_SHELF} from generate_series(1, {}) n \
                 on conflict do nothing",
                load.articles()
            );
            sqlx::raw_sql(sqlx::AssertSqlSafe(stock)).execute(service.pool()).await?;
            shape.serve(service, harder, [order::stock, order::stock_batch]).await?;
        }
        "payments" => {
            payments::migrate(service).await?;
            shape.serve(service, harder, [order::payments, order::payments_batch]).await?;
        }
        _ => {
            shipping::migrate(service).await?;
            shape.serve(service, harder, [order::shipping, order::shipping_batch]).await?;
        }
    }
    Ok(())
}

struct Harder {
    load: Load,
    erred: Mutex<HashSet<String>>,
}

impl Harder {
    /// What becomes of a step once it has written.
    async fn trouble<T, D>(
        &self,
        id: &str,
        step: u8,
        result: Step<T, D>,
        no: fn() -> D,
    ) -> Step<T, D> {
        if self.load == Load::Erratic {
            match lot(id, step) % 1000 {
                0..10 => tokio::time::sleep(Duration::from_millis(50)).await,
                10 if self
                    .erred
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(id.to_owned()) =>
                {
                    return Err("an error that happens once".into());
                }
                _ => {}
            }
        }
        if self.load.declines(id, step) { decline(no()) } else { result }
    }

    async fn trouble_all<T, D>(&self, step: u8, batch: Batch<T, D>, no: fn() -> D) -> Batch<T, D> {
        let mut troubled = Vec::new();
        for (id, result) in batch? {
            let result = self.trouble(&id, step, result, no).await;
            troubled.push((id, result));
        }
        Ok(troubled)
    }
}

async fn move_stock(tx: &mut Tx, order: &OrderPlaced, sign: i32) -> sqlx::Result<()> {
    let update = sqlx::query("update shelf set quantity = quantity + $2 where sku = $1");
    update.bind(&order.sku).bind(sign * order.quantity).execute(tx).await.map(drop)
}

/// Sums by article first, since `update … from` applies only one of two changes to a row, and
/// locks in order, so that batches cannot deadlock.
async fn move_all_stock(tx: &mut Tx, orders: Vec<&OrderPlaced>, sign: i32) -> sqlx::Result<()> {
    let mut sums = BTreeMap::<&str, i32>::new();
    orders
        .into_iter()
        .for_each(|order| *sums.entry(&order.sku).or_default() += sign * order.quantity);
    let (skus, changes): (Vec<_>, Vec<_>) = sums.into_iter().unzip();
    let lock = "select from shelf where sku = any($1) order by sku for no key update";
    sqlx::query(lock).bind(&skus).execute(&mut *tx).await?;
    let update = "update shelf set quantity = quantity + change from unnest($1::text[], $2::int[]) as sums (sku, change) \
        where shelf.sku = sums.sku";
    sqlx::query(update).bind(skus).bind(changes).execute(tx).await.map(drop)
}

fn no_stock() -> OutOfStock {
    OutOfStock { sku: String::new() }
}

fn no_payment() -> PaymentDeclined {
    PaymentDeclined { reason: String::new() }
}

fn no_shipment() -> Undeliverable {
    Undeliverable { country: String::new() }
}

impl order::Stock for Harder {
    async fn reserve_stock(
        &self,
        tx: &mut Tx,
        saga: ReserveStock,
    ) -> Step<StockReserved, OutOfStock> {
        let result = order::Stock::reserve_stock(&Stock, tx, saga.clone()).await?;
        move_stock(tx, &saga.order_placed, -1).await?;
        self.trouble(&saga.id, 0, Ok(result), no_stock).await
    }

    async fn release_stock(&self, tx: &mut Tx, saga: ReleaseStock) -> Undo<StockReleased> {
        move_stock(tx, &saga.order_placed, 1).await?;
        order::Stock::release_stock(&Stock, tx, saga).await
    }
}

impl order::StockBatch for Harder {
    async fn reserve_stock(
        &self,
        tx: &mut Tx,
        sagas: Vec<ReserveStock>,
    ) -> Batch<StockReserved, OutOfStock> {
        let results = order::StockBatch::reserve_stock(&Stock, tx, sagas.clone()).await?;
        move_all_stock(tx, sagas.iter().map(|saga| &saga.order_placed).collect(), -1).await?;
        self.trouble_all(0, Ok(results), no_stock).await
    }

    async fn release_stock(&self, tx: &mut Tx, sagas: Vec<ReleaseStock>) -> Batch<StockReleased> {
        move_all_stock(tx, sagas.iter().map(|saga| &saga.order_placed).collect(), 1).await?;
        order::StockBatch::release_stock(&Stock, tx, sagas).await
    }
}

impl order::Payments for Harder {
    async fn take_payment(
        &self,
        tx: &mut Tx,
        saga: TakePayment,
    ) -> Step<PaymentTaken, PaymentDeclined> {
        let (id, result) =
            (saga.id.clone(), order::Payments::take_payment(&Payments, tx, saga).await);
        self.trouble(&id, 1, result, no_payment).await
    }

    async fn refund_payment(&self, tx: &mut Tx, saga: RefundPayment) -> Undo<PaymentRefunded> {
        order::Payments::refund_payment(&Payments, tx, saga).await
    }
}

impl order::PaymentsBatch for Harder {
    async fn take_payment(
        &self,
        tx: &mut Tx,
        sagas: Vec<TakePayment>,
    ) -> Batch<PaymentTaken, PaymentDeclined> {
        self.trouble_all(
            1,
            order::PaymentsBatch::take_payment(&Payments, tx, sagas).await,
            no_payment,
        )
        .await
    }

    async fn refund_payment(
        &self,
        tx: &mut Tx,
        sagas: Vec<RefundPayment>,
    ) -> Batch<PaymentRefunded> {
        order::PaymentsBatch::refund_payment(&Payments, tx, sagas).await
    }
}

impl order::Shipping for Harder {
    async fn ship(&self, tx: &mut Tx, saga: Ship) -> Step<OrderShipped, Undeliverable> {
        let (id, result) = (saga.id.clone(), order::Shipping::ship(&Shipping, tx, saga).await);
        self.trouble(&id, 2, result, no_shipment).await
    }
}

impl order::ShippingBatch for Harder {
    async fn ship(&self, tx: &mut Tx, sagas: Vec<Ship>) -> Batch<OrderShipped, Undeliverable> {
        self.trouble_all(2, order::ShippingBatch::ship(&Shipping, tx, sagas).await, no_shipment)
            .await
    }
}
