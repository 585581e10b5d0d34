//! The model's calls to our search function. The client never gets them: it gets each search as its protocol's own,
//! once the round is over, and the answer goes on in the next round.

use std::mem::take;
use std::sync::Arc;

use super::rounds::Round;
use super::state::Sequencer;
use crate::conversation::{Part, PartKind, Search, SearchFailure, Stop, Usage};
use crate::json::Text;
use crate::rounds::{Findings, Position, Query, Record, Rounds};
use crate::{Protocol, digest};

impl Sequencer {
    pub fn is_paused(&self) -> bool {
        self.round.as_ref().is_some_and(|round| round.is_paused)
    }

    /// False if the arguments are those of some other call.
    pub(super) fn add_to_query(&mut self, key: u64, text: &Text<'_>) -> bool {
        let mut calls = self.round.iter_mut().flat_map(|round| round.calls.iter_mut().rev());
        let Some(call) = calls.find(|call| call.key == key) else { return false };
        call.arguments.push(text);
        self.count(text);
        true
    }

    /// Ends the round. Returns the stop to finish the answer with, or `None` if searches must run first.
    pub(super) fn end_round(&mut self, stop: Stop) -> Option<Stop> {
        let Some(round) = self.round.as_mut().filter(|round| !round.calls.is_empty()) else {
            return Some(stop);
        };
        if round.earlier.rounds.are_spent() && !self.output.answer.has_calls() {
            return Some(Stop::Length);
        }
        // The model was cut off, or has given its answer all the same.
        if !matches!(stop, Stop::Done | Stop::ToolCalls | Stop::Other(_)) || self.held.is_superseded {
            return Some(stop);
        }
        if !take(&mut self.held.text).is_blank() {
            self.degradations.dropped("text_beside_answer");
        }
        let answer = &self.output.answer;
        let said = answer.parts.iter().skip(round.earlier.parts);
        said.for_each(|part| round.earlier.rounds.add(&answer.issuer, part));
        round.is_paused = true;
        None
    }

    /// The client is shown the counts of all rounds together.
    pub(super) fn add_earlier_usage(&mut self) {
        let (Some(round), Some(plan)) = (&self.round, &self.setup.plan.search) else { return };
        let answer = &mut self.output.answer;
        answer.search_count = answer.searches().filter(|search| search.failure.is_none()).count() as u64;
        let Usage { output, reasoning, .. } = round.earlier.usage;
        let outputs = Usage { output, reasoning, ..Usage::default() };
        let earlier = if plan.shows_last_prompt { outputs } else { round.earlier.usage };
        if earlier != Usage::default() {
            *answer.usage.get_or_insert_default() += earlier;
        }
    }

    /// Shows the client that the next search has begun, and says why it cannot run if it cannot. `None` if this round
    /// has no more.
    pub fn open_search(&mut self) -> Option<Result<Query, SearchFailure>> {
        let setup = Arc::clone(&self.setup);
        let (plan, (id, query)) = (setup.plan.search.as_ref()?, self.next_search()?);
        let round = self.round.as_mut()?;
        let text = query.decode().into_owned();
        // In Messages, the id is part of the record.
        let id =
            if setup.protocol.unwrapped() == Protocol::Messages { format!("srvtoolu_{id}") } else { String::new() };
        self.output
            .open(PartKind::Search(Box::new(Search { id: Text::escaped(id), ..Search::of(query) })), Text::default());
        if round.earlier.rounds.searches >= plan.max_uses {
            round.is_over_limit = true;
            return Some(Err(SearchFailure::MaxUsesExceeded));
        }
        Some(Query::check(&text).map(|()| Query { text, ..plan.domains.clone() }))
    }

    pub fn close_search(&mut self, outcome: Result<Findings, SearchFailure>) {
        let (Some((id, query)), Some(round)) = (self.next_search(), &mut self.round) else { return };
        let result = outcome.as_ref().map_or_else(|failure| failure.for_model().to_owned(), Findings::for_model);
        let record = Record { id, query, result: Text::plain(&result), has_failed: outcome.is_err() };
        let is_in_blocks = self.setup.protocol.unwrapped() == Protocol::Messages;
        if let Some(PartKind::Search(search)) = self.output.open_part().map(|part| &mut part.kind) {
            search.pages = outcome.as_ref().map(Findings::pages).unwrap_or_default();
            search.failure = outcome.err();
            if let Some(first) = search.pages.first_mut().filter(|_| is_in_blocks) {
                first.opaque = record.packed_result();
            }
        }
        self.output.close();

        let part = record.to_part();
        round.calls.pop_front();
        round.earlier.rounds.searches += 1;
        round.earlier.rounds.add(&self.output.answer.issuer, &part);
        if !is_in_blocks {
            self.lanes.insert(part.kind, part.body, &mut self.output);
        }
        if round.calls.is_empty() {
            self.end_searches();
        }
    }

    /// The id and the query of the search that runs next.
    fn next_search(&self) -> Option<(String, Text<'static>)> {
        let round = self.round.as_ref().filter(|round| round.is_paused)?;
        let (call, rounds) = (round.calls.front()?, &round.earlier.rounds);
        let calls_after = self.call_ids.len().saturating_sub(call.calls_before);
        let place = Position { round: rounds.count, calls_after, call_id: call.id.clone() };
        let random = digest::token(&[&self.setup.seed[..], b"search", &rounds.searches.to_be_bytes()], 16);
        Some((place.id(&random), Query::text_of(&call.arguments)))
    }

    /// If the model has called the client's tools too, the client must answer before the model can go on.
    fn end_searches(&mut self) {
        if self.output.answer.has_calls() {
            self.round.iter_mut().for_each(|round| round.is_paused = false);
            return self.conclude(Stop::ToolCalls);
        }
        let Some(round) = &mut self.round else { return };
        let earlier = &mut round.earlier;
        earlier.rounds.count += 1;
        earlier.rounds.refusals += usize::from(round.is_over_limit);
        earlier.parts = self.output.answer.parts.len();
        earlier.usage += self.output.answer.usage.unwrap_or_default();
        earlier.degradations.merge(&self.degradations);
    }

    /// Whether the answer began in an earlier round.
    pub fn has_rounds(&self) -> bool {
        self.rounds().is_some()
    }

    pub fn rounds(&self) -> Option<&Rounds> {
        self.round.as_ref().map(|round| &round.earlier.rounds).filter(|rounds| rounds.count > 0)
    }

    /// Goes on with the answer that `previous` has, less whatever a failed attempt has added.
    pub fn take_over(&mut self, previous: &mut Self) {
        let Some(earlier) = previous.round.as_mut().map(|round| take(&mut round.earlier)) else { return };
        let issuer = take(&mut self.output.answer.issuer);
        std::mem::swap(&mut self.output, &mut previous.output);
        self.output.rewind(earlier.parts);
        let answer = &mut self.output.answer;
        if !answer.parts.iter().any(Part::is_reasoning) {
            answer.issuer.clone_from(&issuer);
        }
        let has_other_issuer = answer.issuer != issuer;
        self.has_text = answer.parts.iter().any(|part| part.kind == PartKind::Text);
        self.commentary.is_open = self.has_text;
        self.end_commentary();
        self.degradations = earlier.degradations.clone();
        self.round = Some(Box::new(Round { earlier, has_other_issuer, ..Round::default() }));
    }
}
