//! Any reply, to any client: well-formed output that does not depend on where the reads end, in the
//! client's grammar, and a failure exactly when the client is told of one.

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde_json::Value;
use tolmach_filters::{Api, Context, Incoming, Protocol, Translation};

use super::{SWITCHES, assert_json, assert_presentable, lines, pick};
use crate::fold::fold;
use crate::frames::{checksummed, events, frame, readable};
use crate::pair::{CLIENTS, Pair, TARGETS, deliver, endpoint, generate};

/// Five for each client, which between them ask for all that a reply may have to undo or enforce.
const REQUESTS: &str = include_str!("../../seeds/asked.txt");

/// Each line is an event's data, unless the switches say that the input is raw.
pub(super) fn sse([to, shape, request, options]: [u8; SWITCHES], input: &[u8]) {
    let pair = pair(*pick(&[2, 3, 4, 5, 7, 10, 15], to), request);
    let framed = || lines(input).flat_map(|line| frame(Api::Chat, "", line)).collect();
    let bytes = if shape % 4 < 2 { framed() } else { input.to_vec() };
    check(pair, request / CLIENTS.len() as u8, &bytes, shape % 4 == 3, options);
}

/// Each line is an event's name and its data, or else raw headers and a payload.
pub(super) fn event_stream([to, shape, request, options]: [u8; SWITCHES], input: &[u8]) {
    let pair = pair(*pick(&[0, 1, 6, 11, 13], to), request);
    let message = |line: &[u8]| {
        let (head, data) = line.split_at(line.iter().position(|&byte| byte == b'{').unwrap_or(0));
        match shape % 4 {
            0 => frame(pair.target.api(), &String::from_utf8_lossy(head), data),
            _ => checksummed(head, data),
        }
    };
    let bytes = if shape % 4 < 2 { lines(input).flat_map(message).collect() } else { input.to_vec() };
    check(pair, request / CLIENTS.len() as u8, &bytes, shape % 4 == 3, options);
}

fn pair(target: usize, client: u8) -> Pair {
    Pair { client: *pick(&CLIENTS, client), target: &TARGETS[target] }
}

fn check(pair: Pair, request: u8, bytes: &[u8], is_whole: bool, options: u8) {
    let (streams, beats) = (options & 1 == 0, options & 6 == 2);
    let as_array = streams && pair.client == Protocol::Gemini && options & 6 == 6;
    let Some(Translation { mut reply, api, .. }) = translate(pair, request, streams, as_array) else { return };
    let content_type = if is_whole { "application/json" } else { "text/event-stream" };
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);

    let mut attempt = |read_size: usize| {
        let mut out = Vec::new();
        reply.restart();
        reply.begin(&headers);
        let (sent, outcome) = deliver(&mut reply, bytes.chunks(read_size));
        out.extend(sent);
        reply.take_keepsakes();
        assert_eq!(reply.is_complete(), outcome.is_ok());
        (out, outcome.map_err(|error| assert_presentable(&error)))
    };
    let (mut out, mut outcome) = attempt(usize::MAX);
    assert!(attempt(usize::from(options >> 3) + 1) == (out.clone(), outcome), "the reads matter");
    if beats {
        reply.restart();
        reply.begin(&headers);
        out.clear();
        reply.keep_alive(&mut out);
        let (sent, result) = deliver(&mut reply, [bytes]);
        out.extend(sent);
        outcome = result.map_err(|error| reply.fail(&error, &mut out));
    }

    if !streams || as_array {
        return outcome.map_or((), |()| assert_json(&out));
    }
    let sse = readable(pair.client, &out);
    let events = events(&sse);
    let data = || events.iter().map(|event| event.data).filter(|&data| data != "[DONE]");
    data().for_each(|data| assert_json(data.as_bytes()));
    // A relayed stream is as well formed as its upstream made it.
    let can_fold = data().all(|data| serde_json::from_str::<Value>(data).is_ok());
    // A request with a search may take another of the target's APIs.
    let is_relayed = api.name() == pair.client.name() || (api == pair.target.api() && pair.is_same_protocol());
    if !is_relayed && can_fold && (outcome.is_ok() || !out.is_empty()) {
        assert_eq!(fold(pair.client, &out).is_ok(), outcome.is_ok());
    }
}

fn translate(pair: Pair, request: u8, streams: bool, as_array: bool) -> Option<Translation> {
    let body = REQUESTS.lines().nth(pair.client as usize * 5 + usize::from(request % 5));
    let body = body.expect("a request").replace("STREAM", &streams.to_string());
    let endpoint = match as_array {
        true => endpoint("/v1beta/models/asked:streamGenerateContent"),
        false => generate(pair.client, streams),
    };
    let headers = HeaderMap::new();
    let incoming = Incoming::parse(&endpoint, &headers, body.as_bytes()).expect("a request");
    incoming.translate(pair.target, &Context::default()).ok()
}
