//! Choreographed sagas on Kafka and PostgreSQL.

mod config;

pub use config::{Config, ConfigError, ExposeSecret, SecretString};
pub mod avro;
