//! The demo: real kubectl against a real API server, with the shipped manifests.

use std::sync::mpsc;

use anyhow::{Result, ensure};
use xtask::control_plane::{ControlPlane, stand_in_crd};
use xtask::process::{capture, free_port, output};
use xtask::server::{Server, wait_for_admission};
use xtask::sops::Sops;
use xtask::tools::Set;
use xtask::wait_for;

const AS_EKS_LEAVES_IT: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: aws-auth, namespace: kube-system}
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/node
      username: system:node:{{EC2PrivateDNSName}}
      groups: [system:bootstrappers, system:nodes]
";

const BAD_FRAGMENT: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: more-roles
  namespace: team-a
  labels: {cmmc.k8s.cash.app/merge: aws-auth-map-roles}
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/team-a.viewer
      username: team-a:viewer
      group: [team-a]
    - rolearn: arn:aws:iam::111122223333:role/team-a.admin
      username: team-a:admin
      groups: [system:masters]
";

pub fn run(with_sops: bool, keep: bool) -> Result<()> {
    let tools = Set::ControlPlane.fetch()?;
    let binary = crate::executable(crate::cargo(&["build", "--bin", "mergegate", crate::MESSAGES]))?;
    let (interrupt, interrupted) = mpsc::channel();
    ctrlc::set_handler(move || interrupt.send(()).unwrap_or_default())?;

    heading("Starting etcd, kube-apiserver and kube-controller-manager on loopback");
    let mut plane = ControlPlane::start(false)?;
    plane.start_controllers()?;
    capture(plane.kubectl_command(&["create", "-f", "-"]), AS_EKS_LEAVES_IT.as_bytes())?;
    heading("Installing the manifests and starting mergegate with its ServiceAccount");
    let port = free_port()?;
    plane.install(if with_sops { "deploy/with-secrets" } else { "deploy" }, port)?;
    let _server = Server::start(&plane, &binary, port, |_| {})?;
    wait_for_admission(&plane)?;
    if with_sops { sops(&plane) } else { aws_auth(&plane) }?;

    if keep {
        heading("Still running. In another terminal:");
        println!(
            "export KUBECONFIG={}\nexport PATH={}:$PATH\n\nPress Ctrl-C to stop.",
            plane.kubeconfig().display(),
            tools.display()
        );
        interrupted.recv()?;
    }
    heading("Cleaning up");
    Ok(())
}

fn aws_auth(plane: &ControlPlane) -> Result<()> {
    heading("Two teams apply their fragments");
    ensure!(show(plane, "apply -f examples/aws-auth", "")?, "the example was refused");
    let merged = "get configmap aws-auth -n kube-system -o yaml";
    wait_until_shown(plane, merged, &["role/team-a.developer", "role/team-b.deployer"])?;
    heading("A bad fragment is refused");
    ensure!(!show(plane, "apply -f -", BAD_FRAGMENT)?, "the bad fragment was admitted");
    heading("The good ones are merged, and EKS's node role is left alone");
    show(plane, merged, "")?;
    wait_until_shown(plane, "get mergetargets,mergesources", &["up to date", "Data from 2"])?;
    show(plane, "get mergetargets,mergesources", "").map(drop)
}

fn sops(plane: &ControlPlane) -> Result<()> {
    let sops = Sops::new()?;
    let crd = stand_in_crd("helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases");
    capture(plane.kubectl_command(&["create", "-f", "-"]), crd.to_string().as_bytes())?;
    plane.kubectl(&["wait", "--for=condition=Established", "crd", "--all"])?;
    heading("Encrypting an overlay with sops and a new age key");
    let folder = sops.folder().display();
    let encrypted = sops.encrypt("secrets.yaml", "database:\n  password: correct-horse\n", &[])?;
    println!("{}", encrypted.split("sops:").next().unwrap_or_default().trim_end());
    std::fs::write(sops.folder().join("secrets.enc.yaml"), &encrypted)?;
    for file in std::fs::read_dir(xtask::root().join("examples/flux-sops"))?.flatten() {
        std::fs::copy(file.path(), sops.folder().join(file.file_name()))?;
    }
    heading("Applying examples/flux-sops, and the key");
    ensure!(show(plane, &format!("apply -k {folder}"), "")?, "the example was refused");
    show(plane, &format!("create secret generic sops-keys -n shop --from-file=age.agekey={folder}/key"), "")?;
    heading("The Secret that the HelmRelease reads holds the merged plaintext");
    let values = "get secret shop-values -n shop -o go-template={{range(.data)}}{{.|base64decode}}{{end}}";
    wait_until_shown(plane, values, &["correct-horse", "db.shop.svc"])?;
    show(plane, values, "")?;
    heading("Ciphertext that would be deployed as a value is refused");
    let stray = format!("create configmap stray -n shop --from-file=values.yaml={folder}/secrets.enc.yaml");
    ensure!(!show(plane, &stray, "")?, "the ciphertext was admitted");
    Ok(())
}

fn heading(text: &str) {
    println!("\n== {text}");
}

/// Prints a kubectl command and what it says, and tells whether it succeeded.
fn show(plane: &ControlPlane, arguments: &str, input: &str) -> Result<bool> {
    println!("$ kubectl {arguments}{}", if input.is_empty() { String::new() } else { format!(" <<EOF\n{input}EOF") });
    let output = output(plane.kubectl_command(&arguments.split(' ').collect::<Vec<_>>()), input.as_bytes())?;
    print!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    Ok(output.status.success())
}

fn wait_until_shown(plane: &ControlPlane, arguments: &str, expected: &[&str]) -> Result<()> {
    wait_for(arguments, || {
        let shown = plane.kubectl(&arguments.split(' ').collect::<Vec<_>>())?;
        ensure!(expected.iter().all(|part| shown.contains(part)), "it shows {shown}");
        Ok(())
    })
}
