//! The templates in usernames and groups, and what they can turn into.

use std::borrow::Cow;

use crate::finding::{nearest, quote};

pub const ACCOUNT_ID: &str = "{{AccountID}}";
pub const SESSION_NAME: &str = "{{SessionName}}";
pub const SESSION_NAME_RAW: &str = "{{SessionNameRaw}}";
pub const ACCESS_KEY_ID: &str = "{{AccessKeyID}}";
pub const PRIVATE_DNS_NAME: &str = "{{EC2PrivateDNSName}}";
const ALL: [&str; 5] = [SESSION_NAME, SESSION_NAME_RAW, ACCOUNT_ID, ACCESS_KEY_ID, PRIVATE_DNS_NAME];

/// Stands in an [`outline`] for text that the caller chooses. No name or pattern may hold it.
pub const HOLE: char = '\0';

/// Refuses every brace that is not part of a known template. The authenticator fills templates
/// one after another, so stray braces and an empty session name could spell a new one.
pub fn check(text: &str) -> Result<(), String> {
    let mut rest = text;
    while let Some(start) = rest.bytes().position(|b| b == b'{' || b == b'}') {
        rest = &rest[start..];
        let Some(known) = ALL.iter().find(|known| rest.starts_with(**known)) else {
            let word: String =
                rest.split('}').next().unwrap_or_default().chars().filter(char::is_ascii_alphanumeric).collect();
            let fix = match nearest(&format!("{{{{{word}}}}}"), ALL) {
                Some(known) => format!("did you mean {known}?"),
                None => format!("the templates are {}", ALL.join(", ")),
            };
            return Err(format!(
                "{} holds a brace that is not part of a template, and would be used as written; {fix}",
                quote(text)
            ));
        };
        rest = &rest[known.len()..];
    }
    Ok(())
}

/// `text` with the account of `arn` filled in, and a [`HOLE`] for every other template.
pub fn outline<'a>(text: &'a str, arn: &str) -> Cow<'a, str> {
    let mut outline = String::new();
    let mut rest = text;
    while let Some(start) = rest.bytes().position(|b| b == b'{') {
        outline.push_str(&rest[..start]);
        let template = ALL.into_iter().find(|template| rest[start..].starts_with(template));
        match template {
            Some(ACCOUNT_ID) => outline.push_str(super::arn::account(arn)),
            Some(_) => outline.push(HOLE),
            None => outline.push('{'),
        }
        rest = &rest[start + template.map_or(1, str::len)..];
    }
    if rest.len() == text.len() { text.into() } else { (outline + rest).into() }
}

/// Whether some filling of the holes begins with `prefix`. A hole is any text without a colon.
pub fn could_begin(outline: &str, prefix: &str) -> bool {
    let prefix = prefix.as_bytes();
    // Bit n: the outline so far can spell exactly the first n bytes of the prefix.
    let mut spelt: u32 = 1;
    for byte in outline.bytes() {
        let mut next = if char::from(byte) == HOLE { spelt } else { 0 };
        for (index, &expected) in prefix.iter().enumerate() {
            let step = if char::from(byte) == HOLE {
                next >> index & 1 == 1 && expected != b':'
            } else {
                spelt >> index & 1 == 1 && expected == byte
            };
            next |= u32::from(step) << (index + 1);
        }
        spelt = next;
        if spelt >> prefix.len() == 1 || spelt == 0 {
            break;
        }
    }
    spelt >> prefix.len() == 1
}

/// What every filling of the holes begins with.
pub fn fixed_start(outline: &str) -> &str {
    outline.split(HOLE).next().unwrap_or_default()
}

/// Whether some filling of the holes gives `name`.
pub fn could_be(outline: &str, name: &str) -> bool {
    overlaps(outline, name, None)
}

/// Whether some filling of the holes matches `pattern`, in which `*` is any text.
pub fn could_match(outline: &str, pattern: &str) -> bool {
    overlaps(outline, pattern, Some(b'*'))
}

fn overlaps(outline: &str, pattern: &str, wildcard: Option<u8>) -> bool {
    let pattern = pattern.as_bytes();
    let is_hole = |byte: u8| char::from(byte) == HOLE;
    let is_wild = |byte: u8| Some(byte) == wildcard;
    // Comparing the fixed ends first spares a long name most of the work.
    let ends = outline.bytes().rev().zip(pattern.iter().copied().rev());
    if ends.take_while(|(ours, theirs)| !is_hole(*ours) && !is_wild(*theirs)).any(|(ours, theirs)| ours != theirs) {
        return false;
    }

    // At n: the outline so far can take the pattern to its nth byte.
    let mut reached = vec![false; pattern.len() + 1];
    let pass_over = |reached: &mut [bool], can_pass: &dyn Fn(u8) -> bool| {
        for (at, byte) in pattern.iter().enumerate() {
            reached[at + 1] |= reached[at] && can_pass(*byte);
        }
    };
    reached[0] = true;
    pass_over(&mut reached, &is_wild);
    for byte in outline.bytes() {
        if is_hole(byte) {
            pass_over(&mut reached, &|expected| expected != b':');
            continue;
        }
        for at in (0..reached.len()).rev() {
            let stays = reached[at] && pattern.get(at).is_some_and(|expected| is_wild(*expected));
            let advances = at > 0 && reached[at - 1] && pattern[at - 1] == byte;
            reached[at] = stays || advances;
        }
        pass_over(&mut reached, &is_wild);
        if !reached.contains(&true) {
            return false;
        }
    }
    reached[pattern.len()]
}
