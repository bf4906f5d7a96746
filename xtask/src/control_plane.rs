//! etcd, kube-apiserver and kube-controller-manager on loopback, with no kubelet.

use std::fs;
use std::io::Read;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{Daemon, capture, free_port, isolated};
use crate::tools::Set;

pub struct ControlPlane {
    // Dropped in this order: the servers, and then their folder.
    controllers: Option<Daemon>,
    api_server: Option<Daemon>,
    etcd: Option<Daemon>,
    folder: TempDir,
    tools: PathBuf,
    pub etcd_port: u16,
    etcd_peer: String,
    durable: bool,
    pub port: u16,
    /// A member of system:masters.
    pub token: String,
}

impl ControlPlane {
    /// A `durable` etcd syncs every write to disk, as a real one does.
    pub fn start(durable: bool) -> Result<Self> {
        let tools = Set::ControlPlane.fetch()?;
        let folder = tempfile::Builder::new().prefix("mergegate-").tempdir()?;
        let mut random = [0; 16];
        fs::File::open("/dev/urandom")?.read_exact(&mut random)?;
        let token = format!("{:032x}", u128::from_ne_bytes(random));
        fs::write(folder.path().join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        let mut plane = Self {
            controllers: None,
            api_server: None,
            etcd: None,
            folder,
            tools,
            etcd_port: free_port()?,
            etcd_peer: format!("http://127.0.0.1:{}", free_port()?),
            durable,
            port: free_port()?,
            token,
        };
        plane.write_kubeconfig("admin", &plane.token)?;
        plane.start_etcd()?;
        plane.restart_api_server()?;
        Ok(plane)
    }

    fn start_etcd(&mut self) -> Result<()> {
        let client = format!("http://127.0.0.1:{}", self.etcd_port);
        let mut etcd = isolated(self.tools.join("etcd"), self.folder());
        etcd.current_dir(self.folder()).env("ETCD_UNSUPPORTED_ARCH", "arm64");
        etcd.args((!self.durable).then_some("--unsafe-no-fsync")).args(self.etcd_member());
        etcd.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
        etcd.args(["--listen-peer-urls", &self.etcd_peer, "--heartbeat-interval=20", "--election-timeout=100"]);
        let mut etcd = Daemon::start(etcd, self.folder().join("etcd.log"))?;
        etcd.wait_until("etcd", || Ok(TcpStream::connect(("127.0.0.1", self.etcd_port)).map(drop)?))?;
        self.etcd = Some(etcd);
        Ok(())
    }

    fn etcd_member(&self) -> [String; 2] {
        let peer = &self.etcd_peer;
        [format!("--initial-advertise-peer-urls={peer}"), format!("--initial-cluster=default={peer}")]
    }

    fn etcdctl(&self, arguments: &[&str]) -> Command {
        let mut command = isolated(self.tools.join("etcdctl"), self.folder());
        command.current_dir(self.folder()).arg(format!("--endpoints=127.0.0.1:{}", self.etcd_port)).args(arguments);
        command
    }

    pub fn back_up_etcd(&self) -> Result<()> {
        capture(self.etcdctl(&["snapshot", "save", "backup.db"]), b"").map(drop)
    }

    /// Takes etcd back to the backup, revision and all. The API server is left running.
    pub fn restore_etcd(&mut self) -> Result<()> {
        self.etcd = None;
        fs::remove_dir_all(self.folder().join("default.etcd"))?;
        let mut restore = self.etcdctl(&["snapshot", "restore", "backup.db"]);
        restore.args(self.etcd_member());
        capture(restore, b"")?;
        self.start_etcd()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder().join("apiserver.crt")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join("admin.kubeconfig")
    }

    pub fn write_kubeconfig(&self, user: &str, token: &str) -> Result<PathBuf> {
        let path = self.folder().join(format!("{user}.kubeconfig"));
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": {"server": format!("https://127.0.0.1:{}", self.port), "certificate-authority": self.certificate()}}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
            "current-context": "local",
        });
        fs::write(&path, serde_yaml::to_string(&config)?)?;
        Ok(path)
    }

    /// Kills the API server, if it runs, and starts it on the same port.
    pub fn restart_api_server(&mut self) -> Result<()> {
        self.api_server = None;
        let mut command = isolated(self.tools.join("kube-apiserver"), self.folder());
        command
            .current_dir(self.folder())
            .arg(format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_port))
            .arg(format!("--secure-port={}", self.port));
        if !self.durable {
            // Collecting garbage less often leaves more of the cores to the tests.
            command.env("GOGC", "400");
        }
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.0.1.0/24",
            "--cert-dir=.",
            // It makes this key for its own certificate before it needs one for tokens.
            "--service-account-key-file=apiserver.key",
            "--service-account-signing-key-file=apiserver.key",
            "--service-account-issuer=https://localhost",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--enable-priority-and-fairness=false",
        ]);
        let mut server = Daemon::start(command, self.folder().join("kube-apiserver.log"))?;
        server.wait_until("kube-apiserver", || {
            TcpStream::connect(("127.0.0.1", self.port))?;
            self.kubectl(&["get", "--raw", "/readyz"])?;
            self.kubectl(&["get", "--raw", "/api/v1/namespaces/default"]).map(drop)
        })?;
        self.api_server = Some(server);
        Ok(())
    }

    /// Without these a deleted namespace never goes away, and the roles admin, edit and view are empty.
    pub fn start_controllers(&mut self) -> Result<()> {
        let mut command = isolated(self.tools.join("kube-controller-manager"), self.folder());
        command.arg("--kubeconfig").arg(self.kubeconfig()).args([
            "--controllers=namespace,garbagecollector,serviceaccount,clusterrole-aggregation",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
        ]);
        self.controllers = Some(Daemon::start(command, self.folder().join("kube-controller-manager.log"))?);
        Ok(())
    }

    /// Makes etcd forget its history, so that a watch cannot resume.
    pub fn compact(&self) -> Result<()> {
        let list: Value = serde_json::from_str(&self.kubectl(&["get", "--raw", "/api/v1/namespaces"])?)?;
        let version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        capture(self.etcdctl(&["compact", version]), b"").map(drop)
    }

    /// A command that finds kubectl, and with it this cluster and no other.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = isolated(program, self.folder());
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("PATH", format!("{}:/usr/bin:/bin", self.tools.display()))
            .current_dir(crate::root());
        command
    }

    pub fn kubectl_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(self.tools.join("kubectl"));
        command.args(arguments);
        command
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        capture(self.kubectl_command(arguments), b"")
    }

    /// Applies the shipped Kustomization in `folder`, with the Service leading to `port` on this machine.
    pub fn install(&self, folder: &str, port: u16) -> Result<()> {
        capture(
            self.kubectl_command(&["apply", "-f", "-"]),
            on_loopback(&self.kubectl(&["kustomize", folder])?, port)?.as_bytes(),
        )?;
        self.wait_for_crds()
    }

    pub fn wait_for_crds(&self) -> Result<()> {
        self.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).map(drop)
    }
}

pub fn documents(yaml: &str) -> Result<Vec<Value>> {
    let documents: Result<Vec<Value>, _> = serde_yaml::Deserializer::from_str(yaml).map(Value::deserialize).collect();
    Ok(documents?.into_iter().filter(|document| !document.is_null()).collect())
}

/// The only changes to the shipped manifests. With no kubelet there is no pod, so the Service
/// becomes a name for this machine; the API server still checks the Service's name in the certificate.
pub fn on_loopback(manifests: &str, port: u16) -> Result<String> {
    let mut items = documents(manifests)?;
    for item in &mut items {
        if item["kind"] == "Service" {
            item["spec"] = json!({"type": "ExternalName", "externalName": "localhost"});
        }
        for webhook in item.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            webhook["clientConfig"]["service"]["port"] = port.into();
        }
    }
    Ok(json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
}

/// A CRD that takes any spec, for a kind whose own project is not installed.
pub fn stand_in_crd(group: &str, version: &str, kind: &str, plural: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let versions = json!([{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]);
    let spec =
        json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
    let metadata = json!({"name": format!("{plural}.{group}")});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})
}
