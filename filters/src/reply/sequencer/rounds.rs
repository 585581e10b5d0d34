//! What is known of one round, and of those before it, where the model has our search function.

use std::collections::VecDeque;

use crate::conversation::{Degradations, Usage};
use crate::json::{Json, Text};
use crate::reply::SearchPlan;
use crate::rounds::Rounds;

#[derive(Debug, Default)]
pub(super) struct Round {
    /// This round's, from the one that runs next.
    pub calls: VecDeque<SearchCall>,
    /// The round is over, and the answer is not.
    pub is_paused: bool,
    /// This round has had more calls than it may.
    pub is_over_limit: bool,
    /// A fail-over has changed the vendor. An answer names one issuer, so this round's signatures are left out.
    pub has_other_issuer: bool,
    pub earlier: Earlier,
}

/// What the rounds that are over have left.
#[derive(Clone, Debug, Default)]
pub(super) struct Earlier {
    pub rounds: Rounds,
    /// How many of the answer's parts are theirs.
    pub parts: usize,
    pub usage: Usage,
    pub degradations: Degradations,
}

#[derive(Debug)]
pub(super) struct SearchCall {
    pub key: u64,
    pub id: String,
    pub arguments: Text<'static>,
    /// How many calls to the client's own tools came first.
    pub calls_before: usize,
}

impl Round {
    pub(super) fn new(plan: &SearchPlan) -> Self {
        let mut round = Self::default();
        if let Some(query) = &plan.first_query {
            let arguments = Text::plain(&format!(r#"{{"query":"{}"}}"#, query.as_str()));
            round.calls.push_back(SearchCall { key: 0, id: String::new(), arguments, calls_before: 0 });
            round.is_paused = true;
        }
        round
    }

    pub(super) fn call(&mut self, key: u64, id: Json<'_>, calls_before: usize) {
        let id = id.as_text().decode().into_owned();
        self.calls.push_back(SearchCall { key, id, arguments: Text::default(), calls_before });
    }

    /// A key that a later call has taken over.
    pub(super) fn release(&mut self, key: u64) {
        self.calls.iter_mut().filter(|call| call.key == key).for_each(|call| call.key = u64::MAX);
    }
}
