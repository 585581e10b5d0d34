//! What the status page remembers of finished requests. It exists only beside an admin port.
//!
//! A request takes one lock, adds to some counters and leaves a short entry. Nothing is formatted until the page asks.

mod callers;
mod hour;
mod recent;
mod targets;

use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use tolmach_filters::Degradation;

pub use self::callers::{Callers, Usage};
pub use self::hour::{Amounts, Hour, MINUTES, RECENT_MINUTES};
pub use self::recent::{Entry, Step, bounded};
pub use self::targets::{Failure, Health, Silence, Tally, TargetView};
use self::{recent::Recent, targets::Targets};
use super::{Record, Sink};
use crate::attempts::Outcome;
use crate::providers::Destination;

/// Clients can name any field.
const MAX_DEGRADATIONS: usize = 100;

pub struct Board {
    pub started: Instant,
    state: Mutex<State>,
    silences: Mutex<Vec<Weak<Silence>>>,
}

#[derive(Default)]
struct State {
    overview: Overview,
    targets: Targets,
    callers: Callers,
    recent: Recent,
}

#[derive(Clone, Default)]
pub struct Overview {
    pub all: Hour<Amounts>,
    /// By the name of their kind.
    pub errors: Vec<(&'static str, Hour<u64>)>,
    pub degradations: Vec<(Degradation, Hour<u64>)>,
    /// Some model has answered since start-up.
    pub has_answered: bool,
}

impl Board {
    pub fn starting_at(started: Instant) -> Self {
        Self { started, state: Mutex::default(), silences: Mutex::default() }
    }

    pub fn minute(&self, at: Instant) -> u32 {
        (at.saturating_duration_since(self.started).as_secs() / 60) as u32
    }

    /// Shows that an open request has heard nothing from its target, for as long as the result is kept.
    pub fn note_silence(&self, target: &Destination, since: Instant) -> Arc<Silence> {
        let (silence, mut silences) = (Arc::new(Silence::new(target, since)), self.silences.lock());
        if silences.len() == silences.capacity() {
            silences.retain(|silence| silence.strong_count() > 0);
        }
        silences.push(Arc::downgrade(&silence));
        silence
    }

    pub fn overview(&self) -> Overview {
        self.state.lock().overview.clone()
    }

    pub fn targets(&self, now: Instant) -> Vec<TargetView> {
        let silences = Vec::from_iter(self.silences.lock().iter().filter_map(Weak::upgrade));
        let targets = self.state.lock().targets.clone();
        targets.view(&silences, now, self.minute(now))
    }

    pub fn callers(&self) -> Callers {
        self.state.lock().callers.clone()
    }

    /// The newest first.
    pub fn requests(&self) -> Vec<Arc<Entry>> {
        self.state.lock().recent.newest_first()
    }

    /// A store's ledger has each key's use from now on.
    pub fn leave_use_to_ledger(&self) {
        self.state.lock().callers.used = None;
    }
}

impl Sink for Board {
    fn record(&self, record: &Record) {
        let entry = Arc::new(Entry::of(record));
        let (minute, amounts) = (self.minute(entry.ended), Amounts::of_request(record));
        let mut state = self.state.lock();
        state.overview.add(record, minute, amounts);
        state.targets.add(record, minute);
        state.callers.add(record, &entry, amounts);
        let pushed_out = state.recent.add(entry);
        // Other requests need not wait while these are freed.
        drop(state);
        drop(pushed_out);
    }
}

impl Overview {
    fn add(&mut self, record: &Record, minute: u32, amounts: Amounts) {
        self.all.add(minute, amounts);
        match record.outcome {
            Outcome::Ok => self.has_answered |= !record.attempts.is_empty(),
            Outcome::Failed(kind) => count(&mut self.errors, &kind.name(), minute, usize::MAX),
            Outcome::Cancelled => {}
        }
        record.degradations().for_each(|change| count(&mut self.degradations, change, minute, MAX_DEGRADATIONS));
    }
}

fn count<T: Clone + PartialEq>(counts: &mut Vec<(T, Hour<u64>)>, subject: &T, minute: u32, limit: usize) {
    if let Some((_, hour)) = counts.iter_mut().find(|(known, _)| known == subject) {
        return hour.add(minute, 1);
    }
    counts.retain(|(_, hour)| !hour.is_over(minute));
    if counts.len() < limit {
        let mut hour = Hour::default();
        hour.add(minute, 1);
        counts.push((subject.clone(), hour));
    }
}
