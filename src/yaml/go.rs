//! Where go-yaml v2, the authenticator's reader, differs from libyaml.
//!
//! Go refuses the escape `\/`, a `?` in an unquoted value between brackets, `%YAML 1.2`, a
//! `!!timestamp` that is no date, and a text that is nearly all aliases. It reads the escape `\'`, a value
//! such as `[team:]`, and a tag that holds a comma or a bracket. Those three are respelt so that libyaml
//! reads the same, and every line keeps its number.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::error::{Error, Problem};
use super::events::{Event, Layout, Mark, Parser, Properties, SyntaxError};
use super::node::Style;
use super::read::{MAX_DEPTH, parsable};

/// Each respelling takes another pass, so a long text gets fewer. What is left counts as a syntax error.
const MOST_BYTES_PASSED_OVER: usize = 8 << 20;

/// A text whose first document libyaml reads as Go reads that of `text`, or why Go refuses it.
/// What both refuse is left for the reader to report.
pub fn respell_for_go(text: &str) -> Result<Cow<'_, str>, Error> {
    let may_differ =
        text.contains(['\\', '?', '%', '!', '*']) || [":,", ":]", ":}"].iter().any(|pair| text.contains(pair));
    if !may_differ {
        return Ok(Cow::Borrowed(text));
    }
    let mut text = Cow::Borrowed(parsable(text)?);
    for _ in 0..=MOST_BYTES_PASSED_OVER / text.len() {
        let Some(Respelling { range, spelling }) = Scan::new(&text).first_difference()? else { break };
        text.to_mut().replace_range(range, &spelling);
    }
    Ok(text)
}

struct Respelling {
    range: Range<usize>,
    spelling: String,
}

/// A list or map that has begun and not ended.
struct Open {
    layout: Layout,
    anchor: Option<String>,
    nodes_before: usize,
}

/// One pass over the first document.
struct Scan<'a> {
    text: &'a str,
    open: Vec<Open>,
    /// How many nodes each anchor stands for.
    anchors: HashMap<String, usize>,
    /// How many nodes Go has decoded so far, and how many of them through an alias.
    nodes: usize,
    aliased_nodes: usize,
}

impl<'a> Scan<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, open: Vec::new(), anchors: HashMap::new(), nodes: 1, aliased_nodes: 0 }
    }

    fn first_difference(mut self) -> Result<Option<Respelling>, Error> {
        let mut parser = Parser::new(self.text);
        while self.open.len() <= MAX_DEPTH {
            let (event, start, end) = match parser.next() {
                Ok(next) => next,
                Err(error) => return Ok(self.mend(&error)),
            };
            let source = self.text.get(start.offset..end.offset).unwrap_or_default();
            match event {
                Event::StreamStart => {}
                Event::DocumentStart => check_version(source, start)?,
                Event::DocumentEnd | Event::StreamEnd => break,
                Event::Alias(name) => self.alias(&name, start)?,
                Event::ListStart(layout, properties) | Event::MapStart(layout, properties) => {
                    self.open.push(Open { layout, anchor: properties.anchor, nodes_before: self.nodes });
                    self.nodes += 1;
                }
                Event::End => {
                    if let Some(Open { anchor: Some(anchor), nodes_before, .. }) = self.open.pop() {
                        self.anchors.insert(anchor, self.nodes - nodes_before);
                    }
                }
                Event::Scalar(value, style, properties) => {
                    let ends_in_tag = source.split_whitespace().next_back().is_some_and(|word| word.starts_with('!'));
                    if value.is_empty() && ends_in_tag && self.text[end.offset..].starts_with(',') {
                        return Ok(self.escape_in_tag(end.offset));
                    }
                    self.check_scalar(source, &value, style, &properties).map_err(|why| go_refuses(start, why))?;
                    self.anchors.extend(properties.anchor.map(|anchor| (anchor, 1)));
                    self.nodes += 1;
                }
            }
        }
        Ok(None)
    }

    fn check_scalar(&self, source: &str, value: &str, style: Style, properties: &Properties) -> Result<(), &str> {
        if style == Style::Quoted && source.ends_with('"') && has_escaped_slash(source) {
            return Err("it has no escape \\/, although JSON does; write a plain /");
        }
        let is_in_flow = self.open.last().is_some_and(|open| open.layout == Layout::Flow);
        if style == Style::Plain && is_in_flow && value.contains('?') {
            return Err("a ? ends an unquoted value between brackets; quote the value");
        }
        if properties.tag.as_deref() == Some("tag:yaml.org,2002:timestamp") && !is_timestamp(value) {
            return Err("the value does not fit its !! tag; remove the tag");
        }
        Ok(())
    }

    fn alias(&mut self, name: &str, at: Mark) -> Result<(), Error> {
        let nodes = self.anchors.get(name).copied().unwrap_or_default();
        self.nodes = self.nodes.saturating_add(nodes).saturating_add(1);
        self.aliased_nodes = self.aliased_nodes.saturating_add(nodes);
        // The share that Go allows falls from 99% at 400,000 nodes to 10% at 4,000,000.
        let fallen = (self.nodes.saturating_sub(400_000) as f64 / 3_600_000.).min(1.);
        let share = self.aliased_nodes as f64 / self.nodes as f64;
        if self.nodes > 1000 && share > 0.99 - 0.89 * fallen {
            let message = "the authenticator's YAML reader refuses so many aliases; write the values out";
            return Err(Error::new(Problem::Limit, at.line, message));
        }
        Ok(())
    }

    /// The respelling for something that only libyaml refuses.
    fn mend(&self, error: &SyntaxError) -> Option<Respelling> {
        let offset = error.mark.offset;
        let before = self.text.get(error.opened?.offset..offset)?;
        let rest = &self.text[offset..];
        if error.problem.contains("unknown escape") && rest.starts_with("\\'") {
            return Some(Respelling { range: offset..offset + 2, spelling: "\\x27".into() });
        }
        if error.problem.contains("unexpected ':'") && !before.contains('?') {
            let spelling = format!("'{}:'", before.replace('\'', "''"));
            return Some(Respelling { range: offset - before.len()..offset + 1, spelling });
        }
        if error.problem.contains("expected whitespace") && before.starts_with('!') {
            return self.escape_in_tag(offset);
        }
        None
    }

    fn escape_in_tag(&self, offset: usize) -> Option<Respelling> {
        let byte = self.text.as_bytes().get(offset).filter(|byte| b",[]".contains(byte))?;
        Some(Respelling { range: offset..offset + 1, spelling: format!("%{byte:02X}") })
    }
}

fn go_refuses(at: Mark, why: &str) -> Error {
    Error::new(Problem::Syntax, at.line, format!("the authenticator's YAML reader refuses this: {why}"))
}

/// `source` is what stands before the document.
fn check_version(source: &str, at: Mark) -> Result<(), Error> {
    let version = source.lines().find_map(|line| line.strip_prefix("%YAML")?.split_whitespace().next());
    if version.is_some_and(|version| version.ends_with('2')) {
        return Err(go_refuses(at, "it reads only YAML 1.1; remove the %YAML line"));
    }
    Ok(())
}

fn has_escaped_slash(source: &str) -> bool {
    let mut characters = source.chars();
    while let Some(c) = characters.next() {
        if c == '\\' && characters.next() == Some('/') {
            return true;
        }
    }
    false
}

fn is_timestamp(text: &str) -> bool {
    static FORMS: LazyLock<Regex> = LazyLock::new(|| {
        let clock = "([01]?[0-9]|2[0-3]):[0-5]?[0-9]:[0-5]?[0-9]([.,][0-9]+)?";
        let zone = "(Z|[+-][0-2][0-9]:[0-5][0-9])";
        Regex::new(&format!("^([0-9]{{4}})-([0-9]{{1,2}})-([0-9]{{1,2}})([Tt]{clock}{zone}| +{clock})?$"))
            .expect("the pattern is valid")
    });
    let date = || {
        let parts = FORMS.captures(text)?;
        let month = time::Month::try_from(parts[2].parse::<u8>().ok()?).ok()?;
        time::Date::from_calendar_date(parts[1].parse().ok()?, month, parts[3].parse().ok()?).ok()
    };
    date().is_some()
}
