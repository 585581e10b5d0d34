//! What an event costs when it comes alone, as a model's events do, over each transport.

use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;
use tolmach_testkit::Protocol::{Chat, Messages, Responses};
use tolmach_testkit::*;

use crate::cores::Apart;
use crate::meter::{Bench, median};
use crate::workloads::prose;

/// Between two events of one stream.
pub const PAUSE: Duration = Duration::from_millis(10);
/// Ends each paced event's text, and stands nowhere else in a reply.
const MARK: char = '~';

const STREAMS: usize = 50;
const ROUNDS: usize = 5;
const MOST_OVER_PLAIN: f64 = 1.3;
const TRANSPORTS: [Transport; 3] = [Transport::Plain, Transport::Tls, Transport::Http2];
const PAIRS: [(Protocol, Form); 4] =
    [(Messages, Form::Invoke), (Chat, Form::Converse), (Responses, Form::Gemini), (Messages, Form::Chat)];

/// A streamed request, and its reply's frames: those that open it, the paced events, and those that end it.
pub struct Script {
    ask: Ask,
    answer: Answer,
    opening: Bytes,
    pub events: Vec<Bytes>,
    ending: Bytes,
}

/// Both ends of one open stream.
pub struct Stream {
    pub provider: UnboundedSender<Bytes>,
    pub client: Receiving,
}

impl Script {
    pub fn new(protocol: Protocol, form: Form, count: usize) -> Self {
        let paced = (0..count).map(|_| format!("{}{MARK}", prose(6)));
        let answer = Answer::saying([Answer::OPENING.to_owned()].into_iter().chain(paced).chain([".".to_owned()]));
        let frames = form.frames(&answer);
        let (opening, rest) = frames.split_at(form.frames_to_first_text());
        let (events, ending) = rest.split_at(count);
        let ask = protocol.ask(form.route()).streamed();
        Self { ask, answer, opening: opening.concat().into(), events: events.into(), ending: ending.concat().into() }
    }

    pub async fn open(&self, proxy: &Proxy, upstream: &StandIn, count: usize) -> Vec<Stream> {
        let mut streams = Vec::new();
        for _ in 0..count {
            let (provider, reply) = Reply::relayed();
            provider.send(self.opening.clone()).unwrap();
            upstream.next(reply);
            streams.push(Stream { provider, client: proxy.open(&self.ask).await.until(Answer::OPENING).await });
        }
        streams
    }

    /// Ends the streams, and counts the replies that are not the whole answer.
    pub async fn close(&self, streams: Vec<Stream>) -> usize {
        let mut broken = 0;
        for Stream { provider, client } in streams {
            let _ = provider.send(self.ending.clone());
            drop(provider);
            broken += usize::from(!self.ask.read(&client.finish().await).is_answer(&self.answer));
        }
        broken
    }
}

/// Reads one more piece, and counts the paced events in it.
pub async fn read_events(client: &mut Receiving) -> usize {
    let before = client.so_far.body.len();
    assert!(client.read().await, "the stream ended early: {:?}", client.so_far);
    client.so_far.body[before..].iter().filter(|byte| char::from(**byte) == MARK).count()
}

#[derive(Default)]
struct Tally {
    events: usize,
    /// Events that reached the client in one piece of their own.
    alone: usize,
    broken_replies: usize,
    elapsed: Duration,
}

pub async fn events(bench: &Bench, verdict: &mut Verdict) {
    if !bench.begins("Paced events: CPU for each, with 50 streams that each get one every 10 ms") {
        return;
    }
    let _apart = Apart::new();
    let upstreams = TRANSPORTS.map(StandIn::start);
    let proxies = join_all(upstreams.iter().map(|upstream| Apart::launch(bench).upstream(upstream).start())).await;
    let mut tally = Tally::default();
    for (protocol, form) in PAIRS {
        let script = Script::new(protocol, form, bench.cpu.div_duration_f64(PAUSE).max(10.0) as usize);
        // By turns, so that drift in the machine's speed falls on all.
        let mut rounds = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            for ((proxy, upstream), costs) in proxies.iter().zip(&upstreams).zip(&mut rounds) {
                costs.push(round(proxy, upstream, &script, &mut tally).await);
            }
        }
        let [plain, tls, http2] = rounds.map(median);
        let beside_plain = |micros: f64| format!("{micros:.1} µs ({:.2} times)", micros / plain);
        let figures = format!("plain {plain:.1} µs, TLS {}, HTTP/2 {}", beside_plain(tls), beside_plain(http2));
        let pair = format!("{} {}", protocol.name(), form.route());
        verdict.check(tls.max(http2) <= MOST_OVER_PLAIN * plain, format!("paced {pair}: {figures}"));
    }

    let Tally { events, alone, broken_replies, elapsed } = tally;
    let apart = elapsed.as_secs_f64() * 1000.0 * STREAMS as f64 / events as f64;
    verdict.check(alone == events, format!("{alone} of {events} events came alone, a stream's {apart:.1} ms apart"));
    verdict.check(broken_replies == 0, format!("{broken_replies} paced replies were not whole"));
    let (connections, requests) = (upstreams[2].connections(), upstreams[2].take());
    let over_http2 = requests.iter().filter(|seen| format!("{:?}", seen.version) == "HTTP/2.0").count();
    verdict
        .check(over_http2 == requests.len(), format!("HTTP/2 took {over_http2} streams on {connections} connections"));
}

/// Microseconds of CPU for each event. Each is read by its client before the next is sent on any stream, so no two
/// share a write, not even on one HTTP/2 connection.
async fn round(proxy: &Proxy, upstream: &StandIn, script: &Script, tally: &mut Tally) -> f64 {
    let mut streams = script.open(proxy, upstream, STREAMS).await;
    let process = Resources(proxy.pid());
    let (cpu_before, start) = (process.exact_cpu(), Instant::now());
    let mut due = start;
    for event in &script.events {
        for stream in &mut streams {
            due += PAUSE / STREAMS as u32;
            // Tokio's timers count in whole milliseconds.
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            stream.provider.send(event.clone()).unwrap();
            tally.alone += usize::from(read_events(&mut stream.client).await == 1);
        }
    }
    let (cpu, events) = (process.exact_cpu().saturating_sub(cpu_before), STREAMS * script.events.len());
    tally.elapsed += start.elapsed();
    tally.events += events;
    tally.broken_replies += script.close(streams).await;
    cpu.as_secs_f64() * 1e6 / events as f64
}
