//! Turns a reader's events into an ordered answer, undoing what the request's passes did.

mod calls;
mod text;

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use self::text::Commentary;
use super::held_text::HeldText;
use super::lanes::Lanes;
use super::output::Output;
use super::stops::StopFilter;
use super::{Setup, annex};
use crate::conversation::{Degradations, Event, Events, Form, PartKind, Stop, Usage};
use crate::json::{Json, Text};
use crate::protocols::{self, Patch};
use crate::{Error, Protocol};

/// Far above any model's output, so that only a runaway upstream meets it.
pub(super) const MAX_REPLY_BYTES: usize = 64 << 20;
/// What a part costs to keep, whatever its text.
const PART_BYTES: usize = 512;

#[derive(Debug)]
pub(super) struct Sequencer {
    setup: Arc<Setup>,
    pub output: Output,
    /// The upstream's own events go to the client, so only their outline is kept.
    pub relays: bool,
    lanes: Lanes,
    stops: StopFilter,
    held: HeldText,
    has_reasoning: bool,
    has_text: bool,
    commentary: Commentary,
    call_ids: BTreeSet<String>,
    parts_seen: usize,

    /// Call ids to replace in the event being relayed.
    pub new_ids: Vec<Patch>,
    pub stored_ids: Vec<String>,
    pub output_bytes: usize,
    pub has_content: bool,
    pub billed: Option<Usage>,
    pub service_tier: String,
    pub notes: Degradations,
    pub failure: Option<Error>,
    pub saw_terminal_event: bool,
}

impl Events for Sequencer {
    fn emit(&mut self, event: Event<'_>) {
        let is_cut = self.stops.matched.is_some();
        match event {
            Event::Text(text) => self.text(PartKind::Text, &text),
            Event::Commentary(text) => self.commentary(&text),
            Event::Refusal(text) => self.text(PartKind::Refusal, &text),
            Event::Thought(text, form) => {
                if self.count(&text) && !is_cut {
                    self.has_reasoning = true;
                    self.flush_text();
                    self.lanes.write(PartKind::Reasoning { form, opaque: None }, &text, &mut self.output);
                }
            }
            Event::Arguments { key, text } => {
                if self.count(&text) && !self.relays && !self.lanes.arguments(key, &text, &mut self.output) {
                    self.fail(Error::upstream("the provider sent more arguments for a tool call that had ended"));
                }
            }
            Event::Seal(..) | Event::Call { .. } | Event::Image { .. } if is_cut || !self.count_part() => {}
            Event::Seal(opaque, form) => self.seal(opaque, form),
            Event::Call { key, id, name, namespace, kind } => self.call(key, id, name, namespace, kind),
            Event::Image { mime, base64 } => {
                if self.count(&base64) && !self.relays {
                    self.flush_text();
                    self.lanes.insert(
                        PartKind::Image { mime: mime.into_owned() },
                        base64.into_owned(),
                        &mut self.output,
                    );
                }
            }
            Event::End { key } => {
                self.end_commentary();
                self.count_part();
                self.flush_text();
                self.lanes.end(key, &mut self.output);
            }
            // A gateway that retries inside one stream does this, and the two answers would be joined.
            Event::Start if self.output_bytes > 0 || !self.call_ids.is_empty() => {
                self.fail(Error::upstream("the provider began its answer again"));
            }
            Event::Start => {}
            Event::Activity => self.has_content = true,
            Event::Usage { shown, billed } => (self.output.answer.usage, self.billed) = (Some(shown), Some(billed)),
            Event::ServiceTier(tier) => {
                if !tier.is_empty() && !self.service_tier.eq_ignore_ascii_case(tier) {
                    self.service_tier = format!("{tier:.32}").to_ascii_lowercase();
                }
            }
            Event::Stored(id) => {
                if self.relays && self.setup.style.stored && !id.is_empty() && self.count_part() {
                    self.stored_ids.push(format!("{id:.256}"));
                }
            }
            Event::Annex(name, value) => self.annex(name, value),
            Event::Unknown(what) => {
                self.has_content = true;
                if !self.relays {
                    self.notes.dropped(what);
                }
            }
            Event::Untranslatable(_) if self.relays => {}
            Event::Untranslatable(what) => self.fail(Error::upstream(format!("the provider sent {what}"))),
            Event::Stop(stop) => self.stop(stop),
            Event::Done => self.saw_terminal_event = true,
            Event::Failure(error) => self.fail(error),
        }
    }
}

impl Sequencer {
    pub fn new(setup: Arc<Setup>, upstream_streams: bool) -> Self {
        let relays = setup.may_relay && setup.streams == upstream_streams;
        let writer = protocols::reply_writer(setup.protocol, setup.style);
        Self {
            output: Output::new(setup.blank_answer.clone(), writer, setup.streams && !relays),
            setup,
            relays,
            lanes: Lanes::default(),
            stops: StopFilter::default(),
            held: HeldText::default(),
            has_reasoning: false,
            has_text: false,
            commentary: Commentary::default(),
            call_ids: BTreeSet::new(),
            parts_seen: 0,
            new_ids: Vec::new(),
            stored_ids: Vec::new(),
            output_bytes: 0,
            has_content: false,
            billed: None,
            service_tier: String::new(),
            notes: Degradations::default(),
            failure: None,
            saw_terminal_event: false,
        }
    }

    /// Settles the answer. A reply that never said why it stopped was cut short.
    pub fn finish(&mut self) -> Result<(), Error> {
        let Some(stop) = self.output.answer.stop.take() else {
            return Err(Error::upstream("the provider's reply ended before the answer was complete"));
        };
        self.flush_text();
        self.settle_commentary();
        self.lanes.finish(&mut self.output);
        let has_calls = self.output.answer.has_calls();
        let stop = match self.stops.matched.take().map_or(stop, Stop::Sequence) {
            Stop::Done | Stop::ToolCalls | Stop::Other(_) | Stop::Sequence(_) if has_calls => Stop::ToolCalls,
            Stop::ToolCalls => Stop::Done,
            stop => stop,
        };
        if let Some((kind, text)) =
            take(&mut self.held).release(&self.setup.plan, &self.output.answer, &stop, &mut self.notes)?
        {
            self.lanes.insert(kind, text, &mut self.output);
        }
        self.output.answer.stop = Some(stop);
        self.output.finish();
        Ok(())
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    /// False if there is nothing to keep, or no room for it.
    #[inline]
    fn count(&mut self, text: &Text<'_>) -> bool {
        self.output_bytes += text.as_str().len();
        self.has_content |= !text.is_empty();
        !text.is_empty() && self.has_room()
    }

    fn count_part(&mut self) -> bool {
        self.parts_seen += 1;
        self.has_room()
    }

    #[inline]
    fn has_room(&mut self) -> bool {
        let parts = self.parts_seen.max(self.output.answer.parts.len());
        if self.output_bytes + parts * PART_BYTES > MAX_REPLY_BYTES {
            self.fail(super::too_large());
        }
        self.failure.is_none()
    }

    fn seal(&mut self, opaque: Text<'_>, form: Form) {
        self.has_content = true;
        self.parts_seen += opaque.as_str().len() / PART_BYTES;
        let is_empty = opaque.is_empty();
        let sealed = PartKind::Reasoning { form, opaque: opaque.into_owned().filled() };
        let Some(alone) = self.lanes.seal(sealed, &mut self.output).filter(|_| !is_empty) else {
            return;
        };
        // Messages clients read the first block or the last as the answer. An empty thinking
        // block must not take that place for a signature that its issuer can do without.
        let is_optional = matches!(form, Form::OnPart | Form::Details) && self.call_ids.is_empty();
        let is_in_the_way = self.has_text || (form == Form::OnPart && !self.setup.plan.asked_for_reasoning);
        if !(self.setup.protocol == Protocol::Messages && is_optional && is_in_the_way) {
            self.has_reasoning = true;
            self.flush_text();
            self.lanes.insert(alone, Text::default(), &mut self.output);
        }
    }

    fn stop(&mut self, stop: Stop) {
        self.has_content = true;
        // These two protocols can say so themselves.
        let client_is_told = self.relays && matches!(self.setup.protocol, Protocol::Messages | Protocol::Responses);
        match &stop {
            Stop::Unusable(reason) if !client_is_told => {
                self.fail(Error::upstream(format!("the model's output is unusable: it ended with {reason:.64}")));
            }
            Stop::Other(_) if !self.relays => self.notes.note("stop_reason", "converted"),
            _ => {}
        }
        self.output.answer.stop = Some(stop);
    }

    fn annex(&mut self, name: &'static str, value: Json<'_>) {
        self.output.answer.annexes.retain(|(known, _)| *known != name);
        self.output.answer.annexes.push((name, annex::to_json(value, self.setup.has_operator_guardrail)));
    }
}
