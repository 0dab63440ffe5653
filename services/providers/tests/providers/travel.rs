use gavotte_providers::TOKEN;
use gavotte_providers::travel::SOLD_OUT;
use serde_json::json;

use crate::{Providers, send};

#[tokio::test]
async fn one_key_books_once_and_mails_once() {
    let providers = Providers::start().await;
    let first = send(providers.book("a", "Van")).await;
    assert_eq!(first, (201, json!({ "reference": "t", "confirmation": "C-00001" })));
    assert_eq!(send(providers.book("a", "Van")).await, first);
    assert_eq!(send(providers.book("b", "Van")).await.1["confirmation"], "C-00002");

    let mail = json!({ "reference": "t", "subject": "s", "text": "x" });
    for _ in 0..2 {
        assert_eq!(send(providers.post("/mail/messages", "m", &mail)).await.0, 202);
    }
    assert_eq!(providers.harness.records("mail"), Some(json!({ "m": mail })));
}

#[tokio::test]
async fn a_booking_that_comes_after_its_cancellation_is_refused() {
    let providers = Providers::start().await;
    assert_eq!(send(providers.cancel("a")).await.0, 200);
    assert_eq!(send(providers.book("a", "Van")).await.0, 410);
    let void = json!({ "reference": "t", "confirmation": null, "cancelled": true });
    assert_eq!(providers.cars(), json!({ "a": void }));
}

#[tokio::test]
async fn nothing_is_booked_without_a_token_a_key_or_a_car() {
    let providers = Providers::start().await;
    let post = || providers.http.post(format!("{}/cars/bookings", providers.url));
    assert_eq!(send(post().bearer_auth("another").header("idempotency-key", "a")).await.0, 401);
    assert_eq!(send(post().bearer_auth(TOKEN)).await.1["field"], "Idempotency-Key");
    assert_eq!(send(providers.book("a", SOLD_OUT)).await.0, 409);
    assert_eq!(providers.cars(), json!({}));
}
