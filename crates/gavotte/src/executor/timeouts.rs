//! When the server ends a statement or an idle transaction, so that neither a handler that we gave
//! up on nor a frozen replica holds its locks for ever.
//!
//! Setting them in each transaction costs the server time, so a connection asks for them when it
//! starts. A pooler refuses or ignores that, and its connections then set them each time.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection};

const SETTINGS: [&str; 2] = ["statement_timeout", "idle_in_transaction_session_timeout"];

/// Enough for any handler with the usual time limit.
const LEAST_MS: u64 = 11_000;

pub(super) struct Timeouts {
    ms: AtomicU64,
    refused_at_start: AtomicBool,
}

impl Timeouts {
    pub(super) fn new() -> Self {
        Self { ms: LEAST_MS.into(), refused_at_start: false.into() }
    }

    pub(super) fn get(&self) -> Duration {
        Duration::from_millis(self.ms.load(Relaxed))
    }

    /// Keeps the server from cutting off a handler that has this time limit.
    pub(super) fn allow(&self, time_limit: Duration) {
        let ms =
            time_limit.saturating_add(Duration::from_secs(1)).as_millis().min(i32::MAX as u128);
        self.ms.fetch_max(ms as u64, Relaxed);
    }

    /// A new connection, with the timeout that its session has.
    pub(super) async fn connect(
        &self,
        options: &PgConnectOptions,
    ) -> sqlx::Result<(PgConnection, u64)> {
        if !self.refused_at_start.load(Relaxed) {
            let ms = self.ms.load(Relaxed);
            match PgConnection::connect_with(
                &options.clone().options(SETTINGS.map(|name| (name, ms))),
            )
            .await
            {
                Ok(mut connection) => {
                    let taken = "select count(*) = 2 from pg_settings where name = any($1) and setting = $2";
                    let taken = sqlx::query_scalar(taken).bind(SETTINGS).bind(ms.to_string());
                    let taken: bool = taken.fetch_one(&mut connection).await?;
                    return Ok((connection, if taken { ms } else { 0 }));
                }
                Err(sqlx::Error::Database(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let connection = PgConnection::connect_with(options).await?;
        self.refused_at_start.store(true, Relaxed);
        Ok((connection, 0))
    }

    /// What must follow each `BEGIN` in a session that has this timeout.
    pub(super) fn after_begin(&self, session_ms: u64) -> String {
        match self.ms.load(Relaxed) {
            ms if ms == session_ms => String::new(),
            ms => SETTINGS.map(|name| format!(";set local {name}={ms}")).concat(),
        }
    }
}
