//! `cars` books cars with the rental firm.

use gavotte::{Call, Step, Undo};
use gavotte_calls::Policy;
use gavotte_calls::refine::MaxChars;
use gavotte_schemas::trip::{self, BookCar, CancelCar, CarBooked, CarRental, Unavailable};

use crate::agent::{Agent, BOOKING_RETRY};

/// Runs the service until it is told to stop.
pub async fn run() -> anyhow::Result<()> {
    let policy =
        Policy::new().field("model", |it: &CarRental| &it.model, Policy::of::<MaxChars<40>>());
    let (mut service, agent) = Agent::connect("cars", policy).await?;
    service.serve(trip::cars(agent).retry::<BookCar>(BOOKING_RETRY)).await?;
    Ok(service.run().await?)
}

impl trip::Cars for Agent<CarRental> {
    async fn book_car(&self, call: &mut Call, saga: BookCar) -> Step<CarBooked, Unavailable> {
        let confirmation = self.book(call, &saga.id, saga.trip_requested.car_rental).await?;
        Ok(CarBooked { confirmation })
    }

    async fn cancel_car(&self, call: &mut Call, saga: CancelCar) -> Undo {
        self.cancel(call, &saga.id).await
    }
}
