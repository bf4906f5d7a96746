//! Fetches the pinned tools from conda-forge into a cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::download::{hex, on_path, verified};
use crate::process;

const MICROMAMBA: &str = "https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0";
const PROMETHEUS: &str = "https://github.com/prometheus/prometheus/releases/download/v2.53.0";
/// The newest release that conda-forge has. `.ci/run` also tries the oldest that mergegate supports.
const KUBERNETES: &str = "1.34.3";
const ARM: bool = cfg!(target_arch = "aarch64");

/// Tools that are fetched together, so that the demo need not wait for what only tests use.
#[derive(Clone, Copy)]
pub enum Set {
    ControlPlane,
    Test,
    /// The version that Argo CD's health checks are written in.
    Lua,
    Flux,
    Lint,
    Bench,
}

impl Set {
    fn packages(self) -> Vec<String> {
        let version = kubernetes_version();
        let server = format!("kubernetes-server={version}");
        let client = format!("kubernetes-client={version}");
        let packages: &[&str] = match self {
            Self::ControlPlane => &["etcd=3.4.16", &server, &client],
            Self::Test => &["kubernetes-helm=4.2.0", "actionlint=1.7.12", "go-sops=3.13.1", "age=1.3.1", "moto=5.1.22"],
            Self::Lua => &["lua=5.1.5"],
            Self::Flux => &["flux=2.8.8"],
            Self::Lint => &["cargo-deny=0.19.0", "shellcheck=0.11.0"],
            Self::Bench => &["opa=1.17.0", "wrk=4.2.0"],
        };
        packages.iter().map(|package| package.to_string()).collect()
    }

    /// The path of one of the set's programs, fetched first if need be.
    pub fn program(self, name: &str) -> Result<PathBuf> {
        Ok(self.fetch()?.join(name))
    }

    /// The folder that holds the set's programs.
    pub fn fetch(self) -> Result<PathBuf> {
        let cache = cache()?;
        let packages = self.packages();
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

/// The version of kube-apiserver and kubectl, such as 1.30 or 1.30.3.
pub fn kubernetes_version() -> String {
    match std::env::var("MERGEGATE_KUBERNETES") {
        Ok(chosen) if !chosen.is_empty() => chosen,
        _ => KUBERNETES.to_owned(),
    }
}

fn cache() -> Result<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared =
        || Some(variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("mergegate"));
    variable("MERGEGATE_TOOLS").or_else(shared).context("set HOME or MERGEGATE_TOOLS, so that the tools have a place")
}

fn installer(cache: &Path) -> Result<PathBuf> {
    let own = cache.join("micromamba");
    let found =
        ["micromamba", "mamba", "conda"].into_iter().find_map(on_path).or_else(|| own.exists().then(|| own.clone()));
    let name = if ARM { "micromamba-linux-aarch64" } else { "micromamba-linux-64" };
    found.map_or_else(|| verified(MICROMAMBA, name, &format!("{name}.sha256"), &own).map(|()| own), Ok)
}

/// conda-forge has no promtool. It is unpacked from the distribution's package where there is
/// apt, which needs no root, and otherwise from its makers' release.
pub fn promtool() -> Result<PathBuf> {
    let own = cache()?.join("promtool");
    if let Some(found) = on_path("promtool").or_else(|| own.exists().then(|| own.clone())) {
        return Ok(found);
    }
    fs::create_dir_all(cache()?)?;
    let scratch = tempfile::tempdir_in(cache()?)?;
    let shell = |script: &str| {
        let mut command = Command::new("sh");
        command.current_dir(scratch.path()).args(["-ec", script]).stdout(std::io::stderr());
        process::run(command)
    };
    if on_path("apt-get").is_some() {
        shell(
            r#"mkdir -p lists/partial
            apt() { apt-get -q -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)" "$@"; }
            apt update; apt download promtool || apt download prometheus
            dpkg-deb --extract ./*.deb .; mv usr/bin/promtool ."#,
        )?;
    } else {
        let name = format!("prometheus-2.53.0.linux-{}.tar.gz", if ARM { "arm64" } else { "amd64" });
        verified(PROMETHEUS, &name, "sha256sums.txt", &scratch.path().join("release"))?;
        shell("tar -xzf release --strip-components=1")?;
    }
    fs::rename(scratch.path().join("promtool"), &own)?;
    Ok(own)
}
