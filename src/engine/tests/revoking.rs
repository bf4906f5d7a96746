//! Nothing holds up a revocation, and whatever stays is reported.

use super::*;
use crate::engine::limits::TARGET_BYTES;
use crate::engine::merge::Scope;
use crate::engine::model::WatchId;
use crate::engine::stores::text::Withheld;

fn two_entries() -> Sim {
    let mut sim = Sim::new(json!({}));
    sim.slip(aws_auth(NODE));
    sim.apply(fragment("a/x", &(role("stays", "a") + &role("leaver", "a"))));
    sim
}

fn revoke_only(sim: &mut Sim) {
    sim.carry_out(&sim.merge_within(Scope::Revocations));
}

#[test]
fn a_faulty_fragment_loses_the_principals_that_it_no_longer_mentions() {
    let stays = role("stays", "a");
    for text in [
        stays.replace("groups", "group"),
        stays.replace("rolearn", "rolarn"),
        stays.replace("rolearn: ", "rolearn:").replace("\n  username: stays\n  groups:\n  - a", ""),
        stays.replace("role/stays", "role/path/STAYS").replace("groups", "group"),
        role("stays", "system:masters"),
        role("stays", &"g".repeat(70_000)),
        role("new", "a") + &stays.replacen('-', " ", 1),
        role("new", "a") + "---\n" + &stays,
        format!("# {}\n", arn("leaver")) + &stays + "- oops\n",
    ] {
        let mut sim = two_entries();
        sim.slip(fragment("a/x", &text));
        assert_eq!((sim.roles(), sim.rejected().len()), (&*(NODE.to_owned() + &stays), 1), "{text:.300}");
    }
}

#[test]
fn a_fragment_that_is_no_list_keeps_every_entry() {
    for text in ["- rolearn: [", "a word", "rolearn: x"] {
        let mut sim = two_entries();
        let before = sim.roles().to_owned();
        sim.slip(fragment("a/x", text));
        assert_eq!(sim.roles(), before, "{text}");
    }
}

#[test]
fn a_schema_that_does_not_compile_holds_up_no_leaver() {
    let mut sim = two_entries();
    sim.put(target(json!({"data": {"mapRoles": {"jsonSchema": "{"}}})));
    sim.slip(fragment("a/x", &role("stays", "a")));
    assert_eq!(sim.roles(), NODE.to_owned() + &role("stays", "a"));
}

#[test]
fn an_edit_beside_an_older_typo_is_told_first_what_becomes_of_it() {
    let typo = role("typo", "a").replace("groups", "group");
    let mut sim = two_entries();
    sim.slip(fragment("a/x", &(role("stays", "a") + &role("leaver", "a") + &typo)));
    let verdict = sim.apply(fragment("a/x", &(role("stays", "changed") + &typo)));
    assert_eq!(codes(&verdict.findings, false), [Code::NotMerged, Code::UnknownField]);
    assert!(verdict.findings[0].message.ends_with(&format!("which is revoked: {}", arn("leaver"))));
    assert_eq!(sim.roles(), NODE.to_owned() + &role("stays", "a"));
}

#[test]
fn a_good_edit_that_cannot_reach_the_target_is_told_why() {
    let stuck = json!({"type": "Synced", "status": "False", "reason": "writeFailed", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    for (trouble, says) in [
        (target(json!({"suspend": true})), "is suspended"),
        (aws_auth("- oops: ["), "unreadable-target"),
        (with(aws_auth(NODE), json!({"immutable": true})), "immutable-target"),
        (with(target(json!({})), json!({"status": {"conditions": [stuck]}})), "writeFailed"),
    ] {
        let mut sim = two_entries();
        sim.slip(trouble);
        assert_warned(&sim.admit(fragment("a/x", "[]")), Code::NotMerged, says);
    }
}

#[test]
fn revoking_alone_removes_and_narrows_and_grants_nothing() {
    let mut sim = two_entries();
    sim.apply(fragment("b/x", &role("b", "one\n  - two")));
    sim.put(fragment("a/x", &(role("stays", "a") + &role("new", "a"))));
    sim.put(fragment("b/x", &role("b", "two\n  - three")));
    revoke_only(&mut sim);
    assert_eq!(sim.roles(), [NODE, &role("stays", "a"), &role("b", "two")].concat());
    sim.settle();
    assert_eq!(sim.roles(), [NODE, &role("stays", "a"), &role("new", "a"), &role("b", "two\n  - three")].concat());
}

#[test]
fn revoking_alone_keeps_the_last_admin_until_its_replacement_is_written() {
    let mut sim = Sim::new(json!({}));
    sim.apply(fragment("kube-system/x", &role("old", "system:masters")));
    sim.put(fragment("kube-system/x", &role("new", "system:masters")));
    revoke_only(&mut sim);
    assert_eq!(sim.roles(), role("old", "system:masters"));
    sim.settle();
    assert_eq!(sim.roles(), role("new", "system:masters"));
}

#[test]
fn revoking_alone_takes_text_out_and_puts_none_in() {
    let mut sim = Sim::empty();
    sim.put(source("k"));
    sim.put(fragment_of("a/x", "k", "a\n"));
    sim.put(fragment_of("b/x", "k", "b\nleaver\n"));
    sim.slip(custom("MergeTarget", "default/main", json!({"target": "out", "data": {"k": {}}})));
    sim.remove("ConfigMap", "a/x");
    sim.put(fragment_of("b/x", "k", "b\n"));
    sim.put(fragment_of("c/x", "k", "c\n"));
    revoke_only(&mut sim);
    assert_eq!(sim.text("default/out", "k"), Some("b\n"));
}

#[test]
fn a_blind_merge_revokes_but_restores_nothing() {
    let mut sim = two_entries();
    sim.snapshot.failures.insert(WatchId::Labelled, "refused".into());
    sim.set_roles(&(NODE.to_owned() + &role("stays", "a")));
    sim.settle();
    assert_eq!(sim.roles(), NODE.to_owned() + &role("stays", "a"));
    sim.slip(target(json!({"policy": {"deniedArns": [arn("stays")]}})));
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn a_revocation_without_its_record_leaves_a_foreign_copy_alone() {
    let mut sim = with_node_and_app();
    sim.set_roles(&(sim.roles().to_owned() + &role("app", "a")));
    sim.remove("ConfigMap", "a/x");
    assert!(sim.write(&sim.merge_within(Scope::Revocations)));
    sim.settle();
    assert_eq!((sim.roles(), sim.orphans().len()), (&*(NODE.to_owned() + &role("app", "a")), 0));
}

#[test]
fn foreign_entries_that_would_not_fit_in_our_layout_keep_their_own() {
    let groups = ["g"; 200].join(",");
    let foreign: Vec<_> =
        (0..1900).map(|n| format!("{{rolearn: '{}',groups: [{groups}]}}", arn(&n.to_string()))).collect();
    let foreign = foreign.join(",");
    let ours = |name: &str| json!({"groups": ["a"], "rolearn": arn(name), "username": name});
    let mut sim = two_entries();
    sim.set_roles(&format!("[{},{},{foreign}]", ours("leaver"), ours("stays")));
    sim.slip(fragment("a/x", &(role("stays", "a") + &role("new", "a"))));
    let entries = format!("[{},{foreign},", ours("stays"));
    assert!(sim.roles().starts_with(&entries) && sim.roles().contains("role/new"), "{:.200}", sim.roles());
}

#[test]
fn binary_data_counts_towards_the_targets_size() {
    let mut sim = with_node_and_app();
    let room = TARGET_BYTES - sim.roles().len() - role("b", "b").len();
    let with_binary = |bytes: usize| {
        use base64::prelude::{BASE64_STANDARD, Engine};
        json!({"binaryData": {"blob": BASE64_STANDARD.encode(vec![0; bytes])}})
    };
    sim.patch("ConfigMap", "kube-system/aws-auth", with_binary(room));
    assert_clean(&sim.admit(fragment("b/x", &role("b", "b"))));
    sim.patch("ConfigMap", "kube-system/aws-auth", with_binary(room + 1));
    assert_denied(&sim.admit(fragment("b/x", &role("b", "b"))), Code::TargetSize, "1 MiB");
}

#[test]
fn comments_in_yaml_fragments_stay_out_of_the_record() {
    let mut sim = Sim::empty();
    sim.put(source("k"));
    sim.put(fragment_of("a/x", "k", "# a long comment\na: 1 # another"));
    sim.put(fragment_of("b/x", "k", "# only a comment"));
    sim.slip(custom("MergeTarget", "default/main", json!({"target": "out", "data": {"k": {"format": "Yaml"}}})));
    let record = sim.snapshot.record(&sim.merge().target).unwrap().clone();
    assert_eq!(record.keys["k"].fragments.iter().map(|live| &*live.text).collect::<Vec<_>>(), ["a: 1\n"]);
}

#[test]
fn an_immutable_target_is_reported_and_not_written() {
    let mut sim = with_node_and_app();
    sim.patch("ConfigMap", "kube-system/aws-auth", json!({"immutable": true}));
    sim.remove("ConfigMap", "a/x");
    let merge = sim.merge();
    assert!(merge.plan.is_empty() && merge.plan.withheld == Some(Withheld::Immutable));
    assert_eq!(codes(&merge.blockers, true), [Code::ImmutableTarget]);
}

#[test]
fn a_shared_role_that_only_tenants_map_is_reported_with_the_way_to_end_it() {
    let mut sim = Sim::new(json!({"policy": {"sharedArns": [arn("ci")]}}));
    sim.apply(fragment("kube-system/x", &role("ci", "platform")));
    sim.apply(fragment("a/x", &json!([{"rolearn": arn("ci"), "groups": ["a"]}]).to_string()));
    assert_eq!(sim.merge().problems, []);
    assert_warned(
        &sim.apply(fragment("kube-system/x", "[]")),
        Code::SharedUnowned,
        "groups from a; to end its access, list it in deniedArns",
    );
    assert_eq!(codes(&sim.merge().problems, false), [Code::SharedUnowned]);
}

#[test]
fn a_bare_account_in_denied_arns_is_given_a_pattern_that_works() {
    let denying = |item: &str| target(json!({"policy": {"deniedArns": [item]}}));
    let mut sim = with_node_and_app();
    assert_warned(&sim.apply(denying("111122223333")), Code::NoEffect, "\"arn:aws:iam::111122223333:*\"");
    sim.apply(denying("arn:aws:iam::111122223333:*"));
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn the_last_mapping_for_ec2_nodes_is_not_revoked_although_fargate_has_one() {
    let mut sim = Sim::new(json!({}));
    sim.slip(aws_auth(FARGATE));
    sim.apply(fragment("kube-system/x", NODE));
    assert_warned(&sim.apply(fragment("kube-system/x", "[]")), Code::VitalEntry, "for EC2 nodes");
    assert_eq!(sim.roles(), FARGATE.to_owned() + NODE);
}

#[test]
fn our_write_to_a_target_blames_nobody_who_was_named_on_it() {
    let mut sim = Sim::empty();
    let blame = json!({"metadata": {"annotations": {crate::api::CHANGED_BY: "scapegoat"}}});
    sim.put(with(config_map("a/x", json!({})), blame));
    let spec = json!({"target": "x", "labels": {"cmmc.k8s.cash.app/merge": "mapRoles"}, "data": {"mapRoles": {"init": role("app", "a")}}});
    sim.slip(custom("MergeTarget", "a/t", spec));
    assert_eq!(sim.get("ConfigMap", "a/x").unwrap()["metadata"]["annotations"].get(crate::api::CHANGED_BY), None);
}
