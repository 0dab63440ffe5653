//! What a saga's state asks of its steps' owners and of the monitor.
//!
//! Work is derived from state and never remembered, so recovery is: load, fold, ask.

use super::{Saga, State};
use crate::Timestamp;
use crate::contract::{Phase, StepId};
use crate::record::Slot;

/// A kind of work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Duty {
    /// The owner gives the slot its verdict.
    Run,
    /// The owner compensates the slot.
    Undo,
    /// The monitor writes `Timeout` for the step.
    TimeOut,
    /// The monitor writes `Cancel`, for the saga's deadline.
    Cancel,
    /// The monitor raises an alert: work that must succeed is overdue.
    Alert,
}

/// Whether the saga still wants a step that may fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// It does.
    No,
    /// The pivot is asked to withdraw, if it has not begun.
    Requested,
    /// The saga has aborted.
    Aborted,
}

/// Work that is due, now or later.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Due {
    /// What to do.
    pub duty: Duty,
    /// When. Zero means at once, whatever the reader's clock says of the broker's.
    pub at: Timestamp,
    /// When it should be over.
    pub deadline: Timestamp,
    /// How often an operator has reopened it.
    pub round: u32,
    /// Whether it is still wanted.
    pub stop: Stop,
}

impl Due {
    fn of_monitor(duty: Duty, at: Timestamp) -> Self {
        Self { duty, at, deadline: at, round: 0, stop: Stop::No }
    }
}

impl Saga {
    /// What the owner of `slot` has to do.
    pub fn due(&self, slot: Slot) -> Option<Due> {
        let state = self.steps.get(slot.step.index())?;
        let item = state.items.get(usize::from(slot.item)).filter(|item| !item.stuck)?;
        let step = self.contract.step(slot.step);
        if item.verdict.is_some() {
            let began = state.undo_began().filter(|_| item.owes_undo)?;
            let (at, deadline) = (item.settles, began.max(item.reopened_at) + step.deadline);
            return Some(Due { duty: Duty::Undo, at, deadline, round: item.round, stop: Stop::No });
        }
        let stop = match step.phase {
            Phase::BeforePivot if self.state == State::Compensating => Stop::Aborted,
            Phase::Pivot if self.cancel_requested || state.timed_out => Stop::Requested,
            _ => Stop::No,
        };
        let ready_at = state.ready_at?;
        // A step that is no longer wanted withdraws without waiting out its delay.
        let delayed = stop == Stop::No && !step.delay.is_zero();
        let at = if delayed { ready_at + step.delay } else { Timestamp::default() };
        let deadline = (ready_at + step.delay).max(item.reopened_at) + step.deadline;
        Some(Due { duty: Duty::Run, at, deadline, round: item.round, stop })
    }

    /// What the monitor has to do about a step's deadline.
    pub fn step_deadline(&self, id: StepId) -> Option<Due> {
        let (state, step) = (self.step(id), self.contract.step(id));
        let deadline = state.ready_at? + step.delay + step.deadline;
        if self.can_time_out(id) {
            Some(Due::of_monitor(Duty::TimeOut, deadline))
        } else if !state.is_decided() && !step.phase.can_fail() {
            Some(Due::of_monitor(Duty::Alert, deadline))
        } else {
            let began = state.undo_began().filter(|_| state.owes_undo())?;
            Some(Due::of_monitor(Duty::Alert, began + step.deadline))
        }
    }

    /// What the monitor has to do about the saga's deadline.
    pub fn saga_deadline(&self) -> Option<Due> {
        let deadline = self.contract.deadline.filter(|_| self.can_cancel())?;
        Some(Due::of_monitor(Duty::Cancel, self.started_at + deadline))
    }
}
