//! Returns reasoning to its issuer, in its place, and keeps it from every other.

use std::collections::VecDeque;
use std::mem::take;

use super::{Job, search};
use crate::conversation::{Block, Content, Form, Reasoning, Request, Role, Turn};
use crate::json::Text;
use crate::protocols::gemini::NO_SIGNATURE;
use crate::reasoning::carrier::{self, Carrier, Piece};
use crate::reasoning::recall;
use crate::rules::{CLAUDE_ISSUER, ReasoningField};
use crate::{Protocol, Vendor};

pub(super) const FIELD: &str = "reasoning";

pub(super) fn restore(request: &mut Request<'_>, job: &mut Job<'_>) {
    // OpenAI refuses an item whose id it knows, if the reasoning before it is missing.
    let mut reasoning_was_dropped = false;
    let from_converse = request.protocol == Some(Protocol::Converse);
    for turn in &mut request.turns {
        reasoning_was_dropped =
            turn.role == Role::Assistant && (restore_turn(turn, from_converse, job) || reasoning_was_dropped);
        if turn.role != Role::Assistant && !job.same_protocol {
            turn.blocks.retain(|block| !block.is_reasoning());
        }
        if job.same_protocol && job.rules.stores_items {
            for extras in turn.blocks.iter_mut().map(|block| &mut block.extras).chain([&mut turn.extras]) {
                extras.take_if(|extra| {
                    extra.key == "id" && (reasoning_was_dropped || recall::is_minted(extra.value.as_str()))
                });
            }
        }
    }
}

/// True if any reasoning had to be dropped.
fn restore_turn<'a>(turn: &mut Turn<'a>, from_converse: bool, job: &mut Job<'_>) -> bool {
    let is_carried = |block: &Block<'_>| match &block.content {
        Content::Reasoning(Reasoning { opaque: Some(value), .. }) => carrier::is_carrier(value.as_str()),
        _ => false,
    };
    let mut has_carrier = turn.blocks.iter().any(is_carried);
    if let Some(stored) = recalled(turn, job).filter(|_| !has_carrier) {
        turn.blocks.retain(|block| !block.is_reasoning());
        turn.blocks.insert(0, Content::Reasoning(Reasoning { opaque: Some(stored), ..Reasoning::default() }).into());
        has_carrier = true;
    }
    if !turn.blocks.iter().any(Block::is_reasoning) {
        return false;
    }

    let (mut layout, mut dropped) = (Vec::new(), false);
    for block in take(&mut turn.blocks) {
        let Content::Reasoning(reasoning) = &block.content else {
            turn.blocks.push(block);
            continue;
        };
        match &reasoning.opaque {
            // The carrier has this text too.
            None if has_carrier && (!job.same_protocol || is_chat_text(reasoning)) => {}
            Some(value) if !job.same_protocol && NO_SIGNATURE.contains(&value.as_str()) => {}
            Some(value) if carrier::is_carrier(value.as_str()) => {
                let (pieces, is_whole) = open_carrier(value, job);
                dropped |= !is_whole;
                match pieces.iter().all(|piece| matches!(piece, Piece::Reasoning(_))) {
                    true => turn.blocks.extend(pieces.into_iter().filter_map(into_block)),
                    false => layout.extend(pieces),
                }
            }
            _ if job.context.without_reasoning => dropped = true,
            Some(value) if from_converse => match returns_from_converse(value, job) {
                true if job.same_protocol || reasoning.form != Form::Redacted => turn.blocks.push(block),
                true => turn.blocks.extend(unwrap_redacted(value)),
                false => dropped = true,
            },
            // Google's own Chat path gives its clients the signature as it is.
            Some(_) if reasoning.form == Form::OnCall && job.rules.signed_calls => turn.blocks.push(block),
            _ if job.same_protocol && is_own(reasoning, job) => turn.blocks.push(block),
            _ => dropped = true,
        }
    }
    if !layout.is_empty() {
        turn.blocks = rebuild(take(&mut turn.blocks), layout);
    }
    if dropped {
        job.degradations.dropped(FIELD);
    }
    dropped
}

/// What the target takes of a carrier, and whether that is all that its issuer would.
fn open_carrier(value: &Text<'_>, job: &Job<'_>) -> (Vec<Piece>, bool) {
    let Some(Carrier { issuer, mut layout }) = carrier::unpack(value) else { return (Vec::new(), false) };
    if issuer == job.target.issuer() && !job.context.without_reasoning {
        layout.retain(|piece| !matches!(piece, Piece::Reasoning(reasoning) if !is_wanted(reasoning, job)));
        return (layout, true);
    }
    let count = layout.len();
    layout.retain(|piece| !matches!(piece, Piece::Reasoning(reasoning) if reasoning.form != Form::Round));
    match layout.iter().any(|piece| matches!(piece, Piece::Reasoning(_))) {
        true => {
            let is_whole = layout.len() == count;
            (layout, is_whole)
        }
        false => (Vec::new(), false),
    }
}

fn recalled(turn: &Turn<'_>, job: &Job<'_>) -> Option<Text<'static>> {
    let recall = job.context.recall?;
    let key = turn.calls().find_map(|call| recall::reasoning_key(&call.id))?;
    recall.get(&key).map(|carrier| Text::plain(&carrier))
}

/// An untagged value belongs to the vendor of the client's protocol, unless we know better.
fn is_own(reasoning: &Reasoning<'_>, job: &Job<'_>) -> bool {
    match &reasoning.opaque {
        None => job.rules.replay_reasoning || !job.rules.strict_turns,
        Some(value) if job.rules.stores_items => {
            let origin = job.context.recall.and_then(|recall| recall.get(&recall::origin_key(value)));
            origin.is_none_or(|issuer| &*issuer == job.target.issuer())
        }
        Some(_) => true,
    }
}

/// Converse serves many vendors. If we do not recall an untagged value's issuer, it is most likely Claude or the target.
fn returns_from_converse(value: &Text<'_>, job: &Job<'_>) -> bool {
    match job.context.recall.and_then(|recall| recall.get(&recall::origin_key(value))).as_deref() {
        Some(CLAUDE_ISSUER) => {
            job.target.issuer() == CLAUDE_ISSUER || (job.same_protocol && job.rules.vendor == Vendor::Anthropic)
        }
        Some(issuer) => issuer == job.target.issuer(),
        None => job.same_protocol || job.target.issuer() == CLAUDE_ISSUER,
    }
}

/// Converse gives Claude's redacted thinking as bytes, and so in a second layer of base64.
fn unwrap_redacted<'a>(value: &Text<'_>) -> Option<Block<'a>> {
    let data = value.decode_base64().and_then(|bytes| String::from_utf8(bytes).ok());
    let opaque = data.map_or_else(|| value.clone().into_owned(), |data| Text::plain(&data));
    into_block(Piece::Reasoning(Reasoning { opaque: Some(opaque), form: Form::Redacted, ..Reasoning::default() }))
}

/// Whether the issuer takes this back. Leaving out what it does not is no loss.
fn is_wanted(reasoning: &Reasoning<'_>, job: &Job<'_>) -> bool {
    match reasoning.form {
        Form::Search => job.rules.search_traces && search::is_known(job),
        _ => reasoning.opaque.is_some() || job.rules.replay_reasoning,
    }
}

fn is_chat_text(reasoning: &Reasoning<'_>) -> bool {
    matches!(reasoning.form, Form::ReasoningContent | Form::Reasoning)
}

/// Puts earlier reasoning in the field that the server reads it from.
pub(super) fn place(request: &mut Request<'_>, job: &mut Job<'_>) {
    if job.rules.one_thinking_part {
        request.turns.iter_mut().for_each(|turn| keep_first_thinking_part(turn, job));
    }
    let field = job.rules.reasoning_field;
    let form = match field {
        ReasoningField::AsGiven if !job.rules.calls_need_reasoning => return,
        ReasoningField::Reasoning => Form::Reasoning,
        _ => Form::ReasoningContent,
    };
    for turn in request.turns.iter_mut().filter(|turn| turn.role == Role::Assistant) {
        let mut text = None;
        let mut dropped = false;
        turn.blocks.retain(|block| match &block.content {
            // A client may send one text under both names.
            Content::Reasoning(reasoning) if is_chat_text(reasoning) => {
                text = text.take().and_then(Text::filled).or(Some(reasoning.text.clone()));
                false
            }
            Content::Reasoning(reasoning) if reasoning.form == Form::Details && field != ReasoningField::AsGiven => {
                dropped = true;
                false
            }
            _ => true,
        });
        let is_needed = job.rules.calls_need_reasoning && job.reasons && turn.calls().next().is_some();
        match (text.or(is_needed.then(Text::default)), field) {
            (None, _) => {}
            (Some(text), ReasoningField::None) => dropped |= !text.is_empty(),
            (Some(text), ReasoningField::Tags) => {
                open_with(turn, Text::concat(&["<think>", text.as_str(), "</think>"]))
            }
            (Some(text), _) => {
                turn.blocks.insert(0, Content::Reasoning(Reasoning { text, form, ..Reasoning::default() }).into())
            }
        }
        if dropped {
            job.degradations.dropped(FIELD);
        }
    }
}

fn keep_first_thinking_part(turn: &mut Turn<'_>, job: &mut Job<'_>) {
    let mut parts = 0;
    turn.blocks.retain(|block| {
        let is_thinking = matches!(&block.content, Content::Native(native) if native.label == "thinking");
        parts += usize::from(is_thinking);
        !is_thinking || parts == 1
    });
    if parts > 1 {
        job.degradations.dropped(FIELD);
    }
}

fn open_with(turn: &mut Turn<'_>, tags: Text<'static>) {
    match turn.blocks.first_mut().map(|block| &mut block.content) {
        Some(Content::Text(text)) => *text = Text::concat(&[tags.as_str(), r"\n\n", text.as_str()]),
        _ => turn.blocks.insert(0, Block::text(tags)),
    }
}

fn into_block<'a>(piece: Piece) -> Option<Block<'a>> {
    if let Piece::Reasoning(reasoning) = piece { Some(Content::Reasoning(reasoning).into()) } else { None }
}

/// Puts a turn's text and calls back in the order that the model gave them, around its reasoning.
fn rebuild<'a>(blocks: Vec<Block<'a>>, layout: Vec<Piece>) -> Vec<Block<'a>> {
    let lengths: Vec<_> =
        layout.iter().filter_map(|piece| if let Piece::Text(n) = piece { Some(*n) } else { None }).collect();
    let (mut calls, mut texts, mut others) = (VecDeque::new(), Vec::new(), Vec::new());
    for block in blocks {
        match &block.content {
            Content::Call(_) => calls.push_back(block),
            Content::Text(_) if !lengths.is_empty() => texts.push(block),
            _ => others.push(block),
        }
    }
    let mut texts = divide(texts, &lengths).into_iter();
    let mut rebuilt = Vec::new();
    for piece in layout {
        match piece {
            Piece::Call => rebuilt.extend(calls.pop_front()),
            Piece::Text(_) => rebuilt.extend(texts.next().into_iter().flatten()),
            reasoning => rebuilt.extend(into_block(reasoning)),
        }
    }
    rebuilt.extend(calls.into_iter().chain(others));
    rebuilt
}

/// Cuts text into as many runs as there are lengths. The last takes whatever is left.
fn divide<'a>(texts: Vec<Block<'a>>, lengths: &[usize]) -> Vec<Vec<Block<'a>>> {
    if lengths.len() < 2 {
        return vec![texts];
    }
    let whole: String = texts.iter().filter_map(Block::as_text).map(Text::decode).collect();
    let mut rest = whole.as_str();
    let cut = |(position, &length): (usize, &usize)| {
        let is_last = position + 1 == lengths.len();
        let (run, after) = rest.split_at(if is_last { rest.len() } else { rest.floor_char_boundary(length) });
        rest = after;
        let cache = texts.last().filter(|_| is_last).and_then(|block| block.cache);
        vec![Block { cache, ..Block::text(Text::plain(run)) }]
    };
    lengths.iter().enumerate().map(cut).collect()
}
