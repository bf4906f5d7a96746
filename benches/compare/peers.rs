//! The servers that mergegate is compared with, and the one certificate that all of them use.

use std::net::TcpStream;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use xtask::process::{Daemon, free_port, isolated};
use xtask::tools::Set;

use crate::reviews::{ENTRIES_PER_TEAM, TEAMS, namespace, team_role};

pub struct Peers(TempDir);

pub struct Peer {
    pub daemon: Daemon,
    pub port: u16,
}

impl Peers {
    pub fn new() -> Self {
        let names = ["mergegate.mergegate-system.svc".to_owned(), "127.0.0.1".to_owned()];
        let (peers, issued) = (Self(tempfile::tempdir().unwrap()), rcgen::generate_simple_self_signed(names).unwrap());
        peers.write("tls.crt", &issued.cert.pem());
        peers.write("ca.crt", &issued.cert.pem());
        peers.write("tls.key", &issued.signing_key.serialize_pem());
        peers
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder().join(name), text).unwrap();
    }

    /// It knows the roles that mergegate has merged.
    pub fn opa(&self) -> Peer {
        let roles = |team| (0..ENTRIES_PER_TEAM).map(move |entry| (team_role(team, entry), namespace(team)));
        let owners: Value = (0..TEAMS).flat_map(roles).collect();
        self.write("owners.json", &json!({"owners": owners}).to_string());
        self.write("policy.rego", include_str!("policy.rego"));
        let flags = "--tls-cert-file=tls.crt --tls-private-key-file=tls.key --skip-version-check --log-level=error";
        self.start("opa", Set::Bench.program("opa").unwrap(), |port| {
            format!("run --server --addr=127.0.0.1:{port} {flags} policy.rego owners.json")
        })
    }

    pub fn ceiling(&self) -> Peer {
        self.start("ceiling", std::env::current_exe().unwrap(), |port| format!("ceiling {port} ."))
    }

    fn start(&self, name: &str, program: PathBuf, arguments: impl Fn(u16) -> String) -> Peer {
        let (port, mut command) = (free_port().unwrap(), isolated(program, self.folder()));
        command.current_dir(self.folder()).args(arguments(port).split(' '));
        let mut daemon = Daemon::start(command, self.folder().join(format!("{name}.log"))).unwrap();
        daemon.wait_until(name, || Ok(TcpStream::connect(("127.0.0.1", port)).map(drop)?)).unwrap();
        Peer { daemon, port }
    }
}
