//! Compiles a schema for one short use.
//!
//! The validator's own regex engine prepares much in order to match fast, and that is most of the time that a
//! compile takes. Here `pattern` is matched by the plainest engine of the same crate, and a pattern that was
//! compiled before is used again.

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::paths::Location;
use jsonschema::{Keyword, ValidationError};
use parking_lot::Mutex;
use regex_automata::nfa::thompson::pikevm::{Cache, PikeVM};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use serde_json::{Map, Value};

use super::cost::{self, COPIES_OF_AUTOMATON, Cost, PatternUses};
use super::patterns::Originals;
use super::{Limits, Schema, behind_reference, options};
use crate::finding::{cut, quote};

/// What one use of a pattern holds for its searches, for each state of the pattern.
const BYTES_PER_STATE: usize = 64;

/// By pattern.
pub type Matchers = HashMap<String, Arc<PikeVM>>;

/// `schema` is not checked against its draft, so it should differ from a checked one only in its strings.
/// Also gives the matchers that it uses, which include those from `known`.
pub fn compile(
    field: &'static str,
    mut schema: Value,
    limits: Limits,
    known: &Matchers,
) -> Result<(Schema, Matchers), String> {
    let mut patterns = Originals::default();
    patterns.translate(&mut schema);
    let (mut cost, uses) = cost::outline(&schema, limits.trusted)?;
    let matchers = compile_patterns(uses, known, &mut cost, limits.room)?;

    let own = matchers.clone();
    let options = options().with_keyword("pattern", move |_: &Map<String, Value>, pattern: &Value, _: Location| {
        let pattern = pattern.as_str().unwrap_or_default();
        let Some(matcher) = own.get(pattern) else {
            return Err(ValidationError::schema(format!("{} is not a valid pattern", quote(pattern))));
        };
        let cache = Mutex::new(matcher.create_cache());
        Ok(Box::new(Pattern { text: pattern.to_owned(), matcher: matcher.clone(), cache }))
    });
    let validator = behind_reference(schema, options).map_err(|error| cut(&error.to_string(), 400))?;
    Ok((
        Schema { field, validator, cost, patterns, source: None, constrains_whole: true, secret: limits.secret },
        matchers,
    ))
}

/// Leaves out those that are not valid, and adds what the others cost to `cost`.
fn compile_patterns(uses: PatternUses<'_>, known: &Matchers, cost: &mut Cost, room: usize) -> Result<Matchers, String> {
    let mut compiler = thompson::Compiler::new();
    let config = thompson::Config::new().which_captures(WhichCaptures::Implicit);
    compiler.configure(config.nfa_size_limit(Some(room / COPIES_OF_AUTOMATON)));

    let mut matchers = Matchers::new();
    for (pattern, uses) in uses {
        let matcher = match known.get(pattern) {
            Some(matcher) => matcher.clone(),
            None => match compiler.build(pattern).and_then(PikeVM::new_from_nfa) {
                Ok(matcher) => Arc::new(matcher),
                Err(error) if error.size_limit().is_some() => return Err(cost::too_large()),
                Err(_) => continue,
            },
        };
        // This engine may be in every state at once, whatever the pattern.
        let steps = matcher.get_nfa().states().len() * uses;
        cost.steps += steps;
        cost.slow_steps += steps;
        cost.bytes += matcher.get_nfa().memory_usage() * COPIES_OF_AUTOMATON + steps * BYTES_PER_STATE;
        if cost.bytes > room {
            return Err(cost::too_large());
        }
        matchers.insert(pattern.to_owned(), matcher);
    }
    Ok(matchers)
}

struct Pattern {
    text: String,
    matcher: Arc<PikeVM>,
    cache: Mutex<Cache>,
}

impl<'i> Keyword<'i> for Pattern {
    /// The error's message is only the pattern. Whoever reports it decides whether the value may be shown.
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) { Ok(()) } else { Err(ValidationError::custom(&self.text)) }
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        instance.as_str().is_none_or(|text| self.matcher.is_match(&mut self.cache.lock(), text))
    }
}
