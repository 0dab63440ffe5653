//! Reads the diagnostics topic, for the monitor.

use std::time::Duration;

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use tokio::sync::mpsc;

use super::Settings;
use super::settings::{Logging, create};
use crate::Error;
use crate::runtime::blocking;

/// The values of the topic's records, shared among the replicas. Offsets are Kafka's own, since a
/// report that is lost or repeated does no harm.
pub(crate) async fn read_reports(
    settings: &Settings,
    topic: &str,
) -> Result<mpsc::Receiver<Vec<u8>>, Error> {
    let (config, topic) = (settings.reports(), topic.to_owned());
    let consumer = blocking(move || {
        let consumer: BaseConsumer<Logging> = create(&config, Logging)?;
        let subscribed = consumer.subscribe(&[&topic]);
        subscribed
            .map(|()| consumer)
            .map_err(|error| Error::kafka(format!("read `{topic}`"), error))
    });
    let (consumer, (sender, values)) = (consumer.await?, mpsc::channel(256));
    std::thread::Builder::new().name("gavotte-reports".to_owned()).spawn(move || {
        while !sender.is_closed() {
            if let Some(Ok(message)) = consumer.poll(Duration::from_millis(500)) {
                let _closed = sender.blocking_send(message.payload().unwrap_or_default().to_vec());
            }
        }
    })?;
    Ok(values)
}
