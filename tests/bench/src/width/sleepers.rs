//! Sagas that stay open beside those that are measured.

use std::time::Duration;

use anyhow::Result;
use gavotte::{Sagas, Step, Tx};
use gavotte_test::eventually;
use sqlx::PgPool;
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::drive::NoWrites;
use crate::generated::sleeper::{self, Dozed, Wake, Woke};

const CALLERS: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) struct Alarm;

impl sleeper::S0 for Alarm {
    async fn wake(&self, _: &mut Tx, _: Wake) -> Step<Woke> {
        Ok(Woke {})
    }
}

/// Starts `count` of them, and waits until each service that follows them has stored them all.
pub(super) async fn open(sagas: &Sagas<sleeper::Saga>, pool: &PgPool, count: usize) -> Result<()> {
    let (starter, mut callers) = (sagas.batch_starter(NoWrites), JoinSet::new());
    for caller in 0..CALLERS {
        let starter = starter.clone();
        callers.spawn(async move {
            for _ in (caller..count).step_by(CALLERS) {
                starter.start(&Uuid::now_v7().to_string(), Dozed {}).await?;
            }
            anyhow::Ok(())
        });
    }
    callers.join_all().await.into_iter().collect::<Result<()>>()?;
    let stored = "select least((select count(*) from gavotte_desk.open), \
        (select count(*) from gavotte_s0.open), (select count(*) from gavotte_monitor.open))";
    let all_stored = async || {
        // Counting without a pause would take one of the cores.
        tokio::time::sleep(Duration::from_millis(500)).await;
        let stored: i64 = sqlx::query_scalar(stored).fetch_one(pool).await.ok()?;
        (stored as usize >= count).then_some(())
    };
    Ok(eventually("the open sagas to be stored", PATIENCE, all_stored).await?)
}
