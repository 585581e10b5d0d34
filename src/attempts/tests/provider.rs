//! A provider that does anything that a real one might, and knows what it bills.

use std::sync::Arc;

use fastrand::Rng;
use tolmach_filters::{Error, ErrorKind, Protocol, Usage};

use crate::attempts::{Counts, Ending, Fault, Progress, Provenance, Quote};
use crate::gateway::Snapshot;
use crate::providers::Destination;

/// A copy of the route `m`. A destination belongs to one queue, and many simulated processes share a config.
pub fn own_route(snapshot: &Snapshot) -> Vec<Arc<Destination>> {
    let route = snapshot.router.resolve("m", Protocol::Chat).unwrap();
    route.iter().map(|destination| Arc::new(destination.with_target(destination.target.clone()))).collect()
}

/// Nano-dollars for a token of input, of cache write and of output. The config has the same prices.
pub fn rates(label: &str) -> [u64; 3] {
    if label == "p/cheap" { [1_000, 2_000, 4_000] } else { [3_000, 5_000, 9_000] }
}

pub fn random_quote(random: &mut Rng) -> Quote {
    let mut quote = Quote { estimated_input: random.u64(1..100), streams: random.bool(), ..Quote::default() };
    quote.ceiling.prompt = 4 * quote.estimated_input;
    quote.ceiling.output = random.u64(1..400);
    quote.opening = random.u64(..4);
    quote
}

pub fn dearest(quote: &Quote, label: &str) -> u64 {
    let [_, cache_write, output] = rates(label);
    quote.ceiling.prompt * cache_write + quote.ceiling.output * output
}

/// How an attempt ends, and the bill for it where the provider gives counts.
pub fn respond(random: &mut Rng, provenance: Provenance, quote: &Quote) -> (Ending, u64) {
    let error = |kind| Error::new(kind, "simulated");
    let declined = |kind| (Some(Fault::Provider(error(kind))), Progress::Declined, false);
    let (fault, progress, is_counted) = match random.u8(..20) {
        0 => declined(ErrorKind::Overloaded),
        1 => declined(ErrorKind::RateLimited),
        2 => declined(ErrorKind::InvalidRequest),
        3 => declined(ErrorKind::BadSignature),
        4 => (Some(Fault::Transport(error(ErrorKind::Upstream))), Progress::Unsent, false),
        5 => (Some(Fault::DeadConnection(error(ErrorKind::Upstream))), Progress::Sent, false),
        6 => (Some(Fault::Transport(error(ErrorKind::Timeout))), Progress::Sent, false),
        // An unusable answer, which is billed in full.
        7..=9 => (Some(Fault::Provider(error(ErrorKind::Upstream))), Progress::Accepted, true),
        10 => (Some(Fault::Transport(error(ErrorKind::Upstream))), Progress::Output, random.bool()),
        11 => (Some(Fault::ClientLeft), Progress::Sent, false),
        12 => (Some(Fault::ClientLeft), Progress::Output, random.bool()),
        13 => (Some(Fault::shutting_down()), Progress::Accepted, false),
        _ => (None, Progress::Output, true),
    };
    let mut up_to = |most: u64| if random.bool() { most } else { random.u64(1..=most) };
    let (prompt, output) = (up_to(quote.ceiling.prompt), up_to(quote.ceiling.output));
    let written = up_to(prompt);
    let usage = Usage { input: prompt - written, cache_write_5m: written, output, ..Usage::default() };
    let [input_rate, write_rate, output_rate] = rates(&provenance.destination.label);
    let bill = usage.input * input_rate + written * write_rate + output * output_rate;

    let counts = Counts {
        usage: is_counted.then_some(usage),
        is_final: is_counted && progress == Progress::Output,
        estimated_output: if progress == Progress::Output { output } else { 0 },
        ..Counts::default()
    };
    let ending = Ending {
        provenance,
        fault,
        progress,
        counts,
        first_output: None,
        is_abandoned: random.u8(..20) == 0,
        has_advanced: false,
    };
    (ending, if is_counted { bill } else { 0 })
}
