use std::collections::BTreeMap;

use super::names::{OUTPUT_TOKENS, PROMPT_TOKENS, TOOL_SEARCH};
use super::search;
use crate::Error;
use crate::conversation::{CallKind, Event, Events, Form, Stop, Usage, UsageDetails};
use crate::json::{Json, Text};
use crate::protocols::{ReplyReader, openai};

#[derive(Debug, Default)]
pub(crate) struct Reader {
    /// By output index. Hosts differ in which events they send, so each item is read from the
    /// first that has it: its deltas, its `done` event, or the terminal event.
    items: BTreeMap<u64, Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    announced: bool,
    streamed: bool,
    is_commentary: bool,
    /// The deltas of a text or a call, until its `done` event, which may hold more.
    so_far: Text<'static>,
    done: bool,
}

impl Progress {
    fn said<'t>(&self, text: Text<'t>) -> Event<'t> {
        if self.is_commentary { Event::Commentary(text) } else { Event::Text(text) }
    }

    /// What `whole` has beyond the deltas.
    fn remainder(&mut self, whole: &Text<'_>) -> Option<Text<'static>> {
        let so_far = std::mem::take(&mut self.so_far);
        if so_far == *whole {
            return None;
        }
        // Two events need not escape a character alike.
        let (whole, so_far) = (whole.decode(), so_far.decode());
        let rest = whole.strip_prefix(&*so_far)?;
        Text::plain(rest).filled()
    }
}

impl ReplyReader for Reader {
    fn event(&mut self, _name: &[u8], data: Json<'_>, events: &mut dyn Events) {
        let key = data.get("output_index").as_count().unwrap_or(0);
        let (kind, text) = (data.get("type").word(), data.get("delta").as_text());
        let delta = match kind.strip_prefix("response.").unwrap_or(kind) {
            "output_text.delta" => Event::Text(text),
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => Event::Arguments { key, text },
            "reasoning_summary_text.delta" | "reasoning_text.delta" => Event::Thought(text, Form::Block),
            "refusal.delta" => Event::Refusal(text),
            other => return self.read_lifecycle(other, key, data, events),
        };
        let progress = self.items.entry(key).or_default();
        match &delta {
            // Arguments for a call that was never announced are read from its `done` event.
            Event::Arguments { .. } if !progress.announced => return,
            Event::Text(text) | Event::Arguments { text, .. } => progress.so_far.push(text),
            _ => {}
        }
        progress.streamed |= !data.get("delta").is_empty();
        events.emit(if let Event::Text(text) = delta { progress.said(text) } else { delta });
    }

    fn whole(&mut self, body: Json<'_>, events: &mut dyn Events) {
        self.read_response(body, body.get("status").word(), events);
    }

    fn held_bytes(&self) -> usize {
        self.items.len() * 2 * size_of::<(u64, Progress)>()
    }
}

impl Reader {
    fn read_lifecycle(&mut self, kind: &str, key: u64, data: Json<'_>, events: &mut dyn Events) {
        match kind {
            "output_item.added" => self.announce(key, data.get("item"), events),
            "output_item.done" => self.finish_item(key, data.get("item"), events),
            "reasoning_summary_part.added" if self.items.get(&key).is_some_and(|item| item.streamed) => {
                events.emit(Event::Thought(Text::escaped(r"\n\n"), Form::Block));
            }
            "completed" | "incomplete" | "failed" | "cancelled" => {
                self.read_response(data.get("response"), kind, events);
                events.emit(Event::Done);
            }
            "error" => events.emit(Event::Failure(Error::in_reply(data))),
            "" if data.has("error") => events.emit(Event::Failure(Error::in_reply(data))),
            "created" => events.emit(Event::Start),
            "queued" | "in_progress" | "keepalive" | "ping" => {}
            // These restate an item, and an unknown item is reported once, when it is done.
            _ if data.has("output_index") => {}
            other => events.emit(Event::Unknown(other)),
        }
    }

    fn announce(&mut self, key: u64, item: Json<'_>, events: &mut dyn Events) {
        let is_block = matches!(item.get("type").word(), "message" | "reasoning");
        events.emit(if is_block { Event::EmptyBlock } else { Event::Activity });
        let (kind, name) = match item.get("type").word() {
            "function_call" => (CallKind::Function, item.get("name").as_text()),
            "custom_tool_call" => (CallKind::Custom, item.get("name").as_text()),
            "tool_search_call" if item.get("execution").word() == "client" => {
                (CallKind::ToolSearch, Text::escaped(TOOL_SEARCH))
            }
            "message" => {
                self.items.entry(key).or_default().is_commentary = item.get("phase").word() == "commentary";
                return;
            }
            _ => return,
        };
        let progress = self.items.entry(key).or_default();
        if !progress.announced && !name.is_empty() {
            progress.announced = true;
            events.emit(Event::Call {
                key,
                id: item.get("call_id"),
                name,
                namespace: openai::read_namespace(item),
                kind,
            });
        }
    }

    fn finish_item(&mut self, key: u64, item: Json<'_>, events: &mut dyn Events) {
        self.announce(key, item, events);
        let progress = self.items.entry(key).or_default();
        progress.done = true;
        read_fee(item, events.usage_details());
        let streamed = progress.streamed;
        let unstreamed = |key| item.get(key).items().filter(|_| !streamed);
        match item.get("type").word() {
            "message" => {
                unstreamed("content").for_each(|part| match part.get("type").word() {
                    "output_text" | "text" => events.emit(progress.said(part.get("text").as_text())),
                    "refusal" => events.emit(Event::Refusal(part.get("refusal").as_text())),
                    other => events.emit(Event::Unknown(other)),
                });
                let texts = || Vec::from_iter(item.get("content").items().map(|part| part.get("text").word()));
                if streamed && let Some(text) = progress.remainder(&Text::concat(&texts())) {
                    events.emit(progress.said(text));
                }
                search::read_citations(item, events);
            }
            "web_search_call" => events.emit(match search::read_search(item) {
                Some(search) => Event::Search(Box::new(search)),
                None => Event::Unknown(item.get("action").get("type").word()),
            }),
            "reasoning" => {
                let texts = unstreamed("summary").chain(unstreamed("content")).map(|part| part.get("text").word());
                let pieces = texts.flat_map(|text| [r"\n\n", text]).skip(1);
                pieces.for_each(|piece| events.emit(Event::Thought(Text::escaped(piece), Form::Block)));
                events.emit(Event::Signature(item.get("encrypted_content").as_text(), Form::Block));
            }
            _ if progress.announced => {
                let input = item.get("arguments").or(item.get("input"));
                let whole = if input.members().next().is_some() { Text::plain(input.raw()) } else { input.as_text() };
                if let Some(text) = if streamed { progress.remainder(&whole) } else { Some(whole) } {
                    events.emit(Event::Arguments { key, text });
                }
            }
            "image_generation_call" if item.has("result") => {
                let format =
                    Some(item.get("output_format").word()).filter(|format| !format.is_empty()).unwrap_or("png");
                events.emit(Event::Image {
                    mime: Text::concat(&["image/", format]),
                    base64: item.get("result").as_text(),
                });
            }
            other => events.emit(Event::Unknown(other)),
        }
        events.emit(Event::Stored(item.get("id").word()));
        events.emit(Event::End { key });
    }

    fn read_response(&mut self, response: Json<'_>, status: &str, events: &mut dyn Events) {
        read_usage(response, events);
        events.emit(Event::ServiceTier(response.get("service_tier").word()));
        if status == "failed" || response.has("error") {
            let reason = response.get("error").present().map(Error::in_reply);
            return events
                .emit(Event::Failure(reason.unwrap_or_else(|| Error::upstream("the provider's response failed"))));
        }
        for (key, item) in (0..).zip(response.get("output").items()) {
            if !self.items.get(&key).is_some_and(|progress| progress.done) {
                self.finish_item(key, item, events);
            }
        }
        read_tool_usage(response.get("tool_usage"), events.usage_details());
        events.emit(Event::Stored(response.get("id").word()));
        events.emit(Event::Stop(match (status, response.get("incomplete_details").get("reason").word()) {
            ("", _) if !response.has("output") => return,
            ("completed" | "", _) => Stop::Done,
            ("incomplete", "content_filter") => Stop::Filtered,
            ("incomplete", _) => Stop::Length,
            (other, _) => Stop::Unusable(format!("the status {other}")),
        }));
    }
}

fn read_usage(response: Json<'_>, events: &mut dyn Events) {
    let usage = response.get("usage");
    let Some(shown) = openai::read_usage(usage, PROMPT_TOKENS, OUTPUT_TOKENS) else { return };
    let (mut billed, details) = (shown, events.usage_details());
    openai::read_usage_details(usage, PROMPT_TOKENS, OUTPUT_TOKENS, details);
    // The image tool is a model with counts of its own.
    let drawn = openai::read_usage(response.get("tool_usage").get("image_gen"), PROMPT_TOKENS, OUTPUT_TOKENS);
    if let Some(drawn) = drawn.filter(|drawn| drawn.output > 0) {
        let tool = response.get("tools").items().find(|tool| tool.get("type").word() == "image_generation");
        let model = tool.map(|tool| tool.get("model").word()).filter(|model| !model.is_empty());
        details.by_model = vec![(format!("{:.128}", model.unwrap_or("gpt-image-1")), drawn)];
        billed += drawn;
    }
    events.emit(Event::Usage { shown, billed });
}

fn read_fee(item: Json<'_>, details: &mut UsageDetails) {
    match item.get("type").word() {
        // Opening a page that was found is free.
        "web_search_call" => {
            details.searches += u64::from(matches!(item.get("action").get("type").word(), "search" | ""))
        }
        "code_interpreter_call" | "file_search_call" | "image_generation_call" => details.has_other_fees = true,
        _ => {}
    }
}

/// The provider's own count beats ours.
fn read_tool_usage(usage: Json<'_>, details: &mut UsageDetails) {
    if let Some(searches) = Usage::tokens(usage.get("web_search").get("num_requests")) {
        details.searches = searches;
    }
}
