use std::{
    collections::HashMap,
    future::{pending, ready},
    sync::{Arc, Mutex},
};

use futures_util::FutureExt;
use gavotte_calls::{Fallback, Outcome};
use tokio::time::sleep;

use crate::{Plain, ms};

fn tariffs() -> Fallback<&'static str, u32> {
    Fallback::new("tariffs", 100, ms(3_600_000))
}

fn remote(value: u32) -> impl Future<Output = Plain> {
    sleep(ms(10)).map(move |()| Outcome::Done(value))
}

#[tokio::test(start_paused = true)]
async fn the_chain_is_cache_then_store_then_remote() {
    let rows = Arc::new(Mutex::new(HashMap::from([("stored", 1)])));
    let (reader, writer) = (rows.clone(), rows.clone());
    let chain = tariffs().store(
        ms(100),
        move |key| ready(Ok::<_, String>(reader.lock().unwrap().get(key).copied())),
        move |key, value| {
            writer.lock().unwrap().insert(key, value);
            ready(Ok(()))
        },
    );
    assert_eq!(chain.get("stored", remote(2)).await, Outcome::Done(1));
    assert_eq!(chain.get("new", remote(2)).await, Outcome::Done(2));
    assert_eq!(rows.lock().unwrap().insert("new", 3), Some(2), "the remote filled the store");
    assert_eq!(chain.get("new", remote(4)).await, Outcome::Done(2), "and the cache");
    chain.forget(&"new").await;
    assert_eq!(chain.get("new", remote(4)).await, Outcome::Done(3));
}

#[tokio::test(start_paused = true)]
async fn a_store_that_fails_or_hangs_is_passed_over() {
    let chain = tariffs().store(ms(100), |_| pending(), |_, _| ready(Err("read-only")));
    let look_up = tokio::spawn(async move { chain.get("a", remote(1)).await });
    assert_eq!(look_up.await.unwrap(), Outcome::Done(1));
}

#[tokio::test(start_paused = true)]
async fn failures_are_not_kept_and_concurrent_misses_share_a_call() {
    let chain = tariffs();
    assert_eq!(chain.get("a", ready(Outcome::Decline("no"))).await, Outcome::Decline("no"));
    let both = tokio::join!(biased; chain.get("a", remote(1)), chain.get("a", remote(2)));
    assert_eq!(both, (Outcome::Done(1), Outcome::Done(1)));
}

#[tokio::test]
async fn a_value_leaves_the_cache_when_its_time_is_up() {
    let chain = Fallback::new("tariffs", 100, ms(1));
    assert_eq!(chain.get("a", remote(1)).await, Outcome::Done(1));
    let expiry = async {
        while chain.get("a", remote(2)).await != Outcome::Done(2) {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(ms(30_000), expiry).await.expect("the old value is gone");
}
