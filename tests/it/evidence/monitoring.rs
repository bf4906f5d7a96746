//! The dashboard and the alerts, against what a server really exposes.

use serde_json::json;
use xtask::process::isolated;

use super::*;
use crate::access_entries::Both;

fn read(path: &str) -> String {
    std::fs::read_to_string(xtask::root().join(path)).unwrap()
}

#[test]
fn every_query_of_the_dashboard_finds_series_in_a_real_scrape() {
    let both = Both::with_app("Mirror");
    let cluster = &both.cluster;
    cluster.remove_webhooks();
    cluster.api.put(&fragment("b/x", "not a list")).unwrap();
    eventually_holds(|| cluster.server().metrics().unwrap(), r#"fragment_namespace="b"} 1"#);
    let scrape = cluster.server().metrics().unwrap();
    assert_holds(&scrape, &[r#"mergegate_principals{origin="fragment",store="accessEntries"} 1"#]);

    let samples = scrape.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    let series: Vec<_> =
        samples.map(|(series, value)| json!({"series": series, "values": format!("{value}+0x5")})).collect();
    let dashboard: Value = serde_json::from_str(&read("deploy/monitoring/dashboard.json")).unwrap();
    let mut queries = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap().replace("$__rate_interval", "5m");
        let expected = json!([{"labels": "{}", "value": 1}]);
        queries.push(json!({"expr": format!("count({query}) > bool 0"), "eval_time": "5m", "exp_samples": expected}));
    }
    assert!(queries.len() > 10);
    let folder = tempfile::tempdir().unwrap();
    let test = json!({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": queries}]});
    std::fs::write(folder.path().join("test.json"), test.to_string()).unwrap();
    let mut promtool = isolated(xtask::tools::promtool().unwrap(), folder.path());
    promtool.current_dir(folder.path()).args(["test", "rules", "test.json"]);
    Ran::of(promtool, "").ok();
}

#[test]
fn every_alert_names_a_section_of_the_runbook() {
    let rules = read("deploy/monitoring/monitoring.yaml");
    let links: Vec<_> = rules.lines().filter_map(|line| line.trim().strip_prefix("runbook: ")).collect();
    assert_eq!(links.len(), rules.matches("- alert:").count());
    for link in links {
        let (page, section) = link.split_once('#').unwrap();
        let heading = format!("\n## {}\n", section.replace('-', " "));
        assert!(read(page).to_lowercase().contains(&heading), "{link}");
    }
}
