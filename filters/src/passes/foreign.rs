//! Deals with all that only the client's protocol can express. It is the one place where the
//! readers' unmodelled fields and blocks are translated, reported or refused.

use std::mem::take;

use super::Job;
use crate::conversation::{Arguments, Block, CallKind, Content, Native, Portable, Request, Tool, Weight};
use crate::json::{Raw, WriteJson};
use crate::models::matches_any;
use crate::protocols::openai::NO_FILE_IDS;
use crate::{Api, Error, Host};

pub(super) fn convert<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    let guarded = request.bedrock.guardrail.is_some();
    for turn in &mut request.turns {
        convert_blocks(&mut turn.blocks, guarded, job)?;
    }
    let is_trigger =
        |block: &Block<'_>| matches!(&block.content, Content::Native(n) if n.label == "compaction_trigger");
    job.plan.compaction = request.wants_compaction && !request.blocks().any(is_trigger);
    if job.native {
        return Ok(());
    }

    for tool in take(&mut request.tools).into_iter().chain(take(&mut request.history_tools)) {
        match tool {
            Tool::Native { equivalent: Some(functions), source, .. } => {
                let mut definitions = source.get("tools").items().chain([source.get("custom").or(source)]);
                if definitions.any(|definition| definition.get("format").get("type").word() == "grammar") {
                    job.notes.note("grammar", "emulated");
                }
                request.tools.extend(functions.into_iter().map(Tool::Function));
            }
            tool => request.tools.push(tool),
        }
    }
    request.choice_source = None;
    request.turns.iter_mut().for_each(|turn| turn.spelling = None);

    let mut refusal = None;
    request.for_each_extras(|extras| {
        for extra in extras.iter() {
            if let Weight::Essential(remedy) = extra.weight {
                refusal =
                    Some(Error::invalid(format!("this cannot be sent to {}: {remedy}", job.target)).located(extra.key));
            }
        }
        job.notes.dropped_extras(extras.take_if(|_| true));
    });
    refusal.map_or(Ok(()), Err)
}

/// Whether the target's host refuses a type of its own protocol.
pub(super) fn host_refuses(label: &str, job: &Job<'_>) -> bool {
    match job.api {
        Api::Invoke => matches_any(&job.model.bedrock_refused, label),
        Api::Responses if job.target.host() == Host::Mantle => matches_any(&job.model.mantle_refused, label),
        _ => false,
    }
}

fn convert_blocks<'a>(blocks: &mut Vec<Block<'a>>, guarded: bool, job: &mut Job<'a>) -> Result<(), Error> {
    for block in blocks.iter_mut() {
        match &mut block.content {
            Content::Result(result) => {
                result.kind = if job.native { result.kind } else { CallKind::Function };
                convert_blocks(&mut result.content, guarded, job)?;
            }
            Content::Call(call) if !job.native && call.kind == CallKind::Custom => {
                call.arguments =
                    Arguments::Object(Raw::written(|out| out.object(|out| call.write_input(out.key("input")))));
                call.kind = CallKind::Function;
            }
            _ => {}
        }
    }
    let must_go =
        |block: &Block<'_>, job: &Job<'_>| matches!(&block.content, Content::Native(n) if !stays(n, guarded, job));
    if !blocks.iter().any(|block| must_go(block, job)) {
        return Ok(());
    }
    for block in take(blocks) {
        match (must_go(&block, job), block.content) {
            (true, Content::Native(native)) => {
                let mut replacement = replace(native, job)?;
                convert_blocks(&mut replacement, guarded, job)?;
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

fn stays(native: &Native<'_>, guarded: bool, job: &Job<'_>) -> bool {
    let in_cloud = job.target.is_cloud_claude();
    let refused = match (&native.portable, native.label) {
        _ if !job.native => true,
        (Portable::Refused(reason), _) if *reason == NO_FILE_IDS => in_cloud,
        (_, "server_tool_use") => host_refuses(native.source.get("name").word(), job),
        (_, "tool_reference") => in_cloud && !super::betas::takes_field("defer_loading", job),
        (_, "tool_addition" | "tool_removal") => !job.model.system_turns,
        // A guardrail reads only the text that we can tag.
        (Portable::Same(_), "search_result" | "document") => guarded,
        // Parts of a message that the host refuses go with it.
        (_, "encrypted_content") => host_refuses("agent_message", job),
        (_, label) => host_refuses(label, job),
    };
    !refused
}

fn replace<'a>(native: Native<'a>, job: &mut Job<'a>) -> Result<Vec<Block<'a>>, Error> {
    let reason = match native.portable {
        Portable::Same(blocks) => {
            if !native.source.get("citations").is_empty() {
                job.notes.dropped("citations");
            }
            return Ok(blocks);
        }
        Portable::Lossy(_) if job.native && job.api == Api::Responses => "this provider does not take it",
        Portable::Lossy(blocks) => {
            job.notes.note(native.label, if blocks.is_empty() { "dropped" } else { "converted" });
            return Ok(blocks);
        }
        Portable::Refused(reason) => reason,
    };
    Err(native.source.error(format!("this {:.64} cannot be sent to {}: {reason}", native.label, job.target)))
}
