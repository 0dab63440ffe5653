//! The order example with TLS everywhere, and no right but those that `gavotte export` prints.

mod administrator;
mod issuer;
mod refusals;

use std::sync::atomic::Ordering::SeqCst;

use gavotte_e2e::until;
use gavotte_test::stack::free_port;
use tokio::sync::OnceCell;

use self::administrator::Servers;
use crate::fleet::{Fleet, Variables};

const SERVICES: [&str; 5] = ["orders", "stock", "payments", "shipping", "monitor"];

/// Every password, and part of every wrong one.
const SECRET: &str = "hunter2-and-then-some";

async fn servers() -> &'static Servers {
    static SERVERS: OnceCell<Servers> = OnceCell::const_new();
    SERVERS.get_or_init(Servers::start).await
}

/// One service's variables, without their `GAVOTTE_`.
#[derive(Clone)]
struct Settings(Variables);

impl Settings {
    /// SCRAM and verified TLS, with the secrets in files as an editor on Windows saves them.
    fn of(servers: &Servers, namespace: &str, name: &str) -> Self {
        let (ca, port) = (servers.authority.certificate(), servers.postgres.port());
        let (password, ca) =
            (ca.with_file_name(format!("password-{}", free_port().unwrap())), ca.display());
        std::fs::write(&password, format!("\u{feff}{SECRET}\r\n")).unwrap();
        let url = format!(
            "postgres://{name}@127.0.0.1:{port}/{name}?sslmode=verify-full&sslrootcert={ca}"
        );
        Self(Variables::new())
            .with("NAMESPACE", namespace)
            .with("BROKERS", servers.kafka.sasl_brokers())
            .with("KAFKA_SECURITY_PROTOCOL", "SASL_SSL")
            .with("KAFKA_SSL_CA_LOCATION", ca)
            .with("KAFKA_SASL_MECHANISM", "SCRAM-SHA-512")
            .with("KAFKA_SASL_USERNAME", name)
            .with("KAFKA_SASL_PASSWORD_FILE", password.display())
            .with("DATABASE_URL", url)
            .with("DATABASE_PASSWORD_FILE", password.display())
            .with("MONITOR_OPERATOR_TOKEN_FILE", password.display())
            .with("LISTEN", format!("127.0.0.1:{}", free_port().unwrap()))
    }

    fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.remove(&format!("{name}_FILE"));
        self.0.insert(name.to_owned(), value.to_string());
        self
    }

    fn replacing(self, name: &str, old: &str, new: &str) -> Self {
        let value = self.0[name].replace(old, new);
        self.with(name, value)
    }

    fn mutual(self, servers: &Servers, identity: &gavotte_test::stack::Identity) -> Self {
        self.with("BROKERS", servers.kafka.mutual_brokers())
            .with("KAFKA_SECURITY_PROTOCOL", "SSL")
            .with("KAFKA_SSL_CERTIFICATE_LOCATION", identity.certificate.display())
            .with("KAFKA_SSL_KEY_PEM_FILE", identity.key.display())
    }

    fn oidc(self, url: &str, secret: &str) -> Self {
        self.with("KAFKA_SASL_MECHANISM", "OAUTHBEARER")
            .with("KAFKA_SASL_OAUTHBEARER_METHOD", "oidc")
            .with("KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL", url)
            .with("KAFKA_SASL_OAUTHBEARER_CLIENT_ID", "payments")
            .with("KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET", secret)
            .with("KAFKA_SASL_OAUTHBEARER_SCOPE", "a b")
    }

    /// With every log at its loudest, so that no secret can hide in one.
    fn variables(&self) -> Variables {
        let all = self.0.iter().map(|(name, value)| (format!("GAVOTTE_{name}"), value.clone()));
        let loud = [("RUST_LOG", "trace"), ("GAVOTTE_KAFKA_DEBUG", "security,conf")];
        all.chain(loud.map(|(name, value)| (name.to_owned(), value.to_owned()))).collect()
    }
}

#[track_caller]
fn assert_no_secret(log: &str) {
    let leak = log.lines().find(|line| {
        [SECRET, issuer::TOKEN_HEADER, "PRIVATE KEY"].iter().any(|secret| line.contains(secret))
    });
    assert_eq!(leak, None);
}

/// `orders` and the monitor use SCRAM, `stock` mutual TLS, `payments` OIDC and `shipping` a token file.
async fn orders_complete(servers: &Servers) {
    let (mut fleet, (endpoint, issued)) = (Fleet::new(), issuer::serve().await);
    let token = fleet.folder.path().join("token");
    std::fs::write(&token, issuer::token("shipping", 3600) + "\n").unwrap();
    let [orders, stock, payments, shipping, monitor] =
        SERVICES.map(|name| Settings::of(servers, "gavotte", name));
    let (api, console) = (orders.0["LISTEN"].clone(), monitor.0["LISTEN"].clone());
    let shipping = (shipping.with("KAFKA_SASL_MECHANISM", "OAUTHBEARER"))
        .with("KAFKA_SASL_OAUTHBEARER_TOKEN_FILE", token.display());
    let stock = stock.mutual(servers, &servers.authority.issue("stock").unwrap());
    let all = [orders, stock, payments.oidc(&endpoint, SECRET), shipping, monitor];
    for (name, settings) in SERVICES.into_iter().zip(&all) {
        fleet.start(name, &[name.replace("monitor", "gavotte-monitor")], &settings.variables());
    }
    fleet.complete_order("first", &api, &console, SECRET).await;

    // A token is shared for half its life, so two more mean that the present one has expired.
    let before = issued.load(SeqCst);
    until("new tokens", async || issued.load(SeqCst) >= before + 2).await;
    fleet.complete_order("second", &api, &console, SECRET).await;

    for (name, settings) in SERVICES.into_iter().zip(&all) {
        let (code, report) = refusals::doctor(settings, name);
        assert!(code == Some(0) && report.contains(&format!("`{name}` is running")), "{report}");
        let log = fleet.log(name);
        assert_no_secret(&log);
        assert!(log.contains("librdkafka"), "the log of {name} is not at its loudest");
        let refused = log
            .lines()
            .find(|line| line.contains("ACL is missing") || line.contains("permission denied"));
        assert_eq!(refused, None, "{name}");
    }
}

// The token endpoint must answer while the test waits for a command.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_saga_completes_with_only_the_exported_rights_under_each_kind_of_login() {
    let servers = servers().await;
    servers.apply("gavotte", |_| true).await;
    orders_complete(servers).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "full: each exported line starts a JVM"]
async fn the_exported_arguments_do_the_same_through_kafkas_own_tools() {
    let servers = Servers::start().await;
    servers.apply_with_tools();
    orders_complete(&servers).await;
}
