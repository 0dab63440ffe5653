//! What is wrong in a file that a user wrote, where, and how to mend it.

use std::fmt;
use std::path::PathBuf;

/// One fault in a contract, schema or settings file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}:{line}: {cause}\n  help: {remedy}", file.display())]
pub struct Diagnostic {
    /// The file at fault.
    pub file: PathBuf,
    /// The line at fault, counted from 1.
    pub line: usize,
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
}

impl Diagnostic {
    /// The line, counted from 1, that holds byte `offset` of `text`.
    pub fn line_at(text: &str, offset: usize) -> usize {
        1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }
}

/// All the faults that one check found. Never empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults: Vec<String> = self.0.iter().map(ToString::to_string).collect();
        f.write_str(&faults.join("\n"))
    }
}

impl std::error::Error for Diagnostics {}
