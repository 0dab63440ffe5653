//! Downloading files in parallel and checking them against their pins.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use ring::digest::{Context, SHA256};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::stack::Error;

const CONNECTIONS: usize = 8;
const ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(300);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// A file and the checksum that it must have.
pub(super) struct Pin {
    pub(super) url: String,
    pub(super) sha256: &'static str,
}

impl Pin {
    pub(super) fn path_in(&self, folder: &Path) -> PathBuf {
        folder.join(self.url.rsplit('/').next().unwrap_or_default())
    }
}

/// Unlike `eprintln!`, this is not captured in tests, where a silent download looks like a hang.
pub(super) fn report(name: &str, news: impl Display) {
    let _ = writeln!(io::stderr().lock(), "{name}: {news}");
}

/// Downloads `pins` into `folder`, starting no more after the first failure.
pub(super) fn fetch_all(name: &str, pins: &[Pin], folder: &Path) -> Result<(), Error> {
    let fetcher = Fetcher { agent: agent(), folder, bytes: AtomicUsize::new(0) };
    let (next, failure) = (AtomicUsize::new(0), OnceLock::new());
    thread::scope(|scope| {
        // Nothing is sent: the channel closes when the last worker ends.
        let (working, workers) = mpsc::channel::<()>();
        for working in vec![working; CONNECTIONS] {
            let (fetcher, next, failure) = (&fetcher, &next, &failure);
            scope.spawn(move || {
                while let (None, Some(pin)) = (failure.get(), pins.get(next.fetch_add(1, Relaxed)))
                {
                    if let Err(error) = fetcher.fetch(pin) {
                        let _ = failure.set(error);
                    }
                }
                drop(working);
            });
        }
        while workers.recv_timeout(REPORT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let file = next.load(Relaxed).min(pins.len());
            let megabytes = fetcher.bytes.load(Relaxed) / 1_000_000;
            report(name, format_args!("{megabytes} MB so far, file {file} of {}", pins.len()));
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum secrecy, which public, pinned files do not need"
)]
fn agent() -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build();
    Agent::config_builder()
        .tls_config(tls)
        .timeout_connect(Some(STALL_TIMEOUT))
        .timeout_per_read(Some(STALL_TIMEOUT))
        .build()
        .into()
}

struct Fetcher<'a> {
    agent: Agent,
    folder: &'a Path,
    bytes: AtomicUsize,
}

impl Fetcher<'_> {
    fn fetch(&self, pin: &Pin) -> Result<(), Error> {
        for attempt in 1..ATTEMPTS {
            match self.fetch_once(pin) {
                Err(Error::Download { .. }) => thread::sleep(RETRY_PAUSE * attempt),
                outcome => return outcome,
            }
        }
        self.fetch_once(pin)
    }

    fn fetch_once(&self, pin: &Pin) -> Result<(), Error> {
        let failed = |cause| Error::Download { url: pin.url.clone(), cause };
        let response = self.agent.get(&pin.url).call().map_err(|error| failed(error.into_io()))?;
        let mut body = response.into_body().into_reader();
        let path = pin.path_in(self.folder);
        let mut file = File::create(&path).map_err(Error::io("create", &path))?;
        let mut checksum = Context::new(&SHA256);
        let mut buffer = vec![0; 64 * 1024];
        while let length @ 1.. = body.read(&mut buffer).map_err(failed)? {
            checksum.update(&buffer[..length]);
            file.write_all(&buffer[..length]).map_err(Error::io("write", &path))?;
            self.bytes.fetch_add(length, Relaxed);
        }
        let actual = hex::encode(checksum.finish());
        if actual == pin.sha256 {
            return Ok(());
        }
        Err(Error::Checksum { url: pin.url.clone(), expected: pin.sha256.into(), actual })
    }
}
