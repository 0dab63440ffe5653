//! Slowing starts while sagas queue, so that those in flight finish ahead of new ones.
//!
//! Without it an overload piles up in the log until every saga meets its deadline, and work is done
//! only to be undone. The sign of overload is that many sagas are ending and even the quickest took
//! seconds. A service that is down ends none, so it slows no start.

use std::sync::Mutex;
use std::time::Duration;

use gavotte_protocol::contract::{Contract, Kind, Phase};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::runtime::Locked;

const WINDOW: Duration = Duration::from_millis(500);

/// Fewer sagas ending in a window may each be slow for reasons of their own.
const MANY: u32 = 64;

const TOO_OLD: Duration = Duration::from_secs(2);

/// While behind, this many sagas must end for each that starts.
const ENDS_A_START: u32 = 2;

pub(super) struct Pace {
    ends: Mutex<Ends>,
    turn: tokio::sync::Mutex<()>,
    credited: Notify,
}

struct Ends {
    window_began: Instant,
    count: u32,
    youngest: Duration,
    behind_until: Instant,
    credit: u32,
}

impl Ends {
    fn note(&mut self, now: Instant, age: Duration) {
        if now - self.window_began >= WINDOW {
            let behind = self.count >= MANY && self.youngest > TOO_OLD;
            self.behind_until = if behind { now + 2 * WINDOW } else { now };
            self.credit = self.credit.min(self.count);
            (self.window_began, self.count, self.youngest) = (now, 0, age);
        }
        self.count += 1;
        self.youngest = self.youngest.min(age);
        self.credit += 1;
    }

    fn admit(&mut self, now: Instant) -> bool {
        if now >= self.behind_until {
            self.credit = 0;
            return true;
        }
        self.credit.checked_sub(ENDS_A_START).map(|left| self.credit = left).is_some()
    }
}

impl Pace {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        let ends = Ends {
            window_began: now,
            count: 0,
            youngest: Duration::ZERO,
            behind_until: now,
            credit: 0,
        };
        Self {
            ends: Mutex::new(ends),
            turn: tokio::sync::Mutex::default(),
            credited: Notify::new(),
        }
    }

    /// Whether such a saga's age tells how long it queued. Others also wait for the world.
    pub(super) fn suits(contract: &Contract) -> bool {
        let mut deciding =
            contract.steps.iter().filter(|step| !matches!(step.phase, Phase::FollowUp(_)));
        deciding.all(|step| step.kind == Kind::Local && step.delay.is_zero())
    }

    pub(super) fn note_end(&self, age: Duration) {
        self.ends.locked().note(Instant::now(), age);
        self.credited.notify_one();
    }

    /// Waits until a start may go ahead. Callers go in order.
    pub(super) async fn admit(&self) {
        let _turn = self.turn.lock().await;
        while !self.ends.locked().admit(Instant::now()) {
            let _look_again = timeout(WINDOW, self.credited.notified()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a second's starts go ahead, at most 10,000, after sagas have ended like this.
    fn admitted(ends_a_second: u32, age: impl Fn(u32) -> Duration, pause: Duration) -> usize {
        let pace = Pace::new();
        let (mut ends, mut now) = (pace.ends.locked(), Instant::now());
        for end in 0..ends_a_second * 2 {
            now += Duration::from_secs(1) / ends_a_second;
            ends.note(now, age(end));
        }
        (0..10_000).filter(|_| ends.admit(now + pause)).count()
    }

    #[test]
    fn starts_slow_down_only_while_many_sagas_end_and_all_of_them_late() {
        let (prompt, late) = (Duration::from_millis(5), Duration::from_secs(5));
        assert!((1..=500).contains(&admitted(1000, |_| late, Duration::ZERO)));
        assert_eq!(admitted(1000, |_| prompt, Duration::ZERO), 10_000);
        assert_eq!(
            admitted(1000, |end| if end % 50 == 0 { prompt } else { late }, Duration::ZERO),
            10_000
        );
        assert_eq!(admitted(10, |_| late, Duration::ZERO), 10_000);
        assert_eq!(admitted(1000, |_| late, Duration::from_secs(1)), 10_000, "a service went down");
    }
}
