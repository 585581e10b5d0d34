use super::names::{CARRIER_FORMAT, LEGACY_CALL, OUTPUT_TOKENS, PROMPT_TOKENS};
use super::search;
use crate::Error;
use crate::conversation::{Answer, CallHead, CallKind, Part, PartKind, Stop};
use crate::json::{Json, Text, WriteJson};
use crate::protocols::{Patch, ReplyStyle, ReplyWriter, openai, relay_json};
use crate::reasoning::{carrier, recall};

const DONE: &str = "data: [DONE]\n\n";

#[derive(Debug)]
pub(crate) struct Writer {
    usage_chunk: bool,
    /// The server's own chunk had it, where clients look for it.
    relayed_usage: bool,
    legacy_calls: bool,
    /// What every chunk starts with.
    prefix: String,
    calls_opened: u64,
    images_sent: u64,
}

impl Writer {
    pub fn new(style: ReplyStyle) -> Self {
        Self {
            usage_chunk: style.usage_chunk,
            relayed_usage: false,
            legacy_calls: style.legacy_calls,
            prefix: String::new(),
            calls_opened: 0,
            images_sent: 0,
        }
    }

    #[inline]
    fn chunk(&self, out: &mut Vec<u8>, delta: impl FnOnce(&mut Vec<u8>)) {
        delta(out.put(&self.prefix).put(r#","choices":[{"index":0,"delta":{"#));
        out.put("},\"finish_reason\":null}]}\n\n");
    }

    fn open_chunk(&self, answer: &Answer, out: &mut Vec<u8>) {
        match self.prefix.as_str() {
            "" => write_head(answer, "chat.completion.chunk", out.put("data: {")),
            prefix => _ = out.put(prefix),
        }
    }

    fn call_chunk(&self, out: &mut Vec<u8>, members: impl FnOnce(&mut Vec<u8>)) {
        self.chunk(out, |out| {
            out.put(r#""tool_calls":[{"index":"#).count(self.calls_opened.saturating_sub(1));
            members(out);
            out.put("}]");
        });
    }
}

impl ReplyWriter for Writer {
    fn start(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        self.prefix = Vec::written(|out| write_head(answer, "chat.completion.chunk", out.put("data: {")));
        self.chunk(out, |out| out.raw(r#""role":"assistant","content":"""#));
    }

    fn open(&mut self, _answer: &Answer, part: &Part, out: &mut Vec<u8>) {
        match &part.kind {
            PartKind::Call(call) if self.legacy_calls => self.chunk(out, |out| write_legacy_call(Some(call), "", out)),
            PartKind::Call(call) => {
                self.calls_opened += 1;
                self.call_chunk(out, |out| write_call(call, "", out));
            }
            PartKind::Image { .. } => {
                // OpenAI's SDK joins the lists of deltas by `index`, and fails without one.
                self.chunk(out, |out| {
                    out.put(r#""images":[{"index":"#).count(self.images_sent);
                    write_content_part(part, out);
                    out.put("}]");
                });
                self.images_sent += 1;
            }
            _ => {}
        }
    }

    fn delta(&mut self, _answer: &Answer, part: &Part, text: &str, out: &mut Vec<u8>) {
        match &part.kind {
            PartKind::Call(_) if self.legacy_calls => self.chunk(out, |out| write_legacy_call(None, text, out)),
            PartKind::Call(call) => {
                let (kind, input) = call_keys(call);
                self.call_chunk(out, |out| out.key(kind).object(|out| out.key(input).word(text)));
            }
            PartKind::Reasoning { .. } => self.chunk(out, |out| out.put(r#""reasoning_content":"#).word(text)),
            PartKind::Refusal => self.chunk(out, |out| out.put(r#""refusal":"#).word(text)),
            _ => self.chunk(out, |out| out.put(r#""content":"#).word(text)),
        }
    }

    fn close(&mut self, _answer: &Answer, _part: &Part, _out: &mut Vec<u8>) {}

    fn finish(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        if search::has_annotations(answer) {
            self.chunk(out, |out| search::write_annotations(answer, out));
        }
        if has_opaque_reasoning(answer) {
            self.chunk(out, |out| write_details(answer, out));
        }
        out.put(&self.prefix)
            .put(r#","choices":[{"index":0,"delta":{},"finish_reason":"#)
            .word(finish_reason(answer, self.legacy_calls));
        answer.write_bedrock_fields(out.put("}]"));
        out.put("}\n\n");
        self.finish_relay(answer, out);
    }

    fn whole(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        out.object(|out| {
            write_head(answer, "chat.completion", out);
            out.put(r#","choices":[{"index":0,"message":"#).object(|out| write_message(answer, self.legacy_calls, out));
            out.put(r#","logprobs":null,"finish_reason":"#).word(finish_reason(answer, self.legacy_calls));
            openai::write_usage(answer.usage.unwrap_or_default(), PROMPT_TOKENS, OUTPUT_TOKENS, out.put("}]"));
            answer.write_bedrock_fields(out);
        });
    }

    fn relay(&mut self, answer: &Answer, event: Json<'_>, patches: &[Patch], out: &mut Vec<u8>) {
        if self.prefix.is_empty() && !event.get("id").is_empty() {
            let (id, created) = (event.get("id").raw(), event.get("created").as_count().unwrap_or(answer.created));
            self.prefix = format!(
                r#"data: {{"id":{id},"object":"chat.completion.chunk","created":{created},"model":"{}""#,
                answer.model.as_str()
            );
        }
        self.relayed_usage |= answer.usage.is_some() && !event.get("usage").is_empty();
        // We always ask for usage, but a chunk with no choices crashes clients that did not.
        if self.usage_chunk || !event.get("choices").is_empty() || !event.has("usage") {
            relay_json(answer, event, patches, out.put("data: "));
            out.put("\n\n");
        }
    }

    fn supply(&mut self, answer: &Answer, choice: &str, out: &mut Vec<u8>) {
        self.open_chunk(answer, out);
        out.put(r#","choices":[{"index":0,"#).put(choice).put("}]}\n\n");
    }

    fn finish_relay(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        if let Some(usage) = answer.usage.filter(|_| self.usage_chunk && !self.relayed_usage) {
            self.open_chunk(answer, out);
            openai::write_usage(usage, PROMPT_TOKENS, OUTPUT_TOKENS, out.put(r#","choices":[]"#));
            out.put("}\n\n");
        }
        out.put(DONE);
    }

    fn keep_alive(&mut self, _answer: &Answer, out: &mut Vec<u8>) {
        out.put(": keep-alive\n\n");
    }

    fn fail(&mut self, _answer: &Answer, error: &Error, out: &mut Vec<u8>) {
        openai::write_error(error, out.put("data: "));
        out.put("\n\n");
    }

    /// Most Chat clients send back only text and calls, so reasoning is kept under a call's id.
    fn recall_entries(&self, answer: &Answer) -> Vec<(String, String)> {
        let key = calls(answer).find_map(|(call, _)| recall::reasoning_key(&call.id));
        let key = key.filter(|_| answer.parts.iter().any(Part::is_reasoning));
        Vec::from_iter(key.map(|key| (key, carrier::pack(&answer.issuer, &answer.parts).as_str().to_owned())))
    }
}

fn write_head(answer: &Answer, object: &str, out: &mut Vec<u8>) {
    out.key("id").joined(["chatcmpl-", &answer.id]);
    out.key("object").word(object);
    out.key("created").count(answer.created);
    out.key("model").text(&answer.model);
}

fn write_message(answer: &Answer, legacy_calls: bool, out: &mut Vec<u8>) {
    let write_joined = |out: &mut Vec<u8>, key: &str, wanted: fn(&Part) -> bool| {
        let mut bodies = answer.parts.iter().filter(|part| wanted(part) && !part.body.is_empty()).peekable();
        let any = bodies.peek().is_some();
        out.optional(key, any.then_some(bodies.map(|part| part.body.as_str())), Vec::joined);
        any
    };
    let is_text = |part: &Part| matches!(part.kind, PartKind::Text | PartKind::Compaction);
    let is_image = |part: &Part| matches!(part.kind, PartKind::Image { .. });

    out.key("role").word("assistant");
    if answer.parts.iter().any(is_image) {
        let parts = answer.parts.iter().filter(|part| is_text(part) || is_image(part));
        out.key("content").list(parts, |out, part| out.object(|out| write_content_part(part, out)));
    } else if !write_joined(out, "content", is_text) {
        out.key("content").raw(if answer.has_calls() { "null" } else { r#""""# });
    }
    if !write_joined(out, "refusal", |part| part.kind == PartKind::Refusal) {
        out.key("refusal").raw("null");
    }
    search::write_annotations(answer, out);
    write_joined(out, "reasoning_content", Part::is_reasoning);
    if has_opaque_reasoning(answer) {
        write_details(answer, out);
    }
    if let Some((call, input)) = calls(answer).next().filter(|_| legacy_calls) {
        write_legacy_call(Some(call), input.as_str(), out);
    } else if answer.has_calls() {
        out.key("tool_calls")
            .list(calls(answer), |out, (call, input)| out.object(|out| write_call(call, input.as_str(), out)));
    }
}

fn write_content_part(part: &Part, out: &mut Vec<u8>) {
    match &part.kind {
        PartKind::Image { mime } => out.separate().put(r#""type":"image_url","image_url":"#).object(|out| {
            out.key("url").joined(["data:", mime.as_str(), ";base64,", part.body.as_str()]);
        }),
        _ => out.separate().put(r#""type":"text","text":"#).text(&part.body),
    }
}

fn calls(answer: &Answer) -> impl Iterator<Item = (&CallHead, &Text<'static>)> {
    answer.parts.iter().filter_map(
        |part| {
            if let PartKind::Call(call) = &part.kind { Some((call, &part.body)) } else { None }
        },
    )
}

fn call_keys(call: &CallHead) -> (&'static str, &'static str) {
    if call.kind == CallKind::Custom { ("custom", "input") } else { ("function", "arguments") }
}

fn write_call(call: &CallHead, text: &str, out: &mut Vec<u8>) {
    let (kind, input) = call_keys(call);
    out.key("id").text(&call.id);
    out.key("type").word(kind);
    out.key(kind).object(|out| {
        out.key("name").text(&call.name);
        out.key(input).word(text);
    });
}

fn write_legacy_call(head: Option<&CallHead>, arguments: &str, out: &mut Vec<u8>) {
    out.key(LEGACY_CALL).object(|out| {
        out.optional("name", head.map(|call| &call.name), Vec::text);
        out.key("arguments").word(arguments);
    });
}

fn has_opaque_reasoning(answer: &Answer) -> bool {
    answer.parts.iter().any(|part| matches!(part.kind, PartKind::Reasoning { opaque: Some(_), .. }))
}

/// In OpenRouter's shape, which the clients that echo reasoning at all already know.
fn write_details(answer: &Answer, out: &mut Vec<u8>) {
    out.key("reasoning_details").put(r#"[{"type":"reasoning.encrypted","index":0"#);
    out.key("format").word(CARRIER_FORMAT);
    out.key("data").text(&carrier::pack(&answer.issuer, &answer.parts));
    out.put("}]");
}

fn finish_reason(answer: &Answer, legacy_calls: bool) -> &'static str {
    match answer.stop {
        Some(Stop::ToolCalls) if legacy_calls => LEGACY_CALL,
        Some(Stop::ToolCalls) => "tool_calls",
        Some(Stop::Length | Stop::ContextFull) => "length",
        Some(Stop::Filtered) => "content_filter",
        _ => "stop",
    }
}
