//! Ownership outlives the MergeTarget, its sources and its record.

use super::*;
use crate::api::MARK;

const AWS_AUTH: &str = "kube-system/aws-auth";

type Event = (&'static str, fn(&mut Sim));

/// Each ends with the MergeTarget and its sources in place. `meanwhile` happens while they are away.
fn each_loss_of_the_books(start: impl Fn() -> Sim, meanwhile: impl Fn(&mut Sim), check: impl Fn(&mut Sim)) {
    let events: [Event; 5] = [
        ("the MergeSources are pruned", |sim| {
            let names: Vec<_> = sim.snapshot.sources.keys().map(ToString::to_string).collect();
            names.iter().for_each(|name| sim.prune("MergeSource", name));
        }),
        ("the MergeTarget is pruned", |sim| sim.prune("MergeTarget", "default/main")),
        ("the record is lost", Sim::lose_records),
        ("the MergeTarget gets a new UID", |sim| sim.remove("MergeTarget", "default/main")),
        ("the MergeTarget gets a new UID, and the record is lost", |sim| {
            sim.remove("MergeTarget", "default/main");
            sim.lose_records();
        }),
    ];
    for (what, event) in events {
        eprintln!("{what}");
        let mut sim = start();
        let sources = sim.snapshot.sources.keys().map(|name| sim.get("MergeSource", &name.to_string()));
        let found: Vec<Value> = sources.chain([sim.get("MergeTarget", "default/main")]).flatten().cloned().collect();
        event(&mut sim);
        meanwhile(&mut sim);
        found.into_iter().for_each(|object| sim.put(object));
        sim.settle();
        check(&mut sim);
        assert_eq!(sim.snapshot.records.len(), 1);
    }
}

fn remove_fragment(sim: &mut Sim) {
    sim.remove("ConfigMap", "a/x");
}

/// `app` is an orphan from the namespace `a`.
fn with_orphan() -> Sim {
    let mut sim = with_node_and_app();
    sim.prune("MergeSource", "default/maproles");
    remove_fragment(&mut sim);
    sim.slip(source("mapRoles"));
    sim
}

#[test]
fn a_fragment_that_is_deleted_afterwards_is_revoked() {
    each_loss_of_the_books(
        with_node_and_app,
        |_| {},
        |sim| {
            assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
            remove_fragment(sim);
            sim.settle();
            assert_eq!(sim.roles(), NODE);
        },
    );
}

#[test]
fn a_team_can_edit_its_entry_afterwards() {
    each_loss_of_the_books(
        with_node_and_app,
        |_| {},
        |sim| {
            assert_clean(&sim.apply(fragment("a/x", &role("app", "other"))));
            assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "other"));
        },
    );
}

#[test]
fn an_edit_that_was_made_meanwhile_is_merged() {
    let edit = |sim: &mut Sim| sim.put(fragment("a/x", &role("successor", "a")));
    each_loss_of_the_books(with_node_and_app, edit, |sim| {
        assert_eq!(sim.roles(), NODE.to_owned() + &role("successor", "a"))
    });
}

#[test]
fn a_fragment_that_broke_meanwhile_keeps_its_entries_until_it_is_deleted() {
    each_loss_of_the_books(
        with_node_and_app,
        |sim| sim.put(fragment("a/x", "broken: [")),
        |sim| {
            assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
            remove_fragment(sim);
            sim.settle();
            assert_eq!(sim.roles(), NODE);
        },
    );
}

#[test]
fn the_entry_of_a_fragment_that_went_meanwhile_stays_as_a_named_orphan() {
    each_loss_of_the_books(with_node_and_app, remove_fragment, |sim| {
        assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
        assert!(matches!(&sim.orphans()[..], [orphan] if orphan.contains("role/app\" from a/")), "{:?}", sim.orphans());
    });
}

#[test]
fn an_orphan_falls_to_denied_arns() {
    each_loss_of_the_books(with_node_and_app, remove_fragment, |sim| {
        sim.apply(target(json!({"policy": {"deniedArns": [arn("app")]}})));
        assert_eq!((sim.roles(), sim.orphans().len()), (NODE, 0));
    });
}

#[test]
fn an_orphan_is_owned_again_by_its_fragment_or_one_with_the_same_entry() {
    for name in ["a/x", "b/other"] {
        each_loss_of_the_books(with_node_and_app, remove_fragment, |sim| {
            sim.apply(fragment(name, &role("app", "a")));
            assert_eq!((sim.roles(), sim.orphans().len()), (&*(NODE.to_owned() + &role("app", "a")), 0));
            sim.remove("ConfigMap", name);
            sim.settle();
            assert_eq!(sim.roles(), NODE);
        });
    }
}

#[test]
fn an_orphan_is_replaced_from_its_own_namespace_or_a_trusted_one() {
    for name in ["a/renamed", "kube-system/x"] {
        let mut sim = with_orphan();
        assert_warned(&sim.apply(fragment(name, &role("app", "new"))), Code::Outranks, "(orphan)");
        assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "new"));
    }
}

#[test]
fn another_tenant_cannot_remap_an_orphan() {
    let mut sim = with_orphan();
    assert_denied(&sim.admit(fragment("b/x", &role("app", "b"))), Code::Conflict, "a/x mapRoles (orphan)");
    sim.slip(fragment("b/x", &role("app", "b")));
    assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
}

#[test]
fn an_orphan_that_is_removed_by_hand_is_not_restored() {
    let mut sim = with_orphan();
    sim.set_roles(NODE);
    sim.settle();
    assert_eq!((sim.roles(), sim.orphans().len()), (NODE, 0));
}

#[test]
fn deleting_the_merge_target_revokes_its_orphans() {
    let mut sim = with_orphan();
    sim.begin_deleting("MergeTarget", "default/main");
    sim.settle();
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn an_orphaning_source_that_vanishes_unseen_leaves_orphans() {
    let mut sim = with_node_and_app();
    sim.slip(with(source("mapRoles"), json!({"spec": {"deletionPolicy": "Orphan"}})));
    sim.remove("MergeSource", "default/maproles");
    sim.settle();
    assert_eq!((sim.roles(), sim.orphans().len()), (&*(NODE.to_owned() + &role("app", "a")), 1));
}

#[test]
fn a_merge_target_of_another_name_takes_the_entries_up() {
    let mut sim = with_node_and_app();
    sim.prune("MergeSource", "default/maproles");
    sim.prune("MergeTarget", "default/main");
    sim.slip(with(target(json!({})), json!({"metadata": {"namespace": "kube-system", "name": "moved"}})));
    sim.slip(with(source("mapRoles"), json!({"spec": {"target": {"name": "kube-system/moved"}}})));
    remove_fragment(&mut sim);
    sim.settle();
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn a_key_that_the_next_merge_target_does_not_name_keeps_its_orphans() {
    let mut sim = with_node_and_app();
    sim.prune("MergeTarget", "default/main");
    sim.slip(target(json!({"data": {"mapRoles": null}})));
    assert_eq!((sim.roles(), sim.orphans().len()), (&*(NODE.to_owned() + &role("app", "a")), 1));
}

#[test]
fn the_record_alone_carries_ownership_over_a_replaced_target() {
    let mut sim = with_node_and_app();
    sim.prune("MergeTarget", "default/main");
    sim.restore(aws_auth(sim.roles()));
    sim.slip(target(json!({})));
    sim.slip(fragment("a/x", "[]"));
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn entries_without_a_merge_target_are_counted() {
    let mut sim = with_node_and_app();
    assert_eq!(sim.snapshot.unmanaged_entries(), 0);
    sim.prune("MergeTarget", "default/main");
    assert_eq!(sim.snapshot.unmanaged_entries(), 1);
    sim.lose_records();
    assert_eq!(sim.snapshot.unmanaged_entries(), 1);
}

#[test]
fn a_record_that_is_restored_late_is_taken_in() {
    let mut sim = with_node_and_app();
    let backup = std::mem::take(&mut sim.snapshot.records);
    sim.restore(aws_auth(sim.roles()));
    sim.restore(target(json!({})));
    sim.settle();
    sim.snapshot.records.extend(backup);
    sim.settle();
    remove_fragment(&mut sim);
    sim.settle();
    assert_eq!((sim.roles(), sim.snapshot.records.len()), (NODE, 1));
}

#[test]
fn a_stale_record_neither_disowns_an_entry_nor_brings_one_back() {
    let mut sim = with_node_and_app();
    let backup = sim.snapshot.records.clone();
    sim.apply(fragment("a/x", &role("newer", "a")));
    sim.put(fragment("a/x", "broken: ["));
    sim.snapshot.records = backup;
    sim.settle();
    assert_eq!(sim.roles(), NODE.to_owned() + &role("newer", "a"));
    remove_fragment(&mut sim);
    sim.settle();
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn an_old_or_garbled_mark_is_not_read_beside_the_record() {
    let old = |sim: &Sim| sim.get("ConfigMap", AWS_AUTH).unwrap()["metadata"]["annotations"][MARK].clone();
    for mark in [old(&with_node_and_app()), json!("{"), json!("")] {
        let mut sim = with_node_and_app();
        sim.apply(fragment("a/x", "[]"));
        let by_hand = NODE.to_owned() + &role("app", "a");
        sim.slip(with(aws_auth(&by_hand), json!({"metadata": {"annotations": {MARK: mark}}})));
        assert_eq!((sim.roles(), sim.orphans().len()), (&*by_hand, 0));
    }
}

#[test]
fn the_mark_waits_for_a_key_that_cannot_be_parsed() {
    let mut sim = with_node_and_app();
    let good = sim.roles().to_owned();
    sim.set_roles("- oops: [");
    sim.lose_records();
    sim.apply(fragment_of("kube-system/x", "mapAccounts", "- 111122223333"));
    sim.set_roles(&good);
    sim.slip(fragment("a/x", "[]"));
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn losing_both_the_record_and_the_mark_is_reported() {
    let mut sim = with_node_and_app();
    sim.lose_records();
    sim.patch("ConfigMap", AWS_AUTH, json!({"metadata": {"annotations": {MARK: null}}}));
    assert_eq!(sim.merge().plan.notices.iter().map(|notice| notice.reason).collect::<Vec<_>>(), ["OwnershipLost"]);
    sim.settle();
    assert_eq!(codes(&sim.merge().problems, false), [Code::LeftForeign]);
}

#[test]
fn a_tenant_with_very_many_entries_crowds_only_itself_out_of_the_mark() {
    let mut sim = with_node_and_app();
    sim.put(target(json!({"policy": {"maxBytesPerNamespace": 780_000}})));
    let many: String = (0..12_000).map(|n| format!("- rolearn: {}\n  username: u\n", arn(&n.to_string()))).collect();
    sim.slip(fragment("big/x", &many));
    assert_eq!(codes(&sim.merge().problems, false), [Code::OwnershipLost]);
    sim.lose_records();
    sim.slip(fragment("a/x", "[]"));
    assert!(!sim.roles().contains("role/app"));
}

#[test]
fn each_team_takes_back_its_share_of_a_shared_role() {
    let share = |group: &str| json!([{"rolearn": arn("ci"), "groups": [group]}]).to_string();
    let start = || {
        let mut sim = Sim::new(json!({"policy": {"sharedArns": [arn("ci")]}}));
        sim.apply(fragment("kube-system/x", &role("ci", "platform")));
        sim.apply(fragment("a/x", &share("a")));
        sim.apply(fragment("b/x", &share("b")));
        sim
    };
    each_loss_of_the_books(start, remove_fragment, |sim| {
        assert_eq!((sim.roles(), sim.orphans().len()), (&*role("ci", "a\n  - b\n  - platform"), 1));
        sim.remove("ConfigMap", "b/x");
        sim.settle();
        assert_eq!(sim.roles(), role("ci", "a\n  - platform"));
    });
}

/// The format, the key's first content, and the fragments `a/x` and `b/x`.
const WHOLE_KEYS: [(&str, &str, &str, &str); 3] = [
    ("Text", "first\n", "a\n", "b\n"),
    ("Yaml", "list:\n- first\n", "list:\n- a\nown: 1\n", "list:\n- b\n"),
    ("HelmValues", "first: 1\n", "map:\n  a: 1\n", "map:\n  b: 2\n"),
];

fn whole_key(format: &str, first: Option<&str>, fragments: &[(&str, &str)]) -> Sim {
    let mut sim = Sim::empty();
    first.into_iter().for_each(|first| sim.put(config_map("default/out", json!({"k": first}))));
    fragments.iter().for_each(|(name, text)| sim.put(fragment_of(name, "k", text)));
    sim.put(source("k"));
    sim.slip(custom("MergeTarget", "default/main", json!({"target": "out", "data": {"k": {"format": format}}})));
    sim
}

fn out(sim: &Sim) -> Option<String> {
    sim.text("default/out", "k").map(str::to_owned)
}

#[test]
fn a_key_without_entries_is_not_doubled_and_keeps_its_first_content() {
    for (format, first, a, b) in WHOLE_KEYS {
        for first in [Some(first), None] {
            let start = || whole_key(format, first, &[("a/x", a), ("b/x", b)]);
            each_loss_of_the_books(
                start,
                |_| {},
                |sim| {
                    assert_eq!(out(sim), out(&start()));
                    remove_fragment(sim);
                    sim.settle();
                    assert_eq!(out(sim), out(&whole_key(format, first, &[("b/x", b)])));
                },
            );
        }
    }
}

#[test]
fn orphaned_text_stays_until_its_fragment_comes_back() {
    for (format, first, a, b) in WHOLE_KEYS {
        let start = || whole_key(format, Some(first), &[("a/x", a), ("b/x", b)]);
        each_loss_of_the_books(start, remove_fragment, |sim| {
            assert_eq!((out(sim), sim.orphans().len()), (out(&start()), 1));
            sim.apply(fragment_of("a/x", "k", a));
            assert_eq!((out(sim), sim.orphans().len()), (out(&start()), 0));
        });
    }
}

#[test]
fn removing_the_key_gets_rid_of_orphaned_text() {
    for (format, _, a, b) in WHOLE_KEYS {
        each_loss_of_the_books(
            || whole_key(format, None, &[("a/x", a), ("b/x", b)]),
            remove_fragment,
            |sim| {
                sim.patch("ConfigMap", "default/out", json!({"data": {"k": null}}));
                sim.settle();
                assert_eq!((out(sim), sim.orphans().len()), (Some(b.to_owned()), 0));
            },
        );
    }
}

#[test]
fn text_that_no_longer_fits_its_mark_is_left_alone_and_reported() {
    let mut sim = whole_key("Text", Some("first\n"), &[("a/x", "a\n")]);
    sim.lose_records();
    sim.patch("ConfigMap", "default/out", json!({"data": {"k": "edited by hand"}}));
    sim.settle();
    assert_eq!(out(&sim).unwrap(), "edited by hand");
    assert_eq!(codes(&sim.merge().blockers, true), [Code::OwnershipLost]);
}

#[test]
fn a_key_without_entries_is_not_doubled_even_without_a_mark() {
    for (format, first, a, b) in WHOLE_KEYS {
        let mut sim = whole_key(format, Some(first), &[("a/x", a), ("b/x", b)]);
        let before = out(&sim);
        sim.lose_records();
        sim.patch("ConfigMap", "default/out", json!({"metadata": {"annotations": {MARK: null}}}));
        sim.settle();
        assert_eq!(out(&sim), before);
    }
}

#[test]
fn the_mark_follows_an_entry_to_the_fragment_that_gives_it_now() {
    let mut sim = with_node_and_app();
    sim.apply(fragment("b/x", &role("app", "a")));
    sim.apply(fragment("a/x", "[]"));
    sim.lose_records();
    sim.slip(fragment("b/x", "broken: ["));
    assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
}

#[test]
fn neither_reordering_entries_nor_losing_the_record_causes_a_write() {
    let mut sim = with_node_and_app();
    sim.apply(fragment("a/x", &(role("app", "a") + &role("other", "a"))));
    let writes = sim.writes;
    sim.apply(fragment("a/x", &(role("other", "a") + &role("app", "a"))));
    sim.lose_records();
    sim.settle();
    assert_eq!(sim.writes, writes);
}
