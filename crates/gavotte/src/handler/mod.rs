//! What a handler is given, what it returns, and how generated code registers it.

mod call;
mod input;
mod participant;
mod reply;
mod step;
mod tx;

pub use self::call::{Attempted, Call};
pub(crate) use self::call::{format_key, parse_key};
pub use self::input::{Input, InputError, Reader};
pub(crate) use self::participant::{Code, ExternalFn, Handler, LocalCode};
pub use self::participant::{Participant, Reconcile};
pub use self::reply::Reply;
pub(crate) use self::reply::{Scene, to_record};
pub(crate) use self::step::{Failure, guard};
pub use self::step::{Batch, Never, Step, StepError, Undo, decline, defer, pending, refused, rejected};
pub use self::tx::Tx;
