use super::search;
use crate::Error;
use crate::conversation::{CallKind, Event, Events, Form, MediaKind, Stop, Usage};
use crate::json::{Json, Text};
use crate::protocols::ReplyReader;

#[derive(Debug, Default)]
pub(crate) struct Reader {
    calls_seen: u64,
    has_text: bool,
    has_searched: bool,
}

impl ReplyReader for Reader {
    fn event(&mut self, _name: &[u8], data: Json<'_>, events: &mut dyn Events) {
        self.whole(data, events);
    }

    fn whole(&mut self, body: Json<'_>, events: &mut dyn Events) {
        // Vertex may wrap an error in an array.
        let body = body.items().next().unwrap_or(body);
        let mut candidates = Json::ABSENT;
        for (key, value) in body.members() {
            match key {
                "candidates" => candidates = value,
                "usageMetadata" => read_usage(value, events),
                "promptFeedback" if value.has("blockReason") => events.emit(Event::Stop(Stop::Filtered)),
                "error" if value.present().is_some() => events.emit(Event::Failure(Error::in_reply(body))),
                _ => {}
            }
        }
        candidates.items().for_each(|candidate| self.read_candidate(candidate, events));
    }
}

impl Reader {
    fn read_candidate(&mut self, candidate: Json<'_>, events: &mut dyn Events) {
        let (mut content, mut grounding, mut reason) = (Json::ABSENT, Json::ABSENT, "");
        for (key, value) in candidate.members() {
            match key {
                "content" => content = value,
                "finishReason" => reason = value.word(),
                "index" if value.raw() != "0" => return events.emit(Event::Unknown("candidates")),
                "groundingMetadata" => grounding = value,
                "citationMetadata" if !value.is_empty() => events.emit(Event::Unknown("citations")),
                _ => {}
            }
        }
        match grounding.is_empty() {
            true => content.get("parts").items().for_each(|part| self.read_part(part, events)),
            false => self.read_grounded(content.get("parts"), grounding, events),
        }
        events.emit(Event::Stop(match reason {
            "" | "FINISH_REASON_UNSPECIFIED" => return,
            "STOP" => Stop::Done,
            "MAX_TOKENS" | "CONTINUATION" => Stop::Length,
            "SAFETY"
            | "RECITATION"
            | "LANGUAGE"
            | "BLOCKLIST"
            | "PROHIBITED_CONTENT"
            | "SPII"
            | "MODEL_ARMOR"
            | "ESCALATION"
            | "PUP_LIMITED_DISABLED"
            | "IMAGE_SAFETY"
            | "IMAGE_PROHIBITED_CONTENT"
            | "IMAGE_RECITATION" => Stop::Filtered,
            "MALFORMED_FUNCTION_CALL"
            | "MALFORMED_RESPONSE"
            | "UNEXPECTED_TOOL_CALL"
            | "TOO_MANY_TOOL_CALLS"
            | "MISSING_THOUGHT_SIGNATURE"
            | "NO_IMAGE"
            | "IMAGE_OTHER"
            | "OTHER" => Stop::Unusable(reason.to_owned()),
            other => Stop::Other(other.to_owned()),
        }));
    }

    /// A stream tells of its searches only in its last chunk. They go first if they can, and else cut no text in two.
    fn read_grounded(&mut self, parts: Json<'_>, grounding: Json<'_>, events: &mut dyn Events) {
        let (queries, details) = (search::queries(grounding).count() as u64, events.usage_details());
        details.searches = details.searches.max(queries);
        let is_new = queries > 0 && !std::mem::replace(&mut self.has_searched, true);
        let is_answer = |part: Json<'_>| !part.get("text").is_empty() && !part.get("thought").is_true();
        let answers = || (0..).zip(parts.items()).filter(|(_, part)| is_answer(*part)).map(|(at, _)| at);
        let (first, end) = (answers().next().unwrap_or(0), answers().last().map_or(0, |at| at + 1));
        let had_text = self.has_text;

        parts.items().take(first).for_each(|part| self.read_part(part, events));
        if is_new && !had_text {
            search::read_searches(grounding, events);
        }
        parts.items().take(end).skip(first).for_each(|part| self.read_part(part, events));
        search::read_citations(grounding, events);
        if is_new && had_text {
            search::read_searches(grounding, events);
        }
        parts.items().skip(end).for_each(|part| self.read_part(part, events));
    }

    fn read_part(&mut self, part: Json<'_>, events: &mut dyn Events) {
        let is_thought = part.get("thought").is_true();
        if is_thought {
            events.emit(Event::Thought(part.get("text").as_text(), Form::Block));
        }
        if let Some(signature) = part.get("thoughtSignature").as_text().filled() {
            if search::is_trace(part) && !events.is_copied() {
                return events.emit(Event::Signature(Text::plain(&format!("[{}]", part.raw())), Form::Search));
            }
            let form = if part.has("functionCall") {
                Form::OnCall
            } else if is_thought {
                Form::Block
            } else {
                Form::OnPart
            };
            events.emit(Event::Signature(signature, form));
        }
        for (kind, data) in part.members().filter(|(_, value)| value.present().is_some()) {
            match kind {
                "text" if !is_thought => {
                    self.has_text |= !data.is_empty();
                    events.emit(Event::Text(data.as_text()));
                }
                "text" | "thought" | "thoughtSignature" => {}
                "functionCall" if data.has("name") => {
                    self.calls_seen += 1;
                    let (key, id, name) = (self.calls_seen, data.get("id"), data.get("name").as_text());
                    events.emit(Event::Call { key, id, name, namespace: None, kind: CallKind::Function });
                    if let Some(arguments) = data.get("args").present() {
                        events.emit(Event::Arguments { key, text: Text::plain(arguments.raw()) });
                    }
                    events.emit(Event::End { key });
                }
                // A draft, which the model may have thrown away.
                "inlineData" if is_thought => events.emit(Event::Unknown("thought_image")),
                "inlineData" if MediaKind::of(data.get("mimeType").word()) == MediaKind::Image => {
                    events.emit(Event::Image {
                        mime: data.get("mimeType").as_text(),
                        base64: data.get("data").as_text(),
                    });
                }
                other => events.emit(Event::Unknown(other)),
            }
        }
    }
}

fn read_usage(usage: Json<'_>, events: &mut dyn Events) {
    let (mut prompt, mut cached, mut answer, mut thoughts, mut tool_prompt) = (None, 0, 0, 0, 0);
    let (mut audio, mut cached_audio) = (0, 0);
    for (key, value) in usage.members() {
        let count = || Usage::tokens(value).unwrap_or(0);
        match key {
            "promptTokenCount" => prompt = Some(count()),
            "cachedContentTokenCount" => cached = count(),
            "candidatesTokenCount" => answer = count(),
            "thoughtsTokenCount" => thoughts = count(),
            "toolUsePromptTokenCount" => tool_prompt = count(),
            "serviceTier" => events.emit(Event::ServiceTier(value.word())),
            // Vertex's word for the tier.
            "trafficType" => events.emit(Event::ServiceTier(value.word().trim_start_matches("ON_DEMAND_"))),
            "promptTokensDetails" => audio = tokens_of("AUDIO", value),
            "cacheTokensDetails" => cached_audio = tokens_of("AUDIO", value),
            "candidatesTokensDetails" => {
                let details = events.usage_details();
                details.audio_output = tokens_of("AUDIO", value);
                details.image_output = tokens_of("IMAGE", value);
            }
            _ => {}
        }
    }
    if let Some(prompt) = prompt {
        events.usage_details().audio_input = u64::saturating_sub(audio, cached_audio);
        let shown = Usage { output: answer + thoughts, reasoning: thoughts, ..Usage::of_prompt(prompt, cached, 0) };
        // What hosted tools fed the model is charged, but is no part of the client's prompt.
        events.emit(Event::Usage { shown, billed: Usage { input: shown.input + tool_prompt, ..shown } });
    }
}

fn tokens_of(modality: &str, details: Json<'_>) -> u64 {
    let entry = details.items().find(|entry| entry.get("modality").word() == modality);
    entry.and_then(|entry| Usage::tokens(entry.get("tokenCount"))).unwrap_or(0)
}
