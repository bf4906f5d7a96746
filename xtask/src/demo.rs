//! The demo: real kubectl against a real API server, with the shipped manifests.

use std::path::Path;
use std::sync::mpsc;

use anyhow::{Result, ensure};
use xtask::control_plane::{ControlPlane, stand_in_crd};
use xtask::fake_eks::{Entry, FakeEks};
use xtask::process::{capture, free_port, isolated, output};
use xtask::server::{Server, wait_for_admission};
use xtask::sops::Sops;
use xtask::tools::Set;
use xtask::{aws_auth, practice, wait_for};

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

#[derive(Clone, Copy, PartialEq)]
pub enum Story {
    AwsAuth,
    Sops,
    AccessEntries,
    OnCall,
    /// Shows nothing, and leaves a cluster on which to follow the guides.
    Practice,
}

pub fn run(story: Story, keep: bool) -> Result<()> {
    let tools = Set::ControlPlane.fetch()?;
    let binary = crate::executable(crate::cargo(&["build", "--bin", "mergegate", crate::MESSAGES]))?;
    let (interrupt, interrupted) = mpsc::channel();
    ctrlc::set_handler(move || interrupt.send(()).unwrap_or_default())?;

    heading("Starting etcd, kube-apiserver and kube-controller-manager on loopback");
    let mut plane = ControlPlane::start(false)?;
    plane.start_controllers()?;
    let eks = FakeEks::start(&plane)?;
    if story == Story::Practice {
        practice::prepare(&plane, &eks)?;
    } else {
        capture(plane.kubectl_command(&["create", "-f", "-"]), aws_auth::AS_EKS_LEAVES_IT.as_bytes())?;
    }
    heading("Installing the manifests and starting mergegate with its ServiceAccount");
    let port = free_port()?;
    let manifests = match story {
        Story::Practice => practice::INSTALL,
        Story::Sops => "deploy/with-secrets",
        _ => "deploy",
    };
    plane.install(manifests, port)?;
    let _server = Server::start(&plane, &binary, port, |command| eks.configure(command.arg("--leader-elect")))?;
    wait_for_admission(&plane)?;
    match story {
        Story::AwsAuth => aws_auth(&plane)?,
        Story::Sops => sops(&plane)?,
        Story::Practice => {}
        Story::AccessEntries => access_entries(&plane, &eks, &binary)?,
        Story::OnCall => on_call(&plane, &eks, &binary)?,
    }

    if keep || story == Story::Practice {
        heading("Still running. In another terminal:");
        println!("export KUBECONFIG={}", plane.kubeconfig().display());
        println!("export PATH={}:{}:$PATH", tools.display(), binary.with_file_name("").display());
        println!("\nFor the guide on access entries, also point the commands at a stand-in for AWS:");
        println!("export {}", eks.environment().map(|(name, value)| format!("{name}={value}")).join(" "));
        println!("\nPress Ctrl-C to stop.");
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
    wait_until_shown(plane, "get -n kube-system mergetargets,mergesources", &["up to date", "Data from 2"])?;
    show(plane, "get -n kube-system mergetargets,mergesources", "").map(drop)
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

fn access_entries(plane: &ControlPlane, eks: &FakeEks, binary: &Path) -> Result<()> {
    heading("EKS is a stand-in on loopback. It has made an access entry for the node group");
    eks.state().entries.insert("arn:aws:iam::111122223333:role/node".into(), Entry::for_nodes());
    let show_entries = || print!("The access entries are:\n{}", eks.state().summary());
    show_entries();
    ensure!(show(plane, "apply -f examples/aws-auth", "")?, "the example was refused");
    let merged = "get configmap aws-auth -n kube-system -o jsonpath={.data}";
    wait_until_shown(plane, merged, &["role/team-a.developer", "role/team-b.deployer"])?;

    let set_mode = |mode: &str| {
        let patch = format!(
            r#"patch -n kube-system mergetarget kube-system-aws-auth --type=merge -p {{"spec":{{"accessEntries":"{mode}"}}}}"#
        );
        ensure!(show(plane, &patch, "")?, "the mode was refused");
        Ok(())
    };
    let is_safe = || {
        println!("$ mergegate parity");
        let mut parity = isolated(binary, plane.folder());
        parity.arg("parity").env("KUBECONFIG", plane.kubeconfig());
        eks.configure(&mut parity);
        let output = output(parity, &[])?;
        print!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        anyhow::Ok(output.status.success())
    };

    heading("Observe only reads. The teams still depend on aws-auth");
    set_mode("Observe")?;
    ensure!(!is_safe()?, "parity missed the teams");

    heading("Mirror gives each mapping an access entry");
    set_mode("Mirror")?;
    let holds_teams = |text: String| ["role/team-a.developer", "role/team-b.deployer"].map(|role| text.contains(role));
    wait_for("the access entries", || {
        ensure!(holds_teams(eks.state().summary()) == [true; 2], "some are missing");
        Ok(())
    })?;
    show_entries();

    heading("Only takes each mapping out of aws-auth once its access entry is confirmed");
    set_mode("Only")?;
    wait_for("aws-auth to be emptied", || {
        let text = plane.kubectl(&merged.split(' ').collect::<Vec<_>>())?;
        ensure!(!text.contains("team-"), "it still holds {text}");
        Ok(())
    })?;
    show(plane, merged, "")?;
    println!();
    ensure!(is_safe()?, "parity found somebody who depends on aws-auth");
    Ok(())
}

fn on_call(plane: &ControlPlane, eks: &FakeEks, binary: &Path) -> Result<()> {
    heading("IAM is a stand-in on loopback. Identity Center has made a role for the permission set Payments");
    println!("{}", eks.state().assign("Payments", "0123456789abcdef"));
    heading("The team maps it by name");
    ensure!(show(plane, "apply -f examples/on-call", "")?, "the example was refused");
    let merged = "get configmap aws-auth -n kube-system -o jsonpath={.data.mapRoles}";
    wait_until_shown(plane, merged, &["AWSReservedSSO_Payments_"])?;
    show(plane, merged, "")?;

    heading("Somebody goes on call for ten seconds");
    let arguments = "grant Payments -n payments --group payments:on-call --for 10s --reason INC-1042";
    println!("$ mergegate {arguments}");
    let mut grant = isolated(binary, plane.folder());
    grant.args(arguments.split(' '));
    ensure!(show(plane, "apply -f -", &capture(grant, b"")?)?, "the grant was refused");
    wait_until_shown(plane, merged, &["payments:on-call"])?;
    show(plane, merged, "")?;

    heading("The time is up, and only that group goes");
    wait_for("the end of the grant", || {
        let text = plane.kubectl(&merged.split(' ').collect::<Vec<_>>())?;
        ensure!(!text.contains("payments:on-call") && text.contains("AWSReservedSSO_Payments_"), "it holds {text}");
        Ok(())
    })?;
    show(plane, merged, "").map(drop)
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
