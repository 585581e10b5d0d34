//! Anthropic's Messages, which InvokeModel carries too.

use serde_json::{Value, json};

use super::Answer;

pub fn whole(answer: &Answer) -> Value {
    let mut content = Vec::new();
    if !answer.reasoning.is_empty() {
        content
            .push(json!({"type": "thinking", "thinking": answer.reasoning.concat(), "signature": Answer::SIGNATURE}));
    }
    if !answer.text.is_empty() {
        content.push(json!({"type": "text", "text": answer.text.concat()}));
    }
    if let Some(call) = &answer.call {
        content.push(json!({"type": "tool_use", "id": "toolu_1", "name": call.name, "input": call.input()}));
    }
    message(answer, content, stop_reason(answer).into(), answer.tokens.output)
}

pub fn events(answer: &Answer) -> Vec<Value> {
    let deltas = |kind: &str, key: &str, fragments: &[String]| -> Vec<Value> {
        fragments.iter().map(|fragment| json!({"type": kind, key: fragment})).collect()
    };
    let mut blocks = Vec::new();
    if !answer.reasoning.is_empty() {
        let mut thinking = deltas("thinking_delta", "thinking", &answer.reasoning);
        thinking.push(json!({"type": "signature_delta", "signature": Answer::SIGNATURE}));
        blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), thinking));
    }
    if !answer.text.is_empty() {
        blocks.push((json!({"type": "text", "text": ""}), deltas("text_delta", "text", &answer.text)));
    }
    if let Some(call) = &answer.call {
        let start = json!({"type": "tool_use", "id": "toolu_1", "name": call.name, "input": {}});
        blocks.push((start, deltas("input_json_delta", "partial_json", &call.arguments)));
    }

    let mut events = vec![
        json!({"type": "message_start", "message": message(answer, Vec::new(), Value::Null, answer.tokens.output.min(1))}),
    ];
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let stop = json!({"stop_reason": stop_reason(answer), "stop_sequence": null});
    events.push(json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": answer.tokens.output}}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn message(answer: &Answer, content: Vec<Value>, stop_reason: Value, output_tokens: u64) -> Value {
    json!({
        "id": "msg_1", "type": "message", "role": "assistant", "model": "upstream-model",
        "content": content, "stop_reason": stop_reason, "stop_sequence": null,
        "usage": {
            "input_tokens": answer.tokens.input,
            "cache_read_input_tokens": answer.tokens.cache_read,
            "cache_creation_input_tokens": answer.tokens.cache_write,
            "output_tokens": output_tokens,
        },
    })
}

pub(super) fn stop_reason(answer: &Answer) -> &'static str {
    if answer.call.is_some() { "tool_use" } else { "end_turn" }
}
