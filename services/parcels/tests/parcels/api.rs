//! What sellers and the webhook's callers are told, good input or bad.

use gavotte_calls::{Body, Request};
use gavotte_providers::carriers::{
    CARRIERS, EARLY_WEBHOOK, OVERDRAWN, UNDELIVERABLE, UNSERVED, WEBHOOK_SECRET,
};
use gavotte_test::eventually;
use nix::sys::signal::Signal;
use ring::hmac;
use serde_json::{Value, json};

use crate::audit::audit;
use crate::system::{PATIENCE, System, parcel};

const SUBMISSIONS: &str = "/sellers/shop/submissions";

#[tokio::test(flavor = "multi_thread")]
async fn every_request_gets_a_clear_answer() {
    let system = System::start().await;
    each_parcel_is_told_how_it_ended(&system).await;
    a_bad_parcel_gets_all_its_violations(&system).await;
    a_reference_stands_for_one_parcel(&system).await;
    a_bad_request_is_refused_whole(&system).await;
    the_webhook_believes_only_comet(&system).await;
    a_burst_waits_for_comets_rate_limit(&system).await;
    new_parcels_are_refused_while_kafka_is_away(&system).await;
}

async fn each_parcel_is_told_how_it_ended(system: &System) {
    let mut parcels = CARRIERS.map(|carrier| parcel(carrier, carrier, EARLY_WEBHOOK)).to_vec();
    parcels.extend(CARRIERS.map(|it| parcel(&format!("{it}-refused"), it, UNDELIVERABLE)));
    parcels.push(parcel("far", "acorn", "1"));
    parcels[6]["to"]["country"] = json!(UNSERVED);
    let (paid, _) = system.submit("shop", &parcels).await;
    let (unpaid, _) = system.submit(OVERDRAWN, &parcels[..1]).await;
    system.until_ended(8).await;

    let (paid, unpaid) = (system.statuses(&paid).await, system.statuses(&unpaid).await);
    let told = paid.iter().chain(&unpaid).map(|it| match it["reason"].as_str() {
        Some(reason) => reason.to_owned(),
        None => format!("{} for {}", it["carrier"].as_str().unwrap(), it["cents"]),
    });
    let refused = "the carrier refused it: there is no such address";
    let expected = [
        "acorn for 400",
        "bramble for 840",
        "comet for 1050",
        refused,
        refused,
        refused,
        "no carrier takes it to that country in time",
        "the bank declined the postage: the account is overdrawn",
    ];
    assert_eq!(told.collect::<Vec<_>>(), expected);
    audit(system, &[("shop", &paid), (OVERDRAWN, &unpaid)]).await;
    assert_eq!(system.cancel("shop", "acorn").await, 409);
    assert_eq!(system.cancel("shop", "never-sent").await, 404);
}

fn violations(status: &Value) -> Vec<String> {
    let all = status["violations"].as_array().into_iter().flatten();
    let text = |it: &Value, field| it[field].as_str().unwrap().to_owned();
    all.map(|it| format!("{}: {}", text(it, "path"), text(it, "message"))).collect()
}

async fn a_bad_parcel_gets_all_its_violations(system: &System) {
    let bad = json!({
        "reference": "a\0b", "grams": 1e12, "within_days": "2", "col\0our": "red",
        "to": { "name": "x\ny", "street": "s".repeat(71), "postcode": 24103, "country": "de" },
    });
    let (good, bare) = (parcel("good", "acorn", "24103"), json!({ "reference": "bare" }));
    let (path, told) = system.submit("shop", &[bad, good.clone(), json!(7), good, bare]).await;
    let expected: [&[&str]; 5] = [
        &[
            "within_days: must be a whole number, without quotes",
            "to.city: is required",
            "to.postcode: must be text, in quotes",
            "col\\0our: is not a known field",
            "reference: must not be empty and hold only ASCII letters, digits, `-` and `_` and \
             have at most 64 characters",
            "grams: must be between 1 and 30000",
            "to.name: must be one line of text that is not blank",
            "to.street: must have at most 70 characters",
            "to.country: must be two capital letters, such as `DE`",
        ],
        &[],
        &[": must be an object"],
        &["reference: must not repeat within a submission"],
        &["grams: is required", "to: must be an object"],
    ];
    assert_eq!(told.iter().map(violations).collect::<Vec<_>>(), expected);
    system.until_ended(9).await;

    let (_, page) = system.get(&format!("{path}?from=1&limit=2")).await;
    let page = json!([page["parcels"][0]["status"], page["parcels"][1]["status"], page["next"]]);
    assert_eq!(page, json!(["registered", "rejected", 3]));
    assert_eq!(system.get(&path.replace("shop", "rival")).await.0, 404);
    for query in ["limit=0", "limit=5001", "from=-1", "from=x", "form=1"] {
        assert_eq!(system.get(&format!("{path}?{query}")).await.0, 400, "{query}");
    }
}

async fn a_reference_stands_for_one_parcel(system: &System) {
    let before = system.shipments().len();
    let again = [parcel("good", "acorn", "24103"), parcel("acorn", "acorn", "99999")];
    let (_, told) = system.submit("shop", &again).await;
    assert_eq!(told[0]["status"], "registered");
    assert_eq!(violations(&told[1]), ["reference: already names a parcel with other details"]);
    assert_eq!(system.shipments().len(), before);
}

async fn a_bad_request_is_refused_whole(system: &System) {
    let many = |count| json!({ "parcels": vec![0; count] }).to_string();
    let requests = [
        (SUBMISSIONS, "{".to_owned(), 400, "not JSON"),
        (SUBMISSIONS, "{}".to_owned(), 422, "parcels"),
        (SUBMISSIONS, format!(r#"{{"parcels":{}"#, "[".repeat(100_000)), 400, "recursion limit"),
        (SUBMISSIONS, many(0), 422, "1 to 5000"),
        (SUBMISSIONS, many(5001), 422, "1 to 5000"),
        (SUBMISSIONS, " ".repeat((2 << 20) + 1), 413, "2 MiB"),
        ("/sellers/a:b/submissions", many(1), 400, "ASCII letters"),
    ];
    for (path, body, expected, words) in requests {
        let (status, problem) = system.post(path, body).await;
        assert!(status == expected && problem.to_string().contains(words), "{status} {problem}");
    }
    assert_eq!(system.submit("shop", &vec![json!(0); 5000]).await.1.len(), 5000);
    assert_eq!(system.get(&format!("{SUBMISSIONS}/not-a-uuid")).await.0, 400);
}

async fn the_webhook_believes_only_comet(system: &System) {
    let notice = r#"{"status":"confirmed","correlation":"no-such-key"}"#;
    let deliveries = [
        (None, notice, 401),
        (Some("another secret"), notice, 401),
        (Some(WEBHOOK_SECRET), r#"{"status":"lost"}"#, 400),
        (Some(WEBHOOK_SECRET), notice, 404),
    ];
    for (secret, body, expected) in deliveries {
        let request = move || {
            let request = Request::post("").body(Body::raw("application/json", body));
            let Some(secret) = secret else { return request };
            let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
            request.header("comet-signature", hex::encode(hmac::sign(&key, body.as_bytes())))
        };
        assert_eq!(system.send("dispatch", "/webhooks/comet", request).await.0, expected);
    }
}

async fn a_burst_waits_for_comets_rate_limit(system: &System) {
    let burst: Vec<_> = (0..150).map(|n| parcel(&format!("burst-{n}"), "comet", "1")).collect();
    let (path, _) = system.submit("shop", &burst).await;
    system.until_ended(9 + burst.len()).await;
    let told = system.statuses(&path).await;
    assert!(told.iter().all(|it| it["status"] == "registered"), "{told:?}");
    let calls = system.harness.calls_after(0);
    println!("Comet answered 429 {} times", calls.iter().filter(|it| it.status == 429).count());
}

async fn new_parcels_are_refused_while_kafka_is_away(system: &System) {
    let mut accepted = 0;
    let mut submit = async || {
        let parcels = [parcel(&format!("queued-{accepted}"), "acorn", "1")];
        let (status, problem) = system.post(SUBMISSIONS, json!({ "parcels": parcels })).await;
        accepted += usize::from(status == 202);
        (status, problem)
    };
    system.signal_kafka(Signal::SIGSTOP);
    let refused = async || Some(submit().await).filter(|(status, _)| *status != 202);
    let (status, problem) = eventually("a refusal", PATIENCE, refused).await.unwrap();
    assert!(status == 503 && problem.to_string().contains("outbox"), "{status} {problem}");
    system.signal_kafka(Signal::SIGCONT);
    let taken = async || (submit().await.0 == 202).then_some(());
    eventually("the refused parcel to be taken", PATIENCE, taken).await.unwrap();
    system.until_ended(159 + accepted).await;
}
