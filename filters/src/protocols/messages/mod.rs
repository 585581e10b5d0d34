//! Anthropic Messages, which InvokeModel, mantle and Vertex also carry for Claude.

mod error;
mod read_reply;
mod read_request;
mod search;
mod write_reply;
mod write_request;

pub(super) use error::{overflow_message, write_error};
pub(super) use read_reply::Reader;
pub(crate) use read_request::{read_block, read_request, read_setting, read_thinking, read_tool};
pub(crate) use search::is_anthropics;
pub(super) use write_reply::Writer;
pub(super) use write_request::{write_prompt, write_settings};
