//! OpenAI's Chat Completions.

use serde_json::{Value, json};

use super::Answer;

pub fn whole(answer: &Answer) -> Value {
    let mut message = json!({"role": "assistant", "content": answer.text.concat()});
    if !answer.reasoning.is_empty() {
        message["reasoning_content"] = json!(answer.reasoning.concat());
    }
    if let Some(call) = &answer.call {
        let function = json!({"name": call.name, "arguments": call.arguments.concat()});
        message["tool_calls"] = json!([{"id": "call_1", "type": "function", "function": function}]);
    }
    let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason(answer)});
    envelope("chat.completion", vec![choice], usage(answer))
}

pub fn events(answer: &Answer) -> Vec<Value> {
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    deltas.extend(answer.reasoning.iter().map(|text| json!({"reasoning_content": text})));
    deltas.extend(answer.text.iter().map(|text| json!({"content": text})));
    if let Some(call) = &answer.call {
        let function = json!({"name": call.name, "arguments": ""});
        deltas.push(json!({"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}));
        let fragment = |text| json!({"tool_calls": [{"index": 0, "function": {"arguments": text}}]});
        deltas.extend(call.arguments.iter().map(fragment));
    }
    let choices = deltas.into_iter().map(|delta| json!({"index": 0, "delta": delta, "finish_reason": null}));
    let choices = choices.chain([json!({"index": 0, "delta": {}, "finish_reason": finish_reason(answer)})]);
    let chunk = |choices, usage| envelope("chat.completion.chunk", choices, usage);
    choices.map(|choice| chunk(vec![choice], Value::Null)).chain([chunk(Vec::new(), usage(answer))]).collect()
}

fn envelope(object: &str, choices: Vec<Value>, usage: Value) -> Value {
    json!({
        "id": "chatcmpl-1", "object": object, "created": 1_790_000_000, "model": "upstream-model",
        "choices": choices, "usage": usage,
    })
}

fn finish_reason(answer: &Answer) -> &'static str {
    if answer.call.is_some() { "tool_calls" } else { "stop" }
}

fn usage(Answer { tokens, .. }: &Answer) -> Value {
    json!({
        "prompt_tokens": tokens.prompt(), "completion_tokens": tokens.output,
        "total_tokens": tokens.prompt() + tokens.output,
        "prompt_tokens_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
    })
}
