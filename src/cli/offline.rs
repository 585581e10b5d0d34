//! Routing and printing for `tolmach translate`, which has no network and no secrets.

use std::error::Error as StdError;
use std::io::{self, Write};

use tolmach_filters::{Degradations, Error, ErrorKind, Protocol, UpstreamRequest};

use crate::config::{ConfigError, Environment, Source};
use crate::gateway::Snapshot;
use crate::routing::Route;

/// Stands in for a missing AWS region, so that the command works on a machine with no AWS set-up.
const ASSUMED_REGION: &str = "us-east-1";

pub fn snapshot(source: &Source) -> Result<Snapshot, ConfigError> {
    Snapshot::load(source).or_else(|error| with_assumed_region(source).map_err(|_| error))
}

pub fn resolve(
    source: &Source,
    snapshot: &Snapshot,
    name: &str,
    client: Protocol,
) -> Result<Route, Box<dyn StdError + Send + Sync>> {
    match snapshot.router.resolve(name, client) {
        Err(error) if error.kind() == ErrorKind::Credentials => {
            Ok(with_assumed_region(source)?.router.resolve(name, client)?)
        }
        route => Ok(route?),
    }
}

fn with_assumed_region(source: &Source) -> Result<Snapshot, ConfigError> {
    Snapshot::load_in(source, Environment::of_process().or("AWS_REGION", ASSUMED_REGION))
}

pub fn explain(error: Error) -> String {
    match error.urls_to_fetch() {
        [] => error.to_string(),
        [url, ..] => format!("the proxy would fetch {url} first, and this command uses no network; inline it"),
    }
}

/// The body goes to standard output, and the rest to standard error.
pub fn print(address: &str, request: &UpstreamRequest, degradations: &Degradations) -> io::Result<()> {
    let mut notes = io::stderr().lock();
    writeln!(notes, "POST {}{}", address.escape_debug(), request.path)?;
    for (name, value) in &request.headers {
        writeln!(notes, "{name}: {}", String::from_utf8_lossy(value.as_bytes()))?;
    }
    if !degradations.is_empty() {
        writeln!(notes, "x-tolmach-degradation: {degradations}")?;
    }
    let mut out = io::stdout().lock();
    out.write_all(&request.body)?;
    writeln!(out)
}
