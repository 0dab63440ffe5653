//! The relay that carries records from callers' transactions to Kafka.
//!
//! Delivery is tracked row by row, since a cursor loses a row that commits late. The replica that
//! wrote a row looks out for its commit; whatever it misses, any replica adopts once the row's
//! time is up. Sending a row twice is harmless.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gavotte_protocol::Timestamp;
use gavotte_protocol::record::{Record, Run};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::clock::Clock;
use crate::kafka::{Outgoing, Publisher, Receipt, Topic};
use crate::runtime::{Locked, persist};
use crate::store::{OutboxKey, OutboxRow, Store, patiently};

/// How long a row is left to the replica that wrote or adopted it.
const LEASE: Duration = Duration::from_secs(2);

/// How often to look for rows to adopt.
const ADOPT_INTERVAL: Duration = Duration::from_secs(1);
const PAGE: usize = 512;

const DELAY_INTERVAL: Duration = Duration::from_millis(250);

/// The first look for a commit that nobody announced. Later looks are twice as far apart.
const FIRST_LOOK: Duration = Duration::from_millis(4);

/// After a look, the next waits this long for each row found, so that a busy service's commits
/// share one.
const PAUSE_A_ROW: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// Delivered rows are deleted together, this long after the first.
const SWEEP_DELAY: Duration = Duration::from_millis(250);
const VACUUM_AFTER: usize = 100_000;

/// While Kafka takes nothing, rows beyond this many wait in the table, not in memory.
const MOST_IN_FLIGHT: usize = 32_768;

pub(crate) struct Outbox {
    namespace: String,
    clock: Arc<Clock>,
    store: Arc<Store>,
    publisher: Arc<Publisher>,
    topics: Mutex<HashMap<Arc<str>, Arc<Topic>>>,
    /// Rows whose transactions may still be open, with when they were written.
    expected: Mutex<FxHashMap<OutboxKey, (OutboxRow, Instant)>>,
    written: Notify,
    committed: Notify,
    sent: Arc<Sent>,
    delay_wanted: Notify,
    /// How long the oldest start in the table had waited when it was last looked at.
    delay: Mutex<Duration>,
}

/// The rows that were given to the publisher and are still in the table.
#[derive(Default)]
struct Sent {
    rows: Mutex<SentRows>,
    any_delivered: Notify,
}

#[derive(Default)]
struct SentRows {
    all: FxHashSet<OutboxKey>,
    delivered: Vec<OutboxKey>,
}

impl Receipt for Sent {
    fn report(&self, record: &Record, delivered: bool) {
        let (key, mut rows) = (OutboxKey::of(record), self.rows.locked());
        if !delivered {
            rows.all.remove(&key);
            return;
        }
        rows.delivered.push(key);
        if rows.delivered.len() == 1 {
            self.any_delivered.notify_one();
        }
    }
}

impl Outbox {
    pub(crate) fn new(
        namespace: &str,
        clock: Arc<Clock>,
        store: Arc<Store>,
        publisher: Arc<Publisher>,
    ) -> Self {
        Self {
            namespace: namespace.to_owned(),
            clock,
            store,
            publisher,
            topics: Mutex::default(),
            expected: Mutex::default(),
            written: Notify::new(),
            committed: Notify::new(),
            sent: Arc::default(),
            delay_wanted: Notify::new(),
            delay: Mutex::default(),
        }
    }

    /// The one `Topic` of a saga type.
    pub(crate) fn topic(&self, saga: &str) -> Arc<Topic> {
        let mut topics = self.topics.locked();
        topics.get(saga).cloned().unwrap_or_else(|| {
            let topic = Arc::new(Topic::new(&self.namespace, saga));
            topics.insert(topic.saga.clone(), topic.clone());
            topic
        })
    }

    /// The `due_at` of a row written now.
    pub(crate) fn due(&self) -> Timestamp {
        self.clock.now() + LEASE
    }

    /// Looks out for the commit of rows that a caller's open transaction holds.
    pub(crate) fn expect(&self, rows: impl IntoIterator<Item = OutboxRow>) {
        let now = Instant::now();
        self.expected.locked().extend(rows.into_iter().map(|row| (row.key(), (row, now))));
        self.written.notify_one();
    }

    /// Says that a caller has probably committed. The table has the last word: `COMMIT` also
    /// succeeds on a transaction that it rolls back.
    pub(crate) fn wake(&self) {
        self.committed.notify_one();
    }

    /// Sends rows that are known to be committed.
    pub(crate) fn send(&self, rows: impl IntoIterator<Item = OutboxRow>) {
        let mut sent = self.sent.rows.locked();
        let new = rows
            .into_iter()
            .filter(|row| sent.all.len() < MOST_IN_FLIGHT && sent.all.insert(row.key()));
        let outgoing: Vec<Outgoing> = new
            .map(|OutboxRow { saga, partition, id, record }| Outgoing {
                topic: self.topic(&saga),
                partition,
                id,
                record,
                receipt: Some(self.sent.clone()),
            })
            .collect();
        drop(sent);
        self.publisher.send(outgoing);
    }

    pub(crate) async fn relay(&self) {
        // A scenario test drains the outbox itself, at moments that it can repeat.
        if self.publisher.offline {
            return;
        }
        tokio::join!(self.watch_commits(), self.sweep(), self.adopt(), self.watch_delay());
    }

    /// Keeps [`Outbox::delay`] current from now on.
    pub(crate) fn measure_delay(&self) {
        self.delay_wanted.notify_one();
    }

    pub(crate) fn delay(&self) -> Duration {
        *self.delay.locked()
    }

    /// Like [`Outbox::delay`], from the rows in memory, which include the oldest.
    pub(crate) fn age(&self) -> Duration {
        let oldest = self.sent.rows.locked().all.iter().filter(|key| key.is_start()).min().copied();
        oldest.map(|key| self.clock.now().since(key.run.created_at())).unwrap_or_default()
    }

    async fn watch_delay(&self) {
        self.delay_wanted.notified().await;
        loop {
            let oldest = persist("read the outbox", || patiently(self.store.oldest_start())).await;
            *self.delay.locked() =
                oldest.map(|run| self.clock.now().since(run.created_at())).unwrap_or_default();
            sleep(DELAY_INTERVAL).await;
        }
    }

    /// Sends what has committed, and deletes what was delivered, before the service stops.
    pub(crate) async fn drain(&self) {
        self.send_committed().await;
        self.publisher.flush().await;
        self.delete_delivered().await;
    }

    async fn watch_commits(&self) {
        loop {
            let youngest = self.expected.locked().values().map(|(_, written)| *written).max();
            let Some(youngest) = youngest else {
                self.written.notified().await;
                continue;
            };
            let look = timeout(youngest.elapsed().max(FIRST_LOOK), self.committed.notified());
            tokio::select! {
                _ = look => {}
                () = self.written.notified(), if youngest.elapsed() > FIRST_LOOK => continue,
            }
            let found = self.send_committed().await as u32;
            if found > 1 {
                sleep((PAUSE_A_ROW * found).min(LONGEST_PAUSE)).await;
            }
        }
    }

    /// Returns how many rows had committed.
    async fn send_committed(&self) -> usize {
        let runs: Vec<Run> = self.expected.locked().keys().map(|key| key.run).collect();
        if runs.is_empty() {
            return 0;
        }
        let committed = patiently(self.store.committed(&runs)).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "could not read the outbox, and will try again");
            Vec::new()
        });
        let mut expected = self.expected.locked();
        let rows: Vec<OutboxRow> = (committed.into_iter())
            .filter_map(|(key, stored)| {
                let (row, written) = expected.remove(&key)?;
                self.publisher.note_delay(Duration::ZERO, written.elapsed());
                Some(OutboxRow { record: stored.unwrap_or(row.record), ..row })
            })
            .collect();
        expected.retain(|_, (_, written)| written.elapsed() < LEASE);
        drop(expected);
        let found = rows.len();
        self.send(rows);
        found
    }

    async fn sweep(&self) {
        let mut dead_rows = 0;
        loop {
            self.sent.any_delivered.notified().await;
            sleep(SWEEP_DELAY).await;
            dead_rows += self.delete_delivered().await;
            if dead_rows >= VACUUM_AFTER {
                dead_rows = 0;
                if let Err(error) = patiently(self.store.vacuum_outbox()).await {
                    tracing::debug!(%error, "the outbox is left to autovacuum");
                }
            }
        }
    }

    async fn delete_delivered(&self) -> usize {
        let keys = std::mem::take(&mut self.sent.rows.locked().delivered);
        if !keys.is_empty() {
            persist("clear the outbox", || patiently(self.store.delete_delivered(&keys))).await;
            let mut sent = self.sent.rows.locked();
            keys.iter().for_each(|key| _ = sent.all.remove(key));
        }
        keys.len()
    }

    async fn adopt(&self) {
        let mut after = OutboxKey::FIRST;
        loop {
            while self.sent.rows.locked().all.len() > MOST_IN_FLIGHT / 2 {
                sleep(SWEEP_DELAY).await;
            }
            let adopt = || patiently(self.store.adopt(after, self.clock.now(), self.due(), PAGE));
            let rows = persist("read the outbox", adopt).await;
            let last = rows.iter().map(OutboxRow::key).max().filter(|_| rows.len() == PAGE);
            self.send(rows);
            after = last.unwrap_or(OutboxKey::FIRST);
            if last.is_none() {
                sleep(ADOPT_INTERVAL).await;
            }
        }
    }
}
