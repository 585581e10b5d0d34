use super::search;
use crate::conversation::{CallKind, Event, Events, Form, Search, Stop, Usage};
use crate::json::{Json, Kind, Text};
use crate::protocols::{ReplyReader, citations::BlockCitations, search_options};
use crate::{Error, encoding};

#[derive(Debug, Default)]
pub(crate) struct Reader {
    /// The open reasoning block's signature or redacted data so far.
    signature: Option<(Text<'static>, Form)>,
    /// The open image block's format, and its bytes so far.
    image: (String, Vec<u8>),
    citations: BlockCitations,
    pending: Option<Box<Pending>>,
}

/// What waits for the end of its block.
#[derive(Debug, Default)]
struct Pending {
    /// The block of the latest search's call, and its input.
    call: Option<(u64, Text<'static>)>,
    search: Option<Search>,
    bytes: usize,
}

impl ReplyReader for Reader {
    fn event(&mut self, name: &[u8], data: Json<'_>, events: &mut dyn Events) {
        let key = || data.get("contentBlockIndex").as_count().unwrap_or(0);
        match name {
            b"contentBlockDelta" => self.read_block(key(), data.get("delta"), events),
            b"contentBlockStart" => self.read_block(key(), data.get("start"), events),
            b"contentBlockStop" => self.close(key(), events),
            b"messageStart" => events.emit(Event::Start),
            b"messageStop" => self.read_stop(data, events),
            b"metadata" => read_metadata(data, events),
            // Another Tolmach's.
            b"keepAlive" => {}
            other => events.emit(Event::Unknown(&String::from_utf8_lossy(other))),
        }
    }

    fn whole(&mut self, body: Json<'_>, events: &mut dyn Events) {
        // A path that AWS does not know is a 200 with `Output.__type`.
        if let Some(error) = body.get("Output").present() {
            return events.emit(Event::Failure(Error::in_reply(error)));
        }
        for (key, block) in (0..).zip(body.get("output").get("message").get("content").items()) {
            self.read_block(key, block, events);
            self.close(key, events);
        }
        read_metadata(body, events);
        self.read_stop(body, events);
    }

    fn held_bytes(&self) -> usize {
        let pending = self.citations.bytes + self.pending.as_ref().map_or(0, |pending| pending.bytes);
        pending + self.signature.as_ref().map_or(0, |(opaque, _)| opaque.as_str().len()) + self.image.1.len()
    }
}

impl Reader {
    /// A whole block, a block's start and a delta all have the same members.
    fn read_block(&mut self, key: u64, block: Json<'_>, events: &mut dyn Events) {
        for (kind, value) in block.members() {
            match kind {
                "text" => events.emit(Event::Text(value.as_text())),
                "toolUse" | "toolResult" if self.read_search(key, value, events) => {}
                "toolUse" if value.get("type").word() == "server_tool_use" => {
                    events.emit(Event::Unknown("server_tool_use"))
                }
                "toolUse" => read_call(key, value, events),
                "reasoningContent" => self.read_reasoning(value.get("reasoningText").or(value), events),
                "citationsContent" => {
                    value
                        .get("content")
                        .items()
                        .for_each(|piece| events.emit(Event::Text(piece.get("text").as_text())));
                    value.get("citations").items().for_each(|citation| self.keep_citation(citation, events));
                }
                "citation" => self.keep_citation(value, events),
                "image" => self.read_image(value, events),
                other => events.emit(Event::Unknown(other)),
            }
        }
    }

    /// False if it is no piece of a search's call or result.
    fn read_search(&mut self, key: u64, piece: Json<'_>, events: &mut dyn Events) -> bool {
        let input = piece.get("input");
        if search::is_call(piece) {
            events.usage_details().searches += 1;
            events.emit(Event::Activity);
            let input = if input.is_empty() { Text::default() } else { Text::plain(input.raw()) };
            self.pending.get_or_insert_default().call = Some((key, input));
            return true;
        }
        let Some(pending) = &mut self.pending else { return false };
        match (&mut pending.call, &mut pending.search) {
            (call, search) if piece.get("type").word() == search::RESULT => {
                let query = call.take().map(|(_, input)| search_options::read_query(&input));
                search::read_result(piece, search.insert(Search::of(query.unwrap_or_default())));
            }
            (Some((block, so_far)), _) if *block == key && input.kind() == Kind::String => {
                so_far.push(&input.as_text())
            }
            (_, Some(search)) if piece.kind() == Kind::Array => search::read_pages(piece, search),
            _ => return false,
        }
        pending.bytes += 4 * piece.raw().len();
        true
    }

    fn keep_citation(&mut self, citation: Json<'_>, events: &mut dyn Events) {
        self.citations.keep(citation, search::read_citation(citation), events);
    }

    /// A stream gives the format first, and then the bytes in pieces that are each base64.
    fn read_image(&mut self, image: Json<'_>, events: &mut dyn Events) {
        let (format, bytes) = &mut self.image;
        if image.has("format") {
            *format = format!("{:.32}", image.get("format").as_text().decode());
        }
        match image.get("source").get("bytes").as_text().decode_base64() {
            Some(piece) if !image.has("error") && !image.get("source").has("s3Location") => bytes.extend(piece),
            _ => events.emit(Event::Unknown("image")),
        }
    }

    fn read_reasoning(&mut self, reasoning: Json<'_>, events: &mut dyn Events) {
        for (kind, value) in reasoning.members() {
            let mut signature = |form| self.signature.get_or_insert((Text::default(), form)).0.push(&value.as_text());
            match kind {
                "text" => events.emit(Event::Thought(value.as_text(), Form::Block)),
                "signature" => signature(Form::Block),
                "redactedContent" => signature(Form::Redacted),
                other => events.emit(Event::Unknown(other)),
            }
        }
    }

    fn close(&mut self, key: u64, events: &mut dyn Events) {
        if let Some((opaque, form)) = self.signature.take() {
            events.emit(Event::Signature(opaque, form));
        }
        let (format, bytes) = std::mem::take(&mut self.image);
        if !bytes.is_empty() {
            let (mime, base64) = (Text::plain(&format!("image/{format}")), Text::escaped(encoding::encode(&bytes)));
            events.emit(Event::Image { mime, base64 });
        }
        if let Some(search) = self.pending.as_mut().and_then(|pending| pending.search.take()) {
            events.emit(Event::Search(Box::new(search)));
        }
        self.citations.release(events);
        events.emit(Event::End { key });
    }

    fn read_stop(&mut self, holder: Json<'_>, events: &mut dyn Events) {
        self.close(u64::MAX, events);
        if self.pending.as_ref().is_some_and(|pending| pending.call.is_some()) {
            events.emit(Event::Unknown("server_tool_use"));
        }
        if let Some(fields) = holder.get("additionalModelResponseFields").present() {
            events.emit(Event::BedrockField("bedrock_additional_model_response_fields", fields));
        }
        if holder.get("stopReason").word() == "guardrail_intervened" {
            events.emit(Event::GuardrailIntervened);
        }
        events.emit(Event::Stop(match holder.get("stopReason").word() {
            "" => return,
            "end_turn" => Stop::Done,
            "stop_sequence" => Stop::Sequence(Text::default()),
            "tool_use" => Stop::ToolCalls,
            "max_tokens" => Stop::Length,
            "model_context_window_exceeded" => Stop::ContextFull,
            "guardrail_intervened" | "content_filtered" | "refusal" => Stop::Filtered,
            reason if reason.starts_with("malformed_") => Stop::Unusable(reason.to_owned()),
            other => Stop::Other(other.to_owned()),
        }));
    }
}

fn read_call(key: u64, call: Json<'_>, events: &mut dyn Events) {
    let input = call.get("input");
    if !call.has("name") {
        return events.emit(Event::Arguments { key, text: input.as_text() });
    }
    let (id, name) = (call.get("toolUseId"), call.get("name").as_text());
    events.emit(Event::Call { key, id, name, namespace: None, kind: CallKind::Function });
    if !input.is_empty() {
        events.emit(Event::Arguments { key, text: Text::plain(input.raw()) });
    }
}

fn read_metadata(holder: Json<'_>, events: &mut dyn Events) {
    if let Some(trace) = holder.get("trace").present() {
        events.emit(Event::BedrockField("bedrock_trace", trace));
    }
    events.emit(Event::ServiceTier(holder.get("serviceTier").get("type").word()));
    let Some(usage) = holder.get("usage").present() else { return };
    let count = |holder: Json<'_>, key| Usage::tokens(holder.get(key)).unwrap_or(0);
    let mut counts = Usage {
        input: count(usage, "inputTokens"),
        cache_read: count(usage, "cacheReadInputTokens"),
        output: count(usage, "outputTokens"),
        ..Usage::default()
    };
    let long_writes = usage.get("cacheDetails").items().filter(|detail| detail.get("ttl").word() == "1h");
    let for_an_hour = long_writes.map(|detail| count(detail, "inputTokens")).sum();
    counts.set_cache_write(count(usage, "cacheWriteInputTokens"), for_an_hour);
    events.emit(Event::usage(counts));
}
