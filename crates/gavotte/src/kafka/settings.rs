//! The librdkafka settings of each kind of client.

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use crate::{Config, Denial, Error, ExposeSecret};

/// What librdkafka's producer allows by default.
const DEFAULT_MAX_BYTES: usize = 1_000_000;

const PRODUCER: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    // The publisher gathers records itself, and only when it is busy.
    ("linger.ms", "0"),
    // A record that fails is sent again, so this only sets how soon trouble is reported.
    ("message.timeout.ms", "30000"),
    NOTICE_PARTITIONS,
];

/// Until then nobody reads or writes an added partition. The default's five minutes outlast deadlines.
const NOTICE_PARTITIONS: (&str, &str) = ("topic.metadata.refresh.interval.ms", "5000");

const CONSUMER: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("check.crcs", "true"),
    // The default stalls fetching for a second whenever the local queue has been full.
    ("fetch.queue.backoff.ms", "10"),
    ("queued.min.messages", "8192"),
    ("queued.max.messages.kbytes", "4096"),
    ("max.partition.fetch.bytes", "262144"),
];

const GROUP: &[(&str, &str)] = &[
    // Offsets live in the database. One that is out of range means lost records.
    ("auto.offset.reset", "error"),
    ("group.protocol", "classic"),
    ("partition.assignment.strategy", "cooperative-sticky"),
    // The least that a broker allows by default. A crash stalls its partitions this long.
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "500"),
    NOTICE_PARTITIONS,
    // A newly assigned partition waits for the fetch under way.
    ("fetch.wait.max.ms", "250"),
];

/// No saga waits for the monitor, so it takes records in few, large fetches.
const LAZY: &[(&str, &str)] = &[("fetch.min.bytes", "262144")];

const CATALOG: &[(&str, &str)] =
    &[("auto.offset.reset", "earliest"), ("fetch.wait.max.ms", "2000")];

/// Our defaults, under the user's own settings.
#[derive(Clone)]
pub(crate) struct Settings {
    config: Config,
    client_id: String,
}

impl Settings {
    pub(crate) fn new(config: &Config, service: &str) -> Self {
        Self { config: config.clone(), client_id: format!("{}.{service}", config.namespace) }
    }

    /// The `ce_source` of the service's records.
    pub(crate) fn source(&self) -> String {
        let namespace = &self.config.namespace;
        format!("/{namespace}/{}", &self.client_id[namespace.len() + 1..])
    }

    /// Its log is not printed, but searched for why connections close.
    pub(super) fn admin(&self) -> ClientConfig {
        let mut config = self.over(&[&[("log_level", "6"), ("log.thread.name", "false")]]);
        config.set_log_level(RDKafkaLogLevel::Info);
        config
    }

    /// Whether the broker knows who the service is, and so may have ACLs for it.
    pub(crate) fn has_principal(&self) -> bool {
        let protocol = self.config.kafka.get("security.protocol");
        protocol.is_some_and(|it| !it.expose_secret().eq_ignore_ascii_case("plaintext"))
    }

    /// The group in which the service reads a saga type.
    pub(crate) fn group_id(&self, saga: &str) -> String {
        format!("{}.{saga}", self.client_id)
    }

    /// Whether this is a scenario test. Its clients are given no broker, and every topic exists,
    /// with one empty partition.
    pub(crate) fn is_offline(&self) -> bool {
        self.config.offline
    }

    pub(super) fn producer(&self) -> ClientConfig {
        self.over(&[PRODUCER])
    }

    pub(super) fn bulk_producer(&self) -> ClientConfig {
        self.over(&[PRODUCER, &[("linger.ms", "2")]])
    }

    /// Entries may repeat, so it need not wait the half second that a producer id takes.
    pub(super) fn catalog_producer(&self) -> ClientConfig {
        self.over(&[PRODUCER, &[("enable.idempotence", "false"), ("acks", "all")]])
    }

    /// Each saga type has a group of its own, since librdkafka reports the end of a partition and
    /// an offset out of range without naming the topic.
    pub(super) fn group(&self, saga: &str, lazy: bool) -> ClientConfig {
        let mut config = self.over(&[CONSUMER, GROUP, if lazy { LAZY } else { &[] }]);
        config.set("group.id", self.group_id(saga));
        config
    }

    pub(super) fn catalog(&self) -> ClientConfig {
        let mut config = self.over(&[CONSUMER, CATALOG]);
        // librdkafka demands a group, though this consumer joins none.
        config.set("group.id", &self.client_id);
        config
    }

    pub(super) fn reports(&self) -> ClientConfig {
        let mut config = self.over(&[GROUP, &[("auto.offset.reset", "earliest")]]);
        config.set("group.id", format!("{}.-diagnostics", self.client_id));
        config
    }

    /// The largest record that the producer accepts.
    pub(super) fn max_bytes(&self) -> usize {
        let setting = self.config.kafka.get("message.max.bytes");
        setting.and_then(|bytes| bytes.expose_secret().parse().ok()).unwrap_or(DEFAULT_MAX_BYTES)
    }

    fn over(&self, defaults: &[&[(&str, &str)]]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.config.brokers).set("client.id", &self.client_id);
        config.set("allow.auto.create.topics", "false").set("socket.keepalive.enable", "true");
        // Errors reach the context anyway. Warnings would name each of the user's settings that
        // is meant for another kind of client.
        config.set("log_level", "2").set_log_level(RDKafkaLogLevel::Critical);
        for (key, value) in defaults.iter().copied().flatten() {
            config.set(*key, *value);
        }
        for (key, value) in &self.config.kafka {
            config.set(key, value.expose_secret());
        }
        if self.config.kafka.contains_key("debug") {
            config.set_log_level(RDKafkaLogLevel::Debug);
        }
        super::oauth::pack(&mut config);
        config
    }
}

/// Makes a type a client's context, which logs errors and keeps the client in OAuth tokens.
macro_rules! client_context {
    ($context:ty) => {
        impl rdkafka::ClientContext for $context {
            const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

            fn error(&self, error: rdkafka::error::KafkaError, reason: &str) {
                $crate::kafka::settings::log_error(&error, reason);
            }

            fn generate_oauth_token(
                &self,
                packed: Option<&str>,
            ) -> Result<rdkafka::client::OAuthToken, Box<dyn std::error::Error>> {
                Ok($crate::kafka::oauth::token(packed)?)
            }
        }
    };
}
pub(super) use client_context;

pub(super) fn log_error(error: &KafkaError, reason: &str) {
    if let Some(error) = super::denial("use a topic or a group", reason) {
        tracing::error!(%error, "a Kafka client was refused");
    // librdkafka reports the end of a partition as an error, and recovers from real ones itself.
    } else if error.rdkafka_error_code() != Some(RDKafkaErrorCode::PartitionEOF) {
        tracing::warn!(%error, reason, "a Kafka client met an error");
    }
}

/// The context of a client that needs nothing more.
pub(super) struct Logging;

client_context!(Logging);

impl ConsumerContext for Logging {}

/// Makes a client. It may read certificates, so call it where blocking is allowed.
pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &ClientConfig,
    context: C,
) -> Result<T, Error> {
    // librdkafka would have OpenSSL free itself at exit, and a client's thread that is still closing
    // would then crash the process. Whoever starts OpenSSL first decides, and this declines.
    openssl_sys::init();
    config.create_with_context(context).map_err(|error| match error {
        // The error's own text holds the value, which may be a secret: in quotes, whole or as one
        // element of a list, or bare at the end.
        KafkaError::ClientConfig(_, cause, key, value) => {
            let cause = cause.strip_suffix(&format!(": {value}")).unwrap_or(&cause).to_owned();
            let quoted = std::iter::once(&*value).chain(value.split(',').map(str::trim));
            let cause =
                quoted.fold(cause, |cause, part| cause.replace(&format!("\"{part}\""), "(hidden)"));
            Error::KafkaSetting { key, cause }
        }
        KafkaError::ClientCreation(cause) if cause.starts_with("ssl.") => Denial::Certificate
            .error(
                format!("a certificate or key for Kafka is not usable: {cause}"),
                "correct that setting; certificates and keys are in PEM",
            ),
        other => Error::KafkaSetting { key: "*".to_owned(), cause: other.to_string() },
    })
}
