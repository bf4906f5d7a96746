//! Rewrites a pattern for Go's `regexp`, which cmmc and sops use, so that the regex crate matches the same.
//!
//! The two syntaxes are close. In Go `\w`, `\d`, `\s` and `\b` know only ASCII, `\Q...\E` quotes, a brace
//! that begins no count is a brace, and a class has no operators. Whatever Go would refuse is passed on,
//! for the regex crate to refuse or accept.

pub fn translate(pattern: &str) -> String {
    let mut translator = Translator { rest: pattern, out: String::with_capacity(pattern.len()) };
    while !translator.rest.is_empty() {
        translator.next_piece();
    }
    translator.out
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
}

impl<'a> Translator<'a> {
    fn skip(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }

    fn take_char(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    /// What stands before `end`, which is skipped too. Without an `end`, all that is left.
    fn take_until(&mut self, end: &str) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn copy(&mut self, length: usize) {
        self.out.push_str(&self.rest[..length]);
        self.rest = &self.rest[length..];
    }

    fn literal(&mut self, c: char) {
        self.out.push_str(&regex::escape(c.encode_utf8(&mut [0; 4])));
    }

    fn next_piece(&mut self) {
        if self.skip(r"\Q") {
            let quoted = self.take_until(r"\E");
            self.out.push_str(&regex::escape(quoted));
        } else if self.skip(r"\") {
            self.escape();
        } else if self.skip("[") {
            self.class();
        } else if let Some(length) = group_name_length(self.rest) {
            // Go allows names that the regex crate does not, and nobody asks for the groups.
            self.rest = &self.rest[length..];
            self.out.push('(');
        } else if let Some(length) = count_length(self.rest) {
            self.copy(length);
        } else {
            match self.take_char() {
                Some(brace @ ('{' | '}')) => self.literal(brace),
                other => self.out.extend(other),
            }
        }
    }

    /// What follows a backslash.
    fn escape(&mut self) {
        let Some(c) = self.take_char() else { return self.out.push('\\') };
        match c {
            'd' => self.out.push_str("[0-9]"),
            'D' => self.out.push_str("[^0-9]"),
            'w' => self.out.push_str("[0-9A-Za-z_]"),
            'W' => self.out.push_str("[^0-9A-Za-z_]"),
            's' => self.out.push_str(r"[\t\n\f\r ]"),
            'S' => self.out.push_str(r"[^\t\n\f\r ]"),
            'b' => self.out.push_str(r"(?-u:\b)"),
            'B' => self.out.push_str(r"(?-u:\B)"),
            'p' | 'P' => self.unicode_class(c == 'P'),
            '0'..='7' => self.octal(c),
            'x' | 'u' => self.hexadecimal(c),
            // Go has no such escape, but a schema that was written for JavaScript may.
            'c' if self.rest.starts_with(|c: char| c.is_ascii_alphabetic()) => {
                let letter = self.take_char().unwrap_or_default();
                self.literal(char::from(letter as u8 % 32));
            }
            _ if c.is_alphanumeric() => self.out.extend(['\\', c]),
            _ => self.literal(c),
        }
    }

    fn unicode_class(&mut self, mut is_negated: bool) {
        let name = if self.skip("{") {
            is_negated ^= self.skip("^");
            self.take_until("}").to_owned()
        } else {
            String::from_iter(self.take_char())
        };
        self.out.push_str(&format!(r"\{}{{{name}}}", if is_negated { 'P' } else { 'p' }));
    }

    fn octal(&mut self, first: char) {
        let more = self.rest.bytes().take(2).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        // A lone digit would be a backreference, which both refuse.
        if first != '0' && more == 0 {
            return self.out.extend(['\\', first]);
        }
        let code = u32::from_str_radix(&format!("{first}{}", &self.rest[..more]), 8).unwrap_or_default();
        self.rest = &self.rest[more..];
        self.out.push_str(&format!(r"\x{{{code:X}}}"));
    }

    fn hexadecimal(&mut self, letter: char) {
        self.out.extend(['\\', letter]);
        if self.skip("{") {
            let digits = self.take_until("}");
            return self.out.push_str(&format!("{{{digits}}}"));
        }
        let most = if letter == 'x' { 2 } else { 4 };
        self.copy(self.rest.bytes().take(most).take_while(u8::is_ascii_hexdigit).count());
    }

    /// What follows a `[`.
    fn class(&mut self) {
        self.out.push('[');
        if self.skip("^") {
            self.out.push('^');
        }
        // The first item may be a `]`.
        self.class_item();
        while !self.rest.is_empty() {
            if self.skip("]") {
                return self.out.push(']');
            }
            self.class_item();
        }
    }

    fn class_item(&mut self) {
        if let Some(length) = named_class_length(self.rest) {
            return self.copy(length);
        }
        let is_set =
            self.rest.strip_prefix('\\').is_some_and(|rest| rest.starts_with(['d', 'D', 'w', 'W', 's', 'S', 'p', 'P']));
        self.class_character();
        // A dash makes a range only between two single characters.
        if !is_set && !self.rest.starts_with("-]") && self.skip("-") {
            self.out.push('-');
            self.class_character();
        }
    }

    fn class_character(&mut self) {
        match self.take_char() {
            Some('\\') => self.escape(),
            Some(c) => self.literal(c),
            None => {}
        }
    }
}

/// The length of a `(?P<name>` or `(?<name>` at the start of `text`.
fn group_name_length(text: &str) -> Option<usize> {
    let name = text.strip_prefix("(?P<").or_else(|| text.strip_prefix("(?<"))?;
    let rest = name.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').strip_prefix('>')?;
    Some(text.len() - rest.len())
}

/// The length of a `{2}`, `{2,}` or `{2,5}` at the start of `text`.
fn count_length(text: &str) -> Option<usize> {
    fn after_number(text: &str) -> Option<&str> {
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        let is_number = digits == 1 || (digits > 1 && !text.starts_with('0'));
        is_number.then(|| &text[digits..])
    }
    let mut rest = after_number(text.strip_prefix('{')?)?;
    if let Some(after_comma) = rest.strip_prefix(',') {
        rest = after_number(after_comma).unwrap_or(after_comma);
    }
    Some(text.len() - rest.strip_prefix('}')?.len())
}

/// The length of a `[:alpha:]` or `[:^alpha:]` at the start of `text`.
fn named_class_length(text: &str) -> Option<usize> {
    let name = text.strip_prefix("[:^").or_else(|| text.strip_prefix("[:"))?;
    let rest = name.trim_start_matches(|c: char| c.is_ascii_lowercase()).strip_prefix(":]")?;
    Some(text.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    /// Any row of these is a pattern that Go accepts.
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "a", "é", "1", "-", " ", ".", "^", "$", "|", r"\w", r"\W+", r"\d", r"\D", r"\s", r"\S", r"\b", r"\B", r"\A", r"\z", "(?i)", "(?s)", "(?m)",
        "[[:alpha:]]", "[[:^digit:]]", r"[\w-.]", r"[^\d]", r"[^\W_]", "[a&&b]", "[a~~b]", "[]a]", "[[a]", "[+--]", r"\Q.*\E", r"\Q{\E", "{{", "}}", "a{,2}",
        "a{2}", "a{1,}", "(?P<1n>a)?", r"\pL", r"\p{Greek}", r"\p{^Lu}", r"\x41", r"\101", r"\<", r"\>", r"\_", r"\/", "#",
    ];
    const LETTERS: &[&str] = &[
        "a", "A", "b", "é", "É", "1", "٣", "_", "-", ".", ".*", "{", "{{", "}}", " ", "\u{a0}", "\n", "\u{b}", "&",
        "~", "]", "[", "<", ">", "α", ",", "/",
    ];

    #[test]
    fn a_pattern_matches_what_it_matches_in_go() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut row =
            |pieces: &[&str]| -> String { (0..random.usize(1..4)).map(|_| *random.choice(pieces).unwrap()).collect() };
        let cases: Vec<_> = (0..6000).map(|_| [row(PIECES), row(LETTERS)]).collect();
        let inputs: Vec<_> = cases.iter().map(|case| json!(case)).collect();
        let in_go = xtask::helm::evaluate("mustRegexMatch (first .) (last .)", &inputs).unwrap();
        let differs = |([pattern, text], in_go): &(&[String; 2], &serde_json::Value)| {
            regex::Regex::new(&super::translate(pattern)).map(|ours| ours.is_match(text)).ok() != in_go.as_bool()
        };
        assert_eq!(cases.iter().zip(&in_go).filter(differs).collect::<Vec<_>>(), []);
        assert!(in_go.iter().filter(|matches| **matches == true).count() > 600);
    }
}
