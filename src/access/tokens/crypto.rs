//! Has `jsonwebtoken` check signatures with `ring`, which the binary holds for TLS. It knows no symmetric algorithm.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::{ErrorKind, Result};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind, signature};
use ring::signature::{
    self as algorithms, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};

static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::InvalidAlgorithm.into()),
    verifier_factory: verifier,
    key_utils: KeyUtils::new_unimplemented(),
};

pub fn install() {
    // It fails only if there is a provider already, which serves as well.
    let _ = PROVIDER.install_default();
}

pub fn is_supported(algorithm: Algorithm) -> bool {
    Scheme::of(algorithm).is_some()
}

enum Scheme {
    Rsa(&'static RsaParameters),
    Curve(&'static dyn VerificationAlgorithm),
}

impl Scheme {
    fn of(algorithm: Algorithm) -> Option<Self> {
        Some(match algorithm {
            Algorithm::RS256 => Self::Rsa(&algorithms::RSA_PKCS1_2048_8192_SHA256),
            Algorithm::RS384 => Self::Rsa(&algorithms::RSA_PKCS1_2048_8192_SHA384),
            Algorithm::RS512 => Self::Rsa(&algorithms::RSA_PKCS1_2048_8192_SHA512),
            Algorithm::PS256 => Self::Rsa(&algorithms::RSA_PSS_2048_8192_SHA256),
            Algorithm::PS384 => Self::Rsa(&algorithms::RSA_PSS_2048_8192_SHA384),
            Algorithm::PS512 => Self::Rsa(&algorithms::RSA_PSS_2048_8192_SHA512),
            Algorithm::ES256 => Self::Curve(&algorithms::ECDSA_P256_SHA256_FIXED),
            Algorithm::ES384 => Self::Curve(&algorithms::ECDSA_P384_SHA384_FIXED),
            Algorithm::EdDSA => Self::Curve(&algorithms::ED25519),
            _ => return None,
        })
    }
}

struct Verifier {
    algorithm: Algorithm,
    key: DecodingKey,
}

fn verifier(algorithm: &Algorithm, key: &DecodingKey) -> Result<Box<dyn JwtVerifier>> {
    if !key.family().algorithms().contains(algorithm) {
        return Err(ErrorKind::InvalidAlgorithm.into());
    }
    Ok(Box::new(Verifier { algorithm: *algorithm, key: key.clone() }))
}

impl JwtVerifier for Verifier {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}

impl signature::Verifier<Vec<u8>> for Verifier {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> std::result::Result<(), signature::Error> {
        let checked = match (Scheme::of(self.algorithm), self.key.kind()) {
            (Some(Scheme::Rsa(parameters)), DecodingKeyKind::RsaModulusExponent { n, e }) => {
                RsaPublicKeyComponents { n: unpadded(n), e: unpadded(e) }.verify(parameters, message, signature)
            }
            (Some(Scheme::Curve(curve)), DecodingKeyKind::SecretOrDer(point)) => {
                UnparsedPublicKey::new(curve, point).verify(message, signature)
            }
            _ => Err(ring::error::Unspecified),
        };
        checked.map_err(|_| signature::Error::new())
    }
}

/// Some issuers put a zero byte before a number (RFC 7518, section 6.3.1.1), which `ring` refuses.
fn unpadded(number: &[u8]) -> &[u8] {
    number.strip_prefix(&[0]).unwrap_or(number)
}
