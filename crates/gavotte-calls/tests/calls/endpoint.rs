use std::sync::{Arc, Mutex};

use gavotte_calls::{
    Backoff, Body, Capture, Endpoint, Mapper, Outcome, Policy, ProviderBuilder, Reply, Request,
    When,
};
use serde::{Deserialize, Serialize};
use tower::ServiceExt;

use crate::{
    ms,
    server::{Act, HANG_UP, Server, ping, reply, reply_with},
    unknown,
};

#[derive(Debug, Clone, Serialize)]
struct Parcel {
    reference: &'static str,
    grams: u32,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Label {
    reference: String,
    cents: u32,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Refusal {
    code: String,
}

const PARCEL: Parcel = Parcel { reference: "p1", grams: 500 };
const LABEL: &str = r#"{"reference":"p1","cents":450}"#;

fn label() -> Outcome<Label, Refusal> {
    Outcome::Done(Label { reference: "p1".into(), cents: 450 })
}

fn register(provider: ProviderBuilder) -> Endpoint<Parcel, Label, Refusal> {
    let sendable = Policy::new()
        .rule("reference", "must not be empty", |p: &Parcel| !p.reference.is_empty())
        .rule("grams", "must be positive", |p| p.grams > 0);
    let provider = provider.build().unwrap();
    provider
        .endpoint("register", |p: &Parcel| {
            Request::post("parcels").header("idempotency-key", p.reference).body(Body::json(p))
        })
        .requires(sendable)
        .done("created", 201, Reply::json)
        .decline("refused", 400..=499, Reply::json)
        .retry("maintenance", When::status(503).and(|r| r.text().contains("maintenance")))
        .unknown("gateway", 504)
        .ensures(Policy::new().rule("cents", "must be positive", |l: &Label| l.cents > 0))
        .ensures_that("reference", "must be ours", |p, l| l.reference == p.reference)
}

#[tokio::test]
async fn every_exchange_is_tagged_and_only_a_matched_case_is_an_answer() {
    let refusal = r#"{"code":"no_route"}"#;
    let scenarios = [
        (reply(201, LABEL), "created", "done"),
        (reply(201, format!("\u{feff}{LABEL}\r\n")), "created", "done"),
        (reply(422, refusal), "refused", "decline"),
        (reply(503, "in maintenance"), "maintenance", "retry"),
        (reply(429, refusal), "rate_limited", "retry"),
        (reply(504, ""), "gateway", "unknown"),
        (reply(503, "oops"), "unexpected", "unknown"),
        (reply(200, LABEL), "unexpected", "unknown"),
        (reply(201, "<html>"), "unexpected", "unknown"),
        (reply(201, format!("{LABEL}{refusal}")), "unexpected", "unknown"),
        (reply(422, "{}"), "unexpected", "unknown"),
        (HANG_UP, "no_reply", "unknown"),
    ];
    for (act, case, kind) in scenarios {
        let server = Server::start([act]).await;
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let provider = server.provider().observe(move |exchange| {
            log.lock().unwrap().push((exchange.case, exchange.outcome, exchange.capture.is_some()));
        });
        assert_eq!(register(provider).call(&PARCEL).await.kind(), kind, "{case}");
        assert_eq!(*seen.lock().unwrap(), [(case, kind, kind == "unknown")]);
    }
}

#[tokio::test]
async fn failed_preconditions_are_all_listed_and_nothing_is_sent() {
    let server = Server::start([reply(201, LABEL)]).await;
    let outcome = register(server.provider()).call(&Parcel { reference: "", grams: 0 }).await;
    let Outcome::Rejected(violations) = outcome else { panic!("{outcome:?}") };
    assert_eq!(violations.to_string(), "reference must not be empty; grams must be positive");
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn broken_postconditions_make_a_success_unknown() {
    let server = Server::start([reply(201, r#"{"reference":"p2","cents":0}"#)]).await;
    let (reason, capture) = unknown(register(server.provider()).call(&PARCEL).await);
    assert!(reason.ends_with("cents must be positive; reference must be ours"), "{reason}");
    assert_eq!(capture.case, "created");
}

#[tokio::test]
async fn only_an_idempotent_endpoint_is_called_again_after_an_unknown_result() {
    let scenarios: [(bool, Vec<Act>, &str, usize); 5] = [
        (false, vec![HANG_UP, reply(201, LABEL)], "unknown", 1),
        (false, vec![reply(429, ""), reply(201, LABEL)], "done", 2),
        (true, vec![HANG_UP, reply(201, LABEL)], "done", 2),
        (true, vec![HANG_UP, reply(422, r#"{"code":"x"}"#)], "decline", 2),
        (true, vec![HANG_UP, reply(429, "")], "unknown", 3),
    ];
    for (idempotent, script, kind, sent) in scenarios {
        let server = Server::start(script).await;
        let endpoint = register(server.provider())
            .resilience(|r| r.retry(Backoff::attempts(3).waits(ms(1), ms(1))));
        let endpoint = if idempotent { endpoint.idempotent() } else { endpoint };
        assert_eq!(endpoint.call(&PARCEL).await.kind(), kind);
        let requests = server.requests();
        assert_eq!(requests, vec![requests[0].clone(); sent], "each attempt sends the same bytes");
    }
}

#[tokio::test]
async fn retry_after_is_read_as_seconds_or_as_a_date() {
    let date = "date: Sun, 06 Nov 1994 08:49:00 GMT\r\n";
    let scenarios = [
        ("7", Some(7_000)),
        ("0.5", Some(500)),
        ("Sun, 06 Nov 1994 08:49:30 GMT", Some(30_000)),
        ("Sun, 06 Nov 1994 08:00:00 GMT", Some(0)),
        ("99999999999999999999999", Some(86_400_000)),
        ("-1", None),
        ("NaN", None),
        ("soon", None),
    ];
    for (value, after) in scenarios {
        let server =
            Server::start([reply_with(429, &format!("{date}retry-after: {value}\r\n"), "")]).await;
        assert_eq!(ping(server.provider()).call(&()).await.after(), after.map(ms), "{value}");
    }
}

#[tokio::test]
async fn a_stored_capture_replays_against_a_corrected_endpoint() {
    let server = Server::start([reply(200, LABEL)]).await;
    let endpoint = register(server.provider());
    let (_, capture) = unknown(endpoint.call(&PARCEL).await);
    let mut fixture: Capture =
        serde_json::from_str(&serde_json::to_string(&capture).unwrap()).unwrap();
    assert_eq!(fixture.request.content.body, r#"{"reference":"p1","grams":500}"#);

    assert_eq!(endpoint.replay(&PARCEL, &fixture).0, "unexpected");
    let corrected = endpoint.done("existing", 200, Reply::json);
    assert_eq!(corrected.replay(&PARCEL, &fixture), ("existing", label()));
    fixture.response.as_mut().unwrap().content.cut = true;
    assert_eq!(corrected.replay(&PARCEL, &fixture).1.kind(), "unknown");
    assert_eq!(server.requests().len(), 1);
}

#[derive(Clone, Serialize)]
struct Shipment {
    #[serde(rename = "@service")]
    service: &'static str,
    reference: &'static str,
}

const DEFAULTS: Shipment = Shipment { service: "standard", reference: "" };

#[test]
fn a_mapper_starts_each_body_from_the_defaults() {
    let mapper = Mapper::json(DEFAULTS, |p: &Parcel, shipment| {
        shipment.reference = p.reference;
        if p.grams > 1000 {
            shipment.service = "freight";
        }
    });
    let heavy = mapper.map(&Parcel { grams: 2000, ..PARCEL });
    assert_eq!(heavy.bytes().unwrap(), br#"{"@service":"freight","reference":"p1"}"#);
    assert_eq!(
        mapper.map(&PARCEL).bytes().unwrap(),
        br#"{"@service":"standard","reference":"p1"}"#
    );
}

#[tokio::test]
async fn an_xml_provider_may_answer_200_with_an_error_inside() {
    let server = Server::start([
        reply(200, "<?xml version=\"1.0\"?><R><reference>p1</reference><cents>450</cents></R>"),
        reply(200, "<R><code>no_route</code></R>"),
        reply(200, "<R><reference>p1</reference><cents>450</cents>"),
    ])
    .await;
    let mapper = Mapper::xml("Shipment", DEFAULTS, |p: &Parcel, s| s.reference = p.reference);
    let provider = server.provider().build().unwrap();
    let endpoint = provider
        .endpoint("ship", move |p| Request::post("ship").body(mapper.map(p)))
        .decline("error", 200, Reply::xml)
        .done("shipped", 200, Reply::xml);

    assert_eq!(endpoint.call(&Parcel { reference: "a<b", ..PARCEL }).await, label());
    assert_eq!(endpoint.call(&PARCEL).await, Outcome::Decline(Refusal { code: "no_route".into() }));
    assert_eq!(endpoint.call(&PARCEL).await.kind(), "unknown");
    assert_eq!(endpoint.call(&Parcel { reference: "a\0", ..PARCEL }).await.kind(), "rejected");
    let sent = &server.requests()[0];
    assert!(sent.contains("content-type: application/xml\r\n"), "{sent}");
    assert!(
        sent.ends_with(r#"<Shipment service="standard"><reference>a&lt;b</reference></Shipment>"#)
    );
}

#[tokio::test]
async fn data_cannot_change_the_route_or_add_a_header() {
    let server = Server::start([reply(200, "")]).await;
    let provider = server.provider().build().unwrap();
    let endpoint: Endpoint<String, ()> = provider
        .endpoint("drop", |id| {
            Request::delete("/parcels").segment(id).query("q", id).header("x-id", id)
        })
        .done("ok", 200, |_| Ok(()));
    for id in ["", "..", "a\r\nx-other: 1", &"a".repeat(70_000)] {
        assert_eq!(endpoint.call(&id.into()).await.kind(), "rejected");
    }
    assert_eq!(endpoint.call(&"../a?b&c#%2e".into()).await, Outcome::Done(()));
    let [sent] = &server.requests()[..] else { panic!("one request") };
    assert!(
        sent.starts_with("DELETE /v1/parcels/..%2Fa%3Fb&c%23%252e?q=..%2Fa%3Fb%26c%23%252e "),
        "{sent}"
    );
}

#[tokio::test]
async fn an_endpoint_is_a_tower_service() {
    let server = Server::start([reply(201, LABEL)]).await;
    let call =
        register(server.provider()).map_request(|grams| Parcel { grams, ..PARCEL }).oneshot(7);
    assert_eq!(tokio::spawn(call).await.unwrap(), Ok(label()));
}
