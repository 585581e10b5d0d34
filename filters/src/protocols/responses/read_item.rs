//! Reads the items of `input`.

use super::names::{SEND_FULL_INPUT, TOOL_SEARCH};
use super::read_tool::read_tool;
use super::search;
use crate::Error;
use crate::conversation::{
    Arguments, Block, Call, CallKind, Content, Extras, Media, MediaKind, Portable, Reasoning, Request, Role, Source,
    ToolResult, Ttl, Turn, Weight,
};
use crate::json::{Json, Kind, Text};
use crate::protocols::openai;
use crate::reasoning::{carrier, recall};

/// Members that only label an item.
const LABELS: [&str; 6] = ["id", "type", "status", "phase", "parsed", "parsed_arguments"];

const SUMMARY_REQUEST: &str = "Summarise this conversation for a colleague who will take it over and can read nothing else: \
     the goal, the constraints, what was done and learnt, the exact names and paths involved, and what remains. \
     Call no tools.";
const SUMMARY_LEAD: &str = r"The earlier conversation was replaced by this summary:\n\n";
const SUMMARY_LOST: &str = "The earlier conversation was compacted by another provider and cannot be shown.";

/// Makes the reply a summary of the conversation.
pub(crate) fn ask_for_summary(request: &mut Request<'_>) {
    request.wants_compaction = true;
    request.turns.push(Turn::new(Role::User, vec![Block::text(Text::escaped(SUMMARY_REQUEST))]));
}

pub(crate) fn read_item<'a>(item: Json<'a>, request: &mut Request<'a>) -> Result<(), Error> {
    let label = match item.object()?.get("type").word() {
        "" if item.has("id") && !item.has("role") => "item_reference",
        "" => "message",
        label => label,
    };
    let kind = if label.starts_with("custom") { CallKind::Custom } else { CallKind::Function };
    let (role, content, known): (_, _, &[&str]) = match label {
        "message" => return read_message(item).map(|turn| request.turns.push(turn)),
        "function_call" | "custom_tool_call" => {
            let input = Arguments::of(item.get(if kind == CallKind::Custom { "input" } else { "arguments" }));
            let call = Call::new(item.require("call_id")?.text()?, item.require("name")?.text()?, input);
            let call = Call { namespace: openai::read_namespace(item), kind, ..call };
            (Role::Assistant, Content::Call(call), &["type", "call_id", "name", "arguments", "input"])
        }
        "function_call_output" | "custom_tool_call_output" => {
            (Role::User, Content::Result(ToolResult { kind, ..read_output(item)? }), &["type", "call_id", "output"])
        }
        "reasoning" => {
            let opaque = item.get("encrypted_content").as_text().filled();
            let reasoning = Reasoning { opaque, source: Some(item), ..Reasoning::default() };
            request.turns.push(Turn::new(Role::Assistant, vec![Content::Reasoning(reasoning).into()]));
            return Ok(());
        }
        _ => return read_native(item, label, request),
    };
    let mut extras = Extras::of(item, known);
    extras.weigh(&LABELS, Weight::Quiet);
    extras.weigh(&["namespace", "name"], Weight::Quiet);
    request.turns.push(Turn::new(role, vec![Block { content, cache: None, extras }]));
    Ok(())
}

fn read_message(message: Json<'_>) -> Result<Turn<'_>, Error> {
    let (role, content) = (message.require("role")?, message.require("content")?);
    let mut extras = Extras::of(message, &["role", "content"]);
    extras.weigh(&LABELS, Weight::Quiet);
    let turn = Turn::new(openai::read_role(role)?, read_content(content)?);
    Ok(Turn { spelling: Some(role.word()), bare: content.kind() == Kind::String, extras, ..turn })
}

fn read_output(item: Json<'_>) -> Result<ToolResult<'_>, Error> {
    // Codex's automations send an output that answers no call.
    let id = item.optional("call_id", Json::text)?.unwrap_or_default();
    let name = if id.is_empty() { item.get("name").as_text() } else { Text::default() };
    let output = item.get("output");
    Ok(ToolResult {
        id,
        name,
        content: read_content(output)?,
        bare: output.kind() != Kind::Array,
        ..ToolResult::default()
    })
}

fn read_native<'a>(item: Json<'a>, label: &'a str, request: &mut Request<'a>) -> Result<(), Error> {
    let same = |content: Content<'a>| Portable::Same(vec![content.into()]);
    let saying = |text| vec![Block::text(Text::escaped(text))];
    let call_id = item.get("call_id").or(item.get("id")).as_text();
    let on_client = item.get("execution").word() != "server";
    if matches!(label, "additional_tools" | "tool_search_output") {
        request.history_tools.extend(item.require("tools")?.list(read_tool)?);
    }

    let (role, portable) = match label {
        "additional_tools" => (request.turns.last().map_or(Role::System, |turn| turn.role), Portable::Same(Vec::new())),
        "tool_search_call" if on_client => {
            let call = Call::new(call_id, Text::escaped(TOOL_SEARCH), Arguments::of(item.get("arguments")));
            (Role::Assistant, same(Content::Call(call)))
        }
        "tool_search_output" if on_client => {
            let content = vec![Block::text(found_tools(item.get("tools")))];
            (
                Role::User,
                same(Content::Result(ToolResult { id: call_id, content, bare: true, ..ToolResult::default() })),
            )
        }
        "local_shell_call" | "shell_call" | "apply_patch_call" => {
            let input = Arguments::of(item.get("action").or(item.get("operation")));
            (
                Role::Assistant,
                same(Content::Call(Call::new(call_id, Text::escaped(label.trim_end_matches("_call")), input))),
            )
        }
        "local_shell_call_output" | "shell_call_output" | "apply_patch_call_output" => {
            let output = item.get("output");
            let content = vec![Block::text(output.as_text().filled().unwrap_or_else(|| Text::plain(output.raw())))];
            (
                Role::User,
                same(Content::Result(ToolResult { id: call_id, content, bare: true, ..ToolResult::default() })),
            )
        }
        "agent_message" => (Role::User, Portable::Same(read_content(item.require("content")?)?)),
        "image_generation_call" if item.has("result") => {
            let image = Source::Base64(item.get("result").text()?);
            (Role::Assistant, same(Content::Media(Media::new(MediaKind::Image, Text::default(), image, item))))
        }
        "compaction_trigger" => {
            request.wants_compaction = true;
            (Role::User, Portable::Same(saying(SUMMARY_REQUEST)))
        }
        "compaction" => match carrier::unpack_summary(item.get("encrypted_content").word()) {
            Some(summary) => {
                let text = Text::concat(&[SUMMARY_LEAD, summary.as_str()]);
                request.turns.push(Turn::new(Role::User, vec![Block::text(text)]));
                return Ok(());
            }
            None => (Role::User, Portable::Lossy(saying(SUMMARY_LOST))),
        },
        "item_reference" if item.get("id").word().starts_with("rs_") => (Role::Assistant, Portable::Lossy(Vec::new())),
        "item_reference" => (Role::Assistant, Portable::Refused(SEND_FULL_INPUT)),
        "web_search_call" if let Some(search) = search::read_search(item) => {
            let is_ours = recall::is_minted(item.get("id").word());
            (Role::Assistant, Portable::Search { search: Some(Box::new(search)), is_ours })
        }
        "web_search_call"
        | "file_search_call"
        | "code_interpreter_call"
        | "image_generation_call"
        | "mcp_call"
        | "mcp_list_tools"
        | "tool_search_call"
        | "tool_search_output" => (Role::Assistant, Portable::Lossy(Vec::new())),
        _ => {
            let role = if label.ends_with("_call") { Role::Assistant } else { Role::User };
            (role, Portable::Refused("no other protocol has such an item"))
        }
    };
    let mut block = Block::native(item, label, portable);
    block.set_standalone();
    request.turns.push(Turn::new(role, vec![block]));
    Ok(())
}

fn found_tools(tools: Json<'_>) -> Text<'static> {
    let members = tools.items().flat_map(|tool| tool.get("tools").items().chain((!tool.has("tools")).then_some(tool)));
    let names: Vec<_> = members.map(|tool| tool.get("name").word()).collect();
    match names.is_empty() {
        true => Text::escaped("No tools were found."),
        false => Text::concat(&["These tools are now available: ", &names.join(", ")]),
    }
}

fn read_content(content: Json<'_>) -> Result<Vec<Block<'_>>, Error> {
    openai::read_content(content, read_part)
}

fn read_part(part: Json<'_>) -> Result<Block<'_>, Error> {
    let label = part.require("type")?.word();
    let native = |portable| Ok(Block::native(part, label, portable));
    let (mut block, known): (Block<'_>, &[&str]) = match label {
        "input_text" | "output_text" | "text" => (Block::text(part.require("text")?.text()?), &["type", "text"]),
        "input_image" if part.has("image_url") => {
            let url = part.get("image_url");
            let media = Media::at_url(MediaKind::Image, url.text().map(|_| url.word())?, part);
            let detail = part.optional("detail", Json::text)?;
            (Content::Media(Media { detail, ..media }).into(), &["type", "image_url", "detail"])
        }
        "input_image" => return native(Portable::Refused(openai::NO_FILE_IDS)),
        "input_audio" if part.has("audio_url") => {
            let url = part.get("audio_url");
            (
                Content::Media(Media::at_url(MediaKind::Audio, url.text().map(|_| url.word())?, part)).into(),
                &["type", "audio_url"],
            )
        }
        "input_audio" if part.has(label) => {
            return native(Portable::Same(vec![Content::Media(openai::read_audio(part)?).into()]));
        }
        "input_audio" => return native(Portable::Refused(openai::NO_FILE_IDS)),
        "input_file" => (openai::read_file(part, part)?, &["type", "file_data", "file_url", "filename"]),
        // Codex passes a task to another agent in `encrypted_content`, as the model wrote it.
        "refusal" | "encrypted_content" => {
            return native(Portable::Same(vec![Block::text(part.require(label)?.text()?)]));
        }
        _ => return native(Portable::Refused("no other protocol has such a part")),
    };
    block.extras = Extras::of(part, known);
    block.extras.weigh(&["prompt_cache_breakpoint", "parsed"], Weight::Quiet);
    block.cache = part.has("prompt_cache_breakpoint").then_some(Ttl::Default);
    Ok(block)
}
