//! What one tenant can send to cost the server as much as possible. The tests check how each input is
//! refused or bounded, and the benchmark measures what it does to others.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use xtask::sops::Sops;

use crate::harness::*;

/// The namespace that sends them.
pub const TENANT: &str = "c";

#[derive(Default)]
pub struct Input {
    /// What has to be there first. All of it is admitted.
    pub setting: Vec<Value>,
    pub objects: Vec<Value>,
    /// What is deleted and created again, over and over, once the rest is there.
    pub recreated: Vec<Value>,
}

/// What the API server said to each object, or nothing if it was admitted.
pub type Answers = Vec<Option<String>>;

impl Input {
    pub fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        Self { objects: objects.into_iter().collect(), ..Self::default() }
    }

    pub fn prepare(&self, cluster: &Cluster) {
        for object in &self.setting {
            cluster.api.create(object).unwrap();
        }
        for resource in self.setting.iter().filter(|object| object["spec"].is_object()) {
            eventually_holds(|| cluster.condition(&path(resource), "Ready"), "True");
        }
    }

    pub fn send(&self, cluster: &Cluster) -> Answers {
        self.post(cluster, "")
    }

    pub fn dry_run(&self, cluster: &Cluster) -> Answers {
        self.post(cluster, "?dryRun=All")
    }

    /// Stores what the webhook refuses, as an earlier release or an open emergency exit would have let in.
    pub fn send_past_webhook(&self, cluster: &Cluster) {
        cluster.remove_webhooks();
        let answers = self.send(cluster);
        assert!(answers.iter().flatten().all(|answer| answer.contains("already exists")), "{answers:?}");
    }

    /// Without its finalizer, an object goes at once, while its merge is still running.
    pub fn recreate(&self, cluster: &Cluster) {
        for object in &self.recreated {
            let _ = cluster.api.call("PATCH", &path(object), &json!({"metadata": {"finalizers": null}}));
            let _ = cluster.api.delete(&path(object));
            let _ = cluster.api.create(object);
        }
    }

    fn post(&self, cluster: &Cluster, query: &str) -> Answers {
        let post = |object: &Value| {
            let path = path(object);
            let (collection, _) = path.rsplit_once('/').unwrap();
            cluster.api.call("POST", &format!("{collection}{query}"), object).err().map(|(_, message)| message)
        };
        self.objects.iter().map(post).collect()
    }
}

/// A MergeTarget and a MergeSource that merge the fragments of `key` into the ConfigMap of that name.
pub fn own_merge(namespace: &str, key: &str, settings: Value) -> Vec<Value> {
    let name = format!("{namespace}/{key}");
    let target = json!({"target": key, "data": {key: settings}});
    let source =
        json!({"selector": {"cmmc.k8s.cash.app/merge": key}, "source": {"data": key}, "target": {"name": key}});
    vec![custom("MergeTarget", &name, target), custom("MergeSource", &name, source)]
}

pub fn fragments(count: usize, key: &str, text: impl Fn(usize) -> String) -> Vec<Value> {
    (0..count).map(|n| fragment_of(&format!("{TENANT}/f{n}"), key, &text(n))).collect()
}

fn entry_and_aliases(n: usize, aliases: usize) -> String {
    let entry = format!("- &a {{rolearn: {}, username: u}}\n", arn(&format!("aliased-{n}")));
    // Aliases may expand to ten times the text, so a comment fills it up to 1 MB.
    let text = entry + &"- *a\n".repeat(aliases);
    format!("#{}\n{text}", "x".repeat(1_000_000 - text.len()))
}

pub fn aliased_entries() -> Input {
    Input::of(fragments(10, "mapRoles", |n| entry_and_aliases(n, 165_000)))
}

/// Just inside every limit of the reader: a good entry, and one that has two faults.
pub fn aliases_inside_the_limits() -> Input {
    let faulty = "- &a {x: 1}\n".to_owned() + &"- *a\n".repeat(79_999);
    Input::of(fragments(2, "mapRoles", |n| if n == 0 { entry_and_aliases(0, 62_000) } else { faulty.clone() }))
}

pub fn aliased_yaml() -> Input {
    let text = |n| format!("a{n}: &a [{}]\nb{n}: [{}]\n", "1,".repeat(700), "*a,".repeat(360));
    Input {
        setting: own_merge(TENANT, "out", json!({"format": "Yaml"})),
        objects: fragments(40, "out", text),
        ..Input::default()
    }
}

pub fn unselected() -> Input {
    Input::of(fragments(105, "nobody", |_| "x".repeat(1_000_000)))
}

fn with_patterns(patterns: impl Iterator<Item = String>) -> Vec<Value> {
    let rules: Vec<_> = patterns.map(|pattern| json!({"pattern": pattern})).collect();
    let schema = json!({"items": {"properties": {"username": {"allOf": rules}}}});
    own_merge(TENANT, "out", json!({"format": "AwsAuthRoles", "jsonSchema": schema.to_string()}))
}

pub fn large_patterns() -> Input {
    Input::of(with_patterns((0..1900).map(|n| format!("^{n}.{{1,500}}$"))).into_iter().take(1))
}

/// A username of 28 KB, and then twenty that are just short enough to be matched.
pub fn slow_patterns() -> Input {
    let text = |n: usize| {
        let mut random = fastrand::Rng::with_seed(n as u64);
        let username: String = (0..if n == 0 { 28_000 } else { 3100 }).map(|_| random.char('a'..='b')).collect();
        format!("- rolearn: {}\n  username: {username}\n", arn(&format!("slow-{n}")))
    };
    Input { setting: slow_merge(20), objects: fragments(21, "out", text), ..Input::default() }
}

pub fn slow_merge(patterns: usize) -> Vec<Value> {
    with_patterns((0..patterns).map(|n| format!("a[ab]{{{}}}[^ab]", 3000 + n)))
}

pub fn sixty_slow_patterns() -> Input {
    Input::of(slow_merge(60).into_iter().take(1))
}

/// Values that break a schema in a great many ways, for which the validator would hold an error each.
pub fn many_violations() -> Input {
    let branches = |branch: Value| json!({"anyOf": vec![branch; 300]}).to_string();
    let lines: String = (0..79_000).map(|n| format!("{n:x}\n")).collect();
    let cases = [
        ("items", json!({"jsonSchema": branches(json!({"items": false}))}), format!("[{}1]", "1,".repeat(4000))),
        ("copies", json!({"tenantSchema": branches(json!({"type": "null"}))}), "x".repeat(1_000_000)),
        (
            "lines",
            json!({"format": "Lines", "tenantSchema": r#"{items: {anyOf: [false, false, false, false, false, false]}}"#}),
            lines,
        ),
    ];
    let mut input = Input::default();
    for (key, settings, text) in cases {
        let mut merge = own_merge(TENANT, key, settings);
        merge[0]["spec"]["policy"] = json!({"trustedNamespaces": []});
        input.setting.extend(merge);
        input.objects.push(fragment_of(&format!("{TENANT}/breaks-{key}"), key, &text));
    }
    input
}

pub fn tag_directives() -> Input {
    let directives: String = (0..25_000).map(|n| format!("%TAG !t{n}! tag:x,2000:\n")).collect();
    Input::of(fragments(8, "mapRoles", |n| format!("{directives}---\n{}", role(&format!("tagged-{n}"), "g"))))
}

/// Seventeen namespaces, each with as many as it may have.
pub fn many_merge_targets() -> Input {
    let merge = |n: usize| {
        let mut resources = own_merge(&format!("t{}", n / 32), &format!("out{n}"), json!({}));
        // A selector of its own needs a watch of its own.
        resources[1]["spec"]["selector"] = json!({"for": format!("out{n}")});
        resources
    };
    Input {
        setting: (0..17).map(|n| object("v1", "Namespace", &format!("t{n}"), json!({}))).collect(),
        objects: (0..544).flat_map(merge).collect(),
        ..Input::default()
    }
}

/// Namespaces with the longest names, which an admin's MergeSource selects by a label.
pub fn many_namespaces() -> Input {
    let spec = json!({"selector": {"roles": "yes"}, "namespaceSelector": {"tenant": "yes"}, "source": {"data": "mapRoles"}, "target": {"name": "main"}});
    let namespace = |n| labelled(object("v1", "Namespace", &format!("n{n:062}"), json!({})), json!({"tenant": "yes"}));
    Input {
        setting: vec![custom("MergeSource", "default/tenants", spec)],
        objects: (0..1600).map(namespace).collect(),
        ..Input::default()
    }
}

/// The API server stores each `<` of a message as six bytes.
pub fn rejected_fragments() -> Input {
    let text = format!("- {}: 1\n", "<".repeat(190)).repeat(10);
    Input::of(fragments(520, "mapRoles", |_| text.clone()))
}

/// A review of 14 MB. The API server takes no object this large, so it goes straight to the webhook.
pub fn review_of_small_maps() -> String {
    let spec = format!("[{}{{}}]", r#"{"a":1},"#.repeat(1_750_000));
    let mut object = custom("MergeTarget", &format!("{TENANT}/large"), Value::Null);
    object["spec"] = "SPEC".into();
    let kind = json!({"group": "config.cmmc.k8s.cash.app", "version": "v1beta1", "kind": "MergeTarget"});
    let request = json!({"uid": "large", "kind": kind, "namespace": TENANT, "object": object});
    json!({"request": request}).to_string().replace(r#""SPEC""#, &spec)
}

/// A Secret that an admin's MergeSource decrypts into for every namespace, and the tenant's keys.
fn shared_decryption(identities: &str) -> Vec<Value> {
    let mut setting = own_merge("default", "values", json!({"format": "HelmValues"}));
    setting[0]["spec"]["kind"] = "Secret".into();
    setting[1]["spec"]["decryption"] = json!({"secretName": "sops-keys"});
    let data = json!({"data": {"id.agekey": BASE64_STANDARD.encode(identities)}});
    setting.push(object("v1", "Secret", &format!("{TENANT}/sops-keys"), data));
    setting
}

/// A file for as many recipients as it may have, none of which is in the Secret.
pub fn many_identities() -> Input {
    let (writer, reader) = (Sops::new().unwrap(), Sops::new().unwrap());
    let mut file: Value = serde_json::from_str(&writer.encrypt("f.json", r#"{"a": "b"}"#, &[]).unwrap()).unwrap();
    file["sops"]["age"] = vec![file["sops"]["age"][0].clone(); 64].into();
    let identity = reader.identity.lines().next_back().unwrap();
    let setting = shared_decryption(&format!("{identity}\n").repeat(13_000));
    Input { setting, objects: fragments(60, "values", |_| file.to_string()), ..Input::default() }
}

/// Files that can be decrypted, whose pattern is slow on their keys, or whose long keys stand above many values.
pub fn slow_decryption() -> Input {
    let sops = Sops::new().unwrap();
    let mut random = fastrand::Rng::with_seed(0);
    let mut key = |length| (0..length).map(|_| random.char('a'..='b')).collect::<String>();
    let wide: Value = (0..6).map(|_| (key(1000), json!("x"))).collect();
    let deep = (0..40).fold(json!(vec!["x"; 450]), |inner, _| json!({key(1000): inner}));
    let files = [
        sops.encrypt("f.json", wide.to_string(), &["--unencrypted-regex", "a[ab]{1000}[ab]{1000}[ab]{1000}c"]).unwrap(),
        sops.encrypt("f.json", deep.to_string(), &[]).unwrap(),
    ];
    let objects = fragments(60, "values", |n| files[n % 2].clone());
    Input { setting: shared_decryption(&sops.identity), objects, ..Input::default() }
}

/// A MergeTarget whose merge takes seconds and most of the namespace's memory.
pub fn recreated_merge_target() -> Input {
    let mut input = slow_patterns();
    input.recreated.push(input.setting[0].clone());
    input
}
