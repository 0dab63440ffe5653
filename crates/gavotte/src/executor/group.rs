//! Running a handler for several sagas in turn, in one transaction.
//!
//! Savepoints cost a round trip a saga, so a group first does without, and starts over with them
//! if one saga's writes have to be undone. A lane remembers for a while that it needed them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gavotte_protocol::contract::Fingerprint;
use tokio::time::Instant;

use super::list::{Done, jobs_of};
use super::{Handling, Lane, Lease, Trouble};
use crate::handler::Failure;
use crate::runtime::Locked;

/// A saga that waits for a lock also holds those of the sagas before it, so it must not wait long.
const SHORT_LOCK_WAIT: &str = "set local lock_timeout='10ms'";

/// A handler that takes this long ends its group, so that the others need not wait for it.
const SLOW: Duration = Duration::from_millis(40);

/// How many groups use savepoints after one needed them.
const CAREFUL_GROUPS: u32 = 4;

/// How long groups take turns after two have met at a lock.
const TURN_TAKING: Duration = Duration::from_secs(10);

/// What a lane has learned about its handler.
pub(super) struct Habits {
    /// Groups that want the same rows would deadlock, so those of all replicas queue for this.
    take_turn: String,
    learned: Mutex<Learned>,
}

#[derive(Clone, Copy)]
struct Learned {
    careful_groups: u32,
    contended_until: Instant,
}

impl Habits {
    pub(super) fn new(lane: &str) -> Self {
        let lock = Fingerprint::of(lane.as_bytes()).0.cast_signed();
        let learned = Mutex::new(Learned { careful_groups: 0, contended_until: Instant::now() });
        Self { take_turn: format!("select pg_advisory_xact_lock({lock})"), learned }
    }

    /// Whether the next group uses savepoints, and whether it waits for its turn.
    fn next_group(&self) -> (bool, bool) {
        let mut learned = self.learned.locked();
        let careful = learned.careful_groups > 0;
        learned.careful_groups -= u32::from(careful);
        (careful, learned.contended_until > Instant::now())
    }

    fn needed_savepoint(&self) {
        self.learned.locked().careful_groups = CAREFUL_GROUPS;
    }

    fn met_lock(&self) {
        self.learned.locked().contended_until = Instant::now() + TURN_TAKING;
    }
}

/// A group under way.
struct Group<H: Handling> {
    waiting: VecDeque<H::Job>,
    done: Done<H>,
    alone: Vec<H::Job>,
    savepoints: bool,
}

/// Why a group's transaction cannot be committed.
enum Spoiled {
    /// It holds writes that only a savepoint could have undone.
    NeedsSavepoints,
    By(Trouble),
}

impl<H: Handling> Lane<H> {
    pub(super) async fn run_in_turn(self: &Arc<Self>, lease: &mut Lease, jobs: Vec<H::Job>) {
        let (savepoints, take_turn) = self.habits.next_group();
        let mut group =
            Group::<H> { waiting: jobs.into(), done: Vec::new(), alone: Vec::new(), savepoints };
        let mut ran = self.fill(lease, &mut group, take_turn).await;
        if let Err(Spoiled::NeedsSavepoints) = ran {
            group.done.drain(..).rev().for_each(|(job, _)| group.waiting.push_front(job));
            group.savepoints = true;
            ran = match lease.rollback().await {
                Ok(()) => self.fill(lease, &mut group, self.habits.next_group().1).await,
                Err(error) => Err(Spoiled::By(Trouble::outage(&error))),
            };
        }
        let Group { waiting, done, mut alone, .. } = group;
        let unfinished = match ran {
            Ok(()) if !done.is_empty() => {
                self.requeue(waiting.into_iter());
                self.commit(lease, done).await.err()
            }
            Err(Spoiled::By(trouble @ Trouble::Outage(_))) => {
                Some((jobs_of::<H>(done).into_iter().chain(waiting).collect(), trouble))
            }
            _ => {
                self.requeue(waiting.into_iter());
                alone.extend(jobs_of::<H>(done));
                None
            }
        };
        // Whatever is left in the transaction belongs to no job now. If this fails, so will they.
        let _outage = lease.rollback().await;
        match unfinished {
            Some((jobs, Trouble::Outage(error))) => self.postpone(lease, jobs, error).await,
            Some((jobs, Trouble::Handler(_))) => {
                alone.extend(self.handling.screen(lease, jobs, true).await)
            }
            None => {}
        }
        for job in alone {
            self.run_at_once(lease, vec![job]).await;
        }
    }

    /// Runs waiting jobs until none is left or the group had better commit.
    async fn fill(
        &self,
        lease: &mut Lease,
        group: &mut Group<H>,
        take_turn: bool,
    ) -> Result<(), Spoiled> {
        lease.begin().await.map_err(|error| Spoiled::By(Trouble::outage(&error)))?;
        let opening = [
            take_turn.then_some(self.habits.take_turn.as_str()),
            group.savepoints.then_some("savepoint saga"),
        ];
        if opening.iter().any(Option::is_some) {
            run(lease, &opening.into_iter().flatten().collect::<Vec<_>>().join(";")).await?;
        }
        let mut holds_locks = false;
        while let Some(job) = group.waiting.pop_front() {
            let began = Instant::now();
            let answer = match self.call(lease, std::slice::from_ref(&job)).await {
                Ok(mut answers) => {
                    answers.pop().unwrap_or_else(|| Err(Failure::new(None, "no answer")))
                }
                Err(Trouble::Handler(failure)) => Err(failure),
                Err(outage) => {
                    group.waiting.push_front(job);
                    return Err(Spoiled::By(outage));
                }
            };
            let met_lock = answer.as_ref().is_err_and(is_lock_failure);
            if met_lock {
                self.habits.met_lock();
            }
            match answer {
                Ok(answer) if !lease.is_touched() => group.done.push((job, answer)),
                Ok(answer) if H::keeps_writes(&answer) => {
                    let next = match (group.savepoints, std::mem::replace(&mut holds_locks, true)) {
                        (true, false) => format!("release saga;{SHORT_LOCK_WAIT};savepoint saga"),
                        (true, true) => "release saga;savepoint saga".to_owned(),
                        (false, false) => SHORT_LOCK_WAIT.to_owned(),
                        (false, true) => String::new(),
                    };
                    self.settle(lease, group, job, Some(answer), &next).await?;
                }
                // The `select` fails if the handler declined after an SQL error, which may have
                // been only our short wait for a lock.
                Ok(answer) if group.savepoints => {
                    self.habits.needed_savepoint();
                    self.settle(lease, group, job, Some(answer), "select;rollback to saga").await?;
                }
                Ok(_) => {
                    self.habits.needed_savepoint();
                    group.waiting.push_front(job);
                    return Err(Spoiled::NeedsSavepoints);
                }
                Err(_) => self.settle(lease, group, job, None, "").await?,
            }
            if met_lock || began.elapsed() >= SLOW {
                break;
            }
        }
        Ok(())
    }

    /// Takes a job's answer if `next` then succeeds. Otherwise undoes the job, to run it alone.
    async fn settle(
        &self,
        lease: &mut Lease,
        group: &mut Group<H>,
        job: H::Job,
        answer: Option<H::Answer>,
        next: &str,
    ) -> Result<(), Spoiled> {
        if let Some(answer) = answer
            && (next.is_empty() || lease.run(next).await.is_ok())
        {
            group.done.push((job, answer));
            return Ok(());
        }
        group.alone.push(job);
        if group.savepoints && lease.is_in_use() {
            run(lease, "rollback to saga").await
        } else {
            Err(Spoiled::NeedsSavepoints)
        }
    }
}

async fn run(lease: &mut Lease, sql: &str) -> Result<(), Spoiled> {
    lease.run(sql).await.map_err(|error| Spoiled::By(Trouble::of_statement(lease, error)))
}

/// Whether a handler failed on a lock timeout or a deadlock.
fn is_lock_failure(failure: &Failure) -> bool {
    let error: &(dyn std::error::Error + 'static) = &*failure.error;
    std::iter::successors(Some(error), |error| error.source())
        .filter_map(|error| error.downcast_ref::<sqlx::Error>()?.as_database_error()?.code())
        .any(|code| matches!(&*code, "55P03" | "40P01"))
}
