use super::formats::media_format;
use super::names::BESIDE;
use super::search;
use crate::Target;
use crate::conversation::{
    BedrockOptions, Block, Choice, Citable, Content, Extras, Form, Format, Function, Media, MediaKind, Request, Role,
    Source, Tool, Ttl,
};
use crate::json::{Text, WriteJson};
use crate::protocols::cache_control;

pub(crate) fn write_settings(request: &Request<'_>, _target: &Target, out: &mut Vec<u8>) {
    out.section("inferenceConfig", |out| {
        out.optional("maxTokens", request.max_tokens, Vec::count);
        out.optional("temperature", request.sampling.temperature, Vec::number);
        out.optional("topP", request.sampling.top_p, Vec::number);
        if !request.stop.is_empty() {
            out.key("stopSequences").list(&request.stop, Vec::text);
        }
        request.extras.write("inferenceConfig", out);
    });
    out.section("outputConfig", |out| {
        request.format.iter().for_each(|format| write_format(format, &request.extras, out));
        request.extras.write("outputConfig", out);
    });
    out.section("serviceTier", |out| {
        out.optional("type", request.service_tier.as_ref(), Vec::text);
        request.extras.write("serviceTier", out);
    });
    write_options(&request.bedrock, request.stream, out);
    request.extras.write("", out);
}

fn write_format(format: &Format<'_>, extras: &Extras<'_>, out: &mut Vec<u8>) {
    let Some(schema) = &format.schema else { return };
    out.key("textFormat").object(|out| {
        out.key("type").word("json_schema");
        out.key("structure").object(|out| {
            out.key("jsonSchema").object(|out| {
                out.key("schema").plain(schema.json.as_str());
                out.key("name").word(format.name.as_ref().map_or("response", Text::as_str));
                out.optional("description", format.description.as_ref(), Vec::text);
                extras.write("jsonSchema", out);
            });
            extras.write("structure", out);
        });
        extras.write("textFormat", out);
    });
}

pub(crate) fn write_prompt(request: &Request<'_>, _target: &Target, out: &mut Vec<u8>) {
    if !request.tools.is_empty() {
        out.key("toolConfig").object(|out| {
            out.key("tools").list(&request.tools, write_tool);
            out.section("toolChoice", |out| write_choice(request, out));
            request.extras.write("toolConfig", out);
        });
    }
    let (system, turns) = request.split_system();
    if !system.is_empty() {
        out.key("system").list(system.iter().flat_map(|turn| &turn.blocks), write_block);
    }
    out.key("messages").list(turns, |out, turn| {
        out.object(|out| {
            out.key("role").word(if turn.role == Role::Assistant { "assistant" } else { "user" });
            out.key("content").list(&turn.blocks, write_block);
            turn.extras.write("", out);
        });
    });
}

fn write_choice(request: &Request<'_>, out: &mut Vec<u8>) {
    let (kind, name) = match &request.choice {
        Some(Choice::Required) => ("any", None),
        Some(Choice::Named { name, .. }) => ("tool", Some(name)),
        Some(Choice::Auto) => ("auto", None),
        Some(Choice::None) | None => return,
    };
    out.key(kind).object(|out| {
        out.optional("name", name, Vec::text);
        request.extras.write("choice", out);
    });
    request.extras.write("toolChoice", out);
}

fn write_options(options: &BedrockOptions<'_>, stream: bool, out: &mut Vec<u8>) {
    if let Some((id, version)) = &options.guardrail {
        out.key("guardrailConfig").object(|out| {
            out.key("guardrailIdentifier").text(id);
            out.key("guardrailVersion").text(version);
            out.optional("trace", options.trace, Vec::word);
            let mode = if options.guardrail_is_async { "async" } else { "sync" };
            out.optional("streamProcessingMode", stream.then_some(mode), Vec::word);
        });
    }
    out.section("performanceConfig", |out| out.optional("latency", options.latency, Vec::word));
    out.section("requestMetadata", |out| options.metadata.iter().for_each(|(key, value)| out.key(key).text(value)));
    out.optional("promptVariables", options.prompt_variables.map(|json| json.raw()), Vec::raw);
    out.optional("additionalModelResponseFieldPaths", options.response_field_paths.map(|json| json.raw()), Vec::raw);
    out.section("additionalModelRequestFields", |out| {
        options.additional_fields.iter().for_each(|(key, value)| out.key(key).raw(value.as_str()));
    });
}

/// One member of a Converse union.
fn variant(out: &mut Vec<u8>, name: &str, extras: &Extras<'_>, members: impl FnOnce(&mut Vec<u8>)) {
    out.object(|out| {
        out.key(name).object(|out| {
            members(out);
            extras.write("", out);
        });
        extras.write(BESIDE, out);
    });
}

fn write_tool(out: &mut Vec<u8>, tool: &Tool<'_>) {
    match tool {
        Tool::Function(function) => write_function(out, function),
        Tool::Search(tool) if tool.is_verbatim => out.raw(tool.source.raw()),
        Tool::Search(_) => out.object(|out| out.key("systemTool").object(|out| out.key("name").word(search::TOOL))),
        Tool::Native { source, .. } => out.raw(source.raw()),
    }
}

fn write_function(out: &mut Vec<u8>, function: &Function<'_>) {
    variant(out, "toolSpec", &function.extras, |out| {
        out.key("name").text(&function.name);
        out.optional("description", function.description.as_ref(), Vec::text);
        let schema = function.schema.as_ref().map(|schema| schema.json.as_str());
        out.key("inputSchema").object(|out| {
            out.optional("json", schema, Vec::raw);
            function.extras.write("inputSchema", out);
        });
        out.optional("strict", function.strict, Vec::boolean);
    });
    write_cache_point(function.cache, out);
}

fn write_block(out: &mut Vec<u8>, block: &Block<'_>) {
    let extras = &block.extras;
    match &block.content {
        Content::Text(text) => out.object(|out| {
            out.key("text").text(text);
            extras.write(BESIDE, out);
        }),
        Content::Media(media) => variant(out, media.kind.name(), extras, |out| write_media(media, extras, out)),
        Content::Citable(citable) => {
            let kind = if citable.source.is_some() { "searchResult" } else { "document" };
            variant(out, kind, extras, |out| write_citable(citable, out));
        }
        Content::Call(call) => variant(out, "toolUse", extras, |out| {
            out.key("toolUseId").text(&call.id);
            out.key("name").text(&call.name);
            out.key("input").raw(&call.arguments.to_object());
        }),
        Content::Result(result) => variant(out, "toolResult", extras, |out| {
            out.key("toolUseId").text(&result.id);
            out.key("content").list(&result.content, write_block);
            out.optional("status", (result.is_error == Some(true)).then_some("error"), Vec::word);
        }),
        Content::Reasoning(reasoning) => variant(out, "reasoningContent", extras, |out| match reasoning.form {
            Form::Redacted => out.optional("redactedContent", reasoning.opaque.as_ref(), Vec::text),
            _ => out.key("reasoningText").object(|out| {
                out.key("text").text(&reasoning.text);
                out.optional("signature", reasoning.opaque.as_ref(), Vec::text);
                extras.write("reasoningText", out);
            }),
        }),
        Content::Search(_) => {}
        Content::Native(native) => out.raw(native.source.raw()),
    }
    write_cache_point(block.cache, out);
}

fn write_citable(citable: &Citable<'_>, out: &mut Vec<u8>) {
    let write_passages = |out: &mut Vec<u8>| {
        out.key("content").list(&citable.passages, |out, text| out.object(|out| out.key("text").text(text)));
    };
    match &citable.source {
        Some(source) => {
            out.key("source").text(source);
            out.key("title").text(citable.title.as_ref().unwrap_or(source));
            write_passages(out);
        }
        None => {
            out.key("format").word("txt");
            out.optional("name", citable.title.as_ref(), Vec::text);
            out.key("source").object(write_passages);
            out.optional("context", citable.context.as_ref(), Vec::text);
        }
    }
    out.key("citations").raw(r#"{"enabled":true}"#);
}

fn write_media(media: &Media<'_>, extras: &Extras<'_>, out: &mut Vec<u8>) {
    out.optional("format", media_format(media.mime.as_str()), Vec::word);
    out.optional("name", media.name.as_ref().filter(|_| media.kind == MediaKind::Document), Vec::text);
    out.key("source").object(|out| {
        match &media.source {
            Source::Base64(data) => out.key("bytes").base64(&[], data),
            Source::Plain(text) => out.key("text").text(text),
            Source::Url(url) => out.key("s3Location").object(|out| {
                out.key("uri").text(url);
                extras.write("s3Location", out);
            }),
        }
        extras.write("source", out);
    });
}

fn write_cache_point(marker: Option<Ttl>, out: &mut Vec<u8>) {
    if let Some(ttl) = marker {
        variant(out, "cachePoint", &Extras::default(), |out| {
            out.key("type").word("default");
            out.optional("ttl", cache_control::ttl_name(ttl).filter(|_| ttl == Ttl::OneHour), Vec::word);
        });
    }
}
