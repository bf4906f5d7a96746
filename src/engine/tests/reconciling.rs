//! The invariants of reconciling, one at a time.

use super::*;
use crate::engine::Cause;
use crate::engine::model::WatchId;
use crate::engine::pipeline::Phase;

#[test]
fn foreign_entries_keep_their_order_copies_and_oddities() {
    let odd = format!("- groups:\n  - no\n  roleARN: {}\n  note: 012\n  note: \"1\"\n- null\n", arn("x/odd"));
    let foreign = role("z", "z") + &odd + &role("z", "z");
    let mut sim = Sim::new(json!({}));
    sim.slip(config_map(
        "kube-system/aws-auth",
        json!({"mapRoles": format!("{foreign}---\nignored: [\n"), "other": "as is", "mapUsers": "# none"}),
    ));
    sim.apply(fragment("b/x", &role("b", "b")));
    sim.apply(fragment("a/x", &role("a", "a")));
    let expected = format!("{foreign}{}{}---\nignored: [\n", role("a", "a"), role("b", "b"));
    assert_eq!(
        sim.get("ConfigMap", "kube-system/aws-auth").unwrap()["data"],
        json!({"mapRoles": expected, "other": "as is", "mapUsers": "# none"})
    );
}

#[test]
fn every_way_of_leaving_revokes() {
    let namespace =
        |labels: Value| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a", "labels": labels}});
    let ways: [&dyn Fn(&mut Sim); 7] = [
        &|sim| sim.remove("ConfigMap", "a/x"),
        &|sim| sim.begin_deleting("ConfigMap", "a/x"),
        &|sim| sim.put(config_map("a/x", json!({"mapRoles": role("app", "a")}))),
        &|sim| sim.put(namespace(json!({}))),
        &|sim| sim.remove("MergeSource", "default/maproles"),
        &|sim| sim.begin_deleting("MergeSource", "default/maproles"),
        &|sim| sim.put(target(json!({"data": {"mapRoles": null}}))),
    ];
    for leave in ways {
        let mut sim = with_node_and_app();
        sim.put(namespace(json!({"access": "aws"})));
        sim.slip(with(source("mapRoles"), json!({"spec": {"namespaceSelector": {"access": "aws"}}})));
        // Another writer replaces the object, in JSON and with other capitals.
        let as_json = serde_yaml::from_str::<Value>(sim.roles()).unwrap().to_string().replace("role/app", "role/APP");
        sim.remove("ConfigMap", "kube-system/aws-auth");
        sim.put(aws_auth(&as_json));
        leave(&mut sim);
        sim.settle();
        assert_eq!(serde_yaml::from_str::<Value>(sim.roles()).unwrap(), serde_yaml::from_str::<Value>(NODE).unwrap());
    }
}

#[test]
fn no_change_in_meaning_means_no_write() {
    let mut sim = with_node_and_app();
    sim.set_roles(&serde_yaml::from_str::<Value>(sim.roles()).unwrap().to_string());
    let writes = sim.writes;
    sim.apply(fragment("a/x", &format!("# reworded\n- {{groups: [a], username: app, rolearn: '{}'}}", arn("app"))));
    assert_eq!(sim.writes, writes);
}

#[test]
fn a_removed_entry_is_restored_and_a_rewritten_one_is_foreign() {
    let mut sim = with_node_and_app();
    sim.set_roles(NODE);
    assert_eq!(sim.merge().plan.changes.iter().map(|change| change.cause).collect::<Vec<_>>(), [Cause::Restored]);
    sim.settle();
    sim.set_roles(&(sim.roles().to_owned() + &role("app", "other")));
    sim.settle();
    assert_eq!(
        (sim.roles(), sim.rejected()),
        (&*(NODE.to_owned() + &role("app", "other")), vec![("a/x".into(), Code::Conflict)])
    );
    sim.set_roles(NODE);
    sim.settle();
    assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
}

#[test]
fn an_extra_copy_outlasts_the_fragment_even_across_a_crash() {
    let mut sim = with_node_and_app();
    sim.set_roles(&(sim.roles().to_owned() + &role("app", "a")));
    sim.remove("ConfigMap", "a/x");
    let merge = sim.merge();
    sim.set_record(&merge, merge.plan.intent.as_deref());
    assert!(sim.write(&merge));
    sim.settle();
    assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
}

#[test]
fn a_write_that_lands_long_after_its_intent_is_still_ours() {
    let mut sim = with_node_and_app();
    sim.put(fragment("b/x", &role("late", "b")));
    let frozen = sim.merge();
    sim.set_record(&frozen, frozen.plan.intent.as_deref());
    sim.remove("ConfigMap", "b/x");
    sim.settle();
    assert!(sim.write(&frozen));
    sim.settle();
    assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
}

#[test]
fn a_bad_fragment_keeps_its_live_entries_and_holds_up_nobody() {
    let mut sim = with_node_and_app();
    sim.slip(fragment("a/x", "- rolearn: [oops"));
    sim.apply(fragment("b/x", &role("b", "b")));
    sim.remove("ConfigMap", "kube-system/aws-auth");
    sim.settle();
    assert_eq!(
        (sim.roles(), sim.rejected()),
        (&*(role("app", "a") + &role("b", "b")), vec![("a/x".into(), Code::Syntax)])
    );
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert_eq!(sim.roles(), role("b", "b"));
}

#[test]
fn nothing_is_written_over_unparsable_text_or_before_a_sync() {
    let mut sim = with_node_and_app();
    let good = sim.roles().to_owned();
    sim.set_roles("- oops: [");
    sim.remove("ConfigMap", "a/x");
    sim.apply(fragment_of("kube-system/x", "mapAccounts", "- 012345671234"));
    assert_eq!(
        (sim.roles(), sim.text("kube-system/aws-auth", "mapAccounts")),
        ("- oops: [", Some("- \"012345671234\"\n"))
    );
    assert_eq!(codes(&sim.merge().problems, true), [Code::UnreadableTarget]);
    sim.set_roles(&good);
    for missing in sim.snapshot.watch_ids().into_iter().filter(|id| !id.endpoint().is_rbac()) {
        sim.snapshot.synced = Some(
            sim.snapshot
                .watch_ids()
                .into_iter()
                .filter(|watch_id| *watch_id != missing)
                .collect::<imbl::OrdSet<WatchId>>(),
        );
        assert!(sim.merge().plan.is_empty() && matches!(sim.merge().phase, Phase::Waiting(None)), "{missing:?}");
    }
    sim.snapshot.synced = None;
    sim.settle();
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn repeating_a_foreign_entry_takes_it_over_only_by_adoption() {
    for (adopt, left) in [(json!([]), role("app", "a").repeat(2)), (json!([arn("APP")]), "[]\n".to_owned())] {
        let mut sim = Sim::new(json!({"policy": {"adoptArns": adopt}}));
        sim.slip(aws_auth(&role("app", "a").repeat(2)));
        let verdict = sim.apply(fragment("a/x", &role("app", "a")));
        assert_eq!(codes(&verdict.findings, false).is_empty(), left == "[]\n");
        assert!(sim.roles().contains("role/app"));
        sim.remove("ConfigMap", "a/x");
        sim.settle();
        assert_eq!(sim.roles(), left);
    }
}

#[test]
fn a_vital_entry_is_left_as_foreign_and_reported() {
    let mut sim = Sim::new(json!({"policy": {"protectedArns": [arn("kept")]}}));
    let admins = role("one", "system:masters") + &role("two", "system:masters");
    sim.apply(fragment("kube-system/x", &(NODE.to_owned() + &admins + &role("kept", "a") + &role("plain", "a"))));
    assert_eq!(codes(&sim.admit(fragment("kube-system/x", "[]")).findings, false), [Code::VitalEntry; 3]);
    sim.remove("ConfigMap", "kube-system/x");
    assert_eq!(sim.merge().plan.notices.len(), 3);
    sim.settle();
    assert_eq!(sim.roles(), NODE.to_owned() + &role("two", "system:masters") + &role("kept", "a"));
    assert_eq!(codes(&sim.merge().problems, false), [Code::LeftForeign; 3]);
}

#[test]
fn a_dead_entry_does_not_stand_in_for_a_vital_one() {
    let mut sim = Sim::new(json!({}));
    sim.slip(aws_auth(&role("path/dead", "system:masters")));
    sim.apply(fragment("kube-system/x", &role("admin", "system:masters")));
    sim.apply(fragment("kube-system/x", &role("admin", "viewers")));
    assert!(sim.roles().ends_with(&role("admin", "system:masters")), "{}", sim.roles());
}

#[test]
fn deleting_the_merge_target_removes_only_its_own() {
    let mut sim = with_node_and_app();
    sim.apply(target(json!({"labels": {"watched": "yes"}})));
    sim.apply(fragment_of("kube-system/x", "mapAccounts", "- 111122223333"));
    sim.begin_deleting("MergeTarget", "default/main");
    sim.settle();
    let left = sim.get("ConfigMap", "kube-system/aws-auth").unwrap();
    assert_eq!(
        (&left["data"], &left["metadata"]["annotations"], &left["metadata"]["labels"]),
        (&json!({"mapRoles": NODE}), &json!({}), &json!({}))
    );
    assert!(sim.snapshot.records.is_empty() && sim.snapshot.targets.is_empty());
}

#[test]
fn a_target_that_we_created_goes_only_if_nothing_foreign_is_in_it() {
    for (foreign, left) in [("", None), (NODE, Some(NODE))] {
        let mut sim = Sim::new(json!({"data": {"mapRoles": {"init": role("first", "a")}}}));
        sim.apply(fragment("a/x", &role("app", "a")));
        assert_eq!(sim.roles(), role("first", "a") + &role("app", "a"));
        sim.set_roles(&(sim.roles().to_owned() + foreign));
        sim.begin_deleting("MergeTarget", "default/main");
        sim.settle();
        assert_eq!(sim.get("ConfigMap", "kube-system/aws-auth").map(|_| sim.roles()), left);
    }
}

#[test]
fn orphan_suspend_and_uninstall_change_no_data() {
    for (spec, uninstalling) in [
        (json!({"deletionPolicy": "Orphan"}), false),
        (json!({"suspend": true}), false),
        (json!({}), true),
        (json!({"enforcement": "Unheard"}), false),
    ] {
        let mut sim = with_node_and_app();
        sim.put(target(spec));
        sim.snapshot.uninstalling = uninstalling;
        sim.begin_deleting("MergeTarget", "default/main");
        sim.settle();
        assert_eq!((sim.roles(), sim.snapshot.targets.len()), (&*(NODE.to_owned() + &role("app", "a")), 0));
    }
}

#[test]
fn a_suspended_target_catches_up_when_resumed() {
    let mut sim = with_node_and_app();
    sim.apply(target(json!({"suspend": true})));
    assert_denied(&sim.admit(fragment("b/x", &role("app", "b"))), Code::Conflict, "a/x");
    sim.remove("ConfigMap", "a/x");
    sim.apply(fragment("b/x", &role("b", "b")));
    assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
    sim.apply(target(json!({})));
    assert_eq!(sim.roles(), NODE.to_owned() + &role("b", "b"));
}

#[test]
fn a_broken_source_holds_its_entries() {
    let mut sim = with_node_and_app();
    sim.slip(with(source("mapRoles"), json!({"spec": {"selector": {"not a label": "x"}}})));
    assert!(sim.roles().contains("role/app"));
    assert_eq!(codes(&sim.merge().blockers, true), [Code::InvalidSpec]);
}
