use super::model_fields::{is_about_thinking, read_thinking};
use super::names::{BESIDE, MODEL_FIELDS, UNSENT};
use super::read_block::{read_blocks, read_cache_point, variant_of};
use super::search;
use crate::conversation::{
    Block, Choice, Content, Effort, Extras, Format, Function, MediaKind, Request, Role, Schema, SearchTool, Source,
    Tool, Turn, Weight,
};
use crate::json::{Document, Json, Kind, Raw};
use crate::{Error, Protocol};

/// Converse's options, and the names under which every other protocol gives them.
const OPTIONS: [(&str, &str); 5] = [
    ("guardrailConfig", "bedrock_guardrail_config"),
    ("performanceConfig", "bedrock_performance_config"),
    ("requestMetadata", "bedrock_request_metadata"),
    ("promptVariables", "bedrock_prompt_variables"),
    ("additionalModelResponseFieldPaths", "bedrock_additional_model_response_field_paths"),
];

pub(crate) fn read_request(body: Json<'_>) -> Result<Request<'_>, Error> {
    let mut request = Request::new(Protocol::Converse);
    body.optional("toolConfig", |config| read_tool_config(&mut request, config))?;
    if let Some(system) = body.get("system").present() {
        add_turn(&mut request, Role::System, system, Extras::default())?;
    }
    // A managed prompt brings its own.
    let messages = if body.has("promptVariables") { body.get("messages") } else { body.require("messages")? };
    for message in messages.present().map(Json::array).transpose()?.into_iter().flatten() {
        let extras = Extras::of(message, &["role", "content"]);
        add_turn(&mut request, read_role(message.require("role")?)?, message.require("content")?, extras)?;
    }
    for (key, value) in body.members().filter(|(_, value)| value.present().is_some()) {
        match key {
            "model" | "modelId" | "system" | "messages" | "toolConfig" => {}
            "inferenceConfig" => read_inference_config(&mut request, value.object()?)?,
            "outputConfig" => read_output_config(&mut request, value.object()?)?,
            MODEL_FIELDS => read_model_fields(&mut request, value.object()?),
            "serviceTier" => {
                request.service_tier = Some(value.require("type")?.text()?);
                request.extras.gather("serviceTier", value, &["type"]);
            }
            _ => {
                let option = OPTIONS.iter().find(|(own, _)| *own == key);
                request.extras.keep("", option.map_or(key, |(_, common)| common), value);
            }
        }
    }
    let guardrail_members = ["guardrailIdentifier", "guardrailVersion", "trace", "streamProcessingMode"];
    request.extras.gather(UNSENT, body.get("guardrailConfig"), &guardrail_members);
    request.extras.gather(UNSENT, body.get("performanceConfig"), &["latency"]);
    let has_own_option =
        ["guardrailConfig", "additionalModelResponseFieldPaths"].iter().any(|key| !body.get(key).is_empty());
    request.bedrock.needs_converse = has_own_option || request.blocks().any(needs_converse);
    Ok(request)
}

/// Whether InvokeModel has no way to carry it.
fn needs_converse(block: &Block<'_>) -> bool {
    match &block.content {
        Content::Media(media) if matches!(media.source, Source::Url(_)) => true,
        Content::Media(media) if media.kind == MediaKind::Document => {
            media.mime.as_str() != "application/pdf" && !media.mime.as_str().starts_with("text/")
        }
        Content::Native(native) => native.label == "guardContent",
        Content::Result(result) => result.content.iter().any(needs_converse),
        _ => false,
    }
}

fn read_role(role: Json<'_>) -> Result<Role, Error> {
    match role.word() {
        "user" => Ok(Role::User),
        "assistant" => Ok(Role::Assistant),
        "system" => Ok(Role::System),
        _ => Err(role.expected("user, assistant or system")),
    }
}

fn add_turn<'a>(request: &mut Request<'a>, role: Role, content: Json<'a>, extras: Extras<'a>) -> Result<(), Error> {
    let (opening_marker, blocks) = read_blocks(content, &mut request.extras)?;
    // A cache point that opens a turn marks whatever came before.
    if opening_marker.is_some() {
        let last_block = request.turns.iter_mut().rev().find_map(|turn| turn.blocks.last_mut());
        let last_tool = request.tools.iter_mut().rev().find_map(Tool::as_function_mut);
        if let Some(marker) = last_block.map(|block| &mut block.cache).or(last_tool.map(|tool| &mut tool.cache)) {
            *marker = opening_marker;
        }
    }
    if role != Role::System || !blocks.is_empty() {
        request.turns.push(Turn { extras, ..Turn::new(role, blocks) });
    }
    Ok(())
}

fn read_inference_config<'a>(request: &mut Request<'a>, config: Json<'a>) -> Result<(), Error> {
    request.max_tokens = config.optional("maxTokens", Json::count)?;
    request.sampling.temperature = config.optional("temperature", Json::number)?;
    request.sampling.top_p = config.optional("topP", Json::number)?;
    request.stop = config.optional("stopSequences", |list| list.list(Json::text))?.unwrap_or_default();
    request.extras.gather("inferenceConfig", config, &["maxTokens", "temperature", "topP", "stopSequences"]);
    Ok(())
}

fn read_output_config<'a>(request: &mut Request<'a>, config: Json<'a>) -> Result<(), Error> {
    let format = config.get("textFormat");
    let is_schema = format.get("type").word() == "json_schema";
    request.extras.gather("outputConfig", config, if is_schema { &["textFormat"] } else { &[] });
    if let Some(effort) = Effort::parse(config.get("effort").word()) {
        request.thinking.effort = Some(effort);
        request.thinking.in_extras = true;
        request.extras.set("outputConfig", "effort", Raw::Given(config.get("effort")));
    }
    if !is_schema {
        return Ok(());
    }
    let structure = format.require("structure")?;
    let definition = structure.require("jsonSchema")?;
    request.format = Some(Format {
        schema: Some(read_quoted_schema(definition.require("schema")?)?),
        name: definition.optional("name", Json::text)?,
        description: definition.optional("description", Json::text)?,
        strict: Some(true),
    });
    request.extras.gather("textFormat", format, &["type", "structure"]);
    request.extras.gather("structure", structure, &["jsonSchema"]);
    request.extras.gather("jsonSchema", definition, &["schema", "name", "description"]);
    Ok(())
}

fn read_quoted_schema(schema: Json<'_>) -> Result<Schema<'static>, Error> {
    let document = Document::parse(schema.text()?.decode().into_owned()).ok();
    let document = document.filter(|document| document.root().kind() == Kind::Object);
    let document = document.ok_or_else(|| schema.expected("a JSON Schema, written as a string"))?;
    Ok(Schema { json: Raw::Made(document.into_text()), openapi: false })
}

/// Only thinking is read here, since the choice of a target's rules depends on it. The rest waits for the target.
fn read_model_fields<'a>(request: &mut Request<'a>, fields: Json<'a>) {
    request.extras.gather(MODEL_FIELDS, fields, &[]);
    for (key, value) in fields.members().filter(|(key, _)| is_about_thinking(key)) {
        request.thinking.in_extras |= read_thinking(&mut request.thinking, key, value);
    }
}

fn read_tool_config<'a>(request: &mut Request<'a>, config: Json<'a>) -> Result<(), Error> {
    for entry in config.require("tools")?.array()? {
        match variant_of(entry, &["toolSpec", "cachePoint", "systemTool"])? {
            ("toolSpec", spec) => request.tools.push(Tool::Function(read_function(entry, spec)?)),
            ("cachePoint", _) => {
                let marker = read_cache_point(entry, &mut request.extras)?;
                if let Some(function) = request.tools.iter_mut().rev().find_map(Tool::as_function_mut) {
                    function.cache = Some(marker);
                }
            }
            ("systemTool", tool) if tool.get("name").word() == search::TOOL => {
                let extras = Extras::of(tool, &["name"]);
                request
                    .tools
                    .push(Tool::Search(Box::new(SearchTool { extras, ..SearchTool::new(entry, search::TOOL) })));
            }
            (kind, tool) => {
                let label = if tool.get("name").word().is_empty() { kind } else { tool.get("name").word() };
                request.tools.push(Tool::Native { source: entry, label, equivalent: None });
            }
        }
    }
    config.optional("toolChoice", |choice| read_choice(request, choice))?;
    request.extras.gather("toolConfig", config, &["tools", "toolChoice"]);
    Ok(())
}

fn read_function<'a>(entry: Json<'a>, spec: Json<'a>) -> Result<Function<'a>, Error> {
    let mut extras = Extras::of(spec, &["name", "description", "inputSchema", "strict"]);
    extras.weigh(&["type"], Weight::Quiet);
    extras.gather(BESIDE, entry, &["toolSpec"]);
    extras.gather("inputSchema", spec.get("inputSchema"), &["json"]);
    Ok(Function {
        name: spec.require("name")?.text()?,
        description: spec.optional("description", Json::text)?,
        schema: spec.optional("inputSchema", |schema| Schema::given(schema.require("json")?))?,
        strict: spec.optional("strict", Json::boolean)?,
        extras,
        ..Function::default()
    })
}

fn read_choice<'a>(request: &mut Request<'a>, choice: Json<'a>) -> Result<(), Error> {
    let (kind, value) = variant_of(choice, &["auto", "any", "tool"])?;
    request.set_choice(Some(match kind {
        "auto" => Choice::Auto,
        "any" => Choice::Required,
        "tool" => Choice::named(value.require("name")?.text()?),
        _ => return Err(choice.expected("one of auto, any and tool")),
    }));
    request.extras.gather("toolChoice", choice, &[kind]);
    request.extras.gather("choice", value, &["name"]);
    Ok(())
}
