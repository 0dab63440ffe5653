//! Calling an endpoint: check, send, judge, redact, report.
//!
//! Every text about a failure passes the redactor here before it leaves.

use std::{
    convert::Infallible,
    task::{Context, Poll},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use futures_util::future::BoxFuture;
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram},
};
use tokio::time::Instant;
use tracing::Instrument;

use super::{Endpoint, Reply, request::Prepared, transport::Failure};
use crate::{
    Capture, CapturedRequest, CapturedResponse, Outcome, Violations, metrics, redact::Redactor,
};

/// A reason can name paths from the response, so its length is the provider's to choose.
const LONGEST_REASON: usize = 1024;

/// One attempt, as [`ProviderBuilder::observe`](crate::ProviderBuilder::observe) sees it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Exchange<'a> {
    /// The endpoint's name.
    pub endpoint: &'static str,
    /// The case that matched, or `unexpected`, `rate_limited`, `no_reply` or `not_sent`.
    pub case: &'static str,
    /// The attempt's [`Outcome::kind`].
    pub outcome: &'static str,
    /// The HTTP status, if one came.
    pub status: Option<u16>,
    /// How long it took.
    pub elapsed: Duration,
    /// The redacted exchange, if the outcome is unknown.
    pub capture: Option<&'a Capture>,
}

pub(super) struct Instruments {
    calls: Counter<u64>,
    exchanges: Histogram<f64>,
}

impl Instruments {
    pub(super) fn new() -> Self {
        let meter = metrics::meter();
        let seconds = vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];
        Self {
            calls: meter.u64_counter("gavotte_calls").with_description("Calls by outcome").build(),
            exchanges: meter
                .f64_histogram("gavotte_exchange_duration")
                .with_description("Attempts by the case that they matched")
                .with_unit("s")
                .with_boundaries(seconds)
                .build(),
        }
    }
}

impl<In: 'static, T: 'static, D: 'static> Endpoint<In, T, D> {
    /// Makes the call. Dropping the future leaves its effect unknown.
    pub async fn call(&self, input: &In) -> Outcome<T, D> {
        let outcome = match self.prepare(input) {
            Err(violations) => Outcome::Rejected(violations),
            Ok(request) => {
                let attempt = || self.attempt(input, &request).instrument(self.span());
                self.resilience.attempts(self.repeat, attempt).await
            }
        };
        self.provider.0.instruments.calls.add(1, &self.labels(outcome.kind()));
        outcome
    }

    /// The request is made only from an input that met its preconditions, so it may rely on them.
    fn prepare(&self, input: &In) -> Result<Prepared, Violations> {
        self.preconditions.check(input)?;
        let provider = &self.provider.0;
        let request = (self.request)(input).prepare(&provider.base, &provider.settings.headers);
        request.map_err(Violations::from_iter)
    }

    async fn attempt(&self, input: &In, request: &Prepared) -> Outcome<T, D> {
        let provider = &self.provider.0;
        let (started, start) = (SystemTime::now(), Instant::now());
        let mut reply = None;
        let sent = self.resilience.limit(provider.transport.send(request, &mut reply)).await;
        let sent = sent.unwrap_or_else(|reason| Err(Failure::Lost(reason)));
        let (elapsed, cut) = (start.elapsed(), sent.is_err());
        let (case, mut outcome) = match (sent, &reply) {
            (Ok(()), Some(reply)) => self.judge(input, reply),
            (Ok(()), None) => ("no_reply", Outcome::unknown("the reply was lost")),
            (Err(Failure::Lost(reason)), _) => ("no_reply", Outcome::unknown(reason)),
            (Err(Failure::NotSent(reason)), _) => ("not_sent", Outcome::retry(reason)),
        };

        // The reasons of `Retry` hold nothing from the request or the response.
        let kind = outcome.kind();
        let mut captured = None;
        if let Outcome::Unknown { reason, capture, .. } = &mut outcome {
            let body = request.body.as_deref().unwrap_or_default();
            let names = &provider.settings.secret_names;
            let redactor = Redactor::new(names, request.url.as_str(), &request.headers, body);
            *reason = redactor.known_secrets(reason);
            reason.truncate(reason.floor_char_boundary(LONGEST_REASON));
            tracing::warn!(case, "the result of the call is unknown: {reason}");

            let limit = provider.settings.capture_limit;
            let response = |reply: &Reply| CapturedResponse {
                status: reply.status,
                content: redactor.content(&reply.headers, &reply.body, cut, limit),
            };
            let whole = Capture {
                version: Capture::VERSION,
                provider: provider.settings.name.into(),
                endpoint: self.name.into(),
                case: case.into(),
                started_unix_ms: millis(started.duration_since(UNIX_EPOCH).unwrap_or_default()),
                elapsed_ms: millis(elapsed),
                request: CapturedRequest {
                    method: request.method.to_string(),
                    url: redactor.text(request.url.as_str()),
                    content: redactor.content(&request.headers, body, false, limit),
                },
                response: reply.as_ref().map(response),
            };
            captured = Some(&**capture.insert(Box::new(whole.within(limit))));
        }
        let status = reply.map(|reply| reply.status);
        self.report(&Exchange {
            endpoint: self.name,
            case,
            outcome: kind,
            status,
            elapsed,
            capture: captured,
        });
        outcome
    }

    fn span(&self) -> tracing::Span {
        tracing::info_span!(
            "exchange",
            otel.kind = "client",
            provider = self.provider.0.settings.name,
            endpoint = self.name,
            case = tracing::field::Empty,
            http.response.status_code = tracing::field::Empty,
        )
    }

    fn report(&self, exchange: &Exchange<'_>) {
        let provider = &self.provider.0;
        let span = tracing::Span::current();
        span.record("case", exchange.case).record("http.response.status_code", exchange.status);
        let mut labels = self.labels(exchange.outcome).to_vec();
        labels.push(KeyValue::new("case", exchange.case));
        provider.instruments.exchanges.record(exchange.elapsed.as_secs_f64(), &labels);
        provider.settings.observers.iter().for_each(|observer| observer(exchange));
    }

    fn labels(&self, outcome: &'static str) -> [KeyValue; 3] {
        [
            KeyValue::new("provider", self.provider.0.settings.name),
            KeyValue::new("endpoint", self.name),
            KeyValue::new("outcome", outcome),
        ]
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl<In, T, D> tower::Service<In> for Endpoint<In, T, D>
where
    In: Send + Sync + 'static,
    T: Send + 'static,
    D: Send + 'static,
{
    type Response = Outcome<T, D>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Outcome<T, D>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, input: In) -> Self::Future {
        let endpoint = self.clone();
        Box::pin(async move { Ok(Endpoint::call(&endpoint, &input).await) })
    }
}
