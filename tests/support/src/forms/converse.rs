//! Bedrock's Converse.

use serde_json::{Value, json};

use super::Answer;
use super::messages::stop_reason;

pub fn whole(answer: &Answer) -> Value {
    let mut content = Vec::new();
    if !answer.reasoning.is_empty() {
        let reasoning = json!({"text": answer.reasoning.concat(), "signature": Answer::SIGNATURE});
        content.push(json!({"reasoningContent": {"reasoningText": reasoning}}));
    }
    if !answer.text.is_empty() {
        content.push(json!({"text": answer.text.concat()}));
    }
    if let Some(call) = &answer.call {
        content.push(json!({"toolUse": {"toolUseId": "tooluse_1", "name": call.name, "input": call.input()}}));
    }
    json!({
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": stop_reason(answer), "usage": usage(answer), "metrics": {"latencyMs": 5},
    })
}

pub fn events(answer: &Answer) -> Vec<(&'static str, Value)> {
    let mut blocks: Vec<(Option<Value>, Vec<Value>)> = Vec::new();
    if !answer.reasoning.is_empty() {
        let parts = answer.reasoning.iter().map(|text| json!({"text": text}));
        let parts = parts.chain([json!({"signature": Answer::SIGNATURE})]);
        blocks.push((None, parts.map(|part| json!({"reasoningContent": part})).collect()));
    }
    if !answer.text.is_empty() {
        blocks.push((None, answer.text.iter().map(|text| json!({"text": text})).collect()));
    }
    if let Some(call) = &answer.call {
        let start = json!({"toolUse": {"toolUseId": "tooluse_1", "name": call.name}});
        blocks.push((Some(start), call.arguments.iter().map(|input| json!({"toolUse": {"input": input}})).collect()));
    }

    let mut events = vec![("messageStart", json!({"role": "assistant"}))];
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        events.extend(start.map(|start| ("contentBlockStart", json!({"contentBlockIndex": index, "start": start}))));
        for delta in deltas {
            events.push(("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta, "p": "abcdef"})));
        }
        events.push(("contentBlockStop", json!({"contentBlockIndex": index})));
    }
    events.push(("messageStop", json!({"stopReason": stop_reason(answer)})));
    events.push(("metadata", json!({"usage": usage(answer), "metrics": {"latencyMs": 5}})));
    events
}

fn usage(Answer { tokens, .. }: &Answer) -> Value {
    json!({
        "inputTokens": tokens.input, "outputTokens": tokens.output, "totalTokens": tokens.prompt() + tokens.output,
        "cacheReadInputTokens": tokens.cache_read, "cacheWriteInputTokens": tokens.cache_write,
    })
}
