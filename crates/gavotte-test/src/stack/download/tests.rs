use std::io::{BufRead, Write};
use std::net::TcpListener;
use std::thread;

use super::*;

const ABC_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// Pins a three-byte file on a server that sends each of `bodies` once, then closes.
fn serve(bodies: &'static [&str]) -> [Pin; 1] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/file", listener.local_addr().unwrap());
    thread::spawn(move || {
        for body in bodies {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\n{body}").unwrap();
        }
    });
    [Pin { url, sha256: ABC_SHA256 }]
}

fn read(cache: &Path, pins: &[Pin]) -> Result<String, Error> {
    let entry = Cache(cache.into()).get("test", pins, |_| Ok(()))?;
    Ok(fs::read_to_string(entry.join("file")).unwrap())
}

#[test]
fn a_changed_file_is_refused_and_not_cached() {
    let (cache, pins) = (tempfile::tempdir().unwrap(), serve(&["abd", "abc"]));
    assert!(matches!(read(cache.path(), &pins), Err(Error::Checksum { .. })));
    assert_eq!(read(cache.path(), &pins).unwrap(), "abc");
}

#[test]
fn a_cut_connection_is_retried() {
    let cache = tempfile::tempdir().unwrap();
    assert_eq!(read(cache.path(), &serve(&["a", "abc"])).unwrap(), "abc");
}

#[test]
fn callers_at_the_same_time_share_one_download() {
    let (cache, pins) = (tempfile::tempdir().unwrap(), serve(&["abc"]));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(read(cache.path(), &pins).unwrap(), "abc"));
        }
    });
}

#[test]
fn an_interrupted_install_leaves_nothing_in_the_next() {
    let (folder, pins) = (tempfile::tempdir().unwrap(), serve(&["abc", "abc"]));
    let cache = Cache(folder.path().into());
    let interrupted = cache.get("test", &pins, |file| {
        fs::write(file.with_file_name("half"), "")?;
        Err(io::ErrorKind::Interrupted.into())
    });
    assert!(interrupted.is_err());
    assert!(!cache.get("test", &pins, |_| Ok(())).unwrap().join("half").exists());
}
