//! Checkpoints and eviction.
//!
//! A checkpoint leaves out the sagas that changed only lately, and resumes from before their
//! records instead. Most of those end before the next one, and are never written.

use std::mem;

use super::entry::{Stage, Unsaved};
use super::{Checkpoint, Effect, Machine, Storing};
use crate::Timestamp;
use crate::record::Run;

/// With no more unsaved sagas than this, saving them all costs little and shortens replay.
const FEW: usize = 64;

/// A checkpoint is brought forward once this many records wait to be parked.
const MANY_PARKED: usize = 256;

impl Machine {
    /// The last checkpoint, with every saga, before the partition is given up. `None` if there is
    /// nothing to write, or if an operation is under way that it must not overtake.
    pub fn final_checkpoint(&mut self, now: Timestamp) -> Option<Checkpoint> {
        let can = self.unsaved && !matches!(self.storing, Some(Storing::Checkpoint { .. }));
        (can && self.verifying == 0).then(|| self.checkpoint(now, true))
    }

    pub(super) fn is_overfull(&self) -> bool {
        let limit = self.limits.resident_sagas;
        // The slack keeps a partition at its limit from making a checkpoint for every poll.
        self.sagas.len() > self.kept.max(limit) + limit / 4
            || self.ended.len() > limit
            || self.parked.len() > MANY_PARKED
    }

    pub(super) fn next_checkpoint(&self) -> Option<Timestamp> {
        if self.storing.is_some() || self.verifying > 0 {
            None
        } else if self.is_overfull() || self.horizon.is_some() && !self.horizon_stored {
            Some(self.checkpointed_at)
        } else if self.unsaved {
            Some(self.checkpointed_at + self.limits.checkpoint_interval)
        } else {
            let interval = self.limits.evict_after.max(self.limits.checkpoint_interval);
            (!self.sagas.is_empty()).then(|| self.checkpointed_at + interval)
        }
    }

    pub(super) fn checkpoint_if_due(&mut self, now: Timestamp, effects: &mut Vec<Effect>) {
        if self.next_checkpoint().is_none_or(|at| now < at) {
            return;
        }
        if self.unsaved {
            let crowded = self.sagas.len() > self.limits.resident_sagas;
            effects.push(Effect::Checkpoint(self.checkpoint(now, crowded)));
        } else {
            self.checkpointed_at = now;
            self.evict(now);
        }
    }

    fn checkpoint(&mut self, now: Timestamp, save_all: bool) -> Checkpoint {
        let mut checkpoint = Checkpoint {
            offset: self.next_offset,
            log_time: self.log_time.max(mem::take(&mut self.ended_by)),
            newest: self.newest,
            horizon: self.horizon,
            open: Vec::new(),
            ended: mem::take(&mut self.ended),
            parked: mem::take(&mut self.parked),
        };
        let mut replay_time = self.log_time.min(now);
        let unsaved: Vec<_> = self.sagas.values_mut().filter(|e| e.unsaved.is_some()).collect();
        let save_all = save_all || unsaved.len() <= FEW;
        self.unsaved = false;
        for entry in unsaved {
            match entry.unsaved {
                Some(young) if !save_all && now.since(young.since) < self.limits.save_after => {
                    checkpoint.offset = checkpoint.offset.min(young.offset);
                    replay_time = replay_time.min(young.log_time);
                    self.unsaved = true;
                }
                _ => {
                    checkpoint.open.push(entry.to_open());
                    (entry.unsaved, entry.stored, entry.stored_wake) = (None, true, entry.wake());
                }
            }
        }
        checkpoint.open.sort_unstable_by_key(|open| open.snapshot.run);
        self.storing =
            Some(Storing::Checkpoint { replay_time, has_horizon: self.horizon.is_some() });
        checkpoint
    }

    pub(super) fn checkpointed(&mut self, now: Timestamp) {
        if let Some(Storing::Checkpoint { replay_time, has_horizon }) = self.storing {
            self.horizon_stored = has_horizon;
            (self.storing, self.replay_time, self.checkpointed_at) = (None, replay_time, now);
            self.memory.trim(self.limits.resident_sagas);
            self.evict(now);
        }
    }

    /// Drops saved sagas that have been idle too long, and the longest idle over the limit.
    fn evict(&mut self, now: Timestamp) {
        let mut idle: Vec<(Timestamp, Run)> = (self.sagas.iter())
            .filter(|(_, entry)| entry.unsaved.is_none() && !entry.has(Stage::Running))
            .map(|(&run, entry)| (entry.used_at, run))
            .collect();
        idle.sort_unstable();
        for (used_at, run) in idle {
            if self.sagas.len() <= self.limits.resident_sagas
                && now.since(used_at) < self.limits.evict_after
            {
                break;
            }
            let Some(entry) = self.sagas.get_mut(&run) else { continue };
            let wake = entry.wake();
            if wake.is_some() && wake != entry.stored_wake {
                // Its row is how it will be found again, so that must be written first.
                let (offset, log_time) = (self.next_offset, self.log_time);
                entry.unsaved = Some(Unsaved { offset, log_time, since: Timestamp::default() });
                self.unsaved = true;
                continue;
            }
            self.remove(run);
            self.note_sleeper(wake.map(|wake| (wake, run)));
            self.memory.note_evicted(run);
        }
        self.kept = self.sagas.len();
    }
}
