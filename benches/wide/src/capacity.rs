//! How many paced streams one core carries before their events fall behind.

use std::time::{Duration, Instant};

use tolmach_testkit::*;

use crate::cores::Apart;
use crate::meter::Bench;
use crate::paced::{PAUSE, Script, Stream, read_events};

const FEWEST_STREAMS: usize = 100;
/// The search ends when the count that failed is within this factor of the one that held.
const PRECISION: f64 = 1.15;
/// A process that uses this much of a core has none to spare.
const SATURATED: f64 = 0.85;

struct Trial {
    /// That 99% of the events stay within, from when each was due at the provider until its client had it.
    lateness: Duration,
    /// Shares of a core.
    proxy: f64,
    driver: f64,
    broken_replies: usize,
}

pub async fn one_core(bench: &Bench, verdict: &mut Verdict) {
    if !bench.begins("Capacity: streams of 100 events a second on one core, with 99% of the events under 10 ms late") {
        return;
    }
    let _apart = Apart::new();
    let count = (2.0 * bench.cpu.div_duration_f64(PAUSE)).max(10.0) as usize;
    let script = Script::new(Protocol::Chat, Form::Invoke, count);
    // This process holds both ends of each stream.
    let most_streams = Resources(std::process::id()).most_files() / 2 - 50;
    for (name, transport) in [("plain HTTP", Transport::Plain), ("HTTP/2 over TLS", Transport::Http2)] {
        let upstream = StandIn::start(transport).forgetful();
        let proxy = Apart::launch(bench).upstream(&upstream).start().await;
        let (mut carried, mut too_many, mut broken_replies) = (0, None, 0);
        let mut limit = "`ulimit -n` allows no more";
        while let Some(streams) = next_count(carried, too_many).filter(|streams| *streams <= most_streams) {
            let mut trial = run(&proxy, &upstream, &script, streams).await;
            // One stall of the machine is enough to fail a trial, so a failure must repeat.
            if trial.lateness >= PAUSE {
                broken_replies += trial.broken_replies;
                trial = run(&proxy, &upstream, &script, streams).await;
            }
            broken_replies += trial.broken_replies;
            println!("  {streams:>6} streams: {trial}");
            if trial.lateness < PAUSE {
                carried = streams;
            } else {
                (too_many, limit) = (Some(streams), trial.limit());
            }
        }
        println!("  {name}, chat to-invoke: one core carries {carried} streams; beyond that, {limit}");
        verdict.check(broken_replies == 0, format!("{name}: {broken_replies} replies under load were not whole"));
    }
}

/// Doubles the count until it is too many, and then halves the gap.
fn next_count(carried: usize, too_many: Option<usize>) -> Option<usize> {
    match too_many {
        None => Some(FEWEST_STREAMS.max(2 * carried)),
        Some(too_many) if carried > 0 && too_many as f64 > carried as f64 * PRECISION => Some((carried + too_many) / 2),
        Some(_) => None,
    }
}

async fn run(proxy: &Proxy, upstream: &StandIn, script: &Script, count: usize) -> Trial {
    let streams = script.open(proxy, upstream, count).await;
    let processes = [proxy.pid(), std::process::id()].map(Resources);
    let (cpu_before, start, events) = (processes.map(Resources::exact_cpu), Instant::now(), script.events.len());
    // The streams' turns are spread evenly over each pause.
    let due = move |stream: usize, event: usize| start + PAUSE * (event * count + stream) as u32 / count as u32;

    let (mut providers, mut readers) = (Vec::new(), Vec::new());
    for (number, Stream { provider, mut client }) in streams.into_iter().enumerate() {
        providers.push(provider);
        readers.push(tokio::spawn(async move {
            let mut delays = Vec::with_capacity(events);
            while delays.len() < events {
                for _ in 0..read_events(&mut client).await {
                    delays.push(due(number, delays.len()).elapsed());
                }
            }
            (client, delays)
        }));
    }
    for (event, frame) in script.events.iter().enumerate() {
        for (number, provider) in providers.iter().enumerate() {
            if due(number, event) > Instant::now() {
                tokio::time::sleep_until(due(number, event).into()).await;
            }
            provider.send(frame.clone()).unwrap();
        }
    }
    let (clients, delays): (Vec<_>, Vec<_>) = join_all(readers).await.into_iter().map(Result::unwrap).unzip();
    let share = |at: usize| processes[at].exact_cpu().saturating_sub(cpu_before[at]).div_duration_f64(start.elapsed());
    let (proxy, driver) = (share(0), share(1));

    let mut delays = delays.concat();
    delays.sort_unstable();
    let streams = providers.into_iter().zip(clients).map(|(provider, client)| Stream { provider, client });
    let broken_replies = script.close(streams.collect()).await;
    Trial { lateness: delays[delays.len() * 99 / 100], proxy, driver, broken_replies }
}

impl Trial {
    fn limit(&self) -> &'static str {
        match (self.proxy >= SATURATED, self.driver >= SATURATED) {
            (true, false) => "the proxy saturated",
            (true, true) => "the proxy and the driver both saturated, so the proxy may carry more",
            (false, true) => "the driver saturated, so the proxy carries more",
            (false, false) => "events were late although neither the proxy nor the driver had a full core",
        }
    }
}

impl std::fmt::Display for Trial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (late, proxy, driver) = (self.lateness.as_secs_f64() * 1000.0, self.proxy * 100.0, self.driver * 100.0);
        write!(f, "{late:>6.1} ms late; the proxy used {proxy:.0}% of a core, and the driver {driver:.0}%")
    }
}
