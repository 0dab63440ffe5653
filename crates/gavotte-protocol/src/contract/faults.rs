//! Collects the faults of one contract, so that a user sees them all in one run.

use std::path::Path;

use crate::{Diagnostic, Diagnostics};

/// Bounds the output, and the search for suggestions, on a file that is all faults.
const MAX_FAULTS: usize = 100;

/// A line, counted from 1. `None` marks a stand-in for a value that was already refused: faults
/// found in it are echoes, and are dropped.
pub(super) type Line = Option<usize>;

pub(super) struct Faults<'a> {
    file: &'a Path,
    found: Vec<Diagnostic>,
}

impl<'a> Faults<'a> {
    pub(super) fn new(file: &'a Path) -> Self {
        Self { file, found: Vec::new() }
    }

    pub(super) fn add(&mut self, line: Line, cause: impl Into<String>, remedy: impl Into<String>) {
        if let Some(line) = line.filter(|_| !self.is_full()) {
            let file = self.file.to_owned();
            self.found.push(Diagnostic { file, line, cause: cause.into(), remedy: remedy.into() });
        }
    }

    /// Adds a fault whose remedy is one of the `known` words.
    pub(super) fn add_unknown(&mut self, line: Line, cause: String, word: &str, known: &[&str]) {
        if !self.is_full() {
            self.add(line, cause, Diagnostic::suggest(word, known));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    fn is_full(&self) -> bool {
        self.found.len() >= MAX_FAULTS
    }

    /// The faults in the order of the file.
    pub(super) fn finish(mut self) -> Diagnostics {
        self.found.sort_by_key(|fault| fault.line);
        Diagnostics(self.found)
    }

    /// Ends the check with a fault of the file as a whole.
    pub(super) fn stop(mut self, cause: impl Into<String>, remedy: &str) -> Diagnostics {
        self.add(Some(1), cause, remedy);
        self.finish()
    }
}
