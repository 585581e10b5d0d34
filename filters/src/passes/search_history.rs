//! Turns the searches that we ran back into the calls and results that the model saw.

use std::mem::take;

use super::Job;
use crate::conversation::{Arguments, Block, Call, Content, Form, Portable, Request, Role, ToolResult, Turn};
use crate::json::{Raw, Text, WriteJson};
use crate::rounds::{Position, Record};

/// Each record ends a step of the assistant's, but for those of one round, which end it together.
pub(super) fn restore(request: &mut Request<'_>, job: &Job<'_>) {
    if !request.blocks().any(|block| is_record(block) || matches!(block.content, Content::Search(_))) {
        return;
    }
    drop_shown_searches(&mut request.turns);
    let name = super::search_function::name(request, job);
    let (mut results, mut round) = (Vec::new(), 0);
    for mut turn in request.take_turns() {
        if turn.role != Role::Assistant {
            turn.blocks.retain(|block| !is_record(block));
            end_step(&mut request.turns, &mut results);
            request.turns.push(turn);
            continue;
        }
        let blocks = take(&mut turn.blocks);
        request.turns.push(turn);
        for block in blocks {
            let Some((record, position)) = record_of(&block) else {
                let is_idle = !results.is_empty() && block.as_text().is_some_and(Text::is_blank);
                if !is_idle && !is_record(&block) {
                    end_step(&mut request.turns, &mut results);
                    add(&mut request.turns, block, 0);
                }
                continue;
            };
            if std::mem::replace(&mut round, position.round) != position.round {
                end_step(&mut request.turns, &mut results);
            }
            let (call, result) = call_and_result(record, &position, &name);
            add(&mut request.turns, Content::Call(call).into(), position.calls_after);
            results.push(Block { cache: block.cache, ..Content::Result(result).into() });
        }
    }
    end_step(&mut request.turns, &mut results);
}

fn is_record(block: &Block<'_>) -> bool {
    matches!(&block.content, Content::Reasoning(reasoning) if reasoning.form == Form::Round)
}

/// What the client was shown of a search comes just ahead of its record, and says less.
fn drop_shown_searches(turns: &mut Vec<Turn<'_>>) {
    let mut precedes_record = false;
    for turn in turns.iter_mut().rev() {
        turn.blocks.reverse();
        turn.blocks.retain(|block| {
            let is_search = match &block.content {
                Content::Native(native) => matches!(native.portable, Portable::Search { .. }),
                content => matches!(content, Content::Search(_)),
            };
            let is_shown = precedes_record && is_search;
            precedes_record = is_record(block);
            !is_shown
        });
        turn.blocks.reverse();
    }
    turns.retain(|turn| turn.role != Role::Assistant || !turn.blocks.is_empty() || !turn.extras.is_empty());
}

fn record_of(block: &Block<'_>) -> Option<(Record, Position)> {
    let record = match &block.content {
        Content::Reasoning(reasoning) if is_record(block) => Record::of_reasoning(reasoning)?,
        Content::Search(search) => Record::of_search(search)?,
        _ => return None,
    };
    let position = Position::of(&record.id)?;
    Some((record, position))
}

fn call_and_result<'a>(record: Record, position: &Position, name: &Text<'a>) -> (Call<'a>, ToolResult<'a>) {
    let (id, name) = (Text::plain(&position.call_id), name.clone());
    let arguments = Raw::written(|out| out.object(|out| out.key("query").text(&record.query)));
    let call = Call::new(id.clone(), name.clone(), Arguments::Object(arguments));
    let (content, is_error) = (vec![Block::text(record.result)], record.has_failed.then_some(true));
    (call, ToolResult { id, name, content, is_error, bare: true, ..ToolResult::default() })
}

/// Adds a block to the assistant's current step, ahead of its last `calls_after` calls.
fn add<'a>(turns: &mut Vec<Turn<'a>>, block: Block<'a>, calls_after: usize) {
    let step = turns.iter().enumerate().rev().take_while(|(_, turn)| turn.role == Role::Assistant);
    let blocks = step.flat_map(|(at, turn)| turn.blocks.iter().enumerate().rev().map(move |it| (at, it.0, it.1)));
    let calls = blocks.filter(|(.., block)| matches!(block.content, Content::Call(_)));
    match (calls.take(calls_after).last().map(|(turn, index, _)| (turn, index)), turns.last_mut()) {
        (Some((turn, index)), _) => turns[turn].blocks.insert(index, block),
        (None, Some(turn)) if turn.role == Role::Assistant => turn.blocks.push(block),
        (None, _) => turns.push(Turn::new(Role::Assistant, vec![block])),
    }
}

fn end_step<'a>(turns: &mut Vec<Turn<'a>>, results: &mut Vec<Block<'a>>) {
    if results.is_empty() {
        return;
    }
    // A turn that has been begun and has nothing yet belongs to the next step.
    let begun = turns.pop_if(|turn| turn.blocks.is_empty());
    turns.push(Turn::new(Role::User, take(results)));
    turns.extend(begun.filter(|turn| !turn.extras.is_empty()));
}
