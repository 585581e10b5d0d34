//! The record of one search that the proxy ran for a model. It holds neither the query nor the results.

use std::time::{Duration, Instant};

use super::{Attempt, Outcome};

pub struct Search {
    pub started: Instant,
    pub duration: Duration,
    pub outcome: Outcome,
    /// The calls to a model that searches, each charged like any other. A SearXNG has none.
    pub attempts: Vec<Attempt>,
}
