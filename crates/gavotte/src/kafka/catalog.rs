//! The contracts and schemas that services have published, by fingerprint.
//!
//! They live on a compacted topic, under the keys `contract/FINGERPRINT` and `schema/FINGERPRINT`.
//! Readers compute each fingerprint themselves, so no record can pass for another's content. The
//! topic also holds the [`Announcements`] of who runs which release.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::try_join_all;
use gavotte_protocol::contract::{Contract, Fingerprint};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::sync::watch;

use super::Settings;
use super::announcements::Announcements;
use super::settings::{Logging, create};
use crate::avro::{EventSchema, Schemas};
use crate::runtime::blocking;
use crate::{BoxError, Error};

pub(crate) type Contracts = HashMap<Fingerprint, Arc<Contract>>;

pub(crate) struct Catalog {
    pub(crate) topic: String,
    pub(crate) schemas: Arc<Schemas>,
    pub(crate) contracts: watch::Sender<Contracts>,
    pub(crate) announcements: watch::Sender<Announcements>,
    pub(super) purges: super::purges::Purges,
    /// The offset that reading has reached; the greatest once it has met the end.
    read_to: watch::Sender<i64>,
}

impl Catalog {
    pub(crate) fn new(namespace: &str) -> Self {
        let topic = format!("{namespace}.catalog");
        Self {
            topic,
            schemas: Arc::default(),
            contracts: Default::default(),
            announcements: Default::default(),
            purges: Default::default(),
            read_to: Default::default(),
        }
    }

    pub(crate) fn contract(&self, fingerprint: Fingerprint) -> Option<Arc<Contract>> {
        self.contracts.borrow().get(&fingerprint).cloned()
    }

    /// Follows the topic for as long as the catalog lives.
    pub(crate) async fn follow(self: &Arc<Self>, settings: &Settings) -> Result<(), Error> {
        if settings.is_offline() {
            return Ok(());
        }
        let (config, topic, catalog) =
            (settings.catalog(), self.topic.clone(), Arc::downgrade(self));
        let consumer = blocking(move || {
            let consumer: BaseConsumer<Logging> = create(&config, Logging)?;
            let mut partitions = TopicPartitionList::new();
            // Asking for the beginning would wait half a second for the partition's leader.
            let assigned = partitions.add_partition_offset(&topic, 0, Offset::Offset(0));
            let assigned = assigned.and_then(|()| consumer.assign(&partitions));
            assigned
                .map(|()| consumer)
                .map_err(|error| Error::kafka(format!("read `{topic}`"), error))
        });
        let consumer = consumer.await?;
        std::thread::Builder::new()
            .name("gavotte-catalog".to_owned())
            .spawn(move || read(&consumer, &catalog))?;
        Ok(())
    }

    pub(crate) async fn until_read_to(&self, offset: i64) {
        let _sender_lives =
            self.read_to.subscribe().wait_for(|&read| read >= offset).await.map(drop);
    }

    /// Returns once the broker has a release's contract and its schemas, so before any record needs
    /// them.
    pub(crate) async fn publish(
        &self,
        settings: &Settings,
        release: &Arc<Contract>,
        schemas: &[&EventSchema],
    ) -> Result<(), Error> {
        let contract = Arc::new(release.in_force());
        let mut entries = vec![(format!("contract/{}", contract.fingerprint), contract.to_json())];
        if *release != contract {
            entries.push((format!("release/{}", release.fingerprint), release.to_json()));
        }
        for schema in schemas {
            self.schemas.add(schema.json())?;
            entries.push((
                format!("schema/{}", Fingerprint(schema.fingerprint())),
                schema.json().to_owned(),
            ));
            // Under a key of its own, where a release without the marks cannot replace it.
            if schema.sensitive_fields().next().is_some() {
                let (json, fingerprint) = (schema.json(), Fingerprint(schema.fingerprint()));
                let key = format!("schema/{fingerprint}/{}", Fingerprint::of(json.as_bytes()));
                entries.push((key, json.to_owned()));
            }
        }
        self.add_contract(contract);
        self.write(settings, &entries, format!("publish contract `{}`", release.name)).await
    }

    /// Writes pairs of a key and a value.
    pub(crate) async fn write(
        &self,
        settings: &Settings,
        entries: &[(String, String)],
        doing: String,
    ) -> Result<(), Error> {
        if settings.is_offline() {
            return Ok(());
        }
        let config = settings.catalog_producer();
        let producer: FutureProducer<Logging> = blocking(move || create(&config, Logging)).await?;
        let sends = entries.iter().map(|(key, json)| {
            producer.send(
                FutureRecord::to(&self.topic).partition(0).key(key).payload(json),
                Duration::ZERO,
            )
        });
        let sent = try_join_all(sends).await;
        tokio::task::spawn_blocking(move || drop(producer));
        sent.map(drop).map_err(|(error, _)| Error::kafka(doing, error))
    }

    fn note_read(&self, offset: i64) {
        self.read_to.send_modify(|read_to| *read_to = offset.max(*read_to));
    }

    fn add_contract(&self, contract: Arc<Contract>) {
        self.contracts
            .send_if_modified(|known| known.insert(contract.fingerprint, contract).is_none());
    }

    fn learn(&self, key: &[u8], value: &[u8]) -> Result<(), BoxError> {
        if key.starts_with(b"contract/") || key.starts_with(b"release/") {
            let contract = Arc::new(Contract::from_json(str::from_utf8(value)?)?);
            if key.starts_with(b"contract/") {
                self.add_contract(contract.clone());
            }
            self.announcements.send_modify(|known| known.learn_release(contract));
        } else if key.starts_with(b"serves/") {
            let announced = Announcements::read(str::from_utf8(key)?, value)?;
            self.announcements.send_modify(|known| known.learn(announced));
        } else if key.starts_with(b"schema/") {
            self.schemas.add(str::from_utf8(value)?)?;
        } else if let Some(run) = key.strip_prefix(super::purges::PREFIX.as_bytes()) {
            self.purges.learn(run, value)?;
        }
        Ok(())
    }
}

fn read(consumer: &BaseConsumer<Logging>, catalog: &Weak<Catalog>) {
    loop {
        let next = consumer.poll(Duration::from_secs(1));
        let Some(catalog) = catalog.upgrade() else { return };
        match next {
            Some(Ok(message)) => {
                if let Err(error) = catalog
                    .learn(message.key().unwrap_or_default(), message.payload().unwrap_or_default())
                {
                    tracing::warn!(topic = catalog.topic, offset = message.offset(), %error, "skipped a catalog entry");
                }
                catalog.note_read(message.offset() + 1);
            }
            Some(Err(KafkaError::PartitionEOF(_))) => catalog.note_read(i64::MAX),
            // The context has logged any error.
            Some(Err(_)) | None => {}
        }
    }
}
