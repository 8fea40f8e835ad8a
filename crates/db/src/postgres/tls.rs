//! The `ssl…` parameters, as a TLS client.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cursorx_core::{Error, Result};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ClientConnection, SupportedProtocolVersion};

use super::certificate::Verifier;
use super::conninfo::{Parameters, refusal};
use super::passfile::check_private;
use super::settings::Host;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(super) struct Tls {
    pub mode: Mode,
    /// Whether the handshake starts at once, without asking the server first.
    pub is_direct: bool,
    /// Without them, any certificate is accepted.
    roots: Option<Roots>,
    /// The files of our own certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

#[derive(PartialEq)]
enum Roots {
    System,
    File(PathBuf),
}

impl Tls {
    pub(super) fn new(given: &mut Parameters, home: Option<&Path>) -> Result<Self> {
        let default_file = |name| Some(home?.join(".postgresql").join(name)).filter(|path| path.exists());
        let modes = [
            ("disable", Mode::Disable),
            ("allow", Mode::Allow),
            ("prefer", Mode::Prefer),
            ("require", Mode::Require),
            ("verify-ca", Mode::VerifyCa),
            ("verify-full", Mode::VerifyFull),
        ];
        let roots = match given.take("sslrootcert") {
            Some(word) if word == "system" => Some(Roots::System),
            path => path.map(PathBuf::from).or_else(|| default_file("root.crt")).map(Roots::File),
        };
        let mode = match (given.take_choice("sslmode", &modes)?, roots == Some(Roots::System)) {
            (None | Some(Mode::VerifyFull), true) => Mode::VerifyFull,
            (Some(_), true) => return Err(refusal("sslmode", "must be verify-full with sslrootcert=system")),
            (mode, false) => mode.unwrap_or(Mode::Prefer),
        };
        let roots = roots.or((mode >= Mode::VerifyCa).then_some(Roots::System));
        if mode != Mode::Disable && roots.is_some() && default_file("root.crl").is_some() {
            return Err(refusal("sslcrl", "is not supported, and ~/.postgresql/root.crl is its default"));
        }

        let is_direct = given.take_choice("sslnegotiation", &[("postgres", false), ("direct", true)])? == Some(true);
        if is_direct && mode < Mode::Require {
            return Err(refusal("sslnegotiation", "may be direct only with sslmode=require or stricter"));
        }
        given.allow("sslcompression", &["0"])?;

        let shows_certificate = given.take_choice("sslcertmode", &[("disable", false), ("allow", true)])?;
        let certificate = given.take("sslcert").map(PathBuf::from).or_else(|| default_file("postgresql.crt"));
        let key = given.take("sslkey").map(PathBuf::from).or_else(|| default_file("postgresql.key"));
        let identity = match certificate.filter(|_| shows_certificate != Some(false) && mode != Mode::Disable) {
            Some(certificate) => Some((certificate, key.ok_or_else(|| refusal("sslkey", "is needed with sslcert"))?)),
            None => None,
        };
        let sends_name = given.take_choice("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true);
        Ok(Self { mode, is_direct, roots, identity, versions: versions(given)?, sends_name })
    }

    pub(super) fn has_roots(&self) -> bool {
        self.roots.is_some()
    }

    pub(super) fn client(&self, host: &Host) -> Result<ClientConnection> {
        #[allow(
            deprecated,
            reason = "it has no post-quantum key exchange, but the provider that does builds for minutes"
        )]
        let provider = Arc::new(ring::default_provider());
        // Anyone can get a certificate from a public authority, so there only the name proves anything.
        let checks_name = self.mode == Mode::VerifyFull || self.roots == Some(Roots::System);
        if checks_name && host.name.is_empty() {
            return Err(refusal("host", "is needed beside hostaddr, to check the server's certificate against"));
        }
        let verifier = Verifier {
            roots: self.roots.as_ref().map(Roots::load).transpose()?,
            host: checks_name.then(|| host.name.clone()),
            algorithms: provider.signature_verification_algorithms,
        };
        let config = ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(&self.versions);
        let config = config.map_err(Error::external)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.identity {
            Some((certificate, key)) => config.with_client_cert_resolver(load_identity(certificate, key, &provider)?),
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        config.enable_sni = self.sends_name;
        // This name is only sent, and an address is not.
        let name = ServerName::try_from(host.name.clone()).unwrap_or(std::net::Ipv4Addr::UNSPECIFIED.into());
        ClientConnection::new(Arc::new(config), name).map_err(Error::external)
    }
}

impl Roots {
    fn load(&self) -> Result<Vec<CertificateDer<'static>>> {
        match self {
            Self::System => Ok(rustls_native_certs::load_native_certs().certs),
            Self::File(path) => certificates_in(path),
        }
    }
}

fn certificates_in(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates.map_err(|error| Error::bad_file(path, error))?;
    if certificates.is_empty() { Err(Error::bad_file(path, "it holds no PEM certificate")) } else { Ok(certificates) }
}

fn load_identity(certificate: &Path, key: &Path, provider: &CryptoProvider) -> Result<Arc<SingleCertAndKey>> {
    // As in libpq, root may share a key with a group.
    #[cfg(unix)]
    let is_roots = key.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::uid(&file) == 0);
    #[cfg(not(unix))]
    let is_roots = false;
    check_private(key, if is_roots { 0o037 } else { 0o077 })?;
    // The parser's own message may quote the key.
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|_| Error::bad_file(key, "it is no unencrypted PEM key"))?;
    let signer = provider.key_provider.load_private_key(secret).map_err(|error| Error::bad_file(key, error))?;
    Ok(Arc::new(CertifiedKey::new(certificates_in(certificate)?, signer).into()))
}

fn versions(given: &mut Parameters) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let least = given.take_choice("ssl_min_protocol_version", &minors)?.unwrap_or(2);
    let most = given.take_choice("ssl_max_protocol_version", &minors[2..])?.unwrap_or(3);
    if least > most {
        return Err(refusal("ssl_max_protocol_version", "is below ssl_min_protocol_version"));
    }
    let allowed = [(2, &TLS12), (3, &TLS13)].into_iter().filter(|(minor, _)| (least..=most).contains(minor));
    Ok(allowed.map(|(_, version)| version).collect())
}
