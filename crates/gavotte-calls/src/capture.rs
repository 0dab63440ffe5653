//! The stored form of an exchange.
//!
//! A capture holds text that is already redacted. This module only bounds it.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

/// One redacted request and its response, for a saga's history or a test fixture.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capture {
    /// The format's version. Reading any but [`Capture::VERSION`] fails.
    #[serde(deserialize_with = "known_version")]
    pub version: u32,
    /// The provider's name.
    pub provider: String,
    /// The endpoint's name.
    pub endpoint: String,
    /// The case that matched, `unexpected` or `no_reply`.
    pub case: String,
    /// When the attempt began, in milliseconds since the Unix epoch.
    pub started_unix_ms: u64,
    /// How long the attempt took.
    pub elapsed_ms: u64,
    /// What was sent.
    pub request: CapturedRequest,
    /// What came back, if at least its status did.
    pub response: Option<CapturedResponse>,
}

/// The request of a [`Capture`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapturedRequest {
    /// The HTTP method.
    pub method: String,
    /// The URL.
    pub url: String,
    /// Headers and body.
    #[serde(flatten)]
    pub content: Content,
}

/// The response of a [`Capture`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapturedResponse {
    /// The HTTP status.
    pub status: u16,
    /// Headers and body.
    #[serde(flatten)]
    pub content: Content,
}

/// The headers and body of a captured request or response.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// The body as text, without NUL and with U+FFFD for invalid UTF-8.
    pub body: String,
    /// Whether the end of the body is missing.
    pub cut: bool,
}

impl Capture {
    /// The format that this crate writes and reads.
    pub const VERSION: u32 = 1;
    /// The default limit on a capture's size as compact JSON.
    pub const DEFAULT_LIMIT: usize = 8 * 1024;
    /// The smallest limit, which leaves room for the fixed fields.
    pub const MIN_LIMIT: usize = 1024;

    /// A copy that takes at most `limit` bytes (at least [`Capture::MIN_LIMIT`]) as compact JSON.
    ///
    /// The longest texts are cut first, on character boundaries. NUL is
    /// dropped, because PostgreSQL cannot store it.
    pub fn within(&self, limit: usize) -> Self {
        let limit = limit.max(Self::MIN_LIMIT);
        let fits = |capture: &Self| serde_json::to_vec(capture).is_ok_and(|j| j.len() <= limit);
        let whole = self.cut_to(limit);
        if fits(&whole) {
            return whole;
        }
        // Escapes make a text's size in JSON differ from its length, so search for the length.
        let (mut fitting, mut too_long) = (0, limit);
        while too_long - fitting > 1 {
            let length = fitting.midpoint(too_long);
            if fits(&whole.cut_to(length)) { fitting = length } else { too_long = length }
        }
        whole.cut_to(fitting)
    }

    fn cut_to(&self, length: usize) -> Self {
        Self {
            provider: cut(&self.provider, length),
            endpoint: cut(&self.endpoint, length),
            case: cut(&self.case, length),
            request: CapturedRequest {
                method: cut(&self.request.method, length),
                url: cut(&self.request.url, length),
                content: self.request.content.cut_to(length),
            },
            response: self.response.as_ref().map(|response| CapturedResponse {
                status: response.status,
                content: response.content.cut_to(length),
            }),
            ..*self
        }
    }
}

impl Content {
    fn cut_to(&self, length: usize) -> Self {
        // Headers go as the room shrinks, or many short ones would crowd out the body.
        let headers = self.headers.iter().take(length / 16);
        Self {
            headers: headers.map(|(name, value)| (cut(name, length), cut(value, length))).collect(),
            body: cut(&self.body, length),
            cut: self.cut || self.body.len() > length,
        }
    }
}

fn cut(text: &str, length: usize) -> String {
    text[..text.floor_char_boundary(length)].replace('\0', "")
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        Capture::VERSION => Ok(Capture::VERSION),
        other => Err(D::Error::custom(format!(
            "the capture has format version {other}, but this build reads only {}; upgrade gavotte-calls",
            Capture::VERSION
        ))),
    }
}
