//! The read-only status page: its files, and the report that they show.
//!
//! ```text
//! query     what the page asks for: searches, and the length of each list
//! report    the whole answer, made of these parts:
//! problems  what is wrong now
//! targets   routes, pools and each target's health
//! requests  recent requests
//! spenders  keys and teams against their budgets
//! ledger    this month's sums, read in the background
//! ```

mod ledger;
mod problems;
mod query;
mod report;
mod requests;
mod spenders;
mod targets;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode, request::Parts};

use self::{ledger::MonthCache, query::Query, report::Process};
use super::reply::{TEXT, reply};
use crate::{access, gateway::Gateway};

/// The page loads nothing from elsewhere, and no string can become markup in it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 7] = [
    ("", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/status.css", "text/css; charset=utf-8", include_str!("page/status.css")),
    ("/status.js", SCRIPT, include_str!("page/status.js")),
    ("/charts.js", SCRIPT, include_str!("page/charts.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/format.js", SCRIPT, include_str!("page/format.js")),
    ("/parts.js", SCRIPT, include_str!("page/parts.js")),
];

pub struct StatusPage {
    gateway: Arc<Gateway>,
    /// Where clients connect.
    address: SocketAddr,
    draining: Arc<AtomicBool>,
    ledger: MonthCache,
    /// One report at a time, however many pages are open.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl StatusPage {
    pub fn new(gateway: Arc<Gateway>, address: SocketAddr, draining: Arc<AtomicBool>) -> Self {
        Self { gateway, address, draining, ledger: MonthCache::default(), turn: Arc::default() }
    }

    /// `None` if the path is not one of the page's.
    pub async fn respond(&self, path: &str, request: &Parts) -> Option<Response<Vec<u8>>> {
        let file = FILES.into_iter().find(|(known, ..)| *known == path);
        if file.is_none() && path != "/status.json" {
            return None;
        }
        let admitted = access::admin::admit(&self.gateway.snapshot.load().config, request);
        let mut response = match (admitted, file) {
            (Err((status, why)), _) => reply(status, TEXT, why),
            (Ok(()), Some((_, content_type, file))) => reply(StatusCode::OK, content_type, file),
            (Ok(()), None) => self.report(Query::parse(request.uri.query().unwrap_or_default())).await,
        };
        let challenge = (response.status() == StatusCode::UNAUTHORIZED)
            .then_some((WWW_AUTHENTICATE, r#"Basic realm="Tolmach admin key""#));
        let always =
            [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
        for (name, value) in always.into_iter().chain(challenge) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        Some(response)
    }

    async fn report(&self, query: Query) -> Response<Vec<u8>> {
        let (gateway, snapshot) = (self.gateway.clone(), self.gateway.snapshot.load_full());
        let month = match &snapshot.config.store {
            Some(store) => self.ledger.month(store).await,
            None => None,
        };
        let process = Process { address: self.address, is_draining: self.draining.load(Relaxed), month };
        let turn = self.turn.clone().lock_owned().await;
        // Apart, since this thread also accepts the clients' connections.
        let report = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            Some(report::make(&gateway, &snapshot, gateway.board.as_ref()?, &process, &query).to_string())
        });
        match report.await {
            Ok(Some(report)) => reply(StatusCode::OK, "application/json", report),
            _ => reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, "the report could not be made\n"),
        }
    }
}
