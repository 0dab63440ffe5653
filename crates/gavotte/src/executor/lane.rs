//! One handler's queue, and the runners that empty it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::group::Habits;
use super::{Handling, Lease};
use crate::runtime::{Locked, Runtime};

/// How many sagas share a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Default,
    Grouped,
    Batch,
}

impl Shape {
    fn most_jobs(self) -> usize {
        match self {
            Self::Default => 1,
            // PostgreSQL slows down past 64 subtransactions; this leaves half to the handler.
            Self::Grouped => 32,
            Self::Batch => 512,
        }
    }
}

/// More batches at once would only make each smaller, unless a full one is waiting.
const BATCH_RUNNERS: usize = 4;

pub(crate) struct Lane<H: Handling> {
    pub(crate) handling: H,
    pub(super) runtime: Arc<Runtime>,
    pub(super) habits: Habits,
    shape: Shape,
    most_runners: usize,
    queue: Mutex<Queue<H::Job>>,
}

struct Queue<J> {
    /// Each with when it was queued.
    jobs: VecDeque<(Instant, J)>,
    runners: usize,
    /// Runners that have yet to take their first list.
    arriving: usize,
}

impl<H: Handling> Lane<H> {
    /// `name` must be the same in every replica, and differ from other lanes'.
    pub(crate) fn new(
        runtime: &Arc<Runtime>,
        name: &str,
        handling: H,
        shape: Shape,
        concurrency: Option<usize>,
    ) -> Arc<Self> {
        runtime.connections.allow(handling.time_limit());
        Arc::new(Self {
            handling,
            runtime: runtime.clone(),
            habits: Habits::new(&format!("{}.{name}", runtime.name)),
            shape,
            most_runners: concurrency.unwrap_or(usize::MAX).min(runtime.connections.size),
            queue: Mutex::new(Queue { jobs: VecDeque::new(), runners: 0, arriving: 0 }),
        })
    }

    pub(crate) fn backlog(&self) -> usize {
        self.queue.locked().jobs.len()
    }

    pub(crate) fn push(self: &Arc<Self>, job: H::Job) {
        let mut queue = self.queue.locked();
        queue.jobs.push_back((Instant::now(), job));
        self.staff(&mut queue);
    }

    /// Puts back jobs that were taken and not run.
    pub(super) fn requeue(self: &Arc<Self>, jobs: impl DoubleEndedIterator<Item = H::Job>) {
        let mut queue = self.queue.locked();
        jobs.rev().for_each(|job| queue.jobs.push_front((Instant::now(), job)));
        self.staff(&mut queue);
    }

    /// Whether a connection that this lane is done with is wanted again at once.
    pub(super) fn has_more(&self) -> bool {
        self.backlog() > 0 || self.runtime.connections.has_waiters()
    }

    /// A runner takes what is queued, and never waits to fill its list.
    fn staff(self: &Arc<Self>, queue: &mut Queue<H::Job>) {
        while queue.runners < self.most_runners {
            let unclaimed =
                queue.jobs.len().saturating_sub(queue.arriving * self.shape.most_jobs());
            if unclaimed < self.fewest_jobs(queue.runners + 1) {
                return;
            }
            queue.runners += 1;
            queue.arriving += 1;
            self.runtime.spawn_work(self.clone().run());
        }
    }

    /// How many jobs are worth having this many runners for.
    fn fewest_jobs(&self, runners: usize) -> usize {
        if self.shape == Shape::Batch && runners > BATCH_RUNNERS {
            self.shape.most_jobs()
        } else {
            1
        }
    }

    fn take(&self, first: bool) -> Option<(Instant, Vec<H::Job>)> {
        let mut queue = self.queue.locked();
        queue.arriving -= usize::from(first);
        let count = queue.jobs.len().min(self.shape.most_jobs());
        if count < self.fewest_jobs(queue.runners) {
            queue.runners -= 1;
            return None;
        }
        let queued_at = queue.jobs.front()?.0;
        Some((queued_at, queue.jobs.drain(..count).map(|(_, job)| job).collect()))
    }

    // Boxed by hand, since a runner can start others and the compiler cannot prove that `Send`.
    fn run(self: Arc<Self>) -> futures_util::future::BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut lease = self.runtime.connections.lease();
            lease.acquire().await;
            let mut first = true;
            while let Some((queued_at, jobs)) = self.take(std::mem::take(&mut first)) {
                let began = queued_at.elapsed();
                self.run_list(&mut lease, jobs).await;
                self.runtime.publisher.note_delay(began, queued_at.elapsed());
                if self.runtime.connections.has_waiters() {
                    lease.release().await;
                    lease.acquire().await;
                }
            }
            lease.release().await;
        })
    }

    async fn run_list(self: &Arc<Self>, lease: &mut Lease, jobs: Vec<H::Job>) {
        let jobs = self.handling.screen(lease, jobs, false).await;
        if self.shape == Shape::Grouped && jobs.len() > 1 {
            self.run_in_turn(lease, jobs).await;
        } else {
            self.run_at_once(lease, jobs).await;
        }
    }
}
