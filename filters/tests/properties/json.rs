//! The JSON index, against `serde_json`.

use fastrand::Rng;
use serde_json::Value;
use tolmach_filters::Context;
use tolmach_oracle::form::text_of;
use tolmach_oracle::fuzz::json_is_judged_alike;
use tolmach_oracle::pair::Pair;
use tolmach_oracle::wire;

use crate::effort;

const IN_STRINGS: [&str; 20] = [
    r"\\",
    r#"\""#,
    r"\n",
    r"\/",
    r"\b",
    r"\u0041",
    r"\u00e9",
    r"\uD83D\ude00",
    r"\\\\\\",
    "é",
    "😀",
    "\u{7f}",
    r"\ud83d",
    r"\",
    "\"",
    "\n",
    "\u{1f}",
    r"\x",
    r"\u12",
    r"\u00g0",
];
/// The first so many of those are sound in any order.
const SOUND: usize = 12;

const TOKENS: [&str; 24] = [
    "{", "}", "[", "]", ",", ":", "\"a\"", "\"a\":", "0", "1", "-", ".", "e", "E+", "true", "false", "null", "nul",
    " ", "\r\n", "\u{c}", "{}", "[]", "\u{feff}",
];

/// Strings are scanned 16 and then 32 bytes at a time.
#[test]
fn every_two_escapes_are_judged_alike_at_every_offset() {
    for (offset, padding) in (0..70).flat_map(|offset| [(offset, 0), (offset, 40)]) {
        let (before, after) = ("a".repeat(offset), "n".repeat(padding));
        for first in IN_STRINGS {
            for second in IN_STRINGS {
                json_is_judged_alike(format!(r#"{{"k":"{before}{first}{second}{after}"}}"#).as_bytes());
            }
        }
    }
}

#[test]
fn runs_of_tokens_are_judged_alike() {
    let mut rng = Rng::with_seed(0);
    for _ in 0..20_000 * effort() {
        let run: String = (0..rng.u8(..7)).map(|_| TOKENS[rng.usize(..TOKENS.len())]).collect();
        json_is_judged_alike(run.as_bytes());
        json_is_judged_alike(format!(r#"{{"k":{run}}}"#).as_bytes());
    }
}

#[test]
fn a_string_means_the_same_upstream() {
    let mut rng = Rng::with_seed(0);
    for pair in Pair::matrix().filter(|pair| pair.client.name() == "chat").cycle().take(600 * effort() as usize) {
        let run = |_| "n".repeat(rng.usize(..3) * rng.usize(..12)) + IN_STRINGS[rng.usize(..SOUND)];
        let string = format!("\"a{}\"", (0..12).map(run).collect::<String>());
        let request = format!(r#"{{"model":"m","messages":[{{"role":"user","content":{string}}}]}}"#);
        let sent = pair.translate(request.as_bytes(), false, &Context::default()).unwrap();
        let body = serde_json::from_slice(&sent.request.body).unwrap();
        let received = wire::server(pair.target.api()).read_request(&body);
        assert_eq!(string.parse::<Value>().unwrap(), text_of(received.pieces()));
    }
}
