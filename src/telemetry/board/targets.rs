//! How each target has done. This judges for people; `routing::Health` decides where requests go.

use std::collections::HashMap;
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use tolmach_filters::Reason;

use super::hour::{Amounts, Hour, MINUTES, RECENT_MINUTES};
use crate::attempts::{Attempt, Outcome, is_targets_fault};
use crate::providers::Destination;
use crate::telemetry::{Record, RequestId};

/// Clients can name any number. The one that has been unused for longest makes room.
const MAX_UNCONFIGURED: usize = 200;
/// A client that leaves sooner has changed its mind.
const SHORTEST_HANG: Duration = Duration::from_secs(1);
/// So many failures in a row outweigh all earlier answers.
const FAILURES_IN_A_ROW: u32 = 3;

#[derive(Clone, Default)]
pub struct Targets(HashMap<Arc<str>, Target>);

#[derive(Clone, Default)]
struct Target {
    is_configured: bool,
    hour: Hour<Tally>,
    used_at: Option<Instant>,
    answered_at: Option<Instant>,
    /// The longest recent wait for an answer's start.
    usual_wait: Duration,
    failures_in_a_row: u32,
    last_failure: Option<Failure>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    #[serde(flatten)]
    pub amounts: Amounts,
    pub answered: u64,
    /// Through the target's own fault, those that it left unanswered included.
    pub failed_attempts: u64,
}

#[derive(Clone)]
pub struct Failure {
    pub at: Instant,
    pub request: RequestId,
    /// `Cancelled` if the client gave up on it.
    pub outcome: Outcome,
    pub duration: Duration,
    pub reason: Option<Box<Reason>>,
}

/// An open request that has heard nothing from its target for a while.
pub struct Silence {
    label: String,
    since: Instant,
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Failing,
    Silent,
    Unsteady,
    Healthy,
    Idle,
}

pub struct TargetView {
    pub label: Arc<str>,
    pub is_configured: bool,
    pub health: Health,
    pub hour: Tally,
    pub recent: Tally,
    pub last_failure: Option<Failure>,
    /// The open requests that have waited unusually long, and the longest of those waits.
    pub unanswered: (usize, Duration),
}

impl Targets {
    pub fn add(&mut self, record: &Record, minute: u32) {
        for attempt in record.all_attempts() {
            let destination = attempt.destination();
            match self.0.get_mut(destination.label.as_str()) {
                Some(target) => target.add(attempt, record.id, minute),
                None => self.admit(destination, minute).add(attempt, record.id, minute),
            }
        }
    }

    pub fn view(mut self, silences: &[Arc<Silence>], now: Instant, minute: u32) -> Vec<TargetView> {
        let mut waits = HashMap::<&str, Vec<Instant>>::new();
        silences.iter().for_each(|silence| waits.entry(&silence.label).or_default().push(silence.since));
        self.0.retain(|label, target| !target.hour.is_over(minute) || waits.contains_key(&**label));
        for label in waits.keys().take(MAX_UNCONFIGURED) {
            self.0.entry((*label).into()).or_default();
        }
        let view = |(label, target): (Arc<str>, Target)| {
            let since = waits.get(&*label).into_iter().flatten().filter(|since| target.hangs(**since, now));
            let unanswered =
                since.fold((0, Duration::ZERO), |(count, most), since| (count + 1, most.max(now - *since)));
            let recent = target.hour.sum(minute, RECENT_MINUTES);
            TargetView {
                label,
                is_configured: target.is_configured,
                health: Health::of(recent, target.failures_in_a_row, unanswered.0 > 0),
                hour: target.hour.sum(minute, MINUTES),
                recent,
                last_failure: target.last_failure,
                unanswered,
            }
        };
        self.0.into_iter().map(view).collect()
    }

    fn admit(&mut self, destination: &Destination, minute: u32) -> &mut Target {
        self.0.retain(|_, target| !target.hour.is_over(minute));
        let unconfigured = || self.0.iter().filter(|(_, target)| !target.is_configured);
        if unconfigured().count() >= MAX_UNCONFIGURED {
            // Mistyped names go before any model that has answered.
            let stalest = unconfigured().min_by_key(|(_, target)| (target.answered_at.is_some(), target.used_at));
            stalest.map(|(label, _)| label.clone()).map(|label| self.0.remove(&label));
        }
        self.0.entry(destination.label.as_str().into()).or_default()
    }
}

impl Target {
    fn add(&mut self, attempt: &Attempt, request: RequestId, minute: u32) {
        let ended = attempt.started + attempt.duration;
        let is_answered = attempt.outcome == Outcome::Ok;
        let has_failed = match attempt.outcome {
            Outcome::Ok => false,
            Outcome::Failed(kind) => attempt.is_upstream_failure && is_targets_fault(kind),
            Outcome::Cancelled => {
                attempt.first_output.is_none() && attempt.usage.output == 0 && self.hangs(attempt.started, ended)
            }
        };
        if is_answered {
            let wait = attempt.first_output.unwrap_or(ended).saturating_duration_since(attempt.started);
            self.usual_wait = wait.max(self.usual_wait - self.usual_wait / 16);
            self.answered_at = self.answered_at.max(Some(ended));
            self.failures_in_a_row = 0;
        } else if has_failed {
            let Attempt { outcome, duration, .. } = *attempt;
            self.last_failure = Some(Failure { at: ended, request, outcome, duration, reason: attempt.reason.clone() });
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        }
        self.is_configured |= attempt.destination().configured;
        self.used_at = Some(ended);
        let mut amounts = Amounts::ending(attempt.outcome);
        amounts += Amounts::used_by(attempt);
        self.hour.add(minute, Tally { amounts, answered: is_answered.into(), failed_attempts: has_failed.into() });
    }

    /// Whether a wait is far longer than usual, with no answer to anyone else meanwhile.
    fn hangs(&self, since: Instant, until: Instant) -> bool {
        let is_long = until.saturating_duration_since(since) >= SHORTEST_HANG.max(self.usual_wait.saturating_mul(2));
        is_long && self.answered_at.is_none_or(|answered| answered < since)
    }
}

impl Health {
    fn of(recent: Tally, failures_in_a_row: u32, is_silent: bool) -> Self {
        let Tally { answered, failed_attempts: failed, .. } = recent;
        let is_down = failures_in_a_row >= FAILURES_IN_A_ROW || (failures_in_a_row > 0 && failed >= answered);
        match (answered, failed) {
            (_, 1..) if is_down => Self::Failing,
            _ if is_silent => Self::Silent,
            (0, 0) => Self::Idle,
            _ if 20 * failed >= answered + failed => Self::Unsteady,
            _ => Self::Healthy,
        }
    }
}

impl Silence {
    pub(super) fn new(target: &Destination, since: Instant) -> Self {
        Self { label: target.label.clone(), since }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.amounts += other.amounts;
        self.answered += other.answered;
        self.failed_attempts += other.failed_attempts;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn health_follows_the_latest_attempts_first() {
        let health = |answered, failed_attempts, in_a_row| {
            Health::of(Tally { answered, failed_attempts, ..Tally::default() }, in_a_row, false)
        };
        assert_eq!([health(1000, 3, 3), health(0, 1, 1)], [Health::Failing; 2]);
        assert_eq!([health(1, 100, 0), health(19, 1, 1)], [Health::Unsteady; 2]);
        assert_eq!([health(20, 1, 1), health(0, 0, 9)], [Health::Healthy, Health::Idle]);
    }

    #[test]
    fn a_wait_is_a_hang_only_if_it_is_unusual_and_nobody_else_is_answered() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let target = Target { usual_wait: Duration::from_secs(30), answered_at: Some(at(10)), ..Target::default() };
        let hangs = [(11, 71), (11, 70), (9, 500)].map(|(since, until)| target.hangs(at(since), at(until)));
        assert_eq!(hangs, [true, false, false]);
    }
}
