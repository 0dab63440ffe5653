//! Sends committed records: at once when the service is quiet, and gathered when it is busy.
//!
//! Each request to the broker also wakes every reader of the topic, so under load requests are the
//! cost; a quiet saga, though, would pay any fixed linger on every hop.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gavotte_protocol::record::Record;
use rdkafka::error::KafkaError;
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep};

use super::settings::{Logging, create};
use super::{Settings, Topic, wire};
use crate::Error;
use crate::runtime::{Locked, blocking};

/// The longest that a record is held back.
const LONGEST_GATHER: Duration = Duration::from_millis(25);

/// The records a second at which gathering takes its longest. Below, it falls with the square of
/// the rate, and ends under a millisecond.
const BUSY_RATE: f64 = 1000.0;

/// The rate is averaged over about this long.
const RATE_MEMORY: Duration = Duration::from_millis(200);

/// This many records make a request worth sending at once.
const FULL: usize = 2048;

const RESEND_PAUSE: Duration = Duration::from_millis(500);

/// Told whether the broker acknowledged a record.
pub(crate) trait Receipt: Send + Sync {
    fn report(&self, record: &Record, delivered: bool);
}

/// A committed record on its way to the log.
pub(crate) struct Outgoing {
    pub(crate) topic: Arc<Topic>,
    pub(crate) partition: i32,
    pub(crate) id: Arc<str>,
    pub(crate) record: Record,
    /// Without one, the record is sent again until it is delivered.
    pub(crate) receipt: Option<Arc<dyn Receipt>>,
}

type Failed = (Outgoing, KafkaError);

pub(crate) struct Publisher {
    config: ClientConfig,
    producer: Mutex<Arc<ThreadedProducer<Deliveries>>>,
    deliveries: Deliveries,
    gathering: Mutex<Gathering>,
    gathering_began: Notify,
}

struct Gathering {
    held: Vec<Outgoing>,
    rate: f64,
    rate_at: Instant,
}

impl Gathering {
    fn window(&self) -> Duration {
        LONGEST_GATHER.mul_f64((self.rate / BUSY_RATE).min(1.0).powi(2))
    }
}

impl Publisher {
    /// The publisher, and the task that it needs.
    pub(crate) async fn new(
        settings: &Settings,
    ) -> Result<(Arc<Self>, impl Future<Output = ()> + use<>), Error> {
        let (on_failure, failures) = mpsc::unbounded_channel();
        let deliveries = Deliveries { on_failure, undelivered: Arc::default() };
        let config = settings.producer();
        let producer = Mutex::new(Self::connect(&config, &deliveries).await?);
        let gathering =
            Mutex::new(Gathering { held: Vec::new(), rate: 0.0, rate_at: Instant::now() });
        let publisher = Arc::new(Self {
            config,
            producer,
            deliveries,
            gathering,
            gathering_began: Notify::new(),
        });
        let task = publisher.clone();
        Ok((
            publisher,
            async move { _ = tokio::join!(task.release_gathered(), task.resend(failures)) },
        ))
    }

    async fn connect(
        config: &ClientConfig,
        deliveries: &Deliveries,
    ) -> Result<Arc<ThreadedProducer<Deliveries>>, Error> {
        let (config, deliveries) = (config.clone(), deliveries.clone());
        blocking(move || create(&config, deliveries)).await.map(Arc::new)
    }

    pub(crate) fn send(&self, records: impl IntoIterator<Item = Outgoing>) {
        let mut gathering = self.gathering.locked();
        let before = gathering.held.len();
        gathering.held.extend(records);
        let added = gathering.held.len() - before;
        self.deliveries.undelivered.fetch_add(added, Relaxed);

        // The window is that of the rate so far, so a burst on a quiet service goes at once.
        let now = Instant::now();
        gathering.rate *= (-(now - gathering.rate_at).div_duration_f64(RATE_MEMORY)).exp();
        let quiet = gathering.window() < Duration::from_millis(1);
        gathering.rate += added as f64 / RATE_MEMORY.as_secs_f64();
        gathering.rate_at = now;

        if quiet || gathering.held.len() >= FULL {
            let records = std::mem::take(&mut gathering.held);
            drop(gathering);
            self.produce(records);
        } else if before == 0 && added > 0 {
            self.gathering_began.notify_one();
        }
    }

    /// Sends a value that may be lost.
    pub(crate) fn send_unwatched(&self, topic: &str, value: &[u8]) {
        let message = BaseRecord::<(), _, _>::with_opaque_to(topic, Box::new(None)).payload(value);
        let _best_effort = self.producer().send(message);
    }

    /// Waits until every record has been delivered.
    pub(crate) async fn flush(&self) {
        while self.deliveries.undelivered.load(Relaxed) > 0 {
            sleep(Duration::from_millis(5)).await;
        }
    }

    async fn release_gathered(&self) {
        loop {
            self.gathering_began.notified().await;
            let window = self.gathering.locked().window();
            sleep(window).await;
            let records = std::mem::take(&mut self.gathering.locked().held);
            self.produce(records);
        }
    }

    fn producer(&self) -> Arc<ThreadedProducer<Deliveries>> {
        self.producer.locked().clone()
    }

    fn produce(&self, records: Vec<Outgoing>) {
        let producer = self.producer();
        for outgoing in records {
            let (topic, id, payload) =
                (outgoing.topic.clone(), outgoing.id.clone(), outgoing.record.payload.clone());
            let (partition, headers) = (outgoing.partition, wire::headers(&outgoing.record));
            let message = BaseRecord::with_opaque_to(&topic.name, Box::new(Some(outgoing)));
            let message =
                message.partition(partition).key(&*id).payload(&payload[..]).headers(headers);
            if let Err((error, message)) = producer.send(message) {
                self.deliveries.fail(*message.delivery_opaque, error);
            }
        }
    }

    async fn resend(&self, mut failures: mpsc::UnboundedReceiver<Failed>) {
        let mut failed = Vec::new();
        while failures.recv_many(&mut failed, usize::MAX).await > 0 {
            let (first, error) = &failed[0];
            tracing::warn!(
                topic = first.topic.name, id = &*first.id, records = failed.len(), %error,
                "records were not delivered, and will be sent again"
            );
            sleep(RESEND_PAUSE).await;
            if self.producer().client().fatal_error().is_some() {
                self.reconnect().await;
            }
            let mut again = Vec::new();
            for (outgoing, _) in failed.drain(..) {
                match outgoing.receipt {
                    Some(_) => self.deliveries.settle(&outgoing, false),
                    None => again.push(outgoing),
                }
            }
            self.produce(again);
        }
    }

    /// An idempotent producer is of no use after a fatal error.
    async fn reconnect(&self) {
        match Self::connect(&self.config, &self.deliveries).await {
            Ok(new) => {
                let old = std::mem::replace(&mut *self.producer.locked(), new);
                // Its drop blocks, and reports the records that it still holds as failed.
                tokio::task::spawn_blocking(move || drop(old));
            }
            Err(error) => tracing::error!(%error, "the producer could not be replaced"),
        }
    }
}

#[derive(Clone)]
struct Deliveries {
    on_failure: mpsc::UnboundedSender<Failed>,
    undelivered: Arc<AtomicUsize>,
}

impl Deliveries {
    fn settle(&self, outgoing: &Outgoing, delivered: bool) {
        if let Some(receipt) = &outgoing.receipt {
            receipt.report(&outgoing.record, delivered);
        }
        self.undelivered.fetch_sub(1, Relaxed);
    }

    fn fail(&self, outgoing: Option<Outgoing>, error: KafkaError) {
        let Some(outgoing) = outgoing else { return };
        // After shutdown the record's row remains, and the next owner sends it.
        let _shut_down = self.on_failure.send((outgoing, error));
    }
}

impl ClientContext for Deliveries {
    fn error(&self, error: KafkaError, reason: &str) {
        Logging.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    /// `None` for a record that nothing depends on.
    type DeliveryOpaque = Box<Option<Outgoing>>;

    fn delivery(&self, result: &DeliveryResult<'_>, outgoing: Box<Option<Outgoing>>) {
        match result {
            Ok(_) => outgoing.iter().for_each(|outgoing| self.settle(outgoing, true)),
            Err((error, _)) => self.fail(*outgoing, error.clone()),
        }
    }
}
