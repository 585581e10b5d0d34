use crate::conversation::{Block, Call, CallKind, Content, Form, Media, MediaKind, Request, Role, Source, Tool, Turn};
use crate::json::{Document, Text, WriteJson};
use crate::models::Sampling;
use crate::protocols::{cache_control, openai};
use crate::{Protocol, Target};

pub(crate) fn write_request(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    out.key("model").plain(target.id());
    // OpenAI's reasoning models refuse the older name, and many other servers do not know the newer.
    let usual_key = if target.is_third_party() { "max_tokens" } else { "max_completion_tokens" };
    let takes_either = target.is_third_party() || target.model().sampling == Sampling::All;
    let max_tokens_key = request.max_tokens_key.filter(|_| takes_either).unwrap_or(usual_key);
    out.optional(max_tokens_key, request.max_tokens, Vec::count);
    openai::write_settings(request, |out, name| out.key("function").object(|out| out.key("name").text(name)), out);
    write_settings(request, out);
    if !request.tools.is_empty() {
        out.key("tools").list(&request.tools, write_tool);
    }
    let is_own = request.dialect == Some(Protocol::Chat);
    out.key("messages").array(|out| {
        for turn in &request.turns {
            // Many servers take only a string from any role but the user's.
            let fits_a_string =
                turn.role != Role::User || turn.blocks.iter().filter(|b| b.is_message_part()).count() == 1;
            write_turn(turn, if is_own { turn.bare } else { fits_a_string && !target.model().caching }, out);
        }
    });
    cache_control::write_with_extras(request.cache, &request.extras, out);
}

fn write_settings(request: &Request<'_>, out: &mut Vec<u8>) {
    out.optional("top_k", request.sampling.top_k, Vec::number);
    out.optional("presence_penalty", request.sampling.presence_penalty, Vec::number);
    out.optional("frequency_penalty", request.sampling.frequency_penalty, Vec::number);
    out.optional("seed", request.sampling.seed.map(|seed| seed.raw()), Vec::raw);
    out.optional("reasoning_effort", request.thinking.effort.map(|effort| effort.name()), Vec::word);
    if !request.stop.is_empty() {
        out.key("stop").list(&request.stop, Vec::text);
    }
    if request.stream {
        out.key("stream_options").object(|out| {
            out.key("include_usage").boolean(true);
            request.extras.write("stream_options", out);
        });
    }
    if let Some(format) = &request.format {
        out.key("response_format").object(|out| {
            match &format.schema {
                None => out.key("type").word("json_object"),
                Some(schema) => out
                    .put(r#""type":"json_schema","json_schema":"#)
                    .object(|out| openai::write_schema_format(format, schema, &request.extras, out)),
            }
            request.extras.write("response_format", out);
        });
    }
}

fn write_tool(out: &mut Vec<u8>, tool: &Tool<'_>) {
    match tool {
        Tool::Native { source, .. } => out.raw(source.raw()),
        Tool::Function(function) => out.object(|out| {
            out.put(r#""type":"function","function":"#).object(|out| {
                openai::write_function(function, out);
                function.extras.write("function", out);
            });
            cache_control::write_with_extras(function.cache, &function.extras, out);
        }),
    }
}

/// A message for each result, then one for the rest of the turn.
fn write_turn(turn: &Turn<'_>, as_string: bool, out: &mut Vec<u8>) {
    let (mut standalone, mut images) = (0, None);
    for block in &turn.blocks {
        match &block.content {
            Content::Result(result) => out.object(|out| {
                out.put(r#""role":"tool","tool_call_id":"#).text(&result.id);
                write_content(result.content.iter(), result.bare, out);
                cache_control::write_with_extras(block.cache, &block.extras, out);
            }),
            Content::Native(native) if native.standalone && native.label == super::IMAGES => {
                images = Some(native.source.raw());
                continue;
            }
            Content::Native(native) if native.standalone => out.raw(native.source.raw()),
            _ => continue,
        }
        standalone += 1;
    }
    if standalone > 0 && standalone == turn.blocks.len() {
        return;
    }
    out.object(|out| {
        out.key("role").word(turn.spelling.unwrap_or(match turn.role {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
        }));
        let parts = turn.blocks.iter().filter(|block| block.is_message_part());
        match (parts.clone().next(), turn.calls().next()) {
            (None, Some(_)) => out.key("content").raw("null"),
            (first, _) => write_content(parts, as_string || first.is_none(), out),
        }
        write_reasoning(turn, out);
        out.optional(super::IMAGES, images, Vec::raw);
        if turn.calls().next().is_some() {
            out.key("tool_calls").list(&turn.blocks, |out, block| {
                if let Content::Call(call) = &block.content {
                    write_call(call, block, out);
                }
            });
        }
        turn.extras.write("", out);
    });
}

fn write_reasoning(turn: &Turn<'_>, out: &mut Vec<u8>) {
    let in_form = |form| {
        turn.blocks.iter().filter_map(move |block| match &block.content {
            Content::Reasoning(reasoning) if reasoning.form == form => Some(reasoning),
            _ => None,
        })
    };
    for (key, form) in [("reasoning_content", Form::ReasoningContent), ("reasoning", Form::Reasoning)] {
        if in_form(form).next().is_some() {
            out.key(key).joined(in_form(form).map(|reasoning| reasoning.text.as_str()));
        }
    }
    // A client can forge a carrier, so its contents are parsed before they are written as JSON.
    let lists: Vec<_> =
        in_form(Form::Details).filter_map(|reasoning| reasoning.opaque.as_ref().map(Text::decode)).collect();
    let lists: Vec<_> = lists.into_iter().filter_map(|list| Document::parse(list).ok()).collect();
    if !lists.is_empty() {
        let details = lists.iter().flat_map(|list| list.root().items());
        out.key("reasoning_details").list(details, |out, detail| out.raw(detail.raw()));
    }
}

fn write_call(call: &Call<'_>, block: &Block<'_>, out: &mut Vec<u8>) {
    let (kind, input) = if call.kind == CallKind::Custom { ("custom", "input") } else { ("function", "arguments") };
    out.object(|out| {
        out.key("id").text(&call.id);
        out.key("type").word(kind);
        out.key(kind).object(|out| {
            out.key("name").text(&call.name);
            call.write_input(out.key(input));
            block.extras.write("function", out);
        });
        cache_control::write_with_extras(block.cache, &block.extras, out);
    });
}

fn write_content<'b>(blocks: impl Iterator<Item = &'b Block<'b>> + Clone, as_string: bool, out: &mut Vec<u8>) {
    if as_string && blocks.clone().all(|block| block.as_plain_text().is_some()) {
        out.key("content").paragraphs(blocks.filter_map(Block::as_text));
    } else {
        out.key("content").list(blocks, write_part);
    }
}

fn write_part(out: &mut Vec<u8>, block: &Block<'_>) {
    if let Content::Native(native) = &block.content {
        return out.raw(native.source.raw());
    }
    out.object(|out| {
        if let Content::Media(media) = &block.content {
            write_media(media, block, out);
        } else if let Some(text) = block.as_text() {
            out.put(r#""type":"text","text":"#).text(text);
        }
        cache_control::write_with_extras(block.cache, &block.extras, out);
    });
}

fn write_media(media: &Media<'_>, block: &Block<'_>, out: &mut Vec<u8>) {
    let kind = match media.kind {
        MediaKind::Image => "image_url",
        MediaKind::Audio => "input_audio",
        MediaKind::Document | MediaKind::Video => "file",
    };
    out.key("type").word(kind);
    out.key(kind).object(|out| {
        match (media.kind, &media.source) {
            (MediaKind::Image, _) => {
                media.write_url(out.key("url"));
                out.optional("detail", media.detail.as_ref(), Vec::text);
            }
            (MediaKind::Audio, Source::Base64(data)) => {
                out.key("data").base64(&[], data);
                let format = media.mime.as_str().trim_start_matches("audio/");
                out.key("format").word(if format == "mpeg" { "mp3" } else { format });
            }
            _ => {
                out.optional("filename", media.name.as_ref(), Vec::text);
                media.write_url(out.key("file_data"));
            }
        }
        block.extras.write("details", out);
    });
}
