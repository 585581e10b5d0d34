//! What is wrong now, in sentences. An error means that requests fail or data is at risk.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use super::requests;
use super::spenders::{Spender, Spenders};
use super::targets::{self, Targets};
use crate::attempts::Outcome;
use crate::gateway::{Gateway, Snapshot};
use crate::telemetry::board::{Amounts, Entry, Health, TargetView, bounded};

/// Of each kind. The lists below have the rest.
const MOST_NAMED: usize = 4;
const LONGEST_DETAIL: usize = 600;

#[derive(Default)]
pub struct Problems(Vec<Problem>);

#[derive(Serialize)]
pub struct Problem {
    severity: Severity,
    title: String,
    detail: String,
    /// Finds the requests that show it.
    search: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Error,
    Warning,
}

use Severity::{Error, Warning};

impl Problems {
    pub fn worst_first(mut self) -> Vec<Problem> {
        self.0.sort_by_key(|problem| problem.severity);
        self.0
    }

    pub fn of_process(&mut self, gateway: &Gateway, snapshot: &Snapshot, is_draining: bool) {
        if is_draining {
            let open = gateway.metrics.requests_in_flight();
            self.add(Error, "Tolmach is shutting down", format!("It takes no new requests. Still open: {open}."));
        }
        if !gateway.store_is_up() {
            let detail = "Spend is not being saved, and budgets are kept from memory. The log has the reason.";
            self.add(Error, "The store is failing", detail);
        }
        if let Some(reason) = &*gateway.refused_reload.lock() {
            self.add(Error, "The new config was refused, so the old one is still in use", reason);
        }
        let captures = gateway.captures.standing();
        if let Some(why) = captures.failure.filter(|_| snapshot.config.capture.is_some()) {
            self.add(Warning, "Captures are being lost", format!("{} Lost so far: {}.", sentence(&why), captures.lost));
        }
        if let [first, rest @ ..] = &snapshot.config.warnings[..] {
            let others = if rest.is_empty() { String::new() } else { format!(" The log has {} more.", rest.len()) };
            self.add(Warning, "The config has a warning", format!("{}{others}", sentence(first)));
        }
        if let Some(outage) = gateway.tracer.as_ref().and_then(|tracer| tracer.outage()) {
            self.add(Warning, "Traces are not reaching their collector", sentence(&outage));
        }
    }

    pub fn of_targets(&mut self, targets: &Targets) {
        let unwell = targets.unwell();
        for target in unwell.iter().take(MOST_NAMED) {
            self.of_target(target, targets.cover_for(&target.label));
        }
        if unwell.len() > MOST_NAMED {
            let title = format!("Other targets in trouble: {}", unwell.len() - MOST_NAMED);
            self.add(Warning, title, "They are first in the list of targets.");
        }
        let unpriced = targets.used.iter().filter(|target| target.hour.amounts.unpriced > 0);
        if let Some(names) = some_of(unpriced.map(|target| bounded(&target.label))) {
            let detail = format!("No cost is counted for {names}. Give each a price under [prices] in the config.");
            self.add(Warning, "Some traffic has no price", detail);
        }
    }

    pub fn of_queue(&mut self, gateway: &Gateway, now: Instant) {
        let queues = Vec::from_iter(gateway.shared.queue.standing(now).into_iter().filter(|queue| queue.waiting > 0));
        if let Some(names) = some_of(queues.iter().map(|queue| queue.destination.label.as_str())) {
            let waiting: usize = queues.iter().map(|queue| queue.waiting).sum();
            self.add(Warning, "Requests are waiting for room", format!("In the queue for {names}: {waiting}."));
        }
    }

    pub fn of_spenders(&mut self, Spenders { keys, teams, .. }: &Spenders) {
        for (kind, all) in [("teams", teams), ("keys", keys)] {
            let names = |test: fn(&Spender) -> bool| some_of(all.iter().filter(|it| test(it)).map(|it| it.name));
            if let Some(names) = names(|it| it.is_spent()) {
                self.add(Warning, "A budget is spent", format!("Until it resets, these {kind} are refused: {names}."));
            }
            if let Some(names) = names(|it| it.is_nearly_spent() && !it.is_spent()) {
                self.add(Warning, "A budget is nearly spent", format!("These {kind} have used over 90%: {names}."));
            }
            if let Some(names) = names(|it| it.refused.is_some() && !it.is_spent()) {
                let detail = format!("Their own limits or their team's have turned away {names}.");
                self.add(Warning, "Keys are being refused", detail);
            }
        }
    }

    /// For whatever the other kinds miss, such as a wrong key or a name with no route.
    pub fn of_requests(&mut self, recent: Amounts, entries: &[Arc<Entry>]) {
        let latest = entries.iter().find(|entry| matches!(entry.outcome, Outcome::Failed(_)));
        if let Some(latest) = latest.filter(|_| recent.errors > 0 && 5 * recent.errors >= recent.requests) {
            let title = format!("{} of {} requests failed in the last five minutes", recent.errors, recent.requests);
            self.add(Warning, title, format!("The latest: {}", sentence(&requests::cause(latest)))).search =
                Some("failed".into());
        }
    }

    fn of_target(&mut self, target: &TargetView, cover: Option<Vec<&str>>) {
        let (label, recent) = (bounded(&target.label), target.recent);
        let (failed, attempts) = (recent.failed_attempts, recent.failed_attempts + recent.answered);
        let latest =
            target.last_failure.as_ref().map(|failure| sentence(&targets::reason(failure))).unwrap_or_default();
        let failures = format!("{failed} of {attempts} attempts failed in the last five minutes. The latest: {latest}");
        let problem = match (target.health, cover.and_then(some_of)) {
            (Health::Failing, None) => self.add(Error, format!("{label} is failing"), failures),
            (Health::Failing, Some(cover)) => {
                self.add(Warning, format!("{label} is failing, and its requests go to {cover}"), failures)
            }
            (Health::Silent, _) => {
                let (count, longest) = (target.unanswered.0, target.unanswered.1.as_secs());
                let detail = format!("Open requests without an answer: {count}. The longest has waited {longest} s.");
                self.add(Warning, format!("{label} is silent"), detail);
                return;
            }
            _ => self.add(Warning, format!("{label} is unsteady"), failures),
        };
        problem.search = Some(label.to_string());
    }

    fn add(&mut self, severity: Severity, title: impl Into<String>, detail: impl AsRef<str>) -> &mut Problem {
        let detail = detail.as_ref().chars().take(LONGEST_DETAIL).collect();
        self.0.push_mut(Problem { severity, title: title.into(), detail, search: None })
    }
}

/// The first few names, and how many others there are.
fn some_of<'n>(names: impl IntoIterator<Item = &'n str>) -> Option<String> {
    let mut names = names.into_iter();
    let first = Vec::from_iter(names.by_ref().take(MOST_NAMED)).join(", ");
    match names.count() {
        0 => Some(first).filter(|first| !first.is_empty()),
        others => Some(format!("{first} and {others} more")),
    }
}

fn sentence(text: &str) -> String {
    if text.ends_with(['.', ')', '?', '!']) { text.to_owned() } else { format!("{text}.") }
}
