//! Whom to trust: the system's roots, a CA file, or one pinned certificate.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::ConfigVerifierExt;

use crate::config::value::Endpoint;
use crate::domain::failure::Failure;

pub const ADVICE: &str = "check `port` and `tls`; for a private certificate set `ca_file` or `pinned_certificate`";

pub const ROOTS_ADVICE: &str = "if this lasts, install ca-certificates or raise the limit on open files";

/// Call this before any TLS: several libraries take the provider from the process.
pub fn install_provider() {
    // It fails only when one is installed already.
    let _ = aws_lc_rs::default_provider().install_default();
}

pub fn client_config(endpoint: &Endpoint) -> Result<Arc<ClientConfig>, Failure> {
    /// Reading the system's roots takes longer than a connection.
    static SYSTEM: OnceLock<Arc<ClientConfig>> = OnceLock::new();
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(|e| Failure::transient(e.to_string()))?;
    let config = if let Some(file) = &endpoint.pinned_certificate {
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Pinned { allowed: certificates(&file.0)?, algorithms }))
    } else if let Some(file) = &endpoint.ca_file {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&file.0)?);
        builder.with_root_certificates(roots)
    } else {
        let system = super::cached(&SYSTEM, || ClientConfig::with_platform_verifier().map(Arc::new));
        return system.map_err(|e| Failure::transient(format!("cannot load the system's roots ({e}); {ROOTS_ADVICE}")));
    };
    Ok(Arc::new(config.with_no_client_auth()))
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let unusable = |why: &dyn std::fmt::Display| Failure::transient(format!("cannot use {}: {why}", path.display()));
    let found: Vec<_> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|e| unusable(&e))?;
    if found.is_empty() { Err(unusable(&"it holds no certificate in PEM form")) } else { Ok(found) }
}

/// Proton Bridge's certificate is marked as a CA, which rustls refuses for a server even when it is a root.
#[derive(Debug)]
struct Pinned {
    allowed: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.allowed.iter().any(|allowed| allowed == presented) {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(CertificateError::UnknownIssuer.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
