use std::{
    io::{Read, Write},
    sync::Arc,
};

use gavotte_calls::{Outcome, Provider, ProviderError, Resilience};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};
use tokio::net::TcpSocket;

use crate::{
    ms,
    server::{Act, Server, ping, reply, reply_with},
    unknown,
};

#[tokio::test]
async fn a_refused_connection_had_no_effect_and_its_error_holds_no_credential() {
    // Bound but not listening: the port is ours, and refuses.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://me:hunter2@{}/?key=hunter2", socket.local_addr().unwrap());
    let outcome = ping(Provider::builder("acme", &url)).call(&()).await;
    let Outcome::Retry { reason, after: None } = outcome else { panic!("{outcome:?}") };
    assert!(reason.contains("refused") && !reason.contains("hunter2"), "{reason}");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Server::start([reply(200, "")]).await;
    let location = format!("location: http://{}/\r\n", elsewhere.address);
    let server = Server::start([reply_with(307, &location, "")]).await;
    let (_, capture) = unknown(ping(server.provider()).call(&()).await);
    assert_eq!(capture.response.unwrap().status, 307);
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn the_time_limit_covers_the_head_and_the_body() {
    for sent in ["", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\npart"] {
        let server = Server::start([Act::Stall(sent.into())]).await;
        let provider = server.provider().resilience(Resilience::new("acme").time_limit(ms(1000)));
        let endpoint = ping(provider).resilience(|r| r.time_limit(ms(200)));
        let (reason, capture) = unknown(endpoint.call(&()).await);
        assert!(reason.contains("time limit of 200ms"), "{reason}");
        assert!(capture.request.url.ends_with("/v1/ping") && capture.elapsed_ms >= 200);
    }
}

#[tokio::test]
async fn a_success_whose_body_breaks_off_is_unknown() {
    let server =
        Server::start([Act::Send("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\npart".into())]).await;
    let (_, capture) = unknown(ping(server.provider()).call(&()).await);
    assert!(capture.response.unwrap().content.cut);
}

#[tokio::test]
async fn a_body_is_read_up_to_the_limit_and_no_further() {
    let endless = Act::Stall(format!("HTTP/1.1 200 OK\r\n\r\n{}", "x".repeat(101)).into());
    let server = Server::start([reply(200, "x".repeat(100)), endless]).await;
    let endpoint = ping(server.provider().response_limit(100));
    assert_eq!(endpoint.call(&()).await, Outcome::Done(()));
    assert!(unknown(endpoint.call(&()).await).0.contains("longer than 100 bytes"));
}

#[tokio::test]
async fn credentials_are_sent_without_the_trimmings_of_their_file() {
    let server = Server::start([reply(200, "")]).await;
    let provider = server.provider().bearer("\u{feff}abc\r\n").secret_query("appid", "x y\n");
    assert_eq!(ping(provider).call(&()).await, Outcome::Done(()));
    let userinfo = Provider::builder("acme", &format!("http://me:p%40ss@{}", server.address));
    assert_eq!(ping(userinfo).call(&()).await, Outcome::Done(()));
    let [first, second] = &server.requests()[..] else { panic!("two requests") };
    assert!(first.starts_with("POST /v1/ping?appid=x+y ") && first.contains(": Bearer abc\r\n"));
    assert!(second.contains("authorization: Basic bWU6cEBzcw==\r\n"), "{second}");
}

#[test]
fn a_bad_setting_is_named_but_not_quoted() {
    let local = || Provider::builder("acme", "http://127.0.0.1");
    let scenarios = [
        (Provider::builder("acme", "http://me:hunter2@"), "empty host"),
        (Provider::builder("acme", "me:hunter2@127.0.0.1"), "scheme"),
        (local().bearer("hunter2\nmore"), "`authorization`"),
        (local().trust(b"hunter2"), "PEM"),
    ];
    for (builder, cause) in scenarios {
        let error: ProviderError = builder.build().unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(text.contains(cause) && !text.contains("hunter2"), "{text}");
    }
}

#[tokio::test]
async fn https_needs_a_certificate_that_is_trusted() {
    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (ours, another) = (certify(), certify());
    let key = PrivateKeyDer::Pkcs8(ours.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "the client uses ring too")]
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![ours.cert.der().clone()], key).unwrap());
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().take(2) {
            let mut tls =
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket.unwrap());
            if tls.read(&mut [0; 4096]).is_ok() {
                tls.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
            }
        }
    });
    let trusting = |pem: String| ping(Provider::builder("acme", &url).trust(pem.as_bytes()));

    let outcome = trusting(another.cert.pem()).call(&()).await;
    assert!(matches!(&outcome, Outcome::Retry { reason, .. } if reason.contains("certificate")));
    let saved_on_windows = format!("\u{feff}{}\r\n", ours.cert.pem().replace('\n', "\r\n"));
    assert_eq!(trusting(saved_on_windows).call(&()).await, Outcome::Done(()));
}
