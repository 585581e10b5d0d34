//! Structured output: the model's own format where it has one, and else a tool that stands in.

use std::collections::HashSet;

use super::{Job, dialects, tools};
use crate::conversation::{Choice, Format, Function, Request, Schema, Tool};
use crate::json::{Json, Raw, Text, WriteJson};
use crate::reply::JsonAnswer;
use crate::{Api, Error, Host};

const FIELD: &str = "response_format";
const ABOUT_STAND_IN: &str = "Gives your final answer, as this tool's input. Call it once, when you have the answer.";

pub(super) fn fit<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    job.plan.asked_for_json = request.format.is_some();
    let trusts_client = job.native && job.target.host() != Host::Bedrock;
    let Some(mut format) = request.format.take_if(|_| !trusts_client) else { return Ok(()) };
    let fits_beside_tools = job.model.json_schema_with_tools || request.tools.is_empty();
    if fits_beside_tools && fit_own_format(&mut format, job)? {
        // OpenAI refuses its JSON mode unless the prompt has the word.
        if format.schema.is_none() && job.api.is_openai() {
            request.instruct(Text::escaped("Answer in JSON."));
        }
        if !job.api.is_openai()
            && job.api != Api::Converse
            && let Some(about) = format.description.take()
        {
            request.instruct(Text::concat(&["About the JSON that you answer with: ", about.as_str()]));
        }
        request.format = Some(format);
    } else if request.forces_a_call() {
        job.notes.dropped(FIELD);
    } else {
        emulate(format, request, job);
    }
    Ok(())
}

/// False if the model has no format that can express this one.
fn fit_own_format(format: &mut Format<'_>, job: &mut Job<'_>) -> Result<bool, Error> {
    let Some(schema) = &mut format.schema else {
        return Ok(job.api.is_openai() || job.api == Api::Gemini);
    };
    if !job.target.has_json_schema() {
        return Ok(false);
    }
    let has_object_root = || schema.json.inspect(|root| root.get("type").word() == "object");
    match job.api {
        Api::Gemini if job.model.plain_schemas => {
            dialects::to_gemini(schema, &mut { dialects::INLINING_BUDGET }, job)
                .map_err(|error| error.located(FIELD))?;
        }
        Api::Gemini => {}
        Api::Chat | Api::Responses if !has_object_root() && !job.target.is_third_party() => {
            return Ok(false);
        }
        Api::Chat | Api::Responses => {
            let is_strict = format.strict == Some(true);
            format.strict = Some(is_strict && dialects::survey(schema).suits_openai());
            if is_strict && format.strict == Some(false) {
                job.notes.dropped("strict");
            }
        }
        Api::Invoke | Api::Messages | Api::Converse => {
            let survey = dialects::survey(schema);
            if !survey.can_be_closed() || schema.json.as_str() == "{}" {
                return Ok(false);
            }
            if !survey.suits_claude() && dialects::close_for_claude(schema) {
                job.notes.note("schema", "converted");
            }
        }
    }
    Ok(true)
}

fn emulate<'a>(format: Format<'a>, request: &mut Request<'a>, job: &mut Job<'a>) {
    let schema =
        format.schema.unwrap_or(Schema::fixed(r#"{"type":"object","properties":{},"additionalProperties":true}"#));
    if format.strict == Some(true) || !job.model.tools || !tools::can_force(request, job) {
        job.notes.note(FIELD, "emulated");
    }
    if !job.model.tools {
        let shown = Text::plain(schema.json.as_str());
        request.instruct(Text::concat(&["Answer with JSON alone, which must fit this schema: ", shown.as_str()]));
        job.plan.json_answer = Some(JsonAnswer { tool: None, is_wrapped: false });
        return;
    }

    if request.choice == Some(Choice::None) {
        request.tools.clear();
    }
    let mut name = String::from("json_answer");
    let taken: HashSet<_> = request.functions().map(|function| function.name.as_str()).collect();
    while taken.contains(name.as_str()) {
        name = format!("json_answer_{}", crate::digest::token(&[&name], 8));
    }
    let choice = if !tools::can_force(request, job) {
        request.instruct(Text::concat(&[
            "Give your final answer only by calling the tool ",
            &name,
            ", never as text.",
        ]));
        None
    } else if request.tools.is_empty() {
        Some(Choice::named(Text::escaped(name.clone())))
    } else {
        Some(Choice::Required)
    };
    request.set_choice(choice);

    let wrapper = wrap_unless_object(&schema);
    job.plan.json_answer = Some(JsonAnswer { tool: Some(name.clone()), is_wrapped: wrapper.is_some() });
    request.tools.push(Tool::Function(Function {
        name: Text::escaped(name),
        description: Some(Text::concat(&[ABOUT_STAND_IN, " ", format.description.as_ref().map_or("", Text::as_str)])),
        schema: Some(wrapper.map_or(schema, |json| Schema { json, openapi: false })),
        strict: (job.api == Api::Responses).then_some(false),
        ..Function::default()
    }));
}

/// A tool's input is an object, so any other answer goes in its member `value`.
fn wrap_unless_object(schema: &Schema<'_>) -> Option<Raw<'static>> {
    let is_union = |root: Json<'_>| ["anyOf", "oneOf", "allOf", "$ref"].into_iter().any(|key| root.has(key));
    if schema.json.inspect(|root| root.get("type").word() == "object" && !is_union(root)) {
        return None;
    }
    let mut inner = Schema { json: schema.json.clone(), openapi: false };
    dialects::move_references(&mut inner, "/properties/value");
    inner.json.inspect(|root| {
        let (definitions, rest): (Vec<_>, Vec<_>) =
            root.members().partition(|(key, _)| matches!(*key, "$defs" | "definitions"));
        Some(Raw::written(|out| {
            out.put(r#"{"type":"object","required":["value"],"properties":{"value":"#);
            out.object(|out| rest.iter().for_each(|(key, value)| out.key(key).raw(value.raw())));
            out.put("}");
            definitions.iter().for_each(|(key, value)| out.key(key).raw(value.raw()));
            out.put("}");
        }))
    })
}
