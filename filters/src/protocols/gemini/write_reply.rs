use super::{search, write_error};
use crate::Error;
use crate::conversation::{Answer, Part, PartKind, Stop, Usage};
use crate::json::{Json, WriteJson};
use crate::protocols::{Patch, ReplyStyle, ReplyWriter, relay_json};
use crate::reasoning::carrier;

#[derive(Debug)]
pub(crate) struct Writer {
    json_array: bool,
    wrote_a_chunk: bool,
    /// How many parts the carriers so far describe.
    carried: usize,
    /// How many parts are known to need no further carrier.
    checked: usize,
}

impl Writer {
    pub fn new(style: ReplyStyle) -> Self {
        Self { json_array: style.json_array, wrote_a_chunk: false, carried: 0, checked: 0 }
    }

    fn frame(&mut self, out: &mut Vec<u8>, chunk: impl FnOnce(&mut Self, &mut Vec<u8>)) {
        let opening = if self.wrote_a_chunk { ",\n" } else { "[" };
        self.wrote_a_chunk = true;
        chunk(self, out.put(if self.json_array { opening } else { "data: " }));
        out.put(if self.json_array { "" } else { "\r\n\r\n" });
    }

    fn chunk(
        &mut self,
        answer: &Answer,
        is_last: bool,
        out: &mut Vec<u8>,
        parts: impl FnOnce(&mut Self, &mut Vec<u8>),
    ) {
        self.frame(out, |writer, out| write_response(answer, is_last, out, |out| parts(writer, out)));
    }

    /// Writes the last of `parts`, but for reasoning that has no text.
    fn write_part(&mut self, answer: &Answer, parts: &[Part], out: &mut Vec<u8>) {
        let Some(part) = parts.last() else { return };
        match &part.kind {
            PartKind::Call(call) => out.object(|out| {
                out.key("functionCall").object(|out| {
                    out.key("id").text(&call.id);
                    out.key("name").text(&call.name);
                    part.write_arguments(out.key("args"));
                });
                self.write_carrier(answer, parts, out);
            }),
            PartKind::Image { mime } => out.object(|out| {
                out.key("inlineData").object(|out| {
                    out.key("mimeType").text(mime);
                    out.key("data").text(&part.body);
                });
            }),
            _ if part.body.is_empty() => {}
            _ => write_text(part, part.body.as_str(), out),
        }
    }

    /// Clients do not send thought parts back, so reasoning rides on the next call.
    fn write_carrier(&mut self, answer: &Answer, parts: &[Part], out: &mut Vec<u8>) {
        if self.has_uncarried(parts) {
            out.key("thoughtSignature").text(&carrier::pack(&answer.issuer, &parts[self.carried..]));
            self.carried = parts.len();
        }
        self.checked = parts.len();
    }

    /// Once there is a carrier, later text needs one too, or it would not return to its place.
    fn has_uncarried(&self, parts: &[Part]) -> bool {
        let needs_one = |part: &Part| part.is_reasoning() || (self.carried > 0 && part.kind == PartKind::Text);
        parts.get(self.checked..).is_some_and(|rest| rest.iter().any(needs_one))
    }

    fn write_last_part(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        out.object(|out| {
            out.key("text").word("");
            self.write_carrier(answer, &answer.parts, out);
        });
    }
}

impl ReplyWriter for Writer {
    fn start(&mut self, _answer: &Answer, _out: &mut Vec<u8>) {}

    fn open(&mut self, _answer: &Answer, _part: &Part, _out: &mut Vec<u8>) {}

    fn delta(&mut self, answer: &Answer, part: &Part, text: &str, out: &mut Vec<u8>) {
        if !matches!(part.kind, PartKind::Call(_)) {
            self.chunk(answer, false, out, |_, out| write_text(part, text, out));
        }
    }

    fn close(&mut self, answer: &Answer, part: &Part, out: &mut Vec<u8>) {
        if matches!(part.kind, PartKind::Call(_) | PartKind::Image { .. }) && !part.is_broken_call() {
            self.chunk(answer, false, out, |writer, out| writer.write_part(answer, &answer.parts, out));
        }
    }

    fn finish(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        self.chunk(answer, true, out, |writer, out| writer.write_last_part(answer, out));
        self.finish_relay(answer, out);
    }

    fn whole(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        write_response(answer, true, out, |out| {
            let before = out.len();
            for count in (1..=answer.parts.len()).filter(|count| !answer.parts[count - 1].is_broken_call()) {
                self.write_part(answer, &answer.parts[..count], out);
            }
            if out.len() == before || self.has_uncarried(&answer.parts) {
                self.write_last_part(answer, out);
            }
        });
    }

    fn relay(&mut self, answer: &Answer, event: Json<'_>, _patches: &[Patch], out: &mut Vec<u8>) {
        self.frame(out, |_, out| relay_json(answer, event, &[], out));
    }

    fn finish_relay(&mut self, _answer: &Answer, out: &mut Vec<u8>) {
        out.put(if self.json_array { "]" } else { "" });
    }

    /// Gemini CLI fails on an SSE comment.
    fn keep_alive(&mut self, _answer: &Answer, out: &mut Vec<u8>) {
        out.put("\n");
    }

    /// Bare JSON, as Google sends it: its clients ignore an error inside `data:`.
    fn fail(&mut self, answer: &Answer, error: &Error, out: &mut Vec<u8>) {
        if self.json_array {
            self.frame(out, |_, out| write_error(error, out));
            self.finish_relay(answer, out);
        } else {
            write_error(error, out);
            out.put("\n");
        }
    }
}

fn write_text(part: &Part, text: &str, out: &mut Vec<u8>) {
    out.object(|out| {
        out.key("text").word(text);
        out.optional("thought", part.is_reasoning().then_some(true), Vec::boolean);
    });
}

fn write_response(answer: &Answer, is_last: bool, out: &mut Vec<u8>, parts: impl FnOnce(&mut Vec<u8>)) {
    parts(out.put(r#"{"candidates":[{"content":{"role":"model","parts":["#));
    out.put(r#"]},"index":0"#).optional("finishReason", is_last.then(|| finish_reason(answer)), Vec::word);
    if is_last {
        search::write_grounding(answer, out);
    }
    out.put("}]");
    if is_last {
        write_usage(answer.usage.unwrap_or_default(), out);
        answer.write_bedrock_fields(out);
    }
    out.key("modelVersion").text(&answer.model);
    out.key("responseId").word(&answer.id);
    out.put("}");
}

/// Clients run any call that they get, so a broken one is left out and named here, as at Google.
fn finish_reason(answer: &Answer) -> &'static str {
    match answer.stop {
        Some(Stop::Length | Stop::ContextFull) => "MAX_TOKENS",
        Some(Stop::Filtered) => "SAFETY",
        _ if answer.parts.iter().any(Part::is_broken_call) => "MALFORMED_FUNCTION_CALL",
        _ if answer.parts.iter().any(|part| part.kind == PartKind::Refusal) => "SAFETY",
        _ => "STOP",
    }
}

fn write_usage(usage: Usage, out: &mut Vec<u8>) {
    let unless_zero = |count| (count > 0).then_some(count);
    let thoughts = usage.reasoning.min(usage.output);
    out.key("usageMetadata").object(|out| {
        out.key("promptTokenCount").count(usage.prompt());
        out.optional("cachedContentTokenCount", unless_zero(usage.cache_read), Vec::count);
        out.key("candidatesTokenCount").count(usage.output - thoughts);
        out.optional("thoughtsTokenCount", unless_zero(thoughts), Vec::count);
        out.key("totalTokenCount").count(usage.total());
    });
}
