//! Sends committed records: at once when the service is quiet, and gathered when it is busy.

mod waves;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gavotte_protocol::record::Record;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, ThreadedProducer};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep};

use super::gathering::Gathering;
use super::settings::{client_context, create};
use super::{Settings, Topic, wire};
use crate::Error;
use crate::runtime::{Locked, blocking};
use crate::telemetry::Message;

/// From this many records on, they are worth a short linger.
const BULK: usize = 4;

/// This many records make a request worth sending at once.
const FULL: usize = 4096;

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

/// What the log says of a record that waits for its schema's id.
const NO_SCHEMA_ID: KafkaError = KafkaError::MessageProduction(RDKafkaErrorCode::WaitCache);

/// Who is to hear of a record's delivery.
#[allow(clippy::large_enum_variant, reason = "it is boxed as a whole")]
enum Watched {
    Nobody,
    Saga(Outgoing),
    /// A plain event's wave, and its place in that.
    Plain(Arc<waves::Wave>, usize),
}

type Failed = (Outgoing, KafkaError);

pub(crate) struct Publisher {
    /// Sends each record as it comes. Given many, it wakes for the first and sends them in pieces.
    prompt: Client,
    /// Lingers just long enough to send many in one request for each partition.
    bulk: Client,
    deliveries: Deliveries,
    pub(crate) wire: wire::Wire,
    held: Mutex<Held>,
    holding_began: Notify,
    /// In a scenario test, whose rig takes the records.
    pub(crate) offline: bool,
    pub(crate) rig: std::sync::OnceLock<Arc<dyn crate::harness::Rig>>,
}

struct Held {
    gathering: Gathering,
    records: Vec<Outgoing>,
    wait: Duration,
}

impl Publisher {
    /// The publisher, and the task that it needs.
    pub(crate) async fn new(
        settings: &Settings,
        wire: wire::Wire,
    ) -> Result<(Arc<Self>, impl Future<Output = ()> + use<>), Error> {
        let (on_failure, failures) = mpsc::unbounded_channel();
        let deliveries = Deliveries { on_failure, undelivered: Arc::default() };
        let held = Held {
            gathering: Gathering::new(Instant::now()),
            records: Vec::new(),
            wait: Duration::ZERO,
        };
        let publisher = Arc::new(Self {
            prompt: Client::new(settings.producer(), &deliveries).await?,
            bulk: Client::new(settings.bulk_producer(), &deliveries).await?,
            deliveries,
            wire,
            held: Mutex::new(held),
            holding_began: Notify::new(),
            offline: settings.is_offline(),
            rig: Default::default(),
        });
        let task = publisher.clone();
        Ok((publisher, async move { _ = tokio::join!(task.release_held(), task.resend(failures)) }))
    }

    /// Notes how long after being queued some work began, and committed.
    pub(crate) fn note_delay(&self, began: Duration, committed: Duration) {
        self.held.locked().gathering.note_delay(began, committed);
    }

    /// The order among records does not matter: each follows only from those already in the log.
    pub(crate) fn send(&self, records: impl IntoIterator<Item = Outgoing>) {
        if let Some(rig) = self.rig.get() {
            return records.into_iter().for_each(|Outgoing { id, record, receipt, .. }| {
                receipt.inspect(|receipt| receipt.report(&record, true));
                rig.publish(id, record);
            });
        }
        let mut held = self.held.locked();
        let before = held.records.len();
        held.records.extend(records);
        let added = held.records.len() - before;
        self.deliveries.undelivered.fetch_add(added, Relaxed);
        match held.gathering.note_records(Instant::now(), added) {
            Some(wait) if held.records.len() < FULL => {
                if before == 0 && added > 0 {
                    held.wait = wait;
                    self.holding_began.notify_one();
                }
            }
            _ => {
                let records = std::mem::take(&mut held.records);
                drop(held);
                self.produce(records);
            }
        }
    }

    /// Sends a value that may be lost.
    pub(crate) fn send_unwatched(&self, topic: &str, value: &[u8]) {
        if self.offline {
            return;
        }
        let message =
            BaseRecord::<(), _, _>::with_opaque_to(topic, Box::new(Watched::Nobody)).payload(value);
        let _best_effort = self.bulk.get().send(message);
    }

    pub(crate) fn undelivered(&self) -> usize {
        self.deliveries.undelivered.load(Relaxed)
    }

    /// Waits until every record has been delivered.
    pub(crate) async fn flush(&self) {
        while self.deliveries.undelivered.load(Relaxed) > 0 {
            sleep(Duration::from_millis(5)).await;
        }
    }

    async fn release_held(&self) {
        loop {
            self.holding_began.notified().await;
            let wait = self.held.locked().wait;
            sleep(wait).await;
            let records = std::mem::take(&mut self.held.locked().records);
            self.produce(records);
        }
    }

    fn produce(&self, records: Vec<Outgoing>) {
        let producer = if records.len() < BULK { self.prompt.get() } else { self.bulk.get() };
        let mut writer = wire::Writer::new(&self.wire);
        for outgoing in records {
            let (topic, id, partition) =
                (outgoing.topic.clone(), outgoing.id.clone(), outgoing.partition);
            let Some((headers, value)) = writer.write(&topic.name, &outgoing.record) else {
                self.deliveries.fail(Watched::Saga(outgoing), NO_SCHEMA_ID);
                continue;
            };
            let message =
                BaseRecord::with_opaque_to(&topic.name, Box::new(Watched::Saga(outgoing)));
            let mut message = message.partition(partition).key(&*id).headers(headers);
            // Other clients' deserializers pass a null value over, and fail on an empty one.
            message.payload = Some(&value[..]).filter(|value| !value.is_empty());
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
            self.prompt.replace_if_dead(&self.deliveries).await;
            self.bulk.replace_if_dead(&self.deliveries).await;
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
}

struct Client {
    config: ClientConfig,
    producer: Mutex<Arc<ThreadedProducer<Deliveries>>>,
}

impl Client {
    async fn new(config: ClientConfig, deliveries: &Deliveries) -> Result<Self, Error> {
        let deliveries = deliveries.clone();
        blocking(move || {
            Ok(Self { producer: Mutex::new(Arc::new(create(&config, deliveries)?)), config })
        })
        .await
    }

    fn get(&self) -> Arc<ThreadedProducer<Deliveries>> {
        self.producer.locked().clone()
    }

    /// An idempotent producer is of no use after a fatal error.
    async fn replace_if_dead(&self, deliveries: &Deliveries) {
        if self.get().client().fatal_error().is_none() {
            return;
        }
        match Self::new(self.config.clone(), deliveries).await {
            Ok(new) => {
                let old = std::mem::replace(&mut *self.producer.locked(), new.get());
                // Its drop blocks, and reports the records that it still holds as failed.
                tokio::task::spawn_blocking(move || drop(old));
            }
            Err(error) => tracing::error!(%error, "a producer could not be replaced"),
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

    fn fail(&self, watched: Watched, error: KafkaError) {
        match watched {
            // After shutdown the record's row remains, and the next owner sends it.
            Watched::Saga(outgoing) => _ = self.on_failure.send((outgoing, error)),
            Watched::Plain(wave, index) => wave.report(index, Some(&error)),
            Watched::Nobody => {}
        }
    }
}

client_context!(Deliveries);

impl ProducerContext for Deliveries {
    type DeliveryOpaque = Box<Watched>;

    fn delivery(&self, result: &DeliveryResult<'_>, watched: Box<Watched>) {
        match (result, *watched) {
            (Err((error, _)), watched) => self.fail(watched, error.clone()),
            (Ok(message), Watched::Saga(outgoing)) => {
                if let Outgoing { topic, partition, id, record, receipt: Some(_) } = &outgoing {
                    let sent =
                        Message { topic: &topic.name, partition: *partition, key: id, step: None };
                    sent.sent(record, rdkafka::Message::offset(message));
                }
                self.settle(&outgoing, true);
            }
            (Ok(_), Watched::Plain(wave, index)) => wave.report(index, None),
            (Ok(_), Watched::Nobody) => {}
        }
    }
}
