//! Helm reads YAML with the same Go library as the authenticator, so it is the oracle for what
//! we write and for what we read.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::*;

#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "y", "n", "no", "On", "OFF", "true", "Null", "~", "1_000", "0x1f", "0o7", "0b1", "017", "089", "1e3", "1.", ".5", "-.inf", ".NaN", "+1", "12:30",
    "2001-12-14", "<<", "=", "-", "- ", "?", "? ", ":", ": ", " #", "#", "&a", "*a", "!", "!!str", "|", ">", "'", "\"", "\\", "%", "@", "`", ",", "[", "]",
    "{", "}", "---", "...", " ", "\t", "\n", "\n\n", "\r", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "\u{7f}", "\0", "é", "東", "😀", "a", "team", "/", "{{SessionName}}",
];

pub fn awkward(random: &mut Rng) -> String {
    let text: String = (0..random.usize(1..4)).map(|_| *random.choice(AWKWARD).unwrap()).collect();
    if random.u8(..30) == 0 { text + &" long".repeat(250) + "x" } else { text }
}

/// What Go makes of each text, read as a list.
fn go_reads(texts: &[&str]) -> Vec<Value> {
    let chart = tempfile::tempdir().unwrap();
    let save = |name: &str, text: &str| std::fs::write(chart.path().join(name), text).unwrap();
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    save("Chart.yaml", "{apiVersion: v2, name: oracle, version: 1.0.0}");
    save(
        "templates/read.yaml",
        "{{ range .Values.texts }}\n# READ {{ b64dec . | fromYamlArray | toJson | b64enc }}{{ end }}\nkind: Read",
    );
    use base64::prelude::{BASE64_STANDARD, Engine};
    save(
        "values.yaml",
        &json!({"texts": texts.iter().map(|text| BASE64_STANDARD.encode(text)).collect::<Vec<_>>()}).to_string(),
    );
    let mut helm = tool("helm", chart.path());
    helm.arg("template").arg(chart.path());
    let read: Vec<Value> = Ran::of(helm, "")
        .ok()
        .out
        .lines()
        .filter_map(|line| line.strip_prefix("# READ "))
        .map(|line| serde_json::from_slice(&BASE64_STANDARD.decode(line).unwrap()).unwrap())
        .collect();
    assert_eq!(read.len(), texts.len());
    read
}

/// JSON in ASCII, which is YAML whatever the strings hold.
pub fn escaped(value: &Value) -> String {
    value
        .to_string()
        .chars()
        .map(|c| {
            if c.is_ascii_graphic() || c == ' ' || u32::from(c) > 0xffff {
                c.to_string()
            } else {
                format!("\\u{:04x}", u32::from(c))
            }
        })
        .collect()
}

#[test]
fn go_reads_exactly_the_entries_that_we_accepted() {
    let mut random = Rng::with_seed(1);
    let entries: Vec<_> = (0..1500).map(|n| json!({"rolearn": arn(&format!("r{n}")), "username": awkward(&mut random), "groups": [awkward(&mut random)]})).collect();
    let fragments = entries
        .iter()
        .enumerate()
        .map(|(n, entry)| config_map(&format!("kube-system/f{n:04}"), json!({"mapRoles": escaped(&json!([entry]))})));
    let input = list(fragments).to_string();
    let findings = mergegate(&["check", "-o", "json", "-"], &input).json();
    let refused: Vec<_> = findings["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["severity"] == "error")
        .map(|finding| finding["object"].clone())
        .collect();
    let accepted: Vec<_> = entries
        .iter()
        .enumerate()
        .filter(|(n, _)| !refused.contains(&json!(format!("kube-system/f{n:04}"))))
        .map(|(_, entry)| entry.clone())
        .collect();
    assert!(accepted.len() > 400, "{}", accepted.len());
    let rendered = mergegate(&["render", "-o", "json", "-"], &input).json();
    let written = rendered["items"][0]["data"]["mapRoles"].as_str().unwrap();
    assert_eq!(go_reads(&[written]), [json!(accepted)]);
    assert_eq!(serde_yaml::from_str::<Vec<Value>>(written).unwrap(), accepted, "a YAML 1.2 reader disagrees");
}

/// Foreign text is arbitrary YAML. We must parse what Go parses, and keep its meaning when we rewrite it.
#[test]
fn go_reads_foreign_entries_the_same_after_we_rewrite_them() {
    let mut random = Rng::with_seed(2);
    let foreign = |n: usize| {
        let [a, b, c] = [(); 3].map(|()| awkward(&mut random));
        match n % 4 {
            0 => format!("- {}\n", escaped(&json!({&a: [b, {"deep": c}], "username": a}))),
            1 => format!("- username: {a}\n  groups:\n  - {b}\n"),
            2 => format!("- &e {{k: 1, {}: 2}}\n- k: 0\n  <<: *e\n  {b}: x\n", escaped(&json!(a))),
            _ => format!("- note: |\n    {a}\n    {b}\n"),
        }
    };
    let texts: Vec<String> = (0..1200).map(foreign).collect();
    let keys = |value: &dyn Fn(&String) -> Value| {
        texts.iter().enumerate().map(|(n, text)| (format!("k{n}"), value(text))).collect::<Value>()
    };
    let spec = json!({"target": "t", "data": keys(&|_| json!({"format": "AwsAuthRoles"}))});
    let sources = (0..texts.len()).map(|n| custom("MergeSource", &format!("default/s{n}"), json!({"selector": {"is": "ours"}, "source": {"data": "ours"}, "target": {"name": "t", "data": format!("k{n}")}})));
    let objects = [
        custom("MergeTarget", "default/t", spec),
        config_map("default/t", keys(&|text| json!(text))),
        labelled(config_map("default/f", json!({"ours": role("ours", "g")})), json!({"is": "ours"})),
    ];
    let rendered = mergegate(&["render", "-o", "json", "-"], escaped(&list(sources.chain(objects)))).json();
    let written: Vec<_> =
        (0..texts.len()).map(|n| rendered["items"][0]["data"][format!("k{n}")].as_str().unwrap()).collect();
    let (before, after) = (go_reads(&texts.iter().map(String::as_str).collect::<Vec<_>>()), go_reads(&written));
    let mut rewritten = 0;
    for (((text, written), before), after) in texts.iter().zip(written).zip(before).zip(after) {
        // Helm gives a failure as a list of one message.
        if before[0].as_str().is_some_and(|message| message.starts_with("error ")) {
            assert_eq!(written, text, "Go cannot parse this, so it must be left alone: {before}");
        } else if written == text {
            // The known difference: libyaml ends a tag at a comma or bracket. It errs on the safe side.
            assert!(text.contains('!'), "Go parses {text:?} and we do not");
        } else {
            let ours: Vec<Value> = serde_yaml::from_str(&role("ours", "g")).unwrap();
            assert_eq!(
                after,
                json!([before.as_array().unwrap().clone(), ours].concat()),
                "{text:?} became {written:?}"
            );
            rewritten += 1;
        }
    }
    assert!((600..1100).contains(&rewritten), "{rewritten}");
}
