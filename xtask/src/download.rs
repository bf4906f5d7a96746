//! Downloads a file from its makers' release and verifies the published checksum.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::process;

pub fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Saves `name` as an executable file. `checksums` is the release's file that lists its checksum.
/// Nothing is left at `destination` unless they match.
pub fn verified(release: &str, name: &str, checksums: &str, destination: &Path) -> Result<()> {
    let partial = destination.with_extension("partial");
    eprintln!("Downloading {release}/{name}");
    let published = String::from_utf8(download(&format!("{release}/{checksums}"), &partial)?)?;
    let line = published.lines().find(|line| line.ends_with(name) || !line.contains(' ')).unwrap_or_default();
    let bytes = download(&format!("{release}/{name}"), &partial)?;
    let expected = line.split(' ').next().unwrap_or_default();
    let actual = hex(&bytes);
    ensure!(
        expected.eq_ignore_ascii_case(&actual),
        "the checksum of {name} is {actual}, but its release says {expected:?}"
    );
    fs::write(&partial, bytes)?;
    fs::set_permissions(&partial, fs::Permissions::from_mode(0o755))?;
    Ok(fs::rename(partial, destination)?)
}

/// Through curl or wget, one of which rustup needed too.
fn download(url: &str, scratch: &Path) -> Result<Vec<u8>> {
    let curl = on_path("curl").map(|curl| (curl, ["--fail", "--location", "--progress-bar", "--output"].as_slice()));
    let (program, flags) = curl
        .or_else(|| Some((on_path("wget")?, ["--output-document"].as_slice())))
        .context("install curl, wget or micromamba")?;
    let mut command = Command::new(program);
    command.args(flags).arg(scratch).arg(url);
    let bytes =
        process::run(command).and_then(|()| Ok(fs::read(scratch)?)).with_context(|| format!("downloading {url}"));
    let _ = fs::remove_file(scratch);
    bytes
}

pub fn hex(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    const PROGRAM: &str = "#!/bin/sh\necho fetched\n";

    fn release(checksum: String) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().take(2) {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let body = if head[0].contains(".sha256") { &checksum } else { PROGRAM };
                write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                    .unwrap();
            }
        });
        format!("http://{address}")
    }

    #[test]
    fn a_download_that_matches_its_checksum_is_installed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("micromamba");
        verified(&release(format!("{}\n", hex(PROGRAM.as_bytes()))), "micromamba", "micromamba.sha256", &path).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), PROGRAM);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o755);
    }

    #[test]
    fn a_download_that_does_not_is_refused_and_leaves_nothing() {
        for checksum in [hex(b"another program"), String::new()] {
            let folder = tempfile::tempdir().unwrap();
            let error =
                verified(&release(checksum), "micromamba", "micromamba.sha256", &folder.path().join("micromamba"))
                    .unwrap_err();
            assert!(error.to_string().contains("checksum"), "{error}");
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        }
    }
}
