//! Fetches the pinned tools from conda-forge into a cache.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::process;

const MICROMAMBA: &str = "https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0";

/// Tools that are fetched together, so that the demo need not wait for what only tests use.
#[derive(Clone, Copy)]
pub enum Set {
    ControlPlane,
    Test,
}

impl Set {
    fn packages(self) -> &'static [&'static str] {
        match self {
            Self::ControlPlane => &["etcd=3.4.16", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3"],
            Self::Test => &["kubernetes-helm=4.2.0", "prometheus=2.34.0", "actionlint=1.7.12"],
        }
    }

    /// The path of one of the set's programs, fetched first if need be.
    pub fn program(self, name: &str) -> Result<PathBuf> {
        Ok(self.fetch()?.join(name))
    }

    /// The folder that holds the set's programs.
    pub fn fetch(self) -> Result<PathBuf> {
        let (cache, packages) = (cache()?, self.packages());
        let prefix = cache.join(&hex(packages.join(" ").as_bytes())[..12]);
        let complete = prefix.join(".complete");
        if !complete.exists() {
            fs::create_dir_all(&cache)?;
            let lock = fs::File::create(cache.join(".lock"))?;
            lock.lock()?;
            if !complete.exists() {
                eprintln!("Fetching {} into {}", packages.join(", "), prefix.display());
                let _ = fs::remove_dir_all(&prefix);
                let mut create = Command::new(installer(&cache)?);
                create
                    .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
                    .arg(&prefix)
                    .args(packages);
                create
                    .env("CONDA_PKGS_DIRS", cache.join("packages"))
                    .env("MAMBA_ROOT_PREFIX", cache.join("mamba"))
                    .stdout(std::io::stderr());
                process::run(create)?;
                fs::write(complete, "")?;
            }
        }
        Ok(prefix.join("bin"))
    }
}

fn cache() -> Result<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared =
        || Some(variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("mergegate"));
    variable("MERGEGATE_TOOLS").or_else(shared).context("set HOME or MERGEGATE_TOOLS, so that the tools have a place")
}

fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn installer(cache: &Path) -> Result<PathBuf> {
    let own = cache.join("micromamba");
    let found =
        ["micromamba", "mamba", "conda"].into_iter().find_map(on_path).or_else(|| own.exists().then(|| own.clone()));
    found.map_or_else(|| download_micromamba(MICROMAMBA, &own).map(|()| own), Ok)
}

/// Nothing is left at `destination` unless it matches the release's published checksum.
fn download_micromamba(release: &str, destination: &Path) -> Result<()> {
    let platform = if cfg!(target_arch = "aarch64") { "linux-aarch64" } else { "linux-64" };
    let (url, partial) = (format!("{release}/micromamba-{platform}"), destination.with_extension("partial"));
    eprintln!("Downloading {url}");
    let published = String::from_utf8(download(&format!("{url}.sha256"), &partial)?)?;
    let program = download(&url, &partial)?;
    let (expected, actual) = (published.split_whitespace().next().unwrap_or_default(), hex(&program));
    ensure!(
        expected.eq_ignore_ascii_case(&actual),
        "micromamba's checksum is {actual}, but its release says {expected:?}"
    );
    fs::write(&partial, program)?;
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

fn hex(bytes: &[u8]) -> String {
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
        download_micromamba(&release(format!("{}  micromamba\n", hex(PROGRAM.as_bytes()))), &path).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), PROGRAM);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o755);
    }

    #[test]
    fn a_download_that_does_not_is_refused_and_leaves_nothing() {
        for checksum in [hex(b"another program"), String::new()] {
            let folder = tempfile::tempdir().unwrap();
            let error = download_micromamba(&release(checksum), &folder.path().join("micromamba")).unwrap_err();
            assert!(error.to_string().contains("checksum"), "{error}");
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        }
    }
}
