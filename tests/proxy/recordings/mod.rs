//! Replays recorded token counts, embeddings and web searches through the binary, to the vendors' SDKs.
//!
//! `TOLMACH_TEST_RECORDINGS` names a folder with `count-tokens.jsonl` and `embeddings.jsonl`. Each line is one
//! exchange: `id`, `provider`, `path`, `request`, `status`, `response_headers` and `body`.

mod searches;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use crate::prelude::*;
use crate::providers::google_login;
use crate::sdk;

const TOKEN_HEADER: &str = "x-amzn-bedrock-input-token-count";

fn read_exchanges(file: &str) -> Vec<Value> {
    let folder = std::env::var("TOLMACH_TEST_RECORDINGS").expect("`make test-recordings` sets TOLMACH_TEST_RECORDINGS");
    let text =
        std::fs::read_to_string(format!("{folder}/{file}")).unwrap_or_else(|error| panic!("{folder}/{file}: {error}"));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

struct Recording {
    number: usize,
    exchange: Value,
    body: Value,
}

impl Recording {
    fn read(file: &str) -> Vec<Self> {
        let recordings = Vec::from_iter(read_exchanges(file).into_iter().enumerate().map(|(number, exchange)| Self {
            number,
            body: exchange["body"].as_str().unwrap().parse().unwrap(),
            exchange,
        }));
        assert!(!recordings.is_empty());
        recordings
    }

    fn field(&self, key: &str) -> &str {
        self.exchange[key].as_str().unwrap()
    }

    fn status(&self) -> u16 {
        self.exchange["status"].as_u64().unwrap() as u16
    }

    /// A provider of its own, which the stand-in knows by the start of its path.
    fn provider(&self, upstream: &StandIn) -> String {
        let settings = match self.field("provider") {
            "bedrock" => "kind = 'bedrock'\nregion = 'us-east-1'",
            "vertex" => "kind = 'vertex'\nproject = 'project'\ncredentials_file = 'google.json'",
            "google" => "kind = 'gemini'\napi_key = { env = 'PROVIDER_KEY' }",
            "anthropic" => "kind = 'anthropic'\napi_key = { env = 'PROVIDER_KEY' }",
            "openai" => "kind = 'openai'\napi = 'responses'\ncompatible = false",
            _ => "kind = 'openai'",
        };
        format!("[providers.r{0}]\nbase_url = '{1}/{0}'\n{settings}\n", self.number, upstream.url())
    }

    fn model(&self) -> String {
        let path = self.field("path");
        let in_path = match path.strip_prefix("/model/") {
            Some(rest) => rest.split('/').next(),
            None => path.split_once("/models/").and_then(|(_, rest)| rest.split(':').next()),
        };
        let model = in_path.or(self.exchange["request"]["model"].as_str()).unwrap();
        format!("r{}/{}", self.number, percent_decode_str(model).decode_utf8().unwrap())
    }

    fn reply(&self) -> Reply {
        let reply = Reply::whole(self.status(), self.field("body").to_owned());
        let headers =
            [TOKEN_HEADER, "x-amzn-errortype"].map(|name| (name, self.exchange["response_headers"][name].as_str()));
        headers
            .into_iter()
            .fold(reply, |reply, (name, value)| value.into_iter().fold(reply, |reply, value| reply.header(name, value)))
    }

    fn count_calls(&self) -> Vec<Value> {
        let mut fields = json!({"messages": [{"role": "user", "content": "Count these words"}]});
        if self.field("provider") == "anthropic" {
            fields = self.exchange["request"].clone();
            fields.as_object_mut().unwrap().remove("model");
        }
        vec![
            json!({"call": "count_messages", "model": self.model(), "fields": fields}),
            json!({"call": "count_gemini", "model": self.model(), "prompt": "Count these words"}),
        ]
    }

    /// The SDK's default encoding, which is base64, and floats where the provider sent floats.
    fn embed_calls(&self) -> Vec<Value> {
        let request = &self.exchange["request"];
        let texts = || json!(vec!["Embed these words"; self.vectors().len().max(1)]);
        let mut fields = json!({"input": request.get("input").cloned().unwrap_or_else(texts)});
        let call = |fields: &Value| json!({"call": "embed", "model": self.model(), "fields": fields});
        let mut calls = vec![call(&fields)];
        if request["encoding_format"] != "base64" {
            fields["encoding_format"] = json!("float");
            calls.push(call(&fields));
        }
        calls
    }

    fn vectors(&self) -> Vec<Vec<f32>> {
        let lists = ["/data", "/predictions", "/embeddings/float", "/embeddings"];
        let items = lists.iter().find_map(|list| self.body.pointer(list)?.as_array().cloned());
        let vector = |item: &Value| match ["/embedding", "/values", "/embeddings/values", ""]
            .iter()
            .find_map(|at| item.pointer(at))?
        {
            Value::String(packed) => Some(
                BASE64_STANDARD.decode(packed).unwrap().as_chunks().0.iter().map(|x| f32::from_le_bytes(*x)).collect(),
            ),
            numbers => serde_json::from_value(numbers.clone()).ok(),
        };
        items.unwrap_or_else(|| vec![self.body.clone()]).iter().filter_map(vector).collect()
    }

    fn tokens(&self) -> Option<u64> {
        let places = [
            "/input_tokens",
            "/inputTokens",
            "/totalTokens",
            "/usage/prompt_tokens",
            "/inputTextTokenCount",
            "/usageMetadata/promptTokenCount",
            "/predictions/0/embeddings/statistics/token_count",
        ];
        let in_header = self.exchange["response_headers"][TOKEN_HEADER].as_str().and_then(|count| count.parse().ok());
        places.iter().find_map(|place| self.body.pointer(place)?.as_u64()).or(in_header)
    }

    /// Where the provider refused to count, an estimate is right.
    fn is_counted(&self, result: &Value) -> bool {
        result["tokens"].as_u64().is_some_and(|count| self.tokens().map_or(count > 0, |recorded| count == recorded))
    }

    fn is_embedded(&self, result: &Value) -> bool {
        let error = result["error"].as_str().unwrap_or_default();
        match self.status() {
            200 => {
                serde_json::from_value::<Vec<Vec<f32>>>(result["vectors"].clone()).ok() == Some(self.vectors())
                    && self.tokens().is_none_or(|tokens| result["tokens"] == tokens)
            }
            401 => result["status"] == 502 && error.contains("credentials"),
            status => {
                let reason = self.body.get("error").unwrap_or(&self.body)["message"].as_str().unwrap();
                // Python quotes the message with escapes.
                result["status"] == status && error.contains(reason.split('\'').next().unwrap())
            }
        }
    }
}

async fn replay(file: &str, calls_of: fn(&Recording) -> Vec<Value>, is_right: fn(&Recording, &Value) -> bool) {
    let (recordings, upstream, (_tokens, login)) = (Recording::read(file), StandIn::plain(), google_login());
    let replies = Vec::from_iter(recordings.iter().map(Recording::reply));
    upstream.respond_with(move |seen| replies[seen.path.split('/').nth(1).unwrap().parse::<usize>().unwrap()].clone());
    let providers = String::from_iter(recordings.iter().map(|recording| recording.provider(&upstream)));
    let proxy = launch().file("google.json", login).config(providers).start().await;

    let (askers, calls): (Vec<_>, Vec<_>) = recordings
        .iter()
        .flat_map(|recording| calls_of(recording).into_iter().map(move |call| (recording, call)))
        .unzip();
    let results = sdk::call(&proxy, &calls).await;
    let mut faults = Vec::new();
    for ((recording, call), result) in askers.iter().zip(&calls).zip(&results) {
        if !is_right(recording, result) {
            faults.push(format!(
                "{}, {} {}: {:.300}",
                recording.field("id"),
                call["call"],
                call["model"],
                result.to_string()
            ));
        }
    }
    let operation = |path: &str| path.split('?').next().unwrap().rsplit(['/', ':']).next().unwrap().to_owned();
    for seen in upstream.take() {
        let recording = &recordings[seen.path.split('/').nth(1).unwrap().parse::<usize>().unwrap()];
        if operation(&seen.path) != operation(recording.field("path")) {
            faults.push(format!("{}: asked at {}", recording.field("id"), seen.path));
        }
    }
    assert!(faults.is_empty(), "{} faults in {} calls:\n{}", faults.len(), calls.len(), faults.join("\n"));
    println!("{file}: {} recordings, {} calls", recordings.len(), results.len());
}

#[tokio::test]
#[ignore = "needs recordings and the vendors' SDKs: make test-recordings"]
async fn token_counts() {
    replay("count-tokens.jsonl", Recording::count_calls, Recording::is_counted).await;
}

#[tokio::test]
#[ignore = "needs recordings and the vendors' SDKs: make test-recordings"]
async fn embeddings() {
    replay("embeddings.jsonl", Recording::embed_calls, Recording::is_embedded).await;
}
