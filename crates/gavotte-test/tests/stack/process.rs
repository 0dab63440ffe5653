//! Supervised commands, ports and waiting.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use gavotte_test::eventually;
use gavotte_test::stack::{Process, Scratch, free_port};

use crate::{PATIENCE, is_alive, until};

/// Starts `script` and waits for its first line of output.
async fn shell(script: &str) -> (Process, Scratch) {
    let logs = Scratch::new("shell").unwrap();
    let log = logs.path().join("log");
    let process = Process::spawn(Command::new("sh").args(["-c", script]), log).unwrap();
    until("a line of output", || process.log_tail().contains('\n')).await;
    (process, logs)
}

#[tokio::test]
async fn terminate_returns_the_status_of_a_clean_shutdown() {
    let (process, _logs) =
        shell("trap 'echo bye >&2; exit 7' TERM; sleep 600 & echo up; wait").await;
    assert_eq!(process.terminate(PATIENCE).code(), Some(7));
    assert_eq!(process.log_tail(), "up\nbye\n");
}

#[tokio::test]
async fn terminate_kills_a_process_that_ignores_it() {
    let (process, _logs) = shell("trap '' TERM; echo up; sleep 600").await;
    assert_eq!(process.terminate(Duration::from_millis(50)).signal(), Some(9));
}

#[tokio::test]
async fn kill_and_drop_end_the_process_and_its_children() {
    for by_drop in [false, true] {
        let (process, _logs) = shell("sleep 600 & echo $!; wait").await;
        let (pid, child) = (process.pid(), process.log_tail().trim().parse().unwrap());
        assert!(process.is_running() && is_alive(child));
        if by_drop {
            drop(process);
        } else {
            process.kill();
            assert!(!process.is_running());
        }
        assert!(!is_alive(pid));
        until("the child to end", || !is_alive(child)).await;
    }
}

#[test]
fn a_missing_program_is_named() {
    let logs = Scratch::new("missing").unwrap();
    let error = Process::spawn(&mut Command::new("no-such"), logs.path().join("log")).unwrap_err();
    assert!(error.to_string().starts_with("could not start no-such: "), "{error}");
}

#[test]
fn free_ports_do_not_repeat() {
    assert_eq!((0..500).map(|_| free_port().unwrap()).collect::<HashSet<_>>().len(), 500);
}

#[tokio::test]
async fn eventually_polls_until_there_is_a_value() {
    let mut answers = [None, None, Some(3)].into_iter();
    assert_eq!(eventually("three", PATIENCE, async || answers.next()?).await.unwrap(), 3);
}

#[tokio::test]
async fn eventually_gives_up_on_a_probe_that_hangs() {
    let hang = std::future::pending::<Option<()>>;
    let error = eventually("a reply", Duration::from_millis(5), hang).await.unwrap_err();
    assert_eq!(error.to_string(), "gave up after 5ms waiting for a reply");
}
