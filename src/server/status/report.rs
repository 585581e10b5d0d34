//! The data of the status page. It holds names, numbers and cleaned reasons, and no text of a request or reply.

use std::net::SocketAddr;
use std::time::Instant;

use serde_json::{Map, Value, json};

use super::spenders::{Sources, Spenders};
use super::{ledger::Month, problems::Problems, query::Query, requests, targets::Targets};
use crate::gateway::{Gateway, Snapshot};
use crate::telemetry::board::{Amounts, Board, Hour, MINUTES, RECENT_MINUTES, Usage};

const USUAL_REPAIRS: usize = 5;

pub struct Process {
    pub address: SocketAddr,
    pub is_draining: bool,
    pub month: Option<Month>,
}

pub fn make(gateway: &Gateway, snapshot: &Snapshot, board: &Board, process: &Process, query: &Query) -> Value {
    let (overview, entries, callers) = (board.overview(), board.requests(), board.callers());
    let now = Instant::now();
    let (minute, targets) = (board.minute(now), Targets::new(board.targets(now), &snapshot.router));
    let (source, usage, error) = match process.month.as_deref() {
        Some(Ok(usage)) => (Some("ledger"), Some(usage), None),
        Some(Err(error)) => (None, None, Some(error)),
        None => (callers.used.as_ref().map(|_| "process"), callers.used.as_ref(), None),
    };
    let accounts = &gateway.shared.accounts;
    let sources = Sources { keyring: &snapshot.keys, accounts, callers: &callers, usage, entries: &entries };
    let spenders = Spenders::gather(sources, now);

    let mut problems = Problems::default();
    problems.of_process(gateway, snapshot, process.is_draining);
    problems.of_targets(&targets);
    problems.of_queue(gateway, now);
    problems.of_requests(overview.all.sum(minute, RECENT_MINUTES), &entries);
    problems.of_spenders(&spenders);

    let minutes = (minute.saturating_sub(MINUTES - 1)..=minute).map(|minute| overview.all.during(minute));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "uptime_seconds": (now - board.started).as_secs(),
        "in_flight": gateway.metrics.requests_in_flight(),
        "is_draining": process.is_draining,
        "problems": problems.worst_first(),
        "first_call": (!overview.has_answered).then(|| first_call(snapshot, process.address)),
        "minutes": Vec::from_iter(minutes),
        "total": overview.all.sum(minute, MINUTES),
        "routes": targets.routes(query),
        "targets": targets.list(&gateway.shared, query, now),
        "requests": requests::list(&entries, query, now),
        "ledger": {"source": source, "error": error, "total": usage.map(total)},
        "teams": spenders.list("teams", &spenders.teams, query, now),
        "keys": spenders.list("keys", &spenders.keys, query, now),
        "repairs": repairs(snapshot, query, now),
        "errors": counts(&overview.errors, minute),
        "degradations": counts(&overview.degradations, minute),
    })
}

fn first_call(snapshot: &Snapshot, address: SocketAddr) -> Value {
    // On every address, the name by which the page was reached is the best guess.
    let host = match address {
        _ if address.ip().is_unspecified() => None,
        SocketAddr::V4(address) => Some(address.ip().to_string()),
        SocketAddr::V6(address) => Some(format!("[{}]", address.ip())),
    };
    let config = &snapshot.config;
    json!({"scheme": config.scheme(), "host": host, "port": address.port(), "needs_key": config.needs_key})
}

fn total(usage: &Usage) -> Amounts {
    let mut total = Amounts::default();
    usage.by_key.values().for_each(|used| total += *used);
    total
}

fn repairs(snapshot: &Snapshot, query: &Query, now: Instant) -> Value {
    query.list("repairs", USUAL_REPAIRS, &snapshot.router.lessons.all(now), |(target, lesson, expiry)| {
        let seconds_left = expiry.saturating_duration_since(now).as_secs();
        json!({"target": target, "field": lesson.field(), "config": lesson.to_string(), "seconds_left": seconds_left})
    })
}

fn counts(counts: &[(impl ToString, Hour<u64>)], minute: u32) -> Map<String, Value> {
    let current = counts.iter().filter(|(_, hour)| !hour.is_over(minute));
    current.map(|(name, hour)| (name.to_string(), json!({"count": hour.sum(minute, MINUTES)}))).collect()
}
