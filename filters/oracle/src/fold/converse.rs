use serde_json::{Value, json};

use super::{End, add, append, parsed, push};
use crate::Loose;
use crate::frames::Sent;

pub(super) fn fold(events: &[Sent<'_>]) -> (Value, End) {
    let (mut reply, mut blocks, mut open) = (Value::Null, json!([]), None);
    let mut end = End::Cut;
    for (at, sent) in events.iter().enumerate() {
        let (event, is_last) = (parsed(sent), at + 1 == events.len());
        let index = &event["contentBlockIndex"];
        let is_under_way = reply.is_object() && reply["stopReason"].is_null();
        // Text and reasoning have no start.
        if is_under_way && open.is_none() && sent.name.starts_with("contentBlock") {
            open = Some(blocks.list().len());
            add(&mut blocks, index, json!({}));
        }
        let block = open.filter(|open| index == open).map(|open| &mut blocks[open]);
        match (sent.name, block) {
            ("error", _) if is_last => end = End::Failed(event),
            ("messageStart", _) if reply.is_null() => reply = json!({"output": {"message": {"role": event["role"]}}}),
            ("contentBlockStart", Some(block)) if *block == json!({}) => *block = event["start"].clone(),
            ("contentBlockDelta", Some(block)) => extend(block, &event["delta"]),
            ("contentBlockStop", Some(block)) => {
                if let Some(call) = block.get_mut("toolUse") {
                    let input = Some(call["input"].text()).filter(|input| !input.is_empty()).unwrap_or("{}");
                    call["input"] = serde_json::from_str(input).unwrap_or(input.into());
                }
                if let Some(citations) = block.as_object_mut().and_then(|block| block.remove("citation")) {
                    let content = Vec::from_iter(block.get("text").map(|text| json!({"text": text})));
                    *block = json!({"citationsContent": {"content": content, "citations": citations}});
                }
                open = None;
            }
            ("messageStop", _) if is_under_way && open.is_none() => reply["stopReason"] = event["stopReason"].clone(),
            ("metadata", _) if reply["stopReason"].is_string() && reply["usage"].is_null() => {
                assert!(event["usage"]["totalTokens"].is_u64() && event["metrics"].is_object(), "incomplete: {event}");
                reply["usage"] = event["usage"].clone();
                end = End::Finished;
            }
            _ => panic!("out of place: {} {event}", sent.name),
        }
    }
    if reply.is_object() {
        reply["output"]["message"]["content"] =
            blocks.list().iter().filter(|block| **block != json!({})).cloned().collect();
    }
    (reply, end)
}

fn extend(block: &mut Value, delta: &Value) {
    let (kind, piece) = delta.as_object().and_then(|members| members.iter().next()).expect("a delta");
    let is_started = block.get(kind).is_some();
    let is_text = |kind: &String| kind == "text" || kind == "citation";
    let joins_text = is_text(kind) && block.as_object().is_some_and(|block| block.keys().all(is_text));
    assert!(is_started || joins_text || *block == json!({}), "{delta} does not fit {block}");
    match kind.as_str() {
        "text" => append(&mut block["text"], piece),
        "toolUse" if is_started => append(&mut block["toolUse"]["input"], &piece["input"]),
        "citation" => push(&mut block["citation"], piece),
        "toolResult" if is_started => block["toolResult"]["content"] = piece.clone(),
        "image" if is_started => block["image"]["source"] = piece["source"].clone(),
        "reasoningContent" if piece.get("redactedContent").is_some() && !is_started => *block = delta.clone(),
        "reasoningContent" => {
            let reasoning = &mut block["reasoningContent"]["reasoningText"];
            append(&mut reasoning["text"], &piece["text"].text().into());
            piece.get("signature").into_iter().for_each(|signature| append(&mut reasoning["signature"], signature));
        }
        _ => panic!("{delta} does not fit {block}"),
    }
}
