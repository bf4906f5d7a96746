//! The commands on whole GitOps repositories.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use xtask::tools::Set;

use crate::harness::*;

const BROKEN: &str = "apiVersion: v1\nkind: [";
const NONE: [&str; 0] = [];

/// With the real kubectl on the PATH.
pub fn run_in(folder: &Path, arguments: &str) -> Ran {
    let mut command = mergegate_command(&arguments.split(' ').collect::<Vec<_>>());
    command.current_dir(folder).env("PATH", Set::ControlPlane.fetch().unwrap());
    Ran::of(command, "")
}

pub fn codes(ran: &Ran) -> Vec<String> {
    ran.json()["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap().into()).collect()
}

struct Repository(TempDir);

impl Repository {
    /// A text is saved as it is, and any other value as JSON.
    fn of(files: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files.as_object().unwrap() {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content.as_str().map_or_else(|| content.to_string(), str::to_owned)).unwrap();
        }
        Self(folder)
    }

    fn run(&self, arguments: &str) -> Ran {
        run_in(self.0.path(), arguments)
    }

    fn check(&self, arguments: &str) -> Vec<String> {
        codes(&self.run(&format!("check -o json {arguments}")))
    }
}

fn merging(groups: &[&str]) -> Value {
    list([target(json!({"policy": {"allowedGroups": groups, "allowedUsernames": ["*"]}})), source("mapRoles")])
}

fn admin() -> String {
    role("app", "system:masters")
}

#[test]
fn a_walk_passes_over_what_git_ignores() {
    let files =
        json!({".git/HEAD": "", ".gitignore": "vendor/", "apps/vendor/x.yaml": BROKEN, "apps/a.yaml": merging(&["a"])});
    assert_eq!(Repository::of(files).check("apps"), NONE);
}

#[test]
fn a_walk_passes_over_what_is_excluded() {
    let repository = Repository::of(json!({"apps/old/x.yaml": BROKEN, "apps/a.yaml": merging(&["a"])}));
    assert_eq!(repository.check("apps"), ["unreadable-input"]);
    for (path, pattern) in
        [("apps", "old"), ("apps", "old/*.yaml"), ("apps", "apps/old/**"), (".", "./apps/old"), (".", "x.*")]
    {
        assert_eq!(repository.check(&format!("{path} --exclude {pattern}")), NONE, "{pattern}");
    }
}

#[test]
fn a_file_that_is_no_manifest_is_an_error_only_if_it_is_named() {
    let repository = Repository::of(json!({
        "tsconfig.json": "{\n  // strict\n  \"compilerOptions\": {\"paths\": {\"*\": []}},\n  /* more */\n}",
        "values.yaml": "kind: Secret",
        "a.yaml": merging(&["a"]),
    }));
    assert_eq!(repository.check("."), NONE);
    assert_eq!(repository.check(". tsconfig.json"), ["unreadable-input"]);
}

#[test]
fn a_generated_fragment_is_judged_only_when_it_is_built() {
    let generator = json!({"name": "x", "namespace": "a", "files": ["mapRoles=roles.yaml"], "options": {"labels": {"cmmc.k8s.cash.app/merge": "mapRoles"}}});
    let repository =
        Repository::of(json!({"kustomization.yaml": {"configMapGenerator": [generator]}, "roles.yaml": admin()}));
    assert_eq!(repository.check("."), ["not-judged"]);
    assert_eq!(repository.check("-k ."), ["reserved-name"]);
}

#[test]
fn every_way_to_patch_an_object_draws_one_warning() {
    let target = json!({"kind": "ConfigMap", "name": "x.*"});
    let operations = "[{op: remove, path: /data}]";
    let body = config_map("a/x", json!({})).to_string();
    let flux = |spec: Value| object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "a/flux", json!({"spec": spec}));
    for files in [
        json!({"o/kustomization.yaml": {"resources": ["../base"], "patches": [{"patch": body}, {"patch": body}]}}),
        json!({"o/kustomization.yaml": {"resources": ["../base"], "patches": [{"target": target, "patch": operations}]}}),
        json!({"o/kustomization.yaml": {"bases": ["../base"], "patchesStrategicMerge": ["p.yaml"]}, "o/p.yaml": body}),
        json!({"o/kustomization.yaml": {"resources": ["../base"], "replacements": [{"targets": [{"select": target}]}]}}),
        json!({"o/kustomization.yaml": {"resources": ["../base"], "configMapGenerator": [{"name": "x", "behavior": "merge"}]}}),
        json!({"o/kustomization.yaml": {"resources": ["../base"], "transformers": ["t.yaml"]}, "o/t.yaml": {"kind": "PatchTransformer", "patch": body}}),
        json!({"o/kustomization.yaml": {"resources": ["../base"], "components": ["../c"]}, "c/kustomization.yaml": {"kind": "Component", "patches": [{"patch": body}]}}),
        json!({"flux.yaml": flux(json!({"path": "./base", "patches": [{"target": target, "patch": operations}]}))}),
    ] {
        let base = json!({"base/kustomization.yaml": {"resources": ["x.yaml"]}, "base/x.yaml": config_map("a/x", json!({"mapRoles": "- rolearn: FILL-IN"}))});
        assert_eq!(Repository::of(with(base, files.clone())).check("."), ["not-judged"], "{files}");
    }
}

#[test]
fn a_patch_to_a_base_that_is_elsewhere_draws_the_warning_too() {
    let files = json!({"kustomization.yaml": {"resources": ["../base"], "patches": [{"path": "p.yaml"}]}, "p.yaml": fragment("a/x", &admin())});
    assert_eq!(Repository::of(files).check("."), ["not-judged"]);
}

#[test]
fn a_kustomizations_namespace_and_labels_are_followed() {
    let in_namespace = |namespace: &str| {
        let kustomization = json!({"resources": ["x.yaml"], "namespace": namespace, "labels": [{"pairs": {"cmmc.k8s.cash.app/merge": "mapRoles"}}]});
        let fragment = config_map("x", json!({"mapRoles": admin()}));
        Repository::of(json!({"m.yaml": merging(&["a"]), "o/kustomization.yaml": kustomization, "o/x.yaml": fragment}))
            .check(".")
    };
    assert_eq!(in_namespace("kube-system"), NONE);
    assert_eq!(in_namespace("a"), ["reserved-name"]);
}

#[test]
fn a_build_that_fails_is_unusable_and_says_why() {
    let ran = Repository::of(json!({"kustomization.yaml": {"resources": ["gone.yaml"]}})).run("check -k .");
    assert_eq!(ran.code, 2);
    assert_holds(&ran.out, &["kubectl kustomize failed", "gone.yaml"]);
}

#[test]
fn a_diff_builds_both_sides() {
    let overlay = |text: &str| json!({"configMapGenerator": [{"name": "x", "namespace": "a", "literals": [format!("mapRoles={text}")]}]});
    let repository = Repository::of(
        json!({"old/kustomization.yaml": overlay(&role("gone", "a")), "new/kustomization.yaml": overlay(&role("app", "a"))}),
    );
    assert_holds(
        &repository.run("diff --from old -k new").out,
        &[&format!("+ {}", arn("app")), &format!("- {}", arn("gone"))],
    );
}

#[test]
fn a_later_definition_hides_no_fault_in_an_earlier_one() {
    let repository = Repository::of(
        json!({"prod/x.yaml": fragment("a/x", &admin()), "staging/x.yaml": fragment("a/x", &role("app", "a"))}),
    );
    let ran = repository.run("check .");
    assert_eq!(ran.code, 1);
    assert_holds(&ran.out, &["error[reserved-name]", "warning[defined-twice]"]);
}

#[test]
fn each_clusters_fragments_are_judged_by_its_own_policy_and_common_ones_by_all() {
    let repository = Repository::of(json!({
        "prod/m.yaml": merging(&["prod"]),
        "prod/p.yaml": fragment("a/p", &role("app", "prod")),
        "staging/m.yaml": merging(&["staging", "common"]),
        "staging/s.yaml": fragment("a/s", &role("app", "staging")),
        "teams/c.yaml": fragment("a/c", &role("common", "common")),
    }));
    assert_eq!(repository.check("."), ["defined-twice", "defined-twice", "group-not-allowed"]);
}

#[test]
fn a_fragment_in_a_namespace_that_no_file_shows_is_judged() {
    let by_label = with(source("mapRoles"), json!({"spec": {"namespaceSelector": {"tier": "one"}}}));
    let rules = list([merging(&["a"])["items"][0].clone(), by_label, fragment("a/x", &admin())]);
    let repository =
        Repository::of(json!({"all.yaml": rules, "namespace.yaml": object("v1", "Namespace", "a", json!({}))}));
    assert_eq!(repository.check("all.yaml"), ["reserved-name", "unknown-namespace"]);
    assert_eq!(repository.check("."), ["not-merged"]);
}

#[test]
fn a_diff_shows_a_changed_policy_and_marks_what_is_loosened() {
    let repository = Repository::of(json!({"tight.yaml": merging(&["a"]), "loose.yaml": merging(&["a", "*"])}));
    let loosened = repository.run("diff --from tight.yaml loose.yaml");
    assert_eq!(loosened.code, 1);
    assert_eq!(
        loosened.out,
        "Between the files: 0 principals lose all access, 1 rule is loosened\n\nMergeTarget default/main\n~ spec.policy.allowedGroups  LOOSENED\n    was: [\"a\"]\n    now: [\"a\",\"*\"]\n"
    );
    assert_holds(&repository.run("diff --from loose.yaml tight.yaml").out, &["~ spec.policy.allowedGroups\n"]);
}

fn diff_of_specs(before: Value, after: Value) -> String {
    let repository = Repository::of(json!({"before.yaml": target(before), "after.yaml": target(after)}));
    repository.run("diff --from before.yaml after.yaml").out
}

#[test]
fn a_diff_marks_a_size_limit_that_is_raised_above_the_default() {
    let out = diff_of_specs(json!({}), json!({"policy": {"maxBytesPerNamespace": 100_000}}));
    assert_holds(&out, &["spec.policy.maxBytesPerNamespace  LOOSENED\n    was: 65536\n    now: 100000\n"]);
}

#[test]
fn a_diff_does_not_mark_a_size_limit_that_is_set_below_the_default() {
    let out = diff_of_specs(json!({}), json!({"policy": {"maxBytesPerNamespace": 1000}}));
    assert_holds(&out, &["spec.policy.maxBytesPerNamespace\n"]);
}

#[test]
fn a_diff_marks_a_denial_only_if_it_gets_narrower() {
    let [narrow, wide] = ["dev*", "*"].map(|name| json!({"policy": {"deniedArns": [arn(name)]}}));
    assert_holds(&diff_of_specs(narrow.clone(), wide.clone()), &["spec.policy.deniedArns\n"]);
    assert_holds(&diff_of_specs(wide, narrow), &["spec.policy.deniedArns  LOOSENED"]);
}

#[test]
fn a_diff_marks_a_format_that_ends_the_policy() {
    let out = diff_of_specs(json!({}), json!({"data": {"mapRoles": {"format": "Text"}}}));
    assert_holds(&out, &["spec.data.mapRoles.format  LOOSENED"]);
}

#[test]
fn a_diff_shows_a_changed_spelling_or_tag() {
    let values = |init: &str| {
        custom("MergeTarget", "a/t", json!({"target": "t", "data": {"k": {"format": "HelmValues", "init": init}}}))
    };
    let repository =
        Repository::of(json!({"old.yaml": values("v: 1.1\nr: !Ref x"), "new.yaml": values("v: 1.10\nr: !Sub x")}));
    assert_holds(&repository.run("diff --from old.yaml new.yaml").out, &["now: 1.10\n", "now: !Sub \"x\"\n"]);
}

#[test]
fn a_fragment_that_is_encrypted_whole_is_said_not_to_be_judged() {
    let sops = xtask::sops::Sops::new().unwrap();
    let encrypted =
        sops.encrypt("f.yaml", fragment("a/x", &admin()).to_string(), &["--encrypted-regex=^data$"]).unwrap();
    assert_eq!(Repository::of(json!({"x.yaml": encrypted})).check("."), ["not-judged"]);
}

#[test]
fn a_manifest_may_escape_a_slash() {
    let manifest = aws_auth(NODE).to_string().replace('/', "\\/");
    assert_eq!(Repository::of(json!({"x.json": manifest})).check("."), NONE);
}

#[test]
fn a_first_list_of_teams_loosens_nothing_where_all_was_allowed() {
    let team = json!({"name": "a", "namespaces": ["a"], "accounts": ["444455556666"], "arns": [arn("a-*")], "permissionSets": ["A"], "groups": ["a"], "usernames": ["a:*"]});
    let out = diff_of_specs(json!({}), json!({"policy": {"allowedGroups": [], "teams": [team]}}));
    assert!(out.contains("teams.a.groups") && !out.contains("LOOSENED"), "{out}");
}

#[test]
fn a_teams_name_loosens_only_if_its_namespaces_could_not_use_it() {
    let other = json!({"name": "b", "namespaces": ["b"], "groups": ["a:b*"]});
    for (old, namespace, group, loosens) in [
        (json!({"allowedGroups": ["{namespace}:*"], "bindings": "Deny"}), "a", "a:*", false),
        (json!({"allowedGroups": ["{namespace}:*"]}), "a-staging", "a:*", true),
        (json!({"allowedGroups": ["{namespace}:*"]}), "a*", "a:*", true),
        (json!({"allowedGroups": ["{namespace}:*"], "bindings": "Deny"}), "a", "a:admins", true),
        (json!({"teams": [other]}), "a", "a:*", true),
    ] {
        let mut teams = old["teams"].as_array().cloned().unwrap_or_default();
        teams.push(json!({"name": "a", "namespaces": [namespace], "groups": [group]}));
        let out = diff_of_specs(json!({"policy": old}), json!({"policy": with(old.clone(), json!({"teams": teams}))}));
        assert_eq!(out.contains("teams.a.groups  LOOSENED"), loosens, "{old} {namespace} {group}: {out}");
    }
}

#[test]
fn a_diff_begins_with_who_loses_and_gains() {
    let before = [role("gone", "a"), role("narrowed", "a") + "  - more\n", role("same", "a")].concat();
    let after = [role("new", "system:masters"), role("narrowed", "a"), role("same", "a")].concat();
    let repository = Repository::of(
        json!({"old.yaml": fragment("kube-system/x", &before), "new.yaml": fragment("kube-system/x", &after)}),
    );
    assert_eq!(
        repository.run("diff --from old.yaml new.yaml").out.lines().next().unwrap(),
        "Between the files: 1 principal loses all access, 1 loses some, 1 gains access, 1 becomes an admin"
    );
}

#[test]
fn what_nothing_merges_is_patched_and_generated_in_silence() {
    let patch =
        |name: &str| json!({"target": {"kind": "ConfigMap", "name": name}, "patch": "[{op: remove, path: /data/a}]"});
    let kustomization = json!({
        "resources": ["x.yaml"],
        "patches": [patch("x"), patch("elsewhere")],
        "configMapGenerator": [{"name": "settings", "literals": ["a=b"]}],
        "secretGenerator": [{"name": "password", "literals": ["a=b"]}],
    });
    let files = json!({"kustomization.yaml": kustomization, "x.yaml": config_map("a/x", json!({"a": "b"}))});
    assert_eq!(Repository::of(files).check("."), NONE);
}

#[test]
fn a_patch_that_could_make_a_fragment_or_change_a_target_draws_the_warning() {
    let by_own_label =
        with(source("mapRoles"), json!({"spec": {"selector": {"cmmc.k8s.cash.app/merge": null, "my/label": "x"}}}));
    let rules = list([merging(&["a"])["items"][0].clone(), by_own_label]);
    for (name, operation) in [
        ("x", "{op: add, path: /metadata/labels/my~1label, value: x}"),
        ("elsewhere", "{op: add, path: /data/mapRoles, value: x}"),
        ("elsewhere", "{op: remove, path: /metadata/annotations/mergegate.io~1expires}"),
        ("aws-.*", "{op: remove, path: /data}"),
    ] {
        let patch = json!({"target": {"kind": "ConfigMap", "name": name}, "patch": format!("[{operation}]")});
        let repository = Repository::of(json!({
            "rules.yaml": rules,
            "kustomization.yaml": {"resources": ["x.yaml"], "patches": [patch]},
            "x.yaml": config_map("a/x", json!({"mapRoles": admin()})),
        }));
        assert_eq!(repository.check("."), ["not-judged"], "{operation}");
    }
}

fn flux_with(post_build: Value) -> Value {
    let spec = json!({"spec": {"path": "./apps", "postBuild": post_build}});
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/apps", spec)
}

#[test]
fn what_flux_fills_in_is_judged_whether_or_not_it_is_built() {
    let repository = Repository::of(json!({
        "flux.yaml": flux_with(json!({"substitute": {"GROUP": "system:masters"}})),
        "apps/kustomization.yaml": {"resources": ["x.yaml"]},
        "apps/x.yaml": fragment("a/x", &role("app", "${GROUP}")),
    }));
    assert_eq!(repository.check("."), ["reserved-name"]);
    assert_eq!(repository.check("flux.yaml -k apps"), ["reserved-name"]);
    assert_holds(&repository.run("check apps").out, &["give the file of Flux's Kustomization too"]);
}

#[test]
fn a_variable_that_only_the_cluster_knows_is_said_not_to_be_judged() {
    let repository = Repository::of(json!({
        "flux.yaml": flux_with(json!({"substituteFrom": [{"kind": "ConfigMap", "name": "variables"}]})),
        "apps/x.yaml": fragment("a/x", &role("app", "${GROUP:=a}")),
        "apps/other.yaml": config_map("a/other", json!({"host": "${HOST}"})),
    }));
    assert_eq!(repository.check("."), ["not-judged"]);
}

#[test]
fn each_clusters_variables_go_into_its_own_policy_and_fragments() {
    let cluster =
        |name: &str| with(flux_with(json!({"substitute": {"GROUP": name}})), json!({"metadata": {"name": name}}));
    let repository = Repository::of(json!({
        "prod.yaml": cluster("prod"),
        "staging.yaml": cluster("staging"),
        "apps/m.yaml": merging(&["${GROUP}"]),
        "apps/x.yaml": fragment("a/x", &role("app", "${GROUP}")),
    }));
    assert_eq!(repository.check("."), ["defined-twice"; 2]);
}

#[test]
fn a_check_without_a_policy_says_so() {
    let repository = Repository::of(json!({"m.yaml": merging(&["a"]), "x.yaml": fragment("a/x", &role("app", "a"))}));
    assert_holds(&repository.run("check --strict x.yaml").ok().err, &["no policy is among the files"]);
    assert_eq!(repository.run("check --strict .").ok().err, "");
}

#[test]
fn every_other_way_to_bring_in_a_fragment_or_aws_auth_draws_the_warning() {
    let label = json!({"cmmc.k8s.cash.app/merge": "mapRoles"});
    let plain = config_map("a/x", json!({"mapRoles": admin()}));
    let labelled = fragment("a/x", &admin());
    let rename =
        json!({"target": {"kind": "ConfigMap"}, "patch": "[{op: replace, path: /metadata/name, value: aws-auth}]"});
    for files in [
        json!({"apps/kustomization.yaml": {"resources": ["x.yaml"], "components": ["c"]}, "apps/x.yaml": plain, "apps/c/kustomization.yaml": {"kind": "Component", "labels": [{"pairs": label}]}}),
        json!({"apps/kustomization.yaml": {"resources": ["x.yaml"], "transformers": ["t.yaml"]}, "apps/x.yaml": plain, "apps/t.yaml": {"kind": "LabelTransformer", "labels": label}}),
        json!({"apps/kustomization.yaml": {"generators": ["g.yaml"]}, "apps/g.yaml": {"kind": "ConfigMapGenerator", "metadata": {"name": "x"}, "options": {"labels": label}}}),
        json!({"apps/kustomization.yaml": {"resources": [".hidden/x.yaml"]}, "apps/.hidden/x.yaml": labelled}),
        json!({"apps/kustomization.yaml": {"resources": ["x.tpl"]}, "apps/x.tpl": labelled}),
        json!({"apps/kustomization.yaml": {"resources": ["../base"]}, "base/kustomization.yaml": {"resources": ["x.yaml"]}, "base/x.yaml": labelled}),
        json!({"apps/flux.yaml": flux_with(json!({})), "apps/.x.yaml": labelled}),
        json!({"apps/kustomization.yaml": {"namePrefix": "aws-", "configMapGenerator": [{"name": "auth"}]}}),
        json!({"apps/kustomization.yaml": {"resources": ["x.yaml"], "patches": [rename]}, "apps/x.yaml": config_map("kube-system/x", json!({}))}),
    ] {
        let repository = Repository::of(with(json!({"m.yaml": merging(&["a"])}), files.clone()));
        assert_eq!(repository.check("m.yaml apps"), ["not-judged"], "{files}");
    }
}

#[test]
fn what_is_excluded_or_unrelated_is_included_in_silence() {
    let repository = Repository::of(json!({
        "apps/kustomization.yaml": {"resources": ["old.yaml", "a.yaml", "../other.yaml"]},
        "apps/old.yaml": fragment("a/x", &admin()),
        "apps/a.yaml": merging(&["a"]),
        "other.yaml": config_map("a/other", json!({"a": "b"})),
    }));
    assert_eq!(repository.check("apps --exclude old.yaml"), NONE);
}

#[test]
fn what_flux_patches_after_a_build_is_not_called_judged() {
    let patch = json!({"target": {"kind": "ConfigMap"}, "patch": "[{op: replace, path: /data/mapRoles, value: x}]"});
    let repository = Repository::of(json!({
        "flux.yaml": with(flux_with(json!({})), json!({"spec": {"patches": [patch]}})),
        "apps/kustomization.yaml": {"resources": ["x.yaml"]},
        "apps/x.yaml": fragment("a/x", &role("app", "a")),
    }));
    assert_holds(
        &repository.run("check flux.yaml -k apps").out,
        &["not-judged", "what flux build kustomization prints"],
    );
}

#[test]
fn a_diff_marks_a_lifetime_that_lets_a_team_add_to_other_mappings() {
    let team = json!({"name": "a", "namespaces": ["a"], "arns": [arn("*")]});
    let timed = with(team.clone(), json!({"maxLifetime": "8h"}));
    let out = diff_of_specs(json!({"policy": {"teams": [team]}}), json!({"policy": {"teams": [timed]}}));
    assert_holds(&out, &["maxLifetime  LOOSENED"]);
}

#[test]
fn a_diff_marks_a_protection_that_would_keep_access_alive() {
    let out = diff_of_specs(json!({}), json!({"policy": {"protectedArns": [arn("a-*")]}}));
    assert_holds(&out, &["protectedArns  LOOSENED"]);
}

#[test]
fn a_diff_marks_a_source_that_is_new_or_selects_more() {
    let narrow = with(source("mapRoles"), json!({"spec": {"namespaceSelector": {"tier": "one"}}}));
    let repository = Repository::of(json!({
        "none.yaml": target(json!({})),
        "narrow.yaml": list([target(json!({})), narrow]),
        "wide.yaml": list([target(json!({})), source("mapRoles")]),
    }));
    assert_holds(&repository.run("diff --from narrow.yaml wide.yaml").out, &["- spec.namespaceSelector  LOOSENED"]);
    assert_holds(&repository.run("diff --from wide.yaml narrow.yaml").out, &["+ spec.namespaceSelector\n"]);
    assert_holds(&repository.run("diff --from none.yaml wide.yaml").out, &["+ spec.selector  LOOSENED"]);
}
