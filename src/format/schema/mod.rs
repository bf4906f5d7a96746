//! A key's `jsonSchema`. It describes the merged value, so each violation is either *local*, and
//! charged to the fragment that holds it, or belongs to the *whole* value. `tenant` has its `tenantSchema`.

mod cost;
mod patterns;
mod quick;
mod tenant;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternOptions, PatternSyntax, Registry, ValidationError, ValidationOptions, Validator};
use serde_json::Value;

use crate::finding::{Code, Finding, LISTED, cut, quote};
use crate::yaml::{self, Node};
use cost::Cost;
use patterns::{Originals, with_plain_patterns};
pub use tenant::{TenantSchema, Violation};

/// Past this many pairs of a subschema and a value, only the first violation is looked for.
const LISTING_BUDGET: usize = 2_000_000;
/// The same past this many possible errors, because the validator holds them all at once.
const MOST_ERRORS: usize = 100_000;
const MOST_LISTED: usize = LISTED * 5;
const LONGEST_DESCRIPTION: usize = 300;
const LARGEST_REGEX: usize = 1 << 20;
const BYTES_PER_COPIED_NODE: usize = 128;
const LARGEST_SEARCH_CACHE: usize = 64 << 10;
/// About a second of matching, at worst.
const MOST_PATTERN_STEPS: usize = 200_000_000;
/// Root keywords that no merge of valid items can break.
const ITEMWISE: [&str; 11] = [
    "$schema",
    "$id",
    "id",
    "$comment",
    "$defs",
    "definitions",
    "title",
    "description",
    "default",
    "examples",
    "items",
];

const DEFAULT_DRAFT: &str = "http://json-schema.org/draft-07/schema#";
const OWN_URI: &str = "json-schema:///merge-target";

/// What a MergeTarget's schemas are compiled under.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A schema that is not trusted is held to a tight bound on its parts.
    pub trusted: bool,
    /// Whether values must stay out of messages.
    pub secret: bool,
    /// How many bytes the schema may hold.
    pub room: usize,
}

pub struct Schema {
    /// What messages call it.
    field: &'static str,
    validator: Validator,
    cost: Cost,
    patterns: Originals,
    /// The schema as it was written, if it has alternatives. The error for those says nothing without a description.
    source: Option<Value>,
    /// Whether merging valid fragments can still break it.
    pub constrains_whole: bool,
    /// Whether values must stay out of messages.
    secret: bool,
}

impl Schema {
    /// `None` for an empty text.
    pub fn compile(text: &str, limits: Limits) -> Result<Option<Self>, Finding> {
        let Some((node, schema)) = read(text)? else { return Ok(None) };
        let mut compiled = Self::new("jsonSchema", schema.clone(), &node, limits)?;
        if compiled.cost.has_alternatives {
            compiled.cost.bytes += node.nodes() * BYTES_PER_COPIED_NODE + text.len();
            compiled.source = Some(schema);
        }
        Ok(Some(compiled))
    }

    /// `node` is the text from which `schema` was read.
    fn new(field: &'static str, mut schema: Value, node: &Node, limits: Limits) -> Result<Self, Finding> {
        let Limits { trusted, secret, room } = limits;
        let mut patterns = Originals::default();
        patterns.translate(&mut schema);
        // The validator copies constants and enums, which have no parts of their own.
        let copies = node.nodes() * BYTES_PER_COPIED_NODE;
        let mut cost = cost::weigh(&schema, trusted, room.saturating_sub(copies)).map_err(invalid)?;
        cost.bytes += copies;
        let constrains_whole = constrains_whole(&schema);
        let validator = build(schema).map_err(|error| {
            let path = error.instance_path().as_str();
            invalid(format!("{} at {}", cut(&error.to_string(), 400), quote(path))).line(line_at(node, path))
        })?;
        Ok(Self { field, validator, cost, patterns, source: None, constrains_whole, secret })
    }

    /// Whether checking a small fragment is sure to be quick.
    pub fn is_light(&self) -> bool {
        !self.constrains_whole && self.cost.parts <= 200 && self.cost.steps <= 200
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.cost.bytes
    }

    /// The refusal for a text of this length, if its patterns could take too long on that.
    pub fn too_slow_for(&self, bytes: usize) -> Option<Finding> {
        if self.cost.slow_steps.saturating_mul(bytes) <= MOST_PATTERN_STEPS {
            return None;
        }
        let message = format!(
            "matching this much text with the patterns in the MergeTarget's {} could take too long; shorten it, or simplify the patterns",
            self.field
        );
        Some(Finding::error(Code::Schema, message))
    }

    /// The violations in one fragment that no other fragment could mend.
    pub fn check_part(&self, node: &Node) -> Vec<Finding> {
        self.check(node, |error, value, _| is_local(error, value))
    }

    /// The same for items of a list, each by itself. It stops once it has found enough to list.
    pub fn check_items(&self, items: impl Iterator<Item = Node>) -> Vec<Finding> {
        let items: Vec<_> = items.collect();
        let bytes = items.iter().filter_map(Node::spelling).map(str::len).sum();
        if let Some(refusal) = self.too_slow_for(bytes) {
            return vec![refusal];
        }
        items.into_iter().flat_map(|item| self.check_part(&Node::list([item]))).take(MOST_LISTED).collect()
    }

    /// The violations of a merged value that no single fragment is to blame for.
    pub fn check_whole(&self, text: &str) -> Vec<Finding> {
        self.check_text_with(text, |error, value, complete| !complete || !is_local(error, value))
    }

    /// Every violation in a text that stands for the whole value.
    pub fn check_text(&self, text: &str) -> Vec<Finding> {
        let findings = self.check_text_with(text, |_, _, _| true);
        if self.secret { findings.into_iter().map(Finding::without_keys).collect() } else { findings }
    }

    fn check_text_with(&self, text: &str, keep: impl Fn(&ValidationError<'_>, &Value, bool) -> bool) -> Vec<Finding> {
        match yaml::read_one(text) {
            Ok(Some(node)) => self.check(&node, keep),
            Ok(None) => Vec::new(),
            Err(error) => vec![error.into()],
        }
    }

    /// `keep` is told whether the search lists every violation or stopped at the first.
    fn check(&self, node: &Node, keep: impl Fn(&ValidationError<'_>, &Value, bool) -> bool) -> Vec<Finding> {
        self.try_check(node, keep).unwrap_or_else(|refusal| vec![refusal])
    }

    fn try_check(
        &self,
        node: &Node,
        keep: impl Fn(&ValidationError<'_>, &Value, bool) -> bool,
    ) -> Result<Vec<Finding>, Finding> {
        let value = self.value_of(node)?;
        let Errors { found, is_complete } = self.errors(&value)?;
        let finding = |error: &ValidationError<'_>| {
            // Any other value may be another team's.
            let is_own = is_complete && is_local(error, &value);
            let description = self.source.as_ref().and_then(|source| description(source, error));
            described(self.finding(error, node, is_own), description)
        };
        Ok(found.iter().filter(|error| keep(error, &value, is_complete)).take(MOST_LISTED).map(finding).collect())
    }

    /// Fails if `node` cannot be checked, or not in good time.
    fn value_of(&self, node: &Node) -> Result<Value, Finding> {
        let value = node.to_json()?;
        self.too_slow_for(cost::text_bytes(&value)).map_or(Ok(value), Err)
    }

    /// Fails if `value` breaks the schema, and even one error could take too much memory.
    fn errors<'a>(&'a self, value: &'a Value) -> Result<Errors<'a>, Finding> {
        if self.validator.is_valid(value) {
            return Ok(Errors { found: Vec::new(), is_complete: true });
        }
        let fits_in_memory = self.cost.errors_per_value.saturating_mul(cost::in_errors(value)) <= MOST_ERRORS;
        if fits_in_memory && self.cost.parts.saturating_mul(cost::count(value)) <= LISTING_BUDGET {
            return Ok(Errors { found: self.validator.iter_errors(value).collect(), is_complete: true });
        }
        if fits_in_memory || !self.cost.has_alternatives {
            return Ok(Errors {
                found: self.validator.validate(value).err().into_iter().collect(),
                is_complete: false,
            });
        }
        let message = format!(
            "breaks the MergeTarget's {}, and is too large for the place to be found; check a part of it at a time",
            self.field
        );
        Err(Finding::error(Code::Schema, message))
    }

    fn finding(&self, error: &ValidationError<'_>, node: &Node, may_echo: bool) -> Finding {
        let path = error.instance_path().as_str();
        // Only a scalar is echoed, since anything else is long.
        let masked = self.secret || !may_echo || error.instance().is_array() || error.instance().is_object();
        // The merged text of a Secret can hold keys that are as secret as its values.
        let hides_keys = self.secret && !may_echo;
        let what = match error.kind() {
            ValidationErrorKind::Required { .. } => error.masked().to_string(),
            _ if hides_keys => "a value does not fit".to_owned(),
            ValidationErrorKind::Pattern { pattern } | ValidationErrorKind::Custom { message: pattern, .. } => {
                let value = if masked { "value".to_owned() } else { error.instance().to_string() };
                format!("{value} does not match \"{}\"", self.patterns.of(pattern))
            }
            _ if masked => error.masked().to_string(),
            _ => error.to_string(),
        };
        let what = cut(&what, 400);
        // List positions are left out, so that a fault reads the same after an item is added above it.
        let fields: Vec<_> = path.split('/').skip(1).filter(|step| step.parse::<usize>().is_err()).collect();
        let at =
            if fields.is_empty() || hides_keys { String::new() } else { format!(" at {}", quote(&fields.join("."))) };
        let message = format!("breaks the MergeTarget's {}{at}: {what} (rule {})", self.field, error.schema_path());
        Finding::error(Code::Schema, message).line(line_at(node, path))
    }
}

struct Errors<'a> {
    found: Vec<ValidationError<'a>>,
    /// False if the search stopped at the first.
    is_complete: bool,
}

/// The `description` of the rule that is broken. A tenant cannot read the schema, so this has to say what to write.
fn description(schema: &Value, error: &ValidationError<'_>) -> Option<String> {
    let (subschema, _) = error.schema_path().as_str().rsplit_once('/')?;
    let description = schema.pointer(&format!("{subschema}/description"))?.as_str()?;
    Some(cut(description.trim(), LONGEST_DESCRIPTION))
}

fn described(finding: Finding, description: Option<String>) -> Finding {
    let Some(description) = description else { return finding };
    Finding { line: finding.line, ..Finding::error(finding.code, format!("{}; {description}", finding.message)) }
}

fn invalid(why: String) -> Finding {
    Finding::error(Code::InvalidSchema, format!("the schema does not compile: {why}"))
}

/// `None` for an empty text.
fn read(text: &str) -> Result<Option<(Node, Value)>, Finding> {
    let unreadable = |error: yaml::Error| invalid(error.message).line(error.line);
    let Some(node) = yaml::read_one(text).map_err(unreadable)? else { return Ok(None) };
    let mut schema = node.to_json().map_err(unreadable)?;
    if let Some(keywords) = schema.as_object_mut() {
        keywords.entry("$schema").or_insert(DEFAULT_DRAFT.into());
    }
    Ok(Some((node, schema)))
}

fn constrains_whole(schema: &Value) -> bool {
    let is_itemwise = |(key, value): (&String, &Value)| {
        (ITEMWISE.contains(&key.as_str()) && (key != "items" || !value.is_array()))
            || (key == "type" && value == "array")
    };
    schema.as_object().is_none_or(|root| !root.iter().all(is_itemwise))
}

/// The validator refuses a root schema whose patterns are not JavaScript's, and does not look at one that
/// is only referred to. So `schema` is checked without its patterns, and then compiled behind a `$ref`.
fn build(schema: Value) -> Result<Validator, ValidationError<'static>> {
    jsonschema::meta::validate(&with_plain_patterns(&schema)).map_err(ValidationError::to_owned)?;
    behind_reference(schema, options())
}

fn options() -> ValidationOptions<'static> {
    // The linear-time regex engine, as in Go, so that no pattern can backtrack without end.
    let engine = PatternOptions::regex()
        .syntax(PatternSyntax::Engine)
        .size_limit(LARGEST_REGEX)
        .dfa_size_limit(LARGEST_SEARCH_CACHE);
    jsonschema::options().offline().with_pattern_options(engine).with_draft(Draft::Draft7)
}

fn behind_reference(schema: Value, options: ValidationOptions<'_>) -> Result<Validator, ValidationError<'static>> {
    let registry = Registry::new().add(OWN_URI, schema)?.prepare()?;
    options.with_registry(&registry).build(&serde_json::json!({"$ref": OWN_URI}))
}

/// Merging only adds list items and map keys. So a fault inside an item or a scalar, a wrong type
/// and a forbidden key all stay, unless the rule itself depends on a position or on other fields.
fn is_local(error: &ValidationError<'_>, root: &Value) -> bool {
    let rule: Vec<&str> = error.evaluation_path().as_str().split('/').collect();
    let items = rule.iter().position(|step| *step == "items");
    let above_items = &rule[..items.unwrap_or(rule.len())];
    let positional = items.and_then(|at| rule.get(at + 1)).is_some_and(|step| step.parse::<usize>().is_ok());
    if positional || above_items.iter().any(|step| ["prefixItems", "then", "else"].contains(step)) {
        return false;
    }
    let path = error.instance_path().as_str();
    let in_item = path.match_indices('/').any(|(end, _)| root.pointer(&path[..end]).is_some_and(Value::is_array));
    let scalar = !error.instance().is_array() && !error.instance().is_object();
    use ValidationErrorKind::{AdditionalProperties, FalseSchema, PropertyNames, Type};
    in_item
        || scalar
        || matches!(error.kind(), Type { .. } | AdditionalProperties { .. } | PropertyNames { .. } | FalseSchema)
}

/// The line of the node that a JSON pointer names, or of the nearest one above it.
fn line_at(root: &Node, pointer: &str) -> u32 {
    let mut node = root;
    for step in pointer.split('/').skip(1) {
        let step = step.replace("~1", "/").replace("~0", "~");
        let item = node.as_list().and_then(|items| items.get(step.parse::<usize>().ok()?));
        match item.or_else(|| node.get(&step)) {
            Some(inner) => node = inner,
            None => break,
        }
    }
    node.line
}
