//! `payments` charges for what was reserved.

use gavotte::{Batch, Error, Service, Step, Tx, Undo, decline};
use gavotte_schemas::order::{
    self, OrderPlaced, PaymentDeclined, PaymentRefunded, PaymentTaken, RefundPayment, TakePayment,
};

use crate::Shape;
use crate::rows::{Table, table};

const PAYMENTS: Table = table!("payments");

const PRICE_CENTS: i64 = 1250;

/// No order is paid for that has more than this many.
pub const CREDIT: i32 = 100;

/// The service's handlers.
pub struct Payments;

/// Migrates the service's table, and gives it its handlers.
pub async fn join(service: &mut Service, shape: Shape) -> Result<(), Error> {
    migrate(service).await?;
    shape.serve(service, Payments, [order::payments, order::payments_batch]).await
}

/// Migrates the service's table.
pub async fn migrate(service: &Service) -> Result<(), Error> {
    service.migrate(&sqlx::migrate!("migrations/payments")).await
}

fn decide(order: &OrderPlaced) -> Step<PaymentTaken, PaymentDeclined> {
    if order.quantity > CREDIT {
        return decline(PaymentDeclined { reason: "over the credit limit".to_owned() });
    }
    Ok(PaymentTaken { cents: PRICE_CENTS * i64::from(order.quantity) })
}

impl order::Payments for Payments {
    async fn take_payment(
        &self,
        tx: &mut Tx,
        saga: TakePayment,
    ) -> Step<PaymentTaken, PaymentDeclined> {
        let taken = decide(&saga.order_placed)?;
        PAYMENTS.insert(tx, &saga.id, &saga.order_placed).await?;
        Ok(taken)
    }

    async fn refund_payment(&self, tx: &mut Tx, saga: RefundPayment) -> Undo<PaymentRefunded> {
        PAYMENTS.cancel(tx, &saga.id).await?;
        Ok(PaymentRefunded {})
    }
}

impl order::PaymentsBatch for Payments {
    async fn take_payment(
        &self,
        tx: &mut Tx,
        sagas: Vec<TakePayment>,
    ) -> Batch<PaymentTaken, PaymentDeclined> {
        let orders = sagas.into_iter().map(|saga| (saga.id, saga.order_placed));
        PAYMENTS.insert_accepted(tx, orders.collect(), decide).await
    }

    async fn refund_payment(
        &self,
        tx: &mut Tx,
        sagas: Vec<RefundPayment>,
    ) -> Batch<PaymentRefunded> {
        PAYMENTS.cancel_many(tx, sagas.iter().map(|saga| saga.id.as_str()).collect()).await?;
        Ok(sagas.into_iter().map(|saga| (saga.id, Ok(PaymentRefunded {}))).collect())
    }
}
