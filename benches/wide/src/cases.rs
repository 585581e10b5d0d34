//! A request and its provider's reply for each feature. Each is made at a multiple of its usual size.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tolmach_testkit::Protocol::{Chat, Converse, Gemini, Messages, Responses};
use tolmach_testkit::oracle::search::{self, Research};
use tolmach_testkit::oracle::wire;
use tolmach_testkit::*;

use crate::meter::prepared;
use crate::workloads::{png, prose, short_answer};

/// Stands at the end of an input, so that finding it shows that all of the input was carried.
pub const LAST: &str = "the_very_last";

pub struct Case {
    pub request: Request,
    responder: Arc<dyn Fn(&Seen) -> Reply + Send + Sync>,
    check: Box<dyn Fn(&Received) -> bool>,
}

/// A name, which gives the usual size, and the case at a multiple of that.
pub type Row = (String, Box<dyn Fn(usize) -> Case>);

impl Case {
    fn new(request: Request, reply: Reply, check: impl Fn(&Received) -> bool + 'static) -> Self {
        Self { request, responder: Arc::new(move |_| reply.clone()), check: Box::new(check) }
    }

    fn answered(ask: Ask, form: Form) -> Self {
        let answer = short_answer();
        Self::new(ask.request(), prepared(form, &answer, ask.stream), move |reply| ask.read(reply).is_answer(&answer))
    }

    /// The reply must have this many entries in the list under `key`.
    fn listing(request: Request, reply: Reply, key: &'static str, count: usize) -> Self {
        Self::new(request, reply, move |reply| reply.json()[key].as_array().is_some_and(|list| list.len() == count))
    }

    /// The provider gives `refusal` to any request for which `is_refused` holds.
    fn refusing(self, refusal: &str, is_refused: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        let (refusal, usual) = (Reply::error(400, refusal), self.responder);
        let responder = move |seen: &Seen| if is_refused(seen.text()) { refusal.clone() } else { usual(seen) };
        Self { responder: Arc::new(responder), ..self }
    }

    fn taking_attempts(self, attempts: &'static str) -> Self {
        let usual = self.check;
        let check = move |reply: &Received| usual(reply) && reply.header("x-tolmach-attempts") == Some(attempts);
        Self { check: Box::new(check), ..self }
    }

    fn at(mut self, path: &str) -> Self {
        self.request.path = path.to_owned();
        self
    }

    pub fn serve(&self, upstream: &StandIn) {
        let responder = self.responder.clone();
        upstream.respond_with(move |seen| responder(seen));
    }

    pub fn is_right(&self, reply: &Received) -> bool {
        (self.check)(reply)
    }
}

fn row(name: impl Into<String>, case: impl Fn(usize) -> Case + 'static) -> Row {
    (name.into(), Box::new(case))
}

pub fn generation() -> Vec<Row> {
    let mut rows = Vec::new();
    for (protocol, form, field, spelling) in
        [(Chat, Form::Chat, "min_p", "min_p"), (Messages, Form::Converse, "top_p", "topP")]
    {
        let case = move |scale| plain(protocol.ask(form.route()).with(field, 0.5), form, scale);
        let refused = move |scale, refusal: String| case(scale).refusing(&refusal, move |body| body.contains(spelling));
        let pair = format!("{} {}, 50 KB", protocol.name(), form.route());
        rows.extend([
            row(format!("for scale: {pair}"), case),
            row(format!("a learnt repair, {pair}"), move |scale| {
                refused(scale, format!("Unknown parameter: '{spelling}'.")).taking_attempts("1")
            }),
            // A refusal that states a condition is never learnt.
            row(format!("a repair each time, {pair}"), move |scale| {
                refused(scale, format!("'{spelling}' is not supported when streaming.")).taking_attempts("2")
            }),
        ]);
    }
    rows.extend([
        row("Azure's client and provider, chat, 50 KB", |scale| {
            plain(Chat.ask("azure/gpt-4o"), Form::Chat, scale)
                .at("/openai/deployments/azure%2Fgpt-4o/chat/completions?api-version=2024-10-21")
        }),
        row("for scale: responses to-converse, 50 KB", |scale| {
            plain(Responses.ask("to-converse"), Form::Converse, scale)
        }),
        row("a stored response, responses to-converse, 50 KB", |scale| {
            plain(Responses.ask("to-converse").with("store", true), Form::Converse, scale)
        }),
    ]);
    for (protocol, form) in [(Messages, Form::Invoke), (Messages, Form::Gemini), (Responses, Form::Invoke)] {
        let name = format!("300 deferred tools, 15 found, {} {}", protocol.name(), form.route());
        rows.push(row(name, move |scale| deferred(protocol, form, scale)));
    }
    for (protocol, form, model) in [
        (Responses, Form::Messages, "to-messages"),
        (Messages, Form::Responses, "to-responses"),
        (Chat, Form::Gemini, "to-gemini"),
        (Gemini, Form::Converse, "aws/us.amazon.nova-2-lite-v1:0"),
    ] {
        let name = format!("3 searches and 30 citations, {} {}", protocol.name(), form.route());
        rows.push(row(name, move |scale| researched(protocol, form, model, scale)));
    }
    rows
}

pub fn conversation(ask: Ask, scale: usize) -> Ask {
    ask.turns((0..30 * scale).map(|_| prose(1650)).chain([LAST.to_owned()]))
}

/// A streamed conversation of 50 KB.
pub fn plain(ask: Ask, form: Form, scale: usize) -> Case {
    Case::answered(conversation(ask, scale).streamed(), form)
}

/// The model has found one tool in twenty, each by a search of its own.
pub fn deferred(protocol: Protocol, form: Form, scale: usize) -> Case {
    let names = Vec::from_iter((1..300 * scale).map(|number| format!("mcp__crm__{number}")).chain([LAST.to_owned()]));
    let tool = |name: &String| {
        let field = |name| (name, json!({"type": "string", "description": prose(60)}));
        let schema = json!({"type": "object", "properties": Value::from_iter(["id", "query", "page"].map(field))});
        let mut tool = match protocol {
            Responses => json!({"type": "function", "parameters": schema, "strict": false}),
            _ => json!({"input_schema": schema}),
        };
        (tool["name"], tool["description"], tool["defer_loading"]) = (json!(name), prose(200).into(), true.into());
        tool
    };
    let finding = |name: &String| match protocol {
        Responses => [
            json!({"type": "tool_search_call", "execution": "client", "call_id": name, "arguments": {}}),
            json!({"type": "tool_search_output", "execution": "client", "call_id": name, "tools": [tool(name)]}),
        ],
        _ => {
            let call = json!({"type": "tool_use", "id": name, "name": "find", "input": {}});
            let found = json!([{"type": "tool_reference", "tool_name": name}]);
            let result = json!({"type": "tool_result", "tool_use_id": name, "content": found});
            [json!({"role": "assistant", "content": [call]}), json!({"role": "user", "content": [result]})]
        }
    };
    let finder = match protocol {
        Responses => json!({"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}),
        _ => json!({"name": "find", "input_schema": {"type": "object"}}),
    };
    let question = json!({"role": "user", "content": prose(200)});
    let turns = Value::from_iter([question].into_iter().chain(names.iter().rev().step_by(20).flat_map(finding)));
    let tools = Value::from_iter(names.iter().map(tool).chain([finder]));
    Case::answered(protocol.ask(form.route()).with("tools", tools).with(protocol.turns_key(), turns), form)
}

/// A stream from a model that searched by itself: ten results for each search, and a claim that cites each.
pub fn researched(protocol: Protocol, form: Form, model: &str, scale: usize) -> Case {
    let pages = (1..30 * scale).map(|number| number.to_string()).chain([LAST.to_owned()]);
    let links = Vec::from_iter(pages.map(|page| format!("https://results.test/articles/{page}")));
    let research = Research {
        searches: links.chunks(10).map(|found| (prose(30), found.to_vec())).collect(),
        claims: links.iter().map(|link| (prose(120) + "naïve. ", vec![link.clone()])).collect(),
    };
    let events = search::events(form.api(), &research, &mut fastrand::Rng::new());
    let reply = Reply::stream([Step::Send(wire::framed(form.api(), &events).concat().into())]);
    let ask = protocol.ask(model).streamed();
    let mut body = ask.body();
    search::offer(protocol.in_oracle(), &mut body);
    Case::new(ask.request().body(body.to_string()), reply, move |reply| {
        let text = reply.text();
        ask.read(reply).end == End::Finished && links.iter().all(|link| text.contains(&format!("{link}\"")))
    })
}

pub fn side_endpoints() -> Vec<Row> {
    vec![
        row("a completion of 200 events", |scale| completion(200 * scale)),
        row("reranking 100 documents, relayed", |scale| reranking("openai/rerank-v3.5", 100 * scale)),
        row("reranking 100 documents, on Bedrock", |scale| reranking("aws/cohere.rerank-v3-5:0", 100 * scale)),
        row("moderation of 10 texts", |scale| moderation(10 * scale)),
        row("a 1 MB image, relayed", |scale| {
            drawing("openai/gpt-image-1", scale, |image| json!({"data": [{"b64_json": image}]}))
        }),
        row("a 1 MB image, from Nova Canvas", |scale| {
            drawing("aws/amazon.nova-canvas-v1:0", scale, |image| json!({"images": [image]}))
        }),
        row("a 1 MB image, from Gemini", |scale| {
            drawing("google/gemini-2.5-flash-image", scale, |image| {
                let parts = json!([{"inlineData": {"mimeType": "image/png", "data": image}}]);
                json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]})
            })
        }),
        row("an edit of a 1 MB image", |scale| {
            let (fields, image) = ([("model", "openai/gpt-image-1"), ("prompt", "Add a hat")], noise(scale));
            let edited = BASE64_STANDARD.encode(&image);
            let reply = Reply::json(200, json!({"data": [{"b64_json": edited}]}));
            let request = Request::form("/v1/images/edits", &fields, ("image", &image));
            Case::new(request, reply, move |reply| reply.json()["data"][0]["b64_json"] == *edited)
        }),
        row("1 MB of speech", |scale| {
            let (body, sound) =
                (json!({"model": "openai/tts-1", "input": prose(400 * scale), "voice": "alloy"}), noise(scale));
            let reply = Reply::whole(200, sound.clone()).header("content-type", "audio/mpeg");
            Case::new(Request::post("/v1/audio/speech", body), reply, move |reply| reply.body == sound)
        }),
        row("a transcription of 1 MB", |scale| {
            let (fields, text) = ([("model", "openai/whisper-1")], prose(1000 * scale));
            let request = Request::form("/v1/audio/transcriptions", &fields, ("file", &noise(scale)));
            Case::new(request, Reply::json(200, json!({"text": text})), move |reply| reply.json()["text"] == *text)
        }),
        row("Gemini's batchEmbedContents at OpenAI, 10 texts", |scale| {
            let one = |_| json!({"content": {"parts": [{"text": prose(500)}]}, "outputDimensionality": 1024});
            let body = json!({"requests": Value::from_iter((0..10 * scale).map(one))});
            let request = Request::post("/v1beta/models/openai/text-embedding-3-small:batchEmbedContents", body);
            Case::listing(request, Reply::default(), "embeddings", 10 * scale)
        }),
        row("Bedrock's CountTokens to-gemini, 50 KB", |scale| {
            let body = json!({"input": {"converse": conversation(Converse.ask(""), scale).body()}});
            counting(Request::post("/model/to-gemini/count-tokens", body), "inputTokens")
        }),
        row("Responses' input_tokens to-messages, 50 KB", |scale| {
            let body = conversation(Responses.ask("to-messages"), scale).body();
            counting(Request::post("/v1/responses/input_tokens", body), "input_tokens")
        }),
    ]
}

fn noise(megabytes: usize) -> Vec<u8> {
    png(megabytes * 1_000_000)
}

fn completion(events: usize) -> Case {
    let event = |text: &str, finish_reason: Option<&str>| {
        let choice = json!({"index": 0, "text": text, "finish_reason": finish_reason});
        format!("data: {}\n\n", json!({"object": "text_completion", "model": "davinci-002", "choices": [choice]}))
    };
    let stream = String::from_iter((1..events).map(|_| event(&prose(6), None))) + &event(LAST, Some("stop"));
    let body = json!({"model": "openai/davinci-002", "prompt": prose(10 * events), "stream": true});
    let reply = Reply::stream([Step::Send((stream + "data: [DONE]\n\n").into())]);
    Case::new(Request::post("/v1/completions", body), reply, |reply| reply.text().contains(LAST))
}

fn reranking(model: &str, count: usize) -> Case {
    let documents = Vec::from_iter((0..count).map(|_| prose(500)));
    let body = json!({"model": model, "query": prose(60), "documents": documents, "return_documents": true});
    let results = (0..count).rev().map(|index| json!({"index": index, "relevance_score": index as f64 / count as f64}));
    let reply = Reply::json(200, json!({"results": Value::from_iter(results)}));
    Case::listing(Request::post("/v1/rerank", body), reply, "results", count)
}

fn moderation(count: usize) -> Case {
    let texts = Vec::from_iter((0..count).map(|_| prose(1000)));
    let scores = || Value::from_iter((0..13).map(|number| (format!("category/{number}"), fastrand::f64())));
    let results = (0..count).map(|_| json!({"flagged": false, "category_scores": scores()}));
    let request = Request::post("/v1/moderations", json!({"model": "openai/omni-moderation-latest", "input": texts}));
    Case::listing(request, Reply::json(200, json!({"results": Value::from_iter(results)})), "results", count)
}

fn drawing(model: &str, megabytes: usize, reply: fn(&str) -> Value) -> Case {
    let image = BASE64_STANDARD.encode(png(megabytes * 750_000));
    let request = Request::post("/v1/images/generations", json!({"model": model, "prompt": prose(300)}));
    Case::new(request, Reply::json(200, reply(&image)), move |reply| reply.json()["data"][0]["b64_json"] == *image)
}

fn counting(request: Request, key: &'static str) -> Case {
    Case::new(request, Reply::default(), move |reply| reply.json()[key] == StandIn::TOKEN_COUNT)
}
