//! Checking a server's certificate by libpq's rules.
//!
//! The web's rules, which rustls has, refuse the certificates that PostgreSQL's manual has one make: a self-signed
//! one is an authority, a signed one is of X.509 version 1, and both have their host only as the common name.

use std::net::IpAddr;

use ring::digest;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::Certificate;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519, rfc5280, rfc5912};
use x509_cert::der::{Decode, Encode, Reader, SliceReader};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;

/// The most intermediate authorities that are followed.
const MAX_INTERMEDIATES: u8 = 6;

#[derive(Debug)]
pub(super) struct Verifier {
    /// Without them, all that is checked is that the server holds the key of the certificate it shows.
    pub roots: Option<Vec<CertificateDer<'static>>>,
    /// The host that the certificate must be for.
    pub host: Option<String>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let by_web_rules = ParsedCertificate::try_from(server).and_then(|parsed| {
            verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, self.algorithms.all)
        });
        if by_web_rules.is_err() {
            self.check_plain_chain(server, intermediates, roots, now)?;
        }
        // rustls holds alternative names to an authority's constraints, but not the common name.
        let is_constrained = || roots.iter().chain(intermediates).flat_map(|der| parse(der)).any(|it| constrains(&it));
        let trusts_common_name = by_web_rules.is_err() || !is_constrained();
        match &self.host {
            Some(host) if !is_for_host(&parse(server)?, host, trusts_common_name) => {
                Err(CertificateError::NotValidForName.into())
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(certificate)?;
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        let holds = algorithms.any(|algorithm| has_signed(&certificate, *algorithm, message, signed.signature()));
        holds.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// Follows signatures from `server` up to one of `roots`, which may be that certificate itself.
    ///
    /// Every certificate on the way must be in date and [plain](is_plain), and every signer an authority.
    fn check_plain_chain(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        roots: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let mut current: &[u8] = server;
        for depth in 0..=MAX_INTERMEDIATES + 1 {
            let certificate = parse(current)?;
            check_dates(&certificate, now)?;
            if !is_plain(&certificate) {
                return Err(CertificateError::UnhandledCriticalExtension.into());
            }
            if roots.iter().any(|root| **root == *current) {
                return Ok(());
            }
            let is_signer = |candidate: &Certificate, is_root: bool| {
                candidate.tbs_certificate.subject == certificate.tbs_certificate.issuer
                    && check_dates(candidate, now).is_ok()
                    && is_authority(candidate, is_root, depth)
                    && self.is_signed_by(current, &certificate, candidate)
            };
            let signs = |der: &[u8], is_root| parse(der).is_ok_and(|candidate| is_signer(&candidate, is_root));
            let root = roots.iter().map(|der| &**der).find(|der| signs(der, true));
            let signer = root.or_else(|| intermediates.iter().map(|der| &**der).find(|der| signs(der, false)));
            current = signer.ok_or(CertificateError::UnknownIssuer)?;
        }
        Err(CertificateError::UnknownIssuer.into())
    }

    /// `certificate` is `der`, parsed.
    fn is_signed_by(&self, der: &[u8], certificate: &Certificate, signer: &Certificate) -> bool {
        let signed_part = AnyRef::from_der(der).and_then(|whole| SliceReader::new(whole.value())?.tlv_bytes());
        let (Ok(message), Some(signature)) = (signed_part, certificate.signature.as_bytes()) else { return false };
        self.algorithms.all.iter().any(|algorithm| {
            identifies(&certificate.signature_algorithm, &algorithm.signature_alg_id())
                && has_signed(signer, *algorithm, message, signature)
        })
    }
}

fn parse(der: &[u8]) -> Result<Certificate, Error> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding.into())
}

fn has_signed(
    signer: &Certificate,
    algorithm: &dyn SignatureVerificationAlgorithm,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    identifies(&key.algorithm, &algorithm.public_key_alg_id())
        && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
}

/// rustls gives an algorithm's identifier without the header of its sequence.
fn identifies(identifier: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    identifier.to_der().is_ok_and(|der| AnyRef::from_der(&der).is_ok_and(|sequence| sequence.value() == contents))
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.tbs_certificate.validity;
    match now.as_secs() {
        now if now < validity.not_before.to_unix_duration().as_secs() => Err(CertificateError::NotValidYet),
        now if now > validity.not_after.to_unix_duration().as_secs() => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

/// Whether it may serve a server, and has no condition that we would have to understand.
fn is_plain(certificate: &Certificate) -> bool {
    let fields = &certificate.tbs_certificate;
    let understood = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
    let serves = |(_, usage): (bool, ExtendedKeyUsage)| usage.0.contains(&rfc5280::ID_KP_SERVER_AUTH);
    fields.extensions.iter().flatten().all(|extension| !extension.critical || understood.contains(&extension.extn_id))
        && fields.get().is_ok_and(|usage| usage.is_none_or(serves))
        && !constrains(certificate)
}

fn constrains(certificate: &Certificate) -> bool {
    certificate.tbs_certificate.extensions.iter().flatten().any(|extension| extension.extn_id == NameConstraints::OID)
}

/// Whether it may sign certificates, with `below` authorities between it and the server.
fn is_authority(certificate: &Certificate, is_root: bool, below: u8) -> bool {
    let fields = &certificate.tbs_certificate;
    let allows = |(_, limits): (bool, BasicConstraints)| {
        limits.ca && limits.path_len_constraint.is_none_or(|most| below <= most)
    };
    // A root of version 1 has no extensions to say so.
    let is_old_root = is_root && fields.extensions.is_none() && fields.subject == fields.issuer;
    (is_old_root || fields.get().is_ok_and(|limits| limits.is_some_and(allows)))
        && fields.get::<KeyUsage>().is_ok_and(|usage| usage.is_none_or(|(_, usage)| usage.key_cert_sign()))
}

/// The common name counts only if there is no alternative name of the host's kind.
fn is_for_host(certificate: &Certificate, host: &str, trusts_common_name: bool) -> bool {
    let fields = &certificate.tbs_certificate;
    let Ok(names) = fields.get::<SubjectAltName>() else { return false };
    let names = names.map_or_else(Vec::new, |(_, names)| names.0);
    let address = host.parse().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let matches = |name: &GeneralName| match name {
        GeneralName::DnsName(name) => name_matches(name.as_bytes(), host),
        GeneralName::IpAddress(octets) => address.as_deref() == Some(octets.as_bytes()),
        _ => false,
    };
    let is_of_hosts_kind = |name: &GeneralName| match name {
        GeneralName::DnsName(_) => address.is_none(),
        GeneralName::IpAddress(_) => address.is_some(),
        _ => false,
    };
    let common_name = fields.subject.0.iter().flat_map(|part| part.0.iter()).find(|part| part.oid == rfc4519::CN);
    names.iter().any(matches)
        || trusts_common_name
            && !names.iter().any(is_of_hosts_kind)
            && common_name.is_some_and(|name| name_matches(name.value.value(), host))
}

/// A leading `*` stands for one label.
fn name_matches(pattern: &[u8], host: &str) -> bool {
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest.as_bytes())
        }
        _ => pattern.eq_ignore_ascii_case(host.as_bytes()),
    }
}

/// What SCRAM binds to: the certificate's hash, by the function of its own signature but at least SHA-256.
pub(super) fn end_point_hash(der: &[u8]) -> Option<Vec<u8>> {
    let function = match parse(der).ok()?.signature_algorithm.oid {
        rfc5912::MD_5_WITH_RSA_ENCRYPTION
        | rfc5912::SHA_1_WITH_RSA_ENCRYPTION
        | rfc5912::SHA_256_WITH_RSA_ENCRYPTION
        | rfc5912::ECDSA_WITH_SHA_256 => &digest::SHA256,
        rfc5912::SHA_384_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_384 => &digest::SHA384,
        rfc5912::SHA_512_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_512 => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(function, der).as_ref().into())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_star_stands_for_one_label() {
        assert!(name_matches(b"*.Example.com", "db.example.COM") && name_matches(b"DB", "db"));
        for host in ["example.com", ".example.com", "a.db.example.com", "db.example.com.org"] {
            assert!(!name_matches(b"*.example.com", host), "{host}");
        }
    }

    #[test]
    #[ignore = "needs the certificates of .ci/postgres.sh"]
    fn a_chain_must_be_in_date_and_signed_by_authorities() {
        use rustls::pki_types::pem::PemObject;
        let home = std::env::var("CURSORX_TEST_POSTGRES_HOME").unwrap();
        let load = |name| CertificateDer::from_pem_file(format!("{home}/{name}.crt")).unwrap();
        #[allow(deprecated, reason = "as for the client")]
        let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms;
        let verifier = Verifier { roots: Some(vec![load("root")]), host: Some("localhost".into()), algorithms };
        let accepts = |server, signer, days_ahead: u64| {
            let now = UnixTime::since_unix_epoch(Duration::from_secs(UnixTime::now().as_secs() + days_ahead * 86_400));
            verifier.verify_server_cert(&load(server), &[load(signer)], &"x".try_into().unwrap(), &[], now).is_ok()
        };
        assert!(accepts("chained", "intermediate", 0));
        assert!(!accepts("chained", "intermediate", 3));
        assert!(!accepts("signed-by-client", "client", 0));
        assert!(!accepts("self-signed", "self-signed", 0));
    }
}
