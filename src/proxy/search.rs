//! Runs the searches that a model has asked for, between two rounds of its answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use parking_lot::Mutex;
use pingora::protocols::http::ServerSession;
use tolmach_filters::{Endpoint, Error, ErrorKind, Findings, Protocol, Query, SearchFailure};

use super::side::{Answer, ModelSearch, SideCall};
use super::workarounds::{attend, flush};
use super::{body::Body, call::Call, relay::Relay};
use crate::attempts::{Attempts, Fault, Outcome, Search};
use crate::gateway::{Engine, Gateway, Snapshot};
use crate::providers::Searxng;
use crate::routing::Route;
use crate::telemetry::Record;

/// Runs each search in turn, and shows it to the client. A search that fails is no fault of the request's.
pub async fn run_all(relay: &Mutex<Relay>, client: &mut ServerSession, attempts: &mut Attempts) -> Result<(), Fault> {
    let (gateway, snapshot) = relay.lock().gateway();
    let Some(searcher) = &snapshot.search else { return Ok(()) };
    loop {
        let Some(query) = relay.lock().begin_search() else { return Ok(()) };
        flush(client).await?;
        let (started, mut own_attempts) = (Instant::now(), attempts.for_search());
        let searched = match &searcher.engine {
            Engine::Model(route) => ask_model(&gateway, &snapshot, route, &query, client, &mut own_attempts).await,
            Engine::Searxng(searxng) => ask_searxng(searxng, searcher.settings.timeout, &query, client).await,
        };
        let outcome = match &searched {
            Ok(Err(_)) => Outcome::Failed(ErrorKind::Upstream),
            searched => Outcome::of(searched.as_ref().err()),
        };
        let duration = started.elapsed();
        let warning = searched.as_ref().err().and_then(|fault| warning_of(fault, &searcher.describe()));
        warning.iter().for_each(|warning| log::warn!("{warning}"));
        attempts.searches.push(Search { started, duration, outcome, warning, attempts: own_attempts.take_history() });

        let findings = match searched {
            _ if *gateway.out_of_time.borrow() => return Err(Fault::shutting_down()),
            Ok(findings) => findings,
            Err(fault) => Err(failure_of(&fault).ok_or(fault)?),
        };
        relay.lock().end_search(findings);
    }
}

type Searched = Result<Result<Findings, SearchFailure>, Fault>;

/// The search is a request of its own, by the same caller, that holds nothing of the client's but the query.
async fn ask_model(
    gateway: &Arc<Gateway>,
    snapshot: &Arc<Snapshot>,
    route: &Route,
    query: &Query,
    client: &mut ServerSession,
    attempts: &mut Attempts,
) -> Searched {
    let (caller, endpoint) = (attempts.caller.clone(), Endpoint::generate(Protocol::Messages));
    let memory = gateway.reservation(snapshot, &caller);
    let body = Body { bytes: query.to_message("search"), upload: None, memory };
    let call =
        Call::new(gateway.clone(), snapshot.clone(), caller, endpoint, HeaderMap::new(), body)?.on(route.clone());
    let side = SideCall { gateway, snapshot, client, attempts, record: &mut Record::begin(), call };
    Ok(match side.answer::<ModelSearch>().await? {
        Answer::Whole(message) => Findings::of_message(&message, query),
        Answer::Streamed | Answer::Torn => Err(SearchFailure::Unavailable),
    })
}

async fn ask_searxng(searxng: &Searxng, time_limit: Duration, query: &Query, client: &mut ServerSession) -> Searched {
    let text = query.with_operators();
    let Ok(body) = attend(client, tokio::time::timeout(time_limit, searxng.search(&text))).await? else {
        let message = format!("it did not answer within {time_limit:?} (search.timeout)");
        return Err(Fault::Transport(Error::new(ErrorKind::Timeout, message)));
    };
    let findings = Findings::of_searxng(&body.map_err(Fault::Transport)?, query);
    findings.map(Ok).map_err(|why| Fault::Transport(Error::new(ErrorKind::Upstream, why)))
}

/// What the operator is told. `None` if the client has left.
fn warning_of(fault: &Fault, target: &str) -> Option<String> {
    let error = fault.error()?;
    // A provider's words may quote the query.
    let why = if matches!(fault, Fault::Provider(_)) { error.kind().name() } else { error.message() };
    Some(format!("a search on {target} failed: {why}"))
}

/// What the model and the client are told. `None` if the client has left.
fn failure_of(fault: &Fault) -> Option<SearchFailure> {
    Some(if fault.error()?.kind() == ErrorKind::RateLimited {
        SearchFailure::TooManyRequests
    } else {
        SearchFailure::Unavailable
    })
}
