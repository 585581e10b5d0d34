use std::mem::take;

use super::search;
use crate::Error;
use crate::conversation::{CallKind, Event, Events, Form, Stop, Usage};
use crate::json::{Json, Text, WriteJson};
use crate::protocols::{ReplyReader, citations::BlockCitations, search_options};

/// Far more than one reply has. Each costs a look-up of a price.
const MAX_NAMED_RUNS: usize = 64;
/// Far more than a model starts at once.
const MAX_OPEN_SEARCHES: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Reader {
    usage: Usage,
    /// The open thinking block's signature so far.
    signature: Text<'static>,
    guardrail_intervened: bool,
    citations: BlockCitations,
    pending: Option<Box<Pending>>,
}

/// What cannot be passed on yet.
#[derive(Debug, Default)]
struct Pending {
    /// Searches with no result so far, by block: the id, and the input.
    searches: Vec<(u64, Text<'static>, Text<'static>)>,
    bytes: usize,
}

impl ReplyReader for Reader {
    fn event(&mut self, _name: &[u8], data: Json<'_>, events: &mut dyn Events) {
        let key = || data.get("index").as_count().unwrap_or(0);
        match data.get("type").word() {
            "content_block_delta" => return self.delta(key(), data.get("delta"), events),
            "content_block_start" => self.open(key(), data.get("content_block"), events),
            "content_block_stop" => self.close(key(), events),
            "message_start" => {
                events.emit(Event::Start);
                self.read_usage(data.get("message").get("usage"), events);
            }
            "message_delta" => self.read_ending(data.get("delta"), data, events),
            "message_stop" => {
                self.read_usage(data.get("usage"), events);
                self.read_bedrock_members(data, events);
                return events.emit(Event::Done);
            }
            "error" => events.emit(Event::Failure(Error::in_reply(data))),
            "ping" | "" => {}
            other => events.emit(Event::Unknown(other)),
        }
        self.read_bedrock_members(data, events);
    }

    fn whole(&mut self, body: Json<'_>, events: &mut dyn Events) {
        if body.has("error") {
            return events.emit(Event::Failure(Error::in_reply(body)));
        }
        for (key, block) in (0..).zip(body.get("content").items()) {
            self.open(key, block, events);
            self.close(key, events);
        }
        self.read_ending(body, body, events);
        self.read_bedrock_members(body, events);
    }

    fn held_bytes(&self) -> usize {
        self.citations.bytes + self.pending.as_ref().map_or(0, |pending| pending.bytes)
    }
}

impl Reader {
    fn open(&mut self, key: u64, block: Json<'_>, events: &mut dyn Events) {
        let kind = block.get("type").word();
        events.emit(if matches!(kind, "text" | "thinking") { Event::EmptyBlock } else { Event::Activity });
        match kind {
            "text" => events.emit(Event::Text(block.get("text").as_text())),
            "thinking" => {
                events.emit(Event::Thought(block.get("thinking").as_text(), Form::Block));
                self.signature = block.get("signature").as_text().into_owned();
            }
            "redacted_thinking" => events.emit(Event::Signature(block.get("data").as_text(), Form::Redacted)),
            "tool_use" => {
                let (id, name) = (block.get("id"), block.get("name").as_text());
                events.emit(Event::Call { key, id, name, namespace: None, kind: CallKind::Function });
                if !block.get("input").is_empty() {
                    events.emit(Event::Arguments { key, text: Text::plain(block.get("input").raw()) });
                }
            }
            _ if events.is_copied() => {}
            "server_tool_use" if search::is_call(block) => self.open_search(key, block),
            "web_search_tool_result" => self.end_search(block, events),
            other => events.emit(Event::Unknown(other)),
        }
        block.get("citations").items().for_each(|citation| self.keep_citation(citation, events));
    }

    fn open_search(&mut self, key: u64, call: Json<'_>) {
        let (pending, input) = (self.pending.get_or_insert_default(), call.get("input"));
        if pending.searches.len() < MAX_OPEN_SEARCHES {
            let input = if input.is_empty() { Text::default() } else { Text::plain(input.raw()) };
            pending.bytes += call.raw().len();
            pending.searches.push((key, call.get("id").as_text().into_owned(), input));
        }
    }

    fn end_search(&mut self, result: Json<'_>, events: &mut dyn Events) {
        let (searches, id) = (&mut self.pending.get_or_insert_default().searches, result.get("tool_use_id").as_text());
        let call = searches.iter().position(|(_, known, _)| *known == id).or((!searches.is_empty()).then_some(0));
        let query = call.map(|at| search_options::read_query(&searches.remove(at).2)).unwrap_or_default();
        let search = search::read_search(query, result);
        let trace = Vec::written(|out| {
            out.array(|out| {
                search::write_call(&id, &search_options::input_of(&search), out);
                search::write_result(&id, &search, out);
            });
        });
        events.emit(Event::Search(Box::new(search)));
        events.emit(Event::Signature(Text::plain(&trace), Form::Search));
    }

    fn keep_citation(&mut self, citation: Json<'_>, events: &mut dyn Events) {
        self.citations.keep(citation, search::read_citation(citation), events);
    }

    /// False if the block is no search.
    fn add_search_input(&mut self, key: u64, text: &Text<'_>) -> bool {
        let Some(pending) = &mut self.pending else { return false };
        let Some((.., input)) = pending.searches.iter_mut().find(|(block, ..)| *block == key) else { return false };
        pending.bytes += text.as_str().len();
        input.push(text);
        true
    }

    fn delta(&mut self, key: u64, delta: Json<'_>, events: &mut dyn Events) {
        events.emit(match delta.get("type").word() {
            "text_delta" => Event::Text(delta.get("text").as_text()),
            "input_json_delta" => match delta.get("partial_json").as_text() {
                text if self.add_search_input(key, &text) => return,
                text => Event::Arguments { key, text },
            },
            "citations_delta" => return self.keep_citation(delta.get("citation"), events),
            "thinking_delta" => Event::Thought(delta.get("thinking").as_text(), Form::Block),
            "signature_delta" => {
                return self.signature = delta.get("signature").as_text().into_owned();
            }
            other => Event::Unknown(other.strip_suffix("_delta").unwrap_or(other)),
        });
    }

    fn close(&mut self, key: u64, events: &mut dyn Events) {
        if let Some(signature) = take(&mut self.signature).filled() {
            events.emit(Event::Signature(signature, Form::Block));
        }
        self.citations.release(events);
        events.emit(Event::End { key });
    }

    fn read_ending(&mut self, ending: Json<'_>, holder: Json<'_>, events: &mut dyn Events) {
        self.read_usage(holder.get("usage"), events);
        // The turn has paused before this search was run.
        if self.pending.as_ref().is_some_and(|pending| !pending.searches.is_empty()) {
            events.emit(Event::Unknown("server_tool_use"));
        }
        events.emit(Event::Stop(match ending.get("stop_reason").word() {
            "" => return,
            _ if self.guardrail_intervened => Stop::Filtered,
            "end_turn" => Stop::Done,
            "stop_sequence" => Stop::Sequence(ending.get("stop_sequence").as_text().into_owned()),
            "tool_use" => Stop::ToolCalls,
            "max_tokens" => Stop::Length,
            "model_context_window_exceeded" => Stop::ContextFull,
            "refusal" | "guardrail_intervened" => Stop::Filtered,
            reason @ "schema_enforcement_failed" => Stop::Unusable(reason.to_owned()),
            other => Stop::Other(other.to_owned()),
        }));
    }

    fn read_usage(&mut self, usage: Json<'_>, events: &mut dyn Events) {
        if usage.is_empty() {
            return;
        }
        self.usage = updated(self.usage, usage);
        // With compaction the model runs more than once, and the top-level counts show one run.
        let mut billed = if usage.get("iterations").is_empty() { self.usage } else { Usage::default() };
        let details = events.usage_details();
        details.by_model.clear();
        for iteration in usage.get("iterations").items() {
            let (model, counts) = (iteration.get("model").word(), updated(Usage::default(), iteration));
            billed += counts;
            if !model.is_empty() && details.by_model.len() < MAX_NAMED_RUNS {
                details.by_model.push((format!("{model:.128}"), counts));
            }
        }
        if let Some(searches) = Usage::tokens(usage.get("server_tool_use").get("web_search_requests")) {
            details.searches = searches;
        }
        if let Some(speed) = usage.get("speed").present() {
            details.speed = format!("{:.32}", speed.word()).to_ascii_lowercase();
        }
        let geography = usage.get("inference_geo").word();
        if !matches!(geography, "" | "not_available") {
            details.geography = format!("{geography:.32}").to_ascii_lowercase();
        }
        billed.reasoning = self.usage.reasoning;
        events.emit(Event::Usage { shown: self.usage, billed });
        events.emit(Event::ServiceTier(usage.get("service_tier").word()));
    }

    /// InvokeModel adds these to whichever event it likes.
    fn read_bedrock_members(&mut self, holder: Json<'_>, events: &mut dyn Events) {
        if let Some(trace) = holder.get("amazon-bedrock-trace").present() {
            events.emit(Event::BedrockField("bedrock_trace", trace));
        }
        if holder.get("amazon-bedrock-guardrailAction").word() == "INTERVENED" {
            self.guardrail_intervened = true;
            events.emit(Event::GuardrailIntervened);
            events.emit(Event::Stop(Stop::Filtered));
        }
    }
}

/// Later counts replace earlier ones; those not restated stand.
fn updated(old: Usage, usage: Json<'_>) -> Usage {
    let count = |value, old| Usage::tokens(value).unwrap_or(old);
    let mut new = Usage {
        input: count(usage.get("input_tokens"), old.input),
        cache_read: count(usage.get("cache_read_input_tokens"), old.cache_read),
        output: count(usage.get("output_tokens"), old.output),
        reasoning: count(usage.get("output_tokens_details").get("thinking_tokens"), old.reasoning),
        ..old
    };
    let for_an_hour = count(usage.get("cache_creation").get("ephemeral_1h_input_tokens"), old.cache_write_1h);
    new.set_cache_write(count(usage.get("cache_creation_input_tokens"), old.cache_write()), for_an_hour);
    new
}
