use std::mem::take;

use super::read_calls::Calls;
use super::{OUTPUT_TOKENS, PROMPT_TOKENS};
use crate::conversation::{Event, Events, Form, Stop};
use crate::json::{Json, Kind, Text, WriteJson};
use crate::protocols::{ReplyReader, openai};
use crate::{Error, encoding};

#[derive(Debug, Default)]
pub(crate) struct Reader {
    calls: Calls,
    details: Details,
}

impl ReplyReader for Reader {
    fn event(&mut self, _name: &[u8], data: Json<'_>, events: &mut dyn Events) {
        self.read(data, false, events);
    }

    fn whole(&mut self, body: Json<'_>, events: &mut dyn Events) {
        self.read(body, true, events);
    }

    fn held_bytes(&self) -> usize {
        self.calls.held_bytes() + self.details.sealed.len() + self.details.text.as_str().len()
    }
}

impl Reader {
    fn read(&mut self, reply: Json<'_>, is_whole: bool, events: &mut dyn Events) {
        let mut choices = Json::ABSENT;
        for (key, value) in reply.members().filter(|(_, value)| !value.is_empty()) {
            match key {
                "choices" => choices = value,
                "usage" | "x_groq" => {
                    let usage = openai::read_usage(value.get("usage").or(value), PROMPT_TOKENS, OUTPUT_TOKENS);
                    usage.into_iter().for_each(|usage| events.emit(Event::usage(usage)));
                }
                "service_tier" => events.emit(Event::ServiceTier(value.word())),
                "error" => events.emit(Event::Failure(Error::in_reply(reply))),
                "object" if value.word() == "error" => events.emit(Event::Failure(Error::in_reply(reply))),
                "citations" | "search_results" => events.emit(Event::Unknown(key)),
                _ => {}
            }
        }
        for choice in choices.items() {
            if choice.get("index").as_count().unwrap_or(0) > 0 {
                events.emit(Event::Unknown("choices"));
                continue;
            }
            let (first, second) = if is_whole { ("message", "delta") } else { ("delta", "message") };
            let message = choice.get(first).present().unwrap_or_else(|| choice.get(second));
            self.read_message(message, is_whole, events);
            match choice.get("finish_reason").word() {
                "" if is_whole && message.present().is_some() => self.stop("stop", choice, events),
                "" => {}
                reason => self.stop(reason, choice, events),
            }
        }
    }

    fn read_message(&mut self, message: Json<'_>, is_whole: bool, events: &mut dyn Events) {
        let (mut thought, mut content, mut refusal, mut calls) = (None, Json::ABSENT, Json::ABSENT, Json::ABSENT);
        for (key, value) in message.members().filter(|(_, value)| !value.is_empty()) {
            match key {
                "content" => content = value,
                "tool_calls" => calls = value,
                "refusal" => refusal = value,
                "reasoning_content" => thought = Some(Event::Thought(value.as_text(), Form::ReasoningContent)),
                "reasoning" => thought = thought.or(Some(Event::Thought(value.as_text(), Form::Reasoning))),
                "reasoning_details" => value.items().for_each(|detail| self.details.add(detail)),
                super::IMAGES => value.items().for_each(|image| read_part(image, events)),
                "role" | "name" | "channel" => {}
                other => events.emit(Event::Unknown(other)),
            }
        }
        thought.into_iter().for_each(|thought| events.emit(thought));
        if content.or(calls).present().is_some() {
            self.details.flush(events);
        }
        match content.kind() {
            Kind::String => events.emit(Event::Text(content.as_text())),
            _ => content.items().for_each(|part| read_part(part, events)),
        }
        if refusal.present().is_some() {
            events.emit(Event::Refusal(refusal.as_text()));
        }
        calls.items().for_each(|fragment| self.calls.read(fragment, is_whole, events));
    }

    fn stop(&mut self, reason: &str, choice: Json<'_>, events: &mut dyn Events) {
        self.details.flush(events);
        events.emit(Event::Stop(match reason {
            _ if self.calls.has_nameless() => Stop::Unusable("a tool call with no name".into()),
            "stop" | "eos" | "end_turn" => Stop::Done,
            "tool_calls" | "function_call" => Stop::ToolCalls,
            "length" | "model_length" => Stop::Length,
            "content_filter" | "sensitive" => Stop::Filtered,
            "error" if choice.has("error") => {
                return events.emit(Event::Failure(Error::in_reply(choice)));
            }
            "error" | "abort" | "network_error" | "insufficient_system_resource" => Stop::Unusable(reason.to_owned()),
            other => Stop::Other(other.to_owned()),
        }));
    }
}

/// Mistral answers in parts, and OpenRouter adds images.
fn read_part(part: Json<'_>, events: &mut dyn Events) {
    match part.get("type").word() {
        "text" => events.emit(Event::Text(part.get("text").as_text())),
        "thinking" => {
            let pieces = part.get("thinking").items();
            pieces.for_each(|piece| events.emit(Event::Thought(piece.get("text").as_text(), Form::Block)));
        }
        other => match encoding::read_data_url(part.get("image_url").get("url").word()) {
            Some((mime, base64)) => events.emit(Event::Image { mime, base64 }),
            None => events.emit(Event::Unknown(other)),
        },
    }
}

/// OpenRouter's `reasoning_details`, joined up again: a stream spreads one entry's text over many.
#[derive(Debug, Default)]
struct Details {
    /// Entries that hold a signature or encrypted data, as the items of a JSON array.
    sealed: Vec<u8>,
    /// Text that a signature may yet cover.
    text: Text<'static>,
}

impl Details {
    fn add(&mut self, detail: Json<'_>) {
        self.text.push(&detail.get("text").as_text());
        if detail.get("signature").or(detail.get("data")).is_empty() {
            return;
        }
        let text = take(&mut self.text);
        self.sealed.object(|out| {
            detail.members().filter(|(key, _)| *key != "text").for_each(|(key, value)| out.key(key).raw(value.raw()));
            out.optional("text", detail.has("signature").then_some(&text), Vec::text);
        });
    }

    fn flush(&mut self, events: &mut dyn Events) {
        if !self.sealed.is_empty() {
            let list = format!("[{}]", String::from_utf8_lossy(&take(&mut self.sealed)));
            events.emit(Event::Seal(Text::plain(&list), Form::Details));
        }
    }
}
