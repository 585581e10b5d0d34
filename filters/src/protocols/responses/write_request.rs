use super::search;
use crate::conversation::{Block, CallKind, Content, MediaKind, Reasoning, Request, Role, Source, Tool, Turn};
use crate::json::{Text, WriteJson};
use crate::protocols::openai;
use crate::{Protocol, Target};

pub(crate) fn write_settings(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    let is_own = request.protocol == Some(Protocol::Responses);
    out.key("model").plain(target.id());
    out.optional("max_output_tokens", request.max_tokens, Vec::count);
    let most_searches = request.search_tool().filter(|tool| !tool.is_verbatim).and_then(|tool| tool.max_uses);
    out.optional("max_tool_calls", most_searches, Vec::count);
    out.optional("previous_response_id", request.previous_response.as_ref(), Vec::text);
    openai::write_settings(request, |out, name| out.key("name").text(name), out);
    out.section("reasoning", |out| {
        out.optional("effort", request.effort_in("reasoning"), Vec::word);
        out.optional("summary", (!is_own && request.thinking.shown == Some(true)).then_some("auto"), Vec::word);
        request.extras.write("reasoning", out);
    });
    out.section("text", |out| {
        if let Some(format) = &request.format {
            out.key("format").object(|out| match &format.schema {
                None => out.key("type").word("json_object"),
                Some(schema) => {
                    openai::write_schema_format(format, schema, &request.extras, out.put(r#""type":"json_schema""#))
                }
            });
        }
        request.extras.write("text", out);
    });
    request.extras.write("", out);
}

pub(crate) fn write_prompt(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    let is_own = request.protocol == Some(Protocol::Responses);
    let names_phases = !is_own && target.rules().phases;
    if !request.tools.is_empty() {
        out.key("tools").list(&request.tools, |out, tool| write_tool(tool, target, out));
    }

    let mut turns = request.turns.as_slice();
    if let Some(instructions) = turns.first().and_then(|turn| string_field(turn, "instructions")) {
        out.key("instructions").text(instructions);
        turns = &turns[1..];
    }
    match turns {
        [] => {}
        [only] if let Some(input) = string_field(only, "input") => out.key("input").text(input),
        _ => out.key("input").list(turns, |out, turn| write_turn(turn, is_own, names_phases, out)),
    }
}

/// The text of a turn that the client gave as the top-level string `key`.
fn string_field<'t>(turn: &'t Turn<'t>, key: &str) -> Option<&'t Text<'t>> {
    let [only] = turn.blocks.as_slice() else { return None };
    only.as_text().filter(|_| turn.spelling == Some(key))
}

fn write_tool(tool: &Tool<'_>, target: &Target, out: &mut Vec<u8>) {
    match tool {
        Tool::Search(tool) => search::write_tool(tool, target.rules(), out),
        Tool::Native { source, .. } => out.raw(source.raw()),
        Tool::Function(function) => out.object(|out| {
            openai::write_function(function, out.put(r#""type":"function""#));
            function.extras.write("", out);
        }),
    }
}

/// Each run of text and media is a message; everything else is an item of its own.
fn write_turn(turn: &Turn<'_>, is_own: bool, names_phases: bool, out: &mut Vec<u8>) {
    // No other protocol keeps the phase. What came before a call was said on the way, and the rest is the answer.
    let mut calls_to_come = turn.calls().count();
    for run in turn.blocks.chunk_by(|a, b| a.is_message_part() && b.is_message_part()) {
        match run {
            [item] if !item.is_message_part() => {
                calls_to_come -= usize::from(matches!(item.content, Content::Call(_)));
                write_item(item, is_own, out);
            }
            parts if !names_phases || turn.role != Role::Assistant => write_message(turn, parts, is_own, None, out),
            parts if calls_to_come > 0 => write_message(turn, parts, is_own, Some("commentary"), out),
            parts => write_message(turn, parts, is_own, Some("final_answer"), out),
        }
    }
}

fn write_message(turn: &Turn<'_>, parts: &[Block<'_>], is_own: bool, phase: Option<&str>, out: &mut Vec<u8>) {
    out.object(|out| {
        out.optional("type", (!is_own).then_some("message"), Vec::word);
        let spelling = turn.spelling.filter(|word| !matches!(*word, "instructions" | "input"));
        out.key("role").word(spelling.unwrap_or(match turn.role {
            Role::System => "developer",
            Role::User => "user",
            Role::Assistant => "assistant",
        }));
        write_content(parts, is_own && turn.bare, turn.role, is_own, out.key("content"));
        out.optional("phase", phase, Vec::word);
        turn.extras.write("", out);
    });
}

fn write_item(block: &Block<'_>, is_own: bool, out: &mut Vec<u8>) {
    let by_kind = |kind, custom, function| if kind == CallKind::Custom { custom } else { function };
    match &block.content {
        Content::Call(call) => out.object(|out| {
            out.key("type").word(by_kind(call.kind, "custom_tool_call", "function_call"));
            out.key("call_id").text(&call.id);
            out.key("name").text(&call.name);
            call.write_input(out.key(by_kind(call.kind, "input", "arguments")));
            block.extras.write("", out);
        }),
        Content::Result(result) => out.object(|out| {
            out.key("type").word(by_kind(result.kind, "custom_tool_call_output", "function_call_output"));
            out.optional("call_id", Some(&result.id).filter(|id| !id.is_empty()), Vec::text);
            write_content(&result.content, result.bare, Role::User, is_own, out.key("output"));
            block.extras.write("", out);
        }),
        Content::Search(search) => out.object(|out| search::write_search(search, true, out)),
        Content::Reasoning(Reasoning { source: Some(source), .. }) => out.raw(source.raw()),
        // With no id, the provider does not look for the items that followed it.
        Content::Reasoning(reasoning) => out.object(|out| {
            out.put(r#""type":"reasoning","summary":[]"#).optional(
                "encrypted_content",
                reasoning.opaque.as_ref(),
                Vec::text,
            );
        }),
        _ => write_part(block, Role::User, is_own, out),
    }
}

fn write_content(blocks: &[Block<'_>], as_string: bool, role: Role, is_own: bool, out: &mut Vec<u8>) {
    if as_string && blocks.iter().all(|block| block.as_plain_text().is_some()) {
        out.paragraphs(blocks.iter().filter_map(Block::as_text));
    } else {
        out.list(blocks, |out, block| write_part(block, role, is_own, out));
    }
}

fn write_part(block: &Block<'_>, role: Role, is_own: bool, out: &mut Vec<u8>) {
    if let Content::Native(native) = &block.content {
        return out.raw(native.source.raw());
    }
    out.object(|out| {
        match &block.content {
            Content::Media(media) if media.kind == MediaKind::Image => {
                media.write_url(out.put(r#""type":"input_image","image_url":"#));
                let detail = media.detail.as_ref().map(Text::as_str);
                out.optional("detail", detail.or((!is_own).then_some("auto")), Vec::word);
            }
            Content::Media(media) if media.kind == MediaKind::Audio => {
                media.write_url(out.put(r#""type":"input_audio","audio_url":"#));
            }
            Content::Media(media) => {
                out.put(r#""type":"input_file""#).optional("filename", media.name.as_ref(), Vec::text);
                media.write_url(out.key(if matches!(media.source, Source::Url(_)) { "file_url" } else { "file_data" }));
            }
            _ => {
                out.key("type").word(if role == Role::Assistant { "output_text" } else { "input_text" });
                out.optional("text", block.as_text(), Vec::text);
            }
        }
        block.extras.write("", out);
    });
}
