//! Bounds what a schema can cost. A few `$ref`s that each name the next one twice take
//! exponential time to check, and a check cannot be interrupted.

use serde_json::Value;

use crate::finding::quote;

const TRUSTED_LIMIT: usize = 50_000;
const TENANT_LIMIT: usize = 2_000;
const DEEPEST: usize = 200;

/// The number of subschemas once every `$ref` is written out.
pub fn weigh(schema: &Value, trusted: bool) -> Result<usize, String> {
    let mut scale = Scale { root: schema, trusted, weight: 0, open: Vec::new() };
    scale.walk(schema, 0)?;
    Ok(scale.weight.max(1))
}

/// The number of values in a document.
pub fn count(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(fields) => fields.values().map(count).sum(),
        _ => 0,
    }
}

struct Scale<'a> {
    root: &'a Value,
    trusted: bool,
    weight: usize,
    /// The references being followed.
    open: Vec<&'a str>,
}

impl<'a> Scale<'a> {
    fn walk(&mut self, value: &'a Value, depth: usize) -> Result<(), String> {
        let limit = if self.trusted { TRUSTED_LIMIT } else { TENANT_LIMIT };
        self.weight += usize::from(value.is_object() || value.is_array() || value.is_boolean());
        if self.weight > limit || depth > DEEPEST {
            return Err(format!(
                "with its references written out it is too large (over {limit} parts or {DEEPEST} levels); simplify it"
            ));
        }
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.walk(item, depth + 1)),
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| match (key.as_str(), field) {
                ("$ref", Value::String(reference)) => self.follow(reference, depth),
                ("$dynamicRef" | "$recursiveRef", Value::String(_)) => self.unmeasured(key),
                ("$id" | "id", Value::String(_)) if !std::ptr::eq(value, self.root) => self.unmeasured("a nested $id"),
                _ => self.walk(field, depth + 1),
            }),
            _ => Ok(()),
        }
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Result<(), String> {
        let pointer = reference.strip_prefix('#').filter(|pointer| !pointer.contains('%'));
        let Some(target) = pointer.and_then(|pointer| self.root.pointer(pointer)) else {
            let message = format!(
                "$ref {} points to nothing in this schema; nothing is fetched, so use #/$defs/NAME",
                quote(reference)
            );
            return if self.trusted && !reference.contains(':') { Ok(()) } else { Err(message) };
        };
        if self.open.contains(&reference) {
            return self.unmeasured("a recursive $ref");
        }
        self.open.push(reference);
        self.walk(target, depth + 1)?;
        self.open.pop();
        Ok(())
    }

    fn unmeasured(&self, what: &str) -> Result<(), String> {
        if self.trusted {
            Ok(())
        } else {
            Err(format!("{what} is allowed only in an admin namespace, because its cost has no bound"))
        }
    }
}
