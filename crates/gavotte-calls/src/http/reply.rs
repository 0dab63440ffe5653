//! A provider's response, and the ways to read it.

use std::{
    borrow::Cow,
    fmt::{self, Display},
    time::{Duration, SystemTime},
};

use http::HeaderMap;
use serde::de::DeserializeOwned;

use super::request::header;
use crate::CapturedResponse;

/// A provider's mistake must not park a call for good, or overflow a clock.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// A response, with its whole body.
pub struct Reply {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

/// Why a response is not what a case expects. It never quotes the response's values.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(String);

impl Mismatch {
    /// A mismatch that a case's own code found.
    pub fn new(reason: &'static str) -> Self {
        Self(reason.into())
    }

    /// Serde's messages quote values, which may be secret, except that of a missing field.
    fn unreadable(format: &str, error: &serde_path_to_error::Error<impl Display>) -> Self {
        let message = error.inner().to_string();
        let missing = message.strip_prefix("missing field `").and_then(|rest| rest.split_once('`'));
        let place = match error.path().to_string().as_str() {
            "." | "?" => "the body".into(),
            path => format!("`{path}`"),
        };
        Self(match missing {
            Some((field, _)) => format!("{place} has no field `{field}`"),
            None => format!("{place} is not the expected {format}"),
        })
    }
}

impl Reply {
    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The first header of this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body.
    pub fn bytes(&self) -> &[u8] {
        &self.body
    }

    /// The body as UTF-8, with U+FFFD for what is not.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.without_bom())
    }

    /// Reads the body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Mismatch> {
        let mut reader = serde_json::Deserializer::from_slice(self.without_bom());
        let value = serde_path_to_error::deserialize(&mut reader)
            .map_err(|error| Mismatch::unreadable("JSON", &error))?;
        reader.end().map_err(|_| Mismatch::new("the body goes on after its JSON"))?;
        Ok(value)
    }

    /// Reads the body as XML in UTF-8. The root's name counts only if `T` is an enum.
    pub fn xml<T: DeserializeOwned>(&self) -> Result<T, Mismatch> {
        let mut reader = quick_xml::de::Deserializer::from_reader(self.without_bom());
        serde_path_to_error::deserialize(&mut reader).map_err(|e| Mismatch::unreadable("XML", &e))
    }

    fn without_bom(&self) -> &[u8] {
        self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body)
    }

    /// `Retry-After`, given in seconds or as a date.
    pub(super) fn retry_after(&self) -> Option<Duration> {
        let value = self.header("retry-after")?.trim();
        let date = |text| httpdate::parse_http_date(text).ok();
        let wait = match value.parse::<f64>() {
            Ok(seconds) if seconds >= 0.0 => {
                Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
            }
            Ok(_) => return None,
            Err(_) => {
                // The provider's own date cancels any difference between the two clocks.
                let now = self.header("date").and_then(date).unwrap_or_else(SystemTime::now);
                date(value)?.duration_since(now).unwrap_or_default()
            }
        };
        Some(wait.min(LONGEST_RETRY_AFTER))
    }

    pub(super) fn replayed(response: &CapturedResponse) -> Self {
        let mut headers = HeaderMap::new();
        for (name, value) in response.content.headers.iter().filter_map(|(n, v)| header(n, v)) {
            // A fixture may hold more headers than a map can.
            headers.try_append(name, value).ok();
        }
        Self { status: response.status, headers, body: response.content.body.clone().into() }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("status", &self.status).finish_non_exhaustive()
    }
}
