//! Everything that talks to Kafka.

mod admin;
mod announcements;
mod catalog;
mod consumer;
mod gathering;
mod native;
mod oauth;
mod plain;
mod publisher;
mod purges;
mod raw_headers;
mod reports;
mod settings;
mod tail;
mod topic;
mod trouble;
mod wire;

pub(crate) use self::admin::{
    Admin, CATALOG_TOPIC, DIAGNOSTICS_TOPIC, PLAIN_TOPIC, SAGA_TOPIC, durability,
};
pub(crate) use self::announcements::Announcements;
pub(crate) use self::catalog::Catalog;
pub(crate) use self::consumer::{Consumer, Poll, Position, Rebalance};
pub(crate) use self::plain::{Inbound, Outbound, PackedHeaders, TopicShape};
pub(crate) use self::publisher::{Outgoing, Publisher, Receipt};
pub(crate) use self::reports::read_reports;
pub(crate) use self::settings::Settings;
pub(crate) use self::tail::read_tail;
pub(crate) use self::topic::Topic;
pub(crate) use self::trouble::denial;
pub(crate) use self::wire::Wire;
