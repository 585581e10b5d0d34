//! Each feature at its usual size and at ten times it, to find a cost that grows faster than its input.

use std::time::Duration;

use serde_json::json;
use tolmach_testkit::Protocol::{Chat, Converse, Messages, Responses};
use tolmach_testkit::*;

use crate::cases::{self, Case};
use crate::meter::Bench;
use crate::workloads::prose;

pub const SCALES: [usize; 2] = [1, 10];
/// Buffers grow by doubling, so linear growth can show as up to twice itself.
const MOST_GROWTH: f64 = 20.0;

/// Prints a section's heading. Its rows are many, so the bench that is returned spends less on each figure.
pub fn begin(bench: &Bench, subject: &str) -> Option<Bench> {
    let title = format!("Growth of {subject}: CPU at the usual size, and at ten times it");
    bench.begins(&title).then(|| Bench { cpu: (bench.cpu / 4).max(Duration::from_millis(10)), ..bench.clone() })
}

/// `micros` measures the size that has this index in `SCALES`.
pub async fn row(verdict: &mut Verdict, name: &str, micros: impl AsyncFn(usize) -> Result<f64, String>) {
    let both = async || Ok::<_, String>((micros(0).await?, micros(1).await?));
    let mut figures = both().await;
    // A busy host slows single figures at random.
    if figures.as_ref().is_ok_and(|(usual, large)| large / usual > MOST_GROWTH) {
        figures = both().await;
    }
    match figures {
        Ok((usual, large)) => {
            let growth = large / usual;
            verdict.check(growth <= MOST_GROWTH, format!("{name:66}{usual:>7.0} µs{large:>8.0} µs{growth:>6.1} times"));
        }
        Err(failure) => verdict.check(false, format!("{name}: {failure}")),
    }
}

pub async fn requests(bench: &Bench, verdict: &mut Verdict) {
    for (subject, rows) in [("generation", cases::generation()), ("side endpoints", cases::side_endpoints())] {
        let Some(bench) = begin(bench, subject) else { continue };
        for (name, case) in rows {
            // A proxy for each row, so that none meets what another taught it.
            let upstream = StandIn::plain().forgetful();
            let proxy = launch(&bench, &upstream).start().await;
            row(verdict, &name, async |at| cost(&bench, &proxy, &upstream, case(SCALES[at])).await).await;
        }
    }
}

/// The features that take a setting or an identity.
pub async fn settings(bench: &Bench, verdict: &mut Verdict) {
    let Some(bench) = begin(bench, "a 50 KB chat request under a setting") else { return };
    let (upstream, identity) = (StandIn::plain().forgetful(), StandIn::plain());
    identity.always(Reply::json(200, json!({"access_token": "token", "expires_in": 3600})));
    let capturing = |when| launch(&bench, &upstream).config(format!("[capture]\nwhen = '{when}'"));
    let with_entra_id = (bench.launch().config(azure(&upstream)))
        .env("IDENTITY_ENDPOINT", identity.url())
        .env("IDENTITY_HEADER", "secret");
    for (name, launch) in [
        ("for scale: Azure with a key", launch(&bench, &upstream)),
        ("Azure with an Entra ID token", with_entra_id),
        ("captures of errors, with none to keep", capturing("errors")),
        ("captures of every request", capturing("all")),
    ] {
        let proxy = launch.start().await;
        let case = |at: usize| cases::plain(Chat.ask("azure/gpt-4o"), Form::Chat, SCALES[at]);
        row(verdict, name, async |at| cost(&bench, &proxy, &upstream, case(at)).await).await;
    }
}

pub async fn stored_responses(bench: &Bench, verdict: &mut Verdict) {
    let Some(bench) = begin(bench, "reading a stored response") else { return };
    let upstream = StandIn::plain().forgetful();
    let proxy = launch(&bench, &upstream).start().await;
    row(verdict, "50 KB of output, to a prompt of 50 KB", async |at| {
        let words = (0..500 * SCALES[at]).map(|_| prose(100)).chain([cases::LAST.to_owned()]);
        upstream.always(Reply::answer(Answer::saying(words)));
        let ask = cases::conversation(Responses.ask("to-converse").with("store", true), SCALES[at]);
        let stored = proxy.send(ask.request()).await.json();
        let request = Request::get(&format!("/v1/responses/{}", stored["id"].as_str().unwrap_or_default()));
        let is_right = |reply: &Received| reply.text().contains(cases::LAST);
        Ok(bench.measure(&proxy, &upstream, &request, is_right).await?.micros)
    })
    .await;
}

async fn cost(bench: &Bench, proxy: &Proxy, upstream: &StandIn, case: Case) -> Result<f64, String> {
    case.serve(upstream);
    // Whatever the proxy learns, it learns here.
    proxy.send(&case.request).await;
    Ok(bench.measure(proxy, upstream, &case.request, |reply| case.is_right(reply)).await?.micros)
}

fn azure(upstream: &StandIn) -> String {
    format!("[providers.azure]\nkind = 'azure'\nbase_url = '{}'", upstream.url())
}

fn launch(bench: &Bench, upstream: &StandIn) -> Launch {
    let launch = bench.launch().config(azure(upstream)).config("api_key = { env = 'PROVIDER_KEY' }");
    launch.env("AWS_BEARER_TOKEN_BEDROCK", API_KEY).upstream(upstream)
}

pub async fn commands(bench: &Bench, verdict: &mut Verdict) {
    let Some(bench) = begin(bench, "tolmach translate, start-up included") else { return };
    let upstream = StandIn::plain().forgetful();
    let offline = launch(&bench, &upstream);
    let translate = async |protocol: Protocol, model: &str, Case { request, .. }| {
        let arguments = ["translate", "--config", "tolmach.toml", "--from", protocol.name(), "--model", model];
        bench.command(&offline, &arguments, &request.body, cases::LAST).await
    };
    row(verdict, "converse to-chat, 50 KB", async |at| {
        translate(Converse, "to-chat", cases::plain(Converse.ask("to-chat"), Form::Chat, SCALES[at])).await
    })
    .await;
    row(verdict, "messages to-gemini, 300 deferred tools", async |at| {
        translate(Messages, "to-gemini", cases::deferred(Messages, Form::Gemini, SCALES[at])).await
    })
    .await;

    let requests = SCALES.map(|scale| cases::plain(Chat.ask("to-invoke"), Form::Invoke, scale));
    let replies = SCALES.map(|scale| cases::researched(Responses, Form::Messages, "to-messages", scale));
    for (name, cases, option) in [
        ("--capture, chat to-invoke, 50 KB", requests, None),
        ("--capture --reply, responses to-messages, 30 citations", replies, Some("--reply")),
    ] {
        row(verdict, name, async |at| {
            let (launch, file) = capture(&bench, &upstream, &cases[at]).await;
            let arguments = Vec::from_iter(["translate", "--capture", &file].into_iter().chain(option));
            bench.command(&launch, &arguments, &[], cases::LAST).await
        })
        .await;
    }
}

/// Sends the request through a proxy that captures it, and returns that proxy's home and the file.
async fn capture(bench: &Bench, upstream: &StandIn, case: &Case) -> (Launch, String) {
    case.serve(upstream);
    let proxy = launch(bench, upstream).config("[capture]\nwhen = 'all'").start().await;
    assert!(case.is_right(&proxy.send(&case.request).await));
    let find = async || {
        let paths = std::fs::read_dir(proxy.path("captures")).ok()?.map(|entry| entry.unwrap().path());
        // A file is hidden until it is whole.
        paths.map(|path| path.display().to_string()).find(|path| !path.contains("captures/."))
    };
    let file = eventually("the capture", find).await;
    (proxy.kill(), file)
}
