//! One call's way through the harness.

use std::time::Instant;

use axum::body::{Body, to_bytes};
use axum::extract::{OriginalUri, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use chrono::Utc;
use gavotte_http::Problem;

use super::answer::Fate;
use super::{Call, Fails, Harness, Message};

const MAX_BODY_BYTES: usize = 2 << 20;

pub(super) async fn intercept(
    State((harness, endpoint)): State<(Harness, String)>,
    request: Request,
    provider: Next,
) -> Result<Response, Problem> {
    // A task of its own: as at a real provider, a call goes on when its caller hangs up.
    let call = tokio::spawn(exchange(harness, endpoint, request, provider));
    call.await.map_err(broken)?
}

async fn exchange(
    harness: Harness,
    endpoint: String,
    request: Request,
    provider: Next,
) -> Result<Response, Problem> {
    let (at, began) = (Utc::now(), Instant::now());
    let (head, body) = request.into_parts();
    let body = to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is cut short, or over 2 MiB")
    })?;
    // A nested router has cut its prefix off `head.uri`.
    let uri = head.extensions.get::<OriginalUri>().map_or(&head.uri, |original| &original.0);
    let target = format!("{} {uri}", head.method);
    let received = Message::new(&head.headers, &body);

    let fate = harness.lock().answer(&endpoint)?.spend();
    let failed = fate.failure.is_some();
    let effect = provider.run(Request::from_parts(head, body.into()));
    let (head, body) = suffer(fate, effect).await.into_parts();
    let body = to_bytes(body, usize::MAX).await.map_err(broken)?;

    harness.lock().log.push(Call {
        number: 0,
        endpoint,
        at,
        elapsed_ms: began.elapsed().as_millis() as u64,
        target,
        request: received,
        status: head.status.as_u16(),
        response: Message::new(&head.headers, &body),
        ok: !failed && head.status.is_success(),
    });
    Ok(Response::from_parts(head, Body::from(body)))
}

async fn suffer(fate: Fate, effect: impl Future<Output = Response>) -> Response {
    let wait = async || {
        if !fate.delay.is_zero() {
            tokio::time::sleep(fate.delay).await;
        }
    };
    match fate.fails {
        Fails::Before => {
            wait().await;
            match fate.failure {
                Some(failure) => failure,
                None => effect.await,
            }
        }
        Fails::After => {
            let response = effect.await;
            wait().await;
            fate.failure.unwrap_or(response)
        }
    }
}

fn broken(error: impl ToString) -> Problem {
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}
