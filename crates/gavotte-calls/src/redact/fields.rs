//! Finds the values of secret fields in JSON, XML, forms, URLs and plain text.
//!
//! One pass looks for `name:`, `name=`, `<name` and `://user@`. A value that
//! never ends runs to the end of the text, so a cut or malformed body loses
//! too much rather than too little. Positions are always next to ASCII
//! punctuation, and so on character boundaries.

use std::ops::Range;

use super::Names;

/// How far back from its separator a name is read.
const LONGEST_NAME: usize = 128;

pub(super) struct Field {
    pub(super) value: Range<usize>,
    /// The value is JSON but not a string, so its replacement must be quoted.
    pub(super) needs_quotes: bool,
    /// The value is an object, array or element, with fields of its own.
    nested: bool,
}

impl Field {
    pub(super) fn plain(value: Range<usize>) -> Self {
        Self { value, needs_quotes: false, nested: false }
    }

    /// The value, or the values inside it without their names.
    pub(super) fn leaves<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let value = &text[self.value.clone()];
        if !self.nested {
            return vec![value.trim()];
        }
        let mut leaves = Vec::new();
        let mut at = 0;
        for piece in value.split(['"', '\'', '<', '>', '{', '}', '[', ']', ',']) {
            let is_name =
                value[..at].ends_with('<') || value[at + piece.len()..].starts_with("\":");
            let leaf = piece.trim_start_matches(':').trim();
            if !is_name && !is_literal(leaf) && leaf != "CDATA" {
                leaves.push(leaf);
            }
            at += piece.len() + 1;
        }
        leaves
    }
}

pub(super) fn find(text: &str, names: &Names) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut at = 0;
    while let Some(found) = text[at..].find([':', '=', '<']).map(|offset| at + offset) {
        let field = if text[found..].starts_with('<') {
            element(text, found, names)
        } else {
            userinfo(text, found).or_else(|| pair(text, found, names))
        };
        // In `key=1 pin="2"` the first value swallows the second name, so resume at its `=`.
        let value_end = field.as_ref().map_or(0, |field| field.value.end);
        let tail = text[found.min(value_end)..value_end].trim_end().strip_suffix([':', '=']);
        at = tail.map_or(value_end, |tail| found + tail.len()).max(found + 1);
        fields.extend(field);
    }
    fields
}

fn is_literal(value: &str) -> bool {
    matches!(value, "null" | "true" | "false")
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || "_-.%+[]".contains(c)
}

/// The first position from `start` whose character `ends`, or the end of the text.
fn until(text: &str, start: usize, ends: impl Fn(char) -> bool) -> usize {
    text[start..].find(ends).map_or(text.len(), |offset| start + offset)
}

/// The `user:password` of a URL whose scheme ends at `colon`.
fn userinfo(text: &str, colon: usize) -> Option<Field> {
    let slashes = ["://", r":\/\/"].into_iter().find(|s| text[colon..].starts_with(s))?;
    let start = colon + slashes.len();
    let end = until(text, start, |c| c.is_whitespace() || "/?#\"<".contains(c));
    Some(Field::plain(start..start + text[start..end].rfind('@')?))
}

/// The value after `separator`, if the name before it is secret.
fn pair(text: &str, separator: usize, names: &Names) -> Option<Field> {
    let from = text.ceil_char_boundary(separator.saturating_sub(LONGEST_NAME));
    let before = text[from..separator].trim_end();
    let quote = before.chars().next_back().filter(|c| "\"'".contains(*c));
    let name = match quote {
        Some(quote) => before[..before.len() - 1].rsplit(quote).next()?,
        None => before.rsplit(|c| !is_name_char(c)).next()?,
    };
    let is_xml_prefix = quote.is_none()
        && before[..before.len() - name.len()].ends_with(['<', '/'])
        && text[separator..].starts_with(':');
    if is_xml_prefix || !names.is_secret(name) {
        return None;
    }

    let start = until(text, separator + 1, |c| !c.is_whitespace());
    // JSON inside a JSON string has a backslash before each of its quotes.
    let opening = until(text, start, |c| c != '\\');
    let needs_quotes = quote == Some('"') && !name.ends_with('\\');
    let end = match text[opening..].chars().next() {
        Some('"' | '\'') => {
            return Some(Field::plain(opening + 1..string_end(text, opening, opening - start)));
        }
        Some('{' | '[') if quote.is_some() || text[separator..].starts_with(':') => {
            return Some(Field {
                value: start..brackets_end(text, opening),
                needs_quotes,
                nested: true,
            });
        }
        _ if quote.is_some() => until(text, start, |c| ",}]\r\n".contains(c)),
        _ if text[separator..].starts_with('=') => until(text, start, |c| "&\"<\r\n".contains(c)),
        _ => until(text, start, |c| "\"<\r\n".contains(c)),
    };
    let is_empty = is_literal(text[start..end].trim_end());
    (!is_empty).then_some(Field { value: start..end, needs_quotes, nested: false })
}

/// Where the string ends whose opening quote, after `escapes` backslashes, is at `opening`.
fn string_end(text: &str, opening: usize, escapes: usize) -> usize {
    let bytes = text.as_bytes();
    let mut backslashes = 0;
    for (at, &byte) in bytes.iter().enumerate().skip(opening + 1) {
        // Each level of nesting doubles the backslashes that belong to the content.
        if byte == bytes[opening] && backslashes % (2 * escapes + 2) == escapes {
            // A quote in the midst of a word is one that the writer failed to escape.
            if !bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric) {
                return at - escapes;
            }
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
    }
    text.len()
}

/// Just past the bracket that closes the one at `opening`.
fn brackets_end(text: &str, opening: usize) -> usize {
    let (mut at, mut depth, mut backslashes) = (opening, 0_usize, 0);
    while let Some(&byte) = text.as_bytes().get(at) {
        match byte {
            b'"' | b'\'' => at = string_end(text, at, backslashes) + backslashes,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
        at += 1;
    }
    text.len()
}

/// The content of the element that opens at `opening`, if its name is secret.
/// With attributes, which may hold the secret, it is everything after the name.
fn element(text: &str, opening: usize, names: &Names) -> Option<Field> {
    let name_end = until(text, opening + 1, |c| c != ':' && !is_name_char(c));
    let name = &text[opening + 1..name_end];
    if name.len() > LONGEST_NAME || !names.is_secret(name.rsplit(':').next()?) {
        return None;
    }
    let mut depth = 0_usize;
    let mut at = opening;
    let end = loop {
        let rest = &text[at..];
        let names_it = |sign: &str| {
            let after = rest.strip_prefix(sign).and_then(|rest| rest.strip_prefix(name));
            after.is_some_and(|after| !after.starts_with(is_name_char))
        };
        let past = |end: &str| rest.find(end).map_or(text.len(), |offset| at + offset + end.len());
        if rest.starts_with("<![CDATA[") {
            at = past("]]>");
        } else if rest.starts_with("<!--") {
            at = past("-->");
        } else if names_it("<") {
            at = tag_end(text, at);
            match (text[..at].ends_with("/>"), depth) {
                (true, 0) => break at - 2,
                (true, _) => {}
                (false, _) => depth += 1,
            }
        } else if rest.is_empty() || (names_it("</") && depth <= 1) {
            break at;
        } else {
            depth -= usize::from(names_it("</"));
            at += 1;
        }
        at = until(text, at, |c| c == '<');
    };
    let start = (name_end + 1).min(end);
    let value = text.ceil_char_boundary(start)..end;
    let nested = text[value.clone()].contains(['<', '>']) || text[end..].starts_with("/>");
    Some(Field { value, needs_quotes: false, nested })
}

/// Just past the `>` of the tag at `opening`, which is not one inside an attribute's value.
fn tag_end(text: &str, opening: usize) -> usize {
    let mut quote = None;
    for (offset, character) in text[opening..].char_indices() {
        match (quote, character) {
            (None, '>') => return opening + offset + 1,
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
    }
    text.len()
}
