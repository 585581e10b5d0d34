//! What is known of a reply so far, and the bound on its size.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::cited_text::CitedText;
use super::rounds::Round;
use crate::Error;
use crate::conversation::{Degradations, Search, Usage, UsageDetails};
use crate::description::Transcript;
use crate::json::Text;
use crate::protocols::{self, Patch};
use crate::reply::Setup;
use crate::reply::held_text::HeldText;
use crate::reply::lanes::Lanes;
use crate::reply::output::Output;
use crate::reply::stops::StopFilter;
use crate::reply::think_tags::ThinkTags;

/// Far above any model's output, so that only a runaway upstream meets it.
pub(in crate::reply) const MAX_REPLY_BYTES: usize = 64 << 20;
/// What a part costs to keep, whatever its text.
pub(super) const PART_BYTES: usize = 512;

#[derive(Debug)]
pub(in crate::reply) struct Sequencer {
    pub(super) setup: Arc<Setup>,
    pub output: Output,
    /// The upstream's own events go to the client, so only their outline is kept.
    pub relays: bool,
    pub(super) lanes: Lanes,
    pub(super) stops: StopFilter,
    pub(super) held: HeldText,
    /// None once the text can hold no more reasoning.
    pub(super) think_tags: Option<Box<ThinkTags>>,
    pub(super) searches: Option<Box<Searches>>,
    /// Set where the model has our search function.
    pub(super) round: Option<Box<Round>>,
    pub(super) has_reasoning: bool,
    pub(super) has_text: bool,
    pub(super) commentary: Commentary,
    pub(super) call_ids: BTreeSet<String>,
    pub(super) last_call_id: String,
    pub(super) parts_seen: usize,

    /// Some of the upstream's own events have gone to the client.
    pub has_relayed: bool,
    /// Choices to send ahead of the event being relayed.
    pub supplied: Vec<String>,
    /// Values to replace in the event being relayed.
    pub patches: Vec<Patch>,
    pub stored_ids: Vec<String>,
    pub output_bytes: usize,
    pub has_content: bool,
    pub has_opened_block: bool,
    pub billed: Option<Usage>,
    pub usage_details: UsageDetails,
    pub service_tier: String,
    pub degradations: Degradations,
    pub failure: Option<Error>,
    pub saw_terminal_event: bool,
    pub transcript: Option<Box<Transcript>>,
}

#[derive(Debug, Default)]
pub(super) struct Commentary {
    /// Kept out of an answer that must be JSON.
    pub held: Text<'static>,
    pub is_open: bool,
    /// It has ended, and the client joins a reply's texts as they are.
    pub owes_break: bool,
}

/// Kept from a reply's first search or citation on.
#[derive(Debug, Default)]
pub(super) struct Searches {
    /// The provider has ended a block of text. Its part stays open, since a citation of it may follow.
    pub block_has_ended: bool,
    /// Each part's decoded text, indexed like the answer's parts.
    pub texts: Vec<CitedText>,
    pub has_pages: bool,
    /// Searches that wait for the pages that the answer cites.
    pub waiting: Vec<Search>,
}

impl Sequencer {
    pub fn new(setup: Arc<Setup>, upstream_streams: bool) -> Self {
        let relays = setup.may_relay && setup.streams == upstream_streams;
        let writer = protocols::reply_writer(setup.protocol, setup.style);
        Self {
            output: Output::new(setup.blank_answer.clone(), writer, setup.streams && !relays),
            think_tags: setup.plan.think_tags.then(Box::default),
            round: setup.plan.search.as_deref().map(|plan| Box::new(Round::new(plan))),
            setup,
            relays,
            lanes: Lanes::default(),
            stops: StopFilter::default(),
            held: HeldText::default(),
            searches: None,
            has_reasoning: false,
            has_text: false,
            commentary: Commentary::default(),
            call_ids: BTreeSet::new(),
            last_call_id: String::new(),
            parts_seen: 0,
            has_relayed: false,
            supplied: Vec::new(),
            patches: Vec::new(),
            stored_ids: Vec::new(),
            output_bytes: 0,
            has_content: false,
            has_opened_block: false,
            billed: None,
            usage_details: UsageDetails::default(),
            service_tier: String::new(),
            degradations: Degradations::default(),
            failure: None,
            saw_terminal_event: false,
            transcript: None,
        }
    }

    /// Translates from here on, if the client has seen nothing yet.
    pub(super) fn stop_relaying(&mut self) {
        if self.relays && !self.has_relayed && self.output.answer.parts.is_empty() {
            self.relays = false;
            self.output.is_live = self.setup.streams;
        }
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    /// False if there is nothing to keep, or no room for it.
    #[inline]
    pub(super) fn count(&mut self, text: &Text<'_>) -> bool {
        self.output_bytes += text.as_str().len();
        self.has_content |= !text.is_empty();
        !text.is_empty() && self.has_room()
    }

    pub(super) fn count_part(&mut self) -> bool {
        self.parts_seen += 1;
        self.has_room()
    }

    #[inline]
    fn has_room(&mut self) -> bool {
        let parts = self.parts_seen.max(self.output.answer.parts.len());
        if self.output_bytes + parts * PART_BYTES > MAX_REPLY_BYTES {
            self.fail(too_large());
        }
        self.failure.is_none()
    }
}

pub(in crate::reply) fn too_large() -> Error {
    Error::upstream(format!("the provider's reply is above the limit of {} MB", MAX_REPLY_BYTES >> 20)).without_retry()
}
