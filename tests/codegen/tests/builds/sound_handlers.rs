//! Builds: the twin of the files beside it, which also uses `Tx` in each way that sqlx allows.

use gavotte::{Step, Tx, Undo, decline};
use gavotte_codegen_tests::prelude;
use sqlx::{Acquire, PgConnection, PgExecutor, Postgres};

struct Stock;

impl prelude::Stock for Stock {
    async fn hold(
        &self,
        tx: &mut Tx,
        saga: prelude::Hold,
    ) -> Step<Option<prelude::Option>, prelude::HoldDeclined> {
        executor(&mut *tx).await?;
        acquirer(&mut *tx).await?;
        connection(tx).await?;
        match saga.string.text {
            Some(_) => Ok(Some(prelude::Option { items: vec![saga.string] })),
            None => decline(prelude::Result {}),
        }
    }

    async fn release(&self, tx: &mut Tx, _: prelude::Release) -> Undo {
        let mut savepoint = tx.begin().await?;
        executor(&mut *savepoint).await?;
        Ok(savepoint.commit().await?)
    }
}

async fn executor(executor: impl PgExecutor<'_>) -> sqlx::Result<()> {
    sqlx::query("select").execute(executor).await.map(drop)
}

// With `async fn`, the compiler cannot prove this `Send` for any of sqlx's own types either.
#[allow(clippy::manual_async_fn)]
fn acquirer<'a, 'c>(
    source: impl Acquire<'c, Database = Postgres> + Send + 'a,
) -> impl Future<Output = sqlx::Result<()>> + Send + 'a {
    async move { executor(&mut *source.acquire().await?).await }
}

async fn connection(connection: &mut PgConnection) -> sqlx::Result<()> {
    executor(connection).await
}

#[test]
fn serves() {
    drop(prelude::stock(Stock));
}
