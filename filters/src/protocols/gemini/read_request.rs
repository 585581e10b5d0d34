use super::fields::{field, is};
use super::search;
use crate::conversation::{
    Arguments, Block, Call, Choice, Content, Effort, Extras, Form, Format, Function, Media, MediaKind, Mode, Portable,
    Reasoning, Request, Role, Schema, Source, Tool, ToolResult, Turn, Weight,
};
use crate::json::{Json, Kind, Text};
use crate::{Error, Protocol};

const DEFAULTS: [(&str, &str); 6] = [
    ("candidateCount", "1"),
    ("candidate_count", "1"),
    ("responseMimeType", r#""text/plain""#),
    ("response_mime_type", r#""text/plain""#),
    ("responseModalities", r#"["TEXT"]"#),
    ("response_modalities", r#"["TEXT"]"#),
];

fn optional<'a, T>(object: Json<'a>, camel: &str, read: fn(Json<'a>) -> Result<T, Error>) -> Result<Option<T>, Error> {
    field(object, camel).present().map(read).transpose()
}

/// Protobuf's JSON may have a number in a string.
fn number(value: Json<'_>) -> Result<f64, Error> {
    match value.word().parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ => value.number(),
    }
}

fn gather<'a>(extras: &mut Extras<'a>, scope: &'static str, object: Json<'a>, known: &[&str]) {
    for (key, value) in object.members() {
        if value.present().is_some() && !known.iter().any(|camel| is(key, camel)) {
            extras.keep(scope, key, value);
        }
    }
}

/// Google takes one object wherever it takes a list of them.
fn objects(value: Json<'_>) -> Result<impl Iterator<Item = Json<'_>> + Clone, Error> {
    let only = (value.kind() == Kind::Object).then_some(value);
    if only.is_none() && value.present().is_some() {
        value.array()?.try_for_each(|item| item.object().map(drop))?;
    }
    Ok(only.into_iter().chain(value.items()))
}

pub(crate) fn read_request(body: Json<'_>) -> Result<Request<'_>, Error> {
    let mut request = Request::new(Protocol::Gemini);
    if let Some(system) = field(body, "systemInstruction").present() {
        let blocks =
            if system.kind() == Kind::String { vec![Block::text(system.as_text())] } else { read_parts(system)? };
        request.turns.push(Turn {
            spelling: system.get("role").present().map(Json::word),
            extras: Extras::of(system, &["role", "parts"]),
            ..Turn::new(Role::System, blocks)
        });
    }
    let contents = objects(body.require("contents")?)?;
    request.turns.reserve(contents.clone().count());
    for content in contents {
        request.turns.push(read_turn(content)?);
    }
    for tool in objects(body.get("tools"))? {
        read_tools(tool, &mut request.tools)?;
    }
    if let Some(config) = optional(body, "toolConfig", Json::object)? {
        read_choice(&mut request, field(config, "functionCallingConfig"))?;
        gather(&mut request.extras, "toolConfig", config, &["functionCallingConfig"]);
    }
    if let Some(config) = optional(body, "generationConfig", Json::object)? {
        read_generation_config(&mut request, config)?;
    }
    request.service_tier = optional(body, "serviceTier", Json::text)?;
    let known = ["model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "serviceTier"];
    gather(&mut request.extras, "", body, &known);
    request.extras.quiet_defaults(&DEFAULTS);
    request.extras.weigh(&["cachedContent", "cached_content"], Weight::Essential("send that content in contents"));
    Ok(request)
}

fn read_generation_config<'a>(request: &mut Request<'a>, config: Json<'a>) -> Result<(), Error> {
    let wants_json = field(config, "responseMimeType").word() == "application/json";
    for (key, value) in config.members().filter(|(_, value)| value.present().is_some()) {
        let (sampling, named) = (&mut request.sampling, |camel| is(key, camel));
        match key {
            "temperature" => sampling.temperature = Some(number(value)?),
            "seed" => sampling.seed = Some(value.number().map(|_| value)?),
            _ if named("topP") => sampling.top_p = Some(number(value)?),
            _ if named("topK") => sampling.top_k = Some(number(value)?),
            _ if named("presencePenalty") => sampling.presence_penalty = Some(number(value)?),
            _ if named("frequencyPenalty") => sampling.frequency_penalty = Some(number(value)?),
            _ if named("maxOutputTokens") => {
                request.max_tokens = Some(value.word().parse().or_else(|_| value.count())?)
            }
            _ if named("stopSequences") => request.stop = value.list(Json::text)?,
            _ if named("thinkingConfig") => read_thinking(request, value.object()?)?,
            _ if wants_json && ["responseMimeType", "responseJsonSchema", "responseSchema"].into_iter().any(named) => {}
            _ => request.extras.keep("generationConfig", key, value),
        }
    }
    if wants_json {
        let schema = read_schema(config, "responseJsonSchema", "responseSchema")?;
        request.format = Some(Format { schema, ..Format::default() });
    }
    Ok(())
}

fn read_thinking<'a>(request: &mut Request<'a>, config: Json<'a>) -> Result<(), Error> {
    let thinking = &mut request.thinking;
    thinking.shown = optional(config, "includeThoughts", Json::boolean)?;
    if let Some(effort) = Effort::parse(field(config, "thinkingLevel").word()) {
        thinking.ask_for(effort);
    }
    match optional(config, "thinkingBudget", number)? {
        Some(..0.0) => thinking.mode = Some(Mode::Adaptive),
        Some(0.0) => thinking.mode = Some(Mode::Off),
        Some(budget) => thinking.mode = Some(Mode::Budget(budget as u64)),
        None => {}
    }
    let known = ["includeThoughts", "thinkingBudget", if thinking.effort.is_some() { "thinkingLevel" } else { "" }];
    gather(&mut request.extras, "thinkingConfig", config, &known);
    Ok(())
}

fn read_schema<'a>(holder: Json<'a>, json_schema: &str, openapi: &str) -> Result<Option<Schema<'a>>, Error> {
    let openapi = optional(holder, openapi, Schema::given)?.map(|schema| Schema { openapi: true, ..schema });
    Ok(optional(holder, json_schema, Schema::given)?.or(openapi))
}

fn read_tools<'a>(tool: Json<'a>, tools: &mut Vec<Tool<'a>>) -> Result<(), Error> {
    for (label, value) in tool.members().filter(|(_, value)| value.present().is_some()) {
        if is(label, "googleSearch") || is(label, "googleSearchRetrieval") {
            tools.push(Tool::Search(Box::new(search::read_tool(value, label)?)));
            continue;
        }
        if !is(label, "functionDeclarations") {
            tools.push(Tool::Native { source: value, label, equivalent: None });
            continue;
        }
        for declaration in objects(value)? {
            let mut function = Function {
                name: declaration.require("name")?.text()?,
                description: declaration.optional("description", Json::text)?,
                schema: read_schema(declaration, "parametersJsonSchema", "parameters")?,
                ..Function::default()
            };
            gather(
                &mut function.extras,
                "",
                declaration,
                &["name", "description", "parametersJsonSchema", "parameters"],
            );
            tools.push(Tool::Function(function));
        }
    }
    Ok(())
}

fn read_choice<'a>(request: &mut Request<'a>, config: Json<'a>) -> Result<(), Error> {
    let Some(config) = config.present() else { return Ok(()) };
    let mut allowed =
        optional(config.object()?, "allowedFunctionNames", |names| names.list(Json::text))?.unwrap_or_default();
    // Google's older SDK writes enums as numbers.
    let mode = config.get("mode").raw().trim_matches('"').to_ascii_uppercase();
    request.choice = Some(match mode.as_str() {
        "NONE" | "3" => Choice::None,
        "ANY" | "2" if allowed.len() == 1 => Choice::named(allowed.remove(0)),
        "ANY" | "2" => Choice::Required,
        "AUTO" | "1" | "MODE_UNSPECIFIED" | "0" | "NULL" => Choice::Auto,
        _ => {
            request.extras.keep("functionCallingConfig", "mode", config.get("mode"));
            Choice::Auto
        }
    });
    request.allowed_tools = (!allowed.is_empty()).then_some(allowed);
    request.choice_source = Some(config);
    gather(&mut request.extras, "functionCallingConfig", config, &["mode", "allowedFunctionNames"]);
    Ok(())
}

fn read_turn(content: Json<'_>) -> Result<Turn<'_>, Error> {
    let role = content.get("role");
    let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(role.word()));
    let role = match role {
        _ if is_one_of(&["user", "function", "tool", ""]) => Role::User,
        _ if is_one_of(&["model", "assistant"]) => Role::Assistant,
        _ if is_one_of(&["system"]) => Role::System,
        _ => return Err(role.expected("user or model")),
    };
    Ok(Turn { extras: Extras::of(content, &["role", "parts"]), ..Turn::new(role, read_parts(content)?) })
}

fn read_parts(holder: Json<'_>) -> Result<Vec<Block<'_>>, Error> {
    let parts = objects(holder.object()?.get("parts"))?;
    let mut blocks = Vec::with_capacity(parts.clone().count());
    for part in parts {
        let opaque = field(part, "thoughtSignature").as_text().filled();
        if part.get("thought").is_true() && !field(part, "inlineData").has("data") {
            blocks.push(
                Content::Reasoning(Reasoning { text: part.get("text").as_text(), opaque, ..Reasoning::default() })
                    .into(),
            );
            continue;
        }
        let block = read_part(part)?;
        if opaque.is_some() {
            let form = if matches!(block.content, Content::Call(_)) { Form::OnCall } else { Form::OnPart };
            blocks.push(Content::Reasoning(Reasoning { opaque, form, ..Reasoning::default() }).into());
        }
        blocks.push(block);
    }
    Ok(blocks)
}

fn read_part(part: Json<'_>) -> Result<Block<'_>, Error> {
    const ANNOTATIONS: [&str; 5] = ["thought", "thoughtSignature", "videoMetadata", "mediaResolution", "partMetadata"];
    const KINDS: [&str; 5] = ["text", "inlineData", "fileData", "functionCall", "functionResponse"];
    let mut members = part.members().filter(|(_, value)| value.present().is_some());
    let modelled = KINDS.into_iter().find_map(|kind| Some((kind, field(part, kind).present()?)));
    let other = || members.find(|(key, _)| !ANNOTATIONS.iter().any(|annotation| is(key, annotation)));
    let Some((kind, data)) = modelled.or_else(other) else {
        return Ok(Block::text(Text::default()));
    };

    let id = || Ok::<_, Error>(data.optional("id", Json::text)?.unwrap_or_default());
    let (content, known): (_, &[&str]) = match kind {
        "text" => (Content::Text(data.text()?), &[]),
        "inlineData" | "fileData" => {
            (Content::Media(read_media(part, data.object()?)?), &["mimeType", "data", "fileUri"])
        }
        "functionCall" => {
            let call = Call::new(id()?, data.require("name")?.text()?, Arguments::of(data.get("args")));
            (Content::Call(call), &["id", "name", "args"])
        }
        "functionResponse" => {
            (Content::Result(ToolResult { id: id()?, ..read_result(data)? }), &["id", "name", "response", "parts"])
        }
        _ => {
            let hosted = ["executableCode", "codeExecutionResult", "toolCall", "toolResponse"]
                .into_iter()
                .any(|camel| is(kind, camel));
            let portable = if hosted {
                Portable::Lossy(Vec::new())
            } else {
                Portable::Refused("no other protocol has such a part")
            };
            return Ok(Block::native(part, kind, portable));
        }
    };
    let mut block = Block::from(content);
    gather(&mut block.extras, "", part, &[kind, "thoughtSignature"]);
    gather(&mut block.extras, "data", data, known);
    block.extras.quiet_defaults(&[("thought", "false")]);
    Ok(block)
}

fn read_media<'a>(part: Json<'a>, data: Json<'a>) -> Result<Media<'a>, Error> {
    let source = match optional(data, "fileUri", Json::text)? {
        Some(uri) => Source::Url(uri),
        None => Source::Base64(data.require("data")?.text()?),
    };
    let mime = field(data, "mimeType").as_text();
    Ok(Media::new(MediaKind::of(mime.as_str()), mime, source, part))
}

fn read_result(result: Json<'_>) -> Result<ToolResult<'_>, Error> {
    let response = result.get("response");
    let mut members = response.members();
    let only = members.next().filter(|_| members.next().is_none());
    let text = match only {
        Some(("output" | "error", value)) if value.kind() == Kind::String => value.as_text(),
        _ if response.is_empty() => Text::default(),
        _ => Text::plain(response.raw()),
    };
    Ok(ToolResult {
        name: result.require("name")?.text()?,
        content: [Block::text(text)].into_iter().chain(read_parts(result)?).collect(),
        bare: true,
        is_error: matches!(only, Some(("error", _))).then_some(true),
        structured: response.present(),
        ..ToolResult::default()
    })
}
