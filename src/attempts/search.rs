//! The record of one search that the proxy ran for a model. It holds neither the query nor the results.

use std::time::{Duration, Instant};

use super::{Attempt, Outcome};

pub struct Search {
    pub started: Instant,
    pub duration: Duration,
    pub outcome: Outcome,
    /// The warning in the log, if the search target could not be used.
    pub warning: Option<String>,
    /// The calls to a model that searches, each charged like any other. A SearXNG has none.
    pub attempts: Vec<Attempt>,
}
