//! Gives each call one result, in the turn right after it, and each result a call.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem::take;

use super::Job;
use super::call_ids::CallIds;
use crate::conversation::{Block, Call, CallKind, Content, Request, Role, ToolResult, Turn};
use crate::json::Text;
use crate::{Error, Protocol};

const NO_RESULT: &str = "No result was recorded for this call.";

pub(super) fn repair<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    request.turns.iter().try_for_each(check_roles)?;
    job.plan.note_call_ids(request.turns.iter().flat_map(Turn::calls).map(|call| call.id.as_str()));
    // The other half of a pair may be stored at the provider, or still to come.
    if request.is_stateful() || (job.same_protocol && request.has_async_calls()) {
        return Ok(());
    }

    // A map that grows hashes its ids again, and those lie scattered over the whole body.
    let calls = job.plan.history_call_count();
    let mut ids = CallIds::for_calls(calls);
    // Chat's older form of a call has no id.
    let lacks_ids = !job.same_protocol && request.turns.iter().flat_map(Turn::calls).any(|call| call.id.is_empty());
    let mut pairs = Pairs {
        slots: Vec::with_capacity(calls),
        waiting: HashMap::with_capacity(calls),
        by_name: request.protocol == Some(Protocol::Gemini) || lacks_ids,
        ..Pairs::default()
    };
    for mut turn in request.take_turns() {
        if turn.role == Role::Assistant {
            pairs.last_answer = request.turns.len();
            for block in &mut turn.blocks {
                if let Content::Call(call) = &mut block.content {
                    let fitted = ids.fit(call, job);
                    pairs.add_call(call, fitted);
                }
            }
        } else {
            pairs.end_step(&mut request.turns);
            if turn.has_results() {
                pairs.note_answered(&turn);
                turn.blocks = take(&mut turn.blocks).into_iter().flat_map(|block| pairs.claim(block, job)).collect();
                // The turn's other members go with its results, or they could be left in an empty turn.
                if let Some(results) =
                    request.turns.last_mut().filter(|last| last.blocks.is_empty() && last.extras.is_empty())
                {
                    results.extras = take(&mut turn.extras);
                }
                if turn.blocks.is_empty() {
                    job.degradations.dropped_extras(turn.extras.take_all());
                    continue;
                }
            }
        }
        request.turns.push(turn);
    }
    pairs.end_step(&mut request.turns);
    pairs.place_results(&mut request.turns, job);
    Ok(())
}

fn check_roles(turn: &Turn<'_>) -> Result<(), Error> {
    let is_misplaced = |block: &Block<'_>| match &block.content {
        Content::Call(_) => turn.role != Role::Assistant,
        Content::Result(result) => turn.role == Role::Assistant || !result.content.iter().all(Block::is_message_part),
        _ => false,
    };
    match turn.blocks.iter().any(is_misplaced) {
        true => Err(Error::invalid("tool calls belong in assistant messages, and their results in user messages")),
        false => Ok(()),
    }
}

#[derive(Default)]
struct Pairs<'a> {
    slots: Vec<Slot<'a>>,
    /// The slots from here on belong to the assistant's current step.
    step_start: usize,
    /// Calls without a result yet, by the client's id or, failing that, by name.
    waiting: HashMap<Key<'a>, VecDeque<usize>>,
    by_name: bool,
    /// The ids that this turn's results name. Such a call is not for another result to take by name.
    answered: HashSet<Text<'a>>,
    results_seen: usize,
    /// Where the assistant's latest turn stands.
    last_answer: usize,
}

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Id(Text<'a>),
    Name(Text<'a>),
}

struct Slot<'a> {
    client_id: Text<'a>,
    id: Text<'a>,
    name: Text<'a>,
    kind: CallKind,
    /// The turn that its result goes in.
    turn: usize,
    /// The result, and its place among the client's.
    result: Option<(usize, Block<'a>)>,
}

impl<'a> Pairs<'a> {
    fn add_call(&mut self, call: &mut Call<'a>, fitted_id: Text<'a>) {
        let client_id = std::mem::replace(&mut call.id, fitted_id);
        for key in
            [Some(Key::Id(client_id.clone())), self.by_name.then(|| Key::Name(call.name.clone()))].into_iter().flatten()
        {
            let queue = self.waiting.entry(key).or_default();
            // A repeated id means the latest call.
            if queue.front().is_some_and(|&slot| slot < self.step_start) {
                queue.clear();
            }
            queue.push_back(self.slots.len());
        }
        self.slots.push(Slot {
            client_id,
            id: call.id.clone(),
            name: call.name.clone(),
            kind: call.kind,
            turn: 0,
            result: None,
        });
    }

    /// Makes room for the results of the step that has just ended.
    fn end_step(&mut self, turns: &mut Vec<Turn<'a>>) {
        if self.step_start < self.slots.len() {
            self.slots[self.step_start..].iter_mut().for_each(|slot| slot.turn = turns.len());
            turns.push(Turn::new(Role::User, Vec::with_capacity(self.slots.len() - self.step_start)));
            self.step_start = self.slots.len();
        }
    }

    fn note_answered(&mut self, turn: &Turn<'a>) {
        let ids = turn.blocks.iter().filter_map(|block| match &block.content {
            Content::Result(result) if self.by_name => result.id.clone().filled(),
            _ => None,
        });
        self.answered = ids.collect();
    }

    /// Takes a result that has a call. Gives back any other block, and a stray result as text.
    fn claim(&mut self, mut block: Block<'a>, job: &mut Job<'_>) -> Vec<Block<'a>> {
        let Content::Result(result) = &mut block.content else { return vec![block] };
        let by_id =
            (!self.by_name || !result.id.is_empty() || result.name.is_empty()).then(|| Key::Id(result.id.clone()));
        let found = by_id.into_iter().chain(self.by_name.then(|| Key::Name(result.name.clone()))).find_map(|key| {
            let queue = self.waiting.get_mut(&key)?;
            std::iter::from_fn(|| queue.pop_front()).find(|&slot| {
                let Slot { client_id, result, .. } = &self.slots[slot];
                result.is_none() && (matches!(key, Key::Id(_)) || !self.answered.contains(client_id))
            })
        });
        let Some(slot) = found.map(|slot| &mut self.slots[slot]) else {
            job.degradations.note("tool_result", "repaired");
            return super::results::as_text(take(result), block.cache);
        };
        if !(job.same_protocol && job.rules.pairs_by_order) {
            result.id = slot.id.clone();
            result.name = slot.name.clone();
        }
        if slot.turn < self.last_answer {
            job.degradations.note("tool_result", "moved");
        }
        self.results_seen += 1;
        slot.result = Some((self.results_seen, block));
        Vec::new()
    }

    fn place_results(mut self, turns: &mut [Turn<'a>], job: &mut Job<'_>) {
        if !job.rules.pairs_by_order {
            self.slots.sort_by_key(|slot| slot.result.as_ref().map_or(usize::MAX, |(order, _)| *order));
        }
        for Slot { id, name, kind, turn, result, .. } in self.slots {
            turns[turn].blocks.push(result.map(|(_, block)| block).unwrap_or_else(|| {
                job.degradations.note("tool_call", "repaired");
                let content = vec![Block::text(Text::escaped(NO_RESULT))];
                Content::Result(ToolResult { id, name, kind, content, bare: true, ..ToolResult::default() }).into()
            }));
        }
    }
}
