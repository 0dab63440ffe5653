use futures_util::FutureExt;
use gavotte_calls::{Need, Outcome, scatter, traverse};
use tokio::time::{Instant, sleep};

use crate::{Plain, ms};

fn after((millis, outcome): (u64, Plain)) -> impl Future<Output = Plain> {
    async move { sleep(ms(millis)).await }.map(|()| outcome)
}

#[tokio::test(start_paused = true)]
async fn traverse_keeps_order_and_its_limit_and_a_slow_call_holds_only_its_own_place() {
    let start = Instant::now();
    let calls = [(300, 0), (100, 1), (100, 2), (100, 3), (100, 4)];
    let outcomes =
        traverse("test", 2, calls.map(|(millis, n)| after((millis, Outcome::Done(n))))).await;
    assert_eq!(outcomes, [0, 1, 2, 3, 4].map(Outcome::Done));
    assert_eq!(start.elapsed(), ms(400));
}

#[tokio::test(start_paused = true)]
async fn scatter_stops_when_decided_and_accounts_for_every_call() {
    use Need::{All, Any, Quorum};
    let (ok, no) = (|at| (at, Outcome::Done(1)), |at| (at, Outcome::Decline("no")));
    let (down, lost) = (|at| (at, Outcome::retry("down")), |at| (at, Outcome::unknown("lost")));
    let scenarios = [
        (All, vec![ok(2), ok(1), ok(1)], "done done done", "done"),
        (All, vec![no(1), ok(9), ok(1)], "decline done -", "unknown"),
        (All, vec![no(1), down(9), ok(1)], "decline retry -", "decline"),
        (All, vec![no(1), lost(9)], "decline unknown", "unknown"),
        (All, vec![], "", "done"),
        (Any, vec![ok(9), ok(1), ok(1)], "unknown done -", "done"),
        (Any, vec![no(1), down(2), ok(3)], "decline retry done", "done"),
        (Any, vec![no(1), down(2)], "decline retry", "retry"),
        (Any, vec![], "", "rejected"),
        (Quorum(2), vec![ok(1), down(2), ok(3), ok(9)], "done retry done unknown", "done"),
        (Quorum(3), vec![ok(1), ok(1)], "- -", "rejected"),
    ];
    for (need, calls, each, together) in scenarios {
        let gathered = scatter("test", 2, need, calls.into_iter().map(after)).await;
        let kinds: Vec<_> =
            gathered.outcomes.iter().map(|o| o.as_ref().map_or("-", Outcome::kind)).collect();
        assert_eq!(kinds.join(" "), each, "{need:?}");
        assert_eq!(gathered.into_outcome().kind(), together, "{need:?} of {each}");
    }
}
