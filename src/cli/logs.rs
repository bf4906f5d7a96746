//! Reads a log one line at a time, without what `kubectl logs` or a log store has put around each line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytes;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// One record of a log store.
#[derive(Deserialize)]
struct Envelope {
    /// Only the server's own lines have this. Their `message` is never a line, whatever a tenant has put in it.
    target: Option<IgnoredAny>,
    log: Option<String>,
    #[serde(alias = "@message")]
    message: Option<String>,
    line: Option<String>,
    kubernetes: Option<Pod>,
}

#[derive(Deserialize)]
struct Pod {
    namespace_name: Option<String>,
}

pub struct LogLine<'a> {
    pub number: u64,
    pub text: &'a str,
    /// The namespace of the pod that wrote it, if the log store says.
    pub namespace: Option<&'a str>,
}

/// `path` may be `-`. Lines that lack `marker` are passed over without being parsed.
pub fn read_lines(
    path: &Path,
    marker: &str,
    mut take: impl FnMut(LogLine<'_>) -> std::io::Result<()>,
) -> anyhow::Result<()> {
    let reading = || format!("reading {}", path.display());
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path).with_context(reading)?),
    };
    for (bytes, number) in BufReader::new(DecodeReaderBytes::new(source)).split(b'\n').zip(1..) {
        let bytes = bytes.with_context(reading)?;
        let text = String::from_utf8_lossy(&bytes);
        let text = without_prefix(&text);
        let may_be_cut_short = text.starts_with('{') && !text.trim_end_matches(',').ends_with('}');
        if !text.contains(marker) && !may_be_cut_short && !text.contains("\"{") {
            continue;
        }
        let (inner, namespace) = unwrap(text);
        let text = inner.as_deref().map_or(text, without_prefix);
        take(LogLine { number, text, namespace: namespace.as_deref() })?;
    }
    Ok(())
}

/// The line within a log store's record, and its pod's namespace.
fn unwrap(text: &str) -> (Option<String>, Option<String>) {
    // An export that is one indented document has each message on a line of its own.
    let text = text.trim_end_matches(',');
    let braced = if text.starts_with('"') { &format!("{{{text}}}") } else { text };
    let Ok(envelope) = serde_json::from_str::<Envelope>(braced) else { return (None, None) };
    let namespace = envelope.kubernetes.and_then(|pod| pod.namespace_name);
    let Some(inner) = envelope.log.or(envelope.message).or(envelope.line).filter(|_| envelope.target.is_none()) else {
        return (None, namespace);
    };
    // CloudWatch wraps what Fluent Bit has wrapped.
    let (innermost, inner_namespace) = unwrap(&inner);
    (innermost.or(Some(inner)), inner_namespace.or(namespace))
}

/// Takes off a pod's name in brackets, a time, and a container runtime's marks. Nothing else goes, so that what
/// stands further on in a line cannot pass for a line.
fn without_prefix(line: &str) -> &str {
    let mut rest = line.trim();
    while !rest.starts_with('{')
        && let Some((word, after)) = rest.split_once([' ', '\t'])
    {
        let is_pod = word.starts_with("[pod/") && word.ends_with(']');
        if !is_pod && !matches!(word, "stdout" | "stderr" | "F" | "P") && word.parse::<Timestamp>().is_err() {
            break;
        }
        rest = after.trim_start();
    }
    rest
}
