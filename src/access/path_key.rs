//! A client key at the start of the path, as in `/key/KEY/model/…`.
//!
//! boto3 sends a bearer token only over TLS, and its access key id is also the one that it gives to S3. An app that can
//! use neither has only its endpoint's URL to put the key in.

pub const PREFIX: &str = "/key/";

/// The key, if there is one, and the rest of the path.
pub fn split(path: &str) -> (Option<&str>, &str) {
    let Some(rest) = path.strip_prefix(PREFIX) else { return (None, path) };
    let (key, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    // With nothing after the key, as in LiteLLM's `/key/info`, the 404 names the prefix and never the key.
    (Some(key), if rest.is_empty() { PREFIX } else { rest })
}
