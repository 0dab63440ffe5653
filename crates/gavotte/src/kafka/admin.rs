//! Creating topics, checking that they are safe, and asking where they begin and end.

mod inspect;
mod rights;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;

use super::settings::{Logging, create};
use super::trouble::Trouble;
use super::{Settings, Topic};
use crate::Error;
use crate::runtime::blocking;
use crate::store::LogEnds;

const TIMEOUT: Duration = Duration::from_secs(4);

/// With this many brokers, topics get three replicas and need two in sync.
const REPLICATED: usize = 3;

/// Deadlines count from the broker's time, so time spent in an outbox is not held against a step.
pub(crate) const SAGA_TOPIC: &[(&str, &str)] =
    &[("cleanup.policy", "delete"), ("message.timestamp.type", "LogAppendTime")];

/// A broker whose default is to compact would keep only each key's last event.
pub(crate) const PLAIN_TOPIC: &[(&str, &str)] = &[("cleanup.policy", "delete")];

pub(crate) const CATALOG_TOPIC: &[(&str, &str)] = &[("cleanup.policy", "compact")];

pub(crate) const DIAGNOSTICS_TOPIC: &[(&str, &str)] = &[
    ("cleanup.policy", "delete"),
    ("retention.ms", "86400000"),
    ("retention.bytes", "268435456"),
    ("segment.bytes", "67108864"),
];

/// The settings with which a topic of this many replicas keeps what it has acknowledged.
pub(crate) fn durability(replicas: usize) -> [(&'static str, &'static str); 2] {
    let in_sync = if replicas >= REPLICATED { "2" } else { "1" };
    [("unclean.leader.election.enable", "false"), ("min.insync.replicas", in_sync)]
}

pub(crate) struct Admin {
    client: Arc<AdminClient<Logging>>,
    producer_max_bytes: usize,
    own: Settings,
    trouble: Trouble,
    was_answered: AtomicBool,
}

struct Layout {
    brokers: usize,
    partitions: u32,
    replicas: usize,
}

impl Admin {
    pub(crate) async fn new(settings: &Settings) -> Result<Self, Error> {
        let config = settings.admin();
        let client = Arc::new(blocking(move || create(&config, Logging)).await?);
        Ok(Self {
            trouble: Trouble::watch(&client)?,
            client,
            producer_max_bytes: settings.max_bytes(),
            own: settings.clone(),
            was_answered: false.into(),
        })
    }

    /// Creates the topic if it is missing, checks it, and notes its partitions and size limit.
    pub(crate) async fn prepare_saga_topic(
        &self,
        topic: &Topic,
        partitions: u32,
    ) -> Result<(), Error> {
        self.create_if_missing(&topic.name, partitions, SAGA_TOPIC).await?;
        if self.own.has_principal() {
            self.may_use_topic(&topic.name, true, true).await?;
            self.may_join(&self.own.group_id(&topic.saga)).await?;
        }
        self.refresh(topic).await
    }

    pub(crate) async fn refresh(&self, topic: &Topic) -> Result<(), Error> {
        let (layout, settings) = self.check(&topic.name, "delete").await?;
        topic.set_shape(layout.partitions, self.max_bytes(&settings));
        Ok(())
    }

    fn max_bytes(&self, settings: &HashMap<String, String>) -> usize {
        let max_bytes = settings.get("max.message.bytes").and_then(|bytes| bytes.parse().ok());
        self.producer_max_bytes.min(max_bytes.unwrap_or(usize::MAX))
    }

    pub(crate) async fn create_plain_topic(
        &self,
        name: &str,
        partitions: u32,
    ) -> Result<(), Error> {
        self.create_if_missing(name, partitions, PLAIN_TOPIC).await
    }

    /// Describes any topic, and checks nothing.
    pub(crate) async fn shape(&self, name: &str) -> Result<super::TopicShape, Error> {
        let partitions = self.layout(name).await?.partitions;
        let settings = if partitions > 0 { self.settings(name).await? } else { HashMap::new() };
        Ok(super::TopicShape { partitions, max_bytes: self.max_bytes(&settings) })
    }

    /// Returns once another topic has taken this name.
    pub(crate) async fn until_replaced(&self, topic: &str, interval: Duration) {
        let mut first_id = None;
        while self.topic_id(topic).await.is_none_or(|id| *first_id.get_or_insert(id.clone()) == id)
        {
            tokio::time::sleep(interval).await;
        }
    }

    pub(crate) async fn prepare_catalog_topic(&self, name: &str) -> Result<(), Error> {
        self.create_if_missing(name, 1, CATALOG_TOPIC).await?;
        if self.own.has_principal() {
            self.may_use_topic(name, true, false).await?;
        }
        self.check(name, "compact").await.map(drop)
    }

    pub(crate) async fn prepare_diagnostics_topic(&self, name: &str) -> Result<(), Error> {
        self.create_if_missing(name, 1, DIAGNOSTICS_TOPIC).await
    }

    pub(crate) async fn topic_id(&self, topic: &str) -> Option<String> {
        self.describe_topic(topic).await.ok()?.id
    }

    /// The offset after a partition's last record, if the broker tells it promptly.
    pub(crate) async fn end(&self, topic: &str, partition: i32) -> Option<i64> {
        self.watermarks(topic, partition).await.ok().map(|(_, end)| end)
    }

    pub(crate) async fn ends(&self, topic: &str, partition: i32) -> Result<LogEnds, Error> {
        if self.own.is_offline() {
            return Ok(LogEnds { topic_id: None, start: 0, end: 0 });
        }
        let ends = self.watermarks(topic, partition).await;
        let (start, end) =
            ends.map_err(|error| Error::kafka(format!("find the ends of `{topic}`"), error))?;
        Ok(LogEnds { topic_id: self.topic_id(topic).await, start, end })
    }

    async fn watermarks(&self, topic: &str, partition: i32) -> KafkaResult<(i64, i64)> {
        let (client, name) = (self.client.clone(), topic.to_owned());
        let ask = move || {
            let ends = || client.inner().fetch_watermarks(&name, partition, TIMEOUT);
            match ends() {
                // librdkafka answers from its cache, which lacks a partition that was just added.
                Err(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownPartition)) => {
                    client.inner().fetch_metadata(Some(&name), TIMEOUT).and_then(|_| ends())
                }
                other => other,
            }
        };
        blocking(ask).await
    }

    async fn create_if_missing(
        &self,
        name: &str,
        partitions: u32,
        settings: &[(&str, &str)],
    ) -> Result<(), Error> {
        let layout = self.layout(name).await?;
        if layout.partitions > 0 {
            return Ok(());
        }
        let replicas = TopicReplication::Fixed(layout.brokers.min(REPLICATED) as i32);
        let mut topic = NewTopic::new(name, partitions.cast_signed(), replicas);
        topic.config.extend(durability(layout.brokers));
        topic.config.extend(settings);
        let failed = |cause: String| Error::kafka(format!("create topic `{name}`"), cause);
        let options =
            AdminOptions::new().request_timeout(Some(TIMEOUT * 2)).operation_timeout(Some(TIMEOUT));
        let created = self.client.create_topics([&topic], &options).await;
        match created.map_err(|error| failed(error.to_string()))?.pop() {
            Some(Err((_, RDKafkaErrorCode::TopicAuthorizationFailed))) => {
                Err(rights::may_not_create(name))
            }
            Some(Err((_, code))) if code != RDKafkaErrorCode::TopicAlreadyExists => {
                Err(failed(code.to_string()))
            }
            _ => Ok(()),
        }
    }

    async fn check(
        &self,
        name: &str,
        cleanup: &'static str,
    ) -> Result<(Layout, HashMap<String, String>), Error> {
        let layout = self.layout(name).await?;
        if layout.partitions == 0 {
            return Err(Error::kafka(format!("describe topic `{name}`"), "it does not exist yet"));
        }
        let settings = self.settings(name).await?;
        let refuse = |setting, found: &str, needed| {
            Err(Error::UnsafeTopic {
                topic: name.to_owned(),
                setting,
                found: found.to_owned(),
                needed,
            })
        };
        for (setting, needed) in
            [("cleanup.policy", cleanup), ("unclean.leader.election.enable", "false")]
        {
            if let Some(found) = settings.get(setting).filter(|found| *found != needed) {
                return refuse(setting, found, needed);
            }
        }
        if layout.brokers >= REPLICATED {
            if layout.replicas < REPLICATED {
                return refuse("replication.factor", &layout.replicas.to_string(), "3");
            }
            if settings.get("min.insync.replicas").is_some_and(|found| found == "1") {
                return refuse("min.insync.replicas", "1", "2");
            }
        }
        Ok((layout, settings))
    }

    /// The topic's settings; none where the broker cannot or may not tell them.
    async fn settings(&self, name: &str) -> Result<HashMap<String, String>, Error> {
        if self.own.is_offline() {
            return Ok(HashMap::new());
        }
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        let described =
            self.client.describe_configs([&ResourceSpecifier::Topic(name)], &options).await;
        let entries = match described {
            Ok(mut topics) => topics.pop().and_then(Result::ok).map(|topic| topic.entries),
            Err(KafkaError::AdminOp(RDKafkaErrorCode::UnsupportedFeature)) => None,
            Err(error) => return Err(Error::kafka(format!("describe topic `{name}`"), error)),
        };
        Ok(entries
            .into_iter()
            .flatten()
            .filter_map(|entry| Some((entry.name, entry.value?)))
            .collect())
    }

    /// A missing topic has no partitions.
    async fn layout(&self, name: &str) -> Result<Layout, Error> {
        if self.own.is_offline() {
            return Ok(Layout { brokers: 1, partitions: 1, replicas: 1 });
        }
        let (client, topic) = (self.client.clone(), name.to_owned());
        let metadata = tokio::select! {
            metadata = blocking(move || client.inner().fetch_metadata(Some(&topic), TIMEOUT)) => metadata,
            // Later, the refusal may be one broker's, and the others may answer.
            denial = self.trouble.denied(), if !self.was_answered.load(Relaxed) => return Err(denial),
        };
        let doing = || format!("describe topic `{name}`");
        let metadata = metadata.map_err(|error| self.trouble.explain(doing(), error))?;
        self.was_answered.store(true, Relaxed);
        self.trouble.clear();
        let topic = metadata.topics().first();
        match topic.and_then(|topic| topic.error()) {
            None | Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) => {}
            Some(code) => return Err(Error::kafka(doing(), RDKafkaErrorCode::from(code))),
        }
        let partitions = topic.map(|topic| topic.partitions()).unwrap_or_default();
        let replicas = partitions.iter().map(|partition| partition.replicas().len()).min();
        Ok(Layout {
            brokers: metadata.brokers().len(),
            partitions: partitions.len() as u32,
            replicas: replicas.unwrap_or(0),
        })
    }
}
