//! All of the framework's SQL, in the service's own schema.
//!
//! No statement relies on session state, so all of it works through a transaction pooler.

mod census;
mod checkpoints;
mod gauges;
mod halts;
mod held;
mod history;
mod inbox;
mod inspect;
mod logs;
mod migrate;
mod outbox;
mod own_migrations;
mod parked;
mod pool;
mod prune;
mod published;
mod starts;
mod steps;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gavotte_protocol::Timestamp;
use gavotte_protocol::fold::State;
use gavotte_protocol::record::Trace;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, PgPool, PgTransaction};

pub(crate) use self::census::stored_sagas;
pub(crate) use self::checkpoints::Keeps;
pub(crate) use self::held::{HANDED_OUT, HELD_BYTES, HeldChanges, HeldEvent, Incoming, Standing};
pub(crate) use self::history::{
    AuditRow, CaptureGroup, Cursor, Found, Lane, RateRow, Sample, Stored, TIERS, WaitRow,
};
pub(crate) use self::inbox::{Known, Reading};
pub(crate) use self::inspect::{Server, Tables};
pub(crate) use self::logs::{Log, LogEnds};
pub(crate) use self::migrate::script;
pub(crate) use self::outbox::{OutboxKey, OutboxRow};
pub(crate) use self::own_migrations::migrate_own;
pub(crate) use self::pool::application_pool;
pub(crate) use self::starts::StartRow;
pub(crate) use self::steps::{Address, Journaled, Write};

/// The longest that one of our own database operations may take. A connection that has gone
/// silent is given up after this.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// The connections for checkpoints, the outbox and other bookkeeping.
pub(crate) const BOOKKEEPING_CONNECTIONS: u32 = 3;

/// Our tables go from empty to huge within seconds, and a cached plan that scans one would outlive
/// that. The timeout frees the locks of a frozen replica.
const BEGIN: &str = "begin isolation level read committed; set local enable_seqscan = off; \
    set local enable_hashjoin = off; set local enable_mergejoin = off; set local jit = off; \
    set local idle_in_transaction_session_timeout = '10s'";

#[derive(Debug)]
pub(crate) struct Store {
    pool: PgPool,
    /// Safe in SQL: service names are `[a-z0-9_]`.
    schema: String,
    begun: AtomicU64,
}

impl Store {
    pub(crate) fn new(options: PgConnectOptions, service: &str) -> Self {
        let pool = pool::bookkeeping_pool(options);
        Self { pool, schema: schema_of(service), begun: AtomicU64::new(0) }
    }

    pub(crate) async fn now(&self) -> sqlx::Result<Timestamp> {
        let now = "select (extract(epoch from clock_timestamp()) * 1000)::bigint";
        sqlx::query_scalar(now).fetch_one(&self.pool).await.map(Timestamp)
    }

    pub(crate) async fn close(&self) {
        self.pool.close().await;
    }

    /// `text` with the service's schema in place of `@`. It must hold no user's text.
    fn sql(&self, text: &str) -> AssertSqlSafe<String> {
        AssertSqlSafe(text.replace('@', &self.schema))
    }

    pub(crate) async fn begin(&self) -> sqlx::Result<PgTransaction<'static>> {
        self.pool.begin_with(BEGIN).await.inspect(|_| _ = self.begun.fetch_add(1, Relaxed))
    }

    /// It grows while the database answers.
    pub(crate) fn transactions_begun(&self) -> u64 {
        self.begun.load(Relaxed)
    }
}

fn schema_of(service: &str) -> String {
    format!("gavotte_{service}")
}

/// Gives a database operation at most [`PATIENCE`].
pub(crate) async fn patiently<T>(
    operation: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    within(PATIENCE, operation).await
}

pub(crate) async fn within<T>(
    limit: Duration,
    operation: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let result = tokio::time::timeout(limit, operation).await;
    result.map_err(|elapsed| sqlx::Error::Io(elapsed.into()))?
}

/// Whether an error comes from the database being unavailable, rather than from a statement.
pub(crate) fn is_outage(error: &sqlx::Error) -> bool {
    // Lost connections, exhausted resources, shutdowns, system errors, and a read-only standby.
    const OUTAGES: [&str; 5] = ["08", "53", "57P", "58", "25006"];
    match error {
        sqlx::Error::Database(error) => {
            error.code().is_some_and(|code| OUTAGES.iter().any(|class| code.starts_with(class)))
        }
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) => true,
        _ => matches!(error, sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed),
    }
}

/// States as they are stored: by position here.
const STATES: [State; 5] =
    [State::Running, State::Finishing, State::Compensating, State::Completed, State::Compensated];

fn state_code(state: State) -> i16 {
    STATES.iter().position(|&known| known == state).unwrap_or_default() as i16
}

/// One column of some rows, to bind as an array.
fn column<'a, R, T>(rows: &'a [R], cell: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(cell).collect()
}

/// Text as an SQL literal, for the statements that travel with their `COMMIT` and so can have no
/// parameters. All but letters, digits, `-` and `_` is escaped, so no text can end the literal.
fn text_literal(text: &str) -> String {
    let mut literal = String::with_capacity(text.len() + 3);
    literal.push_str("E'");
    for character in text.chars() {
        if character.is_ascii_alphanumeric() || matches!(character, '-' | '_') {
            literal.push(character);
        } else {
            literal.push_str(&format!("\\U{:08x}", u32::from(character)));
        }
    }
    literal.push('\'');
    literal
}

/// `None` for so many bytes that parsing them would cost more than another round trip.
fn bytes_literal(bytes: &[u8]) -> Option<String> {
    (bytes.len() <= 8192).then(|| format!("E'\\\\x{}'", hex::encode(bytes)))
}

/// A trace as the `trace` columns hold it.
pub(crate) fn trace_column(trace: Option<&Trace>) -> Option<String> {
    serde_json::to_string(trace?).ok()
}

/// A damaged trace is no reason to refuse a cancel or a completion.
pub(crate) fn read_trace(column: Option<&str>) -> Option<Trace> {
    serde_json::from_str(column?).ok()
}

fn undecodable(error: impl std::error::Error + Send + Sync + 'static) -> sqlx::Error {
    sqlx::Error::Decode(Box::new(error))
}
