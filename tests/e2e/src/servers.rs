//! The one Kafka and the one PostgreSQL of a test binary, and waiting on them.

use std::sync::LazyLock;
use std::time::Duration;

use gavotte_test::stack::{Kafka, Postgres, Profile};

/// Only a failing test waits this long, so it can be generous to a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// Servers that end with the process.
pub struct Servers {
    /// The broker.
    pub kafka: Kafka,
    /// The database server.
    pub postgres: Postgres,
}

/// Starts the servers on first use.
pub fn servers() -> &'static Servers {
    static SERVERS: LazyLock<Servers> = LazyLock::new(|| {
        let postgres = std::thread::spawn(|| Postgres::start(Profile::Test).unwrap());
        Servers { kafka: Kafka::start(Profile::Test).unwrap(), postgres: postgres.join().unwrap() }
    });
    &SERVERS
}

/// Waits for a condition, and fails the test if it never comes true.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    gavotte_test::eventually(what, PATIENCE, async || holds().await.then_some(())).await.unwrap();
}

/// Waits for a future, and fails the test if it never ends.
pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    let ended = tokio::time::timeout(PATIENCE, future).await;
    ended.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
