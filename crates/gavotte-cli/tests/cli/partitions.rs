use gavotte::{Config, Service};
use gavotte_e2e::until;
use gavotte_order::{Shape, stock};
use gavotte_test::stack::{Kafka, Postgres, Profile};
use serde_json::Value;

use crate::{gavotte, run};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stopped_partition_is_listed_and_resumed_only_when_asked() {
    let (kafka, postgres) =
        (Kafka::start(Profile::Test).unwrap(), Postgres::start(Profile::Test).unwrap());
    let url = postgres.create_database("stock").await.unwrap();
    let mut config = Config::new(kafka.brokers(), url.as_str());
    config.partitions = 1;
    let mut service = Service::connect("stock", config).await.unwrap();
    stock::join(&mut service, Shape::Default).await.unwrap();
    let past_the_end = "insert into gavotte_stock.logs (topic, partition, epoch, next_offset) \
        values ('gavotte.saga.order', 0, 1, 99)";
    sqlx::query(past_the_end).execute(service.pool()).await.unwrap();
    let running = service.start();

    let partitions = |args: &str| {
        let mut command = gavotte(&["partitions"]);
        run(command
            .args(args.split(' '))
            .env("GAVOTTE_DATABASE_URL", &url)
            .env("GAVOTTE_BROKERS", kafka.brokers()))
    };
    let listed = || partitions("list --service stock").1;
    until("the halt", async || listed().contains("truncated or re-created")).await;
    let resume = "resume --service stock gavotte.saga.order 0";
    let (code, preview, _) = partitions(resume);
    assert!(
        code == Some(0) && preview.contains("are lost") && preview.contains("--yes"),
        "{preview}"
    );
    assert!(listed().contains("truncated or re-created"));

    let resumed: Value =
        serde_json::from_str(&partitions(&format!("{resume} --yes --json")).1).unwrap();
    assert_eq!(resumed["resumed"], true);
    until("it to go on", async || running.health().owned["order"].contains_key(&0)).await;
    let all: Value = serde_json::from_str(&partitions("list --service stock --json").1).unwrap();
    assert_eq!((&all[0]["next_offset"], &all[0]["stopped"]), (&0.into(), &Value::Null));

    for (args, words) in [
        (resume, "has no stopped partition 0"),
        ("list --service stok", "no current tables of service `stok`"),
        ("list --service a;b", "cannot name a service"),
    ] {
        let (code, _, error) = partitions(args);
        assert!(code == Some(1) && error.contains(words), "{error}");
    }
}
