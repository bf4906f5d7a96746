//! Tells whether a pattern can match any principal at all.

use std::sync::LazyLock;

use super::arn::PARTITIONS;
use super::pattern::NAMESPACE;

/// Every form that an identity can have. `#` stands for a digit and `?` for a character of a name, and the last `?`
/// may be repeated. In a user's path `!` stands for any visible character, in the same way.
///
/// Each comes with a word that a pattern must hold to be meant for it. A user's path can hold any text, so nearly
/// every slip after a `*` would otherwise pass for one.
static FORMS: LazyLock<Vec<(Form, &str)>> = LazyLock::new(|| {
    const ACCOUNT: &str = "############";
    let mut forms = vec![(Form::new(ACCOUNT), "")];
    for partition in PARTITIONS {
        for (service, resource, word) in [
            ("iam", "role/?", ""),
            ("iam", "user/?", ""),
            ("iam", "user/!", "user/"),
            ("iam", "root", ""),
            ("sts", "federated-user/?", "federated"),
        ] {
            forms.push((Form::new(&format!("arn:{partition}:{service}::{ACCOUNT}:{resource}")), word));
        }
    }
    forms
});

/// `pattern` is in lower case, and has no role path.
pub fn can_match_a_principal(pattern: &str) -> bool {
    pattern.is_ascii() && FORMS.iter().any(|(form, _)| form.can_be_matched_by(pattern))
}

/// Whether it can match nothing but a rare kind of principal that it does not speak of.
pub fn matches_only_by_chance(pattern: &str) -> bool {
    !FORMS.iter().any(|(form, word)| pattern.contains(word) && form.can_be_matched_by(pattern))
}

/// A set of positions in a form. Bit n says that the pattern so far can match the form's first n characters.
type Positions = u64;

struct Form {
    /// For each ASCII character, the positions that it can lead to.
    leads_to: [Positions; 128],
    end: Positions,
    repeats_at_end: bool,
}

impl Form {
    fn new(text: &str) -> Self {
        let mut leads_to = [0; 128];
        for (position, wanted) in text.bytes().enumerate() {
            for character in 0..128u8 {
                let fits = match wanted {
                    b'#' => character.is_ascii_digit(),
                    b'?' => character.is_ascii_alphanumeric() || b"_+=,.@-".contains(&character),
                    b'!' => character.is_ascii_graphic(),
                    _ => character == wanted,
                };
                leads_to[usize::from(character)] |= Positions::from(fits) << (position + 1);
            }
        }
        Self { leads_to, end: 1 << text.len(), repeats_at_end: text.ends_with(['?', '!']) }
    }

    fn can_be_matched_by(&self, pattern: &str) -> bool {
        let mut positions = 1;
        let mut rest = pattern;
        while let Some(&character) = rest.as_bytes().first() {
            if let Some(after) = rest.strip_prefix(NAMESPACE) {
                positions = self.after_a_namespace(positions);
                rest = after;
                continue;
            }
            positions = match character {
                b'*' => self.after_any_text(positions),
                _ => self.step(positions, self.leads_to[usize::from(character)]),
            };
            if positions == 0 {
                return false;
            }
            rest = &rest[1..];
        }
        positions & self.end != 0
    }

    fn step(&self, from: Positions, leads_to: Positions) -> Positions {
        let staying = if self.repeats_at_end { from & self.end } else { 0 };
        (from << 1 | staying) & leads_to
    }

    /// Every position from the earliest on.
    fn after_any_text(&self, from: Positions) -> Positions {
        if from == 0 {
            return 0;
        }
        (self.end << 1) - (1 << from.trailing_zeros())
    }

    fn after_a_namespace(&self, from: Positions) -> Positions {
        let characters = b"abcdefghijklmnopqrstuvwxyz0123456789-";
        let leads_to = characters.iter().fold(0, |all, character| all | self.leads_to[usize::from(*character)]);
        let mut reached = self.step(from, leads_to);
        loop {
            let further = reached | self.step(reached, leads_to);
            if further == reached {
                return reached;
            }
            reached = further;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_was_made_from_a_principal_can_match_one() {
        let mut random = fastrand::Rng::with_seed(1);
        for identity in [
            "111122223333",
            "arn:aws:iam::111122223333:role/team-a.dev",
            "arn:aws-us-gov:iam::111122223333:user/a(b)/team-a",
            "arn:aws-cn:iam::111122223333:root",
            "arn:aws-us-gov:sts::111122223333:federated-user/kim@example.com",
        ] {
            for _ in 0..200 {
                let mut pattern = identity.to_owned();
                for _ in 0..random.usize(..4) {
                    let start = random.usize(..=pattern.len());
                    pattern.replace_range(start..random.usize(start..=pattern.len()), "*");
                }
                assert!(can_match_a_principal(&pattern.replace("team-a", NAMESPACE)), "{pattern}");
            }
        }
    }

    #[test]
    fn a_slip_in_any_part_is_found() {
        for pattern in [
            "role/dev*",
            "{namespace}.*",
            "arn:aws:iam:*:role/dev ",
            "arn:aws:iam:111122223333:role/*",
            "arn:aws:iam::11112222333:role/*",
            "arn:aws:iam:eu-west-1:111122223333:role/*",
            "arn:amazon:iam::111122223333:*",
            "arn:aws:iam::111122223333:roles/*",
            "arn:aws:iam::111122223333:role/a/*",
            "arn:aws:iam::111122223333:role/é*",
        ] {
            assert!(!can_match_a_principal(pattern), "{pattern}");
        }
    }
}
