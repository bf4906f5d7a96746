//! A base file's placeholder is never written in the place of a value from an encrypted file.

use super::secret_key::*;
use super::sops_files::*;
use super::*;
use crate::api::MANAGED_BY;
use crate::engine::merge::Scope;

fn base(replicas: u32) -> Value {
    file("a/10-base", &json!({"replicas": replicas, "db": {"password": ""}}))
}

fn secrets(name: &str, password: &str) -> Value {
    file(name, &encrypted(json!({"db": {"password": password}})))
}

fn written(replicas: u32, password: &str) -> Value {
    json!({"replicas": replicas, "db": {"password": password}})
}

fn helm() -> Sim {
    decrypting(json!({"format": "HelmValues"}))
}

fn merged() -> Sim {
    let mut sim = helm();
    sim.put(base(2));
    sim.slip(secrets("a/20-secrets", "live"));
    assert_eq!(values(&sim), written(2, "live"));
    sim
}

fn lose_key(sim: &mut Sim) {
    sim.remove("Secret", "a/keys");
}

fn delete(sim: &mut Sim, name: &str) {
    sim.remove("ConfigMap", name);
    sim.settle();
}

/// A file with a new password, in each of the ways in which it cannot be read although its key is there.
fn unreadable_files() -> Vec<Value> {
    let good = encrypted(json!({"db": {"password": "new"}}));
    let kms = json!([{"arn": "arn:aws:kms:eu-west-1:111122223333:key/k", "enc": "AA=="}]);
    let damages = [
        json!({"sops": {"lastmodified": "2031-01-01T00:00:00Z"}}),
        json!({"sops": {"age": null, "kms": kms}}),
        json!({"sops": {"age": null, "pgp": [{"enc": "x"}]}}),
        json!({"sops": {"mac": null}}),
        json!({"sops": null}),
    ];
    let mut files = Vec::from(damages.map(|damage| with(good.clone(), damage)));
    files.push(with(encrypted_binary("db: {password: new}"), json!({"sops": {"lastmodified": "x"}})));
    files
}

#[test]
fn the_first_write_waits_whatever_keeps_the_file_from_being_read() {
    for unreadable in unreadable_files() {
        let mut sim = helm();
        sim.snapshot.settings =
            crate::engine::Settings { kms: Some(Default::default()), ..(*sim.snapshot.settings).clone() }.into();
        sim.put(base(2));
        sim.slip(file("a/20-secrets", &unreadable));
        assert_eq!(values(&sim), Value::Null, "{unreadable}");
        assert!(sim.merge().blockers[0].message.contains("not written for the first time until a/20-secrets"));
    }
}

#[test]
fn a_renamed_file_that_cannot_be_read_keeps_the_old_ones_values_until_it_is_deleted() {
    for unreadable in unreadable_files() {
        let mut sim = merged();
        sim.slip(file("a/20-renamed", &unreadable));
        delete(&mut sim, "a/20-secrets");
        sim.slip(base(3));
        assert_eq!(values(&sim), written(3, "live"), "{unreadable}");
        delete(&mut sim, "a/20-renamed");
        assert_eq!(values(&sim), written(3, ""));
    }
}

#[test]
fn a_renamed_file_takes_over_once_it_can_be_read() {
    let mut sim = merged();
    lose_key(&mut sim);
    sim.put(secrets("a/20-renamed", "new"));
    delete(&mut sim, "a/20-secrets");
    assert_eq!(values(&sim), written(2, "live"));
    sim.slip(keys("a", &identity()));
    assert_eq!(values(&sim), written(2, "new"));
}

#[test]
fn a_value_that_the_renamed_file_no_longer_shows_goes() {
    let mut sim = merged();
    sim.slip(file("a/20-secrets", &encrypted(json!({"db": {"password": "live"}, "token": "old"}))));
    lose_key(&mut sim);
    sim.put(secrets("a/20-renamed", "new"));
    delete(&mut sim, "a/20-secrets");
    assert_eq!(values(&sim), written(2, "live"));
}

#[test]
fn a_rename_during_an_outage_writes_no_placeholder() {
    let mut sim = merged();
    sim.put(secrets("a/20-renamed", "a longer one"));
    sim.remove("ConfigMap", "a/20-secrets");
    let merge = sim.merge_within(Scope::Revocations);
    sim.carry_out(&merge);
    assert_eq!(values(&sim), written(2, "live"));
}

#[test]
fn a_renamed_text_file_keeps_the_old_ones_text() {
    let mut sim = decrypting(json!({}));
    sim.put(fragment_of("a/10-base", "k", "PASSWORD=\n"));
    sim.slip(file("a/20-secrets", &encrypted_binary("PASSWORD=live\n")));
    lose_key(&mut sim);
    sim.put(file("a/20-renamed", &encrypted_binary("PASSWORD=new\n")));
    delete(&mut sim, "a/20-secrets");
    assert_eq!(text(&sim).unwrap(), "PASSWORD=\nPASSWORD=live\n");
}

#[test]
fn a_value_that_moves_from_a_plain_file_to_an_unreadable_one_stays() {
    let mut sim = helm();
    sim.slip(file("a/10-base", &written(2, "plain")));
    lose_key(&mut sim);
    sim.put(secrets("a/20-secrets", "new"));
    sim.slip(base(3));
    assert_eq!(values(&sim), written(3, "plain"));
}

#[test]
fn a_new_placeholder_is_left_out_and_the_reply_says_so() {
    let mut sim = merged();
    lose_key(&mut sim);
    sim.slip(file("a/20-secrets", &encrypted(json!({"db": {"password": "live"}, "token": "real"}))));
    let verdict = sim.apply(file("a/10-base", &with(written(3, ""), json!({"token": "change-me"}))));
    assert_warned(&verdict, Code::Waiting, "the value at \"token\" is not written while the encrypted a/20-secrets");
    assert_eq!(values(&sim), written(3, "live"));
    sim.slip(keys("a", &identity()));
    assert_eq!((&values(&sim)["token"], everything_said(&sim)), (&json!("real"), String::new()));
}

#[test]
fn a_lost_record_and_a_lost_key_change_nothing_but_what_was_edited() {
    let mut sim = merged();
    lose_key(&mut sim);
    sim.lose_records();
    sim.slip(base(3));
    assert_eq!((values(&sim), sim.orphans().len()), (written(3, "live"), 0));
    delete(&mut sim, "a/20-secrets");
    assert_eq!(values(&sim), written(3, ""));
}

#[test]
fn a_lost_record_keeps_the_values_of_an_unreadable_binary_file() {
    let mut sim = merged();
    sim.slip(file("a/20-secrets", &encrypted_binary("db: {password: live}")));
    lose_key(&mut sim);
    sim.lose_records();
    sim.settle();
    sim.slip(base(3));
    assert_eq!(values(&sim), written(3, "live"));
}

#[test]
fn a_file_that_is_restored_after_the_base_finds_its_value_in_place() {
    for name in ["a/20-secrets", "a/20-another-name"] {
        let mut sim = merged();
        sim.remove("ConfigMap", "a/20-secrets");
        sim.lose_records();
        sim.settle();
        sim.slip(base(3));
        assert_eq!(values(&sim), written(3, "live"));
        assert!(everything_said(&sim).contains("has been away since the record was lost"));
        sim.slip(secrets(name, "new"));
        assert_eq!(values(&sim), written(3, "new"));
    }
}

fn lose_record_and_mark(sim: &mut Sim) {
    sim.lose_records();
    sim.patch("Secret", "default/out", json!({"metadata": {"annotations": {"mergegate.io/owned": null}}}));
    assert!(sim.get("Secret", "default/out").unwrap()["metadata"]["annotations"][MANAGED_BY].is_string());
    sim.settle();
}

#[test]
fn without_record_mark_and_key_the_password_stays_and_is_still_the_files() {
    let mut sim = merged();
    lose_key(&mut sim);
    lose_record_and_mark(&mut sim);
    assert_eq!(values(&sim), written(2, "live"));
    delete(&mut sim, "a/20-secrets");
    assert_eq!(values(&sim), written(2, ""));
}

#[test]
fn without_record_mark_and_key_a_text_waits_and_is_not_doubled() {
    let mut sim = decrypting(json!({}));
    sim.put(fragment_of("a/10-base", "k", "PASSWORD=\n"));
    sim.slip(file("a/20-secrets", &encrypted_binary("PASSWORD=live\n")));
    lose_key(&mut sim);
    lose_record_and_mark(&mut sim);
    assert_eq!(codes(&sim.merge().blockers, true), [Code::KeyUnreachable]);
    sim.slip(keys("a", &identity()));
    assert_eq!(text(&sim).unwrap(), "PASSWORD=\nPASSWORD=live\n");
}

#[test]
fn an_unreadable_file_keeps_no_other_namespaces_value_alive() {
    let mut sim = merged();
    sim.slip(secrets("c/copy", "unknown"));
    delete(&mut sim, "a/20-secrets");
    assert_eq!(values(&sim), json!({"replicas": 2}));
}

#[test]
fn an_unreadable_file_holds_up_no_deletion_of_other_values() {
    for unreadable in unreadable_files() {
        let mut sim = merged();
        sim.put(file("a/15-token", &json!({"token": "x"})));
        sim.slip(file("a/30-unreadable", &unreadable));
        delete(&mut sim, "a/15-token");
        assert_eq!(values(&sim), written(2, "live"));
    }
}

#[test]
fn under_a_tenant_schema_a_file_holds_up_only_its_own_namespace() {
    let mut sim = decrypting(json!({"format": "HelmValues", "tenantSchema": "propertyNames: {const: '{namespace}'}"}));
    sim.slip(file("a/x", &json!({"a": "one"})));
    sim.slip(file("c/x", &encrypted(json!({"a": "theirs"}))));
    sim.slip(file("a/x", &json!({"a": "two"})));
    assert_eq!(values(&sim), json!({"a": "two"}));
}

#[test]
fn a_value_with_an_end_is_not_handed_on() {
    let mut sim = merged();
    sim.slip(expiring(secrets("a/20-secrets", "live"), 60));
    lose_key(&mut sim);
    sim.put(secrets("a/20-renamed", "new"));
    delete(&mut sim, "a/20-secrets");
    assert_eq!(values(&sim), json!({"replicas": 2}));
}

#[test]
fn a_deleted_override_gives_way_to_an_unreadable_files_own_last_value() {
    let mut sim = merged();
    sim.slip(file("a/30-override", &json!({"db": {"password": "for now"}})));
    lose_key(&mut sim);
    delete(&mut sim, "a/30-override");
    assert_eq!(values(&sim), written(2, "live"));
}

#[test]
fn values_that_outlive_their_fragment_are_named_for_as_long_as_they_do() {
    let mut sim = merged();
    lose_key(&mut sim);
    sim.put(secrets("a/20-renamed", "new"));
    delete(&mut sim, "a/20-secrets");
    let says = "a/20-renamed k: values that a/20-secrets k no longer gives stay in the target";
    assert!(sim.merge().problems[0].to_string().starts_with(says));
    sim.slip(keys("a", &identity()));
    lose_key(&mut sim);
    assert_eq!(sim.merge().problems, []);
}

#[test]
fn a_placeholder_in_init_waits_too() {
    let mut sim = merged();
    sim.slip(file("c/api", &encrypted(json!({"token": "real"}))));
    sim.patch(
        "MergeTarget",
        "default/main",
        json!({"spec": {"data": {"k": {"init": "token: ''", "forceInit": true}}}}),
    );
    sim.settle();
    assert_eq!(values(&sim), written(2, "live"));
}

#[test]
fn nothing_is_called_an_orphan_once_all_of_its_text_has_gone() {
    let mut sim = merged();
    sim.remove("ConfigMap", "a/20-secrets");
    sim.lose_records();
    sim.settle();
    sim.slip(secrets("a/20-another-name", "new"));
    assert_eq!(sim.orphans(), [""; 0]);
}

/// Whatever happens to the record, the key and the file's name, the password stays until its file is really gone.
#[test]
fn no_order_of_events_writes_the_placeholder() {
    for_each_seed(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sim = merged();
        let mut name = "a/20-secrets".to_owned();
        for step in 0..12 {
            match random.u8(..7) {
                0 => lose_key(&mut sim),
                1 => sim.put(keys("a", &identity())),
                2 => sim.lose_records(),
                3 => sim.put(base(step)),
                4 => sim.put(file(&name, &unreadable_files()[random.usize(..5)])),
                5 => sim.put(secrets(&name, "new")),
                _ => {
                    let old = std::mem::replace(&mut name, format!("a/20-{step}"));
                    sim.put(secrets(&name, "new"));
                    sim.remove("ConfigMap", &old);
                }
            }
            if random.bool() {
                sim.settle();
            }
            let password = values(&sim)["db"]["password"].clone();
            assert!(password == "live" || password == "new", "{password} at step {step}");
        }
    });
}
