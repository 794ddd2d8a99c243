//! A private certificate authority.

use std::fs;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::process::Scratch;

/// The PEM files of a new authority: `ca.pem`, `server.pem` and `server.key` for 127.0.0.1, and
/// `client.pem` and `client.key` for the user `guest`.
pub struct Certificates(Scratch);

impl Certificates {
    /// Makes the authority and has it sign both certificates.
    pub fn generate() -> Self {
        let files = Self(Scratch::new());
        let mut authority = subject(&crate::unique("authority"));
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap());
        let authority = authority.unwrap();
        fs::write(files.path("ca.pem"), authority.pem()).unwrap();
        for (role, name) in [("server", "127.0.0.1"), ("client", "guest")] {
            let key = KeyPair::generate().unwrap();
            let certificate = subject(name).signed_by(&key, &authority).unwrap();
            fs::write(files.path(&format!("{role}.pem")), certificate.pem()).unwrap();
            fs::write(files.path(&format!("{role}.key")), key.serialize_pem()).unwrap();
        }
        files
    }

    /// Where one of the files is.
    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    /// `rabbitmq.conf` lines that serve amqps and https on these ports, to clients that show a
    /// certificate of this authority, and let it stand for a password.
    pub fn config(&self, amqps_port: u16, https_port: u16) -> String {
        let mut config = format!(
            "listeners.ssl.1 = 127.0.0.1:{amqps_port}\n\
             management.ssl.ip = 127.0.0.1\n\
             management.ssl.port = {https_port}\n\
             auth_mechanisms.1 = PLAIN\n\
             auth_mechanisms.2 = EXTERNAL\n\
             ssl_cert_login_from = common_name\n"
        );
        let folder = self.0.path().display();
        for section in ["ssl_options", "management.ssl"] {
            config += &format!(
                "{section}.cacertfile = {folder}/ca.pem\n\
                 {section}.certfile = {folder}/server.pem\n\
                 {section}.keyfile = {folder}/server.key\n\
                 {section}.verify = verify_peer\n\
                 {section}.fail_if_no_peer_cert = true\n"
            );
        }
        config
    }
}

fn subject(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}
