//! The latest requests, and the latest failures for longer. An entry holds no prompt, reply or secret.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tolmach_filters::{Degradations, ErrorKind, Protocol, Reason};

use crate::access::Caller;
use crate::accounting::Cost;
use crate::attempts::{Attempt, Outcome};
use crate::telemetry::{Record, RequestId};

const REQUESTS: usize = 1000;
const FAILURES: usize = 500;
/// Of a request with more, the last ones are kept.
const MAX_STEPS: usize = 12;
const LONGEST_NAME: usize = 200;

#[derive(Default)]
pub struct Recent {
    latest: VecDeque<Arc<Entry>>,
    /// Those that `latest` no longer has.
    failures: VecDeque<Arc<Entry>>,
}

pub struct Entry {
    pub id: RequestId,
    pub client_id: Option<Box<str>>,
    pub ended: Instant,
    pub milliseconds: u32,
    pub first_token_milliseconds: Option<u32>,
    pub protocol: Protocol,
    pub operation: &'static str,
    pub caller: Caller,
    pub model: Option<Box<str>>,
    pub status: Option<u16>,
    pub outcome: Outcome,
    pub cause: Option<Box<str>>,
    /// In and out.
    pub tokens: [u64; 2],
    pub cost: Option<Cost>,
    pub degradations: Degradations,
    pub repairs: Box<[String]>,
    pub attempts: u32,
    pub steps: Box<[Step]>,
}

/// One attempt, at the request or at a search for it.
pub struct Step {
    pub target: Box<str>,
    pub outcome: Outcome,
    pub milliseconds: u32,
    /// In the queue, before it.
    pub waited_milliseconds: u32,
    pub reason: Option<Box<Reason>>,
    /// The provider's id for the call.
    pub provider_id: Option<Box<str>>,
}

impl Recent {
    /// Returns the entry that has made room.
    pub fn add(&mut self, entry: Arc<Entry>) -> Option<Arc<Entry>> {
        self.latest.push_back(entry);
        if self.latest.len() <= REQUESTS {
            return None;
        }
        let oldest = self.latest.pop_front()?;
        // Anyone who can reach the port can be refused, and must not push real failures out.
        if !oldest.has_failure() || oldest.outcome == Outcome::Failed(ErrorKind::Authentication) {
            return Some(oldest);
        }
        self.failures.push_back(oldest);
        if self.failures.len() > FAILURES { self.failures.pop_front() } else { None }
    }

    pub fn newest_first(&self) -> Vec<Arc<Entry>> {
        self.failures.iter().chain(&self.latest).rev().cloned().collect()
    }
}

impl Entry {
    pub(super) fn of(record: &Record) -> Self {
        let mut usage = record.usage();
        usage += record.estimated();
        let steps = if record.searches.is_empty() {
            Step::last_of(record, record.attempts.iter())
        } else {
            let mut attempts = Vec::from_iter(record.all_attempts());
            attempts.sort_by_key(|attempt| attempt.started);
            Step::last_of(record, attempts.into_iter())
        };
        Self {
            id: record.id,
            client_id: record.client_id().map(Box::from),
            ended: record.started + record.duration,
            milliseconds: milliseconds(record.duration),
            first_token_milliseconds: record.first_token().map(milliseconds),
            protocol: record.protocol,
            operation: record.operation_name(),
            caller: record.caller.clone(),
            model: record.model.as_deref().map(|name| bounded(name).into()),
            status: record.status,
            outcome: record.outcome,
            cause: record.cause.as_deref().map(Box::from),
            tokens: [usage.prompt(), usage.output],
            cost: record.cost(),
            degradations: record.attempts.last().map(|last| last.provenance.degradations.clone()).unwrap_or_default(),
            repairs: record.repairs.as_slice().into(),
            attempts: record.all_attempts().count() as u32,
            steps,
        }
    }

    /// Whether it, or any attempt at it, ended without an answer.
    pub fn has_failure(&self) -> bool {
        self.outcome != Outcome::Ok || self.steps.iter().any(|step| step.outcome != Outcome::Ok)
    }
}

impl Step {
    fn last_of<'r>(record: &Record, attempts: impl ExactSizeIterator<Item = &'r Attempt>) -> Box<[Self]> {
        let (mut since, earlier) = (record.started, attempts.len().saturating_sub(MAX_STEPS));
        let steps = attempts.skip(earlier).map(|attempt| {
            let waits = record.waits.iter().filter(|wait| (since..attempt.started).contains(&wait.started));
            let step = Self::of(attempt, waits.map(|wait| wait.duration).sum());
            since = attempt.started;
            step
        });
        steps.collect()
    }

    fn of(attempt: &Attempt, waited: Duration) -> Self {
        let provider_id = attempt.provenance.request_id.as_ref().and_then(|id| id.to_str().ok());
        Self {
            target: bounded(&attempt.destination().label).into(),
            outcome: attempt.outcome,
            milliseconds: milliseconds(attempt.duration),
            waited_milliseconds: milliseconds(waited),
            reason: attempt.reason.clone(),
            provider_id: provider_id.map(|id| bounded(id).into()),
        }
    }
}

/// As much of a name as the page shows.
pub fn bounded(name: &str) -> &str {
    &name[..name.floor_char_boundary(LONGEST_NAME)]
}

fn milliseconds(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_outlasts_answers_and_strangers_and_the_list_stays_bounded() {
        let mut recent = Recent::default();
        let mut add = |outcome, times| {
            (0..times).for_each(|_| drop(recent.add(Entry::of(&Record { outcome, ..Record::begin() }).into())));
            recent.newest_first()
        };
        let failure = add(Outcome::Failed(ErrorKind::Upstream), 1)[0].id;
        add(Outcome::Ok, 3000);
        let kept = add(Outcome::Failed(ErrorKind::Authentication), 3000);
        assert!(kept.len() == REQUESTS + 1 && kept[REQUESTS].id == failure);
        assert_eq!(add(Outcome::Cancelled, 3000).len(), REQUESTS + FAILURES);
    }
}
