//! [`Resilience`] as tower middleware.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use tower::{Layer, Service, ServiceExt};

use super::{Repeat, Resilience};
use crate::Outcome;

/// A tower service behind a [`Resilience`]. Failures are outcomes, so neither has errors.
#[derive(Debug, Clone)]
pub struct Resilient<S> {
    inner: S,
    resilience: Resilience,
    repeat: Repeat,
}

impl<S> Resilient<S> {
    /// Declares the service safe to call again after an unknown result.
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self { repeat: Repeat::Idempotent, ..self }
    }
}

impl<S> Layer<S> for Resilience {
    type Service = Resilient<S>;

    fn layer(&self, inner: S) -> Resilient<S> {
        Resilient { inner, resilience: self.clone(), repeat: Repeat::Unsafe }
    }
}

impl<S, In, T, D> Service<In> for Resilient<S>
where
    S: Service<In, Response = Outcome<T, D>, Error = Infallible> + Clone + Send + 'static,
    S::Future: Send,
    In: Clone + Send + 'static,
    T: Send + 'static,
    D: Send + 'static,
{
    type Response = Outcome<T, D>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Outcome<T, D>, Infallible>>;

    /// Always ready: each attempt waits for its own clone of the inner service, within its time limit.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, input: In) -> Self::Future {
        let Self { inner, resilience, repeat } = self.clone();
        let attempt =
            move || inner.clone().oneshot(input.clone()).map(|Ok(outcome)| outcome).boxed();
        Box::pin(async move { Ok(resilience.run_limited(repeat, attempt).await) })
    }
}
