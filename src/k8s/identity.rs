//! What tells one cluster from another. A name does not: it is unique only within an account and a region.

use http::Uri;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Any part may be unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterIdentity {
    /// The API server's host, in lower case, and its port.
    endpoint: Option<(String, u16)>,
    /// Its CAs, as DER. There are several while one is rotated.
    pub certificates: Vec<Vec<u8>>,
    /// The issuer of its ServiceAccounts' tokens.
    pub issuer: Option<String>,
}

impl ClusterIdentity {
    pub fn set_endpoint(&mut self, url: &Uri) {
        self.endpoint = url.host().map(|host| (host.to_lowercase(), url.port_u16().unwrap_or(443)));
    }

    pub fn add_certificates(&mut self, pem: &[u8]) {
        self.certificates.extend(CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()));
    }

    /// Whether any part that both know is the same.
    pub fn is_the_same_as(&self, other: &Self) -> bool {
        let has_issuer = self.issuer.as_ref().is_some_and(|issuer| !issuer.is_empty());
        (self.endpoint.is_some() && self.endpoint == other.endpoint)
            || (has_issuer && self.issuer == other.issuer)
            || self.certificates.iter().any(|own| other.certificates.contains(own))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(url: &'static str) -> ClusterIdentity {
        let mut identity = ClusterIdentity::default();
        identity.set_endpoint(&Uri::from_static(url));
        identity
    }

    #[test]
    fn two_clusters_of_which_nothing_is_known_are_not_the_same() {
        assert!(!ClusterIdentity::default().is_the_same_as(&ClusterIdentity::default()));
    }

    #[test]
    fn an_endpoint_is_compared_without_case_or_the_default_port() {
        assert!(at("https://AB12.example.com").is_the_same_as(&at("https://ab12.example.com:443/")));
        assert!(!at("https://ab12.example.com").is_the_same_as(&at("https://ab12.example.com:8443")));
    }

    #[test]
    fn one_shared_ca_is_enough_while_they_are_rotated() {
        let with = |certificates: &[u8]| ClusterIdentity {
            certificates: certificates.iter().map(|byte| vec![*byte]).collect(),
            ..ClusterIdentity::default()
        };
        assert!(with(&[1, 2]).is_the_same_as(&with(&[2, 3])));
        assert!(!with(&[1, 2]).is_the_same_as(&with(&[3])));
    }
}
