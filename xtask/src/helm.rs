//! Helm is written in Go, so its template functions show what Go's YAML reader and `regexp` do.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::process::{capture, isolated};
use crate::tools::Set;

/// The value of the template `expression` for each of `inputs`, which it knows as `.`.
pub fn evaluate(expression: &str, inputs: &[Value]) -> Result<Vec<Value>> {
    let chart = tempfile::tempdir()?;
    fs::create_dir(chart.path().join("templates"))?;
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: oracle, version: 1.0.0}")?;
    fs::write(chart.path().join("inputs.json"), json!(inputs).to_string())?;
    // As a URL's query, a result survives being printed in a YAML comment.
    let each = format!(
        "{{{{ range .Files.Get \"inputs.json\" | fromJsonArray }}}}\n# IS {{{{ {expression} | toJson | urlquery }}}}"
    );
    fs::write(chart.path().join("templates/all.yaml"), each + "{{ end }}\nkind: Results")?;
    let mut helm = isolated(Set::Test.program("helm")?, chart.path());
    helm.arg("template").arg(chart.path());
    let mut results = Vec::new();
    for result in capture(helm, b"")?.lines().filter_map(|line| line.strip_prefix("# IS ")) {
        let json = form_urlencoded::parse(result.as_bytes()).map(|(text, _)| text).collect::<String>();
        results.push(serde_json::from_str(&json)?);
    }
    ensure!(results.len() == inputs.len(), "helm gave {} results for {} inputs", results.len(), inputs.len());
    Ok(results)
}
