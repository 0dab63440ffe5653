//! Choreographed sagas on Kafka and PostgreSQL.
