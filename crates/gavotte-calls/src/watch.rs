//! Reports, by name, a future that blocks the async runtime.

use std::{
    collections::BTreeMap,
    pin::Pin,
    sync::{Mutex, PoisonError},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use opentelemetry::KeyValue;

use crate::metrics;

const DEFAULT_THRESHOLD: Duration = Duration::from_millis(100);
const WARN_EVERY: Duration = Duration::from_secs(60);
/// Later names share one label, so that names made from data cannot grow the metric.
const MAX_NAMES: usize = 1000;

/// Times each poll of `future`, at the cost of two clock readings and no allocation.
///
/// A poll of 100 ms or more is counted in `gavotte_blocking_polls` once it
/// returns, and logged as a warning at most once a minute for each name.
pub fn watch_blocking<N: AsRef<str>, F: Future>(name: N, future: F) -> WatchBlocking<N, F> {
    WatchBlocking { future, name, threshold: DEFAULT_THRESHOLD }
}

pin_project_lite::pin_project! {
    /// The future of [`watch_blocking`].
    #[must_use = "futures do nothing unless polled"]
    pub struct WatchBlocking<N, F> {
        #[pin]
        future: F,
        name: N,
        threshold: Duration,
    }
}

impl<N, F> WatchBlocking<N, F> {
    /// Sets how long a poll must take to be reported.
    pub fn threshold(self, threshold: Duration) -> Self {
        Self { threshold, ..self }
    }
}

impl<N: AsRef<str>, F: Future> Future for WatchBlocking<N, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let start = Instant::now();
        let poll = this.future.poll(cx);
        let took = start.elapsed();
        if took >= *this.threshold {
            report(this.name.as_ref(), took);
        }
        poll
    }
}

#[cold]
fn report(name: &str, took: Duration) {
    static WARNED: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());

    let mut warned = WARNED.lock().unwrap_or_else(PoisonError::into_inner);
    let label = if warned.len() < MAX_NAMES || warned.contains_key(name) { name } else { "other" };
    let due = warned.get(label).is_none_or(|last| last.elapsed() >= WARN_EVERY);
    if due {
        warned.insert(label.to_owned(), Instant::now());
    }
    drop(warned);

    metrics::meter()
        .u64_counter("gavotte_blocking_polls")
        .with_description("Polls that blocked the async runtime")
        .build()
        .add(1, &[KeyValue::new("name", label.to_owned())]);
    if due {
        tracing::warn!(
            handler = name,
            "`{name}` blocked the async runtime for {took:.0?}; move that work to a `BlockingPool`"
        );
    }
}
