use std::mem::take;

use serde_json::Value;

use super::{End, add, append, named, push};
use crate::Loose;
use crate::frames::Sent;

pub(super) fn fold(events: &[Sent<'_>]) -> (Value, End) {
    let (mut message, mut open, mut input) = (Value::Null, None, Value::Null);
    let mut end = End::Cut;
    for (at, event) in events.iter().map(named).enumerate() {
        let is_last = at + 1 == events.len();
        let is_in_open_block = open.is_some_and(|open: usize| event["index"] == open);
        let is_between_blocks = open.is_none() && message.is_object() && message["stop_reason"].is_null();
        match event["type"].text() {
            "ping" => {}
            "error" if is_last => end = End::Failed(event),
            "message_start" if message.is_null() && event["message"]["usage"].is_object() => {
                message = event["message"].clone();
            }
            "content_block_start" if is_between_blocks => {
                open = Some(message["content"].list().len());
                add(&mut message["content"], &event["index"], event["content_block"].clone());
            }
            "content_block_delta" if is_in_open_block => {
                let (block, delta) = (&mut message["content"][open.unwrap()], &event["delta"]);
                match (block["type"].text(), delta["type"].text()) {
                    ("text", "text_delta") => append(&mut block["text"], &delta["text"]),
                    ("text", "citations_delta") => push(&mut block["citations"], &delta["citation"]),
                    ("thinking", "thinking_delta") => {
                        append(&mut block["thinking"], &delta["thinking"]);
                    }
                    ("thinking", "signature_delta") => {
                        block["signature"] = delta["signature"].clone();
                    }
                    ("tool_use" | "server_tool_use", "input_json_delta") => append(&mut input, &delta["partial_json"]),
                    _ => panic!("{delta} does not fit {block}"),
                }
            }
            "content_block_stop" if is_in_open_block => {
                let block = &mut message["content"][open.take().unwrap()];
                let input = take(&mut input);
                if !input.text().is_empty() {
                    block["input"] = serde_json::from_str(input.text()).unwrap_or(input);
                }
            }
            "message_delta" if is_between_blocks => {
                message["stop_reason"] = event["delta"]["stop_reason"].clone();
                for (counter, count) in event["usage"].as_object().expect("usage") {
                    message["usage"][counter] = count.clone();
                }
            }
            "message_stop" if is_last && message["stop_reason"].is_string() => end = End::Finished,
            _ => panic!("out of place: {event}"),
        }
    }
    // A call that was cut off must not pass for one with no arguments.
    if let Some(unfinished) = open.and_then(|open| message["content"][open].get_mut("input")) {
        *unfinished = input;
    }
    (message, end)
}
