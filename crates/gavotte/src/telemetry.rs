//! Logs, and the trace context that travels with a saga's records.

use std::collections::HashMap;
use std::io::IsTerminal;

use gavotte_protocol::record::Trace;
use gavotte_protocol::work::Work;
use opentelemetry::Context;
use opentelemetry::baggage::BaggageExt;
use opentelemetry::context::FutureExt;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::EnvFilter;

/// The W3C headers that a record carries.
pub(crate) const TRACE_HEADERS: [&str; 3] = ["traceparent", "tracestate", "baggage"];

/// A longer trace header is dropped; W3C allows baggage this much.
pub(crate) const MAX_TRACE_HEADER_BYTES: usize = 8192;

/// Logs to standard error at the level in `RUST_LOG`, by default `info`. It does nothing if the
/// program has installed a `tracing` subscriber of its own.
pub(crate) fn log_by_default() {
    let filter = EnvFilter::try_from_default_env();
    let filter = filter.unwrap_or_else(|_| EnvFilter::new("info,sqlx::postgres::notice=warn"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    let _already_installed = logs.with_ansi(std::io::stderr().is_terminal()).try_init();
}

/// The caller's trace context: that of its `tracing` span, or else OpenTelemetry's current one.
pub(crate) fn current_trace() -> Option<Trace> {
    to_trace(&Span::current().context()).or_else(|| Context::map_current(to_trace))
}

fn to_trace(context: &Context) -> Option<Trace> {
    if !context.span().span_context().is_valid() && context.baggage().is_empty() {
        return None;
    }
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(context, &mut headers);
    BaggagePropagator::new().inject_context(context, &mut headers);
    let fits = |value: &String| (1..=MAX_TRACE_HEADER_BYTES).contains(&value.len());
    Some(headers.into_iter().filter(|(_, value)| fits(value)).collect())
}

/// The context in W3C trace headers, such as those of an HTTP request. A saga that is started
/// under it (see `opentelemetry::context::FutureExt`) joins that trace. Bad values are ignored.
pub fn trace_context<'a>(headers: impl IntoIterator<Item = (&'a str, &'a str)>) -> Context {
    let headers: HashMap<String, String> = (headers.into_iter())
        .filter(|(name, _)| TRACE_HEADERS.contains(name))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    BaggagePropagator::new().extract_with_context(&context, &headers)
}

/// Runs a handler inside its saga's span and trace.
pub(crate) async fn in_saga<T>(work: &Work, handler: impl Future<Output = T>) -> T {
    let facts = &work.facts;
    let (saga, step) = (facts.contract.name.as_str(), work.step().name.as_str());
    let span = tracing::info_span!("step", saga, id = &*facts.id, step, undo = work.is_undo());
    let Some(trace) = &facts.trace else { return handler.instrument(span).await };
    let parent = trace_context(trace.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    // It fails only if no OpenTelemetry layer is installed; the context then still travels.
    let _no_layer = span.set_parent(parent.clone());
    handler.instrument(span).with_context(parent).await
}
