//! Finding a PostgreSQL or Java that is already on this machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::Error;

pub(super) const POSTGRES_SETTING: &str = "GAVOTTE_POSTGRES_BIN";
pub(super) const JAVA_SETTING: &str = "GAVOTTE_JAVA";
const DOWNLOAD_SETTING: &str = "GAVOTTE_DOWNLOAD";

/// The folder of PostgreSQL's programs. `command` runs a program as the server's user.
pub(super) fn postgres(command: impl Fn(PathBuf) -> Command) -> Result<Option<PathBuf>, Error> {
    let configured = output(Command::new("pg_config").arg("--bindir"));
    let candidates = (configured.map(|folder| PathBuf::from(folder.trim_end())).into_iter())
        .chain(on_path("initdb").filter_map(|initdb| Some(initdb.parent()?.into())))
        .chain(versions("/usr/lib/postgresql", "", "bin"))
        .chain(versions("/usr", "pgsql-", "bin"))
        .chain(versions("/opt/homebrew/opt", "postgresql", "bin"))
        .chain(versions("/usr/local/opt", "postgresql", "bin"));
    let wanted = "a folder with `initdb` and `postgres`, version 15 or later, \
                  that the server's user (`nobody` for root) can run";
    choose(POSTGRES_SETTING, wanted, candidates, |bin| {
        ["initdb", "postgres"].iter().all(|name| is_at_least(15, command(bin.join(name))))
    })
}

/// The `java` program.
pub(super) fn java() -> Result<Option<PathBuf>, Error> {
    let candidates = on_path("java")
        .chain(path_setting("JAVA_HOME").map(|home| home.join("bin/java")))
        .chain(versions("/usr/lib/jvm", "", "bin/java"))
        .chain(versions("/opt/homebrew/opt", "openjdk", "bin/java"));
    let wanted = "a `java` program, version 17 or later";
    choose(JAVA_SETTING, wanted, candidates, |java| is_at_least(17, Command::new(java)))
}

/// A path from the environment, made absolute because servers run in their own folders.
pub(super) fn path_setting(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

fn choose(
    setting: &'static str,
    wanted: &str,
    mut candidates: impl Iterator<Item = PathBuf>,
    is_usable: impl Fn(&Path) -> bool,
) -> Result<Option<PathBuf>, Error> {
    if download_is_forced()? {
        return Ok(None);
    }
    match path_setting(setting) {
        None => Ok(candidates.find(|path| is_usable(path))),
        Some(path) if is_usable(&path) => Ok(Some(path)),
        Some(path) => {
            let problem = format!("is {path:?}, which is not {wanted}; correct it or unset it");
            Err(Error::Setting { name: setting, problem })
        }
    }
}

fn download_is_forced() -> Result<bool, Error> {
    let value = env::var_os(DOWNLOAD_SETTING).unwrap_or_default();
    match value.to_str() {
        Some("1") => Ok(true),
        Some("0" | "") => Ok(false),
        _ => Err(Error::Setting {
            name: DOWNLOAD_SETTING,
            problem: format!("is {value:?}; set it to 1 or 0"),
        }),
    }
}

fn on_path(program: &str) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().filter_map(move |folder| folder.join(program).canonicalize().ok())
}

/// The paths `parent/prefix*/suffix`, in order of name.
fn versions(parent: &str, prefix: &str, suffix: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = (fs::read_dir(parent).into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path().join(suffix))
        .collect();
    paths.sort();
    paths
}

/// Both programs print their major version as the first number. Java 8 refuses the flag.
fn is_at_least(minimum: u32, mut program: Command) -> bool {
    output(program.arg("--version").current_dir("/"))
        .and_then(|text| text.split(|c: char| !c.is_ascii_digit()).find_map(|n| n.parse().ok()))
        .is_some_and(|major: u32| major >= minimum)
}

fn output(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}
