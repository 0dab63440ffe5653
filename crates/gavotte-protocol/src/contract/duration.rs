//! Durations as contracts and settings spell them.

use std::time::Duration;

/// The longest duration that a contract or a setting may state: 10 years of 365.25 days.
pub const MAX_DURATION: Duration = Duration::from_secs(315_576_000);

/// Why a duration was refused. It reads after the name of the key, and never quotes the value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DurationError {
    /// It is not numbers with units.
    #[error("is not a duration")]
    Malformed,
    /// It uses the unit `M`, which humantime reads as months and people often mean as minutes.
    #[error("has the ambiguous unit `M`")]
    Ambiguous,
    /// It is under a millisecond.
    #[error("is zero")]
    Zero,
    /// It is over [`MAX_DURATION`].
    #[error("is over 10 years")]
    TooLong,
}

impl DurationError {
    /// What to do about it.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Malformed => r#"write numbers with units, such as "500ms", "10s" or "1h 30m""#,
            Self::Ambiguous => "write `m` for minutes or `months` for months",
            Self::Zero => r#"give at least "1ms", or leave it out"#,
            Self::TooLong => "give at most 10 years",
        }
    }
}

/// Reads text such as `10s` or `1h 30m`, rounded down to whole milliseconds.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(DurationError::Ambiguous);
    }
    // humantime 2.4 panics on a sum of exactly 2^64 seconds, which short text cannot reach.
    if text.len() > 64 || text.split(|c: char| !c.is_ascii_digit()).any(|run| run.len() > 10) {
        return Err(DurationError::Malformed);
    }
    match humantime::parse_duration(text) {
        Ok(duration) => from_millis(to_millis(duration)),
        Err(humantime::DurationError::NumberOverflow) => Err(DurationError::TooLong),
        Err(_) => Err(DurationError::Malformed),
    }
}

pub(super) fn from_millis(millis: u64) -> Result<Duration, DurationError> {
    match Duration::from_millis(millis) {
        Duration::ZERO => Err(DurationError::Zero),
        duration if duration > MAX_DURATION => Err(DurationError::TooLong),
        duration => Ok(duration),
    }
}

pub(super) fn to_millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
