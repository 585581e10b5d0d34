//! One workload's table: a row for each client, a column for each upstream form.

use tolmach_testkit::{API_KEY, Form, StandIn, Verdict};

use crate::meter::{Bench, median};
use crate::workloads::Workload;

pub async fn print(bench: &Bench, workload: &Workload, verdict: &mut Verdict) {
    if !bench.begins(&format!(
        "{}: CPU for one request, and ns for each byte read and written",
        workload.title
    )) {
        return;
    }
    let upstream = StandIn::plain().forgetful();
    // A Bedrock API key takes the place of signing, which has rows of its own.
    let proxy =
        bench.launch().env("AWS_BEARER_TOKEN_BEDROCK", API_KEY).upstream(&upstream).start().await;
    println!("  {:18}{}", "", Form::ALL.map(|form| format!("{:>19}", form.route())).concat());

    let (mut costs, mut failures) = (Vec::new(), Vec::new());
    for (client, job_for) in &workload.rows {
        print!("  {client:18}");
        for form in Form::ALL {
            let pair = format!("{client} {}", form.route());
            match bench.generation(&proxy, &upstream, &job_for(form), &workload.answer).await {
                Ok(cost) => {
                    print!("{cost}");
                    costs.push((pair, cost.nanos_per_byte()));
                }
                Err(failure) => {
                    print!("{:>19}", "failed");
                    failures.push(format!("{pair}: {failure}"));
                }
            }
        }
        println!();
    }
    for failure in failures {
        verdict.check(false, format!("{}: {failure}", workload.title));
    }
    let median = median(costs.iter().map(|(_, cost)| *cost).collect());
    let dear = costs
        .iter()
        .filter(|(_, cost)| *cost > 2.0 * median)
        .map(|(pair, cost)| format!("{pair} {:.1}x", cost / median));
    let dear = Vec::from_iter(dear);
    verdict.check(
        dear.is_empty(),
        format!("{}: pairs above twice the median of {median:.2} ns: {dear:?}", workload.title),
    );
}
