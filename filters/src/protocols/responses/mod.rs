//! OpenAI Responses, with the items and tools that Codex adds.

mod read_item;
mod read_reply;
mod read_request;
mod write_item;
mod write_reply;
mod write_request;

pub(super) use read_reply::Reader;
pub(crate) use read_request::read_request;
pub(super) use write_reply::Writer;
pub(super) use write_request::write_request;

const PROMPT_TOKENS: [&str; 2] = ["input_tokens", "input_tokens_details"];
const OUTPUT_TOKENS: [&str; 2] = ["output_tokens", "output_tokens_details"];

/// The function that stands for a client's own tool search.
const TOOL_SEARCH: &str = "tool_search";

pub(crate) const SEND_FULL_INPUT: &str = "it is not held there; send store: false, with the full conversation in input";
