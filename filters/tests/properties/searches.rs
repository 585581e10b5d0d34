//! Web searches and their citations, on their way to the client and back.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tolmach_filters::{Api, Context, Host, Protocol, ReplyTranslator, Target};
use tolmach_oracle::fold::fold;
use tolmach_oracle::form::{Conversation, Piece};
use tolmach_oracle::pair::{CLIENTS, Pair, deliver, target};
use tolmach_oracle::search::{self, Findings, Research};
use tolmach_oracle::{Loose, wire};

use crate::generate::Generator;
use crate::{Case, for_cases, send};

/// One that searches for each upstream form that can.
static SEARCHERS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    vec![
        target(Host::Anthropic, "claude-sonnet-4-5"),
        target(Host::OpenAiResponses, "gpt-5.5"),
        target(Host::Gemini, "gemini-3-flash-preview"),
        target(Host::Bedrock, "us.amazon.nova-2-lite-v1:0").with_region("us-east-1"),
        target(Host::OpenAiChat, "gpt-4o-search-preview"),
    ]
});

fn pairs() -> impl Iterator<Item = Pair> {
    SEARCHERS.iter().flat_map(|target| CLIENTS.map(|client| Pair { client, target }))
}

fn research(generator: &mut Generator) -> Research {
    let mut searches = Vec::new();
    for _ in 0..generator.rng.u8(1..4) {
        let urls = (0..generator.rng.u8(1..4)).map(|_| format!("https://example.org/{}?a=é", generator.mark()));
        let urls = Vec::from_iter(urls);
        searches.push((generator.text(), urls));
    }
    let urls = Vec::from_iter(searches.iter().flat_map(|(_, urls)| urls.clone()));
    let mut claims = Vec::new();
    for at in 0..generator.rng.u8(1..5) {
        let count = generator.rng.usize(usize::from(at == 0)..3);
        claims.push((generator.text(), generator.rng.choose_multiple(urls.iter().cloned(), count)));
    }
    Research { searches, claims }
}

fn question(client: Protocol, streams: bool) -> Value {
    let mut request = wire::client(client).request(&Conversation::saying(vec![Piece::Text("Hello".into())]), streams);
    search::offer(client, &mut request);
    request
}

fn hear(pair: Pair, research: &Research, streams: bool, generator: &mut Generator) -> (Value, ReplyTranslator) {
    let (api, request) = (pair.target.api(), question(pair.client, streams).to_string());
    let translation = pair.translate(request.as_bytes(), streams, &Context::default()).unwrap();
    assert_eq!(translation.degradations.to_string(), "");
    assert!(translation.ceiling.searches > 0);
    let reads = match streams {
        true => wire::framed(api, &search::events(api, research, &mut generator.rng)),
        false => vec![search::reply(api, research).to_string().into_bytes()],
    };
    let mut reply = translation.reply;
    let (out, outcome) = deliver(&mut reply, reads.iter().map(Vec::as_slice));
    let _case = Case(|| format!("{research:?}\nbecame {}", String::from_utf8_lossy(&out)));
    outcome.unwrap();
    (if streams { fold(pair.client, &out).unwrap() } else { tolmach_oracle::strict_json(&out) }, reply)
}

#[test]
fn each_client_gets_the_text_the_searches_and_the_citations() {
    for_cases(pairs(), 10, |pair, generator| {
        let (research, api) = (research(generator), pair.target.api());
        let has_ranges = matches!(pair.client, Protocol::Chat | Protocol::Responses | Protocol::Gemini);
        let has_blocks = matches!(api, Api::Messages | Api::Converse);
        for streams in [false, true] {
            let (whole, reply) = hear(pair, &research, streams, generator);
            let _case = Case(|| format!("{research:?}\nbecame {whole}, streams: {streams}"));
            let heard = Findings::read(pair.client, std::slice::from_ref(&whole));
            assert_eq!(heard.text, research.text());
            assert_eq!(reply.degradations().to_string(), "");

            // A client of blocks gets a provider's one text as one block, with all of its citations.
            let words = |words: &str| if has_ranges || has_blocks { words.to_owned() } else { research.text() };
            let cited = research.citations().into_iter().map(|(url, _, claim)| (url.to_owned(), words(claim)));
            assert_eq!(heard.cited, Vec::from_iter(cited));

            if api != Api::Chat {
                assert_eq!(reply.usage_details().searches, research.searches.len() as u64);
            }
            if api != Api::Chat && pair.client != Protocol::Chat {
                assert_eq!(heard.queries, Vec::from_iter(research.searches.iter().map(|(query, _)| query.clone())));
                assert_eq!(heard.searches, Some(research.searches.len() as u64));
                let found = BTreeSet::from_iter(research.searches.iter().flat_map(|(_, urls)| urls.clone()));
                assert!(api == Api::Converse || heard.found == found);
            }
            // Claude Code takes its links from the results alone.
            assert!(pair.client != Protocol::Messages || heard.found.is_superset(&heard.cited_urls()));
        }
    });
}

/// The request that follows `reply`.
fn next_turn(client: Protocol, reply: &Value) -> Value {
    let (mut request, (key, entries)) = (question(client, false), wire::client(client).history(reply));
    let again = request[key].list().to_vec();
    request[key] = again.iter().chain(&entries).chain(&again).cloned().collect();
    request
}

#[test]
fn a_history_with_searches_moves_to_any_model() {
    for_cases(pairs(), 2, |pair, generator| {
        let (research, streams) = (research(generator), generator.one_in(2));
        let mut request = next_turn(pair.client, &hear(pair, &research, streams, generator).0);
        request.as_object_mut().unwrap().retain(|key, _| !key.starts_with("tool") && key != "web_search_options");
        for next in Pair::all().filter(|next| next.client == pair.client) {
            let body = send(next, &request, &Context::default()).unwrap().1;
            let _case = Case(|| format!("{request}\nwent to {next} as {body}"));
            let (api, sent) = (next.target.api(), body.to_string());
            let is_claudes_own = api == Api::Messages && pair.target.api() == api;
            let is_novas_own = next.is_same_protocol() && api == Api::Converse && pair.target.api() == api;
            assert!(
                !sent.contains("tm0") || api == Api::Responses || api == Api::Chat,
                "a value of ours went upstream"
            );
            assert_eq!(sent.contains("sealed"), is_claudes_own);
            assert!(!sent.contains("server_tool_use") || is_claudes_own || is_novas_own);
            // Gemini's SDKs keep a stream's text in pieces, which go back to Gemini as they are.
            let sent = sent.replace(r#""},{"text":""#, "");
            for (words, _) in &research.claims {
                assert!(sent.contains(json!(words.trim()).to_string().trim_matches('"')), "{words:?} is lost");
            }
        }
    });
}

#[test]
fn claudes_searches_return_to_it_through_every_client() {
    for_cases(pairs().filter(|pair| pair.target.api() == Api::Messages), 10, |pair, generator| {
        let (research, streams) = (research(generator), generator.one_in(2));
        let request = next_turn(pair.client, &hear(pair, &research, streams, generator).0);
        let body = send(pair, &request, &Context::default()).unwrap().1;
        let searches = |message: &Value| {
            let blocks = message["content"].list().iter().take(2 * research.searches.len());
            let essence = |it: &Value| json!([it["type"], it["id"], it["input"], it["tool_use_id"], it["content"]]);
            Vec::from_iter(blocks.map(essence))
        };
        let turn = &body["messages"][1];
        assert_eq!(searches(turn), searches(&search::reply(Api::Messages, &research)));
        assert_eq!(Findings::read(Protocol::Messages, std::slice::from_ref(turn)).text, research.text());
    });
}
