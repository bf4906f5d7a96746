//! The inputs in `tests/cases/files`, each made after a public problem report. Its first line gives the right result.

use serde_json::json;

use crate::harness::*;
use crate::repositories::{codes, run_in};

fn run(arguments: &str) -> Ran {
    run_in(&xtask::root().join("tests/cases/files"), arguments)
}

macro_rules! checks {
    ($($test:ident: $arguments:literal exits $exit:literal with $codes:expr, saying $says:literal;)*) => {$(
        #[test]
        fn $test() {
            let ran = run(concat!("check -o json ", $arguments));
            let expected: &[&str] = &$codes;
            assert_eq!(codes(&ran), expected, "{ran:?}");
            assert_eq!(ran.code, $exit);
            assert_holds(&ran.out.replace("\\\"", "\""), &[$says]);
        }
    )*};
}

checks! {
    an_unknown_azure_cloud: "cloud-name.yaml" exits 1 with ["invalid-parameter"], saying "AzurePublicCloud";
    colliding_aliases: "colliding-aliases.yaml" exits 1 with ["conflict"], saying "\"object\": \"b/x\"";
    a_whole_object_encrypted_for_flux: "--strict flux-sops" exits 0 with [], saying "[]";
    an_escaped_slash_in_aws_auth: "go-yaml-syntax.yaml" exits 1 with ["syntax"], saying "write a plain /";
    a_harmless_repeat: "harmless-repeat.yaml" exits 0 with ["repeated"], saying "written once";
    a_charts_templates: "--strict helm-chart" exits 0 with [], saying "[]";
    an_invalid_jmespath: "jmespath.yaml" exits 1 with ["invalid-object"], saying "path: '\"api-token\"'";
    a_grant_in_a_patch_when_built: "-k kustomize-grant" exits 1 with ["reserved-name"], saying "system:masters";
    a_grant_in_a_patch_unbuilt: "--strict kustomize-grant" exits 1 with ["not-judged"], saying "web/roles";
    a_partial_patch_when_built: "-k kustomize-patch" exits 0 with [], saying "[]";
    a_partial_patch_unbuilt: "kustomize-patch" exits 0 with ["not-judged"], saying "patches this SecretProviderClass";
    a_pasted_no_break_space: "paste-message.yaml" exits 1 with ["syntax"], saying "(U+00A0) stands after \"rolearn:\"";
    a_misnamed_key: "phantom-source.yaml" exits 1 with ["misnamed-key"], saying "mapRoles";
    a_fault_in_a_quoted_value: "quoted-line.yaml" exits 1 with ["syntax"], saying "line 7 of mapRoles";
    a_dead_role_path: "--strict role-path.yaml" exits 1 with ["role-path"], saying "never matches";
    a_reference_to_the_schemas_own_id: "self-ref.yaml" exits 0 with [], saying "[]";
    a_shadowed_entry: "shadowed.yaml" exits 0 with ["shadowed"], saying "role/ops";
    a_misspelt_built_in_group: "system-group-typo.yaml" exits 0 with ["misspelt-group"], saying "did you mean \"system:masters\"?";
    a_tls_secret_without_a_private_key: "tls-incomplete.yaml" exits 1 with ["invalid-sync"], saying "use objectType secret";
    a_tls_secret_with_a_third_key: "tls-keys.yaml" exits 1 with ["invalid-sync"], saying "only tls.crt and tls.key";
    a_space_in_a_secrets_name: "vague-sync.yaml" exits 1 with ["invalid-sync"], saying "\"shop -db\" holds a space";
    a_misspelt_expiry: "expiry-misspelt.yaml" exits 1 with ["invalid-expiry"], saying "rename it to mergegate.io/expires";
    an_identity_center_role_without_its_suffix: "--strict sso-name.yaml" exits 1 with ["invalid-arn"], saying "suffix";
    an_action_that_argo_cd_lacks: "../../../examples/argocd-rbac/merge.yaml argo-dead-line.yaml" exits 1 with ["schema"], saying "action/GROUP/KIND/NAME";
    real_group_names: "--strict ../../../examples/argocd-rbac/merge.yaml argo-group-names.yaml" exits 0 with [], saying "[]";
    a_lost_comma_in_a_trusted_line: "../../../examples/argocd-rbac/merge.yaml argo-platform-line.yaml" exits 1 with ["schema"], saying "g, SUBJECT, ROLE";
    a_projects_own_resources: "--strict ../../../examples/argocd-rbac/merge.yaml argo-resources.yaml" exits 0 with [], saying "[]";
    a_comment_that_swallows_the_lines: "--strict ../../../examples/argocd-rbac/merge.yaml lines-folded.yaml" exits 1 with ["no-effect"], saying "gives no line";
    aws_auth_without_its_namespace: "aws-auth-namespace.yaml" exits 1 with ["no-effect"], saying "only in kube-system; add that namespace, or give -n";
    aws_auth_with_its_namespace_given: "--strict -n kube-system aws-auth-namespace.yaml" exits 0 with [], saying "[]";
    plain_text_under_a_schema: "cmmc-scalar-schema.yaml" exits 1 with ["wrong-type"], saying "format: Text";
    a_variable_that_flux_fills_in: "--strict flux-variables.yaml" exits 0 with [], saying "[]";
    a_secret_that_sops_left_in_plain_text: "sops-nothing-encrypted.yaml" exits 0 with ["nothing-encrypted"], saying "no value in stringData";
    a_key_beside_data: "stray-field.yaml" exits 1 with ["unknown-field"], saying "belongs under data";
    a_patch_to_an_unrelated_config_map: "--strict unrelated-not-judged.yaml" exits 0 with [], saying "[]";
    a_fleet_defines_objects_twice: "fleet" exits 0 with ["defined-twice"; 3], saying "fleet/prod/roles.yaml";
}

#[test]
fn no_command_takes_an_aws_auth_without_its_namespace_for_a_fragment() {
    for command in ["split", "explain -f", "export access-entries"] {
        let ran = run(&format!("{command} aws-auth-namespace.yaml"));
        assert!(ran.code == 2 && ran.err.contains("only in kube-system"), "{ran:?}");
    }
}

#[test]
fn a_changed_spelling_or_tag_is_written() {
    assert_holds(&run("render changed-spelling.yaml").ok().out, &["version: 1.10", "ref: !Sub"]);
}

#[test]
fn a_colliding_alias_is_written_once() {
    assert_eq!(run("render colliding-aliases.yaml").out.matches("objectAlias: password").count(), 1);
}

#[test]
fn a_service_linked_role_is_not_exported() {
    let out = run("export access-entries export-service-role.yaml").ok().out;
    assert_holds(&out, &["# Not carried over: \"arn:aws:iam::111122223333:role/AWSServiceRoleFor", "service-linked"]);
    assert_eq!(out.matches("principalARN").count(), 1);
}

#[test]
fn a_guessed_node_type_is_noted() {
    assert_holds(&run("export access-entries fargate.yaml").ok().err, &["HYBRID_LINUX is a guess"]);
}

#[test]
fn an_expiring_grant_is_not_exported() {
    let out = run("export access-entries export-expiry.yaml").ok().out;
    assert_holds(&out, &["role/team-a.oncall\": it expires at 2031-01-08T17:00:00Z"]);
    assert!(!out.contains("principalARN"), "{out}");
}

#[test]
fn an_ec2_node_role_with_fargates_group_is_exported_for_ec2() {
    assert_holds(&run("export access-entries export-node-type.yaml").ok().out, &["type: EC2_LINUX"]);
}

#[test]
fn an_entry_that_never_matched_is_named_as_not_exported() {
    assert_holds(
        &run("export access-entries export-omits.yaml").ok().out,
        &["role/service-role/builder\": it has a role path"],
    );
}

#[test]
fn an_expiring_share_of_a_shared_role_is_not_exported() {
    let share = json!([{"rolearn": arn("ci"), "groups": ["timed"]}]).to_string();
    let files = list([
        target(json!({"policy": {"sharedArns": [arn("ci")]}})),
        source("mapRoles"),
        fragment("kube-system/x", &role("ci", "lasting")),
        expiring(fragment("a/x", &share), 3600),
    ]);
    let out = mergegate(&["export", "access-entries", "-"], files.to_string()).ok().out;
    assert_holds(&out, &["the group \"timed\" is left out", "- lasting"]);
    assert!(!out.contains("- timed"), "{out}");
}

#[test]
fn a_diff_of_a_whole_fleet_is_refused() {
    let ran = run("diff --from fleet/staging fleet");
    assert_eq!(ran.code, 2);
    assert_holds(&ran.err, &["error[defined-twice]", "defined twice"]);
}

#[test]
fn the_faulty_line_of_a_quoted_value_is_shown() {
    assert_holds(&run("check quoted-line.yaml").out, &["   7 |  - rolearn: arn:aws:iam::111122223333:role/ops\n"]);
}
