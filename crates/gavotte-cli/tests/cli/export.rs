use std::process::Command;

use gavotte::{Config, Service};
use gavotte_e2e::{servers, tools};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{gavotte, run};

const SCHEMAS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../schemas");

fn export(args: &[&str]) -> String {
    let (code, output, errors) =
        run(gavotte(&["export"]).args(args).env_remove("GAVOTTE_NAMESPACE"));
    assert_eq!(code, Some(0), "{errors}");
    output
}

fn export_json(args: &[&str]) -> Value {
    serde_json::from_str(&export(args)).unwrap()
}

#[test]
fn a_service_is_allowed_only_its_own_topics_and_groups() {
    let acls = export(&[
        "acls",
        SCHEMAS,
        "--service",
        "stock",
        "--publishes",
        "stock=levels",
        "--namespace",
        "ns",
    ]);
    let expected = [
        "--operation Read --operation Write --operation DescribeConfigs --topic ns.catalog --topic ns.saga.order",
        "--operation Write --topic ns.diagnostics",
        "--operation Write --operation DescribeConfigs --topic levels",
        "--operation Read --group ns.stock. --resource-pattern-type prefixed",
        "--operation Describe --group ns.stock",
    ];
    assert_eq!(
        acls,
        expected.map(|line| format!("--add --allow-principal User:stock {line}\n")).concat()
    );

    let all =
        export_json(&["acls", SCHEMAS, "--format", "json", "--principal", "User:CN={service}"]);
    let monitor = json!({
        "principal": "User:CN=monitor", "resource_type": "topic", "name": "gavotte.saga.",
        "pattern_type": "prefixed", "operations": ["Read", "Write", "DescribeConfigs"],
    });
    assert!(all.as_array().unwrap().contains(&monitor), "{all}");
}

#[test]
fn topics_have_the_settings_that_services_demand() {
    let order = format!("{SCHEMAS}/order");
    let topics = export_json(&["topics", &order, "--format", "json", "--partitions", "12"]);
    let names = topics.as_array().unwrap().iter().map(|topic| topic["name"].as_str().unwrap());
    let expected = ["catalog", "diagnostics", "saga.order", "requests.order", "outcomes.order"];
    assert!(names.eq(expected.map(|name| format!("gavotte.{name}"))), "{topics}");
    assert_eq!((&topics[0]["partitions"], &topics[2]["partitions"]), (&json!(1), &json!(12)));
    assert_eq!(topics[2]["config"]["min.insync.replicas"], "2");
    assert!((1..5).all(|at| topics[at]["config"]["cleanup.policy"] == "delete"), "{topics}");
    let catalog = "--create --if-not-exists --topic gavotte.catalog --partitions 1 --replication-factor 1 \
        --config cleanup.policy=compact --config min.insync.replicas=1 --config unclean.leader.election.enable=false\n";
    assert!(export(&["topics", &order, "--replicas", "1"]).starts_with(catalog));
}

#[test]
fn a_name_that_is_unknown_or_would_not_stay_one_argument_is_refused() {
    for (args, complaint) in [
        (&["acls", SCHEMAS, "--service", "stok"][..], "did you mean `stock`?"),
        (&["asyncapi", SCHEMAS, "--service", "stok"], "did you mean `stock`?"),
        (&["acls", SCHEMAS, "--subscribes", "stock=a --cluster"], "ASCII letters"),
        (&["acls", SCHEMAS, "--principal", "User:a' --cluster"], "without quotes"),
        (&["sql", "--service", "a; drop table b"], "cannot name a service"),
        (&["sql", "--service", "a", "--role", ""], "cannot be the role"),
    ] {
        let (code, output, error) = run(gavotte(&["export"]).args(args));
        assert!(code != Some(0) && output.is_empty() && error.contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn after_the_sql_a_service_starts_with_no_right_to_create_anything() {
    let url = servers().postgres.create_database("exported").await.unwrap();
    let mut admin = PgConnection::connect(&url).await.unwrap();
    let script = export(&["sql", "--service", "stock", "--role", "O'St$gavotte$@ck"]);
    for sql in [r#"create role "O'St$gavotte$@ck" login"#, &script, &script] {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut admin).await.unwrap();
    }
    let everyone = export(&["sql", "--service", "stock", "--role", "public"]);
    let refusal = sqlx::raw_sql(AssertSqlSafe(everyone)).execute(&mut admin).await.unwrap_err();
    assert!(refusal.to_string().contains(r#"role "public" does not exist"#), "{refusal}");

    let config =
        Config::new(servers().kafka.brokers(), format!("{url}&user=O%27St%24gavotte%24%40ck"));
    let service = Service::connect("stock", config).await.unwrap();
    let may = async |sql: &'static str| sqlx::raw_sql(sql).execute(service.pool()).await.is_ok();
    assert!(may("delete from gavotte_stock.steps").await);
    assert!(may("select gavotte_stock.publish('topic', 'key', 'value', 'type')").await);
    assert!(!may("create table gavotte_stock.more ()").await);
    assert!(!may("update gavotte_stock.format set version = 0").await);
}

#[test]
fn asyncapi_says_who_sends_which_event() {
    let document = export_json(&["asyncapi", SCHEMAS, "--service", "shipping"]);
    let sent = &document["operations"]["shipping.send.saga.order"]["messages"];
    let expected = ["gavotte.Signal", "shop.OrderShipped", "shop.Undeliverable"];
    let expected =
        expected.map(|name| json!({"$ref": format!("#/channels/saga.order/messages/{name}")}));
    assert_eq!(*sent, json!(expected));
    assert_eq!(document["channels"]["saga.order"]["address"], "gavotte.saga.order");
    assert_eq!(document["channels"]["saga.trip"], Value::Null);
    let placed = &document["components"]["messages"]["shop.OrderPlaced"];
    assert_eq!(placed["payload"]["schema"]["fields"][0]["name"], "sku");
}

#[test]
#[ignore = "full: needs Node.js, and installs the official AsyncAPI parser"]
fn asyncapi_passes_the_official_parser() {
    const PARSE: &str = r#"
        const parser = new (require("@asyncapi/parser").Parser)();
        parser.registerSchemaParser(require("@asyncapi/avro-schema-parser").AvroSchemaParser());
        parser.parse(process.argv[1]).then(({ document, diagnostics }) => {
            for (const it of diagnostics.filter((it) => it.severity <= 1)) console.log(it.message, it.path);
            console.log(`${document?.channels().length} channels`);
        });"#;
    let packages = "@asyncapi/parser@3.6.6 @asyncapi/avro-schema-parser@3.1.0";
    let folder =
        tools::install("asyncapi", &format!("npm install --prefix . --ignore-scripts {packages}"));
    let parse = |document: &str| {
        run(Command::new("node").args(["-e", PARSE, document]).current_dir(&folder))
    };
    let all = export_json(&["asyncapi", SCHEMAS]);
    let awkward = export_json(&["asyncapi", &format!("{SCHEMAS}/../tests/codegen/schemas")]);
    for document in [&all, &export_json(&["asyncapi", SCHEMAS, "--service", "orders"]), &awkward] {
        let (_, said, errors) = parse(&document.to_string());
        assert_eq!(
            said,
            format!("{} channels\n", document["channels"].as_object().unwrap().len()),
            "{errors}"
        );
    }
    let broken = all.to_string().replace(r#""type":"int""#, r#""type":"integer64""#);
    assert!(
        parse(&broken).1.ends_with("undefined channels\n"),
        "the parser must check the Avro too"
    );
}
