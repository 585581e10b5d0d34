//! OpenAI Responses, with the items and tools that Codex adds.

mod names;
mod read_item;
mod read_reply;
mod read_request;
mod read_tool;
mod search;
mod write_echo;
mod write_item;
mod write_reply;
mod write_request;

pub(crate) use read_item::{ask_for_summary, read_item};
pub(super) use read_reply::Reader;
pub(crate) use read_request::read_request;
pub(crate) use write_echo::echo;
pub(super) use write_reply::Writer;
pub(super) use write_request::{write_prompt, write_settings};

pub(crate) use names::SEND_FULL_INPUT;
