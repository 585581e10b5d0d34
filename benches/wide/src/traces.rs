//! What traces add to a small request, the exporter's thread included.

use serde_json::json;
use tolmach_testkit::Protocol::Chat;
use tolmach_testkit::*;

use crate::meter::{Bench, Job, median};
use crate::workloads::{prose, short_answer};

pub async fn cost(bench: &Bench, verdict: &mut Verdict) {
    if !bench.begins("Traces (1 KB, chat to-invoke)") {
        return;
    }
    let (upstream, collector) = (StandIn::plain().forgetful(), StandIn::plain().forgetful());
    collector.always(Reply::json(200, json!({})));
    let traced = || bench.launch().env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    let launches = [bench.launch(), traced().env("OTEL_TRACES_SAMPLER", "always_off"), traced()];
    let proxies = join_all(launches.map(|launch| launch.upstream(&upstream).start())).await;
    let (job, answer) = (Job::new(Form::Invoke, Chat.ask("to-invoke").saying(&prose(900))), short_answer());

    // By turns, so that drift in the machine's speed falls on all.
    let mut rounds = [const { Vec::new() }; 3];
    for _ in 0..7 {
        for (proxy, costs) in proxies.iter().zip(&mut rounds) {
            costs.push(bench.generation(proxy, &upstream, &job, &answer).await.unwrap().micros);
        }
    }
    let [off, unsampled, sampled] = rounds.map(median);
    for (name, micros) in [("off", off), ("on, and no request sampled", unsampled), ("every request sampled", sampled)]
    {
        println!("  {name:56}{micros:>9.1} µs");
    }
    let added = (sampled / off - 1.0) * 100.0;
    verdict.check(added < 15.0, format!("traces add {added:.1}% at full sampling"));

    // Dropping spans would be cheaper than sending them.
    let spans = async |result| proxies[2].metrics().await.sum("tolmach_spans_total", &[("result", result)]);
    let made = 2.0 * proxies[2].metrics().await.sum("tolmach_requests_total", &[]);
    until("the last spans to be sent", async || spans("exported").await + spans("dropped").await >= made).await;
    let exported = spans("exported").await;
    verdict.check(exported >= made, format!("the collector took {exported} of {made} spans"));
}
