//! One tenant cannot hurt the others. Nothing here is timed; the benchmark measures the same inputs.

use serde_json::{Value, json};

use crate::costly::{self, Answers, Input, TENANT};
use crate::harness::*;

/// Half of the shipped limit, in MiB.
const MOST_MEMORY: f64 = 256.;

#[track_caller]
fn assert_all_denied(answers: &Answers, says: &str) {
    let is_denied = |answer: &Option<String>| answer.as_ref().is_some_and(|answer| answer.contains(says));
    assert!(!answers.is_empty() && answers.iter().all(is_denied), "expected {says:?}: {answers:?}");
}

#[track_caller]
fn assert_all_admitted(answers: &Answers) {
    assert_eq!(answers.iter().flatten().next(), None);
}

#[track_caller]
fn assert_memory_is_bounded(cluster: &Cluster) {
    let peak = cluster.server().daemon.peak_memory().unwrap();
    assert!(peak <= MOST_MEMORY, "{peak} MiB");
}

fn status(cluster: &Cluster, merge_target: &str) -> Value {
    cluster.api.get(&path(&custom("MergeTarget", merge_target, json!({}))))["status"].clone()
}

fn rejection_codes(cluster: &Cluster, merge_target: &str) -> Vec<String> {
    let status = status(cluster, merge_target);
    let rejected = status["rejected"].as_array().into_iter().flatten();
    rejected.map(|rejected| rejected["code"].as_str().unwrap().to_owned()).collect()
}

/// Stores the input whatever the webhook says. A restarted server must still revoke, within its memory.
fn assert_survives_when_stored(cluster: &mut Cluster, input: &Input) {
    input.send_past_webhook(cluster);
    assert_memory_is_bounded(cluster);
    cluster.start(&[]);
    cluster.delete_app();
    eventually(|| cluster.roles(), NODE);
    assert_memory_is_bounded(cluster);
}

#[test]
fn entries_with_165_000_aliases_are_refused_and_cost_little_once_stored() {
    let (mut cluster, input) = (Cluster::with_app(), costly::aliased_entries());
    assert_all_denied(&input.send(&cluster), "aliases");
    assert_survives_when_stored(&mut cluster, &input);
}

#[test]
fn aliases_just_inside_the_limits_get_a_bounded_verdict() {
    let cluster = Cluster::with_app();
    assert_all_denied(&costly::aliases_inside_the_limits().dry_run(&cluster), "denied the request");
    assert_memory_is_bounded(&cluster);
}

#[test]
fn check_stops_at_its_limit_on_findings() {
    let faulty = &costly::aliases_inside_the_limits().objects[1];
    let checked = mergegate(&["check", "-"], faulty.to_string());
    assert!(checked.code == 1 && checked.out.contains("too-many-findings"), "{}", checked.err);
    assert!(checked.out.len() < 3 << 20, "{} bytes", checked.out.len());
}

#[test]
fn small_yaml_fragments_with_large_aliases_use_up_their_namespaces_budget() {
    let (mut cluster, input) = (Cluster::with_app(), costly::aliased_yaml());
    input.prepare(&cluster);
    assert_survives_when_stored(&mut cluster, &input);
    eventually(|| rejection_codes(&cluster, "c/out").contains(&"namespace-budget".into()), true);
    assert_memory_is_bounded(&cluster);
}

#[test]
fn labelled_objects_that_nothing_selects_are_not_all_held() {
    let mut cluster = Cluster::with_app();
    assert_survives_when_stored(&mut cluster, &costly::unselected());
}

#[test]
fn a_fragment_that_was_too_much_to_hold_is_merged_once_there_is_room() {
    let cluster = Cluster::running();
    let setting = costly::own_merge(TENANT, "out", json!({}));
    let padded =
        |n| with(fragment_of(&format!("c/f{n:02}"), "out", "x"), json!({"data": {"more": "x".repeat(1_000_000)}}));
    let input = Input { setting, objects: (0..34).map(padded).collect(), ..Input::default() };
    input.prepare(&cluster);
    input.send_past_webhook(&cluster);
    eventually(|| rejection_codes(&cluster, "c/out"), ["namespace-budget"]);
    assert_eq!(cluster.text("c/out", "out").len(), 33);

    cluster.api.delete(&path(&input.objects[0])).unwrap();
    eventually(|| rejection_codes(&cluster, "c/out").len(), 0);
    eventually(|| cluster.text("c/out", "out").len(), 33);
}

#[test]
fn patterns_that_would_take_too_much_memory_are_refused() {
    let cluster = Cluster::running();
    for input in [costly::large_patterns(), costly::sixty_slow_patterns()] {
        assert_all_denied(&input.dry_run(&cluster), "too much memory");
    }
    assert_memory_is_bounded(&cluster);
}

#[test]
fn a_value_that_breaks_a_schema_in_a_million_ways_is_refused_within_the_memory_limit() {
    let cluster = Cluster::running();
    let input = costly::many_violations();
    input.prepare(&cluster);
    assert_all_denied(&input.dry_run(&cluster), "breaks the MergeTarget's");
    assert_memory_is_bounded(&cluster);
}

#[test]
fn a_text_that_slow_patterns_could_take_too_long_on_is_refused() {
    let (cluster, mut input) = (Cluster::running(), costly::slow_patterns());
    input.prepare(&cluster);
    input.objects.truncate(1);
    assert_all_denied(&input.send(&cluster), "could take too long");
}

#[test]
fn start_up_and_revocations_do_not_wait_for_a_tenants_slow_merge() {
    let (mut cluster, input) = (Cluster::with_app(), costly::slow_patterns());
    input.prepare(&cluster);
    // So many that the tenant's merge outlasts every wait in this test.
    let copy = |n| with(input.objects[1].clone(), json!({"metadata": {"name": format!("copy-{n}")}}));
    assert_survives_when_stored(&mut cluster, &Input::of((0..600).map(copy)));
}

#[test]
fn a_review_of_many_small_maps_is_refused_unparsed() {
    let cluster = Cluster::running();
    let response = cluster.webhook().post("/validate", &costly::review_of_small_maps());
    assert!(response.contains("so many fields") && response.contains(r#""allowed":false"#), "{response}");
    assert_memory_is_bounded(&cluster);
}

#[test]
fn thousands_of_tag_directives_are_refused() {
    assert_all_denied(&costly::tag_directives().send(&Cluster::with_app()), "%TAG directives");
}

#[test]
fn stored_tag_directives_do_not_hold_up_an_incident_patch() {
    let cluster = Cluster::merging(json!({"enforcement": "Warn"}));
    cluster.merge_app();
    assert_all_admitted(&costly::tag_directives().send(&cluster));
    cluster
        .apply(&target(json!({"enforcement": "Warn", "policy": {"deniedArns": [arn("app")]}})))
        .warned("loses an entry");
    eventually(|| cluster.roles(), NODE);
}

fn watches_of_config_maps(cluster: &Cluster) -> usize {
    let metrics = cluster.kubectl("get --raw /metrics", "").ok().out;
    let counts = metrics
        .lines()
        .filter(|line| line.starts_with("apiserver_longrunning_requests") && line.contains(r#"resource="configmaps""#));
    counts.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

#[test]
fn hundreds_of_tenants_merge_targets_share_a_few_connections() {
    let (mut cluster, input) = (Cluster::with_app(), costly::many_merge_targets());
    input.prepare(&cluster);
    assert_survives_when_stored(&mut cluster, &input);
    // On busy cores the restarted server takes longer over its 1,088 watches than one wait may last.
    for count in [300, 600, 900, 1088] {
        eventually(|| watches_of_config_maps(&cluster) >= count, true);
    }
    cluster.api.create(&labelled(config_map("t16/x", json!({"out543": "merged"})), json!({"for": "out543"}))).unwrap();
    eventually(|| cluster.text("t16/out543", "out543"), "merged");
    let open_files = cluster.server().daemon.open_files().unwrap();
    assert!(open_files < 200, "{open_files} open files");
}

#[test]
fn a_selector_over_1600_long_namespaces_holds_up_neither_its_entry_nor_a_new_ca() {
    let (cluster, input) = (Cluster::with_app(), costly::many_namespaces());
    assert_all_admitted(&input.send(&cluster));
    input.prepare(&cluster);
    let name = format!("{}/x", input.objects[0]["metadata"]["name"].as_str().unwrap());
    let bad = labelled(config_map(&name, json!({"mapRoles": role("x", "system:masters")})), json!({"roles": "yes"}));
    eventually_holds(|| cluster.kubectl("create --dry-run=server -f -", &bad).err, "tenants may not use");

    let bundle = || cluster.api.get(VALIDATING)["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let before = bundle();
    cluster.api.delete(CERTIFICATES).unwrap();
    eventually(|| bundle() != before, true);
}

#[test]
fn hundreds_of_rejections_fit_the_status_and_hide_no_other_teams() {
    let cluster = Cluster::with_app();
    costly::rejected_fragments().send_past_webhook(&cluster);
    cluster.api.create(&fragment("default/last", "- typo: 1")).unwrap();
    eventually_holds(|| status(&cluster, "default/main")["rejected"].to_string(), "default/last");
    eventually_holds(|| status(&cluster, "default/main")["notes"].to_string(), "more fragments are rejected");
    let column = cluster.condition(MAIN, "cmmc/Validation");
    assert!(column.contains("and 520 more") && column.len() < 500, "{column}");
}

#[test]
fn thousands_of_identities_are_bounded_and_charged() {
    let (mut cluster, input) = (Cluster::with_app_and_secrets(), costly::many_identities());
    input.prepare(&cluster);
    assert_survives_when_stored(&mut cluster, &input);
    eventually_holds(|| rejection_codes(&cluster, "default/values").join(" "), "namespace-budget");
    assert_holds(&status(&cluster, "default/values").to_string(), &["only the first 64 age identities"]);
}

#[test]
fn slow_decryption_is_charged() {
    let (mut cluster, input) = (Cluster::with_app_and_secrets(), costly::slow_decryption());
    input.prepare(&cluster);
    assert_survives_when_stored(&mut cluster, &input);
    eventually(|| rejection_codes(&cluster, "default/values").len(), 58);
}

#[test]
fn a_merge_target_that_is_deleted_in_mid_merge_gets_no_more_memory() {
    let (cluster, input) = (Cluster::with_app(), costly::recreated_merge_target());
    input.prepare(&cluster);
    input.send_past_webhook(&cluster);
    for round in 0..12 {
        input.recreate(&cluster);
        // The server has seen the new MergeTarget by the time that it has merged a later edit.
        cluster.api.put(&fragment("b/x", &role(&format!("r{round}"), "b"))).unwrap();
        eventually_holds(|| cluster.roles(), &format!("role/r{round}"));
    }
    assert_memory_is_bounded(&cluster);
}
