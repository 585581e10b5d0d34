//! Input that would exhaust memory, on default limits. The process's peak is held against the cap.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tolmach_testkit::*;

const CAP_MB: f64 = 512.0;
const QUICK: Duration = Duration::from_secs(5);

pub async fn run(launch: Launch, simultaneous: usize, verdict: &mut Verdict) {
    let upstream = StandIn::plain().forgetful();
    let proxy = launch.upstream(&upstream).start().await;
    let ask = Protocol::Chat.ask("to-invoke").saying("PROMPT").streamed();
    let body = ask.body().to_string();
    let of_size = |size: usize| ask.request().body(body.replace("PROMPT", &"x".repeat(size)));
    let bomb = ask.request().header("content-encoding", "zstd").body(zstd_spaces(4 << 30));
    let nested = body.replacen('{', &format!(r#"{{"extra":{}{},"#, "[".repeat(100_000), "]".repeat(100_000)), 1);

    let refusals = [
        ("a 600 MB body", of_size(600_000_000), 413),
        ("a 600 MB body with no length", of_size(600_000_000).in_pieces(1 << 20), 413),
        ("a compressed body that expands to 4 GiB", bomb.clone(), 413),
        ("100,000 nested arrays", ask.request().body(nested), 400),
    ];
    for (name, request, status) in refusals {
        check_refusal(name, &proxy, &ask, request, status, verdict).await;
    }

    let endless = Protocol::Chat.ask("to-chat").streamed();
    upstream.always(Reply::stream([Step::Send("data: ".into()), Step::Repeat(vec![b'x'; 1 << 16].into())]));
    check_refusal("an endless upstream event", &proxy, &endless, endless.request(), 502, verdict).await;

    // The model takes a while, so that requests pile up.
    upstream.always(Reply::default().at(Moment::BeforeHeader, Step::Sleep(Duration::from_secs(1))));
    let crowds = [
        ("30 MB requests", of_size(30_000_000), "whole"),
        ("30 MB requests with no length", of_size(30_000_000).in_pieces(1 << 20), "whole"),
        ("compressed bodies that expand to 4 GiB", bomb, "413"),
    ];
    for (name, request, admitted) in crowds {
        let start = Instant::now();
        let mut ends = BTreeMap::<_, usize>::new();
        for reply in join_all((0..simultaneous).map(|_| send(&proxy, request.clone()))).await {
            *ends.entry(describe(&ask, reply)).or_default() += 1;
        }
        // Requests that could be served must not all be turned away.
        let holds = (admitted != "whole" || ends.contains_key(admitted))
            && ends.keys().all(|end| end == admitted || end == "503 with Retry-After");
        let peak = Resources(proxy.pid()).peak_mb();
        verdict.check(
            holds,
            format!("{simultaneous} simultaneous {name}: {ends:?} in {:.1?}; peak {peak:.0} MB", start.elapsed()),
        );
    }

    verdict.check(proxy.ask(&ask).await.is_answer(&Answer::default()), "the process goes on serving");
    let peak = Resources(proxy.pid()).peak_mb();
    verdict.check(peak < CAP_MB, format!("its memory peaked at {peak:.0} MB, of {CAP_MB}"));
}

async fn check_refusal(name: &str, proxy: &Proxy, ask: &Ask, request: Request, status: u16, verdict: &mut Verdict) {
    let start = Instant::now();
    let end = describe(ask, send(proxy, request).await);
    let time = start.elapsed();
    verdict.check(end == status.to_string() && time < QUICK, format!("{name}: {end} in {time:.0?}"));
}

async fn send(proxy: &Proxy, request: Request) -> std::io::Result<Received> {
    proxy.connect().await.send(request).await
}

fn describe(ask: &Ask, reply: std::io::Result<Received>) -> String {
    let outcome = match reply {
        Ok(reply) => ask.read(&reply),
        Err(error) => return format!("no reply ({error})"),
    };
    match &outcome.end {
        _ if outcome.is_answer(&Answer::default()) => "whole".to_owned(),
        End::Failed(_) if outcome.header("retry-after").is_some() => {
            format!("{} with Retry-After", outcome.status)
        }
        End::Failed(_) => outcome.status.to_string(),
        other => format!("{other:?}"),
    }
}

/// A Zstandard frame (RFC 8878) of run-length blocks, each four bytes for 128 KiB of spaces.
fn zstd_spaces(size: u64) -> Vec<u8> {
    const BLOCK: u64 = 128 << 10;
    const HEADER: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x58];
    let blocks = size / BLOCK;
    let block = |number: u64| {
        let [a, b, c, ..] = (BLOCK << 3 | 1 << 1 | u64::from(number == blocks)).to_le_bytes();
        [a, b, c, b' ']
    };
    HEADER.into_iter().chain((1..=blocks).flat_map(block)).collect()
}
