//! Waiting on a condition instead of sleeping.

use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(20);

/// The condition given to [`eventually`] did not come true in time.
#[derive(Debug, thiserror::Error)]
#[error("gave up after {timeout:?} waiting for {what}")]
#[non_exhaustive]
pub struct TimedOut {
    /// What was waited for.
    pub what: String,
    /// How long it was waited for.
    pub timeout: Duration,
}

/// Calls `probe` until it returns a value. The timeout also cancels a probe that hangs.
pub async fn eventually<T>(
    what: &str,
    timeout: Duration,
    mut probe: impl AsyncFnMut() -> Option<T>,
) -> Result<T, TimedOut> {
    let poll = async {
        loop {
            match probe().await {
                Some(value) => return value,
                None => tokio::time::sleep(PAUSE).await,
            }
        }
    };
    tokio::time::timeout(timeout, poll).await.map_err(|_| TimedOut { what: what.into(), timeout })
}
