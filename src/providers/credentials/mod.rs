//! How we prove who we are to a provider. Nothing is fetched until a request needs it.

pub mod aws;
mod body_hash;
mod cache;
mod credential;
pub mod entra;
pub mod google;
mod header;
mod oauth;
mod sigv4;

pub use self::body_hash::BodyHasher;
pub use self::cache::Cache;
pub use self::credential::Credential;
pub use self::header::sensitive;
