//! How busy one target is.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The routing queue keeps these counts. A destination only holds on to them, so that a request to a target with no
/// limit needs no lock and no look-up.
#[derive(Default)]
pub struct Load {
    pub under_way: AtomicUsize,
    /// It has a limit, so the queue must hear of each request that begins or ends there.
    pub is_limited: AtomicBool,
    /// How often it has been found to throttle while it served nobody.
    pub outages: AtomicU32,
    first_answer: OnceLock<Instant>,
    /// In whole seconds after the first, since no atomic holds an `Instant`.
    last_answer: AtomicU64,
}

impl Load {
    pub fn note_answer(&self, now: Instant) {
        let first = *self.first_answer.get_or_init(|| now);
        self.last_answer.store(now.saturating_duration_since(first).as_secs(), Relaxed);
    }

    /// It may say so for up to a second longer.
    pub fn has_answered_within(&self, span: Duration, now: Instant) -> bool {
        let last = Duration::from_secs(self.last_answer.load(Relaxed) + 1);
        self.first_answer.get().is_some_and(|first| now < *first + last + span)
    }
}
