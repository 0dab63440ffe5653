use gavotte_calls::Capture;

use crate::{
    server::{Server, ping, reply_with},
    unknown,
};

const VERSION_1: &str = r#"{"version":1,"provider":"acme","endpoint":"ping","case":"unexpected","started_unix_ms":5,"elapsed_ms":3,"request":{"method":"GET","url":"/","headers":[["a","b"]],"body":"","cut":false},"response":{"status":500,"headers":[],"body":"oops","cut":false}}"#;

#[test]
fn the_stored_format_is_fixed_and_another_version_is_refused() {
    let capture: Capture = serde_json::from_str(VERSION_1).unwrap();
    assert_eq!(serde_json::to_string(&capture.within(Capture::DEFAULT_LIMIT)).unwrap(), VERSION_1);
    let error = serde_json::from_str::<Capture>(&VERSION_1.replacen(":1,", ":2,", 1)).unwrap_err();
    assert!(error.to_string().contains("format version 2"), "{error}");
}

#[tokio::test]
async fn a_capture_fills_but_never_exceeds_its_limit() {
    let many_headers: String = (0..90).map(|n| format!("x-{n}: {}\r\n", "v".repeat(900))).collect();
    let scenarios: [(&str, &[u8], &str); 5] = [
        ("", "é🦀".as_bytes(), "é🦀é"),
        ("", b"a\0\xff", "a\u{fffd}a"),
        ("", b"\x01", "\x01"),
        ("", b"\"", "\""),
        (&many_headers, b"ab", "abab"),
    ];
    for (headers, unit, start) in scenarios {
        let server = Server::start([reply_with(500, headers, unit.repeat(50_000))]).await;
        let (_, capture) = unknown(ping(server.provider()).call(&()).await);
        let json = serde_json::to_string(&capture).unwrap();
        assert!((7000..=8192).contains(&json.len()), "{} bytes", json.len());
        assert!(!json.contains("\\u0000") && capture.request.url.ends_with("/v1/ping"));
        let content = capture.response.unwrap().content;
        assert!(content.cut && content.body.starts_with(start), "{start}");
    }
}
