//! What kubectl is told, and what is sent to the webhook at all.

use serde_json::{Value, json};

use crate::check::cases;
use crate::harness::*;

#[test]
fn cases_and_custom_resources_get_their_verdicts_through_kubectl() {
    let cluster = Cluster::merging(json!({}));
    cluster.api.create(&object("v1", "Namespace", "team-a", json!({}))).unwrap();
    // The cases are judged alone, without the node role.
    cluster.kubectl("apply --as=eks:test --as-group=system:masters -f -", aws_auth("")).ok();
    for case in cases("aws-auth.yaml").iter().step_by(2) {
        let field = |name: &str| case[name].as_str().unwrap();
        let ran = cluster.kubectl(
            "create --dry-run=server --validate=false -f -",
            fragment_of(&format!("{}/case", field("namespace")), field("key"), field("text")),
        );
        let place = format!(
            "{}/case {} line {}",
            field("namespace"),
            field("key"),
            case["line"].as_u64().map(|line| format!("{line}:")).unwrap_or_default()
        );
        match field("verdict") {
            "allow" => assert_eq!(ran.ok().err, ""),
            "warn" => ran.warned(&place),
            _ => ran.denied(&place),
        }
    }
    cluster
        .apply(&target(json!({"data": {"mapRoles": {"jsonSchema": "type: 3"}}})))
        .denied("spec.data.mapRoles.jsonSchema line 1: the schema does not compile");
    cluster.apply(&target(json!({"data": {"mapRoles": {"init": "- arn: x"}}}))).denied("did you mean \"rolearn\"");
    cluster.apply(&target(json!({"target": "Not/Valid"}))).denied("not a valid name");
    cluster
        .apply(&custom("MergeTarget", "kube-system/second", json!({"target": "aws-auth"})))
        .denied("already belongs to the MergeTarget default/main");
    cluster.apply(&source("lacking")).warned("has no key \"lacking\"");
    let large = (0..9000).map(|n| role(&format!("r{n}"), "system:masters")).collect::<String>();
    cluster.kubectl("create -f -", fragment("a/large", &large)).denied("more");
}

#[test]
fn each_object_is_sent_at_most_once_and_fails_as_the_table_says() {
    let mut cluster = Cluster::merging(json!({}));
    let selecting = |name: &str, target: &str, spec: Value| {
        custom("MergeSource", name, with(json!({"source": {"data": "k"}, "target": {"name": target}}), spec))
    };
    let merging_into =
        |name: &str| custom("MergeTarget", name, json!({"target": "out", "data": {"k": {"format": "Yaml"}}}));
    cluster.kubectl("label namespace a b tier=one", "").ok();
    cluster
        .apply(&list([
            merging_into("default/yaml"),
            merging_into("a/yaml"),
            selecting(
                "default/by-label",
                "yaml",
                json!({"selector": {"x": "1"}, "namespaceSelector": {"tier": "one"}}),
            ),
            selecting("default/overlapping", "yaml", json!({"selector": {"y": "1"}})),
            selecting("a/everything", "yaml", json!({})),
        ]))
        .ok();
    let holding = |name: &str, labels: Value| labelled(config_map(name, json!({"k": "[]"})), labels);
    let conventional = json!({"cmmc.k8s.cash.app/merge": "any", "x": "1"});
    let fail_closed = [
        holding("a/x", json!({})),
        holding("b/x", json!({"x": "1"})),
        holding("a/x", json!({"x": "1", "y": "1"})),
        holding("c/x", json!({"x": "1", "y": "1"})),
        holding("a/x", conventional.clone()),
    ];
    let targets = [
        holding("a/out", conventional.clone()),
        holding("default/out", json!({"y": "1"})),
        labelled(aws_auth(NODE), conventional),
    ];
    let unrelated = [
        holding("b/x", json!({})),
        holding("c/x", json!({"x": "1"})),
        labelled(config_map("a/x", json!({"other": ""})), json!({"y": "1"})),
    ];
    let all = || {
        fail_closed
            .iter()
            .chain(&targets)
            .chain(&unrelated)
            .map(|object| cluster.times_sent(object))
            .collect::<Vec<_>>()
    };
    eventually(all, [1., 1., 1., 1., 1., 1., 1., 1., 0., 0., 0.]);
    cluster
        .kubectl(
            "create -f -",
            with(
                labelled(config_map("b/", json!({"k": "a: ["})), json!({"x": "1"})),
                json!({"metadata": {"generateName": "x-"}}),
            ),
        )
        .denied("not valid YAML");

    // Applying the manifests again, either way, undoes nothing.
    let manifests =
        xtask::control_plane::on_loopback(&cluster.plane.kubectl(&["kustomize", "deploy"]).unwrap(), cluster.port)
            .unwrap();
    cluster.apply(&list([holding("b/live", json!({"x": "1"})), fragment("b/live2", "[]")])).ok();
    cluster.server = None;
    let entries = |cluster: &Cluster| {
        cluster.api.get(VALIDATING)["webhooks"]
            .as_array()
            .unwrap()
            .iter()
            .map(Value::to_string)
            .collect::<std::collections::BTreeSet<_>>()
    };
    let before = entries(&cluster);
    for how in ["", "--server-side"] {
        cluster.kubectl(&format!("apply {how} -f -"), &manifests).ok();
        assert_eq!(entries(&cluster), before);
        assert_eq!(cluster.kubectl(&format!("diff {how} -f -"), &manifests).ok().out, "");
    }

    fail_closed
        .iter()
        .chain([&source("new"), &target(json!({"suspend": true}))])
        .for_each(|object| cluster.apply(object).refused());
    cluster.apply(&list(targets.iter().chain(&unrelated).cloned())).ok();
    for giving_up in [
        "label -n b configmap live x-",
        "label -n b configmap live2 cmmc.k8s.cash.app/merge-",
        "label mergetarget main note=x",
        "delete -n a configmap out",
    ] {
        cluster.kubectl(giving_up, "").ok();
    }

    // The emergency exit stays open, and merging goes on.
    cluster.remove_webhooks();
    cluster.apply(&fragment("a/late", &role("late", "a"))).ok();
    cluster.start(&[]);
    eventually(|| cluster.roles(), NODE.to_owned() + &role("late", "a"));
    assert!(cluster.api.get(VALIDATING).is_null());
}

#[test]
fn mutation_leaves_no_drift_and_names_the_author_in_the_audit_trail() {
    let cluster = Cluster::merging(json!({}));
    cluster.tenant("a");
    for (how, name) in [("", "client"), ("--server-side", "server")] {
        let (object, own_source) = (fragment(&format!("a/{name}"), &role(name, "a")), source(name));
        cluster.kubectl(&format!("apply {how} --as=dev-a --dry-run=server -f -"), &object).ok();
        assert!(cluster.api.get(&path(&object)).is_null());
        cluster.kubectl(&format!("apply {how} --as=dev-a -f -"), &object).ok();
        cluster.kubectl(&format!("apply {how} -f -"), &own_source).ok();
        // The reconciler writes its status annotation in the background, which would look like drift below.
        eventually(|| cluster.status(&format!("a/{name}")), "Merged");
        let stored = cluster.api.get(&path(&object));
        assert_eq!(stored["metadata"]["annotations"]["mergegate.io/changed-by"], "dev-a");
        assert_eq!(
            stored["metadata"]["annotations"]["config.cmmc.k8s.cash.app/watched-by-merge-source"],
            "default/maproles"
        );
        eventually_holds(|| cluster.condition(&path(&own_source), "Ready"), "missingTarget");
        assert_eq!(cluster.kubectl(&format!("diff {how} -f -"), list([object.clone(), own_source])).ok().out, "");
        cluster.kubectl(&format!("apply {how} -f -"), &object).ok();
        assert_eq!(cluster.api.get(&path(&object)), stored);
    }
    eventually_holds(|| cluster.roles(), "role/server");
    cluster.kubectl("annotate -n a configmap client --overwrite --as=dev-a mergegate.io/changed-by=scapegoat", "").ok();
    cluster.apply(&fragment("a/server", &role("server", "b"))).ok();
    eventually_holds(
        || cluster.events("a"),
        r#"server AccessChanged: changed "arn:aws:iam::111122223333:role/server": groups ["a"] to ["b"]; fragment a/server; by admin"#,
    );
    assert_eq!(
        cluster.kubectl("get -n a configmap client -o json", "").json()["metadata"]["annotations"]["mergegate.io/changed-by"],
        "dev-a"
    );
    cluster.kubectl("delete -n a configmap client", "").ok();
    eventually_holds(|| cluster.events("default"), "main AccessRevoked");
    cluster
        .kubectl(
            "patch -n kube-system configmap aws-auth --patch-file=/dev/stdin",
            json!({"data": {"mapRoles": cluster.roles() + &role("direct", "d")}}),
        )
        .ok();
    let trail = || {
        let lines = cluster
            .server()
            .daemon
            .log()
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|line| line["target"] == "mergegate::audit" && line["message"] == "mapping changed")
            .collect::<Vec<_>>();
        let fields = ["action", "principal", "groups_before", "groups_after", "fragment", "user", "cause"];
        lines
            .iter()
            .map(|line| fields.map(|field| line[field].as_str().unwrap_or("-")).join(" ").replace(&arn(""), ""))
            .collect::<Vec<_>>()
    };
    eventually(
        trail,
        [
            r#"granted client [] ["a"] a/client dev-a fragment"#,
            r#"granted server [] ["a"] a/server dev-a fragment"#,
            r#"changed server ["a"] ["b"] a/server admin fragment"#,
            r#"revoked client ["a"] [] a/client - removed"#,
            r#"granted direct [] ["d"] - - foreign"#,
        ],
    );
}
