//! The servers do their jobs, with the settings asked for.

use std::path::Path;

use gavotte_test::eventually;
use gavotte_test::stack::{Error, Kafka, MockKafka, Postgres, Process, Profile};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message};
use sqlx::{Connection, PgConnection};

use crate::{PATIENCE, is_alive, ps};

const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Postgres, Kafka, MockKafka, Process, Error)>();
};

pub(crate) async fn select(url: &str, sql: &'static str) -> String {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::query_scalar(sql).fetch_one(&mut connection).await.unwrap()
}

fn client(brokers: &str) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", brokers).clone()
}

/// Sends a record to `orders` and reads it back in a consumer group.
async fn round_trip(brokers: &str, consumer_settings: &[(&str, &str)]) {
    let producer: FutureProducer = client(brokers).create().unwrap();
    producer.send(FutureRecord::to("orders").key("k").payload("hello"), PATIENCE).await.unwrap();
    let mut config = client(brokers);
    config.set("group.id", "readers").set("auto.offset.reset", "earliest");
    config.extend(consumer_settings.iter().map(|&(key, value)| (key.into(), value.into())));
    let consumer: StreamConsumer = config.create().unwrap();
    consumer.subscribe(&["orders"]).unwrap();
    let record = eventually("the record", PATIENCE, async || consumer.recv().await.ok()).await;
    assert_eq!(record.unwrap().payload(), Some(&b"hello"[..]));
}

#[tokio::test]
async fn postgres_serves_databases_until_dropped() {
    let postgres = Postgres::start(Profile::Test).unwrap();
    let name = r#"Trip's "db"/é?"#;
    let url = postgres.create_database(name).await.unwrap();
    assert_eq!(select(&url, "SELECT current_database()::text").await, name);
    assert_eq!(select(&url, "SHOW fsync").await, "off");
    assert_eq!(select(&url, "SHOW max_connections").await, "1000");
    assert_eq!(select(&url, "SHOW listen_addresses").await, "127.0.0.1");
    let again = postgres.create_database(name).await.unwrap_err();
    assert!(again.to_string().contains("already exists"), "{again}");

    let (pid, data) = (postgres.pid(), select(&url, "SHOW data_directory").await);
    assert!(is_alive(pid) && Path::new(&data).exists());
    drop(postgres);
    assert!(!is_alive(pid) && !Path::new(&data).exists());
}

#[tokio::test]
async fn postgres_for_benchmarks_is_durable_and_takes_settings() {
    let settings = [("shared_preload_libraries", "pg_stat_statements"), ("max_wal_size", "2GB")];
    let postgres = Postgres::start_with(Profile::Benchmark, &settings).unwrap();
    let url = postgres.url("postgres");
    assert_eq!(select(&url, "SHOW fsync").await, "on");
    assert_eq!(select(&url, "SHOW shared_buffers").await, "1GB");
    assert_eq!(select(&url, "SHOW max_wal_size").await, "2GB");
    assert_eq!(select(&url, "SHOW pg_stat_statements.track").await, "top");
}

#[test]
fn a_refused_setting_is_explained_by_the_servers_log() {
    let postgres = Postgres::start_with(Profile::Test, &[("work_mem", "lots")]).unwrap_err();
    let kafka = Kafka::start_with(Profile::Test, &[("num.io.threads", "lots")]).unwrap_err();
    for error in [postgres, kafka] {
        assert!(
            matches!(error, Error::Exited { .. }) && error.to_string().contains("lots"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn kafka_serves_groups_with_short_sessions_until_dropped() {
    let kafka = Kafka::start(Profile::Test).unwrap();
    let admin: AdminClient<_> = client(kafka.brokers()).create().unwrap();
    let topic = NewTopic::new("orders", 2, TopicReplication::Fixed(1));
    admin.create_topics([&topic], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
    round_trip(
        kafka.brokers(),
        &[("session.timeout.ms", "1000"), ("heartbeat.interval.ms", "100")],
    )
    .await;

    let mut topics = kafka.tool("org.apache.kafka.tools.TopicCommand");
    let list = topics.args(["--bootstrap-server", kafka.brokers(), "--list"]).output().unwrap();
    assert!(String::from_utf8_lossy(&list.stdout).contains("orders"), "{list:?}");

    let pid = kafka.pid();
    drop(kafka);
    assert!(!is_alive(pid));
}

#[tokio::test]
async fn kafka_for_benchmarks_has_a_fixed_heap_and_takes_settings() {
    let flush = "log.flush.interval.messages";
    let kafka = Kafka::start_with(Profile::Benchmark, &[(flush, "1")]).unwrap();
    assert!(ps("args", kafka.pid()).contains("java -Xms1g -Xmx1g -XX:+UseParallelGC -cp"));
    let admin: AdminClient<_> = client(kafka.brokers()).create().unwrap();
    let configs = admin.describe_configs([&ResourceSpecifier::Broker(1)], &AdminOptions::new());
    let broker = configs.await.unwrap().remove(0).unwrap();
    let value = |key| broker.get(key).unwrap().value.as_deref();
    assert_eq!(value(flush), Some("1"));
    assert_eq!(value("auto.create.topics.enable"), Some("false"));
}

#[tokio::test]
async fn the_mock_outlives_the_thread_that_started_it() {
    let mock = std::thread::spawn(MockKafka::start).join().unwrap().unwrap();
    mock.create_topic("orders", 3).unwrap();
    assert!(mock.create_topic("orders", 3).is_err());
    assert!(mock.create_topic("empty", 0).is_err());
    let consumer: StreamConsumer = client(mock.brokers()).create().unwrap();
    let metadata = consumer.fetch_metadata(Some("orders"), PATIENCE).unwrap();
    assert_eq!(metadata.topics()[0].partitions().len(), 3);
    round_trip(mock.brokers(), MockKafka::CLIENT_SETTINGS).await;
}
