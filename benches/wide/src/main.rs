//! What each kind of request costs the real binary. Linux only, since it reads `/proc`.

mod capacity;
mod captures;
mod cases;
mod chains;
mod company;
mod cores;
mod features;
mod growth;
mod large;
mod meter;
mod paced;
mod queue;
mod search;
mod table;
mod traces;
mod workloads;

use std::process::ExitCode;
use std::time::Duration;

use tolmach_testkit::Verdict;

use meter::Bench;

const USAGE: &str = "usage: tolmach-bench BINARY [captures=FOLDER] [only=WORD] [cpu_ms=400] [seed=N]
  captures   also time the requests in this folder's JSON files, each {path, headers, body}
  only       run the sections whose title holds this word
  cpu_ms     how much of the proxy's CPU time to spend on each figure
  seed       of the generated text; fresh by default";

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Some((bench, captures)) = parse(std::env::args().skip(1)) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    println!("seed={}", bench.seed);
    fastrand::seed(bench.seed);

    let mut verdict = Verdict::default();
    for workload in workloads::all() {
        table::print(&bench, &workload, &mut verdict).await;
    }
    if let Some(folder) = captures {
        table::print(&bench, &captures::workload(&folder), &mut verdict).await;
    }
    features::transports(&bench).await;
    paced::events(&bench, &mut verdict).await;
    features::side_routes(&bench).await;
    features::translate_command(&bench).await;
    growth::requests(&bench, &mut verdict).await;
    growth::settings(&bench, &mut verdict).await;
    growth::stored_responses(&bench, &mut verdict).await;
    growth::commands(&bench, &mut verdict).await;
    company::reports(&bench, &mut verdict).await;
    features::keys(&bench, &mut verdict).await;
    features::team(&bench, &mut verdict).await;
    queue::burst(&bench, &mut verdict).await;
    traces::cost(&bench, &mut verdict).await;
    search::rounds(&bench, &mut verdict).await;
    features::threads(&bench, &mut verdict).await;
    chains::last_turn(&bench, &mut verdict).await;
    large::memory(&bench, &mut verdict).await;
    large::upload(&bench, &mut verdict).await;
    large::delay(&bench, &mut verdict).await;
    capacity::one_core(&bench, &mut verdict).await;
    verdict.conclude()
}

fn parse(mut arguments: impl Iterator<Item = String>) -> Option<(Bench, Option<String>)> {
    let binary = arguments.next()?;
    let mut bench = Bench { binary, only: String::new(), cpu: Duration::from_millis(400), seed: fastrand::u64(..) };
    let mut captures = None;
    for argument in arguments {
        match argument.split_once('=')? {
            ("captures", folder) => captures = Some(folder.to_owned()),
            ("only", word) => bench.only = word.to_lowercase(),
            ("cpu_ms", number) => bench.cpu = Duration::from_millis(number.parse().ok()?),
            ("seed", number) => bench.seed = number.parse().ok()?,
            _ => return None,
        }
    }
    Some((bench, captures))
}
