//! Certificates, made afresh by each test process.

use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};

use super::Transport;

type Authority = CertifiedIssuer<'static, KeyPair>;

static TRUSTED: LazyLock<Authority> = LazyLock::new(|| authority("Trusted test authority"));

/// The certificate of the authority that `Launch` makes the binary trust.
pub fn authority_pem() -> String {
    TRUSTED.pem()
}

/// A trusted certificate for `name`, and its key.
pub fn issue(name: &str) -> (Certificate, KeyPair) {
    issue_by(&TRUSTED, name)
}

pub(super) fn acceptor(transport: Transport) -> Option<TlsAcceptor> {
    let (certificate, key) = match transport {
        Transport::Plain | Transport::Refusing => return None,
        Transport::Tls | Transport::Http2 => issue("localhost"),
        Transport::UntrustedTls => issue_by(&authority("Unknown test authority"), "localhost"),
        Transport::MisnamedTls => issue("elsewhere.invalid"),
    };
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is what the proxy links already")]
    let provider = Arc::new(crypto::ring::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();
    config.alpn_protocols = vec![if transport == Transport::Http2 { "h2" } else { "http/1.1" }.into()];
    Some(Arc::new(config).into())
}

fn authority(name: &str) -> Authority {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

fn issue_by(authority: &Authority, name: &str) -> (Certificate, KeyPair) {
    let key = KeyPair::generate().unwrap();
    (CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, authority).unwrap(), key)
}
