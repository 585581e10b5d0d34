//! Long and heavy runs against the real binary. Linux only, since it reads `/proc`.

mod memory;
mod mixed;
mod streams;
mod traffic;

use std::process::ExitCode;

use tolmach_testkit::{Launch, Verdict};

const USAGE: &str = "usage: tolmach-soak BINARY PART=SIZE...
  mixed=REQUESTS    mixed requests with faults, aborts, slow readers and reloads
  streams=STREAMS   streams held open at once
  sigterm=STREAMS   SIGTERM under open streams
  memory=REQUESTS   oversize input, then this many 30 MB requests at once";

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let Some((binary, parts @ [_, ..])) = arguments.split_first() else { return usage() };
    let mut verdict = Verdict::default();
    for part in parts {
        let Some((name, Ok(size @ 1..))) = part.split_once('=').map(|(name, size)| (name, size.parse())) else {
            return usage();
        };
        println!("\n{part}");
        let launch = Launch::new(binary);
        match name {
            "mixed" => mixed::run(launch, size, &mut verdict).await,
            "streams" => streams::hold(launch, size, &mut verdict).await,
            "sigterm" => streams::terminate(launch, size, &mut verdict).await,
            "memory" => memory::run(launch, size, &mut verdict).await,
            _ => return usage(),
        }
    }
    verdict.conclude()
}

fn usage() -> ExitCode {
    eprintln!("{USAGE}");
    ExitCode::from(2)
}
