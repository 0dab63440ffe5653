//! The librdkafka settings that a service may not pass through.

use gavotte_protocol::Diagnostic;

use super::error::{Faults, Origin};
use super::settings::Setting;

/// Names, with their aliases, and why the runtime keeps them to itself.
const RESERVED: &[(&[&str], &str)] = &[
    (&["bootstrap.servers", "metadata.broker.list"], "the `brokers` setting names the servers"),
    (&["acks", "request.required.acks"], "every in-sync replica must hold each record"),
    (&["enable.idempotence"], "retries must not reorder a saga's records"),
    (&["delivery.report.only.error"], "the runtime waits for the report of each delivery"),
    (&["transactional.id"], "records commit with the database, not in Kafka transactions"),
    (&["isolation.level"], "all readers must see the same records"),
    (
        &["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"],
        "an offset may advance only with its checkpoint",
    ),
    (&["auto.offset.reset"], "an offset out of range must not skip records"),
    (&["enable.partition.eof"], "the runtime tracks the end of each partition"),
    (&["group.id"], "groups are named after the service and the `namespace` setting"),
    (&["group.protocol", "partition.assignment.strategy"], "the runtime manages rebalancing"),
    (&["allow.auto.create.topics"], "the runtime creates its topics, with safe settings"),
];

pub(super) fn check(key: &str, origin: &Origin, faults: &mut Faults) {
    let quoted = Diagnostic::quote(key);
    // librdkafka also takes a topic's settings with this prefix.
    let name = key.strip_prefix("topic.").unwrap_or(key);
    if let Some((_, reason)) = RESERVED.iter().find(|(names, _)| names.contains(&name)) {
        let cause = format!("the Kafka setting {quoted} cannot be changed: {reason}");
        faults.add(origin, &cause, "remove it");
    } else if let Some(setting) = Setting::named(&key.replace('.', "_")) {
        let remedy = format!("state it above the `[kafka]` line, or as {}", setting.variable());
        faults.add(origin, &format!("{quoted} is a setting of Gavotte, not of Kafka"), &remedy);
    } else if key.is_empty() || !key.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_'))
    {
        // Not quoted: a whole `name=value` pasted as the key may hold a secret.
        let cause = "the name of a Kafka setting is not valid";
        faults.add(origin, cause, "use librdkafka's lower-case name, such as `linger.ms`");
    }
}
