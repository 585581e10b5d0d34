//! A request's content. Of an attachment only the kind is given.

use super::Description;
use super::room::{MAX_BYTES, write_call, write_cut, write_some, write_text, write_value};
use crate::conversation::{Block, Content, Function, Request, Role, ToolResult, Turn};
use crate::json::WriteJson;

pub(crate) fn describe(request: &Request<'_>, description: &mut Description) {
    let (system, turns) = request.split_system();
    let instructions = system.iter().flat_map(|turn| &turn.blocks);
    description.instructions =
        (!system.is_empty()).then(|| Vec::written(|out| write_some(instructions, MAX_BYTES, out, write_part)));
    description.tools = (request.functions().next().is_some())
        .then(|| Vec::written(|out| write_some(request.functions(), MAX_BYTES, out, write_function)));

    // The earlier messages are in the spans of earlier turns.
    let (mut latest, mut room) = (Vec::new(), MAX_BYTES);
    for turn in turns.iter().rev() {
        let message = Vec::written(|out| write_message(turn, room, out));
        room = room.saturating_sub(message.len());
        latest.push(message);
        if room == 0 {
            break;
        }
    }
    description.input = Some(Vec::written(|out| out.list(latest.iter().rev(), |out, message| out.raw(message))));
}

fn write_message(turn: &Turn<'_>, room: usize, out: &mut Vec<u8>) {
    let role = match turn.role {
        Role::System => "system",
        Role::User if !turn.blocks.is_empty() && turn.blocks.iter().all(Block::is_result) => "tool",
        Role::User => "user",
        Role::Assistant => "assistant",
    };
    out.object(|out| {
        out.key("role").word(role);
        write_some(&turn.blocks, room, out.key("parts"), write_part);
    });
}

fn write_part(block: &Block<'_>, out: &mut Vec<u8>) {
    let write_kind = |kind: &str, out: &mut Vec<u8>| out.object(|out| write_cut(kind, out.key("type")));
    match &block.content {
        Content::Text(text) => write_text("text", text, out),
        Content::Call(call) => write_call(&call.id.decode(), &call.name.decode(), &call.arguments.to_object(), out),
        Content::Result(result) => write_result(result, out),
        Content::Media(media) => write_kind(media.kind.name(), out),
        Content::Native(native) => write_kind(native.label, out),
        // A provider's own records of earlier turns, such as signed reasoning.
        _ => {}
    }
}

fn write_result(result: &ToolResult<'_>, out: &mut Vec<u8>) {
    let texts = result.content.iter().filter_map(Block::as_text).map(|text| text.decode());
    out.object(|out| {
        out.key("type").word("tool_call_response");
        write_cut(&result.id.decode(), out.key("id"));
        write_cut(&Vec::from_iter(texts).join("\n"), out.key("response"));
    });
}

fn write_function(function: &Function<'_>, out: &mut Vec<u8>) {
    out.object(|out| {
        out.key("type").word("function");
        write_cut(&function.name.decode(), out.key("name"));
        out.optional("description", function.description.as_ref(), |out, text| write_cut(&text.decode(), out));
        out.optional("parameters", function.schema.as_ref(), |out, schema| write_value(schema.json.as_str(), out));
    });
}
