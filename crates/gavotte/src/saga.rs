//! A saga type, as its build script describes it.

use std::sync::Arc;

use gavotte_protocol::contract::{Contract, MAX_ITEMS, StepId};

use crate::Error;
use crate::avro::{self, AvroError, Event, EventSchema};

/// A type of saga. `gavotte-build` implements it for each contract.
pub trait Saga: Send + Sync + 'static {
    /// The event that starts it.
    type Start: Event;

    /// Its contract, in the stored form.
    #[doc(hidden)]
    const CONTRACT: &'static str;

    /// The schemas of all its events.
    #[doc(hidden)]
    fn schemas() -> Vec<&'static EventSchema>;
}

/// A saga type without its Rust types.
#[derive(Clone)]
pub(crate) struct Definition {
    pub(crate) contract: &'static str,
    pub(crate) schemas: Vec<&'static EventSchema>,
}

impl Definition {
    pub(crate) fn of<S: Saga>() -> Self {
        Self { contract: S::CONTRACT, schemas: S::schemas() }
    }

    pub(crate) fn contract(&self) -> Result<Arc<Contract>, Error> {
        let contract = Contract::from_json(self.contract).map_err(|faults| {
            Error::Wiring(format!(
                "a generated contract cannot be read: {faults}; use the same version of `gavotte` \
                 and `gavotte-build`"
            ))
        });
        contract.map(Arc::new)
    }
}

/// Any event, behind a reference.
#[doc(hidden)]
pub trait AnyEvent: Send + Sync {
    fn name(&self) -> &'static str;
    fn encode(&self) -> Result<Vec<u8>, AvroError>;
    fn items_in(&self, field: &str) -> Option<usize>;
}

impl<E: Event> AnyEvent for E {
    fn name(&self) -> &'static str {
        E::schema().name()
    }

    fn encode(&self) -> Result<Vec<u8>, AvroError> {
        avro::encode(self)
    }

    fn items_in(&self, field: &str) -> Option<usize> {
        self.len_of(field)
    }
}

/// The item counts that `source`'s event announces. `None` is the start event.
pub(crate) fn counts(
    contract: &Contract,
    source: Option<StepId>,
    event: &dyn AnyEvent,
) -> Result<Vec<(StepId, u32)>, Error> {
    let fields = contract.numbered().filter_map(|(step, spec)| {
        spec.for_each.as_ref().filter(|each| each.source == source).map(|each| (step, &each.field))
    });
    fields
        .map(|(step, field)| match event.items_in(field) {
            Some(count) if count <= MAX_ITEMS as usize => Ok((step, count as u32)),
            Some(count) => {
                Err(Error::TooManyItems { field: field.clone(), count, limit: MAX_ITEMS })
            }
            None => Err(Error::Wiring(format!(
                "event `{}` has no array `{field}`, which this saga's contract runs a step over; \
                 keep the field until such sagas have ended",
                event.name()
            ))),
        })
        .collect()
}
