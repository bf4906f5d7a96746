//! One replica of mergegate, with its ServiceAccount's rights and no others.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::control_plane::ControlPlane;
use crate::process::{Daemon, capture, free_port, isolated};

pub struct Server {
    pub daemon: Daemon,
    pub port: u16,
    pub metrics_port: u16,
    pub health_port: u16,
}

impl Server {
    /// Returns once it is ready. `configure` adds flags and environment.
    pub fn start(plane: &ControlPlane, binary: &Path, port: u16, configure: impl FnOnce(&mut Command)) -> Result<Self> {
        let mut server = Self::launch(plane, binary, port, configure)?;
        let health_port = server.health_port;
        server.daemon.wait_until("mergegate", || get(health_port, "/readyz").map(drop))?;
        Ok(server)
    }

    pub fn launch(
        plane: &ControlPlane,
        binary: &Path,
        port: u16,
        configure: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let token =
            plane.kubectl(&["create", "token", "mergegate", "--namespace=mergegate-system", "--duration=48h"])?;
        let metrics_port = free_port()?;
        let health_port = free_port()?;
        let mut command = isolated(binary, plane.folder());
        command
            .arg("serve")
            .arg("--kubeconfig")
            .arg(plane.write_kubeconfig("mergegate", token.trim())?)
            .arg("--log-format=json");
        for (flag, port) in [("webhook", port), ("metrics", metrics_port), ("health-probe", health_port)] {
            command.arg(format!("--{flag}-bind-address=127.0.0.1:{port}"));
        }
        configure(&mut command);
        Ok(Self {
            daemon: Daemon::start(command, plane.folder().join(format!("mergegate-{health_port}.log")))?,
            port,
            metrics_port,
            health_port,
        })
    }

    pub fn metrics(&self) -> Result<String> {
        get(self.metrics_port, "/metrics")
    }

    /// The sum of the series that begin with `prefix`.
    pub fn metric(&self, prefix: &str) -> Result<f64> {
        self.metrics()?
            .lines()
            .filter(|line| line.starts_with(prefix))
            .map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?))
            .sum()
    }
}

/// Waits until the API server trusts the webhook and gets an answer from it.
pub fn wait_for_admission(plane: &ControlPlane) -> Result<()> {
    let probe = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe", "labels": {"cmmc.k8s.cash.app/merge": "probe"}}}"#;
    crate::wait_for("admission", || {
        let answer = capture(
            plane.kubectl_command(&["create", "--dry-run=server", "--validate=false", "--output=json", "-f", "-"]),
            probe.as_bytes(),
        )?;
        ensure!(answer.contains("mergegate.io/changed-by"), "the mutating webhook was not called");
        Ok(())
    })
}

/// The body of a successful answer from a port on loopback.
pub fn get(port: u16, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(std::time::Duration::from_secs(10)))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    let (head, body) = answer.split_once("\r\n\r\n").context("not an HTTP answer")?;
    ensure!(head.split(' ').nth(1) == Some("200"), "{answer}");
    Ok(body.to_owned())
}
