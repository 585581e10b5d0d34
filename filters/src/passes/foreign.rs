//! Deals with all that only the client's protocol can express. It is the one place where the
//! readers' unmodelled fields and blocks are translated, reported or refused.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::mem::take;

use super::{Job, search};
use crate::conversation::{Arguments, Block, CallKind, Content, Extra, Native, Portable, Request, Tool};
use crate::json::{Raw, Text, WriteJson};
use crate::protocols::openai::NO_FILE_IDS;
use crate::protocols::responses::SEND_FULL_INPUT;
use crate::rules::BedrockOptions;
use crate::{Error, Protocol};

/// Opens the note that takes the place of something in the history.
pub(super) const UNREADABLE: &str = "[An attachment that this model cannot read: ";

pub(super) fn convert<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    let is_guarded = request.bedrock.guardrail.is_some();
    let tool_names = OnceCell::new();
    let (tools, history_tools) = (&request.tools, &request.history_tools);
    let has_tool = |name: &str| tool_names.get_or_init(|| names_of(tools.iter().chain(history_tools))).contains(name);
    // The provider lists the tools of an MCP server itself.
    let has_servers = request.extras.get("mcp_servers").is_some();
    let has_tool = |name: &str| has_servers || has_tool(name);
    for (at, turn) in request.turns.iter_mut().enumerate() {
        let position = Position { is_guarded, has_tool: &has_tool, is_newest: job.newest_turns.contains(&at) };
        convert_blocks(&mut turn.blocks, position, job)?;
    }
    let is_trigger =
        |block: &Block<'_>| matches!(&block.content, Content::Native(n) if n.label == "compaction_trigger");
    job.plan.compaction = request.wants_compaction && !request.blocks().any(is_trigger);
    if !keeps_tools(job) {
        convert_tools(request, job);
    }
    if job.same_protocol {
        return Ok(());
    }
    if let Some(choice) = request.legacy_choice.take() {
        request.choice.get_or_insert(choice);
        request.parallel_calls = job.takes("parallel_tool_calls").then_some(false);
        job.plan.legacy_calls = true;
    }
    request.turns.iter_mut().for_each(|turn| turn.spelling = None);

    let shared = take_shared_fields(request, job);
    let mut unsent = Vec::new();
    request.for_each_extras(|extras| unsent.extend(extras.take_all()));
    shared.into_iter().for_each(|(scope, extra)| request.extras.set(scope, extra.key, extra.value));
    job.drop_extras(unsent)
}

fn names_of<'t>(tools: impl Iterator<Item = &'t Tool<'t>>) -> HashSet<&'t str> {
    let name = |tool: &'t Tool<'_>| match tool {
        Tool::Function(function) => function.name.as_str(),
        Tool::Search(tool) => tool.source.get("name").word(),
        Tool::Native { source, .. } => source.get("name").word(),
    };
    tools.map(name).collect()
}

/// Whether tools that are no plain functions go as they came.
pub(super) fn keeps_tools(job: &Job<'_>) -> bool {
    job.same_protocol && job.rules.native_tools
}

fn convert_tools(request: &mut Request<'_>, job: &mut Job<'_>) {
    for tool in take(&mut request.tools).into_iter().chain(take(&mut request.history_tools)) {
        match tool {
            Tool::Native { equivalent: Some(functions), source, .. } => {
                let mut definitions = source.get("tools").items().chain([source.get("custom").or(source)]);
                if definitions.any(|definition| definition.get("format").get("type").word() == "grammar") {
                    job.degradations.note("grammar", "emulated");
                }
                request.tools.extend(functions.into_iter().map(Tool::Function));
            }
            tool => request.tools.push(tool),
        }
    }
    request.choice_source = None;
}

/// A Chat client's fields that Responses has too, each with its scope there.
fn take_shared_fields<'a>(request: &mut Request<'a>, job: &Job<'_>) -> Vec<(&'static str, Extra<'a>)> {
    if request.protocol != Some(Protocol::Chat) {
        return Vec::new();
    }
    let shared = request.extras.take_if(|extra| extra.scope.is_empty() && job.rules.shared_fields.matches(extra.key));
    shared.into_iter().map(|extra| (if extra.key == "verbosity" { "text" } else { "" }, extra)).collect()
}

#[derive(Clone, Copy)]
struct Position<'p> {
    has_tool: &'p dyn Fn(&str) -> bool,
    is_guarded: bool,
    /// The user has just sent it.
    is_newest: bool,
}

fn convert_blocks<'a>(blocks: &mut Vec<Block<'a>>, position: Position<'_>, job: &mut Job<'a>) -> Result<(), Error> {
    for block in blocks.iter_mut() {
        match &mut block.content {
            Content::Result(result) => {
                result.kind = if keeps_tools(job) { result.kind } else { CallKind::Function };
                convert_blocks(&mut result.content, Position { is_newest: false, ..position }, job)?;
            }
            Content::Call(call) if !keeps_tools(job) => {
                block.extras.take("namespace");
                if call.kind == CallKind::Custom {
                    let input = Raw::written(|out| out.object(|out| call.write_input(out.key("input"))));
                    call.arguments = Arguments::Object(input);
                    call.kind = CallKind::Function;
                    // The prefix of an item's id tells its type.
                    block.extras.take("id");
                }
            }
            _ => {}
        }
    }
    let must_go =
        |block: &Block<'_>, job: &Job<'_>| matches!(&block.content, Content::Native(n) if !stays(n, position, job));
    if !blocks.iter().any(|block| must_go(block, job)) {
        return Ok(());
    }
    for block in take(blocks) {
        match (must_go(&block, job), block.content) {
            (true, Content::Native(native)) => {
                let mut replacement = replace(native, position, job)?;
                convert_blocks(&mut replacement, position, job)?;
                blocks.extend(replacement);
                if let Some(last) = blocks.last_mut() {
                    last.cache = block.cache.or(last.cache);
                }
            }
            (_, content) => blocks.push(Block { content, ..block }),
        }
    }
    Ok(())
}

fn stays(native: &Native<'_>, position: Position<'_>, job: &Job<'_>) -> bool {
    let refuses = |label| job.rules.refused_types.matches(label);
    let is_refused = match (&native.portable, native.label) {
        _ if !job.same_protocol => true,
        (Portable::Refused(reason), _) if *reason == NO_FILE_IDS => !job.rules.file_ids,
        (Portable::Search { is_ours, .. }, _) => *is_ours || !search::is_known(job),
        (_, "citationsContent") => {
            let mut citations = native.source.get(native.label).get("citations").items();
            job.rules.search != Some(true) && citations.any(|citation| citation.get("location").has("web"))
        }
        (_, "server_tool_use") => refuses(native.source.get("name").word()),
        // A tool that was found may have gone since.
        (_, "tool_reference") => {
            !job.takes_beta_field("defer_loading") || !(position.has_tool)(native.source.get("tool_name").word())
        }
        (_, "tool_addition" | "tool_removal") => !job.trusts(job.rules.system_turns),
        (_, "additional_tools" | "tool_search_call" | "tool_search_output") => !keeps_tools(job),
        // A guardrail on InvokeModel reads only the text that we can tag.
        (Portable::Same(_) | Portable::Citable(..), "search_result" | "document") => {
            position.is_guarded && job.rules.bedrock_options != BedrockOptions::Body
        }
        // Beside such a block, a guardrail reads no other.
        (_, "guardContent") => job.target.guardrail().is_some(),
        // Parts of a message that the host refuses go with it.
        (_, "encrypted_content") => refuses("agent_message"),
        _ => false,
    };
    !is_refused && !refuses(native.label)
}

fn replace<'a>(native: Native<'a>, position: Position<'_>, job: &mut Job<'a>) -> Result<Vec<Block<'a>>, Error> {
    let reason = match native.portable {
        // A guardrail reads only plain text.
        Portable::Citable(citable, _) if job.rules.citations && !position.is_guarded => {
            return Ok(vec![Content::Citable(citable).into()]);
        }
        Portable::Citable(_, blocks) => {
            job.degradations.dropped("citations");
            return Ok(blocks);
        }
        Portable::Same(blocks) => {
            let is_cited = |block: &Block<'_>| matches!(&block.content, Content::Media(media) if media.is_cited);
            let holder = native.source.get(native.label).or(native.source);
            if holder.get("citations").get("enabled").is_true() && !blocks.iter().any(is_cited) {
                job.degradations.dropped("citations");
            }
            return Ok(blocks);
        }
        Portable::Search { search: Some(search), .. } => return Ok(vec![Content::Search(search).into()]),
        Portable::Search { is_ours, .. } => {
            if !is_ours {
                job.degradations.note(search::FIELD, "converted");
            }
            return Ok(Vec::new());
        }
        // A summary that only its issuer can read stands for the whole history.
        Portable::Lossy(_) if job.same_protocol && native.label == "compaction" => "this provider does not take it",
        Portable::Lossy(blocks) => {
            job.degradations.note(native.label, if blocks.is_empty() { "dropped" } else { "converted" });
            return Ok(blocks);
        }
        Portable::Refused(reason) if position.is_newest || reason == SEND_FULL_INPUT => reason,
        // Nothing in the history may end a conversation for good.
        Portable::Refused(_) => {
            job.degradations.dropped(native.label);
            return Ok(vec![Block::text(Text::concat(&[UNREADABLE, native.label, "]"]))]);
        }
    };
    Err(native.source.error(format!("this {:.64} cannot be sent to {}: {reason}", native.label, job.target)))
}
