//! Chooses the proxy to the API server.

use std::net::IpAddr;

use anyhow::Context;
use http::Uri;

/// kube has already read `proxy-url`, `HTTPS_PROXY` and `NO_PROXY`. kubectl also takes an address without
/// a scheme for an HTTP proxy, and never uses the environment's proxy for a cluster on this machine.
pub fn as_kubectl_chooses(config: &kube::Config) -> anyhow::Result<Option<Uri>> {
    let Some(proxy) = &config.proxy_url else { return Ok(None) };
    let names_it = |variable: &str| std::env::var(variable).is_ok_and(|value| *proxy == *value);
    if is_loopback(&config.cluster_url) && (names_it("HTTPS_PROXY") || names_it("https_proxy")) {
        return Ok(None);
    }
    if proxy.scheme().is_some() {
        return Ok(Some(proxy.clone()));
    }
    format!("http://{proxy}").parse().map(Some).context("reading the proxy's address")
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
