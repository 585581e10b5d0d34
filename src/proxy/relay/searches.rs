//! The relay between two rounds, while the model's searches run.

use std::sync::Arc;

use tolmach_filters::{Findings, Query, Rounds, SearchFailure};

use super::state::Relay;
use crate::gateway::{Gateway, Snapshot};

impl Relay {
    pub fn may_search(&self) -> bool {
        self.translator.may_search()
    }

    /// The round has gone well, and the client is still there for the rest of the answer.
    pub fn awaits_searches(&self) -> bool {
        self.translator.awaits_searches() && self.fault().is_none()
    }

    pub fn begin_search(&mut self) -> Option<Query> {
        self.translator.begin_search(&mut self.unsent)
    }

    pub fn end_search(&mut self, outcome: Result<Findings, SearchFailure>) {
        self.translator.end_search(outcome, &mut self.unsent);
    }

    /// `None` if the searches have ended the reply.
    pub fn rounds(&self) -> Option<Rounds> {
        self.translator.rounds().filter(|_| self.translator.awaits_searches()).cloned()
    }

    pub fn gateway(&self) -> (Arc<Gateway>, Arc<Snapshot>) {
        (self.gateway.clone(), self.snapshot.clone())
    }
}
