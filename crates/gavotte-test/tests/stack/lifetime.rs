//! However the owning process ends, nothing of its stack is left.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::OnceLock;
use std::thread;

use gavotte_test::stack::{Kafka, Postgres, Process, Profile, Scratch};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgrp};
use sqlx::{Connection, PgConnection};
use tokio::signal::unix::{SignalKind, signal};

use crate::{is_alive, rerun, until};

static STACK: OnceLock<(Postgres, Option<Kafka>, Process, Scratch)> = OnceLock::new();

/// Runs a process that owns a stack and then calls `end`, and checks what it leaves.
async fn leaves_nothing(with_kafka: bool, end: impl AsyncFnOnce()) {
    let Some(mut command) = rerun() else {
        own_a_stack(with_kafka).await;
        return end().await;
    };
    let (logs, temp) = (Scratch::new("logs").unwrap(), Scratch::new("temp").unwrap());
    fs::set_permissions(temp.path(), Permissions::from_mode(0o755)).unwrap();
    let log = logs.path().join("owner");
    let owner = Process::spawn(command.env("TMPDIR", temp.path()), &log).unwrap();
    until("the owner to end", || !owner.is_running()).await;

    let output = fs::read_to_string(log).unwrap();
    let pids: Vec<u32> =
        output.lines().filter_map(|line| line.split_once("started ")?.1.parse().ok()).collect();
    assert_eq!(pids.len(), 3 + usize::from(with_kafka), "{output}");
    until("its processes to end", || !pids.iter().copied().any(is_alive)).await;
    until("its folders to go", || fs::read_dir(temp.path()).unwrap().next().is_none()).await;
}

async fn own_a_stack(with_kafka: bool) {
    let start = move || {
        let logs = Scratch::new("service").unwrap();
        let service = Process::spawn(Command::new("sleep").arg("600"), logs.path().join("log"));
        let kafka = with_kafka.then(|| Kafka::start(Profile::Test).unwrap());
        (Postgres::start(Profile::Test).unwrap(), kafka, service.unwrap(), logs)
    };
    // The stack must outlive the thread that started it.
    let (postgres, kafka, service, _) = STACK.get_or_init(|| thread::spawn(start).join().unwrap());

    // A backend that is computing does not notice a postmaster that merely vanished.
    let mut connection = PgConnection::connect(&postgres.url("postgres")).await.unwrap();
    let backend: i32 =
        sqlx::query_scalar("SELECT pg_backend_pid()").fetch_one(&mut connection).await.unwrap();
    let spin = "SET statement_timeout = '200s'; DO $$ BEGIN LOOP END LOOP; END $$";
    tokio::spawn(async move { sqlx::raw_sql(spin).execute(&mut connection).await });
    until("a busy backend", || crate::ps("args", backend.cast_unsigned()).ends_with("DO")).await;

    let pids = [postgres.pid(), backend.cast_unsigned(), service.pid()];
    for pid in pids.into_iter().chain(kafka.as_ref().map(Kafka::pid)) {
        assert!(is_alive(pid));
        println!("started {pid}");
    }
}

#[tokio::test]
async fn sigkill() {
    leaves_nothing(true, async || kill(Pid::this(), Signal::SIGKILL).unwrap()).await;
}

#[tokio::test]
async fn ctrl_c() {
    leaves_nothing(false, async || {
        let mut interrupts = signal(SignalKind::interrupt()).unwrap();
        // As a terminal does. The group is the one that `Process` made for this owner.
        killpg(getpgrp(), Signal::SIGINT).unwrap();
        interrupts.recv().await;
        std::process::exit(130);
    })
    .await;
}

#[tokio::test]
async fn a_failed_test() {
    leaves_nothing(false, async || panic!("this test fails on purpose")).await;
}

#[tokio::test]
async fn exit() {
    leaves_nothing(false, async || std::process::exit(0)).await;
}
