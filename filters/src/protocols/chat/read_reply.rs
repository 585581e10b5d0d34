use std::mem::take;

use super::names;
use super::names::{OUTPUT_TOKENS, PROMPT_TOKENS};
use super::read_calls::Calls;
use super::search::Sources;
use crate::conversation::{Event, Events, Form, Stop, Usage};
use crate::json::{Json, Kind, Text, WriteJson};
use crate::protocols::{ReplyReader, openai};
use crate::{Error, media_type};

#[derive(Debug, Default)]
pub(crate) struct Reader {
    calls: Calls,
    details: Details,
    sources: Option<Box<Sources>>,
    has_usage: bool,
    has_stopped: bool,
}

impl ReplyReader for Reader {
    fn event(&mut self, _name: &[u8], data: Json<'_>, events: &mut dyn Events) {
        self.read(data, false, events);
    }

    fn whole(&mut self, body: Json<'_>, events: &mut dyn Events) {
        self.read(body, true, events);
    }

    /// Some servers give no finish reason. Their usage and their last line together still show a whole answer.
    fn done(&mut self, events: &mut dyn Events) {
        self.calls.finish(events);
        if self.has_usage && !self.has_stopped && !self.calls.is_cut_short() {
            let reason = if self.calls.is_empty() { "stop" } else { "tool_calls" };
            self.stop(reason, Json::ABSENT, events);
            events.emit(Event::Supply(format!(r#""delta":{{}},"finish_reason":"{reason}""#)));
        }
    }

    fn held_bytes(&self) -> usize {
        let sources = self.sources.as_ref().map_or(0, |sources| sources.bytes);
        sources + self.calls.held_bytes() + self.details.signed.len() + self.details.text.as_str().len()
    }
}

impl Reader {
    fn read(&mut self, reply: Json<'_>, is_whole: bool, events: &mut dyn Events) {
        let mut choices = Json::ABSENT;
        for (key, value) in reply.members() {
            match key {
                "usage" if value.kind() == Kind::Object => {
                    let counts = self.read_usage(value, events);
                    mend_usage(value, counts, is_whole, events);
                }
                _ if value.is_empty() => {}
                "choices" => choices = value,
                "x_groq" => _ = self.read_usage(value.get("usage"), events),
                "service_tier" => events.emit(Event::ServiceTier(value.word())),
                "error" => events.emit(Event::Failure(Error::in_reply(reply))),
                "object" if value.word() == "error" => events.emit(Event::Failure(Error::in_reply(reply))),
                // MiniMax's own place for a failure.
                "base_resp" if value.get("status_code").as_count().is_some_and(|code| code != 0) => {
                    events.emit(Event::Failure(Error::in_reply(value)));
                }
                "citations" | "search_results" if !events.is_copied() => self.sources().read_listed(reply, events),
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
            // Azure's notes on its filters have none, and typed clients fail on that.
            if !is_whole
                && message.present().is_none()
                && choice.members().all(|(key, _)| key != "delta")
                && choice.has("index")
            {
                events.emit(Event::Amend(choice.get("index"), r#"0,"delta":{}"#.into()));
            }
            self.read_message(message, is_whole, events);
            // Moonshot's place for it.
            if let Some(usage) = choice.get("usage").present() {
                self.read_usage(usage, events);
            }
            match choice.get("finish_reason").word() {
                "" if is_whole && message.present().is_some() => self.stop("stop", choice, events),
                "" => {}
                reason => self.stop(reason, choice, events),
            }
        }
    }

    fn sources(&mut self) -> &mut Sources {
        self.sources.get_or_insert_default()
    }

    fn read_usage(&mut self, usage: Json<'_>, events: &mut dyn Events) -> Option<Usage> {
        let counts = openai::read_usage(usage, PROMPT_TOKENS, OUTPUT_TOKENS)?;
        self.has_usage = true;
        openai::read_usage_details(usage, PROMPT_TOKENS, OUTPUT_TOKENS, events.usage_details());
        // OpenRouter's count.
        if let Some(searches) = Usage::tokens(usage.get("server_tool_use_details").get("web_search_requests")) {
            events.usage_details().searches = searches;
        }
        events.emit(Event::usage(counts));
        Some(counts)
    }

    fn read_message(&mut self, message: Json<'_>, is_whole: bool, events: &mut dyn Events) {
        let (mut thought, mut content, mut refusal, mut calls) = (None, Json::ABSENT, Json::ABSENT, Json::ABSENT);
        for (key, value) in message.members() {
            match key {
                // Clients take any list for a call.
                "tool_calls" if value.raw() == "[]" => events.emit(Event::Amend(value, "null".into())),
                _ if value.is_empty() => {}
                "content" => content = value,
                "tool_calls" => calls = value,
                "refusal" => refusal = value,
                "reasoning_content" => thought = Some(Event::Thought(value.as_text(), Form::ReasoningContent)),
                "reasoning" => thought = thought.or(Some(Event::Thought(value.as_text(), Form::Reasoning))),
                "reasoning_details" => value.items().for_each(|detail| self.details.add(detail)),
                names::IMAGES => value.items().for_each(|image| read_part(image, events)),
                "role" | "name" | "channel" => {}
                // A search model searches once for each request, and says so in no other way.
                "annotations" if value.items().any(|note| note.get("type").word() == "url_citation") => {
                    events.usage_details().searches = events.usage_details().searches.max(1);
                    self.sources().read_annotations(value, events);
                    if is_whole {
                        self.sources().tell_of_search(events);
                    }
                }
                "executed_tools" => {
                    events.emit(Event::Activity);
                    self.sources().read_executed_tools(value, events);
                }
                other => events.emit(Event::Unknown(other)),
            }
        }
        if content.items().any(|part| part.get("type").word() == "thinking") {
            events.emit(Event::Irregular);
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
        if calls.present().is_some() {
            self.calls.read(calls, is_whole, events);
        }
    }

    fn stop(&mut self, reason: &str, choice: Json<'_>, events: &mut dyn Events) {
        self.has_stopped = true;
        self.sources.iter_mut().for_each(|sources| sources.finish(events));
        self.details.flush(events);
        self.calls.finish(events);
        // Clients run calls only on this reason.
        if reason == "stop" && !self.calls.is_empty() {
            events.emit(Event::Amend(choice.get("finish_reason"), r#""tool_calls""#.into()));
        }
        // vLLM and SGLang say which sequence they met, or give a token's number.
        let sequence = choice.get("stop_reason").or(choice.get("matched_stop")).as_text().filled();
        events.emit(Event::Stop(match reason {
            _ if self.calls.has_nameless() => Stop::Unusable("a tool call with no name".into()),
            "stop" if let Some(sequence) = sequence => Stop::Sequence(sequence.into_owned()),
            "stop" | "eos" | "end_turn" => Stop::Done,
            "tool_calls" | "function_call" => Stop::ToolCalls,
            "length" | "model_length" => Stop::Length,
            "model_context_window_exceeded" => Stop::ContextFull,
            "content_filter" | "sensitive" => Stop::Filtered,
            "error" if choice.has("error") => {
                return events.emit(Event::Failure(Error::in_reply(choice)));
            }
            "error" | "abort" | "network_error" | "insufficient_system_resource" => Stop::Unusable(reason.to_owned()),
            other => Stop::Other(other.to_owned()),
        }));
    }
}

/// Typed clients fail on a usage that lacks one of its three counts, and all take reasoning to be part of the output.
fn mend_usage(usage: Json<'_>, read: Option<Usage>, is_whole: bool, events: &mut dyn Events) {
    const KEYS: [&str; 3] = ["prompt_tokens", "completion_tokens", "total_tokens"];
    let counts = KEYS.map(|key| Usage::tokens(usage.get(key)));
    let mended = match counts {
        [Some(_), Some(output), Some(_)] => {
            let whole = read.map_or(output, |usage| usage.output);
            if whole > output {
                events.emit(Event::Amend(usage.get(KEYS[1]), whole.to_string()));
            }
            return;
        }
        [None, None, None] if !is_whole => "null".to_owned(),
        [prompt, output, total] => Vec::written(|out| {
            let (prompt, output) = (prompt.unwrap_or(0), output.unwrap_or(0));
            out.object(|out| {
                KEYS.into_iter()
                    .zip([prompt, output, total.unwrap_or(prompt + output)])
                    .for_each(|(key, count)| out.key(key).count(count));
                usage
                    .members()
                    .filter(|(key, _)| !KEYS.contains(key))
                    .for_each(|(key, value)| out.key(key).raw(value.raw()));
            });
        }),
    };
    events.emit(Event::Amend(usage, mended));
}

/// Mistral answers in parts, and OpenRouter adds images.
fn read_part(part: Json<'_>, events: &mut dyn Events) {
    match part.get("type").word() {
        "text" => events.emit(Event::Text(part.get("text").as_text())),
        "thinking" => {
            let pieces = part.get("thinking").items();
            pieces.for_each(|piece| events.emit(Event::Thought(piece.get("text").as_text(), Form::Block)));
        }
        other => match media_type::read_data_url(part.get("image_url").get("url").word()) {
            Some((mime, base64)) => events.emit(Event::Image { mime, base64 }),
            None => events.emit(Event::Unknown(other)),
        },
    }
}

/// OpenRouter's `reasoning_details`, joined up again: a stream spreads one entry's text over many.
#[derive(Debug, Default)]
struct Details {
    /// Entries that hold a signature or encrypted data, as the items of a JSON array.
    signed: Vec<u8>,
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
        self.signed.object(|out| {
            detail.members().filter(|(key, _)| *key != "text").for_each(|(key, value)| out.key(key).raw(value.raw()));
            out.optional("text", detail.has("signature").then_some(&text), Vec::text);
        });
    }

    fn flush(&mut self, events: &mut dyn Events) {
        if !self.signed.is_empty() {
            let list = format!("[{}]", String::from_utf8_lossy(&take(&mut self.signed)));
            events.emit(Event::Signature(Text::plain(&list), Form::Details));
        }
    }
}
