//! The demo's child processes and their databases.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gavotte_test::eventually;
use gavotte_test::stack::{Process, free_port};
use sqlx::{Connection, PgConnection};
use tokio::net::TcpStream;

use super::services::{self, PROVIDERS, SERVICES, Service};
use super::stack::{PARTITIONS, Stack};

/// Only a failure waits this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(90);

/// All that a child keeps of the user's environment, so that no setting there can redirect it.
const INHERITED: [&str; 3] = ["LD_LIBRARY_PATH", "LLVM_PROFILE_FILE", "RUST_BACKTRACE"];

pub(super) struct System<'a> {
    pub(super) http: reqwest::Client,
    stack: &'a Stack,
    ports: BTreeMap<&'static str, u16>,
    processes: RefCell<BTreeMap<&'static str, Process>>,
}

impl<'a> System<'a> {
    /// Starts every service, and waits until each reads its sagas.
    pub(super) async fn start(stack: &'a Stack) -> Result<Self> {
        let names = SERVICES.iter().map(|service| service.name);
        say!("Starting {}", names.clone().collect::<Vec<_>>().join(", "));
        let ports = names.clone().map(|name| Ok((name, free_port()?))).collect::<Result<_>>()?;
        let system =
            Self { http: super::client::build()?, stack, ports, processes: RefCell::default() };
        for name in names {
            if name != PROVIDERS {
                stack.postgres.create_database(name).await?;
            }
            system.revive(name)?;
        }
        for service in SERVICES {
            let (name, ready) = (service.name, async || system.is_ready(service).await);
            let ready =
                system.until("it to start", async || Ok(ready().await?.then_some(()))).await;
            system.check_alive()?;
            ready.with_context(|| format!("`{name}` is not ready:\n{}", system.log_tail(name)))?;
        }
        Ok(system)
    }

    /// Starts a service, unless it has been started and not killed.
    pub(super) fn revive(&self, name: &str) -> Result<()> {
        let name = services::find(name)?.name;
        if self.processes.borrow().contains_key(name) {
            return Ok(());
        }
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["demo-service", name]).current_dir(self.stack.logs.path()).env_clear();
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs(self.stack.broker_settings()).envs([
            ("GAVOTTE_DATABASE_URL", self.stack.postgres.url(name)),
            ("GAVOTTE_LISTEN", self.address(name)),
            ("PROVIDERS_LISTEN", self.address(PROVIDERS)),
            ("PROVIDERS_URL", self.url(PROVIDERS, "")),
            ("PROVIDERS_TOKEN", gavotte_providers::TOKEN.to_owned()),
            ("PARCELS_WEBHOOK_URL", self.url("dispatch", "/webhooks/comet")),
            ("PARCELS_WEBHOOK_SECRET", gavotte_providers::carriers::WEBHOOK_SECRET.to_owned()),
        ]);
        let process = Process::spawn(&mut command, self.log(name))?;
        self.processes.borrow_mut().insert(name, process);
        Ok(())
    }

    /// Ends a service with SIGKILL. It stays down until [`revive`](Self::revive).
    pub(super) fn kill(&self, name: &str) {
        self.processes.borrow_mut().remove(name);
    }

    pub(super) fn url(&self, service: &str, path: &str) -> String {
        format!("http://{}{path}", self.address(service))
    }

    pub(super) fn log(&self, service: &str) -> PathBuf {
        self.stack.logs.path().join(format!("{service}.log"))
    }

    /// The end of a running service's log.
    pub(super) fn log_tail(&self, service: &str) -> String {
        self.processes.borrow().get(service).map(Process::log_tail).unwrap_or_default()
    }

    pub(super) async fn database(&self, service: &str) -> Result<PgConnection> {
        Ok(PgConnection::connect(&self.stack.postgres.url(service)).await?)
    }

    /// Fails if a service has exited by itself.
    pub(super) fn check_alive(&self) -> Result<()> {
        match self.processes.borrow().iter().find(|(_, process)| !process.is_running()) {
            Some((name, process)) => bail!("`{name}` exited. It said:\n{}", process.log_tail()),
            None => Ok(()),
        }
    }

    /// Repeats `probe` until it has a value, it fails, or a service exits.
    pub(super) async fn until<T>(
        &self,
        what: &str,
        mut probe: impl AsyncFnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let probe = async || {
            let found = probe().await;
            self.check_alive().and(found).transpose()
        };
        eventually(what, PATIENCE, probe).await?
    }

    fn address(&self, service: &str) -> String {
        format!("127.0.0.1:{}", self.ports[service])
    }

    async fn is_ready(&self, service: &Service) -> Result<bool> {
        if service.http && TcpStream::connect(self.address(service.name)).await.is_err() {
            return Ok(false);
        }
        Ok(service.name == PROVIDERS || self.partitions_read(service.name).await? >= PARTITIONS)
    }

    /// A trip that began before its services had their partitions could miss its deadlines.
    async fn partitions_read(&self, service: &str) -> Result<i32> {
        let mut database = self.database(service).await?;
        let count = format!("select count(*)::int from gavotte_{service}.logs");
        let count = sqlx::query_scalar(sqlx::AssertSqlSafe(count)).fetch_one(&mut database).await;
        match count {
            Err(sqlx::Error::Database(error)) if error.code().is_some_and(|it| it == "42P01") => {
                Ok(0) // The service has yet to create the table.
            }
            count => Ok(count?),
        }
    }
}
