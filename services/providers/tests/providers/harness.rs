use std::time::Duration;

use gavotte_providers::{Answer, Fails, TOKEN};
use gavotte_test::eventually;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::{PATIENCE, Providers, send};

fn put(providers: &Providers, endpoint: &str, answer: Value) -> RequestBuilder {
    providers.http.put(format!("{}/control/endpoints/{endpoint}", providers.url)).json(&answer)
}

#[tokio::test]
async fn an_endpoint_fails_for_the_next_calls_and_all_are_logged() {
    let providers = Providers::start().await;
    let answer = json!({ "status": 200, "body": "[1]", "next": 2 });
    assert_eq!(send(put(&providers, "cars.book", answer)).await.0, 200);
    for _ in 0..2 {
        assert_eq!(send(providers.book("a", "Van")).await, (200, json!([1])));
    }
    assert_eq!(providers.cars(), json!({}));
    send(providers.book("a", "Van")).await;

    let calls = providers.harness.calls_after(1);
    let seen: Vec<_> = calls.iter().map(|call| (call.number, call.status, call.ok)).collect();
    assert_eq!(seen, [(2, 200, false), (3, 201, true)]);
    assert_eq!(calls[1].target, "POST /cars/bookings");
    assert!(calls[1].request.body.contains("Van") && calls[1].response.body.contains("C-00001"));
    assert!(!calls[1].request.headers.contains(TOKEN));
}

#[tokio::test]
async fn a_lost_reply_has_had_its_effect() {
    let providers = Providers::start().await;
    let lost = Answer { fails: Fails::After, ..Answer::status(502) };
    providers.harness.set("cars.book", lost).unwrap();
    assert_eq!(send(providers.book("a", "Van")).await.0, 502);
    assert_eq!(providers.cars()["a"]["confirmation"], "C-00001");
}

#[tokio::test]
async fn a_slow_call_lands_after_its_caller_has_gone() {
    let providers = Providers::start().await;
    providers.harness.set("cars.book", Answer { delay_ms: 1_500, ..Answer::default() }).unwrap();
    let impatient = providers.book("a", "Van").timeout(Duration::from_secs(1));
    assert!(impatient.send().await.unwrap_err().is_timeout());
    let landed = async || providers.harness.calls_after(0).pop();
    assert!(eventually("the call", PATIENCE, landed).await.unwrap().elapsed_ms >= 1_500);
    assert_eq!(providers.cars()["a"]["cancelled"], false);
}

#[tokio::test]
async fn a_share_of_calls_fails_and_the_log_is_bounded() {
    let providers = Providers::start().await;
    let flaky = Answer { failure_rate: Some(0.25), ..Answer::default() };
    providers.harness.set("cars.book", flaky).unwrap();
    for _ in 0..2_000 {
        send(providers.book("a", "Van")).await;
    }
    send(providers.book("a", &"long".repeat(5_000))).await;
    let calls = providers.harness.calls_after(0);
    assert_eq!((calls.len(), calls[0].number, calls[1_999].request.body.len()), (2_000, 2, 4_096));
    // 500 are expected, and these bounds are ten standard deviations away.
    assert!((300..700).contains(&calls.iter().filter(|call| call.status == 500).count()));
}

#[tokio::test]
async fn a_bad_answer_is_refused_by_its_field() {
    let providers = Providers::start().await;
    let bad = json!({ "status": 99, "failureRate": 10, "delayMs": 600_001, "next": 0, "fails": "x", "delay": 1 });
    for (field, value) in bad.as_object().unwrap() {
        let (status, body) = send(put(&providers, "cars.book", json!({ field: value }))).await;
        assert_eq!((status, &body["field"]), (422, &json!(field)));
    }
    assert_eq!(send(put(&providers, "boats.book", json!({}))).await.0, 404);
}

#[tokio::test]
async fn other_sites_cannot_set_an_answer() {
    let providers = Providers::start().await;
    let fail = || put(&providers, "cars.book", json!({ "status": 500 }));
    for (header, value) in
        [("origin", "http://other.example"), ("origin", "null"), ("host", "other.example:8090")]
    {
        assert_eq!(send(fail().header(header, value)).await.0, 403, "{header}: {value}");
    }
    assert_eq!(send(providers.book("a", "Van")).await.0, 201);
    assert_eq!(send(fail().header("origin", &providers.url)).await.0, 200);
}
