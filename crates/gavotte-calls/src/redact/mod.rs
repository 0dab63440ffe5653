//! Removes secrets from what is captured or logged.
//!
//! Two nets overlap. Values are hidden by the name of their field, and the
//! values that the request carried under such names are hidden wherever else
//! they appear. Neither parses a document, so neither depends on a body being
//! well formed, whole, or of its stated content type.

mod escapes;
mod fields;
mod names;
mod secrets;

use base64::{Engine, prelude::BASE64_STANDARD};
use fields::Field;
use http::{HeaderMap, HeaderName, HeaderValue};
pub(crate) use names::Names;
use secrets::Secrets;

use crate::Content;

const MARK: &str = "[redacted]";
/// A cut can leave the start of a secret, too short to be recognised. This
/// many bytes hold such a start even if all of it is escaped.
const UNSAFE_TAIL: usize = 48;

/// Hides the secrets of one request, in that request and in whatever answers it.
pub(crate) struct Redactor<'a> {
    names: &'a Names,
    secrets: Secrets,
}

impl<'a> Redactor<'a> {
    pub(crate) fn new(names: &'a Names, url: &str, headers: &HeaderMap, body: &[u8]) -> Self {
        let mut redactor = Self { names, secrets: Secrets::default() };
        redactor.learn_fields(url);
        redactor.learn_fields(&to_text(body));
        for (name, value) in headers {
            let text = to_text(value.as_bytes());
            if redactor.is_secret(name, value) {
                redactor.learn_credential(&text);
            } else {
                redactor.learn_fields(&text);
            }
        }
        redactor
    }

    pub(crate) fn text(&self, text: &str) -> String {
        let mut found = fields::find(text, self.names);
        // A document may be escaped inside another, as XML is in a form's field.
        for reading in escapes::readings(text) {
            let inner = fields::find(&reading.text(), self.names).into_iter();
            let origin = |at: usize| reading.origins[at];
            found.extend(inner.map(|f| Field::plain(origin(f.value.start)..origin(f.value.end))));
        }
        self.hide(text, found)
    }

    /// For our own prose, where a word such as "token:" starts no field.
    pub(crate) fn known_secrets(&self, text: &str) -> String {
        self.hide(&to_text(text.as_bytes()), Vec::new())
    }

    fn hide(&self, text: &str, fields: Vec<Field>) -> String {
        let mut hidden = vec![false; text.len()];
        let mut needs_quotes = vec![false; text.len()];
        for field in fields.into_iter().filter(|field| !field.value.is_empty()) {
            needs_quotes[field.value.start] |= field.needs_quotes;
            hidden[field.value].fill(true);
        }
        self.secrets.hide(text, &mut hidden);

        let mut redacted = String::new();
        let mut hiding = false;
        for (at, character) in text.char_indices() {
            let hide = hidden[at..at + character.len_utf8()].contains(&true);
            match (hide, hiding) {
                (false, _) => redacted.push(character),
                (true, false) if needs_quotes[at] => redacted.extend(["\"", MARK, "\""]),
                (true, false) => redacted.push_str(MARK),
                (true, true) => {}
            }
            hiding = hide;
        }
        redacted
    }

    /// Redacts headers and as much of a body as could fit a capture of `limit` bytes.
    pub(crate) fn content(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        cut: bool,
        limit: usize,
    ) -> Content {
        let window = body.len().min(limit.saturating_mul(2));
        let cut = cut || window < body.len();
        let mut body = self.text(&to_text(&body[..window]));
        if cut {
            body.truncate(body.floor_char_boundary(body.len().saturating_sub(UNSAFE_TAIL)));
        }
        let headers = headers.iter().map(|(name, value)| {
            let secret = self.is_secret(name, value);
            let value = if secret { MARK.into() } else { self.text(&to_text(value.as_bytes())) };
            (self.text(name.as_str()), value)
        });
        Content { headers: headers.collect(), body, cut }
    }

    fn is_secret(&self, name: &HeaderName, value: &HeaderValue) -> bool {
        value.is_sensitive() || self.names.is_secret(name.as_str())
    }

    fn learn_fields(&mut self, text: &str) {
        for text in escapes::readings(text).map(|reading| reading.text()).chain([text.into()]) {
            for leaf in fields::find(&text, self.names).iter().flat_map(|field| field.leaves(&text))
            {
                self.secrets.learn(leaf);
            }
        }
    }

    /// Learns the parts of a header that a provider might echo alone.
    fn learn_credential(&mut self, header: &str) {
        let (scheme, credential) = match header.split_once(' ') {
            Some((scheme, rest)) if is_scheme(scheme) => (scheme, rest.trim()),
            _ => ("", header),
        };
        self.secrets.learn(credential);
        // Cookies and signed requests are lists of `name=value`.
        for (_, value) in credential.split([';', ',']).filter_map(|part| part.split_once('=')) {
            self.secrets.learn(value.trim_matches(['"', ' ', '=']));
        }
        if scheme.eq_ignore_ascii_case("basic")
            && let Ok(pair) = BASE64_STANDARD.decode(credential)
            && let Some((user, password)) = to_text(&pair).split_once(':')
        {
            // Some providers take their key as the user, with a dummy password.
            if user.len() > password.len() {
                self.secrets.learn(user);
            }
            self.secrets.learn(password);
        }
    }
}

fn is_scheme(word: &str) -> bool {
    ["basic", "bearer", "token"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
}

/// NUL goes before the search, not after, so that it cannot disguise a name.
fn to_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "")
}
