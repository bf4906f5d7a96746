//! Our own CA and its leaf, and the steps that renew both without a moment of distrust.
//!
//! This is a stored format, the certificate Secret. Every later release must read version 1.

use std::time::Duration;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::{certified, validity};

const VERSION: &str = "1";
/// A CA lives this many times as long as a leaf.
const CA_FACTOR: i64 = 4;
/// Covers an API server whose clock is behind ours.
const BACKDATE: i64 = 3600;

#[derive(Clone, PartialEq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

#[derive(Clone, PartialEq)]
pub struct Chain {
    pub ca: Pair,
    pub leaf: Pair,
    /// A CA that is being announced and signs nothing yet.
    pub next: Option<Pair>,
    /// A CA that signs no more, and stays trusted until every replica has the new leaf.
    previous: Option<String>,
    /// When the last step was taken, in Unix seconds.
    changed: i64,
}

/// What to issue.
pub struct Order {
    pub names: Vec<String>,
    pub lifetime: Duration,
}

impl Order {
    fn seconds(&self) -> i64 {
        self.lifetime.as_secs() as i64
    }

    fn parameters(&self, names: Vec<String>, subject: &str, now: i64, until: i64) -> anyhow::Result<CertificateParams> {
        let mut parameters = CertificateParams::new(names)?;
        parameters.distinguished_name.push(DnType::CommonName, subject);
        parameters.not_before = OffsetDateTime::from_unix_timestamp(now - BACKDATE)?;
        parameters.not_after = OffsetDateTime::from_unix_timestamp(until)?;
        Ok(parameters)
    }

    fn ca(&self, now: i64) -> anyhow::Result<Pair> {
        let mut parameters =
            self.parameters(Vec::new(), &format!("mergegate CA {now}"), now, now + CA_FACTOR * self.seconds())?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        Ok(Pair { certificate: parameters.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    fn leaf(&self, ca: &Pair, now: i64) -> anyhow::Result<Pair> {
        let mut parameters = self.parameters(
            self.names.clone(),
            "mergegate",
            now,
            (now + self.seconds()).min(validity(&ca.certificate)?.1),
        )?;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(&ca.certificate, KeyPair::from_pem(&ca.key)?)?;
        let key = KeyPair::generate()?;
        Ok(Pair { certificate: parameters.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }
}

impl Chain {
    pub fn new(order: &Order, now: i64) -> anyhow::Result<Self> {
        let ca = order.ca(now)?;
        Ok(Self { leaf: order.leaf(&ca, now)?, ca, next: None, previous: None, changed: now })
    }

    pub fn bundle(&self) -> String {
        [Some(&self.ca.certificate), self.next.as_ref().map(|next| &next.certificate), self.previous.as_ref()]
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    }

    /// The same chain with a new CA announced.
    pub fn rotating(&self, order: &Order, now: i64) -> anyhow::Result<Self> {
        Ok(Self { next: Some(self.next.clone().map_or_else(|| order.ca(now), Ok)?), changed: now, ..self.clone() })
    }

    /// The next step, if one is due. `trusted_for` is how long the configurations have held the
    /// announced CA.
    pub fn step(&self, order: &Order, now: i64, trusted_for: Option<Duration>) -> anyhow::Result<Option<Self>> {
        let left = |pair: &Pair| validity(&pair.certificate).map(|(_, until)| until - now);
        let ca_left = left(&self.ca)?;
        let lifetime = order.seconds();
        let announced = trusted_for.is_some_and(|time| time >= (order.lifetime / 8).min(Duration::from_secs(5)));
        Ok(Some(match &self.next {
            _ if ca_left <= 0 => Self::new(order, now)?,
            Some(next) if announced => Self {
                ca: next.clone(),
                leaf: order.leaf(next, now)?,
                next: None,
                previous: Some(self.ca.certificate.clone()),
                changed: now,
            },
            None if ca_left < lifetime && self.previous.is_none() => self.rotating(order, now)?,
            _ if (left(&self.leaf)? < lifetime / 3 && ca_left > lifetime / 2) || !self.covers(&order.names) => {
                Self { leaf: order.leaf(&self.ca, now)?, ..self.clone() }
            }
            None if self.previous.is_some() && now - self.changed > (lifetime / 4).min(300) => {
                Self { previous: None, changed: now, ..self.clone() }
            }
            _ => return Ok(None),
        }))
    }

    fn covers(&self, names: &[String]) -> bool {
        let Ok(leaf) = certified(&self.leaf.certificate, &self.leaf.key) else { return false };
        let Some(Ok(parsed)) = leaf.cert.first().map(rustls::server::ParsedCertificate::try_from) else { return false };
        names.iter().all(|name| {
            name.as_str().try_into().is_ok_and(|name| rustls::client::verify_server_name(&parsed, &name).is_ok())
        })
    }

    /// The `data` of the Secret.
    pub fn to_data(&self) -> Value {
        let next = self.next.as_ref();
        let changed = self.changed.to_string();
        let version = VERSION.to_owned();
        let fields = [
            ("version", Some(&version)),
            ("changed", Some(&changed)),
            ("ca.crt", Some(&self.ca.certificate)),
            ("ca.key", Some(&self.ca.key)),
            ("tls.crt", Some(&self.leaf.certificate)),
            ("tls.key", Some(&self.leaf.key)),
            ("next.crt", next.map(|next| &next.certificate)),
            ("next.key", next.map(|next| &next.key)),
            ("previous.crt", self.previous.as_ref()),
        ];
        Value::Object(
            fields
                .into_iter()
                .filter_map(|(key, text)| Some((key.to_owned(), json!(BASE64_STANDARD.encode(text?)))))
                .collect(),
        )
    }

    /// The chain, and whether this release may write it. A newer release's is served but left alone.
    pub fn from_data(data: &Value) -> anyhow::Result<(Self, bool)> {
        let text = |key: &str| String::from_utf8(BASE64_STANDARD.decode(data[key].as_str()?).ok()?).ok();
        let pair = |name: &str| {
            let (Some(certificate), Some(key)) = (text(&format!("{name}.crt")), text(&format!("{name}.key"))) else {
                bail!("{name}.crt or {name}.key is missing")
            };
            certified(&certificate, &key)
                .and_then(|_| validity(&certificate))
                .with_context(|| format!("reading {name}.crt"))?;
            Ok(Pair { certificate, key })
        };
        let changed = text("changed").and_then(|text| text.parse().ok()).unwrap_or_default();
        let chain = Self {
            ca: pair("ca")?,
            leaf: pair("tls")?,
            next: pair("next").ok(),
            previous: text("previous.crt"),
            changed,
        };
        Ok((chain, text("version").is_none_or(|version| version == VERSION)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;

    fn order() -> Order {
        Order { names: vec!["mergegate.mergegate-system.svc".into()], lifetime: Duration::from_secs(90 * DAY as u64) }
    }

    fn verifies(leaf: &Pair, bundle: &str, now: i64) -> bool {
        use rustls::client::danger::ServerCertVerifier;
        use rustls::pki_types::{CertificateDer, UnixTime, pem::PemObject};
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
        let verifier = rustls::client::WebPkiServerVerifier::builder_with_provider(
            roots.into(),
            super::super::default_provider().into(),
        )
        .build()
        .unwrap();
        let leaf = CertificateDer::from_pem_slice(leaf.certificate.as_bytes()).unwrap();
        let now = UnixTime::since_unix_epoch(Duration::from_secs(now as u64));
        verifier.verify_server_cert(&leaf, &[], &order().names[0].clone().try_into().unwrap(), &[], now).is_ok()
    }

    #[test]
    fn neighbouring_steps_trust_each_other_for_years() {
        let order = order();
        let start = 1_800_000_000;
        let mut chain = Chain::new(&order, start).unwrap();
        let mut authorities = 1;
        for now in (0..1200).map(|day| start + day * DAY) {
            let Some(next) = chain.step(&order, now, chain.next.as_ref().map(|_| Duration::from_secs(60))).unwrap()
            else {
                continue;
            };
            // A replica or the API server may be one step behind.
            assert!(verifies(&next.leaf, &chain.bundle(), now) && verifies(&chain.leaf, &next.bundle(), now));
            authorities += usize::from(next.ca != chain.ca);
            chain = Chain::from_data(&next.to_data()).unwrap().0;
            assert!(chain == next);
        }
        assert_eq!(authorities, 5);
    }

    #[test]
    fn a_ca_that_the_configurations_lack_signs_nothing() {
        let chain = Chain::new(&order(), 1_800_000_000).unwrap().rotating(&order(), 1_800_000_000).unwrap();
        assert!(chain.step(&order(), 1_800_000_000 + DAY, None).unwrap().is_none());
    }

    #[test]
    fn version_1_is_read_and_a_later_one_is_not_rewritten() {
        let order = order();
        let ca = order.ca(1_800_000_000).unwrap();
        let encode = |text: &str| BASE64_STANDARD.encode(text);
        let leaf = order.leaf(&ca, 1_800_000_000).unwrap();
        let mut data = json!({"version": encode("1"), "changed": encode("7"), "ca.crt": encode(&ca.certificate), "ca.key": encode(&ca.key), "tls.crt": encode(&leaf.certificate), "tls.key": encode(&leaf.key)});
        assert!(Chain::from_data(&data).unwrap() == (Chain { ca, leaf, next: None, previous: None, changed: 7 }, true));
        data["version"] = encode("2").into();
        assert!(!Chain::from_data(&data).unwrap().1);
    }
}
