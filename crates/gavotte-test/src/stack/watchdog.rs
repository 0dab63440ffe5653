//! Clean-up that happens even if this process is killed.
//!
//! A watchdog is a shell that reads a pipe, which the kernel closes when this
//! process ends. It has its own process group, so Ctrl-C does not reach it.

use std::ffi::OsStr;
use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::unistd::Pid;

use super::Error;

#[derive(Debug)]
pub(super) struct Watchdog {
    shell: Child,
    pipe: PipeWriter,
}

impl Watchdog {
    /// Runs `script`, with `argument` as `$1`, on drop or when this process ends.
    pub(super) fn arm(script: &str, argument: impl AsRef<OsStr>) -> Result<Self, Error> {
        let spawn = || {
            let (reader, pipe) = io::pipe()?;
            let shell = Command::new("/bin/sh")
                .arg("-c")
                .arg(format!("trap '' HUP INT QUIT TERM; read -r _; {script}"))
                .arg("gavotte-watchdog")
                .arg(argument)
                .stdin(reader)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0)
                .spawn()?;
            Ok(Self { shell, pipe })
        };
        spawn().map_err(Error::io("start", "/bin/sh"))
    }

    /// The shell's process group. Its id cannot be reused until the drop reaps the shell.
    pub(super) fn group(&self) -> Pid {
        Pid::from_raw(self.shell.id().cast_signed())
    }

    /// After this process ends, the script also waits for every holder of a lease to end.
    pub(super) fn lease(&self) -> io::Result<Stdio> {
        self.pipe.try_clone().map(Stdio::from)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // The write fails only if the shell has been killed with its group.
        let _ = self.pipe.write_all(b"\n");
        let _ = self.shell.wait();
    }
}
