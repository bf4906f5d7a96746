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
    assert_current("docs/findings.md", &page);
}

#[test]
fn the_command_reference_matches_the_flags() {
    fn describe(command: &clap::Command, page: &mut String) {
        for command in command.get_subcommands().filter(|command| command.get_name() != "help") {
            if command.has_subcommands() {
                describe(command, page);
                continue;
            }
            let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
            *page += &format!(
                "\n## {}\n\n{}.\n\n    {usage}\n\n| Argument | Meaning | Default | Environment |\n|---|---|---|---|\n",
                command.get_bin_name().unwrap(),
                command.get_about().unwrap()
            );
            for argument in
                command.get_arguments().filter(|argument| !argument.is_hide_set() && argument.get_id() != "help")
            {
                let code = |text: &std::ffi::OsStr| format!("`{}`", text.display());
                let short = argument.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
                let values: Vec<_> = argument
                    .get_possible_values()
                    .iter()
                    .filter(|_| argument.get_action().takes_values() && !argument.is_hide_possible_values_set())
                    .map(|value| format!("`{}`", value.get_name()))
                    .collect();
                let meaning = format!(
                    "{}{}{}",
                    argument.get_help().unwrap(),
                    if values.is_empty() { "" } else { ": " },
                    values.join(", ")
                )
                .replace('*', "\\*");
                let default: String = argument
                    .get_default_values()
                    .iter()
                    .filter(|_| argument.get_action().takes_values())
                    .map(|value| code(value))
                    .collect();
                *page += &format!(
                    "| `{short}{argument}` | {meaning} | {default} | {} |\n",
                    argument.get_env().map(code).unwrap_or_default()
                );
            }
        }
    }
    let mut command = crate::cli::Cli::command();
    let mut page = format!("# Command reference\n\n{GENERATED}\n\nSee [Using the commands](cli.md) for examples.\n");
    command.build();
    describe(&command, &mut page);
    assert_current("docs/commands.md", &page);
}
