//! The transaction that a handler writes in.

use std::ops::{Deref, DerefMut};

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use sqlx::postgres::{PgQueryResult, PgRow, PgStatement, PgTypeInfo};
use sqlx::{
    Acquire, Describe, Either, Execute, Executor, PgConnection, Postgres, SqlStr, Transaction,
};

/// The open transaction that will also commit the handler's verdict.
///
/// Pass `&mut *tx` wherever sqlx takes an executor, `query!` included, and `tx` where a function
/// takes `&mut PgConnection`. `tx.begin()` makes a savepoint. Never send `COMMIT` or `ROLLBACK`.
#[derive(Debug)]
pub struct Tx {
    pub(crate) connection: PgConnection,
    /// The server's timeouts in this session; 0 if each transaction has to set them.
    pub(crate) timeout_ms: u64,
    /// Whether a handler has reached the connection. One that declines without has nothing to
    /// roll back.
    pub(crate) touched: bool,
}

impl Deref for Tx {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.connection
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut PgConnection {
        self.touched = true;
        &mut self.connection
    }
}

impl<'c> Executor<'c> for &'c mut Tx {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        self.deref_mut().fetch_many(query)
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        self.deref_mut().fetch_optional(query)
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        types: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        self.deref_mut().prepare_with(sql, types)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'c: 'e,
    {
        self.deref_mut().describe(sql)
    }
}

impl<'c> Acquire<'c> for &'c mut Tx {
    type Database = Postgres;
    type Connection = &'c mut PgConnection;

    fn acquire(self) -> BoxFuture<'c, sqlx::Result<&'c mut PgConnection>> {
        self.deref_mut().acquire()
    }

    fn begin(self) -> BoxFuture<'c, sqlx::Result<Transaction<'c, Postgres>>> {
        Acquire::begin(self.deref_mut())
    }
}
