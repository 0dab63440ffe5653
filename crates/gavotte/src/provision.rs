//! What an administrator must create and allow, so that services need no right to create anything.
//! `gavotte export` prints it.

use std::collections::{BTreeMap, BTreeSet};

use gavotte_protocol::contract::Contract;
use serde::Serialize;

use crate::kafka::{CATALOG_TOPIC, DIAGNOSTICS_TOPIC, PLAIN_TOPIC, SAGA_TOPIC, durability};
use crate::{Error, startup, store};

/// A topic, as a service would create it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NewTopic {
    /// Its name.
    pub name: String,
    /// Its number of partitions.
    pub partitions: u32,
    /// Its replication factor.
    pub replicas: usize,
    /// Its settings.
    pub config: BTreeMap<&'static str, &'static str>,
}

/// The topics of a namespace with these sagas.
pub fn topics(
    namespace: &str,
    sagas: &[Contract],
    partitions: u32,
    replicas: usize,
) -> Vec<NewTopic> {
    let topic = |name: &str, partitions, settings: &[(&'static str, &'static str)]| NewTopic {
        name: format!("{namespace}.{name}"),
        partitions,
        replicas,
        config: durability(replicas).iter().chain(settings).copied().collect(),
    };
    let of_sagas = sagas.iter().flat_map(|saga| {
        [("saga", SAGA_TOPIC), ("requests", PLAIN_TOPIC), ("outcomes", PLAIN_TOPIC)]
            .map(|(kind, settings)| topic(&format!("{kind}.{}", saga.name), partitions, settings))
    });
    let shared = [topic("catalog", 1, CATALOG_TOPIC), topic("diagnostics", 1, DIAGNOSTICS_TOPIC)];
    shared.into_iter().chain(of_sagas).collect()
}

/// Some operations that a service needs on some of Kafka's resources.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// By Kafka's names. `Read` and `Write` imply `Describe`.
    pub operations: &'static [&'static str],
    /// Whether the names are prefixes.
    pub prefixed: bool,
    /// The topics.
    pub topics: BTreeSet<String>,
    /// The consumer groups.
    pub groups: BTreeSet<String>,
}

/// What one service does on Kafka.
#[derive(Debug, Clone, Copy)]
pub struct Usage<'a> {
    /// Its name.
    pub service: &'a str,
    /// Whether it is the monitor, which reads every saga type.
    pub is_monitor: bool,
    /// The topics of the plain events that it publishes.
    pub publishes: &'a [&'a str],
    /// The topics that it subscribes to.
    pub subscribes: &'a [&'a str],
}

enum Resource {
    Topic(String),
    TopicsUnder(String),
    Group(String),
    GroupsUnder(String),
}

/// The least that a service needs in a namespace with these sagas.
pub fn grants(namespace: &str, sagas: &[Contract], usage: Usage<'_>) -> Vec<Grant> {
    let mut grants = Vec::<Grant>::new();
    for (operations, resource) in needs(namespace, sagas, usage) {
        let prefixed = matches!(resource, Resource::TopicsUnder(_) | Resource::GroupsUnder(_));
        let at =
            grants.iter().position(|it| (it.operations, it.prefixed) == (operations, prefixed));
        let at = at.unwrap_or_else(|| {
            grants.push(Grant { operations, prefixed, topics: [].into(), groups: [].into() });
            grants.len() - 1
        });
        match resource {
            Resource::Topic(name) | Resource::TopicsUnder(name) => grants[at].topics.insert(name),
            Resource::Group(name) | Resource::GroupsUnder(name) => grants[at].groups.insert(name),
        };
    }
    grants
}

fn needs(
    namespace: &str,
    sagas: &[Contract],
    usage: Usage<'_>,
) -> Vec<(&'static [&'static str], Resource)> {
    // A service reads a topic's settings, to check that it is safe and to learn its size limit.
    const SHARE: &[&str] = &["Read", "Write", "DescribeConfigs"];
    const PUBLISH: &[&str] = &["Write", "DescribeConfigs"];
    const SUBSCRIBE: &[&str] = &["Read", "DescribeConfigs"];
    let service = usage.service;
    let topic = |name: &str| Resource::Topic(format!("{namespace}.{name}"));
    let all = |kind: &str| Resource::TopicsUnder(format!("{namespace}.{kind}."));
    let mut needs = vec![(SHARE, topic("catalog")), (&["Write"], topic("diagnostics"))];
    if usage.is_monitor {
        needs.push((&["Read"], topic("diagnostics")));
        needs.extend([
            (SHARE, all("saga")),
            (PUBLISH, all("requests")),
            (PUBLISH, all("outcomes")),
        ]);
    }
    for saga in sagas {
        if saga.events().any(|(writer, _)| writer == service) {
            needs.push((SHARE, topic(&format!("saga.{}", saga.name))));
        }
        if saga.service == service {
            needs.push((SUBSCRIBE, topic(&format!("requests.{}", saga.name))));
        }
    }
    for (operations, names) in [(PUBLISH, usage.publishes), (SUBSCRIBE, usage.subscribes)] {
        needs.extend(names.iter().map(|&name| (operations, Resource::Topic(name.to_owned()))));
    }
    needs.push((&["Read"], Resource::GroupsUnder(format!("{namespace}.{service}."))));
    // The catalog's reader joins no group, but librdkafka looks for its coordinator.
    needs.push((&["Describe"], Resource::Group(format!("{namespace}.{service}"))));
    needs
}

/// A script that creates or upgrades a service's tables, and lets `role` use them.
pub fn sql(service: &str, role: &str) -> Result<String, Error> {
    startup::check_name(service)?;
    // PostgreSQL would cut a longer name short, to what may be another role's.
    if !(1..64).contains(&role.len()) {
        return Err(Error::Wiring(format!("{role:?} cannot be the role; use 1 to 63 bytes")));
    }
    Ok(store::script(service, role))
}
