//! Translates a reply: bytes, to frames, to events, to an ordered answer, to the client's bytes.

mod bedrock_fields;
mod held_text;
mod lanes;
mod output;
mod plan;
mod sequencer;
mod setup;
mod state;
mod stops;
mod think_tags;
mod translator;

pub(crate) use plan::{ClientTool, JsonAnswer, Plan, SearchPlan};
pub(crate) use setup::Setup;
pub use translator::ReplyTranslator;
