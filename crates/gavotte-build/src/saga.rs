//! Contracts, and the checks that need their schemas or each other.

use std::path::PathBuf;

use gavotte_protocol::contract::{Contract, Sources, StepId};
use gavotte_protocol::{Diagnostic, Diagnostics};
use proc_macro2::Ident;

use crate::folder::{self, CONTRACT};
use crate::names::snake;
use crate::types::{Record, Types};

pub(crate) struct LoadedSaga {
    pub(crate) folder: PathBuf,
    pub(crate) contract: Contract,
    pub(crate) sources: Sources,
}

pub(crate) fn parse_all(folders: &[PathBuf]) -> Result<Vec<LoadedSaga>, Diagnostics> {
    let (mut sagas, mut faults) = (Vec::<LoadedSaga>::new(), Vec::new());
    for folder in folders {
        let file = folder.join(CONTRACT);
        let text = folder::read(&file)?;
        let saga = match Contract::parse_with_sources(&file, &text) {
            Ok((contract, sources)) => LoadedSaga { folder: folder.clone(), contract, sources },
            Err(more) => {
                faults.extend(more.0);
                continue;
            }
        };
        // The top-level keys come before any table, so the first `name` is the saga's.
        let line = 1 + text.lines().position(|it| it.trim_start().starts_with("name")).unwrap_or(0);
        let name = &saga.contract.name;
        if let Some(other) = sagas.iter().find(|other| other.module() == saga.module()) {
            let cause =
                format!("the saga `{name}` has the name of {}", other.sources.file.display());
            faults.push(saga.fault(line, cause, "rename one".into()));
        } else if saga.module() == "types" {
            let cause = format!("`{name}` is the module of the generated types");
            faults.push(saga.fault(line, cause, "rename the saga".into()));
        }
        sagas.push(saga);
    }
    if faults.is_empty() { Ok(sagas) } else { Err(Diagnostics(faults)) }
}

impl LoadedSaga {
    /// The name of its generated module.
    pub(crate) fn module(&self) -> Ident {
        snake(&self.contract.name)
    }

    /// Where the contract and its schemas disagree.
    pub(crate) fn faults(&self, types: &Types) -> Vec<Diagnostic> {
        let unresolved = self.sources.events.iter().filter_map(|event| {
            let why = types.resolve(&self.folder, &event.name).err()?;
            Some(self.fault(event.line, why.cause, why.remedy))
        });
        let not_arrays =
            self.contract.steps.iter().zip(&self.sources.steps).filter_map(|(step, source)| {
                let for_each = step.for_each.as_ref()?;
                let event = for_each
                    .source
                    .map_or(&self.contract.starts, |id| &self.contract.step(id).done);
                let record = types.resolve(&self.folder, event).ok()?;
                let arrays: Vec<_> = record.arrays.keys().map(String::as_str).collect();
                let remedy = match &arrays[..] {
                    _ if arrays.contains(&for_each.field.as_str()) => return None,
                    [] => "give the event a field whose type is an array, and not a union".into(),
                    _ => format!("use `{}`", arrays.join("` or `")),
                };
                let cause =
                    format!("`{}` has no array field `{}`", record.short_name(), for_each.field);
                Some(self.fault(source.for_each_line.unwrap_or(source.line), cause, remedy))
            });
        unresolved.chain(not_arrays).chain(crate::service::clashes(self)).collect()
    }

    /// An event that the contract names. Call it only once [`Self::faults`] has found none.
    pub(crate) fn event<'t>(&self, types: &'t Types, name: &str) -> &'t Record {
        types.resolve(&self.folder, name).expect("the contract's events were checked")
    }

    /// A step's `done` event, or for `None` the start event.
    pub(crate) fn event_of<'t>(&self, types: &'t Types, step: Option<StepId>) -> &'t Record {
        self.event(types, step.map_or(&self.contract.starts, |id| &self.contract.step(id).done))
    }

    pub(crate) fn fault(&self, line: usize, cause: String, remedy: String) -> Diagnostic {
        Diagnostic { file: self.sources.file.clone(), line, cause, remedy }
    }
}
