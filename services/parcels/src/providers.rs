//! Where the outside systems are, and the guards that every call to one passes.

use std::time::Duration;

use anyhow::Context;
use gavotte::{ExposeSecret, SecretString};
use gavotte_calls::{Backoff, Breaker, Bulkhead, Provider, ProviderError, Resilience};

/// The time limit of one attempt of a handler. After a crash, its step waits this long too.
pub(crate) const ATTEMPT_LIMIT: Duration = Duration::from_secs(10);

/// The time limit of one exchange with a provider.
pub(crate) const CALL_LIMIT: Duration = Duration::from_secs(3);

/// How long a call may wait for its guards before its step is deferred.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);

/// How many of a handler's attempts run at once. The rest of a submission waits its turn.
pub(crate) const CONCURRENCY: usize = 64;

/// The address and credential of the providers. The fakes share one server and one token.
pub(crate) struct Providers {
    url: String,
    token: SecretString,
}

impl Providers {
    pub(crate) fn from_env() -> anyhow::Result<Self> {
        Ok(Self { url: setting("PROVIDERS_URL")?, token: setting("PROVIDERS_TOKEN")?.into() })
    }

    /// One provider, with guards of its own.
    pub(crate) fn connect(&self, name: &'static str) -> Result<Provider, ProviderError> {
        let guards = Resilience::new(name)
            .time_limit(CALL_LIMIT)
            .retry(Backoff::attempts(3))
            .patience(PATIENCE)
            .breaker(Breaker::new(name, 20, Duration::from_secs(2)))
            // A provider that hangs holds only half of a handler's turns for that long.
            .bulkhead(Bulkhead::new(name, CONCURRENCY / 2));
        Provider::builder(name, &format!("{}/{name}", self.url.trim_end_matches('/')))
            .bearer(self.token.expose_secret())
            .redact(["name", "street", "postcode"])
            .resilience(guards)
            .build()
    }
}

/// A variable of the environment that must have a value.
pub(crate) fn setting(name: &str) -> anyhow::Result<String> {
    let value = std::env::var(name).ok().map(|value| value.trim().to_owned());
    value
        .filter(|value| !value.is_empty())
        .with_context(|| format!("{name} is not set; docs/parcels.md lists the example's settings"))
}
