use std::future::{pending, ready};

use futures_util::{FutureExt, future::join_all};
use gavotte_calls::{Breaker, Bulkhead, Deferral, Outcome, RateLimit, Resilience};
use tokio::time::{Instant, advance, sleep};

use crate::{Plain, ms};

const DONE: Plain = Outcome::Done(1);

async fn call(guards: &Resilience, outcome: Plain) -> Plain {
    guards.run(|| ready(outcome.clone())).await
}

async fn slow_success(guards: &Resilience, millis: u64) -> Plain {
    guards.run(|| sleep(ms(millis)).map(|()| DONE)).await
}

fn with_breaker(failures: u32) -> (Breaker, Resilience) {
    let breaker = Breaker::new("test", failures, ms(5000));
    (breaker.clone(), Resilience::new("test").breaker(breaker))
}

#[tokio::test(start_paused = true)]
async fn a_breaker_opens_on_failures_in_a_row_and_closes_on_a_good_probe() {
    let (breaker, guards) = with_breaker(2);
    let (down, lost) = (Outcome::retry("down"), Outcome::unknown("lost"));
    for outcome in [down.clone(), Outcome::Decline("no"), down.clone(), lost] {
        assert_eq!(call(&guards, outcome.clone()).await, outcome);
    }
    let deferred = |millis| Outcome::Deferred { by: Deferral::Breaker, after: ms(millis) };
    advance(ms(2000)).await;
    assert_eq!(call(&guards, DONE).await, deferred(3000));

    advance(ms(3000)).await;
    assert_eq!(call(&guards, down.clone()).await, down);
    assert_eq!(call(&guards, DONE).await, deferred(5000), "a failed probe opens it again");

    advance(ms(5000)).await;
    let one_probe = tokio::join!(biased; slow_success(&guards, 10), call(&guards, DONE));
    assert_eq!(one_probe, (DONE, deferred(1000)));
    assert!(!breaker.is_open());
}

#[tokio::test(start_paused = true)]
async fn neither_a_stale_success_nor_a_cancelled_probe_decides_a_breaker() {
    let (breaker, guards) = with_breaker(1);
    let (stale, _) =
        tokio::join!(biased; slow_success(&guards, 10), call(&guards, Outcome::retry("down")));
    assert!(stale == DONE && breaker.is_open());

    advance(ms(5000)).await;
    assert_eq!(guards.run(pending::<Plain>).now_or_never(), None);
    assert!(breaker.is_open());
    assert_eq!(call(&guards, DONE).await, DONE);
}

#[tokio::test(start_paused = true)]
async fn a_full_bulkhead_defers_without_spending_the_rate_or_tripping_the_breaker() {
    let guards = with_breaker(1).1.bulkhead(Bulkhead::new("test", 2));
    let guards = guards.rate_limit(RateLimit::new("test", 4, ms(60_000)));
    assert_eq!(
        guards.run(pending::<Plain>).now_or_never(),
        None,
        "a cancelled call frees its place"
    );

    let outcomes = join_all((0..5).map(|_| slow_success(&guards, 10))).await;
    assert_eq!(outcomes[..2], [DONE, DONE]);
    assert!(
        outcomes[2..].iter().all(|o| matches!(o, Outcome::Deferred { by: Deferral::Bulkhead, .. }))
    );
    assert_eq!(call(&guards, DONE).await, DONE);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_says_when_the_next_call_fits() {
    let guards = Resilience::new("test").rate_limit(RateLimit::new("test", 2, ms(1000)));
    let outcomes = join_all((0..3).map(|_| call(&guards, DONE))).await;
    assert_eq!(
        outcomes,
        [DONE, DONE, Outcome::Deferred { by: Deferral::RateLimit, after: ms(500) }]
    );
    advance(ms(500)).await;
    assert_eq!(call(&guards, DONE).await, DONE);
}

#[tokio::test(start_paused = true)]
async fn patience_waits_for_a_guard_but_only_so_long() {
    let guards =
        Resilience::new("test").rate_limit(RateLimit::new("test", 1, ms(100))).patience(ms(250));
    let start = Instant::now();
    let outcomes = join_all((0..4).map(|_| call(&guards, DONE))).await;
    assert_eq!(
        outcomes.iter().map(Outcome::kind).collect::<Vec<_>>(),
        ["done", "done", "done", "deferred"]
    );
    assert_eq!(start.elapsed(), ms(200));
}
