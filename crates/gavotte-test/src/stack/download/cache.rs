//! The folder that keeps downloads.
//!
//! An entry is built aside, under a file lock, and renamed into place. So an
//! entry that exists is complete, whoever else was running or was interrupted.

use std::env;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};

use super::fetch::{Pin, fetch_all, report};
use crate::stack::Error;
use crate::stack::installed::path_setting;

const SETTING: &str = "GAVOTTE_CACHE";

pub(super) struct Cache(pub(super) PathBuf);

impl Cache {
    pub(super) fn of_user() -> Result<Self, Error> {
        let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
        let default = || {
            let caches =
                path_setting("XDG_CACHE_HOME").or(env::home_dir().map(|h| h.join(in_home)));
            Some(caches?.join("gavotte"))
        };
        path_setting(SETTING).or_else(default).map(Self).ok_or_else(|| Error::Setting {
            name: SETTING,
            problem: "is not set and there is no home folder; set it to a writable folder".into(),
        })
    }

    /// The folder that holds `pins`, each downloaded once and passed through `unpack`.
    pub(super) fn get(
        &self,
        name: &str,
        pins: &[Pin],
        unpack: impl Fn(&Path) -> io::Result<()>,
    ) -> Result<PathBuf, Error> {
        // Named after its contents, so a changed pin never finds a stale entry.
        let checksums: String = pins.iter().map(|pin| pin.sha256).collect();
        let id = hex::encode(&digest(&SHA256, checksums.as_bytes()).as_ref()[..6]);
        let entry = self.0.join(format!("{name}-{id}"));
        if entry.is_dir() {
            return Ok(entry);
        }
        let _lock = self.lock(name, &entry).map_err(|cause| Error::Setting {
            name: SETTING,
            problem: format!("must name a writable folder, but {:?} gives: {cause}", self.0),
        })?;
        if entry.is_dir() {
            return Ok(entry);
        }

        let partial = entry.with_added_extension("part");
        if partial.exists() {
            fs::remove_dir_all(&partial).map_err(Error::io("remove", &partial))?;
        }
        fs::create_dir(&partial).map_err(Error::io("create", &partial))?;
        report(name, format_args!("downloading to {}", entry.display()));
        fetch_all(name, pins, &partial)?;
        report(name, "verified; installing");
        for file in pins.iter().map(|pin| pin.path_in(&partial)) {
            unpack(&file).map_err(Error::io("unpack", &file))?;
        }
        fs::rename(&partial, &entry).map_err(Error::io("create", &entry))?;
        report(name, "ready");
        Ok(entry)
    }

    fn lock(&self, name: &str, entry: &Path) -> io::Result<File> {
        fs::create_dir_all(&self.0)?;
        let file = File::create(entry.with_added_extension("lock"))?;
        if file.try_lock().is_err() {
            report(name, "waiting for a download that is already running");
            file.lock()?;
        }
        Ok(file)
    }
}
