//! Gives the patterns in a schema the meaning that they have in Go.

use std::collections::HashMap;

use serde_json::Value;

use crate::text::go_regex;

/// Keywords whose values are data, in which nothing is a keyword.
const DATA: [&str; 4] = ["const", "enum", "default", "examples"];
/// Keywords whose values are maps from names to schemas.
pub const BY_NAME: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"];

/// Each pattern that was rewritten, by what it became, so that a message can quote what its author wrote.
#[derive(Default)]
pub struct Originals(HashMap<String, String>);

impl Originals {
    pub fn of<'a>(&'a self, translated: &'a str) -> &'a str {
        self.0.get(translated).map_or(translated, String::as_str)
    }

    /// Rewrites every pattern in `schema` for the regex crate.
    pub fn translate(&mut self, schema: &mut Value) {
        rewrite_patterns(schema, &mut |pattern| {
            let translated = go_regex::translate(pattern);
            if translated != pattern {
                self.0.insert(translated.clone(), pattern.to_owned());
            }
            translated
        });
    }
}

/// A copy in which each pattern is a different number, and so valid in any syntax.
pub fn with_plain_patterns(schema: &Value) -> Value {
    let mut copy = schema.clone();
    let mut count = 0;
    rewrite_patterns(&mut copy, &mut |_| {
        count += 1;
        count.to_string()
    });
    copy
}

fn rewrite_patterns(schema: &mut Value, rewrite: &mut impl FnMut(&str) -> String) {
    if let Value::Array(schemas) = schema {
        schemas.iter_mut().for_each(|schema| rewrite_patterns(schema, rewrite));
    }
    let Value::Object(keywords) = schema else { return };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("pattern", Value::String(pattern)) => *pattern = rewrite(pattern),
            (keyword, _) if DATA.contains(&keyword) => {}
            (keyword, Value::Object(schemas)) if BY_NAME.contains(&keyword) => {
                schemas.values_mut().for_each(|schema| rewrite_patterns(schema, rewrite));
                if keyword == "patternProperties" {
                    let named = std::mem::take(schemas).into_iter();
                    *schemas = named.map(|(pattern, schema)| (rewrite(&pattern), schema)).collect();
                }
            }
            (_, value) => rewrite_patterns(value, rewrite),
        }
    }
}
