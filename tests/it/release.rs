//! The parts of a release that can be run without GitHub or a container runtime.

use std::path::Path;

use serde_json::Value;
use xtask::control_plane::documents;
use xtask::process::isolated;
use xtask::tools::Set;

use crate::harness::*;
use crate::install::by_name;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs `script` in the repository, with the pinned tools. `$OUT` is `folder`.
fn shell(script: &str, folder: &Path) -> Ran {
    let tools = [Set::ControlPlane, Set::Test, Set::Lint].map(|set| set.fetch().unwrap().display().to_string());
    let mut bash = isolated("bash", folder);
    bash.current_dir(xtask::root()).args(["-ec", script]);
    bash.env("PATH", format!("{}:/usr/bin:/bin", tools.join(":"))).env("OUT", folder);
    Ran::of(bash, "")
}

#[test]
fn the_workflows_and_their_scripts_pass_their_linters() {
    let folder = tempfile::tempdir().unwrap();
    shell("actionlint .github/workflows/*.yaml; shellcheck .ci/*", folder.path()).ok();
}

#[test]
fn an_archive_holds_the_binary_and_the_licences() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(r#".ci/archive '{BINARY}' README.md "$OUT/a.tar.gz" > /dev/null; tar -tf "$OUT/a.tar.gz""#);
    assert_eq!(shell(&script, folder.path()).ok().out, "mergegate\nLICENSE\nTHIRD-PARTY-NOTICES\n");
}

#[test]
fn the_notices_cover_what_is_linked_and_the_c_code_within_it() {
    let notices = xtask::notices::text().unwrap();
    assert_holds(&notices, &["\ntokio v", "\nimbl v", "Mozilla Public License", "Microsoft Corporation, Daan Leijen"]);
    assert!(!notices.contains("\nxtask v") && !notices.contains("\nserde_derive v"));
}

#[test]
fn a_binary_that_renders_nothing_is_not_released() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(shell(r#".ci/archive /bin/true README.md "$OUT/a.tar.gz""#, folder.path()).code, 1);
}

#[test]
fn the_released_chart_and_manifests_name_the_published_image() {
    let folder = tempfile::tempdir().unwrap();
    let digest = format!("sha256:{}", "ab".repeat(32));
    shell(&format!(r#".ci/manifests registry.example/org/mergegate {digest} "$OUT""#), folder.path()).ok();
    let image = |script: &str| {
        let objects = by_name(&shell(script, folder.path()).ok().out);
        objects["Deployment mergegate"]["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    let tagged = format!("registry.example/org/mergegate:{VERSION}");
    assert_eq!(image(&format!(r#"helm template --kube-version 1.34.0 "$OUT/mergegate-{VERSION}.tgz""#)), tagged);
    assert_eq!(image(r#"cat "$OUT/mergegate.yaml""#), format!("{tagged}@{digest}"));
}

#[test]
fn the_recipe_for_ci_takes_an_archive_that_a_release_has_and_only_if_its_checksum_fits() {
    let read = |path: &str| std::fs::read_to_string(xtask::root().join(path)).unwrap();
    let page = read("docs/guides/teams.md");
    let recipe = page.split("```yaml\n").find(|block| block.contains("SHA256SUMS")).unwrap();
    let steps: Value = serde_yaml::from_str(recipe.split("```").next().unwrap()).unwrap();
    let download = steps.as_array().unwrap().iter().find_map(|step| step["run"].as_str()).unwrap();

    let workflow = documents(&read(".github/workflows/release.yaml")).unwrap().remove(0);
    let name = workflow["jobs"]["binary"]["strategy"]["matrix"]["include"][0]["name"].as_str().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let publish = format!(
        r#"mkdir "$OUT/release" "$OUT/job"; cd "$OUT/release"
        echo 'echo installed' > mergegate; chmod +x mergegate
        tar -czf mergegate-{name}.tar.gz mergegate; rm mergegate
        touch mergegate.yaml; sha256sum mergegate* > SHA256SUMS"#
    );
    shell(&publish, folder.path()).ok();
    let job = format!(
        r#"export RELEASE="file://$OUT/release" RUNNER_TEMP="$OUT/job" GITHUB_PATH="$OUT/path"
        {download}
        "$(tail -n 1 "$OUT/path")/mergegate"
        "#
    );
    assert_holds(&shell(&job, folder.path()).ok().out, &["installed"]);

    shell(&format!(r#"echo >> "$OUT/release/mergegate-{name}.tar.gz""#), folder.path()).ok();
    let tampered = shell(&job, folder.path());
    assert!(tampered.code != 0 && !tampered.out.contains("installed"), "{tampered:?}");
}
