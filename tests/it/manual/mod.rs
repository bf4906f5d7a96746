//! The docs say what happens.

mod guides;
mod page;

use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::json;

use crate::harness::*;
use page::{Page, blocks};

const RUNBOOK: &str = "docs/runbook.md";
const POLICY: &str = "examples/aws-auth/production/policy.yaml";
const TEAMS: &str = "examples/aws-auth/teams.yaml";
const MERGE_TARGET: &str =
    "/apis/config.cmmc.k8s.cash.app/v1beta1/namespaces/kube-system/mergetargets/kube-system-aws-auth";

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(xtask::root().join(path)).unwrap()
}

fn with_hand_kept_aws_auth() -> Cluster {
    let mut cluster = Cluster::installed("deploy");
    cluster.kubectl("create -f -", xtask::aws_auth::in_use()).ok();
    cluster.start(&[]);
    cluster
}

/// With the production policy and the example's teams.
fn in_production() -> Cluster {
    let cluster = with_hand_kept_aws_auth();
    cluster.kubectl(&format!("apply -f {POLICY} -f {TEAMS}"), "").ok();
    eventually_holds(|| cluster.roles(), "team-b.deployer");
    cluster
}

#[test]
fn the_production_policy_keeps_all_that_split_took_over() {
    let cluster = with_hand_kept_aws_auth();
    let user = "- userarn: arn:aws:iam::444455556666:user/ops\n  username: ops\n";
    cluster
        .api
        .call("PATCH", AWS_AUTH, &json!({"data": {"mapUsers": user, "mapAccounts": "- \"444455556666\"\n"}}))
        .unwrap();
    cluster.kubectl("apply -f -", cluster.run("split", "").ok().out).ok();
    // Only the node role stays foreign.
    eventually(|| cluster.run("explain", "").out.matches("foreign").count(), 1);
    let before = cluster.run("explain", "").ok().out;
    cluster.kubectl(&format!("apply -f {POLICY}"), "").ok();
    eventually_holds(|| cluster.condition(MERGE_TARGET, "Ready"), "True");
    assert_eq!(cluster.run("explain", "").ok().out, before);
}

#[test]
fn the_runbook_mends_what_it_says() {
    let mut cluster = in_production();
    let page = Page::open(RUNBOOK);
    for title in page.sections() {
        cause_trouble(title, &mut cluster);
        page.follow(title, &cluster);
    }
    assert_eq!(page.untested(), [""; 0]);
    assert!(cluster.api.get(MERGE_TARGET).is_null() && cluster.api.get(AWS_AUTH)["immutable"].is_null());
    assert_holds(&cluster.roles(), &["role/node", "team-a.developer"]);
}

/// Brings about what a section of the runbook is for.
fn cause_trouble(title: &str, cluster: &mut Cluster) {
    match title {
        "Access remains" => {
            let roles = cluster.roles() + &role("leaked", "g");
            cluster.api.call("PATCH", AWS_AUTH, &json!({"data": {"mapRoles": roles}})).unwrap();
            let denied = json!({"spec": {"policy": {"deniedArns": [arn("team-b.deployer"), arn("leaked")]}}});
            cluster.api.call("PATCH", MERGE_TARGET, &denied).unwrap();
        }
        "aws-auth is immutable" => {
            let patch = json!({"immutable": true, "metadata": {"annotations": {"mergegate.io/break-glass": "a slip"}}});
            cluster.api.call("PATCH", AWS_AUTH, &patch).unwrap();
        }
        "A deletion hangs" => {
            cluster.server = None;
            cluster.api.delete(MERGE_TARGET).unwrap();
        }
        _ => {}
    }
}

#[test]
fn the_incident_patch_survives_a_sync_of_the_example() {
    let cluster = in_production();
    Page::open(RUNBOOK).follow("Revoking in an incident", &cluster);
    // Argo CD applies in either way, and Flux on the server's side.
    for flags in ["", "--server-side --force-conflicts --field-manager=kustomize-controller"] {
        cluster.kubectl(&format!("apply {flags} -f {POLICY} -f {TEAMS}"), "").ok();
        assert_eq!(cluster.api.get(MERGE_TARGET)["spec"]["policy"]["deniedArns"], json!([arn("team-b.deployer")]));
    }
    assert!(!cluster.roles().contains("team-b"));

    // Flux removes whatever a field manager whose name begins with kubectl has set.
    let managers = cluster.api.get(MERGE_TARGET)["metadata"]["managedFields"].clone();
    let denying = managers.as_array().unwrap().iter().filter(|manager| manager.to_string().contains("deniedArns"));
    assert_eq!(Vec::from_iter(denying.map(|manager| &manager["manager"])), ["flux-client-side-apply"]);
}

#[test]
fn a_merge_target_moves_to_kube_system_with_no_gap_in_access() {
    let cluster = with_hand_kept_aws_auth();
    let in_default = read("examples/aws-auth/merge.yaml").replace("  namespace: kube-system", "  namespace: default");
    cluster.kubectl(&format!("apply -f - -f {TEAMS}"), in_default).ok();
    eventually_holds(|| cluster.roles(), "team-b.deployer");
    eventually_holds(|| cluster.roles(), "team-a.developer");
    let before = cluster.roles();
    let versions = cluster.versions_of_aws_auth();

    Page::open("docs/guides/upgrade.md").follow("Move a MergeTarget to kube-system", &cluster);
    cluster.kubectl("delete -n team-a configmap roles", "").ok();
    // The first change to the text is that revocation, which also shows that the entries are still ours.
    let texts = versions.map(|version| version["data"]["mapRoles"].as_str().unwrap().to_owned());
    let changed = texts.skip_while(|text| *text != before).find(|text| *text != before).unwrap();
    assert!(changed.contains("team-b.deployer") && !changed.contains("team-a.developer"), "{changed}");
}

#[test]
fn the_readme_shows_how_its_fragment_is_refused() {
    let readme = read("README.md");
    let fragment = blocks(&readme, "yaml").next().unwrap();
    mergegate(&["check", "--strict", "-"], fragment).ok();

    let refusal = blocks(&readme, "text").next().unwrap().lines().last().unwrap();
    let checked = mergegate(&["check", "-o", "json", "-"], fragment.replace("groups:", "group:")).json();
    let message = checked["findings"][0]["message"].as_str().unwrap();
    assert!(refusal.ends_with(&format!("team-a/roles mapRoles line 3: {message}")), "{message}");
}

#[test]
fn every_link_in_the_docs_leads_to_a_file_and_a_heading() {
    let mut pages = vec![PathBuf::from("README.md")];
    for folder in ["docs", "docs/guides", "docs/reference"] {
        pages.extend(std::fs::read_dir(xtask::root().join(folder)).unwrap().map(|file| file.unwrap().path()));
    }
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        Some(title.replace(|c: char| !c.is_alphanumeric() && c != '-', ""))
    };
    let mut seen = 0;
    for page in &pages {
        for found in link.captures_iter(&read(page)) {
            let file = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |wanted: &str| read(&file).lines().filter_map(anchor).any(|own| own == wanted);
            let is_there =
                xtask::root().join(&file).exists() && found.get(2).is_none_or(|own| has_heading(own.as_str()));
            assert!(is_there, "{} has the broken link {}", page.display(), &found[0]);
            seen += 1;
        }
    }
    assert!(seen > 100, "only {seen} links were found");
}
