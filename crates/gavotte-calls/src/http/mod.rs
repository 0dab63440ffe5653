//! HTTP providers: how their endpoints are described, called and judged.

mod body;
mod call;
mod cases;
mod endpoint;
mod provider;
mod reply;
mod request;
mod transport;

pub use body::{Body, Mapper};
pub use call::Exchange;
pub use cases::When;
pub use endpoint::Endpoint;
pub use provider::{Provider, ProviderBuilder, ProviderError};
pub use reply::{Mismatch, Reply};
pub use request::Request;
