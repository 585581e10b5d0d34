//! OpenAI Chat Completions, and the many servers that imitate it.

mod arguments;
mod names;
mod read_calls;
mod read_reply;
mod read_request;
mod search;
mod write_reply;
mod write_request;

pub(super) use read_reply::Reader;
pub(crate) use read_request::read_request;
pub(crate) use search::{SEARCH_OPTIONS, write_search_options};
pub(super) use write_reply::Writer;
pub(super) use write_request::{write_prompt, write_settings};
