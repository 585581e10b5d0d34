//! What one search round adds to a request, beside what one more request would cost.

use serde_json::json;
use tolmach_testkit::Protocol::Responses;
use tolmach_testkit::*;

use crate::meter::{Bench, median, prepared};
use crate::workloads::{prose, short_answer};

const LINK: &str = "https://results.test/";
/// A round is a request to the model, one to the search target, and the results' way into both the prompt and the reply.
const MOST: f64 = 1.25;

pub async fn rounds(bench: &Bench, verdict: &mut Verdict) {
    if !bench.begins("A search round (responses to-invoke, streamed; SearXNG with five results)") {
        return;
    }
    let (upstream, searxng) = (StandIn::plain().forgetful(), StandIn::plain().forgetful());
    let result = |number| json!({"url": format!("{LINK}{number}"), "title": prose(40), "content": prose(200)});
    searxng.always(Reply::json(200, json!({"results": Vec::from_iter((0..5).map(result))})));
    let config = format!("[search]\nsearxng = '{}'", searxng.url());
    let proxy = bench.launch().config(config).upstream(&upstream).start().await;

    let answer = short_answer();
    let call = Call { name: "web_search".into(), arguments: vec![r#"{"query":"tides"}"#.into()] };
    let searching = Answer { text: Vec::new(), call: Some(call), ..Answer::default() };
    let [answering, searching] = [&answer, &searching].map(|answer| prepared(Form::Invoke, answer, true));
    for (name, size) in [("50 KB", 50_000), ("400 KB", 400_000)] {
        let ask =
            Responses.ask("to-invoke").streamed().saying(&prose(size)).with("tools", json!([{"type": "web_search"}]));
        // By turns, so that drift in the machine's speed falls on both.
        let mut costs = [Vec::new(), Vec::new()];
        for searches in [false, true].repeat(5) {
            let (answering, searching) = (answering.clone(), searching.clone());
            upstream.respond_with(move |seen| match searches && !seen.text().contains(LINK) {
                true => searching.clone(),
                false => answering.clone(),
            });
            let is_right = |reply: &Received| {
                ask.read(reply).is_answer(&answer) && reply.text().contains("web_search_call.completed") == searches
            };
            let cost = bench.measure(&proxy, &upstream, &ask.request(), is_right).await.unwrap();
            costs[usize::from(searches)].push(cost.micros);
        }
        let [request, both] = costs.map(median);
        let round = both - request;
        let figures = format!("{name}: a round adds {round:.0} µs, and a request costs {request:.0} µs");
        verdict.check(round <= MOST * request, figures);
    }
}
