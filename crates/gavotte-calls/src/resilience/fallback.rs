//! The fallback chain for look-ups: cache, then store, then remote.

use std::{
    fmt::{self, Display},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use moka::future::Cache;
use tokio::time::timeout;

use super::YEAR;
use crate::{Outcome, metrics::Events};

type StoreCall<T> = BoxFuture<'static, Result<T, String>>;

struct Store<K, V> {
    time_limit: Duration,
    load: Box<dyn Fn(K) -> StoreCall<Option<V>> + Send + Sync>,
    save: Box<dyn Fn(K, V) -> StoreCall<()> + Send + Sync>,
}

/// Looks a value up in memory, then in an optional store, then remotely. Clones share the cache.
#[derive(Clone)]
#[must_use]
pub struct Fallback<K, V> {
    cache: Cache<K, V>,
    store: Option<Arc<Store<K, V>>>,
    events: Events,
}

impl<K, V> Fallback<K, V>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// Keeps up to `capacity` values in memory, each for `time_to_live`.
    pub fn new(name: &'static str, capacity: u64, time_to_live: Duration) -> Self {
        let cache = Cache::builder().max_capacity(capacity).time_to_live(time_to_live.min(YEAR));
        let events = Events::new("gavotte_fallback_events", "Where look-ups ended", name);
        Self { cache: cache.build(), store: None, events }
    }

    /// Puts a store between the cache and the remote. `load` decides what is too old.
    ///
    /// A store that fails or exceeds `time_limit` is logged and passed over.
    pub fn store<E, Load, Save>(
        self,
        time_limit: Duration,
        load: impl Fn(K) -> Load + Send + Sync + 'static,
        save: impl Fn(K, V) -> Save + Send + Sync + 'static,
    ) -> Self
    where
        E: Display,
        Load: Future<Output = Result<Option<V>, E>> + Send + 'static,
        Save: Future<Output = Result<(), E>> + Send + 'static,
    {
        let store = Store {
            time_limit,
            load: Box::new(move |key| load(key).map_err(|e| e.to_string()).boxed()),
            save: Box::new(move |key, value| save(key, value).map_err(|e| e.to_string()).boxed()),
        };
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// The first value that the chain finds, which then fills the levels before it.
    ///
    /// `remote` is polled only if it is needed. Concurrent look-ups of one key
    /// share one call and its outcome. Only `Done` is kept.
    pub async fn get<D: Clone + Send + Sync + 'static>(
        &self,
        key: K,
        remote: impl Future<Output = Outcome<V, D>>,
    ) -> Outcome<V, D> {
        let mut source = "cache";
        let miss = async {
            if let Some(value) = self.ask_store(|store| (store.load)(key.clone())).await.flatten() {
                source = "store";
                return Ok(value);
            }
            source = "remote";
            match remote.await {
                Outcome::Done(value) => {
                    self.ask_store(|store| (store.save)(key.clone(), value.clone())).await;
                    Ok(value)
                }
                other => Err(other),
            }
        };
        let found = self.cache.try_get_with_by_ref(&key, miss).await;
        self.events.count(if found.is_ok() { source } else { "missed" });
        found.map_or_else(Arc::unwrap_or_clone, Outcome::Done)
    }

    /// Drops `key` from the cache. The store is untouched.
    pub async fn forget(&self, key: &K) {
        self.cache.invalidate(key).await;
    }

    async fn ask_store<T>(&self, ask: impl FnOnce(&Store<K, V>) -> StoreCall<T>) -> Option<T> {
        let store = self.store.as_ref()?;
        let error = match timeout(store.time_limit, ask(store)).await {
            Ok(Ok(answer)) => return Some(answer),
            Ok(Err(error)) => error,
            Err(_) => format!("no answer within {:?}", store.time_limit),
        };
        self.events.count("store_failed");
        tracing::warn!(fallback = self.events.name, "passing over the store: {error}");
        None
    }
}

impl<K, V> fmt::Debug for Fallback<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fallback").field("name", &self.events.name).finish_non_exhaustive()
    }
}
