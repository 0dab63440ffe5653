use std::sync::mpsc;

use futures_util::FutureExt;
use gavotte_calls::{BlockingPool, Deferral, Outcome};

use crate::Plain;

#[tokio::test]
async fn work_runs_on_a_named_thread_which_survives_a_panic() {
    let pool = BlockingPool::new("legacy", 1, 0).unwrap();
    let panicked: Plain = pool.run(|| panic!("in legacy code")).await;
    assert_eq!(panicked, Outcome::unknown("a job on the pool `legacy` panicked"));
    let name: Outcome<_> =
        pool.run(|| Outcome::Done(std::thread::current().name().map(String::from))).await;
    assert_eq!(name, Outcome::Done(Some("legacy-0".into())));
}

#[tokio::test]
async fn a_full_pool_defers_and_abandoned_work_never_starts() {
    let pool = BlockingPool::new("legacy", 1, 2).unwrap();
    let (release, released) = mpsc::channel();
    let (ran, runs) = mpsc::channel();
    let mut running = pool.run(move || Plain::Done(released.recv().unwrap())).boxed();
    let mut queued = pool.run(|| Plain::Done(2)).boxed();
    assert_eq!((&mut running).now_or_never(), None);
    assert_eq!(pool.run(move || Outcome::<_>::Done(ran.send(()))).now_or_never(), None);
    assert_eq!((&mut queued).now_or_never(), None);

    let refused = pool.run(|| Plain::Done(3)).await;
    assert!(matches!(refused, Outcome::Deferred { by: Deferral::Bulkhead, .. }), "{refused:?}");
    release.send(1).unwrap();
    assert_eq!((running.await, queued.await), (Outcome::Done(1), Outcome::Done(2)));
    assert!(runs.try_recv().is_err());
}
