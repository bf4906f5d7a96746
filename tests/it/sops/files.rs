//! `sops -d` and `helm template` are the oracles.

use fastrand::Rng;
use serde_json::{Value, json};
use xtask::process::{capture, output};
use xtask::sops::Sops;

use super::{decoded, decrypting};
use crate::check::check;
use crate::go_reader::{awkward, escaped};
use crate::harness::*;

fn render(sops: &Sops, key: &str, format: &str, texts: &[&str]) -> Ran {
    let fragments = texts.iter().enumerate().map(|(n, text)| fragment_of(&format!("a/f{n}"), key, text));
    let mut command = mergegate_command(&["render", "-o", "json", "-"]);
    command.env("SOPS_AGE_KEY_FILE", sops.key_file());
    Ran::of(command, escaped(&list(fragments.chain(decrypting("a", key, json!({"format": format}))))))
}

fn ours(sops: &Sops, name: &str, encrypted: &str) -> Vec<u8> {
    let ran = render(sops, name, "Text", &[encrypted]);
    assert!(ran.code == 0 && !ran.err.contains("key-unreachable"), "{ran:?} for {encrypted}");
    decoded(&ran.json()["items"][0], name)
}

fn theirs(sops: &Sops, name: &str, encrypted: &str) -> Vec<u8> {
    let output = output(sops.command(&["--decrypt"], name, encrypted.as_bytes()).unwrap(), b"").unwrap();
    assert!(output.status.success());
    output.stdout
}

fn meaning(text: &[u8]) -> Vec<Value> {
    fn plain(value: Value) -> Value {
        match value {
            Value::Number(number) => json!(number.as_f64()),
            Value::Array(items) => items.into_iter().map(plain).collect(),
            Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, plain(value))).collect(),
            other => other,
        }
    }
    serde_json::from_slice(text)
        .map_or_else(
            |_| xtask::control_plane::documents(std::str::from_utf8(text).unwrap()).unwrap(),
            |json| vec![json],
        )
        .into_iter()
        .map(plain)
        .collect()
}

fn generated(random: &mut Rng, depth: u8) -> Value {
    match if depth == 3 { 8 } else { random.u8(..if depth == 0 { 6 } else { 10 }) } {
        0 => json!(random.i32(..)),
        1 => json!([1.5, -0.001, 1e21, 2.0, 1e-7][random.usize(..5)]),
        2 => [json!(true), json!(false), json!(null), json!(""), json!([]), json!({})][random.usize(..6)].clone(),
        3..6 => json!(awkward(random)),
        6 | 7 => (0..random.usize(..4)).map(|_| generated(random, depth - 1)).collect(),
        _ => (0..random.usize(2..6))
            .map(|_| {
                (
                    ["a", "on", "secret", "b_unencrypted", "c_secret", "d:e", "é"][random.usize(..7)],
                    generated(random, depth - 1),
                )
            })
            .collect(),
    }
}

#[test]
fn generated_documents_decrypt_to_what_sops_gives() {
    let (sops, mut random) = (Sops::new().unwrap(), Rng::with_seed(4));
    let rules: [&[&str]; 6] = [
        &[],
        &["--encrypted-suffix=secret"],
        &["--unencrypted-suffix=a"],
        &["--encrypted-regex=^(secret|a)$"],
        &["--unencrypted-regex=^o"],
        &["--encrypted-regex=secret", "--mac-only-encrypted"],
    ];
    let mut compared = 0;
    for round in 0..72 {
        let name = ["f.yaml", "f.json"][round / 6 % 2];
        let encrypted = sops.encrypt(name, escaped(&generated(&mut random, 3)), rules[round % 6]).unwrap();
        // As JSON, because sops writes some awkward strings as YAML that does not parse.
        if let Ok(expected) =
            capture(sops.command(&["--decrypt", "--output-type=json"], name, encrypted.as_bytes()).unwrap(), b"")
        {
            assert_eq!(meaning(&ours(&sops, name, &encrypted)), meaning(expected.as_bytes()), "{encrypted}");
            compared += 1;
        }
    }
    assert!(compared > 60, "{compared}");
}

#[test]
fn comments_anchors_times_dotenv_and_binary_decrypt_too() {
    let sops = Sops::new().unwrap();
    let yaml = "# top\nbase: &b {at: 2001-12-14T21:59:43Z, day_unencrypted: 2002-01-02, word_unencrypted: yes}\nlist:\n# first\n- a\n# sops:enc\n- 0x1f\nmore:\n  <<: *b\n---\nsecond: 1\n";
    for flags in [&[][..], &["--encrypted-comment-regex=sops:enc"], &["--unencrypted-comment-regex=first"]] {
        let encrypted = sops.encrypt("f.yaml", yaml, flags).unwrap();
        assert_eq!(meaning(&ours(&sops, "f.yaml", &encrypted)), meaning(&theirs(&sops, "f.yaml", &encrypted)));
    }
    let all_bytes: Vec<u8> = (0..=255).collect();
    for (name, content) in [
        ("f.env", &b"# note\nA=one\\ntwo\nB_unencrypted=x=y\nC=\n"[..]),
        ("f.bin", &all_bytes),
        ("f.json", br#"{"z": "1", "data": [2, {}]}"#),
        ("f.json", br#"{"data": "text"}"#),
    ] {
        let encrypted = sops.encrypt(name, content, &[]).unwrap();
        assert_eq!(ours(&sops, name, &encrypted), theirs(&sops, name, &encrypted), "{name}");
    }
}

#[test]
fn key_groups_need_their_threshold() {
    let holders = [(); 3].map(|()| Sops::new().unwrap());
    let groups: Vec<_> = holders.iter().map(|holder| json!({"age": [holder.recipient]})).collect();
    let sops = &holders[0];
    std::fs::write(
        sops.folder().join(".sops.yaml"),
        json!({"creation_rules": [{"shamir_threshold": 2, "key_groups": groups}]}).to_string(),
    )
    .unwrap();
    let files = [("f.yaml", "a: b\n"), ("f.env", "a=b\n")].map(|(name, text)| {
        (name, text, capture(sops.command(&["--encrypt"], name, text.as_bytes()).unwrap(), b"").unwrap())
    });
    assert!(
        files.iter().all(|(name, _, encrypted)| render(sops, name, "Text", &[encrypted])
            .err
            .contains("warning[key-unreachable]"))
    );
    std::fs::write(sops.key_file(), sops.identity.clone() + &holders[2].identity).unwrap();
    files.iter().for_each(|(name, text, encrypted)| assert_eq!(ours(sops, name, encrypted), text.as_bytes()));
}

#[test]
fn tampering_and_missing_key_types_are_named() {
    let sops = Sops::new().unwrap();
    let file = sops.encrypt("f.yaml", "a: one\nb: two\nc_unencrypted: open\n", &[]).unwrap();
    let lines: Vec<_> = file.lines().collect();
    let only_encrypted = sops.encrypt("f.yaml", "a: one\n", &["--mac-only-encrypted"]).unwrap();
    for (changed, says) in [
        (file.replace("open", "shut"), "MAC does not match"),
        (lines[1..].join("\n"), "MAC does not match"),
        ([&[lines[1], lines[0]], &lines[2..]].concat().join("\n"), "MAC does not match"),
        (file.replacen("a:", "z:", 1), "\"z\" does not decrypt"),
        (file.replacen("type:str", "type:int", 1), "not of the type"),
        (file.replace("lastmodified: \"2", "lastmodified: \"1"), "MAC does not decrypt"),
        (file.replace("    mac:", "    mack:"), "sops.mac is missing"),
        (format!("added: plain\n{only_encrypted}"), "\"added\" does not decrypt"),
        (lines[..3].join("\n"), "no whole SOPS file"),
        (
            file.replace("    age:", "    gcp_kms:"),
            "error[key-type]: it cannot be decrypted here: keys of the type gcp_kms are not supported",
        ),
    ] {
        let ran = render(&sops, "f.yaml", "Yaml", &[&changed]);
        assert!(ran.code == 1 && ran.err.contains(says) && !ran.out.contains("f.yaml\":"), "{says}: {ran:?}");
    }
    assert!(
        render(&sops, "f.yaml", "Yaml", &[&sops.encrypt("f.yaml", "a: b", &["--encrypted-regex=nothing"]).unwrap()])
            .err
            .contains("nothing-encrypted")
    );
}

#[test]
fn helm_renders_the_same_from_the_merged_secret() {
    let (sops, mut random) = (Sops::new().unwrap(), Rng::with_seed(5));
    let save = |name: &str, text: &[u8]| std::fs::write(sops.folder().join(name), text).unwrap();
    std::fs::create_dir_all(sops.folder().join("chart/templates")).unwrap();
    save("chart/Chart.yaml", b"{apiVersion: v2, name: oracle, version: 1.0.0}");
    save("chart/values.yaml", b"{a: default, secret: {a: default, kept: 1}, gone: default}");
    save("chart/templates/all.yaml", b"kind: Values\nvalues: {{ toJson .Values | b64enc }}");
    let helm = |files: &str| {
        let mut helm = tool("helm", sops.folder());
        helm.current_dir(sops.folder()).args(["template", "chart", "--values", files]);
        Ran::of(helm, "").ok().out
    };
    for round in 0..12 {
        let base = if round == 0 {
            "flag: yes\nmode: 0755\nsecret: {list: [1, 2], on: 1.10}\ngone: null".into()
        } else {
            escaped(&generated(&mut random, 3))
        };
        let [middle, overlay] = [(); 2].map(|()| escaped(&generated(&mut random, 3)));
        [("base", &base), ("middle", &middle), ("overlay", &overlay)]
            .into_iter()
            .for_each(|(name, text)| save(name, text.as_bytes()));
        let encrypted = sops.encrypt("f.yaml", &overlay, &["--unencrypted-suffix=_nothing"]).unwrap();
        save(
            "merged",
            &decoded(
                &render(&sops, "values.yaml", "HelmValues", &[&base, &middle, &encrypted]).ok().json()["items"][0],
                "values.yaml",
            ),
        );
        assert_eq!(helm("merged"), helm("base,middle,overlay"), "{base}\n{middle}\n{overlay}");
    }
}

#[test]
fn check_names_the_paths_that_hold_ciphertext() {
    let sops = Sops::new().unwrap();
    let file = sops.encrypt("f.yaml", "db: {password: x, hosts: [y]}\n", &[]).unwrap();
    let indented = file.replace('\n', "\n    ");
    let release = format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: r}}\nspec:\n  values:\n    {indented}"
    );
    assert_eq!(check(&release), (0, vec!["ciphertext 7".into(), "ciphertext 9".into()]));
    let secret =
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\nstringData:\n  values.yaml: |\n    {indented}");
    let denied = mergegate(&["check", "--ciphertext=deny", "-"], &secret);
    assert!(
        denied.code == 1
            && denied.out.contains("\"db.password\"")
            && denied.out.contains("\"db.hosts[0]\"")
            && !denied.out.contains("mac"),
        "{denied:?}"
    );
    assert_eq!(
        check(format!(
            "apiVersion: v1\nkind: Namespace\nmetadata: {{name: default, labels: {{mergegate.io/ciphertext: 'off'}}}}\n---\n{secret}"
        )),
        (0, vec![])
    );
}

#[test]
fn rules_are_go_patterns() {
    let sops = Sops::new().unwrap();
    for pattern in [r"(?i)^PASS", r"^[[:alpha:]]+\z", r"\Qa.b\E", r"^[\w-.]+$", r"{{|^\w$"] {
        let flag = format!("--encrypted-regex={pattern}");
        let encrypted = sops.encrypt("f.yaml", "{password: a, a.b: b, é: c, x: d, '{{': e}", &[&flag]).unwrap();
        assert_eq!(
            meaning(&ours(&sops, "f.yaml", &encrypted)),
            meaning(&theirs(&sops, "f.yaml", &encrypted)),
            "{pattern}"
        );
    }
}

#[test]
fn a_dotenv_file_with_crlf_decrypts() {
    let sops = Sops::new().unwrap();
    let from_crlf = sops.encrypt("f.env", "A=1\r\nB_unencrypted=2\r\n", &[]).unwrap();
    assert_eq!(ours(&sops, "f.env", &from_crlf), theirs(&sops, "f.env", &from_crlf));
    let checked_out = sops.encrypt("f.env", "A=1\n", &[]).unwrap().replace('\n', "\r\n");
    assert_eq!(ours(&sops, "f.env", &checked_out), b"A=1\n");
}

#[test]
fn ini_and_joined_files_are_named_for_what_they_are() {
    let sops = Sops::new().unwrap();
    let two =
        |name: &str, text: &str, between: &str| [(); 2].map(|()| sops.encrypt(name, text, &[]).unwrap()).join(between);
    for (text, says) in [
        (sops.encrypt("f.ini", "[db]\npassword = x\n", &[]).unwrap(), "an INI file"),
        (two("f.yaml", "a: b\n", "---\n"), "joined into one"),
        (two("f.yaml", "a: b\n", ""), "joined into one"),
        (two("f.env", "a=b\n", ""), "joined into one"),
    ] {
        assert_holds(&render(&sops, "f", "Text", &[&text]).err, &["error[sops-invalid]", says]);
    }
}

#[test]
fn a_binary_value_is_not_altered() {
    let sops = Sops::new().unwrap();
    let plain = "blob: !!binary /wCA/g==\n";
    for text in [plain.to_owned(), sops.encrypt("f.yaml", plain, &[]).unwrap()] {
        let merged = decoded(&render(&sops, "f.yaml", "HelmValues", &[&text]).ok().json()["items"][0], "f.yaml");
        assert_holds(&String::from_utf8(merged).unwrap(), &["!!binary", "/wCA/g=="]);
    }
}

#[test]
fn a_key_is_not_written_for_the_first_time_without_a_locked_fragment() {
    let sops = Sops::new().unwrap();
    let locked = Sops::new().unwrap().encrypt("f.yaml", "password: x\n", &[]).unwrap();
    let ran = render(&sops, "values.yaml", "HelmValues", &["password: ''", &locked]).ok();
    assert_eq!(ran.json()["items"][0]["data"]["values.yaml"], Value::Null);
    assert_holds(&ran.err, &["warning[key-unreachable]"]);
}

#[test]
fn a_fragment_in_which_nothing_is_encrypted_is_noticed_without_its_key() {
    let encrypted =
        Sops::new().unwrap().encrypt("values.yaml", "password: x\n", &["--encrypted-regex=^other$"]).unwrap();
    let files = list([
        custom("MergeTarget", "a/t", json!({"target": "t", "kind": "Secret", "data": {"values.yaml": {}}})),
        custom(
            "MergeSource",
            "a/s",
            json!({"source": {"data": "values.yaml"}, "target": {"name": "t"}, "decryption": {}}),
        ),
        config_map("a/x", json!({"values.yaml": encrypted})),
    ]);
    assert_holds(&mergegate(&["check", "-"], files.to_string()).out, &["warning[nothing-encrypted]"]);
}
