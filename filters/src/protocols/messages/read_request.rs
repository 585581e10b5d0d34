use std::collections::HashMap;

use http::HeaderMap;

use super::search;
use crate::conversation::{
    Arguments, Block, Call, Choice, Content, Effort, Extras, Form, Format, Function, Media, MediaKind, Mode, Native,
    Portable, Reasoning, Request, Role, Schema, Source, Thinking, Tool, ToolResult, Turn, Weight,
};
use crate::json::{Json, Kind, Text};
use crate::protocols::{cache_control, openai::NO_FILE_IDS};
use crate::reasoning::recall;
use crate::{Error, Protocol};

pub(crate) fn read_request<'a>(body: Json<'a>, headers: &'a HeaderMap) -> Result<Request<'a>, Error> {
    let mut request = Request::new(Protocol::Messages);
    if let Some(system) = body.get("system").present() {
        request.turns.push(Turn::new(Role::System, read_content(system)?));
    }
    for message in body.require("messages")?.array()? {
        request.turns.push(read_message(message, &mut request.history_tools)?);
    }
    request.cache = cache_control::read(body, &mut request.extras)?;
    for (key, value) in body.members().filter(|(_, value)| value.present().is_some()) {
        match key {
            "model" | "system" | "messages" | cache_control::KEY => {}
            "stream" => request.stream = value.boolean()?,
            "tools" => request.tools = value.list(read_tool)?,
            _ if read_setting(&mut request, key, value)? => {}
            _ => request.extras.keep("", key, value),
        }
    }
    request.extras.weigh(&["thread", "resumption"], Weight::Essential("send the whole conversation in messages"));

    request.api_version = headers.get("anthropic-version").and_then(|value| value.to_str().ok());
    Ok(request)
}

/// Reads a top-level field other than the conversation and its tools. False for an unknown one.
pub(crate) fn read_setting<'a>(request: &mut Request<'a>, key: &str, value: Json<'a>) -> Result<bool, Error> {
    match key {
        "max_tokens" => request.max_tokens = Some(value.count()?),
        "temperature" => request.sampling.temperature = Some(value.number()?),
        "top_p" => request.sampling.top_p = Some(value.number()?),
        "top_k" => request.sampling.top_k = Some(value.number()?),
        "stop_sequences" => request.stop = value.list(Json::text)?,
        "service_tier" => request.service_tier = Some(value.text()?),
        "anthropic_version" => {}
        "anthropic_beta" => value.list(Json::text)?.iter().take(100).for_each(|beta| request.add_beta(&beta.decode())),
        "tool_choice" => read_choice(request, value)?,
        "output_format" => return read_format(request, value),
        "thinking" => {
            if !read_thinking(&mut request.thinking, value)? {
                return Ok(false);
            }
            let display_is_read = request.thinking.shown.is_some();
            let known = ["type", "budget_tokens", if display_is_read { "display" } else { "type" }];
            request.extras.gather("thinking", value, &known);
        }
        "metadata" => {
            request.user = value.object()?.optional("user_id", Json::text)?;
            request.extras.gather("metadata", value, &["user_id"]);
        }
        "output_config" => {
            for (key, value) in value.object()?.members().filter(|(_, value)| value.present().is_some()) {
                match (key, Effort::parse(value.word())) {
                    ("effort", Some(effort)) => request.thinking.effort = Some(effort),
                    ("format", _) if read_format(request, value)? => {}
                    _ => request.extras.keep("output_config", key, value),
                }
            }
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// False for a kind of thinking that we do not know.
pub(crate) fn read_thinking(thinking: &mut Thinking, value: Json<'_>) -> Result<bool, Error> {
    thinking.mode = Some(match value.require("type")?.word() {
        "enabled" => value.optional("budget_tokens", Json::count)?.map_or(Mode::Adaptive, Mode::Budget),
        "adaptive" => Mode::Adaptive,
        "disabled" => Mode::Off,
        _ => return Ok(false),
    });
    thinking.shown = match value.get("display").word() {
        "summarized" => Some(true),
        "omitted" => Some(false),
        _ => None,
    };
    Ok(true)
}

fn read_format<'a>(request: &mut Request<'a>, format: Json<'a>) -> Result<bool, Error> {
    if format.require("type")?.word() != "json_schema" {
        return Ok(false);
    }
    let schema = Some(Schema::given(format.require("schema")?)?);
    request.format = Some(Format { schema, strict: Some(true), ..Format::default() });
    request.extras.gather("format", format, &["type", "schema"]);
    Ok(true)
}

fn read_choice<'a>(request: &mut Request<'a>, choice: Json<'a>) -> Result<(), Error> {
    let kind = choice.require("type")?;
    request.set_choice(Some(match kind.word() {
        "auto" => Choice::Auto,
        "none" => Choice::None,
        "any" => Choice::Required,
        "tool" => Choice::named(choice.require("name")?.text()?),
        _ => return Err(kind.expected("auto, any, tool or none")),
    }));
    request.parallel_calls = choice.optional("disable_parallel_tool_use", Json::boolean)?.map(|disabled| !disabled);
    request.extras.gather("tool_choice", choice, &["type", "name", "disable_parallel_tool_use"]);
    Ok(())
}

pub(crate) fn read_tool(tool: Json<'_>) -> Result<Tool<'_>, Error> {
    let label = tool.object()?.get("type").word();
    if label.starts_with("web_search_") {
        return Ok(Tool::Search(Box::new(search::read_tool(tool, label)?)));
    }
    if !matches!(label, "" | "custom") {
        return Ok(Tool::Native { source: tool, label, equivalent: None });
    }
    let mut extras = Extras::of(tool, &["name", "description", "input_schema", "strict", cache_control::KEY]);
    extras.weigh(&["type", "eager_input_streaming"], Weight::Quiet);
    extras.quiet_defaults(&[("defer_loading", "false")]);
    Ok(Tool::Function(Function {
        name: tool.require("name")?.text()?,
        description: tool.optional("description", Json::text)?,
        schema: tool.optional("input_schema", Schema::given)?,
        strict: tool.optional("strict", Json::boolean)?,
        cache: cache_control::read(tool, &mut extras)?,
        extras,
        ..Function::default()
    }))
}

fn read_message<'a>(message: Json<'a>, history_tools: &mut Vec<Tool<'a>>) -> Result<Turn<'a>, Error> {
    let (role, content) = (message.require("role")?, message.get("content"));
    let role = match role.word() {
        "user" => Role::User,
        "assistant" => Role::Assistant,
        "system" => Role::System,
        _ => return Err(role.expected("user, assistant or system")),
    };
    if role == Role::System {
        for definition in content.items().filter_map(|block| block.get("tool").get("definition").present()) {
            history_tools.push(read_tool(definition)?);
        }
    }
    // A system turn may do no more than set the effort.
    let is_setting = role == Role::System && message.has("output_config") && content.is_empty();
    let mut blocks = if is_setting { Vec::new() } else { read_content(message.require("content")?)? };
    name_queries(&mut blocks);
    Ok(Turn { extras: Extras::of(message, &["role", "content"]), ..Turn::new(role, blocks) })
}

/// A search's query is in its call, and all else in its result.
fn name_queries(blocks: &mut [Block<'_>]) {
    let mut queries: Option<HashMap<_, _>> = None;
    for block in blocks {
        let Content::Native(Native { source, portable: Portable::Search { search, .. }, .. }) = &mut block.content
        else {
            continue;
        };
        let queries = queries.get_or_insert_default();
        match search {
            None => drop(queries.insert(source.get("id").word(), source.get("input").get("query").as_text())),
            Some(search) => {
                search.query = queries.remove(source.get("tool_use_id").word()).unwrap_or_default().into_owned()
            }
        }
    }
}

fn read_content(content: Json<'_>) -> Result<Vec<Block<'_>>, Error> {
    match content.kind() {
        Kind::String => Ok(vec![Block::text(content.as_text())]),
        Kind::Array => content.list(read_block),
        _ => Err(content.expected("a string or an array of blocks")),
    }
}

pub(crate) fn read_block(block: Json<'_>) -> Result<Block<'_>, Error> {
    let text = |key| block.require(key)?.text();
    let (content, known): (_, &[&str]) = match block.require("type")?.word() {
        "text" => (Content::Text(text("text")?), &["text"]),
        "image" | "document" => match read_media(block)? {
            Some(media) if !block.has("context") => (Content::Media(media), &["source", "title"]),
            _ => return read_native(block),
        },
        "tool_use" => {
            let call = Call::new(text("id")?, text("name")?, Arguments::of(block.get("input")));
            (Content::Call(call), &["id", "name", "input"])
        }
        "tool_result" => {
            let result = ToolResult {
                id: text("tool_use_id")?,
                content: block.optional("content", read_content)?.unwrap_or_default(),
                bare: block.get("content").kind() == Kind::String,
                is_error: block.optional("is_error", Json::boolean)?,
                ..ToolResult::default()
            };
            (Content::Result(result), &["tool_use_id", "content", "is_error"])
        }
        "thinking" => {
            let opaque = block.get("signature").as_text().filled();
            let reasoning = Reasoning { text: block.get("thinking").as_text(), opaque, ..Reasoning::default() };
            (Content::Reasoning(reasoning), &["thinking", "signature"])
        }
        "redacted_thinking" => {
            let reasoning = Reasoning { opaque: text("data")?.filled(), form: Form::Redacted, ..Reasoning::default() };
            (Content::Reasoning(reasoning), &["data"])
        }
        _ => return read_native(block),
    };

    let mut extras = Extras::default();
    let cache = cache_control::read(block, &mut extras)?;
    for (key, value) in block.members() {
        if !matches!(key, "type" | cache_control::KEY) && !known.contains(&key) {
            extras.keep("", key, value);
        }
    }
    extras.quiet_defaults(&[("citations", r#"{"enabled":false}"#), ("caller", r#"{"type":"direct"}"#)]);
    if matches!(content, Content::Media(_)) {
        extras.weigh(&["citations"], Weight::Quiet);
        extras.gather("source", block.get("source"), &["type", "media_type", "data", "url"]);
    }
    Ok(Block { content, cache, extras })
}

fn read_media(block: Json<'_>) -> Result<Option<Media<'_>>, Error> {
    let source = block.require("source")?;
    let data = match source.require("type")?.word() {
        "base64" => Source::Base64(source.require("data")?.text()?),
        "text" => Source::Plain(source.require("data")?.text()?),
        "url" => Source::Url(source.require("url")?.text()?),
        _ => return Ok(None),
    };
    let kind = if block.get("type").word() == "image" { MediaKind::Image } else { MediaKind::Document };
    let media = Media::new(kind, source.get("media_type").as_text(), data, block);
    let is_cited = block.get("citations").get("enabled").is_true();
    Ok(Some(Media { name: block.optional("title", Json::text)?, is_cited, ..media }))
}

fn read_native(block: Json<'_>) -> Result<Block<'_>, Error> {
    let label = block.get("type").word();
    let word = |key| block.get(key).word();
    let saying = |pieces: &[&str]| vec![Block::text(Text::concat(pieces))];
    let titled = |heading: Vec<Block<'static>>, body| {
        Portable::citable(block, "title", heading.into_iter().chain(body).collect())
    };
    let tool_name = || block.get("tool").get("definition").or(block.get("tool")).get("name").word();

    let portable = match label {
        "document" => match (read_media(block)?, block.get("source").get("content").present()) {
            (Some(media), _) => titled(saying(&[word("context")]), vec![Content::Media(media).into()]),
            (_, Some(content)) => titled(saying(&[word("title"), r"\n", word("context")]), read_content(content)?),
            _ => Portable::Refused(NO_FILE_IDS),
        },
        "image" | "container_upload" => Portable::Refused(NO_FILE_IDS),
        "search_result" => {
            titled(saying(&[word("title"), " (", word("source"), ")"]), read_content(block.require("content")?)?)
        }
        "tool_reference" => Portable::Same(saying(&["The tool ", word("tool_name"), " is now available."])),
        "tool_addition" => Portable::Same(saying(&["The tool ", tool_name(), " is now available."])),
        "tool_removal" => Portable::Lossy(saying(&["The tool ", tool_name(), " is no longer available."])),
        "compaction" => Portable::Same(saying(&[word("content")])),
        _ if search::is_call(block) => Portable::Search { search: None, is_ours: recall::is_minted(word("id")) },
        "web_search_tool_result" => Portable::Search {
            search: Some(Box::new(search::read_search(Text::default(), block))),
            is_ours: recall::is_minted(word("tool_use_id")),
        },
        _ if label.ends_with("_tool_use") || label.ends_with("_tool_result") => Portable::Lossy(Vec::new()),
        "mcp_tool_listing" | "fallback" => Portable::Lossy(Vec::new()),
        _ => Portable::Refused("no other protocol has such a block"),
    };
    let mut native = Block::native(block, label, portable);
    native.cache = cache_control::read(block, &mut native.extras)?;
    Ok(native)
}
