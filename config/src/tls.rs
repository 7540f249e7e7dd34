//! Certificates, for our listeners and for the servers we call.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde::Deserialize;

use crate::source::Source;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TlsFiles {
    pub(crate) cert_file: PathBuf,
    key_file: PathBuf,
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(chain) if chain.is_empty() => {
            Err(format!("{} holds no PEM certificate", path.display()))
        }
        Ok(chain) => Ok(chain),
        Err(error) => Err(format!("cannot read certificates from {}: {error}", path.display())),
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds wherever Rust does"
)]
fn crypto() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn protocols() -> Vec<Vec<u8>> {
    vec![b"h2".into(), b"http/1.1".into()]
}

impl TlsFiles {
    pub(crate) fn load(&self, source: &Source) -> Result<Arc<ServerConfig>, String> {
        let (chain, key_file) =
            (certificates(&source.resolve(&self.cert_file))?, source.resolve(&self.key_file));
        let key = PrivateKeyDer::from_pem_file(&key_file)
            .map_err(|_| format!("cannot read a PEM private key from {}", key_file.display()))?;
        let mut config = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .map_err(|error| format!("the certificate and key cannot be used: {error}"))?;
        config.alpn_protocols = protocols();
        Ok(Arc::new(config))
    }
}

/// Trusts the system's roots, and those in `ca_file`.
pub fn client_tls(ca_file: Option<&Path>) -> Result<ClientConfig, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    for certificate in ca_file.map(certificates).transpose()?.unwrap_or_default() {
        roots.add(certificate).map_err(|error| format!("a certificate is not usable: {error}"))?;
    }
    let mut config = ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = protocols();
    Ok(config)
}
