//! How long to hold records back so that they share a request.
//!
//! Each request also wakes every reader of the topic, so under load requests are the cost; a quiet
//! saga, though, would pay any fixed linger on every hop. So records wait in proportion to how long
//! their work has just waited anyway. That needs no tuning to the machine: with time to spare, work
//! does not queue, and the wait shrinks to nothing.

use std::time::Duration;

use tokio::time::Instant;

/// The longest wait for slow work. Behind a queue it may be [`MULTIPLE`] times this.
const LONG: Duration = Duration::from_millis(50);

/// Records wait this many times as long as their work did.
const MULTIPLE: u32 = 3;

/// A shorter wait is below what timers can keep.
const SHORTEST: Duration = Duration::from_millis(3);

/// A wait that gathers fewer records saves too little.
const FEWEST_RECORDS: f64 = 8.0;

/// The rate of records is averaged over about this long.
const RATE_MEMORY: Duration = Duration::from_millis(500);

/// How much of the average delay each new sample makes up.
const SAMPLE_WEIGHT: f64 = 0.05;

pub(super) struct Gathering {
    /// From when work is queued until it commits.
    delay: Duration,
    /// From when work is queued until it begins.
    queueing: Duration,
    rate: f64,
    rate_at: Instant,
}

impl Gathering {
    pub(super) fn new(now: Instant) -> Self {
        Self { delay: Duration::ZERO, queueing: Duration::ZERO, rate: 0.0, rate_at: now }
    }

    /// Notes how long after being queued some work began, and committed.
    pub(super) fn note_delay(&mut self, began: Duration, committed: Duration) {
        for (average, sample) in [(&mut self.queueing, began), (&mut self.delay, committed)] {
            *average =
                average.mul_f64(1.0 - SAMPLE_WEIGHT) + sample.min(LONG).mul_f64(SAMPLE_WEIGHT);
        }
    }

    /// Notes new records, and says how long they should wait, if at all. It goes by the rate before
    /// them, so a burst on a quiet service is sent at once.
    pub(super) fn note_records(&mut self, now: Instant, count: usize) -> Option<Duration> {
        self.rate *= (-(now - self.rate_at).div_duration_f64(RATE_MEMORY)).exp();
        let wait = (self.delay * MULTIPLE).min(LONG).max(self.queueing * MULTIPLE);
        let worthwhile = wait >= SHORTEST && self.rate * wait.as_secs_f64() >= FEWEST_RECORDS;
        self.rate += count as f64 / RATE_MEMORY.as_secs_f64();
        self.rate_at = now;
        worthwhile.then_some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_at(records_a_second: u32, began: Duration, committed: Duration) -> Option<Duration> {
        let mut now = Instant::now();
        let mut gathering = Gathering::new(now);
        let mut wait = None;
        for _ in 0..records_a_second * 5 {
            now += Duration::from_secs(1) / records_a_second;
            gathering.note_delay(began, committed);
            wait = gathering.note_records(now, 1);
        }
        wait
    }

    #[test]
    fn only_a_service_that_is_both_busy_and_behind_gathers() {
        let (prompt, behind) = (Duration::from_micros(300), Duration::from_millis(500));
        assert_eq!(wait_at(50, prompt, prompt), None);
        assert_eq!(wait_at(50, behind, behind), None);
        assert_eq!(wait_at(5000, prompt, prompt), None);
        assert_eq!(wait_at(5000, prompt, behind), Some(LONG), "slow work that does not queue");
        assert!((LONG * 2..=LONG * MULTIPLE).contains(&wait_at(5000, behind, behind).unwrap()));
    }
}
