//! The kinds of provider, one file each.

mod anthropic;
mod aws;
mod azure;
mod azure_host;
mod base_url;
mod bedrock;
mod echo;
mod gemini;
mod mantle;
mod openai;
mod service;
mod setup;
mod vertex;

pub use self::base_url::{extend_path, parse as parse_base_url, secrets_in};
pub use self::echo::{ECHO, echo};
pub use self::openai::server_at;
pub use self::service::{OwnList, Purchase, Service};
pub use self::setup::{Parts, Setup};
use crate::config::{Problem, file::Kind};

pub fn build(setup: &mut Setup) -> Result<Parts, Problem> {
    match setup.entry.kind {
        Kind::Bedrock => bedrock::build(setup),
        Kind::Mantle => mantle::build(setup),
        Kind::Gemini => gemini::build(setup),
        Kind::Vertex => vertex::build(setup),
        Kind::Anthropic => anthropic::build(setup),
        Kind::OpenAi => openai::build(setup),
        Kind::Azure => azure::build(setup),
    }
}
