//! A request as an endpoint describes it, and as it is sent.
//!
//! Data enters only through methods that escape or check it, so it cannot
//! change the host, the route or another header.

use std::fmt::{self, Display};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header::CONTENT_TYPE};
use url::Url;

use super::Body;
use crate::Violation;

/// A request, relative to its provider's URL. Anything that cannot be sent makes the call `Rejected`.
#[must_use]
pub struct Request {
    method: Method,
    segments: Vec<String>,
    query: Vec<(&'static str, String)>,
    headers: HeaderMap,
    body: Option<Body>,
    violations: Vec<Violation>,
}

impl Request {
    /// A `GET` of `path`, such as `parcels/recent`.
    pub fn get(path: &'static str) -> Self {
        Self::new(Method::GET, path)
    }

    /// A `POST` to `path`.
    pub fn post(path: &'static str) -> Self {
        Self::new(Method::POST, path)
    }

    /// A `PUT` to `path`.
    pub fn put(path: &'static str) -> Self {
        Self::new(Method::PUT, path)
    }

    /// A `PATCH` of `path`.
    pub fn patch(path: &'static str) -> Self {
        Self::new(Method::PATCH, path)
    }

    /// A `DELETE` of `path`.
    pub fn delete(path: &'static str) -> Self {
        Self::new(Method::DELETE, path)
    }

    fn new(method: Method, path: &'static str) -> Self {
        let relative = path.trim_start_matches('/');
        let segments = relative.split('/').filter(|_| !relative.is_empty());
        let has_query = Violation::new("path", "must not hold `?`; use `Request::query`");
        Self {
            method,
            segments: segments.map(String::from).collect(),
            query: Vec::new(),
            headers: HeaderMap::new(),
            body: None,
            violations: path.contains('?').then_some(has_query).into_iter().collect(),
        }
    }

    /// Appends one segment to the path, escaped.
    pub fn segment(mut self, segment: impl Display) -> Self {
        let segment = segment.to_string();
        // URLs drop or resolve these, which would address another resource.
        if matches!(&*segment, "" | "." | "..") || segment.contains(char::is_control) {
            let rule =
                "must not have a segment that is empty, `.` or `..`, or holds a control character";
            self.violations.push(Violation::new("path", rule));
        }
        self.segments.push(segment);
        self
    }

    /// Appends a query parameter, escaped.
    pub fn query(mut self, name: &'static str, value: impl Display) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    /// Sets a header, in place of any that the provider or the body would set.
    pub fn header(mut self, name: &'static str, value: impl Display) -> Self {
        match header(name, &value.to_string()) {
            Some((name, value)) => drop(self.headers.insert(name, value)),
            None => self.violations.push(Violation::new(
                format!("headers.{name}"),
                "must have a valid name, and no line break or control character",
            )),
        }
        self
    }

    /// Sets the body and its `Content-Type`.
    pub fn body(self, body: Body) -> Self {
        Self { body: Some(body), ..self }
    }

    /// Joins the request to its provider's URL and headers.
    pub(super) fn prepare(
        mut self,
        base: &Url,
        common: &HeaderMap,
    ) -> Result<Prepared, Vec<Violation>> {
        let mut bytes = None;
        if let Some(body) = self.body.take() {
            if !self.headers.contains_key(CONTENT_TYPE) {
                self = self.header("content-type", body.content_type);
            }
            bytes = body.bytes.map_err(|violation| self.violations.push(violation)).ok();
        }
        let mut url = base.clone();
        if !self.segments.is_empty()
            && let Ok(mut path) = url.path_segments_mut()
        {
            path.pop_if_empty().extend(&self.segments);
        }
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        if url.as_str().parse::<http::Uri>().is_err() {
            self.violations.push(Violation::new("url", "must be a valid URI of less than 64 KiB"));
        }
        if !self.violations.is_empty() {
            return Err(self.violations);
        }
        let mut headers = common.clone();
        headers.extend(self.headers);
        Ok(Prepared { method: self.method, url, headers, body: bytes })
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.method).finish_non_exhaustive()
    }
}

pub(super) fn header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    Some((name.parse().ok()?, value.parse().ok()?))
}

/// What every attempt of one call sends, byte for byte.
pub(super) struct Prepared {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Option<Bytes>,
}
