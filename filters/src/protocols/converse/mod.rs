//! Bedrock's Converse.

mod formats;
mod model_fields;
mod names;
mod read_block;
mod read_reply;
mod read_request;
mod search;
mod write_reply;
mod write_request;

pub(crate) use formats::media_format;
pub(crate) use model_fields::read_model_field;
pub(crate) use names::{MODEL_FIELDS, UNSENT};
pub(super) use read_reply::Reader;
pub(crate) use read_request::read_request;
pub(super) use write_reply::Writer;
pub(super) use write_request::{write_prompt, write_settings};
