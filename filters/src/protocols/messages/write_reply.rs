use super::{search, write_error};
use crate::conversation::{Answer, Cited, Form, Part, PartKind, Stop};
use crate::json::{Json, Text, WriteJson};
use crate::protocols::{Patch, ReplyWriter, named_event, search_options};
use crate::reasoning::carrier;
use crate::{Error, rules};

#[derive(Debug, Default)]
pub(crate) struct Writer {
    /// The index of the open block, if it is a thinking block.
    thinking_at: Option<u64>,
    /// The index of the open block, or else of the next. A search is two blocks.
    block: u64,
    /// The id under which the latest search's call went out.
    search_id: Text<'static>,
}

impl Writer {
    fn start_block(&self, out: &mut Vec<u8>, block: impl FnOnce(&mut Vec<u8>)) {
        named_event(out, "content_block_start", |out| {
            out.key("index").count(self.block);
            block(out.key("content_block"));
        });
    }

    fn stop_block(&mut self, out: &mut Vec<u8>) {
        named_event(out, "content_block_stop", |out| out.key("index").count(self.block));
        self.block += 1;
    }
}

impl ReplyWriter for Writer {
    fn start(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        named_event(out, "message_start", |out| {
            out.key("message").object(|out| {
                write_head(answer, out);
                out.raw(r#""content":[],"stop_reason":null,"stop_sequence":null"#);
                out.raw(NO_DETAILS);
                write_usage(answer, out);
            });
        });
    }

    fn open(&mut self, answer: &Answer, part: &Part, out: &mut Vec<u8>) {
        if let Some(search) = part.as_search() {
            let id = search::search_id(answer, search, self.block);
            self.start_block(out, |out| search::write_call(&id, "{}", out));
            write_delta(self.block, INPUT_DELTA, Text::plain(&search_options::input_of(search)).as_str(), out);
            self.search_id = id;
            return self.stop_block(out);
        }
        self.thinking_at = (part.is_reasoning() && redacted_data(answer, part).is_none()).then_some(self.block);
        self.start_block(out, |out| match self.thinking_at {
            Some(_) => out.raw(r#"{"type":"thinking","thinking":"","signature":""}"#),
            None => write_block(answer, part, std::iter::empty(), out),
        });
    }

    fn delta(&mut self, _answer: &Answer, part: &Part, text: &str, out: &mut Vec<u8>) {
        let opening = match part.kind {
            PartKind::Reasoning { .. } => THINKING_DELTA,
            PartKind::Call(_) => INPUT_DELTA,
            _ => r#""text_delta","text":"#,
        };
        write_delta(self.block, opening, text, out);
    }

    fn close(&mut self, answer: &Answer, part: &Part, out: &mut Vec<u8>) {
        if let Some(index) = self.thinking_at.take() {
            write_delta(index, r#""signature_delta","signature":"#, signature(answer, part).as_str(), out);
        }
        if let Some(search) = part.as_search() {
            self.start_block(out, |out| search::write_result(&self.search_id, search, out));
        }
        for cited in answer.citations_of(answer.parts.len().saturating_sub(1)) {
            named_event(out, "content_block_delta", |out| {
                out.key("index").count(self.block);
                out.key("delta").object(|out| {
                    search::write_citation(&cited.citation, out.put(r#""type":"citations_delta","citation":"#));
                });
            });
        }
        self.stop_block(out);
    }

    fn finish(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        named_event(out, "message_delta", |out| {
            out.key("delta").object(|out| write_stop(answer, out));
            write_usage(answer, out);
            answer.write_bedrock_fields(out);
        });
        named_event(out, "message_stop", |_| {});
    }

    fn whole(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        out.object(|out| {
            write_head(answer, out);
            out.key("content").list(answer.parts.iter().enumerate(), |out, (at, part)| match part.as_search() {
                Some(search) => {
                    let id = search::search_id(answer, search, at as u64);
                    search::write_call(&id, &search_options::input_of(search), out);
                    search::write_result(&id, search, out);
                }
                None => write_block(answer, part, answer.citations_of(at), out),
            });
            write_stop(answer, out);
            write_usage(answer, out);
            answer.write_bedrock_fields(out);
        });
    }

    fn relay(&mut self, answer: &Answer, event: Json<'_>, _patches: &[Patch], out: &mut Vec<u8>) {
        let name = event.get("type").word();
        match name {
            "" => return,
            "content_block_start" if event.get("content_block").get("type").word() == "thinking" => {
                self.thinking_at = event.get("index").as_count();
            }
            "content_block_stop" => self.thinking_at = None,
            _ => {}
        }
        out.put("event: ").put(name).put("\ndata: ");
        match name {
            "message_start" => {
                out.patched(event, &mut [(event.get("message").get("model").span(), answer.model.as_str())])
            }
            "message_stop" => out.object(|out| {
                let own_members = event.members().filter(|(key, _)| !key.starts_with("amazon-bedrock-"));
                own_members.for_each(|(key, value)| out.key(key).raw(value.raw()));
            }),
            _ => out.raw(event.raw()),
        }
        out.put("\n\n");
    }

    fn keep_alive(&mut self, _answer: &Answer, out: &mut Vec<u8>) {
        named_event(out, "ping", |_| {});
        // Claude Code stops counting pings after ten minutes, but not these.
        if let Some(index) = self.thinking_at {
            write_delta(index, THINKING_DELTA, "", out);
        }
    }

    fn fail(&mut self, _answer: &Answer, error: &Error, out: &mut Vec<u8>) {
        write_error(error, out.put("event: error\ndata: "));
        out.put("\n\n");
    }
}

/// Required members that only Anthropic's own service fills.
const NO_DETAILS: &str = r#""stop_details":null,"container":null"#;
const INPUT_DELTA: &str = r#""input_json_delta","partial_json":"#;
const THINKING_DELTA: &str = r#""thinking_delta","thinking":"#;

fn write_delta(index: u64, opening: &str, text: &str, out: &mut Vec<u8>) {
    out.put("event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"index\":").count(index);
    out.put(r#","delta":{"type":"#).put(opening).put("\"").put(text).put("\"}}\n\n");
}

fn write_head(answer: &Answer, out: &mut Vec<u8>) {
    out.key("id").joined(["msg_", &answer.id]);
    out.raw(r#""type":"message","role":"assistant""#);
    out.key("model").text(&answer.model);
}

fn write_block<'c>(answer: &Answer, part: &Part, citations: impl Iterator<Item = &'c Cited>, out: &mut Vec<u8>) {
    let mut citations = citations.peekable();
    out.object(|out| match &part.kind {
        PartKind::Text | PartKind::Refusal | PartKind::Compaction => {
            out.put(r#""type":"text","text":"#).text(&part.body);
            match citations.peek() {
                None => out.key("citations").raw("null"),
                Some(_) => out.key("citations").list(citations, |out, it| search::write_citation(&it.citation, out)),
            }
        }
        PartKind::Search(_) => {}
        PartKind::Reasoning { .. } => match redacted_data(answer, part) {
            Some(data) => out.put(r#""type":"redacted_thinking","data":"#).text(data),
            None => {
                out.put(r#""type":"thinking","thinking":"#).text(&part.body);
                out.key("signature").text(&signature(answer, part));
            }
        },
        PartKind::Call(call) => {
            out.put(r#""type":"tool_use","id":"#).text(&call.id);
            out.key("name").text(&call.name);
            part.write_arguments(out.key("input"));
            out.key("caller").raw(r#"{"type":"direct"}"#);
        }
        PartKind::Image { mime } => out.put(r#""type":"image","source":"#).object(|out| {
            out.put(r#""type":"base64","media_type":"#).text(mime);
            out.key("data").text(&part.body);
        }),
    });
}

/// Claude's own values stay untagged, so that the conversation can move away from us.
fn own_opaque<'p>(answer: &Answer, part: &'p Part) -> Option<&'p Text<'static>> {
    match &part.kind {
        PartKind::Reasoning { opaque, .. } if answer.issuer == rules::CLAUDE_ISSUER => opaque.as_ref(),
        _ => None,
    }
}

fn redacted_data<'p>(answer: &Answer, part: &'p Part) -> Option<&'p Text<'static>> {
    own_opaque(answer, part).filter(|_| matches!(part.kind, PartKind::Reasoning { form: Form::Redacted, .. }))
}

fn signature(answer: &Answer, part: &Part) -> Text<'static> {
    own_opaque(answer, part).cloned().unwrap_or_else(|| carrier::pack(&answer.issuer, std::slice::from_ref(part)))
}

fn write_stop(answer: &Answer, out: &mut Vec<u8>) {
    let refused = answer.parts.iter().any(|part| part.kind == PartKind::Refusal);
    out.key("stop_reason").word(match &answer.stop {
        Some(Stop::ToolCalls) => "tool_use",
        Some(Stop::Length) => "max_tokens",
        Some(Stop::ContextFull) => "model_context_window_exceeded",
        Some(Stop::Filtered) => "refusal",
        Some(Stop::Sequence(_)) => "stop_sequence",
        _ if refused => "refusal",
        _ => "end_turn",
    });
    match &answer.stop {
        Some(Stop::Sequence(sequence)) if !sequence.is_empty() => out.key("stop_sequence").text(sequence),
        _ => out.key("stop_sequence").raw("null"),
    }
    out.raw(NO_DETAILS);
}

fn write_usage(answer: &Answer, out: &mut Vec<u8>) {
    let usage = answer.usage.unwrap_or_default();
    out.key("usage").object(|out| {
        out.key("input_tokens").count(usage.input);
        out.key("cache_read_input_tokens").count(usage.cache_read);
        out.key("cache_creation_input_tokens").count(usage.cache_write());
        out.key("output_tokens").count(usage.output);
        match usage.cache_write() {
            0 => out.key("cache_creation").raw("null"),
            _ => out.key("cache_creation").object(|out| {
                out.key("ephemeral_5m_input_tokens").count(usage.cache_write_5m);
                out.key("ephemeral_1h_input_tokens").count(usage.cache_write_1h);
            }),
        }
        match usage.reasoning {
            0 => out.key("output_tokens_details").raw("null"),
            count => out.key("output_tokens_details").object(|out| out.key("thinking_tokens").count(count)),
        }
        match answer.search_count {
            0 => out.key("server_tool_use").raw("null"),
            count => out.key("server_tool_use").object(|out| {
                out.put(r#""web_fetch_requests":0,"web_search_requests":"#).count(count);
            }),
        }
        out.raw(r#""service_tier":null,"inference_geo":null"#);
    });
}
