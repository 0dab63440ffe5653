//! Finds known secrets in text, also when they are escaped or only partly there.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};

use super::escapes;

/// Any run of this many bytes of a secret is hidden. Matching runs, not whole
/// secrets, catches a shortened echo and is linear for any number of secrets.
const RUN: usize = 8;
/// Shorter values would match everywhere.
const SHORTEST: usize = 3;

#[derive(Default)]
pub(super) struct Secrets {
    /// Runs are padded with NUL, which the searched text never holds.
    runs: HashSet<[u8; RUN]>,
    lengths: Vec<usize>,
}

impl Secrets {
    /// Learns a value as it stands in the request, escapes and all.
    pub(super) fn learn(&mut self, value: &str) {
        if value.len() < SHORTEST {
            return;
        }
        let readings = escapes::readings(value).map(|reading| reading.bytes);
        for secret in readings.chain([value.into()]).filter(|secret| secret.len() >= SHORTEST) {
            self.add(&secret);
            self.add(BASE64_STANDARD_NO_PAD.encode(&secret).as_bytes());
        }
    }

    fn add(&mut self, secret: &[u8]) {
        let length = secret.len().min(RUN);
        self.runs.extend(secret.windows(length).map(padded));
        if !self.lengths.contains(&length) {
            self.lengths.push(length);
        }
    }

    /// Sets `hidden` for each byte of `text` that is part of a secret.
    pub(super) fn hide(&self, text: &str, hidden: &mut [bool]) {
        self.find(text.as_bytes(), |start, end| hidden[start..end].fill(true));
        for escapes::Reading { bytes, origins } in escapes::readings(text) {
            self.find(&bytes, |start, end| hidden[origins[start]..origins[end]].fill(true));
        }
    }

    fn find(&self, bytes: &[u8], mut found: impl FnMut(usize, usize)) {
        for &length in &self.lengths {
            for (start, run) in bytes.windows(length).enumerate() {
                if self.runs.contains(&padded(run)) {
                    found(start, start + length);
                }
            }
        }
    }
}

fn padded(run: &[u8]) -> [u8; RUN] {
    let mut padded = [0; RUN];
    padded[..run.len()].copy_from_slice(run);
    padded
}
