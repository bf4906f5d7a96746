//! Serves the certificate in `--cert-dir`. The files are read anew each time, because the kubelet
//! swaps a mounted Secret by symlink and a watch on a file would miss that.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::Serving;

const INTERVAL: Duration = Duration::from_secs(1);

pub async fn follow_directory(serving: Arc<Serving>, directory: PathBuf) -> anyhow::Result<()> {
    let mut loaded = None;
    let mut last_error = String::new();
    // Another replica may still serve a certificate of the CA before this one.
    let mut previous_ca = String::new();
    loop {
        let result = read(&directory).await.and_then(|files| {
            if loaded.as_ref() != Some(&files) {
                let (certificate, key, ca) = &files;
                let outgoing = loaded
                    .as_ref()
                    .and_then(|(.., old): &Files| old.clone())
                    .filter(|old| Some(old) != ca.as_ref())
                    .unwrap_or_else(|| previous_ca.clone());
                serving.load(certificate, key, ca.as_ref().map(|ca| format!("{}\n{outgoing}", ca.trim_end())))?;
                tracing::info!(directory = %directory.display(), "loaded the serving certificate");
                loaded = Some(files);
                previous_ca = outgoing;
            }
            Ok(())
        });
        let error = result.err().map(|error| format!("{error:#}")).unwrap_or_default();
        if !error.is_empty() && error != last_error {
            tracing::warn!(error, "cannot load the certificate; trying again");
        }
        last_error = error;
        tokio::time::sleep(INTERVAL).await;
    }
}

/// `tls.crt`, `tls.key` and, if it is there, `ca.crt`.
type Files = (String, String, Option<String>);

async fn read(directory: &Path) -> anyhow::Result<Files> {
    let file = async |name: &str| {
        let path = directory.join(name);
        tokio::fs::read_to_string(&path).await.with_context(|| format!("reading {}", path.display()))
    };
    Ok((file("tls.crt").await?, file("tls.key").await?, file("ca.crt").await.ok().filter(|ca| !ca.trim().is_empty())))
}
