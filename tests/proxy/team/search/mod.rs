//! Web search for a model that has none, through `[search]`.

mod faults;
mod history;
mod mistakes;
mod rounds;
mod targets;

use super::*;

const PREAMBLE: &str = "Let me look. ";
const QUERY: &str = "tide \"times\" & more";
const LINK: &str = "https://tides.test/today";
const FACT: &str = "High water is at 06:12";
/// What the model is told of any search that has failed.
const FAILED: &str = "The search failed";

/// A proxy whose models are on `upstream`, and whose searches go to `engine`.
struct Setup {
    upstream: StandIn,
    engine: StandIn,
    proxy: Proxy,
}

impl Setup {
    /// `more` may open with further keys of `[search]`.
    async fn searxng(more: &str) -> Self {
        let engine = StandIn::plain();
        engine.always(searxng_results());
        Self::start(format!("[search]\nsearxng = '{}/'\n{more}\n", engine.url()), engine).await
    }

    async fn model(more: &str) -> Self {
        let engine = StandIn::plain();
        engine.always(grounded_answer());
        let search = format!("[search]\nto = '{}'\n{more}\n", Form::Gemini.target("-search"));
        Self::start(search + &engine.providers("-search"), engine).await
    }

    async fn start(config: String, engine: StandIn) -> Self {
        let (upstream, proxy) = start(&format!("{JSON_LOG}{config}")).await;
        upstream.respond_with(|seen| Reply::answer(search_once(seen)));
        Self { upstream, engine, proxy }
    }
}

fn searxng_results() -> Reply {
    let other = json!({"url": "https://shop.test/boats", "title": "Boats", "content": "For sale"});
    Reply::json(200, json!({"results": [{"url": LINK, "title": "Tides", "content": FACT}, other]}))
}

/// Gemini's, for 10 tokens in and 5 out, and one search.
fn grounded_answer() -> Reply {
    let support = json!({"segment": {"endIndex": FACT.len(), "text": FACT}, "groundingChunkIndices": [0]});
    let grounding = json!({
        "webSearchQueries": ["tides"],
        "groundingChunks": [{"web": {"uri": LINK, "title": "tides.test"}}],
        "groundingSupports": [support],
    });
    let content = json!({"role": "model", "parts": [{"text": FACT}]});
    let candidate = json!({"content": content, "finishReason": "STOP", "groundingMetadata": grounding});
    let usage = json!({"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15});
    Reply::json(200, json!({"candidates": [candidate], "usageMetadata": usage}))
}

fn searching(query: &str) -> Answer {
    let arguments = vec![r#"{"query":"#.to_owned(), format!("{}}}", json!(query))];
    Answer { call: Some(Call { name: "web_search".into(), arguments }), ..Answer::saying([PREAMBLE]) }
}

fn has_searched(seen: &Seen) -> bool {
    [FACT, FAILED].iter().any(|result| seen.text().contains(result))
}

/// A model that searches, and answers once it has any result.
fn search_once(seen: &Seen) -> Answer {
    if has_searched(seen) { Answer::default() } else { searching(QUERY) }
}

/// Offers the protocol's own search tool, after any functions.
fn with_search(ask: Ask) -> Ask {
    with_search_tool(ask, json!({}))
}

fn with_search_tool(ask: Ask, settings: Value) -> Ask {
    let mut tool = match ask.protocol {
        Chat => return ask.with("web_search_options", settings),
        Messages | Invoke => json!({"type": "web_search_20250305", "name": "web_search"}),
        Responses => json!({"type": "web_search"}),
        Gemini => json!({"googleSearch": {}}),
        Converse => json!({"systemTool": {"name": "nova_grounding"}}),
    };
    tool.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    let body = ask.body();
    let functions = if ask.protocol == Converse { &body["toolConfig"]["tools"] } else { &body["tools"] };
    let tools = Value::from_iter(functions.as_array().into_iter().flatten().cloned().chain([tool]));
    if ask.protocol == Converse { ask.with("toolConfig", json!({"tools": tools})) } else { ask.with("tools", tools) }
}

fn with_function(ask: Ask) -> Ask {
    ask.tools([("look_up".into(), json!({"type": "object"}))])
}

/// Whether the client has the text of both rounds, and a proper end.
fn is_searched_answer(outcome: &Outcome) -> bool {
    let rest = outcome.text.strip_prefix(PREAMBLE).map(|rest| rest.trim_start_matches('\n'));
    outcome.end == End::Finished && rest == Some(&Answer::default().text.concat())
}

#[track_caller]
fn assert_searched_answer(outcome: &Outcome) {
    assert!(is_searched_answer(outcome), "expected the text of both rounds, got {outcome:#?}");
}

/// The `q` of a request to SearXNG.
fn query_of(seen: &Seen) -> String {
    let url = url::Url::parse(&format!("http://searxng.test{}", seen.path)).unwrap();
    assert_eq!(url.path(), "/search");
    url.query_pairs().find(|(name, _)| name == "q").unwrap().1.into_owned()
}

fn block_types(message: &Value) -> Vec<&str> {
    message["content"].as_array().unwrap().iter().map(|block| block["type"].as_str().unwrap()).collect()
}
