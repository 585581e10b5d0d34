//! The model's words: through the stop sequences, and held back where they must be JSON.

use std::mem::take;

use super::Sequencer;
use crate::Protocol;
use crate::conversation::{Form, PartKind};
use crate::json::Text;
use crate::reply::think_tags::{Divided, ThinkTags};

impl Sequencer {
    #[inline]
    pub(super) fn text(&mut self, kind: PartKind, text: &Text<'_>) {
        if !self.count(text) || self.stops.matched.is_some() {
            return;
        }
        self.has_text = true;
        if take(&mut self.commentary.owes_break) {
            self.text(PartKind::Text, &Text::escaped(r"\n\n"));
        }
        if self.relays {
            self.lanes.write(kind, &Text::default(), &mut self.output);
        } else if self.setup.plan.stops.is_empty() || kind == PartKind::Refusal {
            self.deliver(kind, text);
        } else {
            let passed = self.stops.pass(text, &self.setup.plan.stops);
            self.deliver(kind, &passed);
        }
    }

    pub(super) fn thought(&mut self, text: &Text<'_>, form: Form) {
        if self.count(text) && self.stops.matched.is_none() {
            self.has_reasoning = true;
            self.flush_text();
            self.lanes.write(PartKind::Reasoning { form, opaque: None }, text, &mut self.output);
        }
    }

    /// A reply that is being copied is translated instead, but only if it does open with the tag.
    pub(super) fn tagged_text(&mut self, text: &Text<'_>) {
        if self.relays && !text.is_empty() {
            if ThinkTags::may_open(text) {
                self.stop_relaying();
            }
            if self.relays {
                self.think_tags = None;
                return self.text(PartKind::Text, text);
            }
        }
        let Some(tags) = &mut self.think_tags else { return };
        let divided = tags.pass(text);
        self.think_tags.take_if(|tags| tags.is_over());
        self.deliver_divided(divided);
    }

    pub(super) fn end_think_tags(&mut self) {
        if let Some(mut tags) = self.think_tags.take() {
            self.deliver_divided(tags.flush());
        }
    }

    fn deliver_divided(&mut self, divided: Divided) {
        self.thought(&divided.thought, Form::ReasoningContent);
        self.text(PartKind::Text, &divided.answer);
    }

    #[inline]
    fn deliver(&mut self, kind: PartKind, text: &Text<'_>) {
        if kind == PartKind::Text && (self.setup.plan.json_answer.is_some() || self.setup.plan.compaction) {
            self.held.text.push(text);
        } else if !text.is_empty() {
            if self.searches.is_some() {
                self.continue_cited_text();
            }
            self.lanes.write(kind, text, &mut self.output);
        }
    }

    pub(super) fn flush_text(&mut self) {
        if !self.setup.plan.stops.is_empty() {
            let held = self.stops.flush();
            self.deliver(PartKind::Text, &held);
        }
    }

    pub(super) fn commentary(&mut self, text: &Text<'_>) {
        if !self.setup.plan.asked_for_json || self.relays {
            self.text(PartKind::Text, text);
            self.commentary.is_open |= !text.is_empty();
        } else if self.count(text) {
            self.commentary.held.push(text);
        }
    }

    pub(super) fn end_commentary(&mut self) {
        let joins_texts = matches!(self.setup.protocol, Protocol::Chat | Protocol::Gemini);
        self.commentary.owes_break |= take(&mut self.commentary.is_open) && joins_texts;
    }

    /// With no answer after it, commentary is all that the model has said.
    pub(super) fn settle_commentary(&mut self) {
        let held = take(&mut self.commentary.held);
        if self.call_ids.is_empty() && !self.has_text {
            self.deliver(PartKind::Text, &held);
        } else if !held.is_empty() {
            self.degradations.dropped("text_beside_answer");
        }
    }
}
