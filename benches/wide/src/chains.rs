//! What a long chain of stored responses costs, beside sending its history with each request.

use serde_json::json;
use tolmach_testkit::Protocol::Responses;
use tolmach_testkit::*;

use crate::meter::{Bench, Job, median};
use crate::workloads::{prose, short_answer};

const TURNS: usize = 300;
const ROUNDS: usize = 5;
const MOST_OVER_HISTORY: f64 = 1.5;

pub async fn last_turn(bench: &Bench, verdict: &mut Verdict) {
    if !bench.begins("A chain's 300th turn, beside the same request with its whole history") {
        return;
    }
    let answer = short_answer();
    for form in [Form::Invoke, Form::Gemini, Form::Chat] {
        let upstream = StandIn::plain().forgetful();
        let proxy = bench.launch().env("AWS_BEARER_TOKEN_BEDROCK", API_KEY).upstream(&upstream).start().await;
        upstream.always(Reply::answer(answer.clone()));
        let jobs = last_requests(&proxy, form).await;

        // By turns, so that drift in the machine's speed falls on both.
        let mut rounds = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (job, costs) in jobs.iter().zip(&mut rounds) {
                costs.push(bench.generation(&proxy, &upstream, job, &answer).await.unwrap().micros);
            }
        }
        let [chained, whole] = rounds.map(median);
        let (ratio, size) = (chained / whole, jobs[1].request.body.len() / 1000);
        let figures = format!("{chained:.0} µs, against {whole:.0} µs for the {size} KB history: {ratio:.2} times");
        verdict.check(ratio < MOST_OVER_HISTORY, format!("{}: {figures}", form.route()));
    }
}

/// Takes all turns but the last, and returns that one as a chained request and with its history.
async fn last_requests(proxy: &Proxy, form: Form) -> [Job; 2] {
    let (mut items, mut ask) = (Vec::new(), Responses.ask(form.route()).with("store", true));
    for turn in 1..=TURNS {
        let question = json!({"role": "user", "content": prose(400)});
        ask = ask.with("input", json!([question]));
        items.push(question);
        if turn < TURNS {
            let response = proxy.send(ask.request()).await.json();
            items.extend(response["output"].as_array().expect("a response").iter().cloned());
            ask = ask.with("previous_response_id", response["id"].clone());
        }
    }
    // A client that keeps its own history has no use for a stored copy.
    let whole = Responses.ask(form.route()).with("store", false).with("input", items);
    [ask, whole].map(|ask| Job::new(form, ask))
}
