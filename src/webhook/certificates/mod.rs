//! The serving certificate, which can be swapped while connections are open.

mod chain;
mod directory;
mod managed;

use std::sync::Arc;

use anyhow::Context;
use parking_lot::RwLock;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::metrics::Metrics;
pub use directory::follow_directory;
pub use managed::Managed;

pub struct Serving {
    key: RwLock<Option<Arc<CertifiedKey>>>,
    /// The CAs that callers should trust, in PEM.
    pub bundle: watch::Sender<Option<String>>,
    metrics: Arc<Metrics>,
}

impl Serving {
    pub fn new(metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { key: RwLock::new(None), bundle: watch::Sender::new(None), metrics })
    }

    pub fn is_loaded(&self) -> bool {
        self.key.read().is_some()
    }

    pub fn acceptor(self: &Arc<Self>) -> anyhow::Result<TlsAcceptor> {
        let mut config = rustls::ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(TlsAcceptor::from(Arc::new(config)))
    }

    /// A pair that does not fit leaves the last good one in service.
    fn load(&self, certificate: &str, key: &str, bundle: Option<String>) -> anyhow::Result<()> {
        let (_, expiry) = validity(certificate)?;
        *self.key.write() = Some(Arc::new(certified(certificate, key)?));
        self.metrics.certificate_expiry.set(expiry as f64);
        self.bundle.send_if_modified(|current| std::mem::replace(current, bundle.clone()) != bundle);
        Ok(())
    }
}

impl std::fmt::Debug for Serving {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Serving").finish_non_exhaustive()
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.key.read().clone()
    }
}

fn certified(certificate: &str, key: &str) -> anyhow::Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(certificate.as_bytes())
        .collect::<Result<_, _>>()
        .context("the certificate is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok().context("the key is not a PEM private key")?;
    CertifiedKey::from_der(chain, key, &default_provider()).context("the key does not fit the certificate")
}

/// From when and until when the first certificate holds, in Unix seconds.
fn validity(certificate: &str) -> anyhow::Result<(i64, i64)> {
    let der = CertificateDer::from_pem_slice(certificate.as_bytes()).context("the certificate is not PEM")?;
    let (_, parsed) = x509_parser::parse_x509_certificate(&der).context("the certificate is not X.509")?;
    Ok((parsed.validity().not_before.timestamp(), parsed.validity().not_after.timestamp()))
}
