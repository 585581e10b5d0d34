//! Structured output: the model's own format where it has one, and else a tool that stands in.

use std::collections::HashSet;

use super::{Job, schema, schemas, tools};
use crate::Error;
use crate::conversation::{Choice, Format, Function, Request, Schema, Tool};
use crate::json::{Json, Raw, Text, WriteJson};
use crate::reply::JsonAnswer;
use crate::rules::Strictness;

const FIELD: &str = "response_format";
const ABOUT_STAND_IN: &str = "Gives your final answer, as this tool's input. Call it once, when you have the answer.";

pub(super) fn fit<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    job.plan.asked_for_json = request.format.is_some();
    let Some(mut format) = request.format.take() else { return Ok(()) };
    let rules = job.rules;
    let fits_beside_tools = rules.json_schema_with_tools || request.tools.is_empty();
    if format.schema.is_none() && !rules.json_mode_with_search && request.search_tool().is_some() {
        // A tool cannot stand in, since a search would count as the call that is forced.
        job.degradations.note(FIELD, "emulated");
        ask_in_words(Text::escaped("Answer with a JSON object alone."), request, job);
    } else if fits_beside_tools && fit_own_format(&mut format, job)? {
        if format.schema.is_none() && rules.json_mode_needs_word && !(job.same_protocol && mentions_json(request)) {
            request.instruct(Text::escaped("Answer in JSON."));
        }
        if let Some(about) = format.description.take_if(|_| !rules.format_description) {
            request.instruct(Text::concat(&["About the JSON that you answer with: ", about.as_str()]));
        }
        request.format = Some(format);
    } else if request.forces_a_call() {
        job.degradations.dropped(FIELD);
    } else {
        emulate(format, request, job)?;
    }
    Ok(())
}

/// In the opening turns, so that the answer is the same on every turn.
fn mentions_json(request: &Request<'_>) -> bool {
    let opening = request.turns.iter().take(request.split_system().0.len() + 1);
    let mut texts = opening.flat_map(|turn| &turn.blocks).filter_map(|block| block.as_text());
    texts.any(|text| text.as_str().to_ascii_lowercase().contains("json"))
}

/// False if the model has no format that can express this one.
fn fit_own_format(format: &mut Format<'_>, job: &mut Job<'_>) -> Result<bool, Error> {
    let rules = job.rules;
    let Some(schema) = &mut format.schema else { return Ok(rules.json_mode) };
    let has_object_root = || schema.json.inspect(|root| root.get("type").word() == "object");
    if !rules.json_schema || (rules.object_formats && !has_object_root()) {
        return Ok(false);
    }
    let is_strict = format.strict == Some(true);
    let mut loosened = false;
    match rules.strictness {
        Strictness::None | Strictness::Mode => {}
        Strictness::AllRequired if job.same_protocol && !rules.checks_strict => {}
        Strictness::AllRequired if is_strict => {
            let survey = schema::survey(schema, rules);
            format.strict = Some(survey.is_all_required());
            loosened = survey.is_all_required() && survey.has_refused_keywords() && schema::loosen(schema, rules);
            if !survey.is_all_required() {
                job.degradations.dropped("strict");
            }
        }
        Strictness::AllRequired => format.strict = format.strict.or((!job.same_protocol).then_some(false)),
        Strictness::Grammar => {
            let survey = schema::survey(schema, rules);
            let is_too_large =
                survey.optional_fields > rules.strict_limits[1] || survey.unions > rules.max_strict_unions;
            if !survey.can_be_closed() || is_too_large || schema.json.as_str() == "{}" {
                return Ok(false);
            }
            loosened = !survey.suits_grammar() && schema::close(schema, rules);
        }
    }
    if loosened {
        job.degradations.note("schema", "converted");
    }
    if format.strict.take_if(|_| !job.takes("strict")) == Some(true) {
        job.degradations.dropped("strict");
    }
    schemas::fit_dialect(schema, &mut { schema::INLINING_BUDGET }, job).map_err(|error| error.located(FIELD))?;
    Ok(true)
}

fn emulate<'a>(format: Format<'a>, request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    let schema =
        format.schema.unwrap_or(Schema::fixed(r#"{"type":"object","properties":{},"additionalProperties":true}"#));
    if format.strict == Some(true) || !job.rules.tools || !tools::can_force(request, job) {
        job.degradations.note(FIELD, "emulated");
    }
    if !job.rules.tools {
        let shown = Text::plain(schema.json.as_str());
        let words = Text::concat(&["Answer with JSON alone, which must fit this schema: ", shown.as_str()]);
        ask_in_words(words, request, job);
        return Ok(());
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
    } else if request.tools.is_empty() && job.rules.named_choice {
        Some(Choice::named(Text::escaped(name.clone())))
    } else {
        Some(Choice::Required)
    };
    request.set_choice(choice);

    let wrapper = wrap_unless_object(&schema);
    job.plan.json_answer = Some(JsonAnswer { tool: Some(name.clone()), is_wrapped: wrapper.is_some() });
    let mut schema = wrapper.map_or(schema, |json| Schema { json, openapi: false });
    schemas::fit_dialect(&mut schema, &mut { schema::INLINING_BUDGET }, job)?;
    request.tools.push(Tool::Function(Function {
        name: Text::escaped(name),
        description: Some(Text::concat(&[ABOUT_STAND_IN, " ", format.description.as_ref().map_or("", Text::as_str)])),
        schema: Some(schema),
        strict: job.rules.strict_by_default.then_some(false),
        ..Function::default()
    }));
    Ok(())
}

fn ask_in_words<'a>(words: Text<'static>, request: &mut Request<'a>, job: &mut Job<'a>) {
    request.instruct(words);
    job.plan.json_answer = Some(JsonAnswer { tool: None, is_wrapped: false });
}

/// A tool's input is an object, so any other answer goes in its member `value`.
fn wrap_unless_object(schema: &Schema<'_>) -> Option<Raw<'static>> {
    let is_union = |root: Json<'_>| ["anyOf", "oneOf", "allOf", "$ref"].into_iter().any(|key| root.has(key));
    if schema.json.inspect(|root| root.get("type").word() == "object" && !is_union(root)) {
        return None;
    }
    let mut inner = Schema { json: schema.json.clone(), openapi: false };
    schema::move_references(&mut inner, "/properties/value");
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
