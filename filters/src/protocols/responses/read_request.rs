use super::names::SEND_FULL_INPUT;
use super::read_item::read_item;
use super::read_tool::read_tool;
use crate::conversation::{Block, Effort, Request, Role, Tool, Turn, Weight};
use crate::json::{Json, Kind, Text};
use crate::protocols::openai;
use crate::reasoning::recall::StoredItems;
use crate::{Error, Protocol};

const DEFAULTS: [(&str, &str); 8] = [
    ("store", "false"),
    ("background", "false"),
    ("truncation", r#""disabled""#),
    ("top_logprobs", "0"),
    ("verbosity", r#""medium""#),
    ("format", r#"{"type":"text"}"#),
    ("include", r#"["reasoning.encrypted_content"]"#),
    ("context", r#""auto""#),
];

pub(crate) fn read_request<'a>(body: Json<'a>, stored: &'a StoredItems) -> Result<Request<'a>, Error> {
    let mut request = Request::new(Protocol::Responses);
    let mut spoken = |role, key, text: Text<'a>| {
        request.turns.push(Turn { spelling: Some(key), bare: true, ..Turn::new(role, vec![Block::text(text)]) });
    };
    if let Some(instructions) = body.optional("instructions", Json::text)? {
        spoken(Role::System, "instructions", instructions);
    }
    let has_other_input = ["prompt", "previous_response_id", "conversation"].into_iter().any(|key| body.has(key));
    let input = if has_other_input { body.get("input") } else { body.require("input")? };
    match input.kind() {
        Kind::String => spoken(Role::User, "input", input.as_text()),
        Kind::Array | Kind::Null => input.items().try_for_each(|item| read_item(stored.resolve(item), &mut request))?,
        _ => return Err(input.expected("a string or an array of items")),
    }

    for (key, value) in body.members().filter(|(_, value)| value.present().is_some()) {
        match key {
            "instructions" | "input" => {}
            "tools" if !value.is_empty() => request.tools = value.list(read_tool)?,
            "max_output_tokens" => request.max_tokens = Some(value.count()?),
            "previous_response_id" => request.previous_response = Some(value.text()?),
            "reasoning" => read_reasoning(&mut request, value.object()?),
            "text" => {
                let format = value.object()?.get("format");
                let is_read = openai::read_format(&mut request, format.get("type").word(), format)?;
                request.extras.gather("text", value, if is_read { &["format"] } else { &[] });
            }
            _ if openai::read_setting(&mut request, key, value)? => {}
            _ => request.extras.keep("", key, value),
        }
    }
    request.wants_storage = body.optional("store", Json::boolean)?.unwrap_or(true);
    request.extras.quiet_defaults(&DEFAULTS);
    read_search_settings(&mut request, body);
    request.extras.weigh(&["client_metadata", "stream_options", "summary", "generate_summary"], Weight::Quiet);
    request.extras.weigh(&["conversation", "prompt"], Weight::Essential(SEND_FULL_INPUT));
    Ok(request)
}

/// Both stay among the extras, for a target of this protocol.
fn read_search_settings(request: &mut Request<'_>, body: Json<'_>) {
    for tool in &mut request.tools {
        let Tool::Search(tool) = tool else { continue };
        tool.max_uses = body.get("max_tool_calls").as_count();
        request.extras.weigh(&["max_tool_calls"], Weight::Quiet);
        let is_given =
            |it: Json<'_>| matches!(it.word(), "reasoning.encrypted_content" | "web_search_call.action.sources");
        if body.get("include").items().all(is_given) {
            request.extras.weigh(&["include"], Weight::Quiet);
        }
        break;
    }
}

fn read_reasoning<'a>(request: &mut Request<'a>, reasoning: Json<'a>) {
    let effort = Effort::parse(reasoning.get("effort").word());
    effort.into_iter().for_each(|effort| request.thinking.ask_for(effort));
    request.thinking.shown = (reasoning.has("summary") || reasoning.has("generate_summary")).then_some(true);
    request.extras.gather("reasoning", reasoning, if effort.is_some() { &["effort"] } else { &[] });
}
