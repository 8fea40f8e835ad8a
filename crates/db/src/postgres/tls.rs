//! TLS as in libpq: `prefer` and `require` encrypt, and `verify-full` also checks whom it is talking to.

use std::path::PathBuf;
use std::sync::Arc;

use cursorx_core::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Which servers' certificates are accepted.
pub(super) enum Trust {
    Any,
    SystemRoots,
    RootsIn(PathBuf),
}

impl Trust {
    /// Takes the options that the driver does not know out of `url`.
    pub(super) fn take_from(url: &str) -> (String, Self) {
        // A password may hold a question mark.
        let host = url.find('@').unwrap_or(0);
        let Some(start) = url[host..].find('?').map(|at| host + at + 1) else { return (url.into(), Self::Any) };
        let (mut kept, mut verifies, mut roots) = (Vec::new(), false, None);
        for option in url[start..].split('&') {
            match form_urlencoded::parse(option.as_bytes()).next() {
                Some((name, mode)) if name == "sslmode" && matches!(&*mode, "verify-full" | "verify-ca") => {
                    verifies = true;
                    kept.push("sslmode=require");
                }
                Some((name, path)) if name == "sslrootcert" => {
                    roots = Some(if path == "system" { Self::SystemRoots } else { Self::RootsIn((*path).into()) });
                }
                _ => kept.push(option),
            }
        }
        let trust = roots.unwrap_or(if verifies { Self::SystemRoots } else { Self::Any });
        (format!("{}{}", &url[..start], kept.join("&")), trust)
    }

    pub(super) fn connector(&self) -> Result<MakeRustlsConnect> {
        #[allow(
            deprecated,
            reason = "it has no post-quantum key exchange, but the provider that does builds for minutes"
        )]
        let provider = Arc::new(ring::default_provider());
        let any = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
        let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.map_err(Error::external)?;
        let certificates = match self {
            Self::Any => {
                return Ok(MakeRustlsConnect::new(
                    config.dangerous().with_custom_certificate_verifier(any).with_no_client_auth(),
                ));
            }
            Self::SystemRoots => rustls_native_certs::load_native_certs().certs,
            Self::RootsIn(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .map_err(|error| Error::bad_file(path, error))?,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Ok(MakeRustlsConnect::new(config.with_root_certificates(roots).with_no_client_auth()))
    }
}

/// Checks only that the server holds the key of the certificate it shows.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
