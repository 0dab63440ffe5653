//! What must hold of a request, a response and the state around a call.

mod invariants;
mod policy;
pub mod refine;
mod violations;

pub use invariants::Invariants;
pub use policy::Policy;
#[cfg(feature = "client")]
pub(crate) use policy::Relation;
pub use violations::{Violation, Violations};
