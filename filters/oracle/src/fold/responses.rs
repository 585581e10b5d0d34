use serde_json::{Value, json};

use super::{End, add, append, named, position};
use crate::Loose;
use crate::frames::Sent;

pub(super) fn fold(events: &[Sent<'_>]) -> (Value, End) {
    let (mut items, mut done, mut sequence) = (json!([]), Vec::new(), None);
    let (mut opening, mut end) = (Value::Null, End::Cut);
    for (at, event) in events.iter().map(named).enumerate() {
        let is_last = at + 1 == events.len();
        // A beat needs no number.
        if at > 0 && event["type"] == "keepalive" {
            continue;
        }
        assert!(event["sequence_number"].as_u64() > sequence, "out of sequence: {event}");
        sequence = event["sequence_number"].as_u64();
        let (kind, response) = (event["type"].text(), &event["response"]);
        assert_eq!(kind == "response.created", at == 0, "out of place: {event}");
        if at == 0 {
            opening = response.clone();
        }
        assert!(response.is_null() || response["id"] == opening["id"], "the id changed: {event}");
        match kind.trim_start_matches("response.") {
            "failed" if is_last => end = End::Failed(response.clone()),
            "completed" | "incomplete" if is_last => {
                assert!(done.iter().all(|&done| done), "an item is never done");
                assert_eq!(response["output"], items, "the end lists other items");
                return (response.clone(), End::Finished);
            }
            "output_item.added" => {
                add(&mut items, &event["output_index"], event["item"].clone());
                done.push(false);
            }
            kind if event["output_index"].is_number() => {
                let at = position(&event["output_index"]);
                assert!(!done[at], "its item is done: {event}");
                done[at] = kind == "output_item.done";
                fill(&mut items[at], kind, &event);
            }
            "created" | "in_progress" => {}
            _ => panic!("out of place: {event}"),
        }
    }
    opening["output"] = items;
    (opening, end)
}

fn fill(item: &mut Value, kind: &str, event: &Value) {
    assert_eq!(event.get("item_id").unwrap_or(&event["item"]["id"]), &item["id"]);
    let (subject, step) = kind.rsplit_once('.').expect("a step");
    let (parts, index) = match subject.starts_with("reasoning_summary") {
        true => ("summary", &event["summary_index"]),
        false => ("content", &event["content_index"]),
    };
    let (text, key) = match (subject, step) {
        ("output_item", _) => {
            let is_streamed = matches!(item["type"].text(), "message" | "function_call");
            for key in ["type", "name", "call_id", "content", "arguments"] {
                assert!(!is_streamed || item[key] == event["item"][key], "{item} ends as {event}");
            }
            return *item = event["item"].clone();
        }
        ("content_part" | "reasoning_summary_part", "added") => {
            return add(&mut item[parts], index, event["part"].clone());
        }
        ("content_part" | "reasoning_summary_part", _) => {
            return assert_eq!(item[parts][position(index)], event["part"]);
        }
        ("web_search_call", _) => return assert_eq!(item["type"], subject),
        ("output_text.annotation", "added") => {
            let annotations = &mut item[parts][position(index)]["annotations"];
            return add(annotations, &event["annotation_index"], event["annotation"].clone());
        }
        ("function_call_arguments", _) => (&mut item["arguments"], "arguments"),
        ("custom_tool_call_input", _) => (&mut item["input"], "input"),
        ("refusal", _) => (&mut item[parts][position(index)]["refusal"], "refusal"),
        _ => (&mut item[parts][position(index)]["text"], "text"),
    };
    match step {
        "delta" => append(text, &event["delta"]),
        _ => assert_eq!(*text, event[key], "the deltas add up to something else"),
    }
}
