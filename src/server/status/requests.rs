//! Recent requests, searched.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::query::{Query, Search};
use crate::accounting::Basis;
use crate::attempts::Outcome;
use crate::telemetry::board::{Entry, Step};

const USUAL_ROWS: usize = 10;

pub fn list(entries: &[Arc<Entry>], query: &Query, now: Instant) -> Value {
    let (search, outcome) = (query.search("request"), query.get("outcome"));
    let matching = Vec::from_iter(entries.iter().filter(|entry| ended_as(entry, outcome) && is_found(entry, &search)));
    let clock = Timestamp::now().as_millisecond();
    let mut list = query.list("requests", USUAL_ROWS, &matching, |entry| {
        row(entry, clock - now.saturating_duration_since(entry.ended).as_millis() as i64)
    });
    list["kept"] = entries.len().into();
    list
}

fn ended_as(entry: &Entry, outcome: &str) -> bool {
    let is_failure = |outcome| matches!(outcome, Outcome::Failed(_));
    match outcome {
        "" => true,
        "failed" => is_failure(entry.outcome),
        "retried" => entry.steps.iter().any(|step| is_failure(step.outcome)),
        name => entry.outcome.name() == name,
    }
}

fn is_found(entry: &Entry, search: &Search) -> bool {
    if search.is_empty() {
        return true;
    }
    // As the page words it.
    let shown = match entry.outcome {
        Outcome::Ok => "answered".to_owned(),
        Outcome::Cancelled => "client left".to_owned(),
        Outcome::Failed(_) => format!("failed {}", entry.status.unwrap_or_default()),
    };
    let key = entry.caller.key.as_ref().map(|key| &**key.name_in_reports());
    let own = [entry.client_id.as_deref(), key, entry.caller.team(), entry.model.as_deref()];
    let of_steps = entry.steps.iter().flat_map(|step| [Some(&*step.target), step.provider_id.as_deref()]);
    let optional = own.into_iter().chain(of_steps).flatten();
    search.finds([entry.id.as_str(), entry.outcome.name(), &shown].into_iter().chain(optional))
}

fn row(entry: &Entry, time: i64) -> Value {
    json!({
        "id": entry.id.as_str(),
        "client_id": entry.client_id,
        "time": time,
        "milliseconds": entry.milliseconds,
        "first_token_milliseconds": entry.first_token_milliseconds,
        "protocol": entry.protocol.name(),
        "operation": entry.operation,
        "key": entry.caller.label(),
        "team": entry.caller.team(),
        "model": entry.model,
        "status": entry.status,
        "outcome": entry.outcome.name(),
        "cause": entry.cause,
        "tokens_in": entry.tokens[0],
        "tokens_out": entry.tokens[1],
        "cost": entry.cost.map_or(0.0, |cost| cost.usd()),
        "unpriced": entry.cost.is_some_and(|cost| cost.basis == Basis::Unpriced),
        "degradations": entry.degradations.to_string(),
        "repairs": entry.repairs,
        "attempts": entry.attempts,
        "steps": Vec::from_iter(entry.steps.iter().map(step)),
    })
}

fn step(step: &Step) -> Value {
    json!({
        "target": step.target,
        "outcome": step.outcome.name(),
        "milliseconds": step.milliseconds,
        "waited_milliseconds": step.waited_milliseconds,
        "reason": step.reason.as_ref().map(ToString::to_string),
        "provider_id": step.provider_id,
    })
}

/// Why the client got an error, in one line.
pub fn cause(entry: &Entry) -> String {
    let of_attempt = || Some(entry.steps.last()?.reason.as_ref()?.to_string());
    entry.cause.as_deref().map(str::to_owned).or_else(of_attempt).unwrap_or_else(|| entry.outcome.name().to_owned())
}
