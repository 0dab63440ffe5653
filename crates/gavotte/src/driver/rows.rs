//! Rows that no handler's writes go with, committed together.
//!
//! An external step writes its row before and after its call. With thousands of calls under way, a
//! commit for each would be the limit.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use crate::executor::{Handling, Lane, Lease, Shape, Trouble};
use crate::handler::{Failure, Tx};
use crate::runtime::Runtime;
use crate::store::{Store, Write, is_outage, within};

type Job = (Write, oneshot::Sender<sqlx::Result<()>>);

#[derive(Clone)]
pub(super) struct RowWriter(Arc<Lane<Rows>>);

impl RowWriter {
    pub(super) fn new(runtime: &Arc<Runtime>) -> Self {
        Self(Lane::new(runtime, "", Rows(runtime.store.clone()), Shape::Batch, None))
    }

    /// The caller must hold no connection, or all could be waiting for one another.
    pub(super) async fn write(&self, write: Write) -> sqlx::Result<()> {
        let (reply, written) = oneshot::channel();
        self.0.push((write, reply));
        written.await.unwrap_or(Err(sqlx::Error::PoolClosed))
    }
}

/// Writes rows, and commits the lease's transaction with them.
pub(super) async fn commit(
    store: &Store,
    lease: &mut Lease,
    mut writes: Vec<Write>,
    more: bool,
) -> sqlx::Result<()> {
    let statement = store.step_statement(&writes);
    if statement.is_none() {
        let limit = lease.patience();
        let written =
            within(limit, store.write_steps(lease.for_verdicts().await?, &mut writes)).await;
        if written.as_ref().is_err_and(is_outage) {
            lease.discard();
        }
        written?;
    }
    lease.commit(&statement.unwrap_or_default(), more).await
}

/// A batch whose handler does nothing.
struct Rows(Arc<Store>);

impl Handling for Rows {
    type Job = Job;
    type Answer = ();

    fn time_limit(&self) -> Duration {
        Duration::from_secs(1)
    }

    async fn screen(&self, _: &mut Lease, jobs: Vec<Job>, _: bool) -> Vec<Job> {
        jobs
    }

    async fn handle(&self, _: &mut Tx, jobs: &[Job]) -> Result<Vec<Result<(), Failure>>, Failure> {
        Ok(jobs.iter().map(|_| Ok(())).collect())
    }

    fn keeps_writes((): &()) -> bool {
        true
    }

    async fn commit(&self, lease: &mut Lease, done: &[(Job, ())], more: bool) -> sqlx::Result<()> {
        commit(&self.0, lease, done.iter().map(|((write, _), ())| write.clone()).collect(), more)
            .await
    }

    fn committed(&self, done: Vec<(Job, ())>) {
        done.into_iter().for_each(|((_, reply), ())| _ = reply.send(Ok(())));
    }

    async fn failed(&self, _: &mut Lease, (_, reply): Job, trouble: Trouble) {
        let _gone = reply.send(Err(trouble.into_sqlx()));
    }
}
