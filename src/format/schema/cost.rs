//! Bounds what a schema can cost, before it is compiled. A few `$ref`s that each name the next one
//! twice take exponential time to check, a short pattern can compile to a megabyte, and a check cannot
//! be interrupted.

use std::collections::HashMap;

use regex_automata::dfa::onepass;
use regex_automata::nfa::thompson;
use serde_json::{Map, Value};

use super::patterns::BY_NAME;
use crate::finding::quote;

const TRUSTED_LIMIT: usize = 50_000;
const TENANT_LIMIT: usize = 2_000;
const DEEPEST: usize = 200;
const BYTES_PER_PART: usize = 512;
/// What a pattern's search caches can grow to.
const BYTES_PER_PATTERN: usize = 128 << 10;
/// The regex crate keeps about this many times the memory of the automaton that we measure.
pub const COPIES_OF_AUTOMATON: usize = 5;
/// A pattern with no more states than this is quick on any text that an object can hold.
const FEW_STATES: usize = 64;
/// About the memory that one of the validator's errors takes.
const BYTES_PER_ERROR: usize = 512;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// The number of subschemas once every `$ref` is written out.
    pub parts: usize,
    /// About how much memory the compiled schema holds.
    pub bytes: usize,
    /// How many steps its patterns may take for each byte of text, and how many of those come from large patterns.
    pub steps: usize,
    pub slow_steps: usize,
    /// The most errors that one value can have. An error that copies a large part of the schema counts for more.
    pub errors_per_value: usize,
    /// Whether it has `anyOf` or `oneOf`. The error for those holds every error of every branch.
    pub has_alternatives: bool,
}

/// How often each pattern is used. It is compiled only once.
pub type PatternUses<'a> = HashMap<&'a str, usize>;

/// The cost of all but its patterns, which takes little time to find.
pub fn outline(schema: &Value, trusted: bool) -> Result<(Cost, PatternUses<'_>), String> {
    let mut scale =
        Scale { root: schema, trusted, weight: 0, open: Vec::new(), patterns: HashMap::new(), has_alternatives: false };
    let errors_per_value = scale.walk(schema, 0)?;
    let cost = Cost {
        parts: scale.weight.max(1),
        bytes: scale.weight * BYTES_PER_PART,
        errors_per_value,
        has_alternatives: scale.has_alternatives,
        ..Cost::default()
    };
    Ok((cost, scale.patterns))
}

pub fn too_large() -> String {
    "the MergeTarget's schemas would take too much memory once their patterns are compiled; use fewer patterns, and maxLength in place of counts such as {1,500}".to_owned()
}

/// `room` is how many bytes the compiled schema may hold.
pub fn weigh(schema: &Value, trusted: bool, room: usize) -> Result<Cost, String> {
    let (mut cost, patterns) = outline(schema, trusted)?;
    for (pattern, uses) in patterns {
        let left = room.checked_sub(cost.bytes + BYTES_PER_PATTERN).ok_or_else(too_large)?;
        let (bytes, steps) = weigh_pattern(pattern, left / COPIES_OF_AUTOMATON).ok_or_else(too_large)?;
        cost.bytes += BYTES_PER_PATTERN + bytes * COPIES_OF_AUTOMATON;
        cost.steps += steps * uses;
        if steps > FEW_STATES {
            cost.slow_steps += steps * uses;
        }
    }
    if cost.bytes > room { Err(too_large()) } else { Ok(cost) }
}

/// The size of a pattern's automaton, and how many of its states a search can be in at once. `None` if
/// it is larger than `room`. A pattern that is not valid weighs nothing, and the compiler will say why.
fn weigh_pattern(pattern: &str, room: usize) -> Option<(usize, usize)> {
    let automaton =
        match thompson::Compiler::new().configure(thompson::Config::new().nfa_size_limit(Some(room))).build(pattern) {
            Ok(automaton) => automaton,
            Err(error) => return error.size_limit().is_none().then_some((0, 0)),
        };
    let is_one_pass = automaton.is_always_start_anchored()
        && onepass::Builder::new()
            .configure(onepass::Config::new().size_limit(Some(room)))
            .build_from_nfa(automaton.clone())
            .is_ok();
    Some((automaton.memory_usage(), if is_one_pass { 1 } else { automaton.states().len() }))
}

/// The number of values in a document.
pub fn count(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(fields) => fields.values().map(count).sum(),
        _ => 0,
    }
}

/// The length of all that a pattern could be matched with.
pub fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields.iter().map(|(name, value)| name.len() + text_bytes(value)).sum(),
        _ => 0,
    }
}

/// How many errors take as much memory as those that one keyword can give for `value`, or as a copy of it.
pub fn in_errors(value: &Value) -> usize {
    count(value) + text_bytes(value) / BYTES_PER_ERROR
}

struct Scale<'a> {
    root: &'a Value,
    trusted: bool,
    weight: usize,
    /// The references being followed.
    open: Vec<&'a str>,
    patterns: PatternUses<'a>,
    has_alternatives: bool,
}

impl<'a> Scale<'a> {
    /// Gives the most errors that one value can have under this part of the schema.
    fn walk(&mut self, value: &'a Value, depth: usize) -> Result<usize, String> {
        let limit = if self.trusted { TRUSTED_LIMIT } else { TENANT_LIMIT };
        self.weight += usize::from(value.is_object() || value.is_array() || value.is_boolean());
        if self.weight > limit || depth > DEEPEST {
            return Err(format!(
                "with its references written out it is too large (over {limit} parts or {DEEPEST} levels); simplify it"
            ));
        }
        match value {
            Value::Array(items) => items.iter().map(|item| self.walk(item, depth + 1)).sum(),
            Value::Object(fields) => fields.iter().map(|(key, field)| self.walk_field(value, key, field, depth)).sum(),
            _ => Ok(in_errors(value)),
        }
    }

    fn walk_field(&mut self, parent: &Value, key: &str, field: &'a Value, depth: usize) -> Result<usize, String> {
        self.has_alternatives |= key == "anyOf" || key == "oneOf";
        match (key, field) {
            ("$ref", Value::String(reference)) => return self.follow(reference, depth),
            ("pattern", Value::String(pattern)) => *self.patterns.entry(pattern).or_default() += 1,
            (_, Value::Object(schemas)) if BY_NAME.contains(&key) => return self.walk_by_name(key, schemas, depth + 1),
            ("$dynamicRef" | "$recursiveRef", Value::String(_)) => self.unmeasured(key)?,
            ("$id" | "id", Value::String(_)) if parent != self.root => self.unmeasured("a nested $id")?,
            _ => {}
        }
        let errors = self.walk(field, depth + 1)?;
        Ok(match key {
            "const" | "enum" => 1,
            // Its error holds a copy of it.
            "not" => errors.max(in_errors(field)),
            _ => errors.max(1),
        })
    }

    /// The names in these maps are the author's own, and must not be taken for keywords.
    fn walk_by_name(&mut self, keyword: &str, schemas: &'a Map<String, Value>, depth: usize) -> Result<usize, String> {
        self.weight += 1;
        let mut errors = Vec::new();
        for (name, schema) in schemas {
            if keyword == "patternProperties" {
                *self.patterns.entry(name).or_default() += 1;
            }
            errors.push(self.walk(schema, depth + 1)?);
        }
        Ok(match keyword {
            // These count where a reference leads to them.
            "$defs" | "definitions" => 0,
            // No value is held to more than one of them.
            "properties" => errors.into_iter().max().unwrap_or_default(),
            _ => errors.into_iter().sum(),
        })
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Result<usize, String> {
        let (address, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let is_own = self.is_own_address(address);
        let target = if is_own && !pointer.contains('%') { self.root.pointer(pointer) } else { None };
        let Some(target) = target else {
            let message = format!(
                "$ref {} points to nothing in this schema; nothing is fetched, so use #/$defs/NAME",
                quote(reference)
            );
            return if self.trusted && (is_own || !reference.contains(':')) { Ok(1) } else { Err(message) };
        };
        if self.open.contains(&reference) {
            return self.unmeasured("a recursive $ref").map(|()| 1);
        }
        self.open.push(reference);
        let errors = self.walk(target, depth + 1)?;
        self.open.pop();
        Ok(errors)
    }

    /// Whether the part of a reference before its `#` names this schema.
    fn is_own_address(&self, address: &str) -> bool {
        let id = self.root["$id"].as_str().or(self.root["id"].as_str()).unwrap_or_default().trim_end_matches('#');
        address.is_empty() || address == id || id.rsplit_once('/').is_some_and(|(_, file)| file == address)
    }

    fn unmeasured(&self, what: &str) -> Result<(), String> {
        if self.trusted {
            Ok(())
        } else {
            Err(format!("{what} is allowed only in an admin namespace, because its cost has no bound"))
        }
    }
}
