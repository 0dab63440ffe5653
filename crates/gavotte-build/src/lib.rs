//! Turns Gavotte's contracts and Avro schemas into Rust.
//!
//! Call [`compile`] from `build.rs`, and include the result with `gavotte::include_sagas!()`:
//!
//! ```no_run
//! fn main() -> Result<(), gavotte_build::Error> {
//!     gavotte_build::compile("schemas")
//! }
//! ```

mod describe;
mod folder;
mod handler;
mod items;
mod names;
mod output;
mod release;
mod saga;
mod service;
mod shape;
#[doc(hidden)]
pub mod stubs;
mod types;

use std::fmt;
use std::path::{Path, PathBuf};

use gavotte_protocol::contract::Contract;
pub use gavotte_protocol::{Diagnostic, Diagnostics};

#[doc(hidden)]
pub use describe::{Described, describe};
use folder::Folder;
#[doc(hidden)]
pub use release::{Comparison, Release, Role};
use saga::LoadedSaga;
use types::Types;

/// Why nothing was generated.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A contract or schema is at fault.
    #[error(transparent)]
    Invalid(#[from] Diagnostics),
    /// [`Options::batch`] names no handler that can be batched.
    #[error(
        "saga `{saga}` has no handler `{handler}` that can be batched; \
         name a local step that is not `for_each`, or its undo"
    )]
    NotBatchable {
        /// The saga asked for.
        saga: String,
        /// The handler asked for.
        handler: String,
    },
    /// [`Options::compile_shared`] names no contract crate among the dependencies.
    #[error(
        "no dependency shares contracts as `{0}`; list the crate under [dependencies], give \
         the value of `links` in its Cargo.toml, and have its build script print `gavotte_root`"
    )]
    NotShared(String),
    /// Cargo did not say where to write.
    #[error("OUT_DIR is not set; call `gavotte_build::compile` from a build script")]
    NoOutDir,
    /// The generated file could not be written.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, #[source] std::io::Error),
    /// The generator made a mistake.
    #[error("the generated code does not parse ({0}); please report this with your schemas")]
    Generator(String),
}

/// Both `?` in `main` and `unwrap` print `Debug`, so it is the readable form too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Generates the code for every saga and schema under `root`, and has cargo do so again whenever a
/// file there is edited, added or removed.
pub fn compile(root: impl AsRef<Path>) -> Result<(), Error> {
    configure().compile(root)
}

/// Begins a [`compile`] with options.
pub fn configure() -> Options {
    Options::default()
}

/// What to generate besides the usual.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Options {
    /// Pairs of a saga and a handler.
    batched: Vec<(String, String)>,
}

impl Options {
    /// Asks for a signature that takes many sagas at once, for the local step or undo `handler`.
    ///
    /// Its service then gets a second trait, such as `StockBatch`, with that signature in place of
    /// the usual one, and a function such as `stock_batch` to serve it.
    pub fn batch(mut self, saga: &str, handler: &str) -> Self {
        self.batched.push((saga.to_owned(), handler.to_owned()));
        self
    }

    /// Like [`compile`].
    pub fn compile(self, root: impl AsRef<Path>) -> Result<(), Error> {
        self.generate(root.as_ref(), "gavotte_sagas.rs")
    }

    /// Like [`compile`], for the contracts of a dependency that has this `links` name, and whose
    /// build script prints `cargo:gavotte_root=FOLDER`. `gavotte::include_sagas!("LINKS")` includes
    /// the result.
    pub fn compile_shared(self, links: &str) -> Result<(), Error> {
        let variable = format!("DEP_{}_GAVOTTE_ROOT", links.to_uppercase().replace('-', "_"));
        let root = std::env::var_os(variable).ok_or_else(|| Error::NotShared(links.to_owned()))?;
        self.generate(Path::new(&root), &format!("gavotte_sagas_{links}.rs"))
    }

    fn generate(self, root: &Path, file: &str) -> Result<(), Error> {
        let out_dir = std::env::var_os("OUT_DIR").ok_or(Error::NoOutDir)?;
        println!("cargo:rerun-if-changed={}", root.display());
        let (sagas, types) = load(Folder::root(root, None).map_err(Diagnostics::from)?)?;
        self.check(&sagas)?;
        let file = Path::new(&out_dir).join(file);
        std::fs::write(&file, output::render(&sagas, &types, &self)?)
            .map_err(|error| Error::Write(file, error))
    }

    fn is_batched(&self, saga: &LoadedSaga, handler: &handler::Handler<'_>) -> bool {
        self.batched
            .iter()
            .any(|(of, name)| (of.as_str(), name.as_str()) == (&saga.contract.name, handler.name))
    }

    fn check(&self, sagas: &[LoadedSaga]) -> Result<(), Error> {
        for (saga, name) in &self.batched {
            let handlers =
                sagas.iter().filter(|it| it.contract.name == *saga).flat_map(handler::all);
            if !handlers.into_iter().any(|handler| handler.name == name && handler.can_batch()) {
                return Err(Error::NotBatchable { saga: saga.clone(), handler: name.clone() });
            }
        }
        Ok(())
    }
}

/// Checks contracts and their schemas, as [`Release::load`] does, and gives the contracts.
pub fn check(path: impl AsRef<Path>) -> Result<Vec<Contract>, Diagnostics> {
    Ok(Release::load(path)?.contracts().cloned().collect())
}

fn load(folder: Folder) -> Result<(Vec<LoadedSaga>, Types), Diagnostics> {
    let sagas = saga::parse_all(&folder.sagas)?;
    let types = Types::load(folder)?;
    let faults: Vec<_> = sagas.iter().flat_map(|saga| saga.faults(&types)).collect();
    if faults.is_empty() { Ok((sagas, types)) } else { Err(Diagnostics(faults)) }
}
