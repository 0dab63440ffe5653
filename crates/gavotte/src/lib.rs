//! Choreographed sagas on Kafka and PostgreSQL.
//!
//! A contract declares a saga, `gavotte-build` turns it into one trait for each service, and a
//! [`Service`] runs the handlers that implement it. [`Sagas`] starts sagas, waits for them and
//! cancels them. The manual is in the repository's `docs/` folder.

mod access;
pub mod avro;
mod cause;
mod clock;
mod completions;
mod config;
mod diagnostics;
mod driver;
mod error;
pub mod events;
mod executor;
mod handler;
mod injection;
mod interpose;
mod kafka;
pub mod monitor;
mod outbox;
pub mod parked;
mod probes;
mod registry;
mod rollout;
mod runtime;
mod saga;
mod sagas;
mod service;
mod startup;
mod store;
mod telemetry;
mod tls;
mod transactional;

// For the `gavotte` command and `gavotte-test` alone. Any release may change them.
#[doc(hidden)]
pub mod bridge;
#[doc(hidden)]
pub mod census;
#[doc(hidden)]
pub mod doctor;
#[doc(hidden)]
pub mod harness;
#[doc(hidden)]
pub mod partitions;
#[doc(hidden)]
pub mod provision;

pub use access::Denial;
pub use cause::{Cause, CauseKind};
pub use completions::{Completion, Completions};
pub use config::{Config, ConfigError, ExposeSecret, SecretString, secret_from_env};
pub use config::{RegistryConfig, Subjects};
pub use error::{BoxError, Error, Halt};
pub use gavotte_protocol::Retry;
pub use gavotte_protocol::record::{IdError, MAX_ID_BYTES};
pub use handler::{
    Attempted, Batch, Call, Input, Never, Participant, Reconcile, Reply, Step, StepError, Tx, Undo,
    answer, decline, defer, pending, refused, rejected,
};
pub use saga::Saga;
pub use sagas::{
    Cancellation, Cancelling, OnStart, OnStartBatch, Outcome, Sagas, Start, Started, Starter,
};
pub use service::{Halted, Health, Probe, Running, Service, shutdown_signal};
pub use telemetry::{LogFormat, trace_context};
pub use transactional::Transactional;

/// What generated code needs. Not for users.
#[doc(hidden)]
pub mod generated {
    pub use crate::handler::{InputError, Reader};
    pub use crate::saga::AnyEvent;
}
