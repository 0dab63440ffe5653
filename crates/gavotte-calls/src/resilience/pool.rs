//! Named threads for code that blocks.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, mpsc},
    thread,
};

use tokio::sync::oneshot;

use super::Bulkhead;
use crate::{Deferral, Outcome, metrics::Events};

type Job = Box<dyn FnOnce() + Send>;

/// A fixed number of threads and a bounded queue, for blocking or legacy code.
///
/// Unlike `spawn_blocking`, a library that hangs here cannot use up the threads
/// of anything else. Clones share the threads, which end after the last is dropped.
#[derive(Debug, Clone)]
pub struct BlockingPool {
    jobs: mpsc::Sender<Job>,
    places: Bulkhead,
    events: Events,
}

impl BlockingPool {
    /// Starts `threads` threads (at least one) named `name-0`, `name-1` and so
    /// on. Up to `queue` more jobs may wait for them.
    pub fn new(name: &'static str, threads: usize, queue: usize) -> io::Result<Self> {
        let threads = threads.max(1);
        let (jobs, waiting) = mpsc::channel::<Job>();
        let waiting = Arc::new(Mutex::new(waiting));
        for index in 0..threads {
            let waiting = waiting.clone();
            let next = move || waiting.lock().ok()?.recv().ok();
            thread::Builder::new()
                .name(format!("{}-{index}", name.escape_debug()))
                .spawn(move || std::iter::from_fn(next).for_each(|job| job()))?;
        }
        let events = Events::new("gavotte_pool_events", "Jobs of a blocking pool", name);
        Ok(Self { jobs, places: Bulkhead::new(name, threads.saturating_add(queue)), events })
    }

    /// Runs `work` on the pool. A full pool gives `Deferred`, and a panic `Unknown`.
    ///
    /// If this future is dropped, work that has not begun never runs. Work that
    /// has begun cannot be stopped, and keeps its place until it returns.
    pub async fn run<T: Send + 'static, D: Send + 'static>(
        &self,
        work: impl FnOnce() -> Outcome<T, D> + Send + 'static,
    ) -> Outcome<T, D> {
        let place = match self.places.admit() {
            Ok(place) => place,
            Err(after) => return Outcome::Deferred { by: Deferral::Bulkhead, after },
        };
        let (answer, answered) = oneshot::channel();
        let (span, events) = (tracing::Span::current(), self.events.clone());
        let job = move || {
            if answer.is_closed() {
                return events.count("abandoned");
            }
            let result = catch_unwind(AssertUnwindSafe(|| span.in_scope(work)));
            events.count(if result.is_ok() { "finished" } else { "panicked" });
            // Free the place first, so that the caller's next job finds it.
            drop(place);
            answer.send(result.ok()).ok();
        };
        // A job that cannot be sent is dropped with its `answer`, which ends the wait below.
        self.jobs.send(Box::new(job)).ok();
        answered.await.ok().flatten().unwrap_or_else(|| {
            Outcome::unknown(format!("a job on the pool `{}` panicked", self.events.name))
        })
    }
}
