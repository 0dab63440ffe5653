//! The trip example: book a flight, a hotel and a car at outside providers, or none of them.
//!
//! Each public module is one service, with a database of its own. The contract is `schemas/trip`.

mod agent;
pub mod cars;
pub mod flights;
pub mod hotels;
pub mod mailer;
pub mod provider;
pub mod trips;
