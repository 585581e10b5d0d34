//! `[tls]`: the certificate that the client port presents.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

/// Tolmach serves clients over HTTPS with this certificate. A change to either file takes effect without a restart.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// This PEM file holds the server's certificate, followed by any intermediate ones.
    pub cert_file: PathBuf,
    /// This PEM file holds the private key, which must not be encrypted.
    pub key_file: PathBuf,
}
