//! The parcels example as real processes, on real Kafka and PostgreSQL, judged by the providers'
//! own records.

mod api;
mod audit;
mod bulk;
mod doubt;
mod system;
