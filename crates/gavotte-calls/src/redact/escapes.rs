//! Reads text through the escapes of JSON, URLs, forms and XML.
//!
//! A parser would refuse malformed text and forget positions; redaction needs
//! to read on, and to know where each byte came from.

/// A text with one kind of escape undone.
pub(super) struct Reading {
    pub(super) bytes: Vec<u8>,
    /// Where each byte's source begins in the text, and lastly the text's length.
    pub(super) origins: Vec<usize>,
}

impl Reading {
    /// The bytes as text of the same length, so that `origins` still applies.
    pub(super) fn text(&self) -> String {
        let chunks = self.bytes.utf8_chunks();
        chunks.map(|chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len())).collect()
    }
}

/// Undoes the escape that a text starts with: its bytes, and the length of its source.
type Unescape = fn(&str) -> Option<(Vec<u8>, usize)>;

/// One reading for each kind of escape that `text` may hold.
pub(super) fn readings(text: &str) -> impl Iterator<Item = Reading> {
    let kinds: [(&[char], Unescape); 4] =
        [(&['\\'], json), (&['%'], percent), (&['+'], form), (&['&'], xml)];
    let present = kinds.into_iter().filter(|(signs, _)| text.contains(*signs));
    present.map(|(_, unescape)| read(text, unescape))
}

fn read(text: &str, unescape: Unescape) -> Reading {
    let (mut bytes, mut origins) = (Vec::new(), Vec::new());
    let mut at = 0;
    while at < text.len() {
        let length = if let Some((plain, length)) = text.get(at..).and_then(unescape) {
            bytes.extend(plain);
            length
        } else {
            bytes.push(text.as_bytes()[at]);
            1
        };
        origins.resize(bytes.len(), at);
        at += length;
    }
    origins.push(text.len());
    Reading { bytes, origins }
}

fn json(text: &str) -> Option<(Vec<u8>, usize)> {
    text.strip_prefix('\\')?;
    // `\n`, `\u00e9`, or a surrogate pair.
    [2, 6, 12].into_iter().find_map(|length| {
        let plain: String = serde_json::from_str(&format!("\"{}\"", text.get(..length)?)).ok()?;
        Some((plain.into_bytes(), length))
    })
}

fn percent(text: &str) -> Option<(Vec<u8>, usize)> {
    let byte = u8::from_str_radix(text.strip_prefix('%')?.get(..2)?, 16).ok()?;
    Some((vec![byte], 3))
}

fn form(text: &str) -> Option<(Vec<u8>, usize)> {
    if text.starts_with('+') { Some((vec![b' '], 1)) } else { percent(text) }
}

fn xml(text: &str) -> Option<(Vec<u8>, usize)> {
    let length = text.strip_prefix('&')?.bytes().take(10).position(|byte| byte == b';')? + 2;
    Some((quick_xml::escape::unescape(&text[..length]).ok()?.as_bytes().to_vec(), length))
}
