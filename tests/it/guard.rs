//! Direct writes to aws-auth by a user who may edit it: slips, and the usual tools' ways.

use serde_json::{Value, json};

use crate::harness::*;

fn guarded() -> Cluster {
    let cluster = Cluster::merging(json!({"policy": {"protectedArns": [arn("kept")]}}));
    for user in ["operator", "eks:node-manager"] {
        cluster.api.grant(
            user,
            Some("kube-system"),
            json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]),
        );
    }
    cluster.apply(&fragment("a/x", &role("app", "a"))).ok();
    eventually_holds(|| cluster.roles(), "role/app");
    cluster
}

fn write(cluster: &Cluster, user: &str, patch: Value) -> Ran {
    cluster.kubectl(&format!("patch --as={user} -n kube-system configmap aws-auth --patch-file=/dev/stdin"), patch)
}

fn roles(text: &str) -> Value {
    json!({"data": {"mapRoles": text}})
}

/// With an admin and a protected role as well, and the text of all its roles.
fn with_vital_entries() -> (Cluster, String) {
    let cluster = guarded();
    let all = cluster.roles() + &role("admin", "system:masters") + &role("kept", "k");
    assert_eq!(write(&cluster, "operator", roles(&all)).ok().err, "");
    (cluster, all)
}

#[test]
fn slips_and_lock_outs_are_refused() {
    let (cluster, all) = with_vital_entries();
    let edit = |patch: Value| write(&cluster, "operator", patch);
    edit(roles(&all.replace("  username: admin", "username: admin")))
        .denied("kube-system/aws-auth mapRoles line 11: not valid YAML");
    edit(roles(&(all.clone() + "- userarn: x\n"))).denied("would be dropped");
    edit(roles(&all.replace(NODE, ""))).denied("the last node mapping");
    edit(roles(&all.replace("system:masters", "viewers"))).denied("the last system:masters mapping");
    edit(roles(&all.replace("role/kept", "role/other"))).denied("protectedArns");
    cluster.kubectl("delete --as=operator -n kube-system configmap aws-auth", "").denied("deleting aws-auth");
    let (code, message) = cluster
        .api
        .delete("/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name%3Daws-auth")
        .unwrap_err();
    assert!(code == 403 && message.contains("deleting aws-auth"), "{message}");
    assert_eq!(cluster.roles(), all);
}

#[test]
fn a_replacement_an_edit_of_ours_and_a_write_by_eks_pass() {
    let (cluster, all) = with_vital_entries();
    let edit = |patch: Value| write(&cluster, "operator", patch);
    edit(roles(&all.replace("role/admin", "role/successor"))).ok();
    edit(roles(&all.replace(&role("app", "a"), ""))).warned("belongs to a/x mapRoles: it will be restored");
    write(&cluster, "eks:node-manager", roles(&all.replace(NODE, ""))).warned("the last node mapping");
}

#[test]
fn breaking_the_glass_lets_one_request_through() {
    let (cluster, all) = with_vital_entries();
    let edit = |patch: Value| write(&cluster, "operator", patch);
    let breaking = |reason: &str, text: &str| {
        with(roles(text), json!({"metadata": {"annotations": {"mergegate.io/break-glass": reason}}}))
    };
    edit(breaking("rebuilding", &all.replace("system:masters", "viewers"))).warned("the last system:masters mapping");
    edit(breaking("rebuilding", "[]")).denied("protectedArns");
    cluster
        .kubectl("delete --as=operator -n kube-system configmap aws-auth --wait=false", "")
        .warned("deleting aws-auth");
    eventually(|| cluster.roles(), role("app", "a"));
}

#[test]
fn any_other_target_is_held_to_its_keys_format_and_schema() {
    let cluster = guarded();
    cluster
        .apply(&custom(
            "MergeTarget",
            "kube-system/other",
            json!({"target": "other", "data": {"k": {"jsonSchema": "type: array"}}}),
        ))
        .ok();
    let direct = |text: &str| cluster.apply_as("operator", &config_map("kube-system/other", json!({"k": text})));
    eventually(|| cluster.times_sent(&config_map("kube-system/other", json!({}))), 1.);
    direct("[").denied("not valid YAML");
    direct("a: 1").denied("jsonSchema");
    direct("[1]").ok();
}

#[test]
fn what_eks_eksctl_terraform_and_cdk_write_passes() {
    let cluster = guarded();
    let entries = || serde_yaml::from_str::<Vec<Value>>(&cluster.roles()).unwrap();
    let node = |name: &str| json!({"groups": ["system:bootstrappers", "system:nodes"], "rolearn": arn(name), "username": "system:node:{{EC2PrivateDNSName}}"});
    // Through a plain user, so that no exemption helps.
    let sorted_yaml = |entries: &[Value]| {
        assert_eq!(write(&cluster, "operator", roles(&serde_yaml::to_string(entries).unwrap())).ok().err, "")
    };

    // EKS appends a node group with a role path and a Fargate profile, and removes one.
    let fargate = json!({"groups": ["system:bootstrappers", "system:nodes", "system:node-proxier"], "rolearn": arn("fargate"), "username": "system:node:{{SessionName}}"});
    sorted_yaml(&[entries(), vec![node("eks/managed"), fargate]].concat());
    let without_fargate = serde_yaml::to_string(&entries()[..3]).unwrap();
    write(&cluster, "operator", roles(&without_fargate)).warned("role/fargate\" is a node mapping");
    // eksctl appends identical copies and deletes one at a time.
    sorted_yaml(&[entries(), vec![node("pool"), node("pool")]].concat());
    sorted_yaml(&entries()[..4]);
    // Terraform replaces whole keys by server-side apply, with every string quoted.
    let quoted = format!(
        "- \"groups\":\n  - \"system:bootstrappers\"\n  - \"system:nodes\"\n  \"rolearn\": \"{}\"\n  \"username\": \"system:node:{{{{EC2PrivateDNSName}}}}\"\n",
        arn("tf")
    );
    let terraform = config_map(
        "kube-system/aws-auth",
        json!({"mapRoles": quoted, "mapUsers": "[]\n", "mapAccounts": "- \"999988887777\"\n"}),
    );
    cluster
        .kubectl("apply --as=operator --server-side --force-conflicts --field-manager=Terraform -f -", terraform)
        .warned("it will be restored");
    let names =
        || entries().iter().map(|entry| entry["rolearn"].as_str().unwrap().replace(&arn(""), "")).collect::<Vec<_>>();
    eventually(names, ["tf", "app"]);
    // CDK replaces the object, and writes JSON.
    let admin = json!({"rolearn": arn("cdk-admin"), "username": arn("cdk-admin"), "groups": ["system:masters"]});
    let cdk = config_map(
        "kube-system/aws-auth",
        json!({"mapRoles": json!([admin, node("cdk")]).to_string(), "mapUsers": "[]", "mapAccounts": "[]"}),
    );
    eventually(|| cluster.kubectl("replace --as=operator -f -", &cdk).code, 0);
    eventually(names, ["cdk-admin", "cdk", "app"]);
    cluster.kubectl("delete -n a configmap x", "").ok();
    eventually(names, ["cdk-admin", "cdk"]);
}

#[test]
fn aws_auth_cannot_be_made_immutable_or_given_an_owner() {
    let cluster = guarded();
    write(&cluster, "operator", json!({"immutable": true})).denied("an immutable target can never be changed");
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "setup", "uid": "u"});
    write(&cluster, "operator", json!({"metadata": {"ownerReferences": [owner]}})).denied("Job setup");
}
