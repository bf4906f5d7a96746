//! The files that are generated from the code. These tests fail when one has drifted, and
//! `cargo xtask generate` writes them.

use clap::CommandFactory;
use kube::CustomResourceExt;

use crate::api::{MergeSource, MergeTarget};
use crate::finding::Code;
use crate::yaml;

fn assert_current(path: &str, expected: &str) {
    let file = xtask::root().join(path);
    if std::env::var_os("MERGEGATE_GENERATE").is_some() {
        std::fs::write(&file, expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&file).is_ok_and(|text| text == expected),
        "{path} is out of date; run cargo xtask generate"
    );
}

#[test]
fn crds_match_the_types() {
    for crd in [MergeTarget::crd(), MergeSource::crd()] {
        let text = format!(
            "# Generated from src/api by `cargo xtask generate`.\n{}",
            yaml::write_own(&crd).replace("minimum: 0.0", "minimum: 0")
        );
        for folder in ["crds", "deploy/chart/crds"] {
            assert_current(&format!("{folder}/{}.yaml", crd.spec.names.plural), &text);
        }
    }
}

#[test]
fn the_chart_holds_the_manifests_that_kustomize_installs() {
    for path in [
        "deploy/base/rbac.yaml",
        "deploy/components/secrets/secrets.yaml",
        "webhook-config/validating.yaml",
        "webhook-config/mutating.yaml",
        "certs/component/certificates.yaml",
        "deploy/monitoring/monitoring.yaml",
        "deploy/tenant-role/tenant-role.yaml",
    ] {
        let text = std::fs::read_to_string(xtask::root().join(path)).unwrap();
        assert_current(
            &format!("deploy/chart/files/{}", path.rsplit('/').next().unwrap()),
            &format!("# Copied from {path} by `cargo xtask generate`.\n{text}"),
        );
    }
}

const GENERATED: &str = "<!-- Generated from the code by `cargo xtask generate`. -->";

#[test]
fn the_page_of_findings_lists_every_code() {
    let mut page = format!(
        "# Findings\n\n{GENERATED}\n\nEach finding has a code, shown by `check`, in statuses and in metrics. Its message names the exact cause.\n"
    );
    for (topic, codes) in Code::BY_TOPIC {
        page += &format!("\n## {topic}\n\n| Code | Example | Fix |\n|---|---|---|\n");
        page.extend(codes.iter().map(|code| format!("| `{}` | {} | {} |\n", code.name(), code.example(), code.fix())));
    }
    assert_current("docs/reference/findings.md", &page);
}

const TABLE_OF_FLAGS: &str = "| Argument | Meaning | Default |\n|---|---|---|\n";

#[test]
fn the_command_reference_matches_the_flags() {
    let mut root = crate::cli::Cli::command();
    root.build();
    let commands = leaves(&root);
    let all_rows: Vec<_> = commands.iter().flat_map(|command| flags(command)).map(row).collect();

    let mut sections = String::new();
    let mut shared_rows = Vec::new();
    for command in commands {
        sections += &format!("\n## {}\n\n{}.\n\n", command.get_bin_name().unwrap(), command.get_about().unwrap());
        let mut own_rows = String::new();
        let mut shared_names = Vec::new();
        for flag in flags(command) {
            let row = row(flag);
            let is_shared = all_rows.iter().filter(|other| **other == row).count() >= 3;
            let Some(name) = flag.get_long().filter(|_| is_shared) else {
                own_rows += &row;
                continue;
            };
            shared_names.push(format!("`--{name}`"));
            if !shared_rows.contains(&row) {
                shared_rows.push(row);
            }
        }
        sections += &format!("{TABLE_OF_FLAGS}{own_rows}");
        if !shared_names.is_empty() {
            sections += &format!("\nIt also takes {}.\n", shared_names.join(", "));
        }
    }
    let page = format!(
        "# Commands\n\n{GENERATED}\n\nEach flag of `serve` can also be set in the environment: `--eks-cluster` is `MERGEGATE_EKS_CLUSTER`. `--help` names the\nvariables that the other commands read. [Input and output](input-and-output.md) has the formats.\n{sections}\n## Flags that several commands take\n\n{TABLE_OF_FLAGS}{}",
        shared_rows.concat()
    );
    assert_current("docs/reference/commands.md", &page);
}

#[test]
fn each_flag_of_serve_has_the_variable_that_the_reference_promises() {
    let root = crate::cli::Cli::command();
    for flag in flags(root.find_subcommand("serve").unwrap()) {
        let variable = format!("MERGEGATE_{}", flag.get_long().unwrap().to_uppercase().replace('-', "_"));
        assert_eq!(flag.get_env(), Some(variable.as_ref()));
    }
}

fn leaves(command: &clap::Command) -> Vec<&clap::Command> {
    if !command.has_subcommands() {
        return vec![command];
    }
    command.get_subcommands().filter(|command| command.get_name() != "help").flat_map(leaves).collect()
}

fn flags(command: &clap::Command) -> impl Iterator<Item = &clap::Arg> {
    command.get_arguments().filter(|flag| !flag.is_hide_set() && flag.get_id() != "help")
}

fn row(flag: &clap::Arg) -> String {
    let short = flag.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let mut meaning = flag.get_help().unwrap().to_string().replace('*', "\\*");
    let mut default = String::new();
    if flag.get_action().takes_values() {
        let values: Vec<_> = flag.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !values.is_empty() && !flag.is_hide_possible_values_set() {
            meaning += &format!(": {}", values.join(", "));
        }
        default.extend(flag.get_default_values().iter().map(|value| format!("`{}`", value.display())));
    }
    format!("| `{short}{flag}` | {meaning} | {default} |\n")
}
