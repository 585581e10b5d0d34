//! Fits tool results, and media outside user turns, to what the target can hold.

use std::mem::take;

use super::Job;
use crate::Api;
use crate::conversation::{Block, Content, MediaKind, Request, Role, ToolResult, Ttl, Turn};
use crate::json::Text;

const NO_OUTPUT: &str = "(no output)";
const MEDIA_FOLLOWS: &str = "(the attachment follows)";
const SEE_DOCUMENT: &str = "The document is attached.";

pub(super) fn fit(request: &mut Request<'_>, job: &mut Job<'_>) {
    if !job.reshapes() {
        return;
    }
    // Converse refuses tool blocks when no tools are offered.
    if request.tools.is_empty() && (job.api == Api::Converse || !job.model.tools) {
        let with_tool_blocks =
            request.turns.iter_mut().filter(|turn| turn.has_results() || turn.calls().next().is_some());
        with_tool_blocks.for_each(|turn| render_as_text(turn, job));
    }
    let mut displaced = Vec::new();
    for mut turn in request.take_turns() {
        let has_calls = turn.calls().next().is_some();
        for block in &mut turn.blocks {
            if let Content::Result(result) = &mut block.content {
                fit_result(result, &mut displaced, job);
            }
        }
        let takes_media =
            turn.role == Role::User || (turn.role == Role::Assistant && job.api == Api::Gemini) || job.native;
        if !takes_media {
            displaced.extend(turn.blocks.extract_if(.., |block| is_media(block)));
        }
        if job.api == Api::Converse {
            accompany_documents(&mut turn.blocks);
        }
        request.turns.push(turn);
        // Nothing may come between calls and their results.
        if !displaced.is_empty() && !has_calls {
            if job.api == Api::Converse {
                accompany_documents(&mut displaced);
            }
            request.turns.push(Turn::new(Role::User, take(&mut displaced)));
        }
    }
}

fn is_media(block: &Block<'_>) -> bool {
    matches!(block.content, Content::Media(_))
}

fn fit_result<'a>(result: &mut ToolResult<'a>, displaced: &mut Vec<Block<'a>>, job: &Job<'_>) {
    let is_rich = job.api.is_messages() || (job.api == Api::Converse && job.model.rich_results);
    let holds_media = is_rich || job.api == Api::Responses;
    let before = displaced.len();
    displaced.extend(result.content.extract_if(.., |block| !holds_media && is_media(block)));

    if result.content.is_empty() && (!job.native || result.is_error == Some(true)) {
        result.content.push(Block::text(Text::escaped(if displaced.len() > before {
            MEDIA_FOLLOWS
        } else {
            NO_OUTPUT
        })));
    }
    if !is_rich && job.api != Api::Gemini && result.is_error.take() == Some(true) {
        result.content.insert(0, Block::text(Text::escaped("The tool failed.")));
    }
    result.bare |= !job.native;
}

/// Converse refuses a document with no text beside it.
fn accompany_documents(blocks: &mut Vec<Block<'_>>) {
    let is_document =
        |block: &Block<'_>| matches!(&block.content, Content::Media(media) if media.kind == MediaKind::Document);
    if blocks.iter().any(is_document) && !blocks.iter().any(|block| block.as_text().is_some()) {
        blocks.push(Block::text(Text::escaped(SEE_DOCUMENT)));
    }
}

fn render_as_text(turn: &mut Turn<'_>, job: &mut Job<'_>) {
    for block in take(&mut turn.blocks) {
        match block.content {
            Content::Call(call) => {
                job.notes.note("tool_history", "converted");
                let arguments = Text::plain(&call.arguments.to_object());
                let pieces = ["[Called the tool ", call.name.as_str(), " with ", arguments.as_str(), "]"];
                turn.blocks.push(Block { cache: block.cache, ..Block::text(Text::concat(&pieces)) });
            }
            Content::Result(result) => turn.blocks.extend(as_text(result, block.cache)),
            content => turn.blocks.push(Block { content, ..block }),
        }
    }
}

/// A result as ordinary content of a user turn.
pub(super) fn as_text(result: ToolResult<'_>, cache: Option<Ttl>) -> Vec<Block<'_>> {
    let outcome =
        if result.is_error == Some(true) { "[Error from the tool call " } else { "[Result of the tool call " };
    let which = if result.name.is_empty() { &result.id } else { &result.name };
    let mut blocks = vec![Block::text(Text::concat(&[outcome, which.as_str(), "]"]))];
    blocks.extend(result.content);
    if let Some(last) = blocks.last_mut() {
        last.cache = cache;
    }
    blocks
}
