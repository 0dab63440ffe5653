//! What is wrong with the settings, and where it was said.

use std::fmt;
use std::path::PathBuf;

/// Every fault found in the settings, each with its file and line or its variable, and a remedy.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct ConfigError(Vec<String>);

// A `main` that returns this error prints it through `Debug`.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Where a setting was stated.
#[derive(Clone)]
pub(super) enum Origin {
    Line(PathBuf, usize),
    File(PathBuf),
    Variable(String),
    /// Set in code, or not at all.
    Code,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(file, line) => write!(f, "{}:{line}", file.display()),
            Self::File(file) => write!(f, "{}", file.display()),
            Self::Variable(name) => f.write_str(name),
            Self::Code => f.write_str("settings"),
        }
    }
}

#[derive(Default)]
pub(super) struct Faults(Vec<String>);

impl Faults {
    pub(super) fn add(&mut self, origin: &Origin, cause: &str, remedy: &str) {
        self.0.push(format!("{origin}: {cause}\n  help: {remedy}"));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn into_result(self) -> Result<(), ConfigError> {
        if self.is_empty() { Ok(()) } else { Err(ConfigError(self.0)) }
    }
}
