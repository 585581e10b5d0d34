use super::{SEARCH_OPTIONS, names, search};
use crate::conversation::{
    Arguments, Block, Call, CallKind, Choice, Content, Effort, Extras, Form, Media, MediaKind, Mode, Portable,
    Reasoning, Request, Role, Tool, ToolResult, Ttl, Turn, Weight,
};
use crate::json::{Json, Kind, Raw, Text};
use crate::protocols::{cache_control, messages, openai};
use crate::{Error, Protocol};

const DEFAULTS: [(&str, &str); 7] = [
    ("n", "1"),
    ("store", "false"),
    ("logprobs", "false"),
    ("top_logprobs", "0"),
    ("modalities", r#"["text"]"#),
    ("verbosity", r#""medium""#),
    ("response_format", r#"{"type":"text"}"#),
];

pub(crate) fn read_request(body: Json<'_>) -> Result<Request<'_>, Error> {
    let mut request = Request::new(Protocol::Chat);
    let messages = body.require("messages")?;
    request.turns = messages.list(read_message)?;
    request.cache = cache_control::read(body, &mut request.extras)?;
    for (key, value) in body.members().filter(|(_, value)| value.present().is_some()) {
        if !read_setting(&mut request, key, value)? {
            request.extras.keep("", key, value);
        }
    }
    read_other_thinking_fields(&mut request, body)?;
    request.extras.quiet_defaults(&DEFAULTS);
    request.extras.weigh(&["include_obfuscation"], Weight::Quiet);
    read_legacy_tools(&mut request, body)?;
    if let Some(Raw::Given(options)) = request.extras.get(SEARCH_OPTIONS) {
        request.tools.push(Tool::Search(Box::new(search::read_options(*options))));
        request.extras.weigh(&[SEARCH_OPTIONS], Weight::Quiet);
    }

    // Cursor mixes Anthropic's blocks and flat tools into Chat, and no server takes those as they are.
    let mut parts = messages.items().flat_map(|message| message.get("content").items());
    if parts.any(is_anthropic_block) || body.get("tools").items().any(|tool| tool.has("name")) {
        request.protocol = None;
    }
    Ok(request)
}

fn read_setting<'a>(request: &mut Request<'a>, key: &'a str, value: Json<'a>) -> Result<bool, Error> {
    match key {
        "messages" | cache_control::KEY => {}
        "tools" => request.tools = value.list(read_tool)?,
        "max_tokens" if request.max_tokens.is_some() => {}
        // llama.cpp and some clients write -1 for no limit.
        "max_tokens" if value.raw() == "-1" => {}
        "max_tokens" | "max_completion_tokens" => {
            request.max_tokens = Some(value.count()?);
            request.max_tokens_key = Some(key);
        }
        "top_k" => request.sampling.top_k = Some(value.number()?),
        "presence_penalty" => request.sampling.presence_penalty = Some(value.number()?),
        "frequency_penalty" => request.sampling.frequency_penalty = Some(value.number()?),
        "seed" => request.sampling.seed = Some(value.number().map(|_| value)?),
        "stop" if value.kind() == Kind::String => request.stop = vec![value.as_text()],
        "stop" => request.stop = value.list(Json::text)?,
        "reasoning_effort" => match Effort::parse(value.text()?.as_str()) {
            Some(effort) => request.thinking.ask_for(effort),
            None => return Ok(false),
        },
        "response_format" => match value.require("type")?.word() {
            kind @ "json_schema" => {
                request.extras.gather("response_format", value, &["type", kind]);
                return openai::read_format(request, kind, value.require(kind)?.object()?);
            }
            // llama.cpp puts a schema beside `json_object`.
            kind if value.has("schema") || !openai::read_format(request, kind, value)? => {
                return Ok(false);
            }
            _ => request.extras.gather("response_format", value, &["type"]),
        },
        "stream_options" => {
            request.wants_usage_chunk = value.object()?.optional("include_usage", Json::boolean)? == Some(true);
            request.extras.gather("stream_options", value, &["include_usage"]);
        }
        _ => return openai::read_setting(request, key, value),
    }
    Ok(true)
}

/// Anthropic's `thinking` and OpenRouter's `reasoning`, which Chat clients send to gateways.
fn read_other_thinking_fields<'a>(request: &mut Request<'a>, body: Json<'a>) -> Result<(), Error> {
    let (thinking, reasoning) = (&mut request.thinking, body.get("reasoning"));
    let has_own_field = thinking.effort.is_some();
    if body.get("thinking").has("type") && messages::read_thinking(thinking, body.get("thinking"))? {
        request.extras.weigh(&["thinking"], Weight::Quiet);
    } else if let Some(effort) = Effort::parse(reasoning.get("effort").word()).filter(|_| !has_own_field) {
        thinking.ask_for(effort);
        request.extras.weigh(&["reasoning"], Weight::Quiet);
    } else if let Some(budget) = reasoning.get("max_tokens").as_count() {
        thinking.mode = Some(Mode::Budget(budget));
        request.extras.weigh(&["reasoning"], Weight::Quiet);
    }
    thinking.in_extras = !has_own_field;
    Ok(())
}

fn read_tool(tool: Json<'_>) -> Result<Tool<'_>, Error> {
    let label = tool.object()?.get("type").word();
    match label {
        _ if tool.has("input_schema") => messages::read_tool(tool),
        "function" | "" => {
            let definition = if tool.has("name") { tool } else { tool.require("function")? };
            let mut function = openai::read_function(definition)?;
            function.extras.gather("function", definition, &openai::FUNCTION_KEYS);
            if !tool.has("name") {
                function.extras.gather("", tool, &["type", "function", cache_control::KEY]);
            }
            function.cache = cache_control::read(tool, &mut function.extras)?;
            Ok(Tool::Function(function))
        }
        "custom" => {
            let function = openai::read_custom_tool(tool.get("custom").or(tool))?;
            Ok(Tool::Native { source: tool, label, equivalent: Some(vec![function]) })
        }
        _ => Ok(Tool::Native { source: tool, label, equivalent: None }),
    }
}

fn read_message(message: Json<'_>) -> Result<Turn<'_>, Error> {
    let (role, content) = (message.require("role")?, message.get("content"));
    let mut extras = Extras::default();
    let cache = cache_control::read(message, &mut extras)?;
    let mut turn = match role.word() {
        "tool" => return read_result(message, cache, extras),
        "function" => {
            let name = message.require("name")?.text()?;
            let result = ToolResult { name, content: read_content(content)?, bare: true, ..ToolResult::default() };
            return Ok(Turn::new(Role::User, vec![legacy(message, "function", Content::Result(result))]));
        }
        _ => Turn::new(openai::read_role(role)?, Vec::new()),
    };
    if turn.role != Role::Assistant {
        message.require("content")?;
    }

    let mut calls = Vec::new();
    let mut reasoning = |text, opaque, form| {
        turn.blocks.push(Content::Reasoning(Reasoning { text, opaque, form, source: None }).into());
    };
    let (mut refusal, mut images) = (None, None);
    for (key, value) in message.members().filter(|(_, value)| value.present().is_some()) {
        match (key, value.kind()) {
            ("role" | "content" | cache_control::KEY, _) => {}
            // Clients send back the empty list of a reply, which strict servers refuse.
            ("annotations", _) if value.is_empty() => {}
            ("tool_calls", _) => calls.extend(value.list(read_call)?),
            (names::LEGACY_CALL, _) => {
                let call =
                    Call::new(Text::default(), value.require("name")?.text()?, Arguments::of(value.get("arguments")));
                calls.push(legacy(value, key, Content::Call(call)));
            }
            ("reasoning_content", Kind::String) => reasoning(value.as_text(), None, Form::ReasoningContent),
            ("reasoning", Kind::String) => reasoning(value.as_text(), None, Form::Reasoning),
            ("reasoning_details", Kind::Array) => {
                // Ours holds one carrier; any other server's goes back to it whole.
                let ours = value.items().find(|detail| detail.get("format").word() == names::CARRIER_FORMAT);
                let opaque = ours.map_or_else(|| Text::plain(value.raw()), |detail| detail.get("data").as_text());
                reasoning(Text::default(), Some(opaque), Form::Details);
            }
            ("refusal", Kind::String) => refusal = value.as_text().filled(),
            (names::IMAGES, Kind::Array) if value.items().any(|image| image.has("image_url")) => {
                images = Some(read_images(value)?)
            }
            _ => extras.keep("", key, value),
        }
    }
    let content_blocks = read_content(content)?;
    match turn.blocks.is_empty() {
        true => turn.blocks = content_blocks,
        false => turn.blocks.extend(content_blocks),
    }
    turn.blocks.reserve_exact(calls.len());
    turn.blocks.extend(refusal.map(Block::text).into_iter().chain(images));
    for call in calls {
        turn.blocks.extend(thought_signature(&call));
        turn.blocks.push(call);
    }
    if let Some(last) = turn.blocks.last_mut() {
        last.cache = cache.or(last.cache);
    }
    extras.weigh(&["parsed"], Weight::Quiet);
    Ok(Turn { spelling: Some(role.word()), bare: content.kind() != Kind::Array, extras, ..turn })
}

/// A call or a result in the form that `tools` replaced, which a Chat server gets as it came.
fn legacy<'a>(source: Json<'a>, label: &'a str, content: Content<'a>) -> Block<'a> {
    let mut block = Block::native(source, label, Portable::Same(vec![content.into()]));
    block.set_standalone();
    block
}

fn read_legacy_tools<'a>(request: &mut Request<'a>, body: Json<'a>) -> Result<(), Error> {
    let Some(functions) = body.get("functions").present().filter(|list| !list.is_empty()) else { return Ok(()) };
    request.history_tools = functions.list(|function| openai::read_function(function).map(Tool::Function))?;
    let choice = body.get(names::LEGACY_CALL);
    request.legacy_choice = Some(match choice.word() {
        _ if choice.has("name") => Choice::named(choice.get("name").text()?),
        "none" => Choice::None,
        _ => Choice::Auto,
    });
    request.extras.weigh(&["functions", names::LEGACY_CALL], Weight::Quiet);
    Ok(())
}

fn thought_signature<'a>(call: &Block<'a>) -> Option<Block<'a>> {
    let Raw::Given(extra) = call.extras.get(names::EXTRA_CONTENT)? else { return None };
    let opaque = Some(extra.get("google").get("thought_signature").as_text().filled()?);
    Some(Content::Reasoning(Reasoning { opaque, form: Form::OnCall, ..Reasoning::default() }).into())
}

/// The images that a streamed reply gave, which stand beside its content.
fn read_images(images: Json<'_>) -> Result<Block<'_>, Error> {
    let mut blocks = images.list(read_part)?;
    blocks.iter_mut().for_each(|block| block.extras.weigh(&["index"], Weight::Quiet));
    let mut block = Block::native(images, names::IMAGES, Portable::Same(blocks));
    block.set_standalone();
    Ok(block)
}

fn read_result<'a>(message: Json<'a>, cache: Option<Ttl>, mut extras: Extras<'a>) -> Result<Turn<'a>, Error> {
    let content = message.get("content");
    let result = ToolResult {
        id: message.require("tool_call_id")?.text()?,
        content: read_content(content)?,
        bare: content.kind() != Kind::Array,
        ..ToolResult::default()
    };
    extras.gather("", message, &["role", "content", "tool_call_id", cache_control::KEY]);
    extras.weigh(&["name"], Weight::Quiet);
    Ok(Turn::new(Role::User, vec![Block { content: Content::Result(result), cache, extras }]))
}

fn read_call(call: Json<'_>) -> Result<Block<'_>, Error> {
    let (kind, scope, input) = match call.object()?.get("type").word() {
        "custom" => (CallKind::Custom, "custom", "input"),
        _ => (CallKind::Function, "function", "arguments"),
    };
    let details = call.require(scope)?;
    let id = call.optional("id", Json::text)?.unwrap_or_default();
    let read = Call::new(id, details.require("name")?.text()?, Arguments::of(details.get(input)));

    let mut extras = Extras::of(call, &["id", "type", scope, cache_control::KEY]);
    extras.gather("function", details, &["name", input]);
    extras.weigh(&["index", "parsed_arguments"], Weight::Quiet);
    if call.get(names::EXTRA_CONTENT).get("google").has("thought_signature") {
        extras.weigh(&[names::EXTRA_CONTENT], Weight::Quiet);
    }
    let cache = cache_control::read(call, &mut extras)?;
    Ok(Block { content: Content::Call(Call { kind, ..read }), cache, extras })
}

fn read_content(content: Json<'_>) -> Result<Vec<Block<'_>>, Error> {
    openai::read_content(content, read_part)
}

fn is_anthropic_block(part: Json<'_>) -> bool {
    match part.get("type").word() {
        "tool_use" | "tool_result" | "redacted_thinking" => true,
        "image" | "document" => part.has("source"),
        "thinking" => part.has("signature"),
        _ => false,
    }
}

fn read_part(part: Json<'_>) -> Result<Block<'_>, Error> {
    let label = part.require("type")?.word();
    let details = || part.require(label);
    let (mut block, known): (Block<'_>, &[&str]) = match label {
        "text" => (Block::text(details()?.text()?), &[]),
        "image_url" => {
            let url = if details()?.kind() == Kind::String { details()? } else { details()?.require("url")? };
            let media = Media::at_url(MediaKind::Image, url.text().map(|_| url.word())?, part);
            let detail = details()?.optional("detail", Json::text)?;
            (Content::Media(Media { detail, ..media }).into(), &["url", "detail"])
        }
        "file" => (openai::read_file(part, details()?.object()?)?, &["file_data", "file_url", "filename"]),
        "input_audio" => (Content::Media(openai::read_audio(part)?).into(), &["format", "data"]),
        _ if is_anthropic_block(part) => return messages::read_block(part),
        "refusal" => {
            return Ok(Block::native(part, label, Portable::Same(vec![Block::text(details()?.text()?)])));
        }
        "thinking" => return Ok(Block::native(part, label, Portable::Lossy(Vec::new()))),
        _ => {
            return Ok(Block::native(part, label, Portable::Refused("no other protocol has such a part")));
        }
    };
    block.extras = Extras::of(part, &["type", label, cache_control::KEY]);
    block.extras.gather("details", details()?, known);
    block.cache = cache_control::read(part, &mut block.extras)?;
    Ok(block)
}
