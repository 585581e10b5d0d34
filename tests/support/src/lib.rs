//! Runs the real `tolmach` binary between a test client and a loopback stand-in for the providers.
//!
//! Replies are written and read by `tolmach-oracle`, never by the product's code, so that a mistake in the
//! product cannot cancel itself out.

mod client;
mod forms;
mod metrics;
mod proxy;
mod resources;
mod signer;
mod stand_in;
mod verdict;

pub use bytes::Bytes;
pub use client::{Ask, Connection, End, Outcome, Protocol, Received, Receiving, Request};
pub use forms::{Answer, Call, Form, Tokens};
pub use futures_util::future::join_all;
pub use metrics::Metrics;
pub use proxy::{API_KEY, AWS_KEY_ID, Launch, Proxy, free_address};
pub use resources::Resources;
pub use signer::Signer;
pub use stand_in::{Fault, Gate, Moment, Reply, Seen, Signed, StandIn, Step, Transport, aws_secret_of, tls};
pub use tolmach_oracle as oracle;
pub use verdict::Verdict;

use std::time::{Duration, Instant};

/// How long to wait for something that should happen at once. Generous, since the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` gives a value. Panics, naming `what`, when patience runs out.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(15)).await;
    }
}

/// Polls until `condition` holds. Panics, naming `what`, when patience runs out.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually(what, async || condition().await.then_some(())).await;
}
