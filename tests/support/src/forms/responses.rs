//! OpenAI's Responses.

use serde_json::{Value, json};

use super::{Answer, Call};

pub fn whole(answer: &Answer) -> Value {
    let reasoning = (!answer.reasoning.is_empty()).then(|| reasoning_item(vec![summary(&answer.reasoning.concat())]));
    let message =
        (!answer.text.is_empty()).then(|| message_item("completed", vec![output_text(&answer.text.concat())]));
    let call = answer.call.as_ref().map(|call| call_item(call, "completed", &call.arguments.concat()));
    let tokens = answer.tokens;
    let usage = json!({
        "input_tokens": tokens.prompt(), "output_tokens": tokens.output, "total_tokens": tokens.prompt() + tokens.output,
        "input_tokens_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
        "output_tokens_details": {"reasoning_tokens": 0},
    });
    response("completed", [reasoning, message, call].into_iter().flatten().collect(), usage)
}

pub fn events(answer: &Answer) -> Vec<Value> {
    let finished = whole(answer);
    let mut events =
        vec![("created".to_owned(), json!({"response": response("in_progress", Vec::new(), Value::Null)}))];
    for (index, item) in finished["output"].as_array().unwrap().iter().enumerate() {
        let (opening, inner) = match (item["type"].as_str(), &answer.call) {
            (Some("reasoning"), _) => {
                let names = ("reasoning_summary_part", "reasoning_summary_text", "summary_index");
                (reasoning_item(Vec::new()), part_events(names, summary, &answer.reasoning))
            }
            (Some("function_call"), Some(call)) => (call_item(call, "in_progress", ""), argument_events(call)),
            _ => {
                let names = ("content_part", "output_text", "content_index");
                (message_item("in_progress", Vec::new()), part_events(names, output_text, &answer.text))
            }
        };
        events.push(("output_item.added".to_owned(), json!({"output_index": index, "item": opening})));
        for (name, mut event) in inner {
            event["output_index"] = json!(index);
            event["item_id"] = item["id"].clone();
            events.push((name, event));
        }
        events.push(("output_item.done".to_owned(), json!({"output_index": index, "item": item})));
    }
    events.push(("completed".to_owned(), json!({"response": finished})));

    let numbered = events.into_iter().enumerate().map(|(number, (name, mut event))| {
        event["type"] = json!(format!("response.{name}"));
        event["sequence_number"] = json!(number);
        event
    });
    numbered.collect()
}

fn part_events(
    (part, text, index): (&str, &str, &str),
    part_of: fn(&str) -> Value,
    fragments: &[String],
) -> Vec<(String, Value)> {
    let mut events = vec![(format!("{part}.added"), json!({index: 0, "part": part_of("")}))];
    events.extend(fragments.iter().map(|delta| (format!("{text}.delta"), json!({index: 0, "delta": delta}))));
    events.push((format!("{text}.done"), json!({index: 0, "text": fragments.concat()})));
    events.push((format!("{part}.done"), json!({index: 0, "part": part_of(&fragments.concat())})));
    events
}

fn argument_events(call: &Call) -> Vec<(String, Value)> {
    let deltas =
        call.arguments.iter().map(|delta| ("function_call_arguments.delta".to_owned(), json!({"delta": delta})));
    deltas.chain([("function_call_arguments.done".to_owned(), json!({"arguments": call.arguments.concat()}))]).collect()
}

fn response(status: &str, output: Vec<Value>, usage: Value) -> Value {
    json!({
        "id": "resp_1", "object": "response", "created_at": 1_790_000_000, "model": "upstream-model",
        "status": status, "output": output, "usage": usage, "error": null, "incomplete_details": null,
        "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    })
}

fn reasoning_item(summary: Vec<Value>) -> Value {
    json!({"id": "rs_1", "type": "reasoning", "summary": summary, "encrypted_content": Answer::SIGNATURE})
}

fn message_item(status: &str, content: Vec<Value>) -> Value {
    json!({"id": "msg_1", "type": "message", "role": "assistant", "status": status, "content": content})
}

fn call_item(call: &Call, status: &str, arguments: &str) -> Value {
    json!({
        "id": "fc_1", "type": "function_call", "status": status,
        "call_id": "call_1", "name": call.name, "arguments": arguments,
    })
}

fn summary(text: &str) -> Value {
    json!({"type": "summary_text", "text": text})
}

fn output_text(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}
