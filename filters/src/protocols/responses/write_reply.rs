use std::ops::Range;

use super::names::{OUTPUT_TOKENS, PROMPT_TOKENS};
use super::search;
use super::write_item::{Stage, item_id, write_content, write_item};
use crate::conversation::{Answer, CallKind, Part, PartKind, Stop};
use crate::json::{Json, WriteJson};
use crate::protocols::{Opening, Patch, ReplyStyle, ReplyWriter, named_event, openai};
use crate::reasoning::recall;
use crate::{Error, ErrorKind};

#[derive(Debug, Default)]
pub(crate) struct Writer {
    stored: bool,
    compacts: bool,
    /// The id under which `response.created` went out.
    id: Option<String>,
    sequence: u64,
    /// The members that place an event in the open item.
    place: String,
    items_done: usize,
}

/// The names of the events that fill one kind of item.
struct Family {
    delta: &'static str,
    done: &'static str,
    /// The member of `done` that holds the whole text.
    whole: &'static str,
    /// The member that numbers the item's one part, and the events that open and close that part.
    part: Option<[&'static str; 3]>,
}

macro_rules! family {
    ($name:literal, $whole:literal, $part:expr) => {
        &Family {
            delta: concat!("response.", $name, ".delta"),
            done: concat!("response.", $name, ".done"),
            whole: $whole,
            part: $part,
        }
    };
}

fn family(part: &Part) -> Option<&'static Family> {
    const CONTENT: [&str; 3] = ["content_index", "response.content_part.added", "response.content_part.done"];
    const SUMMARY: [&str; 3] =
        ["summary_index", "response.reasoning_summary_part.added", "response.reasoning_summary_part.done"];
    Some(match &part.kind {
        PartKind::Text => family!("output_text", "text", Some(CONTENT)),
        PartKind::Refusal => family!("refusal", "refusal", Some(CONTENT)),
        PartKind::Reasoning { .. } => family!("reasoning_summary_text", "text", Some(SUMMARY)),
        PartKind::Call(call) if call.kind == CallKind::Function => {
            family!("function_call_arguments", "arguments", None)
        }
        PartKind::Call(call) if call.kind == CallKind::Custom => {
            family!("custom_tool_call_input", "input", None)
        }
        PartKind::Call(_) | PartKind::Search(_) | PartKind::Image { .. } | PartKind::Compaction => return None,
    })
}

impl Writer {
    pub fn new(style: ReplyStyle) -> Self {
        Self { stored: style.stored, compacts: style.compacts, ..Self::default() }
    }

    fn event(&mut self, name: &str, out: &mut Vec<u8>, members: impl FnOnce(&Self, &mut Vec<u8>)) {
        named_event(out, name, |out| {
            out.key("sequence_number").count(self.sequence);
            members(self, out);
        });
        self.sequence = self.sequence.saturating_add(1);
    }

    fn item_event(&mut self, name: &str, answer: &Answer, part: &Part, stage: Stage, out: &mut Vec<u8>) {
        self.event(name, out, |writer, out| {
            out.key("output_index").count(writer.items_done as u64);
            write_item(answer, part, writer.items_done, stage, out.key("item"));
        });
    }

    fn placed_event(&mut self, name: &str, out: &mut Vec<u8>, members: impl FnOnce(&mut Vec<u8>)) {
        self.event(name, out, |writer, out| members(out.put(",").put(&writer.place)));
    }

    fn response_event(&mut self, name: &str, answer: &Answer, status: Status<'_>, out: &mut Vec<u8>) {
        self.event(name, out, |writer, out| writer.write_response(answer, status, out.key("response")));
    }

    fn write_response(&self, answer: &Answer, status: Status<'_>, out: &mut Vec<u8>) {
        out.object(|out| {
            out.key("id").word(&self.id.clone().unwrap_or_else(|| response_id(answer)));
            out.key("object").word("response");
            out.key("created_at").count(answer.created);
            // We have no clock, and the schema allows this.
            out.key("completed_at").raw("null");
            out.key("model").text(&answer.model);
            write_status(status, out);
            out.key("output").list(answer.parts.iter().take(self.items_done).enumerate(), |out, (index, part)| {
                write_item(answer, part, index, Stage::Done, out);
            });
            answer.echo.iter().for_each(|echo| out.raw(&echo.members));
            match status {
                Status::InProgress => out.key("usage").raw("null"),
                _ => openai::write_usage(answer.usage.unwrap_or_default(), PROMPT_TOKENS, OUTPUT_TOKENS, out),
            }
            if answer.search_count > 0 {
                out.key("tool_usage").put(r#"{"web_search":{"num_requests":"#).count(answer.search_count);
                out.put("}}");
            }
            answer.write_bedrock_fields(out);
        });
    }
}

impl ReplyWriter for Writer {
    fn start(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        if self.id.is_none() {
            self.id = Some(response_id(answer));
            self.response_event("response.created", answer, Status::InProgress, out);
            self.response_event("response.in_progress", answer, Status::InProgress, out);
        }
    }

    fn open(&mut self, answer: &Answer, part: &Part, out: &mut Vec<u8>) {
        self.place = Vec::written(|out| {
            out.key("item_id").word(&item_id(answer, part, self.items_done));
            out.key("output_index").count(self.items_done as u64);
            if let Some([index, ..]) = family(part).and_then(|family| family.part) {
                out.key(index).count(0);
            }
        });
        self.item_event("response.output_item.added", answer, part, Stage::Added, out);
        if part.as_search().is_some() {
            self.placed_event("response.web_search_call.in_progress", out, |_| {});
            self.placed_event("response.web_search_call.searching", out, |_| {});
        }
    }

    fn delta(&mut self, _answer: &Answer, part: &Part, text: &str, out: &mut Vec<u8>) {
        let Some(family) = family(part) else { return };
        if let Some([_, added, _]) = family.part.filter(|_| part.body.as_str().len() == text.len()) {
            self.placed_event(added, out, |out| write_content(part, "", [], out.key("part")));
        }
        self.placed_event(family.delta, out, |out| write_text(part, "delta", text, out));
    }

    fn close(&mut self, answer: &Answer, part: &Part, out: &mut Vec<u8>) {
        let citations = answer.citations_of(self.items_done);
        if part.as_search().is_some_and(|search| search.failure.is_none()) {
            self.placed_event("response.web_search_call.completed", out, |_| {});
        }
        if let Some(family) = family(part).filter(|_| !part.body.is_empty()) {
            for (index, cited) in (0..).zip(citations.clone()) {
                self.placed_event("response.output_text.annotation.added", out, |out| {
                    out.key("annotation_index").count(index);
                    search::write_annotation(out.key("annotation"), cited);
                });
            }
            self.placed_event(family.done, out, |out| write_text(part, family.whole, part.body.as_str(), out));
            if let Some([_, _, done]) = family.part {
                self.placed_event(done, out, |out| write_content(part, part.body.as_str(), citations, out.key("part")));
            }
        }
        self.item_event("response.output_item.done", answer, part, Stage::Done, out);
        self.items_done += 1;
    }

    fn finish(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        match Status::of(answer) {
            status @ Status::Completed => self.response_event("response.completed", answer, status, out),
            status => self.response_event("response.incomplete", answer, status, out),
        }
    }

    fn whole(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        if self.compacts {
            return write_compaction(answer, out);
        }
        self.items_done = answer.parts.len();
        self.write_response(answer, Status::of(answer), out);
    }

    fn relay(&mut self, answer: &Answer, event: Json<'_>, _patches: &[Patch], out: &mut Vec<u8>) {
        let (name, response, sequence) =
            (event.get("type").word(), event.get("response"), event.get("sequence_number"));
        if name == "response.created" && self.id.is_some() {
            return;
        }
        if self.id.is_none() && response.has("id") {
            self.id = Some(response.get("id").word().to_owned());
        }
        self.sequence = self.sequence.max(sequence.as_count().unwrap_or(0)).saturating_add(1);
        let id = (response.get("id").span(), self.id.as_deref().unwrap_or_default());
        out.put("event: ").put(name).put("\ndata: ");
        let model = (response.get("model").span(), answer.model.as_str());
        out.patched(event, &mut [id, model, previous_patch(answer, response)]);
        out.put("\n\n");
    }

    /// Codex's idle timer counts only events that bear data.
    fn keep_alive(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        if self.id.is_none() {
            self.id = Some(response_id(answer));
            self.response_event("response.created", answer, Status::InProgress, out);
        } else {
            // It takes no sequence number, which would collide with those of a relayed stream.
            named_event(out, "keepalive", |_| {});
        }
    }

    fn fail(&mut self, answer: &Answer, error: &Error, out: &mut Vec<u8>) {
        self.start(answer, out);
        self.response_event("response.failed", answer, Status::Failed(error), out);
    }

    fn opening(&self) -> Option<Opening> {
        Some(Opening { id: self.id.clone()?, next_sequence: self.sequence })
    }

    fn resume(&mut self, opening: Opening) {
        self.id = Some(opening.id);
        self.sequence = opening.next_sequence;
    }

    /// The items, for clients that send them back as `item_reference`.
    fn recall_entries(&self, answer: &Answer) -> Vec<(String, String)> {
        let items = answer.parts.iter().take(if self.stored { self.items_done } else { 0 }).enumerate();
        let entry = |(index, part)| {
            let id = item_id(answer, part, index);
            (recall::item_key(&id), Vec::written(|out| write_item(answer, part, index, Stage::Done, out)))
        };
        items.map(entry).collect()
    }

    fn response(&self, answer: &Answer, relayed: Option<Json<'_>>) -> Option<String> {
        Some(Vec::written(|out| match relayed {
            None => self.write_response(answer, Status::of(answer), out),
            Some(response) => {
                let id = self.id.as_deref().map_or((0..0, ""), |id| (response.get("id").span(), id));
                let model = (response.get("model").span(), answer.model.as_str());
                out.patched(response, &mut [id, model, previous_patch(answer, response)]);
            }
        }))
    }
}

/// Gives a provider's response the `previous_response_id` that the client sent.
fn previous_patch<'a>(answer: &'a Answer, response: Json<'_>) -> (Range<usize>, &'a str) {
    answer.previous_response().map_or((0..0, ""), |id| (response.get("previous_response_id").span(), id))
}

/// The reply of `/responses/compact`. The summary alone stands for the conversation.
fn write_compaction(answer: &Answer, out: &mut Vec<u8>) {
    let summaries = answer.parts.iter().enumerate().filter(|(_, part)| part.kind == PartKind::Compaction);
    out.object(|out| {
        out.key("id").word(&response_id(answer));
        out.key("object").word("response.compaction");
        out.key("created_at").count(answer.created);
        out.key("output").list(summaries, |out, (index, part)| {
            write_item(answer, part, index, Stage::Done, out);
        });
        openai::write_usage(answer.usage.unwrap_or_default(), PROMPT_TOKENS, OUTPUT_TOKENS, out);
    });
}

#[derive(Clone, Copy)]
enum Status<'e> {
    InProgress,
    Completed,
    Incomplete(&'static str),
    Failed(&'e Error),
}

impl Status<'_> {
    fn of(answer: &Answer) -> Self {
        match answer.stop {
            Some(Stop::Length | Stop::ContextFull) => Self::Incomplete("max_output_tokens"),
            Some(Stop::Filtered) => Self::Incomplete("content_filter"),
            _ => Self::Completed,
        }
    }
}

fn write_status(status: Status<'_>, out: &mut Vec<u8>) {
    match status {
        Status::InProgress => out.raw(r#""status":"in_progress","error":null,"incomplete_details":null"#),
        Status::Completed => out.raw(r#""status":"completed","error":null,"incomplete_details":null"#),
        Status::Incomplete(reason) => {
            out.raw(r#""status":"incomplete","error":null"#);
            out.key("incomplete_details").object(|out| out.key("reason").word(reason));
        }
        Status::Failed(error) => {
            out.raw(r#""status":"failed","incomplete_details":null"#);
            // Codex retries any code but those it knows to be final, and reads the delay from the text.
            let (_, code) = openai::error_words(error);
            let delay = error.retry_seconds().map(|seconds| format!(" Please try again in {seconds}s."));
            out.key("error").object(|out| {
                let own_code = error.code().filter(|_| error.kind() == ErrorKind::Policy);
                out.key("code").plain(code.or(own_code).unwrap_or("invalid_prompt"));
                out.key("message").plain(&[error.message(), &delay.unwrap_or_default()].concat());
            });
        }
    }
}

fn write_text(part: &Part, key: &str, text: &str, out: &mut Vec<u8>) {
    out.key(key).word(text);
    if matches!(part.kind, PartKind::Text) {
        out.put(r#","logprobs":[]"#);
    }
}

fn response_id(answer: &Answer) -> String {
    format!("resp_{}", answer.id)
}
