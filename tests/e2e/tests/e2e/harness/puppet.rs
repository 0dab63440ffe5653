//! What scripted handlers do. Each notes its call in memory, and its effect in the table `effects`.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gavotte::{BoxError, Call, Tx};
use sqlx::Acquire;

use super::{Gate, until};

/// In a script, every saga that has none of its own.
pub(crate) const ANY: &str = "*";

/// What a handler does in one call. It writes its effect first, unless stated.
#[derive(Debug, Clone)]
pub(crate) enum Act {
    Succeed,
    Skip,
    Decline,
    /// Declines with the step's second event.
    DeclineOtherwise,
    Fail,
    Refuse,
    Pending,
    Panic,
    /// Ends the process.
    Abort,
    Hang,
    /// Blocks its thread.
    Block,
    /// Answers with an event of this many bytes.
    Long(usize),
    /// Waits for the gate before its effect, and then does the other act.
    After(Gate, &'static Act),
    /// Runs a statement, and passes its error on.
    Sql(&'static str),
    /// Runs a statement, and ignores its error.
    Swallow(&'static str),
    /// Before its effect, runs a statement, and declines if that fails or changes no row.
    DeclineUnless(&'static str),
    /// Runs a statement, and declines.
    DeclineAfter(&'static str),
    /// Notes `kept` in a nested transaction that commits, and `dropped` in one that fails.
    Nest,
    /// Ignores a statement's error and then that of a nested `begin()`, and writes on.
    NestAfter(&'static str),
}

/// One call of a handler.
#[derive(Debug, Clone)]
pub(crate) struct Turn {
    pub(crate) id: String,
    pub(crate) step: &'static str,
    pub(crate) at: Instant,
    /// A local step's transaction.
    pub(crate) xact: Option<String>,
    /// An external step's key, forward key and attempt.
    pub(crate) key: String,
    pub(crate) forward_key: String,
    pub(crate) attempt: u32,
    input: Arc<dyn Any + Send + Sync>,
}

impl Turn {
    pub(super) fn new(step: &'static str, id: String, input: impl Any + Send + Sync) -> Self {
        let (key, forward_key, input) = (String::new(), String::new(), Arc::new(input));
        Self { id, step, at: Instant::now(), xact: None, key, forward_key, attempt: 0, input }
    }

    /// The handler's argument.
    pub(crate) fn input<I: Any>(&self) -> &I {
        self.input.downcast_ref().unwrap()
    }
}

type Scripts = HashMap<(&'static str, String), VecDeque<Act>>;

/// The handlers of every fixture saga. Clones share their scripts and their calls.
#[derive(Clone, Default)]
pub(crate) struct Puppet {
    scripts: Arc<Mutex<Scripts>>,
    turns: Arc<Mutex<Vec<Turn>>>,
}

impl Puppet {
    /// Gives a handler one act for each call. The last repeats, and without a script it succeeds.
    pub(crate) fn script(&self, step: &'static str, id: &str, acts: impl Into<VecDeque<Act>>) {
        self.scripts.lock().unwrap().insert((step, id.into()), acts.into());
    }

    pub(crate) fn turns(&self, step: &str, id: &str) -> Vec<Turn> {
        let wanted = |turn: &&Turn| turn.step == step && (id == ANY || turn.id == id);
        self.turns.lock().unwrap().iter().filter(wanted).cloned().collect()
    }

    /// Waits for a handler's first call.
    pub(crate) async fn called(&self, step: &str, id: &str) -> Turn {
        until(&format!("a call of {step}"), async || !self.turns(step, id).is_empty()).await;
        self.turns(step, id).remove(0)
    }

    pub(super) async fn next_act(&self, turn: &Turn) -> Act {
        self.turns.lock().unwrap().push(turn.clone());
        let act = {
            let mut scripts = self.scripts.lock().unwrap();
            let mut keys = [&turn.id, ANY].into_iter().map(|id| (turn.step, id.to_owned()));
            let key = keys.find(|key| scripts.contains_key(key));
            match key.and_then(|key| scripts.get_mut(&key)) {
                Some(acts) if acts.len() > 1 => acts.pop_front().unwrap(),
                Some(acts) => acts[0].clone(),
                None => Act::Succeed,
            }
        };
        let Act::After(gate, act) = act else { return act };
        gate.cancelled().await;
        act.clone()
    }

    pub(super) async fn local(&self, tx: &mut Tx, mut turn: Turn) -> Result<Act, BoxError> {
        let xact = sqlx::query_scalar("select pg_current_xact_id()::text");
        turn.xact = xact.fetch_one(&mut *tx).await.ok();
        perform(tx, &turn, self.next_act(&turn).await).await
    }

    pub(super) async fn external(&self, call: &mut Call, turn: Turn) -> Result<Act, BoxError> {
        let (key, forward_key) = (call.key().to_owned(), call.forward_key().to_owned());
        let turn = Turn { key, forward_key, attempt: call.attempt(), ..turn };
        let act = self.next_act(&turn).await;
        perform(call.tx().await?, &turn, act).await
    }
}

async fn note(tx: &mut sqlx::PgConnection, id: &str, step: &str) -> sqlx::Result<()> {
    let insert = sqlx::query("insert into effects (id, step) values ($1, $2)");
    insert.bind(id).bind(step).execute(tx).await.map(drop)
}

/// Returns the act, if what is left of it is only to answer.
async fn perform(tx: &mut Tx, turn: &Turn, act: Act) -> Result<Act, BoxError> {
    if let Act::DeclineUnless(sql) = act
        && !sqlx::raw_sql(sql).execute(&mut *tx).await.is_ok_and(|done| done.rows_affected() > 0)
    {
        return Ok(Act::Decline);
    }
    note(tx, &turn.id, turn.step).await?;
    match act {
        Act::Fail => return Err("the script says to fail".into()),
        Act::Panic => panic!("the script says to panic \0 é"),
        Act::Abort => std::process::abort(),
        Act::Hang => std::future::pending().await,
        Act::Block => std::thread::sleep(Duration::from_millis(150)),
        Act::Sql(sql) => _ = sqlx::raw_sql(sql).execute(tx).await?,
        Act::Swallow(sql) => _ = sqlx::raw_sql(sql).execute(tx).await,
        Act::DeclineAfter(sql) => {
            sqlx::raw_sql(sql).execute(tx).await?;
            return Ok(Act::Decline);
        }
        Act::Nest => {
            let mut nested = tx.begin().await?;
            note(&mut nested, &turn.id, "dropped").await?;
            sqlx::raw_sql("select 1 / 0").execute(&mut *nested).await.unwrap_err();
            drop(nested);
            let mut nested = tx.begin().await?;
            note(&mut nested, &turn.id, "kept").await?;
            nested.commit().await?;
        }
        Act::NestAfter(sql) => {
            sqlx::raw_sql(sql).execute(&mut *tx).await.unwrap_err();
            tx.begin().await.unwrap_err();
            for _ in 0..3 {
                _ = note(tx, &turn.id, "stray").await;
            }
        }
        _ => {}
    }
    Ok(act)
}
