//! Gemini's generateContent.

use serde_json::{Value, json};

use super::Answer;

pub fn whole(answer: &Answer) -> Value {
    let joined = |fragments: &[String]| Vec::from_iter((!fragments.is_empty()).then(|| fragments.concat()));
    let answer = Answer { reasoning: joined(&answer.reasoning), text: joined(&answer.text), ..answer.clone() };
    last(&answer, parts(&answer))
}

pub fn events(answer: &Answer) -> Vec<Value> {
    let mut parts = parts(answer);
    let last = last(answer, Vec::from_iter(parts.pop()));
    parts.into_iter().map(|part| chunk(vec![part])).chain([last]).collect()
}

fn parts(answer: &Answer) -> Vec<Value> {
    let thoughts = answer.reasoning.iter().map(|text| json!({"text": text, "thought": true}));
    let texts = answer.text.iter().map(|text| json!({"text": text}));
    let call = answer.call.iter().map(|call| {
        json!({"functionCall": {"name": call.name, "args": call.input()}, "thoughtSignature": Answer::SIGNATURE})
    });
    thoughts.chain(texts).chain(call).collect()
}

fn chunk(parts: Vec<Value>) -> Value {
    json!({
        "candidates": [{"content": {"role": "model", "parts": parts}, "index": 0}],
        "modelVersion": "upstream-model", "responseId": "response-1",
    })
}

fn last(Answer { tokens, .. }: &Answer, parts: Vec<Value>) -> Value {
    let prompt = tokens.input + tokens.cache_read;
    let mut chunk = chunk(parts);
    chunk["candidates"][0]["finishReason"] = json!("STOP");
    chunk["usageMetadata"] = json!({
        "promptTokenCount": prompt, "cachedContentTokenCount": tokens.cache_read,
        "candidatesTokenCount": tokens.output, "totalTokenCount": prompt + tokens.output,
    });
    chunk
}
