//! How long to hold records back so that they share a request.
//!
//! Each request also wakes every reader of the topic, so under load requests are the cost; a quiet
//! saga, though, would pay any fixed linger on every hop. So records wait in proportion to how long
//! their work has just waited anyway. That needs no tuning to the machine: with time to spare, work
//! does not queue, and the wait shrinks to nothing.

use std::time::Duration;

use tokio::time::Instant;

const LONGEST: Duration = Duration::from_millis(50);

/// A shorter wait is below what timers can keep.
const SHORTEST: Duration = Duration::from_millis(3);

/// A wait that gathers fewer records saves too little.
const FEWEST_RECORDS: f64 = 8.0;

/// The rate of records is averaged over about this long.
const RATE_MEMORY: Duration = Duration::from_millis(500);

/// How much of the average delay each new sample makes up.
const SAMPLE_WEIGHT: f64 = 0.05;

pub(super) struct Gathering {
    delay: Duration,
    rate: f64,
    rate_at: Instant,
}

impl Gathering {
    pub(super) fn new(now: Instant) -> Self {
        Self { delay: Duration::ZERO, rate: 0.0, rate_at: now }
    }

    /// Notes how long some work took, from being queued to its commit.
    pub(super) fn note_delay(&mut self, delay: Duration) {
        self.delay =
            self.delay.mul_f64(1.0 - SAMPLE_WEIGHT) + delay.min(LONGEST).mul_f64(SAMPLE_WEIGHT);
    }

    /// Notes new records, and says how long they should wait, if at all. It goes by the rate before
    /// them, so a burst on a quiet service is sent at once.
    pub(super) fn note_records(&mut self, now: Instant, count: usize) -> Option<Duration> {
        self.rate *= (-(now - self.rate_at).div_duration_f64(RATE_MEMORY)).exp();
        let wait = (self.delay * 3).min(LONGEST);
        let worthwhile = wait >= SHORTEST && self.rate * wait.as_secs_f64() >= FEWEST_RECORDS;
        self.rate += count as f64 / RATE_MEMORY.as_secs_f64();
        self.rate_at = now;
        worthwhile.then_some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_at(records_a_second: u32, delay: Duration) -> Option<Duration> {
        let mut now = Instant::now();
        let mut gathering = Gathering::new(now);
        let mut wait = None;
        for _ in 0..records_a_second * 5 {
            now += Duration::from_secs(1) / records_a_second;
            gathering.note_delay(delay);
            wait = gathering.note_records(now, 1);
        }
        wait
    }

    #[test]
    fn only_a_service_that_is_both_busy_and_behind_gathers() {
        let (prompt, behind) = (Duration::from_micros(300), Duration::from_millis(500));
        assert_eq!(wait_at(50, prompt), None);
        assert_eq!(wait_at(50, behind), None);
        assert_eq!(wait_at(5000, prompt), None);
        assert_eq!(wait_at(5000, behind), Some(LONGEST));
    }
}
