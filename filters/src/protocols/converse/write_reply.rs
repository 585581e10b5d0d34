use super::formats::media_format;
use super::search;
use crate::conversation::{Answer, Form, Part, PartKind, Stop, Usage};
use crate::json::{Json, Text, WriteJson};
use crate::protocols::{Patch, ReplyWriter, aws_error, search_options};
use crate::reasoning::{carrier, recall};
use crate::{Error, framing, rules};

#[derive(Debug, Default)]
pub(crate) struct Writer {
    /// The name of the upstream's event that is being copied.
    relayed: String,
    has_metadata: bool,
    /// The index of the open block, or else of the next. A search is two blocks.
    block: u64,
}

impl Writer {
    fn stop_block(&mut self, out: &mut Vec<u8>) {
        block_event("contentBlockStop", self.block, out, |_| {});
        self.block += 1;
    }
}

impl ReplyWriter for Writer {
    fn start(&mut self, _answer: &Answer, out: &mut Vec<u8>) {
        event("messageStart", out, |out| out.key("role").word("assistant"));
    }

    /// Text and reasoning have no start.
    fn open(&mut self, answer: &Answer, part: &Part, out: &mut Vec<u8>) {
        match &part.kind {
            PartKind::Call(call) => block_event("contentBlockStart", self.block, out, |out| {
                out.key("start").put(r#"{"toolUse":{"toolUseId":"#).text(&call.id);
                out.key("name").text(&call.name);
                out.put("}}");
            }),
            PartKind::Search(search) => {
                let id = search::search_id(answer, answer.parts.len());
                block_event("contentBlockStart", self.block, out, |out| {
                    out.key("start").object(|out| out.key("toolUse").object(|out| search::write_call_head(&id, out)));
                });
                let input = Text::plain(&search_options::input_of(search));
                write_delta(self.block, [r#"{"toolUse":{"input":"#, "}}"], input.as_str(), out);
                self.stop_block(out);
            }
            PartKind::Image { mime } => {
                block_event("contentBlockStart", self.block, out, |out| {
                    out.key("start").put(r#"{"image":{"format":"#).word(image_format(mime));
                    out.put("}}");
                });
                write_delta(self.block, [r#"{"image":{"source":{"bytes":"#, "}}}"], part.body.as_str(), out);
            }
            _ => {}
        }
    }

    fn delta(&mut self, _answer: &Answer, part: &Part, text: &str, out: &mut Vec<u8>) {
        let around = match part.kind {
            PartKind::Reasoning { .. } => [r#"{"reasoningContent":{"text":"#, "}}"],
            PartKind::Call(_) => [r#"{"toolUse":{"input":"#, "}}"],
            _ => [r#"{"text":"#, "}"],
        };
        write_delta(self.block, around, text, out);
    }

    fn close(&mut self, answer: &Answer, part: &Part, out: &mut Vec<u8>) {
        if part.is_reasoning() {
            let opening = match is_redacted(answer, part) {
                true => r#"{"reasoningContent":{"redactedContent":"#,
                false => r#"{"reasoningContent":{"signature":"#,
            };
            write_delta(self.block, [opening, "}}"], signature(answer, part).as_str(), out);
        }
        if let Some(search) = part.as_search() {
            let id = search::search_id(answer, answer.parts.len());
            block_event("contentBlockStart", self.block, out, |out| {
                out.key("start")
                    .object(|out| out.key("toolResult").object(|out| search::write_result_head(&id, search, out)));
            });
            block_event("contentBlockDelta", self.block, out, |out| {
                out.key("delta").object(|out| search::write_pages(search, out.key("toolResult")));
            });
        }
        for cited in answer.citations_of(answer.parts.len().saturating_sub(1)) {
            block_event("contentBlockDelta", self.block, out, |out| {
                out.key("delta").object(|out| search::write_citation(&cited.citation, out.key("citation")));
            });
        }
        self.stop_block(out);
    }

    fn finish(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        event("messageStop", out, |out| write_stop(answer, out));
        event("metadata", out, |out| write_metadata(answer, out));
    }

    fn whole(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        out.object(|out| {
            out.key("output").put(r#"{"message":{"role":"assistant""#);
            out.key("content")
                .list(answer.parts.iter().enumerate(), |out, (at, part)| write_block(answer, at, part, out));
            out.put("}}");
            write_stop(answer, out);
            write_metadata(answer, out);
        });
    }

    fn name_event(&mut self, name: &[u8]) {
        self.relayed.clear();
        self.relayed.push_str(&String::from_utf8_lossy(name));
    }

    fn relay(&mut self, _answer: &Answer, event: Json<'_>, _patches: &[Patch], out: &mut Vec<u8>) {
        self.has_metadata |= self.relayed == "metadata";
        framing::write_event(&self.relayed, out, |out| out.raw(event.raw()));
    }

    fn finish_relay(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        if !self.has_metadata {
            event("metadata", out, |out| write_metadata(answer, out));
        }
    }

    fn keep_alive(&mut self, _answer: &Answer, out: &mut Vec<u8>) {
        framing::write_keep_alive(out);
    }

    fn fail(&mut self, _answer: &Answer, error: &Error, out: &mut Vec<u8>) {
        aws_error::write_exception(error, out);
    }

    /// Converse serves many vendors, so a signature that is no carrier does not say whose it is.
    fn recall_entries(&self, answer: &Answer) -> Vec<(String, String)> {
        let is_copy = answer.issuer.starts_with("converse");
        let signatures = answer.parts.iter().filter_map(|part| match &part.kind {
            PartKind::Reasoning { opaque: Some(opaque), .. } if is_copy => Some(opaque),
            _ => claudes_signature(answer, part),
        });
        signatures.map(|signature| (recall::origin_key(signature), answer.issuer.clone())).collect()
    }
}

fn event(name: &str, out: &mut Vec<u8>, members: impl FnOnce(&mut Vec<u8>)) {
    framing::write_event(name, out, |out| out.object(members));
}

fn block_event(name: &str, block: u64, out: &mut Vec<u8>, members: impl FnOnce(&mut Vec<u8>)) {
    event(name, out, |out| {
        out.key("contentBlockIndex").count(block);
        members(out);
    });
}

fn write_delta(block: u64, [opening, closing]: [&str; 2], text: &str, out: &mut Vec<u8>) {
    block_event("contentBlockDelta", block, out, |out| {
        out.key("delta").put(opening).word(text);
        out.put(closing);
    });
}

fn write_block(answer: &Answer, at: usize, part: &Part, out: &mut Vec<u8>) {
    if let Some(search) = part.as_search() {
        out.object(|out| {
            out.key("toolUse").object(|out| {
                search::write_call_head(&search::search_id(answer, at + 1), out);
                out.key("input").raw(&search_options::input_of(search));
            });
        });
    }
    out.object(|out| match &part.kind {
        PartKind::Search(search) => out.key("toolResult").object(|out| {
            search::write_result_head(&search::search_id(answer, at + 1), search, out);
            search::write_pages(search, out.key("content"));
        }),
        PartKind::Text if answer.citations_of(at).next().is_some() => out.key("citationsContent").object(|out| {
            out.key("content").list([&part.body], |out, text| out.object(|out| out.key("text").text(text)));
            out.key("citations").list(answer.citations_of(at), |out, it| search::write_citation(&it.citation, out));
        }),
        PartKind::Text | PartKind::Refusal | PartKind::Compaction => out.key("text").text(&part.body),
        PartKind::Reasoning { .. } => out.key("reasoningContent").object(|out| match is_redacted(answer, part) {
            true => out.key("redactedContent").text(&signature(answer, part)),
            false => out.key("reasoningText").object(|out| {
                out.key("text").text(&part.body);
                out.key("signature").text(&signature(answer, part));
            }),
        }),
        PartKind::Call(call) => out.key("toolUse").object(|out| {
            out.key("toolUseId").text(&call.id);
            out.key("name").text(&call.name);
            part.write_arguments(out.key("input"));
        }),
        PartKind::Image { mime } => out.key("image").object(|out| {
            out.key("format").word(image_format(mime));
            out.key("source").object(|out| out.key("bytes").text(&part.body));
        }),
    });
}

fn image_format<'m>(mime: &'m Text<'_>) -> &'m str {
    media_format(mime.as_str()).unwrap_or(mime.as_str().rsplit('/').next().unwrap_or_default())
}

/// Claude's signatures stay untagged, so that the conversation can move away from us.
fn claudes_signature<'p>(answer: &Answer, part: &'p Part) -> Option<&'p Text<'static>> {
    match &part.kind {
        PartKind::Reasoning { opaque, form: Form::Block } if answer.issuer == rules::CLAUDE_ISSUER => opaque.as_ref(),
        _ => None,
    }
}

/// Frameworks leave out a `reasoningText` that has no text, and they keep a `redactedContent`.
fn is_redacted(answer: &Answer, part: &Part) -> bool {
    part.body.is_empty() && claudes_signature(answer, part).is_none()
}

fn signature(answer: &Answer, part: &Part) -> Text<'static> {
    let carrier = || carrier::pack(&answer.issuer, std::slice::from_ref(part));
    claudes_signature(answer, part).cloned().unwrap_or_else(carrier)
}

fn write_stop(answer: &Answer, out: &mut Vec<u8>) {
    let refused = answer.parts.iter().any(|part| part.kind == PartKind::Refusal);
    out.key("stopReason").word(match &answer.stop {
        Some(Stop::ToolCalls) => "tool_use",
        Some(Stop::Length) => "max_tokens",
        Some(Stop::ContextFull) => "model_context_window_exceeded",
        Some(Stop::Filtered) if answer.guardrail_intervened => "guardrail_intervened",
        Some(Stop::Filtered) => "content_filtered",
        Some(Stop::Sequence(_)) => "stop_sequence",
        _ if refused => "content_filtered",
        _ => "end_turn",
    });
    write_field(answer, "bedrock_additional_model_response_fields", "additionalModelResponseFields", out);
}

fn write_metadata(answer: &Answer, out: &mut Vec<u8>) {
    write_usage(answer.usage.unwrap_or_default(), out);
    // SDKs require it, and we have no clock.
    out.raw(r#""metrics":{"latencyMs":0}"#);
    write_field(answer, "bedrock_trace", "trace", out);
}

fn write_field(answer: &Answer, common_name: &str, own_name: &str, out: &mut Vec<u8>) {
    let field = answer.bedrock_fields.iter().find(|(name, _)| *name == common_name);
    out.optional(own_name, field.map(|(_, json)| json.as_str()), Vec::raw);
}

fn write_usage(usage: Usage, out: &mut Vec<u8>) {
    out.key("usage").object(|out| {
        out.key("inputTokens").count(usage.input);
        out.key("outputTokens").count(usage.output);
        out.key("totalTokens").count(usage.total());
        out.key("cacheReadInputTokens").count(usage.cache_read);
        out.key("cacheWriteInputTokens").count(usage.cache_write());
        if usage.cache_write() > 0 {
            let writes = [("1h", usage.cache_write_1h), ("5m", usage.cache_write_5m)];
            out.key("cacheDetails").list(writes.into_iter().filter(|(_, count)| *count > 0), |out, (ttl, count)| {
                out.object(|out| {
                    out.key("ttl").word(ttl);
                    out.key("inputTokens").count(count);
                });
            });
        }
    });
}
