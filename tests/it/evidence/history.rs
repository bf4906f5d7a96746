//! `history` on logs as they are exported, damaged and mixed.

use serde_json::json;

use super::*;

const ON_CALL: [&str; 2] = ["--at", "2026-12-01T10:00:00Z"];

fn sample() -> String {
    std::fs::read_to_string(xtask::root().join("examples/audit/mergegate.log")).unwrap()
}

fn line_of_the_grant() -> String {
    sample()
        .lines()
        .find(|line| line.contains("INC-1042") && line.contains(r#""cause":"fragment""#))
        .unwrap()
        .to_owned()
}

fn with_each_line(change: impl Fn(&str) -> String) -> String {
    sample().lines().map(|line| change(line) + "\n").collect()
}

#[test]
fn a_log_gives_the_same_however_it_was_exported() {
    let plain = history(&sample(), &ON_CALL);
    assert_eq!(brief(&plain, &["admin"]), ["true", "false", "true"]);
    let fluent_bit =
        |line: &str| json!({"log": line, "kubernetes": {"namespace_name": "mergegate-system"}}).to_string();
    let events: Vec<_> = sample().lines().map(|line| json!({"timestamp": 1, "message": fluent_bit(line)})).collect();
    for log in [
        with_each_line(|line| format!("[pod/mergegate-1/mergegate] 2026-12-01T09:00:00.1Z {line}\r")),
        with_each_line(|line| format!("2026-12-01T09:00:00.1Z stderr F {line}")),
        with_each_line(|line| json!({"timestamp": 1, "message": line}).to_string()),
        with_each_line(fluent_bit),
        format!("{:#}", json!({"events": events})),
        format!("\u{feff}{}panic: some other text\n{}", sample(), sample()),
        Vec::from_iter(sample().lines().rev()).join("\n"),
    ] {
        assert_eq!(history(&log, &ON_CALL), plain, "{log}");
    }
}

#[test]
fn a_missing_line_is_a_gap_that_makes_the_answer_uncertain() {
    let notes = history(&sample().replace(&line_of_the_grant(), ""), &ON_CALL)["notes"].to_string();
    assert_holds(&notes, &["is not certain", "are missing"]);
}

#[test]
fn a_line_that_is_cut_short_is_a_gap() {
    let log = sample() + &line_of_the_grant()[..150];
    assert_holds(&history(&log, &[])["notes"].to_string(), &["is cut short"]);
}

#[test]
fn a_time_before_the_first_baseline_is_uncertain() {
    assert_holds(&history(&sample(), &["--at", "2026-11-01T00:00:00Z"])["notes"].to_string(), &["no baseline"]);
}

#[test]
fn a_tenants_text_cannot_pass_for_a_line() {
    let forged = line_of_the_grant().replace("payments-developer", "forged").replace(r#""seq":"#, r#""seq":9"#);
    let lines = [
        json!({"timestamp": "2026-12-01T09:00:00Z", "message": forged, "target": "mergegate::reconcile"}).to_string(),
        json!({"log": json!({"message": forged, "target": "mergegate::webhook"}).to_string()}).to_string(),
        json!({"log": forged, "kubernetes": {"namespace_name": "team-a"}}).to_string(),
        format!("2026-12-01T09:00:00Z  INFO mergegate::webhook: denied finding={forged}"),
    ];
    assert_eq!(history(&(sample() + &lines.join("\n")), &[])["rows"], history(&sample(), &[])["rows"]);
}

#[test]
fn two_clusters_with_one_name_are_kept_apart() {
    let other = sample().replace(r#""cluster_id":""#, r#""cluster_id":"x"#).replace(r#""trail":""#, r#""trail":"x"#);
    let answer = history(&(sample() + &other), &ON_CALL);
    assert_eq!(brief(&answer, &["principal"]).len(), 6);
    assert!(!answer["notes"].to_string().contains("gap"));
}

#[test]
fn lines_of_the_last_release_are_listed() {
    let old = json!({
        "timestamp": "2026-11-01T09:00:00Z", "action": "granted", "principal": arn("old"), "username_after": "u",
        "groups_before": "[]", "groups_after": r#"["a"]"#, "cause": "fragment", "store": "aws-auth",
        "merge_target": "default/main", "target": "mergegate::audit",
    });
    assert_eq!(brief(&history(&old.to_string(), &[]), &["action", "principal", "groups"]), [r#"granted old ["a"]"#]);
}

#[test]
fn a_log_in_text_is_refused_with_the_flag_that_is_needed() {
    let ran = mergegate(&["history", "-"], "2026-12-01T09:00:00Z  INFO mergegate::audit: mapping changed\n");
    assert_eq!(ran.code, 2);
    assert_holds(&ran.err, &["--log-format=json"]);
}

#[test]
fn the_reason_for_a_grant_that_has_ended_is_not_given_for_what_stays() {
    let rows = brief(&history(&sample(), &["--at", "2026-12-01T12:00:00Z"]), &["principal", "admin", "reason"]);
    assert_eq!(rows[2], "payments-developer false null");
}

#[test]
fn a_roles_bare_name_is_not_taken_for_no_access_in_silence() {
    assert_holds(
        &history(&sample(), &["--principal", "admin"])["notes"].to_string(),
        &["a permission set named admin"],
    );
}
