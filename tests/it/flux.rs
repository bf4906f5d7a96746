//! The real `flux` command and Flux's CRDs. Its controllers are not run.

use std::path::Path;

use serde_json::{Value, json};
use xtask::control_plane::documents;
use xtask::sops::Sops;
use xtask::tools::Set;

use crate::harness::*;

const KUSTOMIZATION: &str = "deploy/gitops/flux.yaml";
const HELM_RELEASE: &str = "examples/flux-sops/helmrelease.yaml";

fn flux(cluster: &Cluster, arguments: &str) -> Ran {
    let mut command = cluster.plane.command(Set::Flux.program("flux").unwrap());
    command.args(arguments.split_whitespace());
    Ran::of(command, "")
}

fn install_flux_crds(cluster: &Cluster) {
    let exported =
        flux(cluster, "install --export --components=source-controller,kustomize-controller,helm-controller");
    let mut objects = documents(&exported.ok().out).unwrap();
    objects.retain(|object| {
        object["kind"] == "Namespace"
            || matches!(object["spec"]["names"]["kind"].as_str(), Some("Kustomization" | "HelmRelease"))
    });
    cluster.kubectl("create -f -", list(objects)).ok();
    cluster.plane.wait_for_crds().unwrap();
}

fn read(path: &str) -> String {
    std::fs::read_to_string(xtask::root().join(path)).unwrap()
}

fn copy_files(from: &str, to: &Path) {
    for file in std::fs::read_dir(xtask::root().join(from)).unwrap() {
        let file = file.unwrap();
        if file.path().is_file() {
            std::fs::copy(file.path(), to.join(file.file_name())).unwrap();
        }
    }
}

/// Applies objects as kustomize-controller does: on the server's side, under its name.
fn sync(cluster: &Cluster, manifests: &str) {
    cluster.kubectl("apply --server-side --force-conflicts --field-manager=kustomize-controller -f -", manifests).ok();
}

#[test]
fn our_flux_manifests_fit_its_crds() {
    let cluster = Cluster::with_crds();
    install_flux_crds(&cluster);
    cluster.kubectl("create namespace shop", "").ok();
    let create = |manifest: &str| cluster.kubectl("create --dry-run=server --validate=strict -f -", manifest);
    for (file, field) in [(KUSTOMIZATION, "inProgress"), (HELM_RELEASE, "valuesFrom")] {
        assert_eq!(create(&read(file)).ok().err, "");
        assert_holds(&create(&read(file).replace(field, "misspelt")).err, &["unknown field", "misspelt"]);
    }
}

#[test]
fn fluxs_dry_run_sees_no_drift_in_what_mergegate_has_annotated() {
    let cluster = Cluster::running();
    install_flux_crds(&cluster);
    let folder = tempfile::tempdir().unwrap();
    copy_files("examples/aws-auth", folder.path());
    cluster.kubectl(&format!("apply -f {KUSTOMIZATION}"), "").ok();
    let run = |verb: &str| {
        flux(&cluster, &format!("{verb} kustomization aws-auth-policy --path={}", folder.path().display()))
    };
    sync(&cluster, &run("build").ok().out);
    for fragment in ["team-a/roles", "team-b/roles"] {
        eventually(|| cluster.status(fragment), "Merged");
    }
    let unchanged = run("diff --progress-bar=false").ok();
    assert_eq!(unchanged.out, "");

    let edited = read("examples/aws-auth/teams.yaml").replace("team-b:deployers", "team-b:viewers");
    std::fs::write(folder.path().join("teams.yaml"), edited).unwrap();
    let changed = run("diff --progress-bar=false");
    assert_eq!((changed.code, changed.out.matches("drifted").count()), (1, 1), "{changed:?}");
    assert_holds(&changed.out, &["ConfigMap/team-b/roles drifted"]);
}

#[test]
fn flux_reads_the_merged_values_from_the_sops_examples_secret() {
    let mut cluster = Cluster::installed("deploy/with-secrets");
    cluster.start(&[]);
    install_flux_crds(&cluster);
    let sops = Sops::new().unwrap();
    copy_files("examples/flux-sops", sops.folder());
    let encrypted = sops.encrypt("secrets.yaml", "database:\n  password: correct-horse\n", &[]).unwrap();
    std::fs::write(sops.folder().join("secrets.enc.yaml"), encrypted).unwrap();
    cluster.kubectl(&format!("apply -k {}", sops.folder().display()), "").ok();
    let key = sops.key_file();
    cluster
        .kubectl(&format!("create secret generic sops-keys -n shop --from-file=age.agekey={}", key.display()), "")
        .ok();

    let values = || serde_yaml::from_str::<Value>(&flux(&cluster, "debug hr shop -n shop --show-values").out).unwrap();
    eventually(values, json!({"replicas": 2, "database": {"host": "db.shop.svc", "password": "correct-horse"}}));
}

#[test]
fn variables_are_filled_in_as_flux_does_it() {
    let folder = tempfile::tempdir().unwrap();
    let variables = json!({"NAME": "prod", "EMPTY": "", "ID": "111122223333", "QUOTED": "\"111122223333\""});
    let spec = json!({"path": "./apps", "postBuild": {"substitute": variables}});
    let sync = object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "default/apps", json!({"spec": spec}));
    std::fs::write(folder.path().join("sync.yaml"), sync.to_string()).unwrap();
    std::fs::create_dir(folder.path().join("apps")).unwrap();

    for text in ["a ${NAME} $NAME $${NAME} $$ ${NAME:=b} ${EMPTY:=c} ${NONE:=d} ${NONE:-e}\n", "${QUOTED}", "${ID}"] {
        let target = custom("MergeTarget", "a/t", json!({"target": "t", "data": {"k": {"init": text}}}));
        std::fs::write(folder.path().join("apps/t.yaml"), serde_yaml::to_string(&target).unwrap()).unwrap();
        let mut flux = xtask::process::isolated(Set::Flux.program("flux").unwrap(), folder.path());
        flux.current_dir(folder.path());
        flux.args(
            "build kustomization apps -n default --dry-run --path apps --kustomization-file sync.yaml".split(' '),
        );
        let built = documents(&Ran::of(flux, "").ok().out).unwrap().remove(0);

        let rendered = crate::repositories::run_in(folder.path(), "render -o json .");
        match built["spec"]["data"]["k"]["init"].as_str() {
            Some(filled) => assert_eq!(rendered.ok().json()["items"][0]["data"]["k"], filled),
            // The API server would refuse a number there.
            None => assert_eq!((text, rendered.code), ("${ID}", 1)),
        }
    }
}

#[test]
fn the_fleet_example_gives_each_cluster_its_own_account_with_the_teams_rights_alone() {
    for (name, account) in [("prod", "111122223333"), ("staging", "444455556666")] {
        let mut cluster = Cluster::running();
        cluster.aggregate_roles();
        install_flux_crds(&cluster);
        cluster.kubectl(&format!("apply --validate=strict -f examples/fleet/clusters/{name}"), "").ok();
        let build = |sync: &str, folder: &str| {
            flux(&cluster, &format!("build kustomization {sync} --path=examples/fleet/access/{folder}")).ok().out
        };
        sync(&cluster, &build("aws-auth-policy", "policy"));
        let as_the_team = "apply --server-side --as=system:serviceaccount:team-a:flux -f -";
        cluster.kubectl(as_the_team, build("access -n team-a", "team-a")).ok();
        eventually_holds(|| cluster.roles(), &format!("{account}:role/team-a.developer"));
    }
}
