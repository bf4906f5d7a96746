//! Direct writes to targets.

use super::*;

fn guarded() -> Sim {
    let mut sim = Sim::new(json!({"policy": {"protectedArns": [arn("kept")]}}));
    sim.slip(aws_auth(&[NODE, &role("admin", "system:masters"), &role("kept", "k")].concat()));
    sim.apply(fragment("a/x", &role("app", "a")));
    sim
}

fn edited(sim: &Sim, from: &str, to: &str) -> Value {
    assert!(sim.roles().contains(from));
    aws_auth(&sim.roles().replacen(from, to, 1))
}

#[test]
fn a_write_that_breaks_or_locks_out_is_denied() {
    let sim = guarded();
    let add = |more: &str| aws_auth(&(sim.roles().to_owned() + more));
    for (object, code, says) in [
        (add("username: x\n"), Code::Syntax, "not valid YAML"),
        (add("---\n- rolearn: x\n"), Code::ExtraDocument, "ignored"),
        (add("- username: x\n"), Code::MissingArn, "dropped"),
        (add(&role("x", "no")), Code::WrongType, "quote"),
        (add(&role("x*", "g")), Code::InvalidArn, "wildcard"),
        (add(&role("x", "g").replacen('-', " ", 1)), Code::RepeatedField, "dash"),
        (edited(&sim, NODE, ""), Code::VitalEntry, "last node mapping"),
        (edited(&sim, "role/node", "role/path/node"), Code::VitalEntry, "last node mapping"),
        (edited(&sim, "system:masters", "viewers"), Code::VitalEntry, "last system:masters"),
        (add(&role("ADMIN", "viewers")), Code::VitalEntry, "last system:masters"),
        (edited(&sim, &role("kept", "k"), ""), Code::VitalEntry, "protectedArns"),
        (edited(&sim, "  - k\n", "  - less\n"), Code::VitalEntry, "protectedArns"),
        (config_map("kube-system/aws-auth", json!({"maproles": sim.roles()})), Code::MisnamedKey, "mapRoles"),
    ] {
        assert_denied(&sim.admit(object), code, says);
    }
    assert_denied(
        &sim.admit_deletion("someone", "ConfigMap", "kube-system/aws-auth"),
        Code::TargetDeletion,
        "break-glass",
    );
}

#[test]
fn the_nearest_harmless_writes_pass() {
    let sim = guarded();
    assert_clean(&sim.admit(aws_auth(&[sim.roles(), NODE, &role("path/x", "g")].concat())));
    assert_clean(&sim.admit(edited(&sim, "role/admin", "role/successor")));
    assert_clean(&sim.admit(edited(&sim, "  - k\n", "  - k\n  - more\n")));
    assert_warned(
        &sim.admit(edited(&sim, &role("app", "a"), "")),
        Code::OwnedContent,
        "a/x mapRoles: it will be restored",
    );
    assert_warned(&sim.admit(edited(&sim, "  - a\n", "  - b\n")), Code::OwnedContent, "becomes foreign and wins");
}

#[test]
fn a_broken_aws_auth_can_be_repaired_and_edited_around() {
    let mut sim = Sim::empty();
    let flawed = NODE.to_owned() + &role("x*", "g");
    sim.put(aws_auth("broken: ["));
    assert_warned(&sim.apply(aws_auth(&flawed)), Code::InvalidArn, "wildcard");
    assert_warned(&sim.admit(aws_auth(&(role("new", "g") + &flawed))), Code::InvalidArn, "wildcard");
}

#[test]
fn eks_and_break_glass_turn_denials_into_warnings() {
    let mut sim = guarded();
    let breaking = |reason: &str, roles: &str| {
        with(aws_auth(roles), json!({"metadata": {"annotations": {"mergegate.io/break-glass": reason}}}))
    };
    let verdict = sim.admit_as("eks:node-manager", aws_auth("[]"));
    assert_warned(&verdict, Code::VitalEntry, "last node");
    assert_eq!(verdict.overridden.unwrap(), "EKS user: eks:node-manager");
    assert!(!sim.admit(breaking(" ", "[]")).allowed());
    assert_eq!(sim.admit(breaking("rebuild", "[]")).overridden.unwrap(), "break-glass: rebuild");
    sim.put(breaking("rebuild", sim.roles()));
    assert_denied(&sim.admit(breaking("rebuild", "[]")), Code::VitalEntry, "last node");
    assert!(sim.admit(breaking("again", "[]")).allowed());
    assert_warned(&sim.admit_deletion("someone", "ConfigMap", "kube-system/aws-auth"), Code::TargetDeletion, "locks");
}

#[test]
fn fargate_is_no_substitute_for_the_last_mapping_for_ec2_nodes() {
    let mut sim = Sim::empty();
    sim.put(aws_auth(&[NODE, FARGATE].concat()));
    assert_denied(
        &sim.admit(aws_auth(FARGATE)),
        Code::VitalEntry,
        "role/node\" is the last node mapping for EC2 nodes",
    );
}

#[test]
fn removing_any_other_node_mapping_draws_a_warning() {
    let karpenter = NODE.replace("role/node", "role/KarpenterNodeRole-prod");
    for (other, name) in [(&*karpenter, "Karpenter"), (FARGATE, "fargate")] {
        let mut sim = Sim::empty();
        sim.put(aws_auth(&[NODE, other].concat()));
        assert_warned(&sim.admit(aws_auth(NODE)), Code::NodeMapping, name);
    }
}

#[test]
fn the_production_example_protects_karpenters_role() {
    let example = std::fs::read_to_string(xtask::root().join("examples/aws-auth/production/policy.yaml")).unwrap();
    let mut sim = Sim::empty();
    xtask::control_plane::documents(&example).unwrap().into_iter().for_each(|object| sim.put(object));
    sim.put(aws_auth(&(NODE.to_owned() + &NODE.replace("role/node", "role/KarpenterNodeRole-prod"))));
    assert_denied(&sim.admit(aws_auth(NODE)), Code::VitalEntry, "protectedArns");
}

#[test]
fn aws_auth_may_not_become_immutable_or_get_an_owner() {
    let owner = json!({"metadata": {"ownerReferences": [{"kind": "Job", "name": "setup", "uid": "u"}]}});
    for (change, code, says) in
        [(json!({"immutable": true}), Code::ImmutableTarget, "never"), (owner, Code::TargetOwner, "Job setup")]
    {
        let mut sim = guarded();
        let changed = with(aws_auth(sim.roles()), change);
        assert_denied(&sim.admit(changed.clone()), code, says);
        sim.put(changed.clone());
        assert_clean(&sim.admit(changed));
    }
}

#[test]
fn an_extra_field_in_a_direct_write_is_a_warning_unless_it_is_a_slip() {
    let sim = with_node_and_app();
    let with_field = |field: &str| sim.admit(aws_auth(&format!("{}{}  {field}\n", sim.roles(), role("ops", "a"))));
    assert_warned(&with_field("owner: platform"), Code::UnknownField, "owner");
    assert_denied(&with_field("group: [b]"), Code::UnknownField, "did you mean");
}
