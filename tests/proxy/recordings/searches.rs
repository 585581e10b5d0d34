//! Plays each recorded reply that holds a web search to each client protocol, whole and streamed.
//!
//! The folder has a file for each of `FILES`. An exchange also has `stream`, and an AWS stream has `body_base64`.

use base64::prelude::{BASE64_STANDARD, Engine};
use tolmach_testkit::oracle::Protocol::{self, Chat, Converse, Gemini, Messages, Responses};
use tolmach_testkit::oracle::frames;
use tolmach_testkit::oracle::search::Findings;

use super::read_exchanges;
use crate::prelude::*;
use crate::sdk;

/// Each file's protocol, and the settings of a provider and a model that search in it.
const FILES: [(&str, Protocol, &str, &str); 5] = [
    ("anthropic.jsonl", Messages, "kind = 'anthropic'\napi_key = { env = 'PROVIDER_KEY' }", "claude-sonnet-4-5"),
    ("gemini.jsonl", Gemini, "kind = 'gemini'\napi_key = { env = 'PROVIDER_KEY' }", "gemini-3-flash-preview"),
    ("bedrock-converse.jsonl", Converse, "kind = 'bedrock'\nregion = 'us-east-1'", "us.amazon.nova-2-lite-v1:0"),
    ("openai-responses.jsonl", Responses, "kind = 'openai'\napi = 'responses'\ncompatible = false", "gpt-5.2"),
    ("openai-chat.jsonl", Chat, "kind = 'openai'\ncompatible = false", "gpt-4o-search-preview"),
];

struct Searched {
    id: String,
    protocol: Protocol,
    provider: &'static str,
    model: &'static str,
    reply: Reply,
    streams: bool,
    /// The model spoke on the way to its answer.
    has_commentary: bool,
    said: Findings,
}

fn recorded_searches() -> Vec<Searched> {
    let mut searched = Vec::new();
    for (file, protocol, provider, model) in FILES {
        for exchange in read_exchanges(file).iter().filter(|exchange| exchange["status"] == 200) {
            let (body, readable) = match exchange["body_base64"].as_str() {
                Some(encoded) => {
                    let body = BASE64_STANDARD.decode(encoded).unwrap();
                    (body.clone(), String::from_utf8(frames::as_sse(&body)).unwrap())
                }
                None => exchange["body"].as_str().map(|body| (body.into(), body.into())).unwrap(),
            };
            let (reply, values) = match readable.parse::<Value>() {
                Ok(whole) => (Reply::whole(200, body), vec![whole]),
                Err(_) => {
                    let events = readable.lines().filter_map(|line| line.strip_prefix("data:")?.parse().ok());
                    (Reply::stream([Step::Send(body.into())]), events.collect())
                }
            };
            let said = Findings::read(protocol, &values);
            if said.searches > Some(0) || !said.sources().is_empty() {
                let id = exchange["id"].as_str().unwrap().to_owned();
                let (streams, has_commentary) = (values.len() > 1, readable.contains(r#""commentary""#));
                searched.push(Searched { id, protocol, provider, model, reply, streams, has_commentary, said });
            }
        }
    }
    searched
}

impl Searched {
    fn faults(&self, client: Protocol, streams: bool, heard: &Findings) -> Vec<String> {
        let said = &self.said;
        let is_copied = client == self.protocol && streams == self.streams;
        // These clients have one text, in which a blank line follows the commentary.
        let text = |text: &str| match client {
            Chat | Gemini if self.has_commentary => format!("{:?}", text.replace("\n\n", "")),
            _ => format!("{text:?}"),
        };
        // Chat has only citations, which list the results of an answer that cites nothing.
        let (cited, sources) = match client {
            Chat if !is_copied && said.cited.is_empty() => (said.sources(), said.sources()),
            Chat if !is_copied => (said.cited_urls(), said.cited_urls()),
            _ => (said.cited_urls(), said.sources()),
        };
        let searches = match client {
            Chat => heard.searches,
            // Gemini counts its queries, and of Chat's servers only Groq gives them.
            Gemini if self.protocol == Chat && said.found.is_empty() => Some(0),
            // Converse has no count, and shows one search for the sources that such a server gives.
            Converse if self.protocol == Chat && said.found.is_empty() => Some(u64::from(!said.cited.is_empty())),
            // A Chat model that cites has searched once, unless its server gives a count.
            _ => said.searches.or(Some(1)),
        };
        let checks = [
            ("text", text(&heard.text), text(&said.text)),
            ("citations", format!("{:?}", heard.cited_urls()), format!("{cited:?}")),
            ("sources", format!("{:?}", heard.sources()), format!("{sources:?}")),
            ("searches", format!("{:?}", heard.searches), format!("{searches:?}")),
        ];
        let failed = checks.into_iter().filter(|(_, heard, said)| heard != said);
        failed.map(|(what, heard, said)| format!("{what} {heard:.200}, not {said:.200}")).collect()
    }
}

#[tokio::test]
#[ignore = "needs recordings and the vendors' SDKs: make test-recordings"]
async fn web_searches() {
    let (searched, upstream) = (recorded_searches(), StandIn::plain());
    assert!(!searched.is_empty());
    let replies = Vec::from_iter(searched.iter().map(|searched| searched.reply.clone()));
    upstream.respond_with(move |seen| replies[seen.path.split('/').nth(1).unwrap().parse::<usize>().unwrap()].clone());
    let provider = |(number, searched): (usize, &Searched)| {
        format!("[providers.r{number}]\nbase_url = '{}/{number}'\n{}\n", upstream.url(), searched.provider)
    };
    let proxy = launch().config(String::from_iter(searched.iter().enumerate().map(provider))).start().await;

    let ways = Protocol::ALL.into_iter().flat_map(|client| [(client, false), (client, true)]);
    let cases = Vec::from_iter((0..searched.len()).flat_map(|number| ways.clone().map(move |way| (number, way))));
    let calls = Vec::from_iter(cases.iter().map(|(number, (client, stream))| {
        json!({"call": client.name(), "model": format!("r{number}/{}", searched[*number].model), "stream": stream})
    }));
    let mut faults = Vec::new();
    for ((number, (client, stream)), result) in cases.iter().zip(sdk::run("tests/sdk/search.py", &proxy, &calls).await)
    {
        let found = match result["values"].as_array() {
            Some(values) => searched[*number].faults(*client, *stream, &Findings::read(*client, values)),
            None => vec![format!("{:.300}", result["error"].to_string())],
        };
        faults.extend(
            found.iter().map(|fault| format!("{} to {client}, stream {stream}: {fault}", searched[*number].id)),
        );
    }
    assert!(faults.is_empty(), "{} faults in {} calls:\n{}", faults.len(), calls.len(), faults.join("\n"));
    let counts =
        FILES.map(|(_, protocol, ..)| (protocol.name(), searched.iter().filter(|it| it.protocol == protocol).count()));
    println!("web searches: {} recordings {counts:?}, {} calls", searched.len(), calls.len());
}
