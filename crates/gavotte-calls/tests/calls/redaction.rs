use gavotte_calls::{Body, Capture, Endpoint, Provider, ProviderBuilder, Reply, Request};

use crate::{
    server::{Act, Server, ping, reply, reply_with},
    unknown,
};

fn body(capture: Capture) -> String {
    capture.response.unwrap().content.body
}

fn posting(provider: ProviderBuilder) -> Endpoint<Body, u32> {
    let provider = provider.build().unwrap();
    provider.endpoint("post", |body: &Body| Request::post("").body(body.clone())).done(
        "ok",
        200,
        Reply::json,
    )
}

/// Bodies, and what a capture keeps of them; `#` stands for the mark.
const BODIES: &[(&str, &str)] = &[
    (r#"{"user":"ada","password" : "Zq\"Zq","n":1}"#, r##"{"user":"ada","password" : "#","n":1}"##),
    (r#"{"cvv":987,"pin":null,"shipping":"x"}"#, r##"{"cvv":"#","pin":null,"shipping":"x"}"##),
    (r#"{"credentials":{"a":["}Zq"]},"n":1}"#, r##"{"credentials":"#","n":1}"##),
    (
        r#"{"pass\u0077ord":"Zq","Card Number":"Zq"}"#,
        r##"{"pass\u0077ord":"#","Card Number":"#"}"##,
    ),
    (r#"{"buyerTaxId":"Zq","syntaxIdea":"x"}"#, r##"{"buyerTaxId":"#","syntaxIdea":"x"}"##),
    (r#"{"e":"{\"token\":\"Zq\\\"Zq\",\"n\":1}"}"#, r##"{"e":"{\"token\":\"#\",\"n\":1}"}"##),
    (r#"{"idempotency_key":"k1","APIKey":"Zq"}"#, r##"{"idempotency_key":"k1","APIKey":"#"}"##),
    (r#"{"secret":"Zq"Zq","n":1}"#, r##"{"secret":"#","n":1}"##),
    ("{'secret': 'Zq', pwd: Zq Zq\n}", "{'secret': '#', pwd: #\n}"),
    ("<a><w:Password>Zq</w:Password><b>x</b></a>", "<a><w:Password>#</w:Password><b>x</b></a>"),
    ("<Token><![CDATA[</Token>Zq]]></Token>x", "<Token>#</Token>x"),
    ("<Auth><Auth>Zq</Auth><U>Zq</U></Auth>x", "<Auth>#</Auth>x"),
    ("<Pin v='/>Zq'/><auth:b>x</auth:b>", "<Pin #/><auth:b>x</auth:b>"),
    ("<Pin/><a tax-id = 'Zq' b=\"x\"/>", "<Pin/><a tax-id = '#' b=\"x\"/>"),
    ("a=1&client_secret=Zq+Zq&to%5Btax_id%5D=Zq&b=2", "a=1&client_secret=#&to%5Btax_id%5D=#&b=2"),
    ("see https://me:Zq@a.example/?sig=Zq&b=2", "see https://#@a.example/?sig=#&b=2"),
    ("Authorization: Bearer Zq\r\nAccept: x", "Authorization: #\r\nAccept: x"),
    ("key=1 pin=\"Zq\" n=1", "key=#\"#\" n=1"),
    ("doc=%3CPin%3EZq%3C%2FPin%3E&b=2", "doc=%3CPin%3E#%3C%2FPin%3E&b=2"),
    ("<doc>&lt;Pin&gt;Zq&lt;/Pin&gt;</doc>", "<doc>&lt;Pin&gt;#&lt;/Pin&gt;</doc>"),
    (r#"{"card":{"number":"Zq"},"card_brand":"x"}"#, r##"{"card":"#","card_brand":"x"}"##),
    ("p\0w\0d\0=\0Z\0q\0", "pwd=#"),
];

#[tokio::test]
async fn secret_fields_are_hidden_in_any_format_wherever_the_body_is_cut() {
    let cuts = |sent: &'static str| (0..sent.len()).map(move |end| &sent[..end]);
    let script = BODIES.iter().flat_map(|(sent, _)| cuts(sent).chain([*sent]));
    let server = Server::start(script.map(|sent| reply(500, sent)).collect::<Vec<_>>()).await;
    let endpoint = ping(server.provider().redact(["tax_id"]));
    for (sent, kept) in BODIES {
        for part in cuts(sent) {
            let kept = body(unknown(endpoint.call(&()).await).1);
            // Until its `@` comes, userinfo cannot be told from a host and port.
            let is_half_a_url = part.ends_with("//me:Z") || part.ends_with("//me:Zq");
            assert!(!kept.contains('Z') || is_half_a_url, "{part} became {kept}");
        }
        assert_eq!(body(unknown(endpoint.call(&()).await).1), kept.replace('#', "[redacted]"));
    }
}

#[tokio::test]
async fn credentials_in_headers_and_the_url_are_hidden_and_so_are_their_echoes() {
    let echo = "bad ZqUserPw ZqHeader ZqQuery ZqBase bWU6WnFVc2VyUHc= ZqCookie; thanks";
    let headers = "set-cookie: id=ZqNew\r\nx-debug: got ZqHeader\r\nx-request-id: r7\r\n";
    let server = Server::start([reply_with(401, headers, echo)]).await;
    let url = format!("http://me:ZqUserPw@{}/?api_key=ZqBase&page=2", server.address);
    let builder = Provider::builder("acme", &url)
        .secret_header("x-acme", "ZqHeader")
        .secret_query("appid", "ZqQuery")
        .header("cookie", "a=1; id=ZqCookie");
    let mut shown = format!("{builder:?}");
    let endpoint = ping(builder);
    let outcome = endpoint.call(&()).await;
    let request = Request::get("").query("key", "Zq").body(Body::json(&"Zq"));
    shown += &format!("{endpoint:?} {outcome:?} {request:?} {:?}", Body::json(&"Zq"));

    assert!(!shown.contains("Zq") && !shown.contains("bWU6"), "{shown}");
    assert!(
        shown.contains("page=2") && shown.contains("r7") && shown.contains("thanks"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_secret_from_the_body_is_hidden_however_it_is_echoed() {
    const SECRET: &str = "Zq/é Zq&\"Zq+Zq";
    #[derive(serde::Serialize)]
    struct Login {
        password: &'static str,
    }
    let login = Login { password: SECRET };
    let echoes = [
        SECRET,
        r#"Zq\/\u00e9 Zq&\"Zq+Zq"#,
        "Zq%2f%C3%A9%20Zq%26%22Zq+Zq",
        "Zq%2F%C3%A9+Zq%26%22Zq%2BZq",
        "Zq/&#233; Zq&amp;&quot;Zq+Zq",
        "WnEvw6kgWnEmIlpxK1px",
        "Zq/é Zq&",
    ];
    for echo in echoes {
        let server = Server::start([reply(500, format!("({echo})"))]).await;
        let endpoint = posting(server.provider());
        for sent in [Body::json(&login), Body::xml("Login", &login), Body::form(&login)] {
            let (_, capture) = unknown(endpoint.call(&sent).await);
            assert!(!capture.request.content.body.contains("Zq"), "{capture:?}");
            assert_eq!(body(capture), "([redacted])", "{echo} of {sent:?}");
        }
    }
}

#[tokio::test]
async fn the_values_inside_a_secret_object_are_hidden_when_echoed() {
    let server = Server::start([reply(500, "login ZqName is wrong")]).await;
    for sent in [
        r#"{"auth":{"login":"ZqName"}}"#,
        "<Auth><login>ZqName</login></Auth>",
        "d=%3CPin%3EZqName%3C%2FPin%3E",
    ] {
        let outcome = posting(server.provider()).call(&Body::raw("text/plain", sent)).await;
        assert_eq!(body(unknown(outcome).1), "login [redacted] is wrong");
    }
}

#[tokio::test]
async fn an_echo_is_hidden_when_the_reply_breaks_off_inside_it() {
    let sent = format!("HTTP/1.1 500 X\r\ncontent-length: 999\r\n\r\n{}ZqZqZ", "x".repeat(100));
    let server = Server::start([Act::Send(sent.into())]).await;
    let kept = body(unknown(ping(server.provider().bearer("ZqZqZqZqZq")).call(&()).await).1);
    assert!(kept.starts_with("xxx") && !kept.contains('Z'), "{kept}");
}

#[tokio::test]
async fn a_reason_does_not_quote_the_response() {
    let server = Server::start([reply(200, "\"ZqValue\"")]).await;
    let (reason, _) = unknown(posting(server.provider()).call(&Body::json(&1)).await);
    assert!(reason.ends_with("not `ok`, as the body is not the expected JSON"), "{reason}");
}

#[tokio::test]
async fn no_jumble_of_punctuation_panics_or_outgrows_the_limit() {
    let pieces = [
        "pin",
        "<pin",
        "</pin",
        ">",
        "/>",
        "<",
        ":",
        "=",
        "\"",
        "'",
        "\\",
        "{",
        "}",
        "[",
        "]",
        "&",
        ";",
        "%",
        "%C3",
        "é",
        "\u{2003}",
        " ",
        "://",
        "@",
        "<!--",
        "<![CDATA[",
        "\\u00",
        "&#233;",
        "+",
        "\0",
        "\"pin\":",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut jumble =
        || (0..random.usize(..80)).map(|_| pieces[random.usize(..pieces.len())]).collect();
    let bodies: Vec<String> = (0..1000).map(|_| jumble()).collect();
    let server =
        Server::start(bodies.iter().map(|sent| reply(500, sent)).collect::<Vec<_>>()).await;
    let endpoint = posting(server.provider().capture_limit(0));
    for sent in bodies {
        let (_, capture) = unknown(endpoint.call(&Body::raw("text/plain", sent)).await);
        assert!(serde_json::to_vec(&capture).unwrap().len() <= Capture::MIN_LIMIT);
    }
}
