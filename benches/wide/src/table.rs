//! One workload's table: a row for each client, a column for each upstream form.

use tolmach_testkit::{API_KEY, Form, StandIn, Verdict};

use crate::meter::{Bench, median};
use crate::workloads::Workload;

const MOST_OVER_MEDIAN: f64 = 2.0;
/// A busy host slows single figures at random, while a pair that is really dear is dear each time.
const SECOND_LOOKS: usize = 2;

pub async fn print(bench: &Bench, workload: &Workload, verdict: &mut Verdict) {
    if !bench.begins(&format!("{}: CPU for one request, and ns for each byte read and written", workload.title)) {
        return;
    }
    let upstream = StandIn::plain().forgetful();
    // A Bedrock API key takes the place of signing, which has rows of its own.
    let proxy = bench.launch().env("AWS_BEARER_TOKEN_BEDROCK", API_KEY).upstream(&upstream).start().await;
    println!("  {:18}{}", "", Form::ALL.map(|form| format!("{:>19}", form.route())).concat());

    let (mut costs, mut failures) = (Vec::new(), Vec::new());
    for (client, job_for) in &workload.rows {
        print!("  {client:18}");
        for form in Form::ALL {
            let pair = format!("{client} {}", form.route());
            match bench.generation(&proxy, &upstream, &job_for(form), &workload.answer).await {
                Ok(cost) => {
                    print!("{cost}");
                    if is_comparable(workload, form) {
                        costs.push((client, job_for, form, cost.nanos_per_byte()));
                    }
                }
                Err(failure) => {
                    print!("{:>19}", "failed");
                    failures.push(format!("{pair}: {failure}"));
                }
            }
        }
        println!();
    }
    if !is_comparable(workload, Form::Gemini) {
        println!("  to-gemini is not compared: it sends a call as one event, so a request's fixed cost dominates");
    }
    for failure in failures {
        verdict.check(false, format!("{}: {failure}", workload.title));
    }
    let mut ratios = Vec::new();
    for &(client, job_for, form, mut cost) in &costs {
        let pair = format!("{client} {}", form.route());
        let peers = costs.iter().filter(|(other, ..)| workload.has_like_rows || *other == client);
        let usual = median(peers.map(|(.., cost)| *cost).collect());
        for _ in 0..SECOND_LOOKS {
            if cost > usual * MOST_OVER_MEDIAN
                && let Ok(again) = bench.generation(&proxy, &upstream, &job_for(form), &workload.answer).await
            {
                println!("  {pair}, measured again:{again}");
                cost = cost.min(again.nanos_per_byte());
            }
        }
        ratios.push((pair, cost / usual));
    }
    ratios.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let too_dear = ratios.iter().filter(|(_, ratio)| *ratio > MOST_OVER_MEDIAN).count();
    let dearest = ratios.iter().take(too_dear.max(1)).map(|(pair, ratio)| format!("{pair} {ratio:.2}"));
    let dearest = Vec::from_iter(dearest).join(", ");
    verdict.check(too_dear == 0, format!("{}: dearest, as a multiple of the median: {dearest}", workload.title));
}

fn is_comparable(workload: &Workload, form: Form) -> bool {
    form != Form::Gemini || workload.answer.call.is_none()
}
