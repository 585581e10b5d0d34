//! Writes the items of `output`, one for each part of the answer.

use super::search;
use crate::conversation::{Answer, CallKind, Cited, Part, PartKind};
use crate::json::WriteJson;
use crate::reasoning::carrier;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Added,
    Done,
}

pub(super) fn item_id(answer: &Answer, part: &Part, index: usize) -> String {
    let prefix = match &part.kind {
        PartKind::Text | PartKind::Refusal => "msg",
        PartKind::Reasoning { .. } => "rs",
        PartKind::Call(call) if call.kind == CallKind::Custom => "ctc",
        PartKind::Call(call) if call.kind == CallKind::ToolSearch => "tsc",
        PartKind::Call(_) => "fc",
        PartKind::Search(_) => "ws",
        PartKind::Image { .. } => "ig",
        PartKind::Compaction => "cmp",
    };
    format!("{prefix}_{}{index}", answer.id)
}

pub(super) fn write_item(answer: &Answer, part: &Part, index: usize, stage: Stage, out: &mut Vec<u8>) {
    let done = (stage == Stage::Done).then_some(part);
    let body = done.map_or("", |part| part.body.as_str());
    out.object(|out| {
        out.key("id").word(&item_id(answer, part, index));
        match &part.kind {
            PartKind::Text | PartKind::Refusal => {
                out.raw(r#""type":"message","role":"assistant""#);
                out.key("content").list(done, |out, part| write_content(part, body, answer.citations_of(index), out));
            }
            PartKind::Reasoning { .. } => {
                out.key("type").word("reasoning");
                out.key("summary")
                    .list(done.filter(|_| !body.is_empty()), |out, part| write_content(part, body, [], out));
                let carried = done.map(|part| carrier::pack(&answer.issuer, std::slice::from_ref(part)));
                return out.optional("encrypted_content", carried.as_ref(), Vec::text);
            }
            PartKind::Call(call) if call.kind == CallKind::ToolSearch => {
                out.raw(r#""type":"tool_search_call","execution":"client""#);
                out.key("call_id").text(&call.id);
                match done {
                    Some(part) => part.write_arguments(out.key("arguments")),
                    None => out.key("arguments").raw("{}"),
                }
            }
            PartKind::Call(call) => {
                let is_custom = call.kind == CallKind::Custom;
                out.key("type").word(if is_custom { "custom_tool_call" } else { "function_call" });
                out.key("call_id").text(&call.id);
                out.optional("namespace", call.namespace.as_ref(), Vec::text);
                out.key("name").text(&call.name);
                out.key(if is_custom { "input" } else { "arguments" }).word(body);
            }
            PartKind::Search(search) => return search::write_search(search, stage == Stage::Done, out),
            PartKind::Image { mime } => {
                out.key("type").word("image_generation_call");
                out.key("output_format").word(mime.as_str().rsplit('/').next().unwrap_or_default());
                out.optional("result", done.map(|part| &part.body), Vec::text);
            }
            PartKind::Compaction => {
                out.key("type").word("compaction");
                return out.key("encrypted_content").text(&carrier::pack_summary(&part.body));
            }
        }
        out.key("status").word(match stage {
            Stage::Added => "in_progress",
            Stage::Done if part.is_broken_call() => "incomplete",
            Stage::Done => "completed",
        });
    });
}

/// The one content or summary part of a message or reasoning item.
pub(super) fn write_content<'c>(
    part: &Part,
    text: &str,
    citations: impl IntoIterator<Item = &'c Cited>,
    out: &mut Vec<u8>,
) {
    out.object(|out| match part.kind {
        PartKind::Reasoning { .. } => out.put(r#""type":"summary_text","text":"#).word(text),
        PartKind::Refusal => out.put(r#""type":"refusal","refusal":"#).word(text),
        _ => {
            out.put(r#""type":"output_text","annotations":"#).list(citations, search::write_annotation);
            out.put(r#","logprobs":[],"text":"#).word(text);
        }
    });
}
