//! The fuzz targets. An input is [`SWITCHES`] bytes that choose the pair and the circumstances,
//! then lines, which are mostly JSON.

mod chains;
mod mutate;
mod replies;
mod requests;
mod side;
mod tasks;

use serde::de::IgnoredAny;
use serde_json::Value;
use tolmach_filters::Error;

pub use mutate::mutate;
pub use side::json_is_judged_alike;

use crate::pair::CLIENTS;

pub const SWITCHES: usize = 4;

pub struct FuzzTarget {
    pub name: &'static str,
    check: fn([u8; SWITCHES], &[u8]),
    /// Paragraphs, each opening with its first two switches as numbers.
    seeds: &'static str,
}

pub static FUZZ_TARGETS: [FuzzTarget; 6] = [
    FuzzTarget { name: "requests", check: requests::check, seeds: include_str!("../../seeds/requests.txt") },
    FuzzTarget { name: "sse", check: replies::sse, seeds: include_str!("../../seeds/sse.txt") },
    FuzzTarget {
        name: "event-stream",
        check: replies::event_stream,
        seeds: include_str!("../../seeds/event-stream.txt"),
    },
    FuzzTarget { name: "side", check: side::check, seeds: include_str!("../../seeds/side.txt") },
    FuzzTarget { name: "tasks", check: tasks::check, seeds: include_str!("../../seeds/tasks.txt") },
    FuzzTarget { name: "chains", check: chains::check, seeds: include_str!("../../seeds/chains.txt") },
];

impl FuzzTarget {
    pub fn run(&self, input: &[u8]) {
        if let Some((switches, lines)) = input.split_first_chunk() {
            (self.check)(*switches, lines);
        }
    }

    pub fn seeds(&self) -> Vec<Vec<u8>> {
        let seed = |paragraph: &str| {
            let (heading, lines) = paragraph.split_once('\n').expect("a heading");
            let mut input: Vec<u8> = heading.split(' ').map_while(|n| n.parse().ok()).collect();
            input.resize(SWITCHES, 0);
            input.extend(lines.trim_end().as_bytes());
            input
        };
        self.seeds.split("\n\n").map(seed).collect()
    }
}

fn pick<T>(choices: &[T], switch: u8) -> &T {
    &choices[usize::from(switch) % choices.len()]
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| byte == b'\n')
}

/// By the grammar alone: no limit on depth or numbers, and lone surrogates pass.
fn is_json(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
}

fn assert_json(bytes: &[u8]) {
    assert!(is_json(bytes), "not JSON: {}", String::from_utf8_lossy(bytes));
}

fn assert_presentable(error: &Error) {
    for client in CLIENTS {
        let response = error.response(client);
        assert!((400..600).contains(&response.status().as_u16()), "{error:?}");
        let body: Value = serde_json::from_slice(response.body()).expect("an error in JSON");
        let holder = if client.is_bedrock() { &body } else { &body["error"] };
        assert!(holder["message"].is_string(), "{body}");
        assert_eq!(response.headers().contains_key("x-amzn-errortype"), client.is_bedrock());
    }
}
