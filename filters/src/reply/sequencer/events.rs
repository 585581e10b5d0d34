//! Takes each event in turn, and settles the answer at the end.

use std::mem::take;

use super::state::{PART_BYTES, Sequencer};
use crate::conversation::{Event, Events, Form, PartKind, Stop, Usage, UsageDetails};
use crate::json::{Json, Text};
use crate::reply::bedrock_fields;
use crate::{Error, ErrorKind, Protocol};

impl Events for Sequencer {
    fn usage_details(&mut self) -> &mut UsageDetails {
        &mut self.usage_details
    }

    fn is_copied(&self) -> bool {
        self.relays
    }

    fn last_call_id(&self) -> &str {
        &self.last_call_id
    }

    fn emit(&mut self, event: Event<'_>) {
        if let Some(transcript) = &mut self.transcript {
            transcript.note(&event);
        }
        let is_cut = self.stops.matched.is_some();
        match event {
            Event::Text(text) if self.think_tags.is_some() => self.tagged_text(&text),
            Event::Text(text) => self.text(PartKind::Text, &text),
            Event::Commentary(text) => self.commentary(&text),
            Event::Refusal(text) => self.text(PartKind::Refusal, &text),
            Event::Thought(text, form) => {
                // The server has taken the reasoning out itself.
                self.end_think_tags();
                self.thought(&text, form);
            }
            Event::Arguments { key, text } if self.round.is_some() && self.add_to_query(key, &text) => {}
            Event::Arguments { key, text } => {
                if self.count(&text) && !self.relays && !self.lanes.arguments(key, &text, &mut self.output) {
                    self.fail(Error::upstream("the provider sent more arguments for a tool call that had ended"));
                }
            }
            Event::Signature(..) | Event::Call { .. } | Event::Image { .. } if is_cut || !self.count_part() => {}
            Event::Signature(..) if self.round.as_ref().is_some_and(|round| round.has_other_issuer) => {
                self.degradations.dropped("reasoning");
            }
            Event::Signature(opaque, form) => self.sign(opaque, form),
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
                let is_commentary = self.commentary.is_open;
                self.end_commentary();
                self.count_part();
                self.flush_text();
                if is_commentary || !self.puts_off_end() {
                    self.lanes.end(key, &mut self.output);
                }
            }
            Event::Search(search) => self.search(search),
            Event::Citation(citation, anchor) => self.cite(*citation, anchor),
            // A gateway that retries inside one stream does this, and the two answers would be joined.
            Event::Start if self.output_bytes > 0 || !self.call_ids.is_empty() => {
                self.fail(Error::upstream("the provider began its answer again"));
            }
            Event::Start => {}
            Event::EmptyBlock => self.has_opened_block = true,
            Event::Activity => self.has_content = true,
            Event::Usage { shown, .. } if self.setup.plan.input_includes_cache => {
                let usage = Usage {
                    input: shown.input.checked_sub(shown.cache_read + shown.cache_write()).unwrap_or(shown.input),
                    ..shown
                };
                self.output.answer.usage = Some(usage);
                self.billed = Some(usage);
            }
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
            Event::BedrockField(name, value) => self.bedrock_field(name, value),
            Event::GuardrailIntervened => self.guardrail_intervened(),
            Event::Unknown(what) => {
                self.has_content = true;
                if !self.relays {
                    self.degradations.dropped(what);
                }
            }
            Event::Untranslatable(_) if self.relays => {}
            Event::Untranslatable(what) => self.fail(Error::upstream(format!("the provider sent {what}"))),
            Event::Amend(value, json) => self.patches.extend(self.relays.then(|| (value.span(), json))),
            Event::Irregular => self.stop_relaying(),
            Event::Supply(choice) => self.supplied.extend(self.relays.then_some(choice)),
            Event::Stop(stop) => self.stop(stop),
            Event::Done => self.saw_terminal_event = true,
            Event::Failure(error) => self.fail(error),
        }
    }
}

impl Sequencer {
    /// Settles the answer. A reply that never said why it stopped was cut short.
    pub fn finish(&mut self) -> Result<(), Error> {
        let Some(stop) = self.output.answer.stop.take() else {
            return Err(Error::upstream("the provider's reply ended before the answer was complete"));
        };
        self.end_think_tags();
        self.flush_text();
        self.settle_commentary();
        self.lanes.finish(&mut self.output);
        let has_calls = self.output.answer.has_calls();
        let stop = match self.stops.matched.take().map_or(stop, Stop::Sequence) {
            Stop::Done | Stop::ToolCalls | Stop::Other(_) | Stop::Sequence(_) if has_calls => Stop::ToolCalls,
            Stop::ToolCalls => Stop::Done,
            stop => stop,
        };
        let Some(stop) = self.end_round(stop) else { return Ok(()) };
        self.settle_searches();
        if let Some((kind, text)) =
            take(&mut self.held).release(&self.setup.plan, &self.output.answer, &stop, &mut self.degradations)?
        {
            self.lanes.insert(kind, text, &mut self.output);
        }
        self.conclude(stop);
        Ok(())
    }

    pub(super) fn conclude(&mut self, stop: Stop) {
        self.add_earlier_usage();
        self.output.answer.stop = Some(stop);
        self.output.finish();
    }

    fn sign(&mut self, opaque: Text<'_>, form: Form) {
        self.has_content = true;
        // Claude's own clients get its searches as they are.
        if form == Form::Search && self.setup.api.is_messages() && self.setup.protocol.unwrapped() == Protocol::Messages
        {
            return;
        }
        self.parts_seen += opaque.as_str().len() / PART_BYTES;
        let is_empty = opaque.is_empty();
        let signed = PartKind::Reasoning { form, opaque: opaque.into_owned().filled() };
        let Some(alone) = self.lanes.settle(signed, &mut self.output).filter(|_| !is_empty) else {
            return;
        };
        // Clients of Messages and Converse read the first block or the last as the answer. An empty thinking
        // block must not take that place for a signature that its issuer can do without.
        let is_optional = matches!(form, Form::OnPart | Form::Details) && self.call_ids.is_empty();
        let is_in_the_way = self.has_text || (form == Form::OnPart && !self.setup.plan.asked_for_reasoning);
        if !(self.client_reads_blocks() && is_optional && is_in_the_way) {
            self.has_reasoning = true;
            self.flush_text();
            self.lanes.insert(alone, Text::default(), &mut self.output);
        }
    }

    fn stop(&mut self, stop: Stop) {
        self.has_content = true;
        // The other protocols can say so themselves.
        let client_is_told = self.relays && !matches!(self.setup.protocol, Protocol::Chat | Protocol::Gemini);
        match &stop {
            Stop::Unusable(reason) if !client_is_told => {
                self.fail(Error::upstream(format!("the model's output is unusable: it ended with {reason:.64}")));
            }
            // An empty success would leave the client with no cause to shorten its prompt.
            Stop::ContextFull if !client_is_told && self.output_bytes == 0 && self.call_ids.is_empty() => {
                self.fail(Error::new(ErrorKind::ContextOverflow, "the prompt fills the model's context window"));
            }
            Stop::Other(_) if !self.relays => self.degradations.note("stop_reason", "converted"),
            _ => {}
        }
        self.output.answer.stop = Some(stop);
    }

    fn guardrail_intervened(&mut self) {
        let answer = &mut self.output.answer;
        if !std::mem::replace(&mut answer.guardrail_intervened, true) && self.setup.protocol == Protocol::Invoke {
            answer.bedrock_fields.push(("amazon-bedrock-guardrailAction", r#""INTERVENED""#.into()));
        }
    }

    fn bedrock_field(&mut self, name: &'static str, value: Json<'_>) {
        let is_invoke_trace = self.setup.protocol == Protocol::Invoke && name == "bedrock_trace";
        let name = if is_invoke_trace { "amazon-bedrock-trace" } else { name };
        self.output.answer.bedrock_fields.retain(|(known, _)| *known != name);
        self.output
            .answer
            .bedrock_fields
            .push((name, bedrock_fields::to_json(value, self.setup.has_operator_guardrail)));
    }
}
