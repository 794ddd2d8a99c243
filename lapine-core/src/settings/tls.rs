//! The one TLS configuration, for AMQP and the management API alike. It always verifies.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::{Settings, SettingsError};

impl Settings {
    /// Reads the PEM files, or the system's roots. That takes milliseconds, so call it only for TLS.
    pub(crate) fn tls_config(&self) -> Result<ClientConfig, SettingsError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.tls_ca {
            Some(path) => certificates("LAPINE_TLS_CA", path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        #[allow(
            deprecated,
            reason = "ring builds with no CMake, and lacks only post-quantum key exchange"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| SettingsError(format!("cannot set up TLS: {cause}")))?
            .with_root_certificates(roots);
        match (&self.tls_cert, &self.tls_key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(cert), Some(key_path)) => {
                let chain = certificates("LAPINE_TLS_CERT", cert)?;
                let bad_key = |cause: &dyn Display| unusable("LAPINE_TLS_KEY", key_path, cause);
                // The PEM parser's own errors quote the file.
                let pem = std::fs::read(key_path).map_err(|cause| bad_key(&cause))?;
                let key = PrivateKeyDer::from_pem_slice(&pem)
                    .map_err(|_| bad_key(&"it holds no unencrypted PEM private key"))?;
                builder.with_client_auth_cert(chain, key).map_err(|cause| bad_key(&cause))
            }
            _ => Err(SettingsError("set both LAPINE_TLS_CERT and LAPINE_TLS_KEY".to_owned())),
        }
    }
}

fn certificates(
    variable: &str,
    path: &Path,
) -> Result<Vec<CertificateDer<'static>>, SettingsError> {
    let pem = std::fs::read(path).map_err(|cause| unusable(variable, path, &cause))?;
    let found = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().ok();
    let found = found.filter(|certificates| !certificates.is_empty());
    found.ok_or_else(|| unusable(variable, path, &"it holds no PEM certificate"))
}

fn unusable(variable: &str, path: &Path, cause: &dyn Display) -> SettingsError {
    SettingsError(format!("{variable}: cannot use {}: {cause}", path.display()))
}
