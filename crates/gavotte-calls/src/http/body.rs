//! Request bodies, and mappers that make them from domain values.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use serde::Serialize;

use crate::Violation;

/// A request's body. If its value cannot be written, the call is `Rejected`.
#[derive(Clone)]
pub struct Body {
    pub(super) content_type: &'static str,
    pub(super) bytes: Result<Bytes, Violation>,
}

impl Body {
    /// `value` as JSON.
    pub fn json(value: &impl Serialize) -> Self {
        Self::written("application/json", serde_json::to_string(value))
    }

    /// `value` as XML under the element `root`. Fields renamed to `@name` are attributes.
    pub fn xml(root: &str, value: &impl Serialize) -> Self {
        // quick-xml writes these as they are, though no XML 1.0 parser accepts them.
        let is_illegal = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f');
        let xml = match quick_xml::se::to_string_with_root(root, value) {
            Ok(xml) if xml.contains(is_illegal) => Err("it holds a control character".into()),
            written => written.map_err(|error| error.to_string()),
        };
        Self::written("application/xml", xml)
    }

    /// `value` as an HTML form.
    pub fn form(value: &impl Serialize) -> Self {
        Self::written("application/x-www-form-urlencoded", serde_urlencoded::to_string(value))
    }

    /// Bytes in any other format.
    pub fn raw(content_type: &'static str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { content_type, bytes: Ok(bytes.into().into()) }
    }

    /// What would be sent, for testing a mapper.
    pub fn bytes(&self) -> Result<&[u8], &Violation> {
        self.bytes.as_deref()
    }

    fn written(content_type: &'static str, text: Result<String, impl fmt::Display>) -> Self {
        let violation =
            |e| Violation::new("body", format!("cannot be written as {content_type}: {e}"));
        Self { content_type, bytes: text.map(Bytes::from).map_err(violation) }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("content_type", &self.content_type).finish_non_exhaustive()
    }
}

/// Turns a domain value into a provider's request body.
///
/// Each body starts as a copy of the provider's `defaults`, which `fill` then changes.
pub struct Mapper<In>(Arc<dyn Fn(&In) -> Body + Send + Sync>);

impl<In> Mapper<In> {
    /// Maps to JSON.
    pub fn json<Wire: Serialize + Clone + Send + Sync + 'static>(
        defaults: Wire,
        fill: impl Fn(&In, &mut Wire) + Send + Sync + 'static,
    ) -> Self {
        Self::new(defaults, fill, |wire| Body::json(wire))
    }

    /// Maps to XML under the element `root`.
    pub fn xml<Wire: Serialize + Clone + Send + Sync + 'static>(
        root: &'static str,
        defaults: Wire,
        fill: impl Fn(&In, &mut Wire) + Send + Sync + 'static,
    ) -> Self {
        Self::new(defaults, fill, move |wire| Body::xml(root, wire))
    }

    /// The body for `value`.
    pub fn map(&self, value: &In) -> Body {
        (self.0)(value)
    }

    fn new<Wire: Clone + Send + Sync + 'static>(
        defaults: Wire,
        fill: impl Fn(&In, &mut Wire) + Send + Sync + 'static,
        write: impl Fn(&Wire) -> Body + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |value| {
            let mut wire = defaults.clone();
            fill(value, &mut wire);
            write(&wire)
        }))
    }
}

impl<In> Clone for Mapper<In> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<In> fmt::Debug for Mapper<In> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mapper").finish_non_exhaustive()
    }
}
