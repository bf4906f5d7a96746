//! Each guide, followed on the cluster that `cargo xtask demo practice` leaves.

use xtask::fake_eks::FakeEks;
use xtask::practice;

use super::page::Page;
use crate::harness::*;

fn practice_cluster() -> (Cluster, FakeEks) {
    let mut cluster = Cluster::installed(practice::INSTALL);
    let eks = FakeEks::start(&cluster.plane).unwrap();
    practice::prepare(&cluster.plane, &eks).unwrap();
    cluster.start_with(|command| {
        with_short_timers(command);
        eks.configure(command.arg("--leader-elect"));
    });
    (cluster, eks)
}

fn guide(name: &str) -> Page {
    Page::open(&format!("docs/guides/{name}.md"))
}

fn with_example_teams() -> (Cluster, FakeEks) {
    let (cluster, eks) = practice_cluster();
    cluster.kubectl("apply -f examples/aws-auth", "").ok();
    eventually_holds(|| cluster.roles(), "team-b.deployer");
    (cluster, eks)
}

macro_rules! on_a_fresh_cluster {
    ($($test:ident: $name:literal,)*) => {$(
        #[test]
        fn $test() {
            guide($name).follow_all(&practice_cluster().0);
        }
    )*};
}

on_a_fresh_cluster! {
    getting_started: "getting-started",
    install: "install",
    policy: "policy",
    flux: "flux",
    identity_center: "identity-center",
    on_call: "on-call",
    audit: "audit",
    argo_cd: "argo-cd",
    sops: "sops",
    secret_provider_class: "secret-provider-class",
    from_cmmc: "from-cmmc",
}

#[test]
fn teams() {
    guide("teams").follow_all(&with_example_teams().0);
}

#[test]
fn access_entries() {
    let (cluster, eks) = with_example_teams();
    let mut page = guide("access-entries");
    page.environment = eks.environment().into();
    page.follow_all(&cluster);
    eventually(|| cluster.roles().matches("rolearn").count(), 1);
}

#[test]
fn upgrading_and_uninstalling_change_nobodys_access() {
    let (mut cluster, _eks) = with_example_teams();
    cluster.plane.keep();
    let before = cluster.roles();
    let page = guide("upgrade");
    page.follow("Upgrade", &cluster);
    page.follow("Uninstall", &cluster);
    assert_eq!(cluster.roles(), before);
}

#[test]
fn the_recipe_for_a_teams_ci_gives_the_real_verdict_with_only_the_auditors_role() {
    let (cluster, _eks) = with_example_teams();
    let ci = cluster.service_account("team-ci");
    cluster
        .kubectl("create clusterrolebinding ci --clusterrole=mergegate-auditor --serviceaccount=default:team-ci", "")
        .ok();
    let check = |role: &str, group: &str| {
        let roles = fragment("team-a/more", &entry(&arn(role), "team-a:more", group));
        let roles = labelled(roles, serde_json::json!({"cmmc.k8s.cash.app/merge": "aws-auth-map-roles"}));
        cluster.run(&format!("check --cluster --output github {ci} -"), &roles.to_string())
    };
    check("team-a.more", "team-a").ok();
    for (role, group, code) in
        [("team-a.more", "team-b", "group-not-allowed"), ("team-b.deployer", "team-a", "conflict")]
    {
        let refused = check(role, group);
        assert!(refused.code == 1 && refused.out.contains(code), "{refused:?}");
    }
}
