//! Which field, header and parameter names hold secrets.

use super::escapes;

/// Secret wherever they stand in a name, whatever its case and punctuation.
const PARTS: &[&str] = &[
    "accesskey",
    "accountnumber",
    "apikey",
    "authentication",
    "authorization",
    "cardnumber",
    "cookie",
    "credential",
    "creditcard",
    "passcode",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "securitycode",
    "sessionid",
    "signature",
    "token",
];

/// Secret only as a whole word: `pin` is in `shipping`, and `pan` in `company`.
const WORDS: &[&str] = &[
    "auth", "cvc", "cvv", "iban", "jwt", "key", "otp", "pan", "pass", "pin", "pwd", "session",
    "sig", "ssn",
];

/// The well-known secret names, and those that the user marked.
#[derive(Debug, Clone, Default)]
pub(crate) struct Names {
    /// In lower case, letters and digits only.
    marked: Vec<String>,
}

impl Names {
    pub(crate) fn mark(&mut self, name: &str) {
        self.marked.push(words(name).concat());
    }

    pub(super) fn is_secret(&self, name: &str) -> bool {
        self.matches(name) || escapes::readings(name).any(|name| self.matches(&name.text()))
    }

    fn matches(&self, name: &str) -> bool {
        let words = words(name);
        let joined = words.concat();
        // An idempotency key is what an operator needs to find the call at the provider.
        let well_known = !joined.ends_with("idempotencykey")
            && (joined == "card"
                || PARTS.iter().any(|part| joined.contains(part))
                || words
                    .iter()
                    .any(|word| WORDS.contains(&word.trim_end_matches(char::is_numeric))));
        well_known || self.marked.iter().any(|marked| spells(&words, marked))
    }
}

/// Whether neighbouring `words` spell `name`, as those of `to[tax_id]` spell `taxid`.
fn spells(words: &[String], name: &str) -> bool {
    (0..words.len()).any(|first| {
        let rests = words[first..].iter().scan(name, |rest, word| {
            *rest = rest.strip_prefix(word.as_str())?;
            Some(*rest)
        });
        rests.last() == Some("")
    })
}

/// Splits at punctuation and at the capitals of `camelCase` and `APIKey`, into lower case.
fn words(name: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in name.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()) {
        let mut start = 0;
        let mut previous = ' ';
        for (at, character) in part.char_indices() {
            let before_lower = part[at..].chars().nth(1).is_some_and(char::is_lowercase);
            if at > 0 && character.is_uppercase() && (!previous.is_uppercase() || before_lower) {
                words.push(part[start..at].to_lowercase());
                start = at;
            }
            previous = character;
        }
        words.push(part[start..].to_lowercase());
    }
    words
}
