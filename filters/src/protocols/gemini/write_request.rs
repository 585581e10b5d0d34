use std::collections::VecDeque;

use super::{NO_SIGNATURE, search};
use crate::conversation::{
    Block, Choice, Content, Form, Function, Mode, Request, Role, Schema, Source, Tool, ToolResult, Turn,
};
use crate::json::{Text, WriteJson};
use crate::protocols::search_options;
use crate::{Protocol, Target};

pub(crate) fn write_settings(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    out.section("generationConfig", |out| write_generation_config(request, out));
    let tier = request.service_tier.as_ref().filter(|_| target.rules().service_tier_header.is_none());
    out.optional("serviceTier", tier, Vec::text);
    request.extras.write("", out);
}

pub(crate) fn write_prompt(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    if !request.tools.is_empty() {
        out.key("tools").array(|out| write_tools(request, out));
    }
    out.section("toolConfig", |out| {
        let shows_searches = target.rules().search_traces && needs_search_traces(request);
        match request.choice_source {
            Some(source) => out.key("functionCallingConfig").raw(source.raw()),
            None if request.validates_calls && !request.forces_a_call() => {
                out.key("functionCallingConfig").raw(r#"{"mode":"VALIDATED"}"#);
            }
            // Gemini has no mode AUTO for functions beside its own tools, and its default leaves the choice to it too.
            None if shows_searches && request.choice == Some(Choice::Auto) => {}
            None => out.optional("functionCallingConfig", request.choice.as_ref(), write_choice),
        }
        out.optional("includeServerSideToolInvocations", shows_searches.then_some(true), Vec::boolean);
        request.extras.write("toolConfig", out);
    });
    let (system, turns) = request.split_system();
    if let Some(first) = system.first() {
        out.key("systemInstruction").object(|out| {
            out.optional("role", first.spelling, Vec::word);
            out.key("parts")
                .list(system.iter().flat_map(|turn| &turn.blocks), |out, block| write_part(block, None, out));
            first.extras.write("", out);
        });
    }
    out.key("contents").list(turns, |out, turn| {
        out.object(|out| {
            out.key("role").word(if turn.role == Role::Assistant { "model" } else { "user" });
            out.key("parts").array(|out| write_parts(turn, target.rules().signed_calls, out));
            turn.extras.write("", out);
        });
    });
}

/// Gemini searches beside functions only if it may keep its searches in the conversation. Its own clients say so.
fn needs_search_traces(request: &Request<'_>) -> bool {
    let is_own = request.protocol == Some(Protocol::Gemini);
    !is_own && request.search_tool().is_some() && request.functions().next().is_some()
}

fn write_generation_config(request: &Request<'_>, out: &mut Vec<u8>) {
    let (sampling, thinking) = (&request.sampling, request.thinking);
    out.optional("maxOutputTokens", request.max_tokens, Vec::count);
    out.optional("temperature", sampling.temperature, Vec::number);
    out.optional("topP", sampling.top_p, Vec::number);
    out.optional("topK", sampling.top_k, Vec::number);
    out.optional("presencePenalty", sampling.presence_penalty, Vec::number);
    out.optional("frequencyPenalty", sampling.frequency_penalty, Vec::number);
    out.optional("seed", sampling.seed.map(|seed| seed.raw()), Vec::raw);
    if !request.stop.is_empty() {
        out.key("stopSequences").list(&request.stop, Vec::text);
    }
    if let Some(format) = &request.format {
        out.key("responseMimeType").word("application/json");
        write_schema(format.schema.as_ref(), "responseJsonSchema", "responseSchema", out);
    }
    out.section("thinkingConfig", |out| {
        out.optional("includeThoughts", thinking.shown, Vec::boolean);
        match (thinking.effort, thinking.mode) {
            (Some(effort), _) => out.key("thinkingLevel").word(&effort.name().to_ascii_uppercase()),
            (_, Some(Mode::Off)) => out.key("thinkingBudget").count(0),
            (_, Some(Mode::Adaptive)) => out.key("thinkingBudget").raw("-1"),
            (_, Some(Mode::Budget(budget))) => out.key("thinkingBudget").count(budget),
            (None, None) => {}
        }
        request.extras.write("thinkingConfig", out);
    });
    request.extras.write("generationConfig", out);
}

fn write_schema(schema: Option<&Schema<'_>>, json_schema_key: &str, openapi_key: &str, out: &mut Vec<u8>) {
    if let Some(schema) = schema {
        out.key(if schema.openapi { openapi_key } else { json_schema_key }).raw(schema.json.as_str());
    }
}

fn write_tools(request: &Request<'_>, out: &mut Vec<u8>) {
    if request.functions().next().is_some() {
        out.object(|out| out.key("functionDeclarations").list(request.functions(), write_function));
    }
    for tool in &request.tools {
        match tool {
            Tool::Function(_) => {}
            Tool::Search(tool) => search::write_tool(tool, out),
            Tool::Native { source, label, .. } => out.object(|out| out.key(label).raw(source.raw())),
        }
    }
}

fn write_function(out: &mut Vec<u8>, function: &Function<'_>) {
    out.object(|out| {
        out.key("name").text(&function.name);
        out.optional("description", function.description.as_ref(), Vec::text);
        write_schema(function.schema.as_ref(), "parametersJsonSchema", "parameters", out);
        function.extras.write("", out);
    });
}

fn write_choice(out: &mut Vec<u8>, choice: &Choice<'_>) {
    out.object(|out| match choice {
        Choice::Auto => out.key("mode").word("AUTO"),
        Choice::None => out.key("mode").word("NONE"),
        Choice::Required => out.key("mode").word("ANY"),
        Choice::Named { name, .. } => out.put(r#""mode":"ANY""#).key("allowedFunctionNames").list([name], Vec::text),
    });
}

/// A signature goes on the next part of its kind, since clients move thinking ahead of text.
fn write_parts(turn: &Turn<'_>, must_sign: bool, out: &mut Vec<u8>) {
    let (mut for_calls, mut for_others) = (VecDeque::new(), VecDeque::new());
    let mut placeholder = must_sign.then_some(NO_SIGNATURE[1]);
    for block in &turn.blocks {
        match &block.content {
            Content::Reasoning(reasoning) => {
                let signature = reasoning.opaque.as_ref().map(Text::as_str);
                match reasoning.form {
                    Form::OnCall => for_calls.extend(signature),
                    Form::OnPart => for_others.extend(signature),
                    Form::Search => search_options::write_trace(reasoning.opaque.as_ref(), search::is_trace, out),
                    _ => write_part(block, signature, out),
                }
            }
            // Of parallel calls, only the first needs one.
            Content::Call(_) => write_part(block, for_calls.pop_front().or(placeholder.take()), out),
            _ => write_part(block, for_others.pop_front(), out),
        }
    }
    for signature in for_others {
        write_part(&Block::text(Text::default()), Some(signature), out);
    }
}

fn write_part(block: &Block<'_>, signature: Option<&str>, out: &mut Vec<u8>) {
    let data = |out: &mut Vec<u8>, key: &str, members: &dyn Fn(&mut Vec<u8>)| {
        out.key(key).object(|out| {
            members(out);
            block.extras.write("data", out);
        });
    };
    out.object(|out| {
        match &block.content {
            Content::Text(text) => out.key("text").text(text),
            Content::Reasoning(reasoning) => out.put(r#""thought":true,"text":"#).text(&reasoning.text),
            Content::Media(media) => {
                let kind = if matches!(media.source, Source::Url(_)) { "fileData" } else { "inlineData" };
                data(out, kind, &|out| {
                    out.optional("mimeType", Some(&media.mime).filter(|mime| !mime.is_empty()), Vec::text);
                    match &media.source {
                        Source::Url(url) => out.key("fileUri").text(url),
                        Source::Base64(data) | Source::Plain(data) => out.key("data").base64(&[], data),
                    }
                });
            }
            Content::Call(call) => data(out, "functionCall", &|out| {
                write_identity(&call.id, &call.name, out);
                out.key("args").raw(&call.arguments.to_object());
            }),
            Content::Result(result) => data(out, "functionResponse", &|out| write_result(result, out)),
            // The passes leave neither for this protocol.
            Content::Citable(_) | Content::Search(_) => {}
            Content::Native(native) => {
                let members = native
                    .source
                    .members()
                    .filter(|(key, _)| !matches!(*key, "thoughtSignature" | "thought_signature"));
                members.for_each(|(key, value)| out.key(key).raw(value.raw()));
            }
        }
        out.optional("thoughtSignature", signature, Vec::word);
        block.extras.write("", out);
    });
}

fn write_identity(id: &Text<'_>, name: &Text<'_>, out: &mut Vec<u8>) {
    out.optional("id", Some(id).filter(|id| !id.is_empty()), Vec::text);
    out.key("name").text(name);
}

/// Text stays one string, so that Gemini reads no `$ref` inside it as a reference.
fn write_result(result: &ToolResult<'_>, out: &mut Vec<u8>) {
    write_identity(&result.id, &result.name, out);
    // Gemini takes a `$ref` for the name of one of the result's files.
    let has_files = result.content.iter().any(|block| block.as_text().is_none());
    match result.structured.filter(|response| has_files || !response.raw().contains(r#""$ref""#)) {
        Some(response) => out.key("response").raw(response.raw()),
        None => out.key("response").object(|out| {
            let key = if result.is_error == Some(true) { "error" } else { "output" };
            out.key(key).paragraphs(result.content.iter().filter_map(Block::as_text));
        }),
    }
    let mut media = result.content.iter().filter(|block| block.as_text().is_none()).peekable();
    if media.peek().is_some() {
        out.key("parts").list(media, |out, block| write_part(block, None, out));
    }
}
