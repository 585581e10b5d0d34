//! Reads the `bedrock_*` fields and the headers that replace them: our `X-Bedrock-*`, and InvokeModel's own.

use http::HeaderMap;

use super::Job;
use crate::Error;
use crate::conversation::{Effort, Request};
use crate::json::{Document, Json, Kind, Raw, Text};
use crate::protocols::messages;
use crate::rules::BedrockOptions;

const GUARDRAIL: &str = "bedrock_guardrail_config";
const ADDITIONAL: &str = "bedrock_additional_model_request_fields";
const TRACE: &str = "bedrock_trace";
const PERFORMANCE: &str = "bedrock_performance_config";
const CACHING: &str = "bedrock_prompt_caching";
const AUTO_CACHE: &str = "bedrock_auto_cache";
const VARIABLES: &str = "bedrock_prompt_variables";
const RESPONSE_PATHS: &str = "bedrock_additional_model_response_field_paths";
const METADATA: &str = "bedrock_request_metadata";
const SERVICE_TIER: &str = "service_tier";
const GUARDRAIL_TAGS: &str = "amazon-bedrock-guardrailConfig";

pub(super) const MAX_ADDITIONAL_FIELDS: usize = 100;
const MAX_METADATA_PAIRS: usize = 16;
const KEY_NAME_LABEL: &str = "tolmach_key";

/// The headers, as the values of the fields that they replace.
#[derive(Debug, Default)]
pub(crate) struct BedrockHeaders<'a>(Vec<(&'static str, &'static str, Document<'a>)>);

impl<'a> BedrockHeaders<'a> {
    pub fn read(headers: &'a HeaderMap) -> Result<Self, Error> {
        let mut found = Self::default();
        if !headers
            .keys()
            .any(|name| ["x-bedrock-", "x-amzn-bedrock-"].iter().any(|start| name.as_str().starts_with(start)))
        {
            return Ok(found);
        }
        let header = |name: &str| {
            let text = headers.get(name).map(|value| std::str::from_utf8(value.as_bytes())).transpose();
            text.map(|text| text.map(str::trim)).map_err(|_| Error::invalid("it is not UTF-8").located(name))
        };
        let mut add = |field, name, json: std::borrow::Cow<'a, str>| {
            Document::parse(json).map(|value| found.0.push((field, name, value))).map_err(|error| error.located(name))
        };
        for (field, name) in [
            (ADDITIONAL, "X-Bedrock-Additional-Fields"),
            (PERFORMANCE, "X-Bedrock-Performance-Config"),
            (CACHING, "X-Bedrock-Prompt-Caching"),
            (METADATA, "X-Amzn-Bedrock-Request-Metadata"),
        ] {
            if let Some(json) = header(name)? {
                add(field, name, json.into())?;
            }
        }
        let quoted = |text: &str| format!("\"{}\"", Text::plain(text).as_str());
        for (field, name) in [
            (TRACE, "X-Amzn-Bedrock-Trace"),
            (TRACE, "X-Bedrock-Trace"),
            (AUTO_CACHE, "X-Bedrock-Auto-Cache"),
            (SERVICE_TIER, "X-Amzn-Bedrock-Service-Tier"),
        ] {
            if let Some(word) = header(name)? {
                add(field, name, quoted(word).into())?;
            }
        }
        let name = "X-Amzn-Bedrock-PerformanceConfig-Latency";
        if let Some(latency) = header(name)? {
            add(PERFORMANCE, name, format!(r#"{{"latency":{}}}"#, quoted(latency)).into())?;
        }
        for (id_name, version_name) in [
            ("X-Amzn-Bedrock-GuardrailIdentifier", "X-Amzn-Bedrock-GuardrailVersion"),
            ("X-Bedrock-Guardrail-Id", "X-Bedrock-Guardrail-Version"),
        ] {
            match (header(id_name)?, header(version_name)?) {
                (None, None) => {}
                (Some(id), Some(version)) => {
                    let json =
                        format!(r#"{{"guardrailIdentifier":{},"guardrailVersion":{}}}"#, quoted(id), quoted(version));
                    add(GUARDRAIL, id_name, json.into())?;
                }
                _ => return Err(Error::invalid(format!("{id_name} and {version_name} must be sent together"))),
            }
        }
        Ok(found)
    }
}

pub(super) fn read_options<'a>(
    request: &mut Request<'a>,
    headers: &'a BedrockHeaders<'a>,
    job: &mut Job<'a>,
) -> Result<(), Error> {
    for extra in request.extras.take_if(|extra| extra.scope.is_empty() && extra.key.starts_with("bedrock_")) {
        if let (Raw::Given(value), false) = (extra.value, headers.0.iter().any(|(field, ..)| *field == extra.key)) {
            read_field(request, extra.key, value, job)?;
        }
    }
    for (field, header, value) in &headers.0 {
        read_field(request, field, value.root(), job).map_err(|error| error.located(header))?;
    }

    // With the operator's guardrail it stays an extra, which is dropped.
    if request.bedrock.client_tags
        && job.target.guardrail().is_none()
        && job.rules.bedrock_options == BedrockOptions::Headers
    {
        request
            .bedrock
            .additional_fields
            .extend(request.extras.take(GUARDRAIL_TAGS).map(|tags| (GUARDRAIL_TAGS, tags)));
    }

    let options = &mut request.bedrock;
    if let Some(guardrail) = job.target.guardrail() {
        let required = (Text::plain(&guardrail.id), Text::plain(&guardrail.version));
        if options.guardrail_is_async || options.guardrail.as_ref().is_some_and(|asked| *asked != required) {
            job.degradations.note(GUARDRAIL, "replaced");
        }
        options.guardrail = Some(required);
        options.guardrail_is_async = false;
    }
    // Converse has a trace only inside a guardrail's config.
    if job.rules.bedrock_options == BedrockOptions::Body
        && options.guardrail.is_none()
        && options.trace.take().is_some_and(|trace| trace != "disabled")
    {
        job.degradations.dropped(TRACE);
    }
    if let Some(name) = job.context.key_name.filter(|_| job.rules.bedrock_options != BedrockOptions::None) {
        let pairs = options.metadata.len();
        options.metadata.retain(|(key, _)| *key != KEY_NAME_LABEL);
        options.metadata.truncate(MAX_METADATA_PAIRS - 1);
        if options.metadata.len() < pairs {
            job.degradations.note(METADATA, "clamped");
        }
        options.metadata.push((KEY_NAME_LABEL, Text::escaped(name.replace(|c| !fits_metadata(c), "_"))));
    }
    Ok(())
}

fn read_field<'a>(request: &mut Request<'a>, field: &str, value: Json<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    let options = &mut request.bedrock;
    match field {
        _ if value.is_empty() => {}
        AUTO_CACHE => request.auto_cache = Some(read_switch(value)?),
        CACHING => {
            let switch = if value.kind() == Kind::Object { value.get("enabled").or(value.get("type")) } else { value };
            let is_on =
                if value.kind() == Kind::Object { read_switch(switch).unwrap_or(true) } else { read_switch(switch)? };
            request.auto_cache.get_or_insert(is_on);
        }
        SERVICE_TIER => request.service_tier = Some(value.text()?),
        ADDITIONAL => read_additional_fields(request, value.object()?, job)?,
        _ if job.rules.bedrock_options == BedrockOptions::None => job.degradations.dropped(field),
        GUARDRAIL => {
            options.guardrail = Some((read_name(value, "guardrailIdentifier")?, read_name(value, "guardrailVersion")?));
            options.guardrail_is_async =
                value.optional("streamProcessingMode", |mode| one_of(mode, &["sync", "async"]))? == Some("async");
            options.trace = options.trace.or(value.optional("trace", read_trace)?);
        }
        TRACE => options.trace = Some(read_trace(value)?),
        PERFORMANCE => options.latency = Some(one_of(value.require("latency")?, &["standard", "optimized"])?),
        METADATA => {
            options.metadata = value.object()?.members().map(read_metadata_pair).collect::<Result<_, _>>()?;
            if options.metadata.len() > MAX_METADATA_PAIRS {
                return Err(value.error("Bedrock takes at most 16 pairs"));
            }
        }
        VARIABLES if job.rules.bedrock_options == BedrockOptions::Body => {
            options.prompt_variables = Some(value.object()?)
        }
        RESPONSE_PATHS if job.rules.bedrock_options == BedrockOptions::Body => {
            options.response_field_paths = Some(value.list(Json::text).map(|_| value)?)
        }
        _ => job.degradations.dropped(field),
    }
    Ok(())
}

fn read_additional_fields<'a>(request: &mut Request<'a>, fields: Json<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    if fields.members().count() > MAX_ADDITIONAL_FIELDS {
        return Err(fields.expected("at most 100 fields"));
    }
    for (key, value) in fields.members().filter(|(_, value)| value.present().is_some()) {
        check_additional_field(key, value, job)?;
        let effort = Effort::parse(value.get("effort").or(value).word());
        let is_read = match (key, effort) {
            _ if job.rules.bedrock_options == BedrockOptions::Body => false,
            ("effort", Some(effort)) => {
                request.thinking.effort = Some(effort);
                true
            }
            ("reasoning", Some(effort)) => {
                request.thinking.ask_for(effort);
                true
            }
            // On InvokeModel these are fields of the body, and get the same fixes as any other.
            _ if job.rules.bedrock_options == BedrockOptions::Headers => {
                request.extras.take_if(|extra| extra.key == key || (key == "thinking" && extra.scope == key));
                messages::read_setting(request, key, value)?
            }
            ("thinking", _) => messages::read_thinking(&mut request.thinking, value)?,
            _ => false,
        };
        if is_read {
            request.thinking.in_extras &= !matches!(key, "effort" | "reasoning" | "thinking");
        } else if job.rules.bedrock_options != BedrockOptions::None {
            request.bedrock.additional_fields.push((key, Raw::Given(value)));
        } else {
            job.degradations.dropped(ADDITIONAL);
        }
    }
    Ok(())
}

pub(super) fn check_additional_field(key: &str, value: Json<'_>, job: &Job<'_>) -> Result<(), Error> {
    let is_protected =
        ["model", "messages", "system", "tools", "stream"].iter().any(|name| name.eq_ignore_ascii_case(key));
    if is_protected || (job.target.guardrail().is_some() && key.to_ascii_lowercase().starts_with("amazon-bedrock-")) {
        return Err(value.error("an additional field cannot replace this one"));
    }
    Ok(())
}

fn one_of(value: Json<'_>, words: &[&'static str]) -> Result<&'static str, Error> {
    let found = words.iter().find(|word| word.eq_ignore_ascii_case(value.word()));
    found.copied().ok_or_else(|| value.expected(&words.join(" or ")))
}

fn read_trace(value: Json<'_>) -> Result<&'static str, Error> {
    one_of(value, &["enabled", "disabled", "enabled_full"])
}

fn read_switch(value: Json<'_>) -> Result<bool, Error> {
    match value.raw().trim_matches('"').to_ascii_lowercase().as_str() {
        "true" | "1" | "on" | "yes" | "enabled" => Ok(true),
        "false" | "0" | "off" | "no" | "disabled" => Ok(false),
        _ => Err(value.expected("true or false")),
    }
}

/// These travel in headers on InvokeModel.
fn read_name<'a>(config: Json<'a>, key: &str) -> Result<Text<'a>, Error> {
    let value = config.require(key)?;
    let name = if value.kind() == Kind::Number { value.raw().into() } else { value.text()?.decode().into_owned() };
    let is_valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || ":/._-".contains(c));
    if is_valid { Ok(Text::escaped(name)) } else { Err(value.expected("an id, an ARN or a version")) }
}

fn read_metadata_pair<'a>((key, value): (&'a str, Json<'a>)) -> Result<(&'a str, Text<'a>), Error> {
    let text = value.text()?;
    let fits = |text: &str| text.len() <= 256 && text.chars().all(fits_metadata);
    match !key.is_empty() && fits(key) && fits(&text.decode()) {
        true => Ok((key, text)),
        false => Err(value.error("Bedrock takes keys and values of up to 256 letters, digits, spaces and :_@$#=/+,.-")),
    }
}

fn fits_metadata(c: char) -> bool {
    c.is_ascii_alphanumeric() || " :_@$#=/+,.-".contains(c)
}
