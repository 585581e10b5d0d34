use super::names;
use crate::conversation::{Block, Call, CallKind, Content, Form, Media, MediaKind, Request, Role, Source, Tool, Turn};
use crate::json::{Document, Text, WriteJson};
use crate::protocols::gemini::NO_SIGNATURE;
use crate::protocols::{cache_control, openai};
use crate::rules::Rules;
use crate::{Protocol, Target};

pub(crate) fn write_settings(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    out.key("model").plain(target.id());
    let cap_fields = &target.rules().cap_fields;
    let cap_field = cap_fields.iter().find(|key| Some(key.as_str()) == request.max_tokens_key).or(cap_fields.first());
    out.optional(cap_field.map_or("max_tokens", String::as_str), request.max_tokens, Vec::count);
    openai::write_settings(request, |out, name| out.key("function").object(|out| out.key("name").text(name)), out);
    write_own_settings(request, out);
    cache_control::write_with_extras(request.cache, &request.extras, out);
}

pub(crate) fn write_prompt(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    if !request.tools.is_empty() {
        out.key("tools").list(&request.tools, write_tool);
    }
    let (is_own, rules) = (request.protocol == Some(Protocol::Chat), target.rules());
    out.key("messages").array(|out| {
        for turn in &request.turns {
            // Many servers take only a string from any role but the user's.
            let fits_a_string =
                turn.role != Role::User || turn.blocks.iter().filter(|b| b.is_message_part()).count() == 1;
            let as_string = if is_own { turn.bare } else { fits_a_string && rules.caching != Some(true) };
            write_turn(turn, as_string, rules, out);
        }
    });
}

fn write_own_settings(request: &Request<'_>, out: &mut Vec<u8>) {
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
        // It has become a setting.
        Tool::Search(_) => {}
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
fn write_turn(turn: &Turn<'_>, as_string: bool, rules: &Rules, out: &mut Vec<u8>) {
    let (mut standalone, mut members) = (0, Vec::new());
    for block in &turn.blocks {
        match &block.content {
            Content::Result(result) => out.object(|out| {
                out.put(r#""role":"tool","tool_call_id":"#).text(&result.id);
                write_content(result.content.iter(), result.bare || rules.string_content, out);
                cache_control::write_with_extras(block.cache, &block.extras, out);
            }),
            Content::Native(native)
                if native.standalone && [names::IMAGES, names::LEGACY_CALL].contains(&native.label) =>
            {
                members.push((native.label, native.source.raw()));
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
            (None, call) if !rules.string_content && (call.is_some() || !members.is_empty()) => {
                out.key("content").raw("null")
            }
            (first, _) => write_content(parts, as_string || rules.string_content || first.is_none(), out),
        }
        write_reasoning(turn, out);
        members.iter().for_each(|(key, json)| out.key(key).raw(json));
        if turn.calls().next().is_some() {
            let mut signature = rules.signed_calls.then(|| Text::escaped(NO_SIGNATURE[0]));
            out.key("tool_calls").list(&turn.blocks, |out, block| match &block.content {
                Content::Reasoning(reasoning) if reasoning.form == Form::OnCall => {
                    signature.clone_from(&reasoning.opaque)
                }
                Content::Call(call) => write_call(call, block, signature.take(), out),
                _ => {}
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
        if in_form(form).next().is_some() && turn.extras.get(key).is_none() {
            out.key(key).joined(in_form(form).map(|reasoning| reasoning.text.as_str()));
        }
    }
    // A client can forge a carrier, so its contents are parsed before they are written as JSON.
    let lists: Vec<_> =
        in_form(Form::Details).filter_map(|reasoning| reasoning.opaque.as_ref().map(Text::decode)).collect();
    let lists: Vec<_> = lists.into_iter().filter_map(|list| Document::parse(list).ok()).collect();
    if !lists.is_empty() && turn.extras.get("reasoning_details").is_none() {
        let details = lists.iter().flat_map(|list| list.root().items());
        out.key("reasoning_details").list(details, |out, detail| out.raw(detail.raw()));
    }
}

fn write_call(call: &Call<'_>, block: &Block<'_>, signature: Option<Text<'_>>, out: &mut Vec<u8>) {
    let (kind, input) = if call.kind == CallKind::Custom { ("custom", "input") } else { ("function", "arguments") };
    out.object(|out| {
        out.key("id").text(&call.id);
        out.key("type").word(kind);
        out.key(kind).object(|out| {
            out.key("name").text(&call.name);
            call.write_input(out.key(input));
            block.extras.write("function", out);
        });
        if let Some(signature) = signature.filter(|_| block.extras.get(names::EXTRA_CONTENT).is_none()) {
            out.key(names::EXTRA_CONTENT).put(r#"{"google":{"thought_signature":"#).text(&signature);
            out.put("}}");
        }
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
