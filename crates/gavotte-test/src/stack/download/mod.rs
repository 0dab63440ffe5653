//! The pinned builds of PostgreSQL, Java and Kafka, and how each is unpacked.

mod cache;
mod fetch;
#[cfg(test)]
mod tests;

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use self::cache::Cache;
use self::fetch::Pin;
use super::Error;
use super::installed::{JAVA_SETTING, POSTGRES_SETTING};

const MAVEN_CENTRAL: &str = "https://repo.maven.apache.org/maven2";
const CONDA_FORGE: &str = "https://conda.anaconda.org/conda-forge";

/// The folder that holds PostgreSQL's `bin`, `lib` and `share`.
pub(super) fn postgres() -> Result<PathBuf, Error> {
    const VERSION: &str = "18.4.0";
    let (platform, sha256) = match (OS, ARCH) {
        ("linux", "x86_64") => {
            ("linux-amd64", "401d4e69baba9072d3772607710df0d47b39a7632c6b01b2a5f5d85a9514e212")
        }
        ("linux", "aarch64") => {
            ("linux-arm64v8", "a9ec284923b9a7d2db41509bfb88c3d0eeb9f4aa5e2b29ea0aac5e8dbaf4c335")
        }
        ("macos", "aarch64") => {
            ("darwin-arm64v8", "ab698c4486a795d2aa8a158b3a41e1201a77e7ff72a6255094cd5900080853c2")
        }
        _ => return Err(Error::NoDownload { program: "PostgreSQL", setting: POSTGRES_SETTING }),
    };
    let artifact = format!("embedded-postgres-binaries-{platform}");
    let url = format!(
        "{MAVEN_CENTRAL}/io/zonky/test/postgres/{artifact}/{VERSION}/{artifact}-{VERSION}.jar"
    );
    Cache::of_user()?.get(&format!("postgres-{VERSION}"), &[Pin { url, sha256 }], |jar| {
        unpack_nested_tar(jar, "postgres-", |xz| Ok(Box::new(lzma_rust2::XzReader::new(xz, false))))
    })
}

/// The `java` program.
pub(super) fn java() -> Result<PathBuf, Error> {
    let (package, sha256) = match (OS, ARCH) {
        ("linux", "x86_64") => (
            "linux-64/openjdk-25.0.2-ha668962_0.conda",
            "3825a4c84676a8a5cc23b397a2911e4efa4a805daf2af764153bd904e142ec41",
        ),
        _ => return Err(Error::NoDownload { program: "Java", setting: JAVA_SETTING }),
    };
    let pin = Pin { url: format!("{CONDA_FORGE}/{package}"), sha256 };
    let folder = Cache::of_user()?.get("java-25.0.2", &[pin], |conda| {
        unpack_nested_tar(conda, "pkg-", |zstd| Ok(Box::new(zstd::Decoder::new(zstd)?)))
    })?;
    Ok(folder.join("lib/jvm/bin/java"))
}

/// The folder of Kafka's jars.
pub(super) fn kafka() -> Result<PathBuf, Error> {
    let pins: Vec<_> = include_str!("kafka-jars.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(' '))
        .map(|(sha256, path)| Pin { url: format!("{MAVEN_CENTRAL}/{path}"), sha256 })
        .collect();
    Cache::of_user()?.get("kafka-4.4.0", &pins, |_| Ok(()))
}

type Stream<'a> = Box<dyn Read + 'a>;

/// Replaces a zip file with the contents of the compressed tar in it whose name has `prefix`.
fn unpack_nested_tar(
    file: &Path,
    prefix: &str,
    decompress: fn(Stream<'_>) -> io::Result<Stream<'_>>,
) -> io::Result<()> {
    let mut zip = zip::ZipArchive::new(File::open(file)?)?;
    let index = (zip.file_names())
        .position(|name| name.is_ok_and(|name| name.starts_with(prefix)))
        .ok_or_else(|| io::Error::other(format!("it has no {prefix}* entry")))?;
    let tar = decompress(Box::new(BufReader::new(zip.by_index(index)?)))?;
    tar::Archive::new(tar).unpack(file.with_file_name(""))?;
    fs::remove_file(file)
}
