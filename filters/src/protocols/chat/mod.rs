//! OpenAI Chat Completions, and the many servers that imitate it.

mod read_calls;
mod read_reply;
mod read_request;
mod write_reply;
mod write_request;

pub(super) use read_reply::Reader;
pub(crate) use read_request::read_request;
pub(super) use write_reply::Writer;
pub(super) use write_request::write_request;

const PROMPT_TOKENS: [&str; 2] = ["prompt_tokens", "prompt_tokens_details"];
const OUTPUT_TOKENS: [&str; 2] = ["completion_tokens", "completion_tokens_details"];

/// Marks the entry of `reasoning_details` that holds a carrier of ours.
const CARRIER_FORMAT: &str = "tolmach";
/// Where OpenRouter puts generated images, and where we put them in a stream.
const IMAGES: &str = "images";
