//! What a machine knows, without asking its store, about runs that are not in memory.
//!
//! A late duplicate of `Started` must never revive a saga, yet a query for every `Started` would
//! cost each saga a round trip in each service. So the machine remembers the runs that ended
//! lately, and the newest run that it has let go of: a run newer than that is certainly new.

use rustc_hash::FxHashSet;

use crate::record::Run;

#[derive(Debug)]
pub(super) struct Memory {
    ended: FxHashSet<Run>,
    ended_earlier: FxHashSet<Run>,
    newest_forgotten: Run,
}

impl Memory {
    pub(super) fn new(newest_forgotten: Run) -> Self {
        Self { ended: FxHashSet::default(), ended_earlier: FxHashSet::default(), newest_forgotten }
    }

    pub(super) fn has_ended(&self, run: Run) -> bool {
        self.ended.contains(&run) || self.ended_earlier.contains(&run)
    }

    /// Whether only the store can tell if this run is known.
    pub(super) fn may_have_forgotten(&self, run: Run) -> bool {
        run <= self.newest_forgotten && !self.has_ended(run)
    }

    pub(super) fn note_ended(&mut self, run: Run) {
        self.ended.insert(run);
    }

    pub(super) fn note_evicted(&mut self, run: Run) {
        self.newest_forgotten = self.newest_forgotten.max(run);
    }

    /// Call when a checkpoint commits. It drops only runs that had ended by the one before, and
    /// so have their trace.
    pub(super) fn trim(&mut self, limit: usize) {
        if self.ended.len() >= limit {
            let newest = self.ended_earlier.drain().max().unwrap_or_default();
            self.note_evicted(newest);
            std::mem::swap(&mut self.ended, &mut self.ended_earlier);
        }
    }
}
