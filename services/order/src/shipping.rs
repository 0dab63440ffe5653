//! `shipping` sends the order off, which cannot be undone.

use gavotte::{Batch, Error, Service, Step, Tx, decline};
use gavotte_schemas::order::{self, OrderPlaced, OrderShipped, Ship, Undeliverable};

use crate::Shape;
use crate::rows::{Table, table};

const SHIPMENTS: Table = table!("shipments");

/// No carrier goes to Antarctica.
pub const UNSERVED_COUNTRY: &str = "AQ";

/// The service's handlers.
pub struct Shipping;

/// Migrates the service's table, and gives it its handlers.
pub async fn join(service: &mut Service, shape: Shape) -> Result<(), Error> {
    migrate(service).await?;
    shape.serve(service, Shipping, [order::shipping, order::shipping_batch]).await
}

/// Migrates the service's table.
pub async fn migrate(service: &Service) -> Result<(), Error> {
    service.migrate(&sqlx::migrate!("migrations/shipping")).await
}

fn decide(order: &OrderPlaced) -> Step<OrderShipped, Undeliverable> {
    if order.country == UNSERVED_COUNTRY {
        return decline(Undeliverable { country: order.country.clone() });
    }
    Ok(OrderShipped {})
}

impl order::Shipping for Shipping {
    async fn ship(&self, tx: &mut Tx, saga: Ship) -> Step<OrderShipped, Undeliverable> {
        let shipped = decide(&saga.order_placed)?;
        SHIPMENTS.insert(tx, &saga.id, &saga.order_placed).await?;
        Ok(shipped)
    }
}

impl order::ShippingBatch for Shipping {
    async fn ship(&self, tx: &mut Tx, sagas: Vec<Ship>) -> Batch<OrderShipped, Undeliverable> {
        let orders = sagas.into_iter().map(|saga| (saga.id, saga.order_placed));
        SHIPMENTS.insert_accepted(tx, orders.collect(), decide).await
    }
}
