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
    xtask::helm::evaluate("fromYamlArray .", &texts.iter().map(|text| json!(text)).collect::<Vec<_>>()).unwrap()
}

/// Helm gives a failure as a list of one message.
fn is_failure(read: &Value) -> bool {
    read[0].as_str().is_some_and(|message| message.starts_with("error "))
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
        if is_failure(&before) {
            assert_eq!(written, text, "Go cannot parse this, so it must be left alone: {before}");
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

/// A valid text with one character added, replaced or dropped.
fn slipped(random: &mut Rng) -> String {
    let texts = [
        format!("{NODE}# people\n{}", role("ops", "system:masters")),
        format!("- {{rolearn: '{}', username: \"a:{{{{SessionName}}}}\", groups: [team:a, b]}}\n", arn("ci/app")),
        json!([{"rolearn": arn("team/app"), "username": "it's", "groups": ["a", "b"]}]).to_string(),
        format!(
            "---\n- &base\n  rolearn: {}\n  username: >-\n    app\n  groups: &g [a]\n- <<: *base\n  groups: *g\n",
            arn("a")
        ),
    ];
    let slips: Vec<char> = "\\/?!%&*:,[]{}'\"#|>-@` \t\n\r.=<~x1\u{a0}\u{85}\u{2028}".chars().collect();
    let mut text: Vec<char> = random.choice(&texts).unwrap().chars().collect();
    let at = random.usize(..text.len());
    match random.u8(..4) {
        0 => drop(text.remove(at)),
        1 => text[at] = *random.choice(&slips).unwrap(),
        _ => text.insert(at, *random.choice(&slips).unwrap()),
    }
    text.into_iter().collect()
}

/// If Go refuses a text, the authenticator loses the whole key.
#[test]
fn a_slip_breaks_aws_auth_for_us_exactly_when_it_does_for_go() {
    let mut random = Rng::with_seed(3);
    let runs = std::env::var("MERGEGATE_SLIPS").map_or(6000, |runs| runs.parse().unwrap());
    let texts: Vec<String> = (0..runs).map(|_| slipped(&mut random)).collect();
    let keys = |value: &dyn Fn(&String) -> Value, texts: &[String]| {
        texts.iter().enumerate().map(|(n, text)| (format!("k{n}"), value(text))).collect::<Value>()
    };
    let mut differences = Vec::new();
    let mut broken_in_go = 0;
    for texts in texts.chunks(1500) {
        let spec = json!({"target": "t", "data": keys(&|_| json!({"format": "AwsAuthRoles"}), texts)});
        let objects =
            [custom("MergeTarget", "default/t", spec), config_map("default/t", keys(&|text| json!(text), texts))];
        let report = mergegate(&["check", "-o", "json", "-"], escaped(&list(objects))).json();
        let loses_the_key = |finding: &&Value| ["syntax", "not-a-list"].iter().any(|code| finding["code"] == *code);
        let broken: Vec<_> =
            report["findings"].as_array().unwrap().iter().filter(loses_the_key).map(|own| &own["key"]).collect();
        for (n, read) in go_reads(&texts.iter().map(String::as_str).collect::<Vec<_>>()).iter().enumerate() {
            broken_in_go += usize::from(is_failure(read));
            if is_failure(read) != broken.contains(&&json!(format!("k{n}"))) {
                differences.push(format!("{:?} is {read} to Go", texts[n]));
            }
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
    assert!((runs / 10..runs / 2).contains(&broken_in_go), "{broken_in_go}");
}
