//! Translates a reply: bytes, to frames, to events, to an ordered answer, to the client's bytes.

mod annex;
mod held_text;
mod lanes;
mod output;
mod plan;
mod sequencer;
mod stops;
mod translator;

pub(crate) use plan::{ClientTool, JsonAnswer, Plan};
pub use translator::ReplyTranslator;

use crate::conversation::Answer;
use crate::protocols::ReplyStyle;
use crate::{Api, Error, Protocol};

/// All that is known of a reply before it comes. Each attempt starts from this.
#[derive(Debug)]
pub(crate) struct Setup {
    pub api: Api,
    pub protocol: Protocol,
    pub style: ReplyStyle,
    pub streams: bool,
    /// The upstream speaks the client's protocol, and nothing in the reply must change.
    pub may_relay: bool,
    pub plan: Plan,
    pub blank_answer: Answer,
    pub seed: [u8; 32],
    pub has_operator_guardrail: bool,
    /// Note what the provider stores, so that only this client can refer to it.
    pub tracks_ownership: bool,
}

fn too_large() -> Error {
    Error::upstream(format!("the provider's reply is above the limit of {} MB", sequencer::MAX_REPLY_BYTES >> 20))
}
