//! Gives the history the shape that providers insist on: no blanks, alternating roles, and a user
//! turn at each end.

use super::Job;
use crate::conversation::{Block, Content, Request, Role, Turn};
use crate::json::Text;
use crate::{Api, Protocol};

const OPENING: &str = "Please begin.";
const CONTINUATION: &str = "Please continue.";
const ACKNOWLEDGEMENT: &str = "I have the results.";

/// Joins neighbouring turns of one role.
pub(super) fn merge(request: &mut Request<'_>, job: &Job<'_>) {
    if !job.reshapes() {
        return;
    }
    request.turns.retain(|turn| !turn.blocks.is_empty() || !turn.extras.is_empty());
    request.turns.dedup_by(|next, turn| {
        let joins = next.role == turn.role && next.extras.is_empty() && turn.extras.is_empty();
        if joins {
            turn.blocks.append(&mut next.blocks);
        }
        joins
    });
}

pub(super) fn drop_blanks(request: &mut Request<'_>, job: &Job<'_>) {
    if !job.reshapes() {
        request.turns.retain(|turn| !turn.blocks.is_empty() || job.api == Api::Chat);
        return;
    }
    let mut marker_of_blank = None;
    for turn in request.turns.iter_mut().rev() {
        // Google's SDKs keep a streamed reply as one part for each chunk.
        if request.dialect == Some(Protocol::Gemini) && turn.role == Role::Assistant {
            join_texts(&mut turn.blocks);
        }
        for block in turn.blocks.iter_mut().rev() {
            if let Content::Result(result) = &mut block.content {
                block.cache = result
                    .content
                    .iter_mut()
                    .filter_map(|inner| inner.cache.take())
                    .fold(block.cache, |_, ttl| Some(ttl));
                result.content.retain(|inner| !is_blank(inner));
            }
            match is_blank(block) {
                true => marker_of_blank = marker_of_blank.or(block.cache),
                false => block.cache = block.cache.or(marker_of_blank.take()),
            }
        }
        turn.blocks.retain(|block| !is_blank(block));
        // Reasoning that led to nothing is refused, and says nothing.
        if turn.blocks.iter().all(Block::is_reasoning) {
            turn.blocks.clear();
        }
    }
    merge(request, job);
}

fn is_blank(block: &Block<'_>) -> bool {
    block.as_text().is_some_and(Text::is_blank)
}

fn join_texts(blocks: &mut Vec<Block<'_>>) {
    blocks.dedup_by(|next, block| match (&mut block.content, &next.content) {
        (Content::Text(text), Content::Text(more)) => {
            text.push(more);
            true
        }
        _ => false,
    });
}

pub(super) fn fit_order(request: &mut Request<'_>, job: &mut Job<'_>) {
    if !job.reshapes() {
        return;
    }
    merge(request, job);
    let first = request.split_system().0.len();
    let opens_well = request.turns.get(first).is_some_and(|turn| turn.role == Role::User || starts_from_summary(turn));
    if !opens_well && !job.api.is_openai() {
        request.turns.insert(first, Turn::saying(Role::User, OPENING));
        job.notes.note("first_turn", "repaired");
    }
    if job.model.results_alone {
        separate_results(request);
    }

    let can_prefill = job.model.prefill && !(job.api.is_messages() && request.thinking.is_on());
    let Some(last) = request.turns.last_mut().filter(|turn| turn.role == Role::Assistant) else {
        return;
    };
    // A paused turn of hosted tools is sent back as it is, to be resumed.
    if last.blocks.iter().any(|block| matches!(block.content, Content::Native(_))) {
        return;
    }
    match last.blocks.last_mut().map(|block| &mut block.content) {
        Some(Content::Text(text)) if can_prefill => {
            if job.api.is_messages() || job.api == Api::Converse {
                *text = Text::plain(text.decode().trim_end());
            }
        }
        _ => {
            request.turns.push(Turn::saying(Role::User, CONTINUATION));
            job.notes.note("prefill", "converted");
        }
    }
}

/// Claude's own compaction replaces all that came before it.
fn starts_from_summary(turn: &Turn<'_>) -> bool {
    matches!(turn.blocks.first(), Some(Block { content: Content::Native(native), .. }) if native.label == "compaction")
}

fn separate_results(request: &mut Request<'_>) {
    for mut turn in request.take_turns() {
        let results = turn.blocks.iter().take_while(|block| block.is_result()).count();
        if results > 0 && results < turn.blocks.len() {
            let results = Turn::new(Role::User, turn.blocks.drain(..results).collect());
            request.turns.extend([results, Turn::saying(Role::Assistant, ACKNOWLEDGEMENT)]);
        }
        request.turns.push(turn);
    }
}
