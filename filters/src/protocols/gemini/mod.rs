//! Google's generateContent, on the Gemini API and on Vertex.

mod error;
mod read_reply;
mod read_request;
mod write_reply;
mod write_request;

pub(super) use error::write_error;
pub(super) use read_reply::Reader;
pub(crate) use read_request::{field, read_request};
pub(super) use write_reply::Writer;
pub(super) use write_request::write_request;

/// Google's documented stand-in for a lost thought signature, as typed and in base64.
pub(crate) const NO_SIGNATURE: [&str; 2] =
    ["skip_thought_signature_validator", "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="];
