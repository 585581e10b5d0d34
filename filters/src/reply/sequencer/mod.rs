//! Turns a reader's events into an ordered answer, undoing what the request's passes did.

mod calls;
mod cited_text;
mod events;
mod rounds;
mod search_calls;
mod searches;
mod state;
mod text;

pub(super) use state::{MAX_REPLY_BYTES, Sequencer, too_large};
