//! One request on the wire: never repeated, never redirected, with a bounded response.

use std::{error::Error, sync::Arc, time::Duration};

use rustls::{ClientConfig, RootCertStore, pki_types::CertificateDer};
use url::{Host, Url};

use super::{ProviderError, Reply, request::Prepared};

pub(super) struct Transport {
    client: reqwest::Client,
    response_limit: usize,
}

pub(super) enum Failure {
    /// There was no connection, so the provider saw nothing.
    NotSent(String),
    /// The request may have arrived.
    Lost(String),
}

impl Transport {
    pub(super) fn new(
        base: &Url,
        own_roots: Vec<CertificateDer<'static>>,
        connect_limit: Duration,
        response_limit: usize,
    ) -> Result<Self, ProviderError> {
        let mut roots = RootCertStore::empty();
        for root in own_roots {
            roots.add(root).map_err(|_| ProviderError::Certificate)?;
        }
        if base.scheme() == "https" {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            if roots.is_empty() {
                return Err(ProviderError::NoRoots);
            }
        }
        // The provider is passed, not installed, to leave the program's own choice alone.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs no aws-lc")]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(ring)
            .with_safe_default_protocol_versions()
            .map_err(|error| ProviderError::Client(error.to_string()))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(connect_limit)
            .user_agent(concat!("gavotte-calls/", env!("CARGO_PKG_VERSION")));
        if is_loopback(base) {
            client = client.no_proxy();
        }
        let client = client.build().map_err(|error| ProviderError::Client(causes(error)))?;
        Ok(Self { client, response_limit })
    }

    /// Fills `reply` as it arrives, so that a failure or a time limit leaves the part that came.
    pub(super) async fn send(
        &self,
        request: &Prepared,
        reply: &mut Option<Reply>,
    ) -> Result<(), Failure> {
        let mut outgoing = reqwest::Request::new(request.method.clone(), request.url.clone());
        *outgoing.headers_mut() = request.headers.clone();
        *outgoing.body_mut() = request.body.clone().map(Into::into);
        let lost = |error| Failure::Lost(format!("the reply was lost: {}", causes(error)));

        let mut response = match self.client.execute(outgoing).await {
            Ok(response) => response,
            Err(error) if error.is_connect() => {
                return Err(Failure::NotSent(format!("cannot connect: {}", causes(error))));
            }
            Err(error) => return Err(lost(error)),
        };
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = &mut reply.insert(Reply { status, headers, body: Vec::new() }).body;
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            let room = self.response_limit - body.len();
            body.extend(&chunk[..chunk.len().min(room)]);
            if chunk.len() > room {
                return Err(Failure::Lost(format!(
                    "the response is longer than {} bytes; raise `response_limit` if that is right",
                    self.response_limit
                )));
            }
        }
        Ok(())
    }
}

/// A proxy from the environment would take "this machine" for its own.
fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The error and its sources, without the URL, which may hold a credential.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
