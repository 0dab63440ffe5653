//! The private stack, on real servers.

mod lifetime;
mod process;
mod servers;
mod settings;

use std::process::Command;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(180);
const CHILD: &str = "STACK_TEST_CHILD";

/// A command that runs the current test in a new process, or `None` in that process.
fn rerun() -> Option<Command> {
    if std::env::var_os(CHILD).is_some() {
        return None;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    let test = std::thread::current().name().unwrap().to_owned();
    command.args([&test, "--exact", "--include-ignored", "--nocapture"]).env(CHILD, "1");
    Some(command)
}

/// One column of `ps` for a process; empty if there is no such process.
fn ps(column: &str, pid: u32) -> String {
    let arguments = ["-ww", "-o", &format!("{column}="), "-p", &pid.to_string()];
    let output = Command::new("ps").args(arguments).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// A zombie counts as gone: not every container's init reaps orphans.
fn is_alive(pid: u32) -> bool {
    ps("stat", pid).chars().next().is_some_and(|state| state != 'Z')
}

async fn until(what: &str, condition: impl Fn() -> bool) {
    gavotte_test::eventually(what, PATIENCE, async || condition().then_some(())).await.unwrap();
}
