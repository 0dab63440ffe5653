use std::{
    convert::Infallible,
    future::{pending, ready},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use gavotte_calls::{Backoff, Breaker, Outcome, Resilience};
use tokio::time::Instant;
use tower::{ServiceBuilder, ServiceExt};

use crate::{Plain, ms};

fn retrying(attempts: u32) -> Resilience {
    Resilience::new("test").retry(Backoff::attempts(attempts).waits(ms(100), ms(400)))
}

fn busy_for(millis: u64) -> Plain {
    Outcome::Retry { reason: "busy".into(), after: Some(ms(millis)) }
}

/// The outcome of an idempotent call whose attempts follow `script`, and the waits between them.
async fn follow(resilience: Resilience, script: &[Plain]) -> (Plain, Vec<Duration>) {
    let mut times = Vec::new();
    let attempt = || {
        times.push(Instant::now());
        ready(script[(times.len() - 1).min(script.len() - 1)].clone())
    };
    let outcome = resilience.run_idempotent(attempt).await;
    (outcome, times.windows(2).map(|pair| pair[1] - pair[0]).collect())
}

#[tokio::test(start_paused = true)]
async fn waits_double_up_to_the_longest() {
    let (outcome, waits) = follow(retrying(5), &[Outcome::retry("down")]).await;
    assert_eq!((outcome, waits.len()), (Outcome::retry("down"), 4));
    for (wait, full) in waits.into_iter().zip([100, 200, 400, 400]) {
        assert!((ms(full / 2)..=ms(full + 1)).contains(&wait), "{wait:?} of {full}");
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_waited_out_or_handed_to_the_caller() {
    let short = follow(retrying(3), &[busy_for(300), Outcome::Done(1)]).await;
    assert_eq!(short, (Outcome::Done(1), vec![ms(300)]));
    let long = follow(retrying(3), &[busy_for(401), Outcome::Done(1)]).await;
    assert_eq!(long, (busy_for(401), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_later_refusal_does_not_hide_an_unknown_attempt() {
    let lost = |after| Outcome::Unknown { reason: "lost".into(), after, capture: None };
    let script = [Outcome::retry("down"), lost(None), busy_for(1), busy_for(9000)];
    assert_eq!(follow(retrying(9), &script).await.0, lost(Some(ms(9000))));

    let fragile = || retrying(9).breaker(Breaker::new("test", 1, ms(9000)));
    assert_eq!(follow(fragile(), &[lost(None)]).await.0.kind(), "unknown");
    let (outcome, _) = follow(fragile(), &[Outcome::retry("down")]).await;
    assert_eq!(outcome.kind(), "retry", "a call that made a request is not deferred");
    assert!(outcome.after() > Some(ms(8000)));
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_never_retried() {
    for answer in [Outcome::Done(1), Outcome::Decline("no")] {
        assert_eq!(follow(retrying(3), std::slice::from_ref(&answer)).await, (answer, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_limit_is_unknown_and_ends_a_call_that_is_not_idempotent() {
    let start = Instant::now();
    let outcome: Plain = retrying(3).time_limit(ms(700)).run(pending).await;
    assert_eq!((outcome.kind(), start.elapsed()), ("unknown", ms(700)));
}

#[tokio::test(start_paused = true)]
async fn resilience_is_a_tower_layer() {
    let calls = Arc::new(AtomicU32::new(0));
    let service = ServiceBuilder::new().layer(retrying(3)).service_fn(move |input: u32| {
        let lost = calls.fetch_add(1, Ordering::Relaxed) < 2;
        ready(Ok::<Plain, Infallible>(if lost {
            Outcome::unknown("lost")
        } else {
            Outcome::Done(input)
        }))
    });
    assert_eq!(service.clone().oneshot(7).await, Ok(Outcome::unknown("lost")));
    assert_eq!(service.idempotent().oneshot(7).await, Ok(Outcome::Done(7)));
}
