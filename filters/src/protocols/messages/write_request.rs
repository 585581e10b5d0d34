use super::search;
use crate::conversation::{
    Block, Choice, Citable, Content, Form, Media, MediaKind, Mode, Request, Role, Source, Tool, Turn,
};
use crate::json::{Json, WriteJson};
use crate::protocols::{cache_control, search_options};
use crate::{Host, Target};

pub(crate) fn write_settings(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    match target.host() {
        Host::Bedrock => {
            out.key("anthropic_version").word("bedrock-2023-05-31");
            if !request.betas.is_empty() {
                out.key("anthropic_beta").list(&request.betas, |out, beta| out.plain(beta));
            }
        }
        Host::Vertex => out.key("anthropic_version").word("vertex-2023-10-16"),
        _ => out.key("model").plain(target.id()),
    }
    out.optional("stream", (request.stream && target.host() != Host::Bedrock).then_some(true), Vec::boolean);
    out.optional("max_tokens", request.max_tokens, Vec::count);
    let tier = request.service_tier.as_ref().filter(|_| target.rules().service_tier_header.is_none());
    out.optional("service_tier", tier, Vec::text);
    write_model_settings(request, out);

    if let Some(suffix) = &request.bedrock.guardrail_tag_suffix {
        out.key("amazon-bedrock-guardrailConfig").object(|out| {
            out.key("tagSuffix").word(suffix);
            out.optional(
                "streamProcessingMode",
                request.bedrock.guardrail_is_async.then_some("ASYNCHRONOUS"),
                Vec::word,
            );
        });
    }
    cache_control::write_with_extras(request.cache, &request.extras, out);
    request.bedrock.additional_fields.iter().for_each(|(key, value)| out.key(key).raw(value.as_str()));
}

pub(crate) fn write_prompt(request: &Request<'_>, _target: &Target, out: &mut Vec<u8>) {
    if !request.tools.is_empty() {
        out.key("tools").list(&request.tools, write_tool);
    }
    let (system, turns) = request.split_system();
    if !system.is_empty() {
        out.key("system").list(system.iter().flat_map(|turn| &turn.blocks), write_block);
    }
    out.key("messages").list(turns, write_turn);
}

fn write_model_settings(request: &Request<'_>, out: &mut Vec<u8>) {
    out.optional("temperature", request.sampling.temperature, Vec::number);
    out.optional("top_p", request.sampling.top_p, Vec::number);
    out.optional("top_k", request.sampling.top_k, Vec::number);

    if !request.stop.is_empty() {
        out.key("stop_sequences").list(&request.stop, Vec::text);
    }
    out.section("metadata", |out| {
        out.optional("user_id", request.user.as_ref(), Vec::text);
        request.extras.write("metadata", out);
    });
    out.optional("thinking", request.thinking.mode, |out, mode| out.object(|out| write_thinking(request, mode, out)));
    out.section("output_config", |out| {
        out.optional("effort", request.effort_in("output_config"), Vec::word);
        if let Some(schema) = request.format.as_ref().and_then(|format| format.schema.as_ref()) {
            out.key("format").object(|out| {
                out.key("type").word("json_schema");
                out.key("schema").raw(schema.json.as_str());
                request.extras.write("format", out);
            });
        }
        request.extras.write("output_config", out);
    });

    let serial = request.parallel_calls == Some(false);
    if let Some(choice) = request.choice.as_ref().or(serial.then_some(&Choice::Auto)) {
        out.key("tool_choice").object(|out| {
            match choice {
                Choice::Auto => out.key("type").word("auto"),
                Choice::None => return out.key("type").word("none"),
                Choice::Required => out.key("type").word("any"),
                Choice::Named { name, .. } => out.put(r#""type":"tool""#).key("name").text(name),
            }
            out.optional("disable_parallel_tool_use", serial.then_some(true), Vec::boolean);
            request.extras.write("tool_choice", out);
        });
    }
}

fn write_thinking(request: &Request<'_>, mode: Mode, out: &mut Vec<u8>) {
    match mode {
        Mode::Off => return out.key("type").word("disabled"),
        Mode::Adaptive => out.key("type").word("adaptive"),
        Mode::Budget(budget) => out.put(r#""type":"enabled""#).key("budget_tokens").count(budget),
    }
    out.optional(
        "display",
        request.thinking.shown.map(|shown| if shown { "summarized" } else { "omitted" }),
        Vec::word,
    );
    request.extras.write("thinking", out);
}

fn write_tool(out: &mut Vec<u8>, tool: &Tool<'_>) {
    match tool {
        Tool::Search(tool) if tool.is_verbatim => out.raw(tool.source.raw()),
        Tool::Search(tool) => search::write_tool(tool, out),
        Tool::Native { source, .. } => out.raw(source.raw()),
        Tool::Function(function) => out.object(|out| {
            out.key("name").text(&function.name);
            out.optional("description", function.description.as_ref(), Vec::text);
            out.optional("input_schema", function.schema.as_ref().map(|schema| schema.json.as_str()), Vec::raw);
            out.optional("strict", function.strict, Vec::boolean);
            cache_control::write_with_extras(function.cache, &function.extras, out);
        }),
    }
}

/// Content is always a list, so that a turn keeps its bytes when a cache marker moves on.
fn write_turn(out: &mut Vec<u8>, turn: &Turn<'_>) {
    out.object(|out| {
        out.key("role").word(match turn.role {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
        });
        out.key("content").list(&turn.blocks, write_block);
        turn.extras.write("", out);
    });
}

fn write_block(out: &mut Vec<u8>, block: &Block<'_>) {
    match &block.content {
        Content::Reasoning(reasoning) if reasoning.form == Form::Search => {
            let belongs = |it: Json<'_>| search::is_call(it) || it.get("type").word() == "web_search_tool_result";
            search_options::write_trace(reasoning.opaque.as_ref(), belongs, out);
        }
        _ => write_own_block(block, out),
    }
}

fn write_own_block(block: &Block<'_>, out: &mut Vec<u8>) {
    out.object(|out| {
        match &block.content {
            Content::Search(_) => {}
            Content::Text(text) => out.put(r#""type":"text","text":"#).text(text),
            Content::Media(media) => write_media(media, block, out),
            Content::Citable(citable) => write_citable(citable, out),
            Content::Call(call) => {
                out.put(r#""type":"tool_use","id":"#).text(&call.id);
                out.key("name").text(&call.name);
                out.key("input").raw(&call.arguments.to_object());
            }
            Content::Result(result) => {
                out.put(r#""type":"tool_result","tool_use_id":"#).text(&result.id);
                match result.content.as_slice() {
                    [] => {}
                    [only]
                        if result.bare
                            && let Some(text) = only.as_plain_text() =>
                    {
                        out.key("content").text(text)
                    }
                    blocks => out.key("content").list(blocks, write_block),
                }
                out.optional("is_error", result.is_error, Vec::boolean);
            }
            Content::Reasoning(reasoning) if reasoning.form == Form::Redacted => {
                out.put(r#""type":"redacted_thinking""#).optional("data", reasoning.opaque.as_ref(), Vec::text);
            }
            Content::Reasoning(reasoning) => {
                out.put(r#""type":"thinking","thinking":"#).text(&reasoning.text);
                out.optional("signature", reasoning.opaque.as_ref(), Vec::text);
            }
            Content::Native(native) => {
                let members = native.source.members().filter(|(key, _)| *key != cache_control::KEY);
                members.for_each(|(key, value)| out.key(key).raw(value.raw()));
            }
        }
        cache_control::write_with_extras(block.cache, &block.extras, out);
    });
}

fn write_citable(citable: &Citable<'_>, out: &mut Vec<u8>) {
    let write_passages = |out: &mut Vec<u8>| {
        out.key("content")
            .list(&citable.passages, |out, text| out.object(|out| out.put(r#""type":"text","text":"#).text(text)));
    };
    match &citable.source {
        Some(source) => {
            out.put(r#""type":"search_result","source":"#).text(source);
            out.key("title").text(citable.title.as_ref().unwrap_or(source));
            write_passages(out);
        }
        None => {
            out.put(r#""type":"document","source":"#).object(|out| write_passages(out.put(r#""type":"content""#)));
            out.optional("title", citable.title.as_ref(), Vec::text);
            out.optional("context", citable.context.as_ref(), Vec::text);
        }
    }
    out.key("citations").raw(r#"{"enabled":true}"#);
}

fn write_media(media: &Media<'_>, block: &Block<'_>, out: &mut Vec<u8>) {
    let is_image = media.kind == MediaKind::Image;
    out.key("type").word(if is_image { "image" } else { "document" });
    out.key("source").object(|out| {
        match &media.source {
            Source::Url(url) => out.put(r#""type":"url","url":"#).text(url),
            Source::Plain(text) => out.put(r#""type":"text","media_type":"text/plain","data":"#).text(text),
            Source::Base64(data) => {
                out.put(r#""type":"base64","media_type":"#).text(&media.mime);
                out.key("data").base64(&[], data);
            }
        }
        block.extras.write("source", out);
    });
    out.optional("title", media.name.as_ref().filter(|name| !is_image && !name.is_empty()), Vec::text);
}
