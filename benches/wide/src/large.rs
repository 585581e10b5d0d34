//! What a large request does to memory and to other streams.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tolmach_testkit::*;

use crate::meter::{Bench, median};
use crate::workloads::with_large_image;

const HELD_STREAMS: usize = 8;
const ROUNDS: usize = 9;
const ALLOWED_DELAY_MS: f64 = 5.0;

pub async fn memory(bench: &Bench, verdict: &mut Verdict) {
    if !bench.begins("Memory for a 20 MB request, as a multiple of its size") {
        return;
    }
    let (upstream, never, with_image) = (StandIn::plain().forgetful(), Gate::default(), with_large_image());
    upstream.always(Reply::default().held(Moment::MidStream, &never));
    for (protocol, form) in Protocol::ALL.into_iter().cycle().zip(Form::ALL) {
        let proxy = bench.launch().upstream(&upstream).start().await;
        let (process, ask) = (Resources(proxy.pid()), protocol.ask(form.route()).streamed());
        let open = async |request: &Request| proxy.open(request).await.until(Answer::OPENING).await;
        let mut streams = vec![open(&ask.request()).await];
        let (request, at_rest) = (with_image(ask).request(), process.resident_mb());
        let size = request.body.len() as f64 / f64::from(1 << 20);

        streams.push(open(&request).await);
        let peak = (process.peak_mb() - at_rest) / size;
        // The allocator keeps freed pages for a while, so what a stream holds shows in the growth with further ones.
        let mut resident = Vec::new();
        for _ in 0..2 {
            for _ in 0..HELD_STREAMS {
                streams.push(open(&request).await);
            }
            resident.push(process.peak_mb());
        }
        let held = (resident[1] - resident[0]) / HELD_STREAMS as f64 / size;
        let pair = format!("{} {}", protocol.name(), form.route());
        verdict
            .check(peak < 3.0 && held < 0.25, format!("{pair}: peaks at {peak:.2}; each open stream adds {held:.2}"));
    }
}

pub async fn upload(bench: &Bench, verdict: &mut Verdict) {
    if !bench.begins("Memory for a 25 MB upload, as a multiple of its size") {
        return;
    }
    let mut recording = vec![0; 25_000_000];
    fastrand::fill(&mut recording);
    let form = |file| Request::form("/v1/audio/transcriptions", &[("model", "openai/whisper-1")], ("file", file));
    for (name, transport, piece_size) in [
        ("plain HTTP", Transport::Plain, None),
        ("with no Content-Length", Transport::Plain, Some(64 << 10)),
        ("to a provider over TLS", Transport::Tls, None),
        ("to a provider over HTTP/2", Transport::Http2, None),
    ] {
        let upstream = StandIn::start(transport).forgetful();
        upstream.always(Reply::json(200, json!({"text": "Hello"})));
        let proxy = bench.launch().upstream(&upstream).start().await;
        assert_eq!(proxy.send(form(&recording[..1])).await.status, 200);
        let process = Resources(proxy.pid());
        let at_rest = process.resident_mb();

        let reply = proxy.send(Request { piece_size, ..form(&recording) }).await;
        assert!(reply.json()["text"] == "Hello" && upstream.bytes() > recording.len(), "{reply:?}");
        let peak = (process.peak_mb() - at_rest) * f64::from(1 << 20) / recording.len() as f64;
        verdict.check(peak < 2.0, format!("{name}: peaks at {peak:.2}"));
    }
}

pub async fn delay(bench: &Bench, verdict: &mut Verdict) {
    if !bench.begins("Delay of another stream's events by a 20 MB request, on one worker thread") {
        return;
    }
    let ticking = StandIn::plain().forgetful();
    let tick = Form::Chat.frames(&Answer::saying(["tick"])).swap_remove(1);
    let ticks = std::iter::repeat_n([Step::Send(tick), Step::Sleep(Duration::from_millis(1))], 1_000_000);
    ticking.always(Reply::stream(ticks.flatten()));

    // The large requests and their upstream get a thread of their own, so that they cannot delay the measuring.
    let launch = bench.launch().config("threads = 1").config(ticking.providers("-ticking"));
    let request = with_large_image()(Protocol::Chat.ask("to-invoke")).request();
    let (started, address) = oneshot::channel();
    let (spans_sender, mut spans) = oneshot::channel();
    let (finished, may_stop) = oneshot::channel::<()>();
    let loader = std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let upstream = StandIn::plain().forgetful();
            let proxy = launch.upstream(&upstream).start().await;
            started.send(proxy.address).unwrap();
            spans_sender.send(load(&proxy, &request).await).unwrap();
            let _ = may_stop.await;
        });
    });

    let ask = Protocol::Messages.ask(&Form::Chat.target("-ticking")).streamed();
    let mut stream = Connection::open(address.await.unwrap()).await.unwrap().into_receiving(ask.request()).await;
    let mut arrivals = Vec::new();
    let spans = loop {
        tokio::select! {
            spans = &mut spans => break spans.unwrap(),
            goes_on = stream.read() => assert!(goes_on, "{:?}", stream.so_far),
        }
        arrivals.push(Instant::now());
    };
    drop(finished);
    loader.join().unwrap();

    let longest_gap = |(start, end): &Span| {
        let gaps = arrivals.windows(2).filter(|pair| pair[1] > *start && pair[0] < *end).map(|pair| pair[1] - pair[0]);
        gaps.max().unwrap_or(*end - *start).as_secs_f64() * 1000.0
    };
    let [quiet, loaded] = spans.map(|spans| median(spans.iter().map(longest_gap).collect()));
    let condition = format!("the longest gap between events is {loaded:.1} ms during one, and {quiet:.1} ms otherwise");
    verdict.check(loaded - quiet < ALLOWED_DELAY_MS, condition);
}

type Span = (Instant, Instant);

/// Pauses and large requests by turns. Returns when the pauses were, and when the requests.
async fn load(proxy: &Proxy, request: &Request) -> [Vec<Span>; 2] {
    let (mut quiet, mut loaded) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let start = Instant::now();
        sleep(Duration::from_millis(100)).await;
        let middle = Instant::now();
        assert_eq!(proxy.send(request).await.status, 200);
        quiet.push((start, middle));
        loaded.push((middle, Instant::now()));
    }
    [quiet, loaded]
}
