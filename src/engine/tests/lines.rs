//! The format `Lines`.

use super::one_key::*;
use super::*;

const FOREIGN: &str = "# admins\r\n  g, ops, admin\r\n\r\ng, ops, admin\n";

fn lines() -> Sim {
    merging(json!({"format": "Lines"}), Some(FOREIGN))
}

/// With the lines `one` and `two` from `a/x`.
fn with_two() -> Sim {
    let mut sim = lines();
    sim.apply(part("a/x", "one\ntwo"));
    sim
}

/// What follows the foreign lines, which must be as they were.
#[track_caller]
fn ours(sim: &Sim) -> &str {
    out(sim).unwrap().strip_prefix(FOREIGN).unwrap()
}

fn write_directly(sim: &mut Sim, text: &str) -> Verdict {
    sim.apply(with(sim.get("ConfigMap", "default/out").unwrap().clone(), json!({"data": {"k": text}})))
}

#[test]
fn fragments_without_a_final_newline_keep_their_own_lines() {
    let mut sim = merging(json!({"format": "Lines"}), Some("first"));
    sim.apply(part("b/x", "b"));
    assert_clean(&sim.apply(part("a/x", "a")));
    assert_eq!(out(&sim), Some("first\na\nb\n"));
}

#[test]
fn a_fragment_as_people_save_it_gives_the_same_lines() {
    for text in
        ["one\r\ntwo\r\n", "\u{feff}one\ntwo", "# ours\n\n  one  \n\t# more\n\u{a0}two\n\n", "\u{feff}# x\none\ntwo"]
    {
        let mut sim = lines();
        assert_clean(&sim.apply(part("a/x", text)));
        assert_eq!(ours(&sim), "one\ntwo\n", "{text:?}");
    }
}

#[test]
fn what_a_consumer_could_take_for_a_line_break_is_refused() {
    for (text, says) in [
        ("one\rtwo", "line 1: the line holds the control character U+000D; save the file with LF"),
        ("# ours\rone\r", "U+000D"),
        ("one\nt\u{85}wo", "line 2: the line holds the control character U+0085"),
        ("o\u{2028}ne", "U+2028"),
        ("o\u{b}ne", "U+000B"),
    ] {
        assert_denied(&lines().admit(part("a/x", text)), Code::ControlCharacter, says);
    }
}

#[test]
fn a_fragment_that_turns_into_utf_16_keeps_its_live_lines() {
    let mut sim = with_two();
    sim.slip(part("a/x", "o\0n\0e\0\n\0"));
    assert_eq!(sim.rejected(), [("a/x".into(), Code::NotText)]);
    assert_eq!(ours(&sim), "one\ntwo\n");
}

#[test]
fn a_faulty_fragment_loses_the_lines_that_it_no_longer_has() {
    let mut sim = with_two();
    sim.slip(part("a/x", "new\rtwo\r"));
    assert_eq!(ours(&sim), "two\n");
}

#[test]
fn a_line_that_is_given_twice_is_written_once() {
    let mut sim = with_two();
    assert_warned(&sim.apply(part("b/x", "three\n three")), Code::Repeated, "line 2: \"three\" is listed twice");
    assert_warned(&sim.apply(part("c/x", "two")), Code::Repeated, "the same entry in a/x k");
    assert_eq!(ours(&sim), "one\ntwo\nthree\n");
}

#[test]
fn a_shared_line_stays_until_its_last_fragment_goes() {
    let mut sim = with_two();
    sim.apply(part("b/x", "two"));
    for (gone, left) in [("a/x", "two\n"), ("b/x", "")] {
        sim.remove("ConfigMap", gone);
        sim.settle();
        assert_eq!(ours(&sim), left);
    }
}

#[test]
fn repeating_a_foreign_line_does_not_take_it_over() {
    let mut sim = lines();
    assert_warned(&sim.apply(part("a/x", "g, ops, admin")), Code::Repeated, "have that one removed from the target");
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert_eq!(ours(&sim), "");
}

#[test]
fn a_repeated_line_becomes_ours_once_the_foreign_one_is_removed() {
    let mut sim = merging(json!({"format": "Lines"}), Some("old\n"));
    sim.apply(part("a/x", "old"));
    write_directly(&mut sim, "");
    assert_eq!(out(&sim), Some("old\n"));
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert_eq!(out(&sim), Some(""));
}

#[test]
fn a_foreign_line_can_be_edited_and_does_not_come_back() {
    let mut sim = with_two();
    assert_clean(&write_directly(&mut sim, "g, new-ops, admin\none\ntwo\n"));
    sim.begin_deleting("MergeTarget", "default/main");
    sim.settle();
    assert_eq!(out(&sim), Some("g, new-ops, admin\n"));
}

#[test]
fn a_line_is_revoked_after_another_writer_has_respelt_it() {
    let mut sim = with_two();
    write_directly(&mut sim, "  two \r\n# between\r\none\r\nlast");
    sim.apply(part("a/x", "one"));
    assert_eq!(out(&sim), Some("# between\r\nlast\none\n"));
}

#[test]
fn removing_a_line_of_ours_draws_a_warning_and_is_undone() {
    let mut sim = with_two();
    assert_warned(
        &write_directly(&mut sim, FOREIGN),
        Code::OwnedContent,
        "\"one\" belongs to a/x k: it will be restored",
    );
    assert_eq!(ours(&sim), "one\ntwo\n");
}

#[test]
fn only_a_restored_line_is_announced_as_one() {
    let notices = |sim: &Sim| Vec::from_iter(sim.merge().plan.notices.into_iter().map(|notice| notice.message));
    let mut sim = with_two();
    sim.put(part("a/x", "one\ntwo\nthree"));
    assert_eq!(notices(&sim), [""; 0]);
    sim.patch("ConfigMap", "default/out", json!({"data": {"k": FOREIGN}}));
    assert_eq!(notices(&sim), ["restored \"one\" and 1 more from a/x k"]);
}

#[test]
fn lines_expire() {
    let mut sim = with_two();
    sim.apply(expiring(part("b/x", "on call"), 60));
    assert_eq!(ours(&sim), "one\ntwo\non call\n");
    sim.wait_until(60);
    assert_eq!(ours(&sim), "one\ntwo\n");
}

#[test]
fn lines_are_still_ours_after_the_record_is_lost() {
    let mut sim = with_two();
    sim.lose_records();
    sim.settle();
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert_eq!(ours(&sim), "");
}

#[test]
fn a_json_schema_sees_a_list_of_strings_without_the_comments() {
    let schema = "{items: {type: string, maxLength: 4}, maxItems: 3}";
    let mut sim = merging(json!({"format": "Lines", "jsonSchema": schema}), Some("# a comment\n\nnull\n"));
    sim.apply(part("a/x", "1\ntrue"));
    assert_denied(&sim.admit(part("a/x", "1\nlonger")), Code::Schema, "line 2");
    assert_denied(&sim.admit(part("b/x", "more")), Code::SchemaWhole, "more than 3 items");
}

#[test]
fn tenants_cannot_add_more_lines_than_can_be_read_again() {
    let mut sim = with_two();
    for namespace in ["b", "c"] {
        let text: String = (0..41_000).map(|n| format!("{namespace}{n:x}\n")).collect();
        sim.put(part(&format!("{namespace}/x"), &text));
    }
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert_eq!(sim.rejected(), [("c/x".into(), Code::TargetSize)]);
    assert!(ours(&sim).starts_with("b0\n"));
}

#[test]
fn a_secret_cannot_hold_lines_because_findings_quote_them() {
    let secret = with(spec(json!({"format": "Lines"})), json!({"spec": {"kind": "Secret"}}));
    assert_denied(&Sim::empty().admit(secret), Code::InvalidSpec, "a Secret cannot have the format Lines");
}

#[test]
fn the_key_holds_the_foreign_lines_and_those_of_the_fragments_whatever_happens() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        let mut sim = merging(json!({"format": "Lines"}), Some(""));
        let mut foreign = String::new();
        let mut given = std::collections::BTreeMap::new();
        for step in 0..15 {
            let name = format!("{}/x", random.choice(["a", "b", "c"]).unwrap());
            match random.usize(..5) {
                0 => {
                    sim.remove("ConfigMap", &name);
                    given.remove(&name);
                }
                1 => {
                    foreign += random.choice(["\n", "# note\n", &format!(" foreign {step}\r\n")]).unwrap();
                    sim.patch("ConfigMap", "default/out", json!({"data": {"k": foreign}}));
                }
                2 => sim.lose_records(),
                _ => {
                    let lines: Vec<_> = (0..random.usize(..4)).map(|_| format!("line {}", random.usize(..5))).collect();
                    sim.put(part(&name, &lines.join("\n")));
                    given.insert(name, lines);
                }
            }
            sim.settle();
            let mut written: Vec<_> = out(&sim).unwrap().strip_prefix(&foreign).unwrap().lines().collect();
            written.sort();
            let expected: std::collections::BTreeSet<_> = given.values().flatten().collect();
            assert_eq!(written, Vec::from_iter(expected));
        }
    }
}

#[test]
fn lines_are_taken_away_while_nothing_may_be_added() {
    let mut sim = with_two();
    sim.put(part("a/x", "two\nthree"));
    sim.carry_out(&sim.merge_within(crate::engine::merge::Scope::Revocations));
    assert_eq!(ours(&sim), "two\n");
}

#[test]
fn what_cmmc_joined_becomes_lines_of_ours() {
    let joined = "# ours\n\none\ntwothree\n";
    let mut sim = Sim::empty();
    let status = json!({"newlyCreated": "NO", "data": {"k": {"init": FOREIGN}}});
    sim.put(with(spec(json!({"format": "Lines"})), json!({"status": status})));
    sim.put(with(source("k"), json!({"status": {"output": joined}})));
    let annotated = json!({"metadata": {"annotations": {crate::api::MANAGED_BY: "default/main"}}});
    sim.put(with(config_map("default/out", json!({"k": format!("{FOREIGN}{joined}")})), annotated));
    sim.put(part("a/x", "# ours\n\none\ntwo"));
    sim.slip(part("b/x", "three\n"));
    let all = |sim: &Sim| Vec::from_iter(crate::format::lines::meaningful_lines(out(sim).unwrap()).map(str::to_owned));
    assert_eq!(all(&sim)[2..], ["one", "two", "three"]);
    ["a/x", "b/x"].into_iter().for_each(|name| sim.remove("ConfigMap", name));
    sim.settle();
    assert_eq!(all(&sim), ["g, ops, admin"; 2]);
}

fn remaining(sim: &Sim) -> Vec<String> {
    let merge = sim.merge();
    let remaining = crate::engine::status::remaining_access(&merge, &crate::engine::status::Synced::Yes);
    remaining.into_iter().map(|remaining| remaining.principal.clone()).collect()
}

/// A formatter goes over the whole key.
fn respace(sim: &mut Sim) {
    let text = out(sim).unwrap().replace("g, a, b", "g,a,b");
    write_directly(sim, &text);
}

fn with_a_rule() -> Sim {
    let mut sim = lines();
    sim.apply(part("a/x", "g, a, b"));
    sim
}

#[test]
fn a_copy_with_other_spacing_remains_from_the_revocation_until_it_is_removed() {
    let mut sim = with_a_rule();
    respace(&mut sim);
    assert_eq!((ours(&sim), remaining(&sim)), ("g,a,b\ng, a, b\n", vec![]));
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert_eq!(remaining(&sim), ["g,a,b"]);
    write_directly(&mut sim, FOREIGN);
    assert_eq!(remaining(&sim), [""; 0]);
}

#[test]
fn a_copy_that_was_made_while_the_server_was_down_remains_too() {
    let mut sim = with_a_rule();
    sim.remove("ConfigMap", "a/x");
    respace(&mut sim);
    assert_eq!(remaining(&sim), ["g,a,b"]);
}

#[test]
fn an_exact_copy_remains_too() {
    let mut sim = with_a_rule();
    write_directly(&mut sim, &format!("{FOREIGN}g, a, b\ng, a, b\n"));
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert_eq!(remaining(&sim), ["g, a, b"]);
}

#[test]
fn a_formatter_that_keeps_running_makes_no_more_than_two_copies() {
    let mut sim = with_a_rule();
    (0..5).for_each(|_| respace(&mut sim));
    assert_eq!(ours(&sim), "g,a,b\ng,a,b\n");
    assert_warned(
        &Verdict { findings: sim.merge().fragments[0].findings(&sim.merge().target), ..Verdict::default() },
        Code::Waiting,
        "keeps changing its spacing",
    );
    write_directly(&mut sim, FOREIGN);
    assert_eq!(ours(&sim), "g, a, b\n");
}

#[test]
fn a_fragment_with_a_copied_line_is_not_called_expired_without_a_word() {
    let mut sim = lines();
    sim.apply(expiring(part("a/x", "g, a, b"), 60));
    respace(&mut sim);
    sim.wait_until(61);
    let merge = sim.merge();
    assert_eq!(merge.fragments[0].access_that_stays(&merge.target).len(), 1);
}

#[test]
fn a_tenant_cannot_make_a_foreign_line_remain_by_imitating_it() {
    let mut sim = lines();
    sim.apply(part("a/x", "g,ops,admin\ng, ops, admin"));
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert_eq!((ours(&sim), remaining(&sim)), ("", vec![]));
}

#[test]
fn a_bad_line_that_was_there_does_not_stop_a_direct_write() {
    let sim = merging(json!({"format": "Lines", "jsonSchema": "items: {pattern: '^g,'}"}), Some("bad\n"));
    assert_clean(&sim.admit(config_map("default/out", json!({"k": "g, new\n  bad\n"}))));
    assert_denied(&sim.admit(config_map("default/out", json!({"k": "bad\nworse\n"}))), Code::Schema, "line 2");
}

#[test]
fn a_byte_order_mark_in_a_direct_write_counts_as_part_of_its_line() {
    let sim = merging(json!({"format": "Lines", "jsonSchema": "items: {pattern: '^g,'}"}), Some("g, old\n"));
    for text in ["g, old\n\u{feff}g, new\n", "\u{feff}g, old\n", "\u{feff}# comment\n"] {
        assert_denied(&sim.admit(config_map("default/out", json!({"k": text}))), Code::Schema, "does not match");
    }
}

#[test]
fn lines_move_to_another_key_in_one_write() {
    let mut sim = with_two();
    sim.apply(with(spec(json!({"format": "Lines"})), json!({"spec": {"data": {"new": {"format": "Lines"}}}})));
    let writes = sim.writes;
    sim.apply(with(source("k"), json!({"spec": {"target": {"data": "new"}}})));
    assert_eq!((ours(&sim), sim.text("default/out", "new"), sim.writes - writes), ("", Some("one\ntwo\n"), 1));
}
