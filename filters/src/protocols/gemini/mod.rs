//! Google's generateContent, on the Gemini API and on Vertex.

mod error;
mod fields;
mod names;
mod read_reply;
mod read_request;
mod search;
mod write_reply;
mod write_request;

pub(super) use error::write_error;
pub(crate) use fields::field;
pub(super) use read_reply::Reader;
pub(crate) use read_request::read_request;
pub(super) use write_reply::Writer;
pub(super) use write_request::{write_prompt, write_settings};

pub(crate) use names::NO_SIGNATURE;
