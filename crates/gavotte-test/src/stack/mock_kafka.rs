//! librdkafka's in-process broker, for when Java is too much to ask.

use rdkafka::ClientConfig;
use rdkafka::bindings::{
    rd_kafka_handle_mock_cluster, rd_kafka_mock_group_initial_rebalance_delay_ms,
    rd_kafka_mock_set_controller_id,
};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::Error;

const FIRST_JOIN_DELAY_MS: i32 = 10;
const BROKER_ID: i32 = 1;

/// A stand-in for Kafka on a loopback port, served by a thread of this process.
///
/// It has no admin API, and keeps only the last 5 MiB of each partition.
pub struct MockKafka {
    brokers: String,
    /// Owns the broker and its thread. Unlike `MockCluster`, it is `Send` and `Sync`.
    host: BaseProducer,
}

impl MockKafka {
    /// Consumer settings that keep this broker quick. It sleeps through the whole of
    /// an empty fetch, and a rebalance takes the session timeout less one second.
    pub const CLIENT_SETTINGS: &[(&str, &str)] = &[
        ("fetch.wait.max.ms", "10"),
        ("session.timeout.ms", "3000"),
        ("heartbeat.interval.ms", "200"),
    ];

    /// Starts an empty broker.
    pub fn start() -> Result<Self, Error> {
        // Before librdkafka does, so that OpenSSL is not freed at exit under running threads.
        openssl_sys::init();
        let host: BaseProducer = ClientConfig::new().set("test.mock.num.brokers", "1").create()?;
        let brokers = cluster(&host).bootstrap_servers();
        // SAFETY: `host` is alive and owns the cluster, which the line above found
        // to exist. Each setter takes the cluster's lock.
        #[allow(unsafe_code, reason = "rdkafka has no safe wrapper for these settings")]
        unsafe {
            let cluster = rd_kafka_handle_mock_cluster(host.client().native_ptr());
            rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, FIRST_JOIN_DELAY_MS);
            // With no controller, an admin request would time out instead of being refused.
            rd_kafka_mock_set_controller_id(cluster, BROKER_ID);
        }
        Ok(Self { brokers, host })
    }

    /// The value for a client's `bootstrap.servers`.
    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    /// Creates a topic, which clients cannot do through this broker. Fails if it exists.
    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<(), Error> {
        if partitions < 1 {
            let problem = format!("is {partitions} for topic {name:?}; it must be at least 1");
            return Err(Error::Setting { name: "partitions", problem });
        }
        Ok(cluster(&self.host).create_topic(name, partitions, 1)?)
    }

    /// Answers the next write with an error that an idempotent producer cannot recover from.
    pub fn kill_next_producer(&self) {
        let fatal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER;
        cluster(&self.host).request_errors(RDKafkaApiKey::Produce, &[fatal]);
    }
}

impl std::fmt::Debug for MockKafka {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MockKafka").field("brokers", &self.brokers).finish_non_exhaustive()
    }
}

fn cluster(host: &BaseProducer) -> MockCluster<'_, DefaultProducerContext> {
    host.client().mock_cluster().expect("`test.mock.num.brokers` gives the client a cluster")
}
