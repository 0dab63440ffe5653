//! The connections that handlers run on.
//!
//! sqlx's pool pings a connection on each release, and its transactions cost a round trip to begin
//! and one to commit. Here the verdict travels with `COMMIT AND CHAIN`, so a busy step takes one
//! round trip besides its handler's. No connection rests inside a transaction.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgTransactionManager};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use sqlx_core::transaction::TransactionManager;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::timeouts::Timeouts;
use crate::handler::Tx;
use crate::runtime::Locked;
use crate::store::{PATIENCE, is_outage, patiently, within};

/// How deep in transactions sqlx believes a connection to be. A `begin()` that fails or is cancelled
/// makes it roll back one level too many. From level 1 that is a `ROLLBACK`, after which the
/// handler's writes would commit by themselves; from deeper it names a savepoint that does not
/// exist, which only aborts the transaction.
const DEPTH: usize = 4;

/// Does nothing inside a transaction, and fails outside one.
const STILL_OPEN: &str = "savepoint s;release s";

pub(crate) struct Connections {
    options: PgConnectOptions,
    pub(crate) size: usize,
    permits: Arc<Semaphore>,
    waiting: AtomicUsize,
    idle: Mutex<Vec<(Tx, Stage)>>,
    timeouts: Timeouts,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Idle,
    /// In a transaction that holds nothing.
    Begun,
    InUse,
}

impl Connections {
    pub(crate) fn new(options: PgConnectOptions, size: usize) -> Self {
        Self {
            options,
            size,
            permits: Arc::new(Semaphore::new(size)),
            waiting: 0.into(),
            idle: Mutex::default(),
            timeouts: Timeouts::new(),
        }
    }

    /// Keeps the server from cutting off a handler that has this time limit.
    pub(crate) fn allow(&self, time_limit: Duration) {
        self.timeouts.allow(time_limit);
    }

    /// A lease that holds nothing yet.
    pub(crate) fn lease(self: &Arc<Self>) -> Lease {
        Lease { connections: self.clone(), permit: None, held: None }
    }

    pub(crate) fn has_waiters(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    pub(crate) async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle.locked());
        for (tx, _) in idle {
            let _already_gone = tx.connection.close().await;
        }
    }

    async fn connect(&self) -> sqlx::Result<(Tx, Stage)> {
        let (mut connection, timeout_ms) = self.timeouts.connect(&self.options).await?;
        // From here on sqlx believes that a transaction is open, as one is whenever a handler has
        // the connection. So a handler's `begin()` is a savepoint, never a commit of ours.
        for _ in 0..DEPTH {
            std::mem::forget(connection.begin().await?);
        }
        let begin = format!("rollback;begin{}", self.timeouts.after_begin(timeout_ms));
        sqlx::raw_sql(AssertSqlSafe(begin)).execute(&mut connection).await?;
        Ok((Tx { connection, timeout_ms, touched: false }, Stage::Begun))
    }
}

/// The use of one connection. Dropping it closes the connection; [`Lease::release`] keeps it.
pub(crate) struct Lease {
    connections: Arc<Connections>,
    permit: Option<OwnedSemaphorePermit>,
    held: Option<(Tx, Stage)>,
}

impl Lease {
    /// Waits for this lease's turn.
    pub(crate) async fn acquire(&mut self) {
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }

        if self.permit.is_none() {
            let connections = &self.connections;
            connections.waiting.fetch_add(1, Relaxed);
            let _waiting = Waiting(&connections.waiting);
            self.permit = connections.permits.clone().acquire_owned().await.ok();
            self.held = connections.idle.locked().pop();
        }
    }

    /// The transaction, which is begun if need be.
    pub(crate) async fn begin(&mut self) -> sqlx::Result<&mut Tx> {
        self.acquire().await;
        if self.stage() == Some(Stage::Idle) {
            let begin = format!("begin{}", self.after_begin());
            // The server may have closed an idle connection; a new one then tells the truth.
            if self.execute(begin, Stage::Begun).await.is_err() {
                self.held = None;
            }
        }
        let (tx, stage) = self.connect().await?;
        *stage = Stage::InUse;
        Ok(tx)
    }

    /// The connection, in the open transaction if there is one.
    pub(crate) async fn connection(&mut self) -> sqlx::Result<&mut PgConnection> {
        self.acquire().await;
        let (tx, stage) = self.connect().await?;
        if *stage == Stage::Begun {
            *stage = Stage::InUse;
        }
        Ok(&mut tx.connection)
    }

    /// The connection, for verdicts that do not travel with their commit. It fails if a handler has
    /// ended the transaction, as they would then commit without that handler's writes.
    pub(crate) async fn for_verdicts(&mut self) -> sqlx::Result<&mut PgConnection> {
        if self.is_in_use() {
            self.run(STILL_OPEN).await?;
        }
        self.connection().await
    }

    /// Whether it has had its turn, and so keeps others waiting.
    pub(crate) fn is_held(&self) -> bool {
        self.permit.is_some()
    }

    /// Whether a transaction is open that may hold writes.
    pub(crate) fn is_in_use(&self) -> bool {
        self.stage() == Some(Stage::InUse)
    }

    /// Whether the last handler reached the connection.
    pub(crate) fn is_touched(&self) -> bool {
        self.held.as_ref().is_some_and(|(tx, _)| tx.touched)
    }

    /// Whether sqlx has rolled the transaction back behind the handler's back, which it does when
    /// a nested `begin()` fails or is cancelled.
    pub(crate) fn is_broken(&self) -> bool {
        self.held.as_ref().is_some_and(|(tx, _)| {
            PgTransactionManager::get_transaction_depth(&tx.connection) != DEPTH
        })
    }

    /// Runs statements of ours in the open transaction.
    pub(crate) async fn run(&mut self, sql: &str) -> sqlx::Result<()> {
        self.execute(sql.to_owned(), Stage::InUse).await
    }

    /// Runs `last`, a statement or nothing, and commits. With `chain`, the next transaction begins
    /// in the same round trip.
    pub(crate) async fn commit(&mut self, last: &str, chain: bool) -> sqlx::Result<()> {
        self.connection().await?;
        match (self.stage(), chain) {
            (Some(Stage::Idle), _) if last.is_empty() => Ok(()),
            (Some(Stage::Idle), _) => self.execute(last.to_owned(), Stage::Idle).await,
            // Both forms fail if a handler has ended the transaction, rather than commit a verdict
            // without its writes.
            (_, true) => {
                let sql = format!("{last};commit and chain{}", self.after_begin());
                self.execute(sql, Stage::Begun).await
            }
            (_, false) => self.execute(format!("{STILL_OPEN};{last};commit"), Stage::Idle).await,
        }
    }

    /// Empties the transaction. An error means that the database is unavailable.
    pub(crate) async fn rollback(&mut self) -> sqlx::Result<()> {
        if !self.is_in_use() {
            return Ok(());
        }
        let result =
            self.execute(format!("rollback;begin{}", self.after_begin()), Stage::Begun).await;
        result.inspect_err(|_| self.discard())
    }

    /// Closes the connection, which rolls back whatever it was doing.
    pub(crate) fn discard(&mut self) {
        self.held = None;
    }

    /// Gives the connection back. An empty transaction is left open only for someone who waits.
    pub(crate) async fn release(&mut self) {
        let keep_open = self.stage() == Some(Stage::Begun) && self.connections.has_waiters();
        if self.stage().is_some_and(|stage| stage != Stage::Idle)
            && !keep_open
            && self.execute("rollback".to_owned(), Stage::Idle).await.is_err()
        {
            self.discard();
        }
        if let Some(held) = self.held.take() {
            self.connections.idle.locked().push(held);
        }
        self.permit = None;
    }

    /// How long a statement of ours may take: it may wait for a lock as long as the server lets it.
    pub(crate) fn patience(&self) -> Duration {
        PATIENCE + self.connections.timeouts.get()
    }

    fn after_begin(&self) -> String {
        self.connections.timeouts.after_begin(self.held.as_ref().map_or(0, |(tx, _)| tx.timeout_ms))
    }

    fn stage(&self) -> Option<Stage> {
        self.held.as_ref().map(|(_, stage)| *stage)
    }

    async fn connect(&mut self) -> sqlx::Result<&mut (Tx, Stage)> {
        let held = match self.held.take() {
            Some(held) => held,
            None => patiently(self.connections.connect()).await?,
        };
        Ok(self.held.insert(held))
    }

    async fn execute(&mut self, sql: String, then: Stage) -> sqlx::Result<()> {
        let limit = self.patience();
        let Some((tx, stage)) = &mut self.held else { return Err(sqlx::Error::PoolClosed) };
        let result =
            within(limit, sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut tx.connection)).await;
        match &result {
            Ok(_) => *stage = then,
            Err(error) if is_outage(error) => self.discard(),
            Err(_) if *stage == Stage::Idle => {}
            Err(_) => *stage = Stage::InUse,
        }
        result.map(drop)
    }
}
