//! Runs handlers in transactions: one saga in each, a group in turn, or a batch at once.
//!
//! Steps and starts share this. Each list of jobs writes its verdicts last, in one statement, so a
//! conflict on any of them rolls all of it back. A job that fails in company spends no retry: it
//! is first tried alone.

mod connections;
mod group;
mod lane;
mod list;
mod timeouts;

use std::time::Duration;

pub(crate) use self::connections::{Connections, Lease};
pub(crate) use self::lane::{Lane, Shape};
use crate::handler::{Failure, Tx};

/// Why a job, run alone, came to nothing.
pub(crate) enum Trouble {
    Handler(Failure),
    /// The service's own database is unavailable, which is no fault of the job's.
    Outage(String),
}

/// What a lane's jobs are, and what comes of them.
pub(crate) trait Handling: Send + Sync + 'static {
    type Job: Send + Sync + 'static;
    type Answer: Send + Sync + 'static;

    /// How long one call of the handler may take.
    fn time_limit(&self) -> Duration;

    /// Returns the jobs that still need their handler, and disposes of the others. After a
    /// failure, any of them may turn out to have been committed.
    fn screen(
        &self,
        lease: &mut Lease,
        jobs: Vec<Self::Job>,
        after_failure: bool,
    ) -> impl Future<Output = Vec<Self::Job>> + Send;

    /// Calls the handler once. Only a batch handler is given more than one job.
    fn handle(
        &self,
        tx: &mut Tx,
        jobs: &[Self::Job],
    ) -> impl Future<Output = Result<Vec<Result<Self::Answer, Failure>>, Failure>> + Send;

    /// Whether the handler's writes go with this answer. Those of a decline or a skip do not.
    fn keeps_writes(answer: &Self::Answer) -> bool;

    /// Writes the answers and commits. `more` says that the connection is wanted again at once.
    fn commit(
        &self,
        lease: &mut Lease,
        done: &[(Self::Job, Self::Answer)],
        more: bool,
    ) -> impl Future<Output = sqlx::Result<()>> + Send;

    fn committed(&self, done: Vec<(Self::Job, Self::Answer)>);

    /// Nothing of the job's is left in the lease's transaction.
    fn failed(
        &self,
        lease: &mut Lease,
        job: Self::Job,
        trouble: Trouble,
    ) -> impl Future<Output = ()> + Send;
}
