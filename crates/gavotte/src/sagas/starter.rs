//! Starting sagas in transactions that Gavotte owns, in any of the three handler shapes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Semaphore, oneshot};

use super::pace::Pace;
use super::started::Origin;
use super::{Client, Sagas, Started};
use crate::executor::{Handling, Lane, Lease, Shape, Trouble};
use crate::handler::{Failure, Tx};
use crate::store::{OutboxRow, patiently, within};
use crate::{BoxError, Error, Saga};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Callers beyond this many wait before their start is even encoded.
const MOST_QUEUED: usize = 4096;

/// One saga that is being started.
pub struct Start<S: Saga> {
    /// Its start event.
    pub event: S::Start,
    row: OutboxRow,
    reply: oneshot::Sender<Result<Started, Error>>,
}

impl<S: Saga> Start<S> {
    /// Its business id.
    pub fn id(&self) -> &str {
        &self.row.id
    }

    /// One that no caller waits for.
    pub(super) fn unawaited(event: S::Start, row: OutboxRow) -> Self {
        Self { event, row, reply: oneshot::channel().0 }
    }

    fn answer(self, result: Result<Started, Error>) {
        let _caller_left = self.reply.send(result);
    }
}

/// The writes that go with each start, such as the order's own row.
pub trait OnStart<S: Saga>: Send + Sync + 'static {
    /// They commit with the start or not at all, and not if the id was taken. An error goes to the
    /// caller of [`Starter::start`].
    fn write(
        &self,
        tx: &mut Tx,
        start: &Start<S>,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// Like [`OnStart`], for many starts in one statement.
pub trait OnStartBatch<S: Saga>: Send + Sync + 'static {
    /// After an error the batch is split, until only the start at fault fails.
    fn write(
        &self,
        tx: &mut Tx,
        starts: &[Start<S>],
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// Starts sagas in transactions of its own, which saves round trips and lets concurrent starts
/// share a commit. Clones are cheap.
pub struct Starter<S: Saga> {
    client: Arc<Client>,
    lane: Arc<Lane<Starting<S>>>,
    room: Arc<Semaphore>,
}

impl<S: Saga> Clone for Starter<S> {
    fn clone(&self) -> Self {
        Self { client: self.client.clone(), lane: self.lane.clone(), room: self.room.clone() }
    }
}

impl<S: Saga> Sagas<S> {
    /// A starter that gives each start a transaction of its own.
    pub fn starter(&self, writes: impl OnStart<S>) -> Starter<S> {
        self.starter_of(Shape::Default, Each(writes))
    }

    /// A starter whose concurrent starts share a transaction, as
    /// [grouped handlers](crate::Participant::grouped) do.
    pub fn grouped_starter(&self, writes: impl OnStart<S>) -> Starter<S> {
        self.starter_of(Shape::Grouped, Each(writes))
    }

    /// A starter whose concurrent starts share their statements too.
    pub fn batch_starter(&self, writes: impl OnStartBatch<S>) -> Starter<S> {
        self.starter_of(Shape::Batch, writes)
    }

    fn starter_of(&self, shape: Shape, writes: impl OnStartBatch<S>) -> Starter<S> {
        let client = self.client.clone();
        let writes = Arc::new(writes);
        let write: WriteFn<S> = Box::new(move |tx, starts| {
            let writes = writes.clone();
            Box::pin(async move { writes.write(tx, starts).await })
        });
        let starting = Starting { client: client.clone(), write };
        let lane = Lane::new(&client.runtime, &client.topic.saga, starting, shape, None);
        Starter { client, lane, room: Arc::new(Semaphore::new(MOST_QUEUED)) }
    }
}

impl<S: Saga> Starter<S> {
    /// Starts a saga, and returns once that has committed. If a saga with this id exists, nothing
    /// is written and the result stands for that one.
    ///
    /// While sagas of local steps queue for over two seconds, it first waits for two of them to end.
    pub async fn start(&self, id: &str, event: S::Start) -> Result<Started, Error> {
        let _room = self.room.acquire().await;
        if Pace::suits(&self.client.contract) {
            self.client.outcomes.pace.admit().await;
        }
        if self.client.runtime.stopping.is_cancelled() {
            return Err(Error::Stopped);
        }
        let (reply, answer) = oneshot::channel();
        self.lane.push(Start { row: self.client.started(id, &event)?, event, reply });
        let stopped = &self.client.runtime.stopped;
        stopped
            .run_until_cancelled(answer)
            .await
            .and_then(Result::ok)
            .unwrap_or(Err(Error::Stopped))
    }
}

struct Each<W>(W);

impl<S: Saga, W: OnStart<S>> OnStartBatch<S> for Each<W> {
    async fn write(&self, tx: &mut Tx, starts: &[Start<S>]) -> Result<(), BoxError> {
        for start in starts {
            self.0.write(tx, start).await?;
        }
        Ok(())
    }
}

type WriteFn<S> = Box<
    dyn for<'a> Fn(&'a mut Tx, &'a [Start<S>]) -> BoxFuture<'a, Result<(), BoxError>> + Send + Sync,
>;

struct Starting<S: Saga> {
    client: Arc<Client>,
    write: WriteFn<S>,
}

impl<S: Saga> Handling for Starting<S> {
    type Job = Start<S>;
    type Answer = ();

    fn time_limit(&self) -> Duration {
        TIME_LIMIT
    }

    async fn screen(
        &self,
        _: &mut Lease,
        starts: Vec<Start<S>>,
        after_failure: bool,
    ) -> Vec<Start<S>> {
        if !after_failure {
            return starts;
        }
        let ids: Vec<Arc<str>> = starts.iter().map(|start| start.row.id.clone()).collect();
        let found =
            patiently(self.client.runtime.store.find_starts(&self.client.topic.saga, &ids)).await;
        // If this fails, so does each start's next try, which then says why.
        let found: HashMap<_, _> =
            found.into_iter().flatten().map(|row| (row.progress.id.clone(), row)).collect();
        let (taken, free): (Vec<_>, _) =
            starts.into_iter().partition(|start| found.contains_key(&start.row.id));
        for start in taken {
            match found[&start.row.id].clone() {
                row if row.progress.run == start.row.record.envelope.run => {
                    self.committed(vec![(start, ())])
                }
                row => start.answer(Ok(Started::existing(&self.client, row))),
            }
        }
        free
    }

    async fn handle(
        &self,
        tx: &mut Tx,
        starts: &[Start<S>],
    ) -> Result<Vec<Result<(), Failure>>, Failure> {
        (self.write)(tx, starts).await.map_err(|error| Failure::new(None, error))?;
        Ok(starts.iter().map(|_| Ok(())).collect())
    }

    fn keeps_writes((): &()) -> bool {
        true
    }

    async fn commit(
        &self,
        lease: &mut Lease,
        done: &[(Start<S>, ())],
        more: bool,
    ) -> sqlx::Result<()> {
        let runtime = &self.client.runtime;
        let (store, due) = (&runtime.store, runtime.outbox.due());
        if let [(start, ())] = done
            && let Some(statement) = store.start_statement(&start.row, due)
        {
            return lease.commit(&statement, more).await;
        }
        let mut rows: Vec<&OutboxRow> = done.iter().map(|(start, ())| &start.row).collect();
        within(lease.patience(), store.insert_starts(lease.for_verdicts().await?, &mut rows, due))
            .await?;
        lease.commit("", more).await
    }

    fn committed(&self, done: Vec<(Start<S>, ())>) {
        let mut rows = Vec::with_capacity(done.len());
        for (Start { row, reply, .. }, ()) in done {
            let _caller_left = reply.send(Ok(Started::new(&self.client, &row, Origin::Committed)));
            rows.push(row);
        }
        self.client.runtime.outbox.send(rows);
    }

    async fn failed(&self, lease: &mut Lease, start: Start<S>, trouble: Trouble) {
        match trouble {
            Trouble::Outage(_) => start.answer(Err(trouble.into_sqlx().into())),
            // The failure may only mean that the id is taken.
            Trouble::Handler(failure) => {
                if let Some(start) = self.screen(lease, vec![start], true).await.pop() {
                    start.answer(Err(Error::StartRefused(failure.error)));
                }
            }
        }
    }
}
