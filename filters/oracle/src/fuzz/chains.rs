//! Any chain of stored responses, on any models: what is stored reads back as it was sent, and can be listed.

use http::{HeaderMap, Method};
use tolmach_filters::{Context, Endpoint, Error, History, Link, Target};

use super::requests::assert_sendable;
use super::{SWITCHES, assert_json, assert_presentable, lines, pick};
use crate::chain::Chain;
use crate::form::{Answer, Ending, Piece, Tokens};
use crate::pair::{Store, TARGETS, deliver};
use crate::wire;

/// A line is a request, in which `PREVIOUS` is the last response's id; or `<` and the provider's reply to the next
/// request; or `/` and what follows a response's id in a URL; or else a link as a damaged store might give it.
pub(super) fn check([first, stride, options, _]: [u8; SWITCHES], input: &[u8]) {
    let (mut chain, mut store, mut reply, mut to) = (Chain::default(), Store::default(), None, first);
    for line in lines(input).filter_map(|line| str::from_utf8(line).ok()) {
        if let Some(body) = line.strip_prefix('<') {
            reply = Some(body);
        } else if line.starts_with('{') {
            let body = line.replace("PREVIOUS", chain.last_id().unwrap_or("resp_none"));
            let key_name = (options % 2 == 1).then_some("team");
            let taken = take_turn(&mut chain, &mut store, pick(&TARGETS, to), key_name, &body, reply.take());
            taken.unwrap_or_else(|error| assert_presentable(&error));
            to = to.wrapping_add(stride);
        } else if line.starts_with('/') {
            let history = chain.last_id().and_then(|id| chain.history(id));
            history.iter().for_each(|history| list(history, line).unwrap_or_else(|error| assert_presentable(&error)));
        } else {
            read_damaged(&line.replacen('|', "\n", 1));
        }
    }
}

fn take_turn(
    chain: &mut Chain,
    store: &mut Store,
    target: &Target,
    key_name: Option<&str>,
    body: &str,
    reply: Option<&str>,
) -> Result<(), Error> {
    let context = Context { recall: Some(store), key_name, ..Context::default() };
    let mut translation = chain.translate(body.as_bytes(), target, &context)?;
    assert_sendable(&translation.request);

    let long_id = format!("resp_{:032}", chain.0.len());
    let usual = || wire::server(translation.api).reply(&usual_answer()).to_string().replace("resp_up", &long_id);
    let reply = reply.map_or_else(usual, str::to_owned);
    let (sent, outcome) = deliver(&mut translation.reply, [reply.as_bytes()]);
    store.0.extend(translation.reply.take_keepsakes());
    let Some(stored) = translation.reply.take_stored_response() else { return outcome };
    assert!(outcome.is_ok(), "a failed response is stored");

    let link = Link::parse(&stored.link).expect("a link that can be read");
    let read_back = link.response(&stored.rest).expect("the response");
    assert_json(&read_back);
    if translation.reply.content_type() == "application/json" {
        assert_eq!(String::from_utf8_lossy(&read_back).trim(), String::from_utf8_lossy(&sent).trim());
    }
    link.recall_keys();
    chain.0.push(stored);
    Ok(())
}

fn usual_answer() -> Answer {
    let pieces = vec![
        Piece::Thought { text: "Hm".into(), signature: "Signed00".into() },
        Piece::Text("Reading".into()),
        Piece::Call { id: "c".into(), name: "read".into(), arguments: serde_json::json!({}) },
    ];
    Answer { pieces, ending: Ending::Calls, tokens: Tokens::default() }
}

fn list(history: &History, rest_of_url: &str) -> Result<(), Error> {
    let endpoint = Endpoint::of(&Method::GET, &format!("/v1/responses/resp_1{rest_of_url}"), &HeaderMap::new())?;
    let Some(call) = endpoint.stored else { return Ok(()) };
    assert_presentable(&call.not_found());
    assert_json(&call.deleted());
    call.input_items(history).map(|page| assert_json(&page))
}

fn read_damaged(text: &str) {
    let Some(link) = Link::parse(text) else { return };
    link.recall_keys();
    link.response(text);
    if let Some(history) = History::new(&[link]) {
        let _ = list(&history, "/input_items");
    }
}
