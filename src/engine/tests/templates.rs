//! No admitted tenant entry can expand to a name that its policy forbids. The oracle fills
//! templates as the authenticator does, and matches patterns by brute force.

use fastrand::Rng;

use super::*;

const TEMPLATES: [&str; 5] =
    ["{{EC2PrivateDNSName}}", "{{AccountID}}", "{{SessionName}}", "{{SessionNameRaw}}", "{{AccessKeyID}}"];
const WORDS: [&str; 14] = ["system", "sys", "tem", "eks", "ek", "s", ":", ":", "a", "a:", "-", "masters", "{{", "}}"];
const SESSIONS: [&str; 12] = ["", "system", "sys", "tem", "eks", "ek", "s", "e", "ystem", "a", "b@c", "SessionNameRaw"];

fn fits(pattern: &str, text: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(rest) => (0..=text.len()).any(|skip| fits(rest, &text[skip..])),
        None => {
            pattern.bytes().next() == text.bytes().next() && (pattern.is_empty() || fits(&pattern[1..], &text[1..]))
        }
    }
}

fn expand(text: &str, session: &str) -> String {
    let values = ["ip-10-0-0-1.ec2.internal", "111122223333", &session.replace('@', "-"), session, "ASIAEXAMPLE"];
    TEMPLATES.iter().zip(values).fold(text.to_owned(), |text, (template, value)| text.replace(template, value))
}

fn pick(random: &mut Rng, pieces: &[&[&str]]) -> String {
    (0..random.usize(1..5)).map(|_| *random.choice(pieces).and_then(|list| random.choice(*list)).unwrap()).collect()
}

#[test]
fn no_admitted_name_expands_to_a_forbidden_one() {
    let mut random = Rng::with_seed(3);
    let (mut admitted, mut refused) = (0, 0);
    for _ in 0..150 {
        let patterns: Option<Vec<String>> = (random.u8(..4) > 0)
            .then(|| (0..3).map(|_| pick(&mut random, &[&WORDS[..12], &["*"], &["*", "{namespace}"]])).collect());
        let sim = Sim::new(json!({"policy": {"allowedGroups": patterns, "allowedUsernames": patterns}}));
        for _ in 0..40 {
            let name = pick(&mut random, &[&WORDS, &WORDS, &TEMPLATES]);
            if !sim
                .admit(fragment("a/x", &json!([{"rolearn": arn("r"), "username": name, "groups": [name]}]).to_string()))
                .allowed()
            {
                refused += 1;
                continue;
            }
            admitted += usize::from(name.contains("{{"));
            for expanded in SESSIONS.map(|session| expand(&name, session)) {
                let listed = patterns.as_ref().is_none_or(|patterns| {
                    patterns.iter().any(|pattern| fits(&pattern.replace("{namespace}", "a"), &expanded))
                });
                assert!(
                    listed && !expanded.starts_with("system:") && !expanded.starts_with("eks:"),
                    "{name} gives {expanded} under {patterns:?}"
                );
            }
        }
    }
    assert!(admitted > 500 && refused > 500, "{admitted} templated names admitted, {refused} refused");
}
