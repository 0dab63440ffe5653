//! Choreographed sagas on Kafka and PostgreSQL.

pub mod avro;
