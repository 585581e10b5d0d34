//! Token counts and embeddings.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Seen, StandIn};

/// The provider's reply, if the request is for one of these.
pub fn reply(seen: &Seen) -> Option<Value> {
    let path = seen.path.split('?').next().unwrap();
    let count = StandIn::TOKEN_COUNT;
    Some(match path.rsplit(['/', ':']).next().unwrap() {
        "count_tokens" => json!({"input_tokens": count}),
        "input_tokens" => json!({"object": "response.input_tokens", "input_tokens": count}),
        "count-tokens" => json!({"inputTokens": count}),
        "countTokens" => json!({"totalTokens": count}),
        "embeddings" => openai(&seen.json()),
        "batchEmbedContents" => gemini(&seen.json()),
        "invoke" if path.contains("titan-embed") => titan(&seen.json()),
        "invoke" if path.contains("cohere.embed") => cohere(&seen.json()),
        _ => return None,
    })
}

fn openai(request: &Value) -> Value {
    let texts = request["input"].as_array().cloned().unwrap_or_else(|| vec![request["input"].clone()]);
    let data = texts.iter().enumerate().map(|(index, text)| {
        let vector = embed(text, &request["dimensions"]);
        let embedding = match request["encoding_format"].as_str() {
            Some("base64") => {
                json!(BASE64_STANDARD.encode(Vec::from_iter(vector.iter().flat_map(|x| x.to_le_bytes()))))
            }
            _ => json!(vector),
        };
        json!({"object": "embedding", "index": index, "embedding": embedding})
    });
    let usage = json!({"prompt_tokens": texts.len(), "total_tokens": texts.len()});
    json!({"object": "list", "model": "upstream-model", "data": Value::from_iter(data), "usage": usage})
}

fn gemini(request: &Value) -> Value {
    let values =
        |one: &Value| json!({"values": embed(&one["content"]["parts"][0]["text"], &one["outputDimensionality"])});
    json!({"embeddings": Value::from_iter(request["requests"].as_array().unwrap().iter().map(values))})
}

fn titan(request: &Value) -> Value {
    json!({"embedding": embed(&request["inputText"], &request["dimensions"]), "inputTextTokenCount": 1})
}

fn cohere(request: &Value) -> Value {
    let vectors = request["texts"].as_array().unwrap().iter().map(|text| embed(text, &request["output_dimension"]));
    json!({"response_type": "embeddings_by_type", "embeddings": {"float": Value::from_iter(vectors)}})
}

fn embed(text: &Value, dimensions: &Value) -> Vec<f32> {
    StandIn::embedding(text.as_str().unwrap(), dimensions.as_u64().unwrap_or(8) as usize)
}
