//! The owner's row for one piece of work: inbox, journal and outbox at once.
//!
//! These functions say what to write next. The caller writes it by compare-and-set against the
//! row that it read, so two instances that both think they own a partition meet there, and
//! publishes a row's record only after that commit.

use std::time::Duration;

use crate::fold::Stop;
use crate::record::{Record, RecordKind};
use crate::work::Work;
use crate::{Retry, Timestamp};

/// What is durably known of one piece of work. Work without a row is like the default one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Row {
    /// The round that `attempts` counts.
    pub round: u32,
    /// The attempts journaled in this round.
    pub attempts: u32,
    /// No attempt may begin earlier: a pause, or the time limit of a call under way.
    pub not_before: Timestamp,
    /// The calls that went unanswered, if any may have had an effect.
    pub doubt: Option<Doubt>,
    /// The provider will answer later, through a completion.
    pub pending: bool,
    /// The last error.
    pub error: String,
    /// The verdict, `Undone` or `Stuck`.
    pub record: Option<Record>,
}

/// Calls whose result is unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Doubt {
    /// When the first began.
    pub since: Timestamp,
    /// When the time limit of the last ends.
    pub settles: Timestamp,
}

/// How one handler is tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Policy {
    /// Its retries; `None` for the default, which for a step that may fail ends at its deadline.
    pub retry: Option<Retry>,
    /// The longest that one attempt may take.
    pub time_limit: Duration,
    /// How long its provider remembers an idempotency key. Zero if it has none.
    pub key_lifetime: Duration,
    /// Whether it can ask its provider what came of a call.
    pub reconciles: bool,
}

/// What to do about a piece of work.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Plan {
    /// It is over: publish its record, which the log may lack.
    Publish(Record),
    /// Ask again at this time.
    Wait(Timestamp),
    /// Write this row, running nothing.
    Conclude(Row),
    /// Run the handler.
    Attempt,
    /// A call may have had an effect and cannot safely be repeated: ask the provider.
    Reconcile,
}

/// How an attempt ended without a verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Setback {
    /// It had no effect. Try again, no sooner than after this long.
    Refused(Duration),
    /// It had no effect, and trying again is pointless.
    Rejected,
    /// It may have had an effect.
    Unknown,
    /// It was not made, so it spends no retry. Try again after this long.
    Deferred(Duration),
    /// The provider took it and will answer later.
    Pending,
    /// It has begun something, and will look again whether that has ended. It spends no retry.
    Waiting,
    /// The provider says that no call under this key had an effect.
    NeverHappened,
}

/// How long to wait for a record that another instance has seen and this one has not.
const LAG: Duration = Duration::from_secs(1);

impl Row {
    /// What to do now.
    pub fn plan(&self, work: &Work, policy: &Policy, now: Timestamp) -> Plan {
        let reopened = self.round < work.due.round;
        match &self.record {
            Some(record) if !reopened || record.envelope.kind != RecordKind::Stuck => {
                return Plan::Publish(record.clone());
            }
            None if self.round > work.due.round => return Plan::Wait(now + LAG),
            _ => {}
        }
        let row = self.in_round(work);
        let begun = row.attempts > 0 || row.doubt.is_some();
        let (aborted, overdue) = (work.due.stop == Stop::Aborted, now >= work.due.deadline);
        if work.can_fail() && !begun && (overdue || work.due.stop != Stop::No) {
            return Plan::Conclude(row.ended(work.record(work.envelope(RecordKind::Withdrawn))));
        }
        if row.pending {
            return match aborted || overdue {
                true => Plan::Conclude(row.given_up(work)),
                false => Plan::Wait(work.due.deadline),
            };
        }
        let repeatable = row.doubt.is_none_or(|doubt| {
            now.max(row.not_before) + policy.time_limit < doubt.since + policy.key_lifetime
        });
        // A call may be under way elsewhere until its time limit ends, and its answer is worth more
        // than doubt. Asking a provider about a call that may still land would mislead.
        let settles = row.doubt.map(|doubt| doubt.settles).unwrap_or_default();
        let spent = !row.may_retry(work, policy, now.max(row.not_before));
        let giving_up = aborted || spent || !repeatable && !policy.reconciles;
        let wait_until = match (giving_up, repeatable) {
            (true, _) => row.not_before.min(settles),
            (false, true) => row.not_before,
            (false, false) => row.not_before.max(settles),
        };
        match (giving_up, repeatable) {
            _ if now < wait_until => Plan::Wait(wait_until),
            (true, _) => Plan::Conclude(row.given_up(work)),
            (false, true) => Plan::Attempt,
            (false, false) => Plan::Reconcile,
        }
    }

    /// The row to commit before a call to another system, so that a crash leaves it in doubt.
    #[must_use]
    pub fn calling(&self, work: &Work, policy: &Policy, now: Timestamp) -> Self {
        let settles = now + policy.time_limit;
        let since = self.doubt.map_or(now, |doubt| doubt.since);
        let row = self.in_round(work);
        Self {
            attempts: row.attempts.saturating_add(1),
            not_before: settles,
            doubt: Some(Doubt { since, settles }),
            error: "the call was not answered".to_owned(),
            ..row
        }
    }

    /// The row after an attempt, begun from this row at `began`, that met a setback.
    #[must_use]
    pub fn set_back(
        &self,
        work: &Work,
        policy: &Policy,
        (began, now): (Timestamp, Timestamp),
        setback: Setback,
        error: &str,
    ) -> Self {
        let mut row = Self { error: error.to_owned(), ..self.calling(work, policy, began) };
        let pause = retry(work, policy).pause(work.key(), row.attempts);
        row.not_before = now + pause;
        match setback {
            Setback::Unknown => {}
            Setback::Pending => return Self { pending: true, not_before: now, ..row },
            Setback::Waiting => {
                let doubt = row.doubt.map(|doubt| Doubt {
                    settles: self.doubt.map_or(now, |earlier| earlier.settles.max(now)),
                    ..doubt
                });
                return Self { doubt, not_before: now, error: row.error, ..self.in_round(work) };
            }
            Setback::Rejected => return Self { doubt: self.doubt, ..row }.given_up(work),
            Setback::NeverHappened => {
                // The question was no attempt, and the call that it clears has waited already.
                return Self { doubt: None, not_before: now, ..self.in_round(work) };
            }
            Setback::Deferred(pause) => {
                return Self { not_before: now + pause, error: row.error, ..self.in_round(work) };
            }
            Setback::Refused(at_least) => {
                row.doubt = self.doubt;
                row.not_before = now + pause.max(at_least);
            }
        }
        if row.may_retry(work, policy, row.not_before) { row } else { row.given_up(work) }
    }

    /// The row with its final record, which tells an undo how long to wait for unanswered calls.
    #[must_use]
    pub fn ended(self, mut record: Record) -> Self {
        if matches!(record.envelope.kind, RecordKind::Done | RecordKind::InDoubt) {
            record.envelope.settles = self.doubt.map(|doubt| doubt.settles);
        }
        Self { record: Some(record), pending: false, ..self }
    }

    /// The row as `work`'s round sees it: a new round has new retries, and the old doubts.
    #[must_use]
    pub fn in_round(&self, work: &Work) -> Self {
        if self.round < work.due.round {
            Self { round: work.due.round, doubt: self.doubt, ..Self::default() }
        } else {
            self.clone()
        }
    }

    fn may_retry(&self, work: &Work, policy: &Policy, at: Timestamp) -> bool {
        // A pivot in doubt would only be stuck at its deadline, so it keeps asking.
        let can_end = if self.doubt.is_some() { work.can_doubt() } else { work.can_fail() };
        let bounded = policy.retry.is_none() && can_end;
        self.attempts == 0
            || retry(work, policy).allows_more_than(self.attempts)
                && !(bounded && at >= work.due.deadline)
    }

    fn given_up(self, work: &Work) -> Self {
        let kind = match self.doubt {
            None if work.can_fail() => RecordKind::Failed,
            Some(_) if work.can_doubt() => RecordKind::InDoubt,
            _ => RecordKind::Stuck,
        };
        let record = work.record(work.envelope(kind).because(&self.error));
        self.ended(record)
    }
}

fn retry(work: &Work, policy: &Policy) -> Retry {
    policy.retry.unwrap_or(if work.can_fail() { Retry::CAN_FAIL } else { Retry::MUST_SUCCEED })
}
