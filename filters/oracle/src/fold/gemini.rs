use serde_json::{Value, json};

use super::parsed;
use crate::Loose;
use crate::frames::Sent;

pub(super) fn fold(events: &[Sent<'_>]) -> Result<Value, Value> {
    let (mut parts, mut finish, mut usage) = (Vec::new(), Value::Null, Value::Null);
    for (at, event) in events.iter().enumerate() {
        let chunk = parsed(event);
        assert_eq!(event.is_bare, chunk["error"].is_object(), "errors alone go bare: {chunk}");
        if event.is_bare {
            assert_eq!(at + 1, events.len(), "an event after the error");
            return Err(chunk["error"].clone());
        }
        for candidate in chunk["candidates"].list() {
            assert!(finish.is_null(), "a candidate after the finish reason");
            parts.extend_from_slice(candidate["content"]["parts"].list());
            finish = candidate["finishReason"].clone();
        }
        usage = chunk["usageMetadata"].clone();
    }
    assert!(finish.is_string(), "the stream has no end");
    Ok(json!({
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
        "usageMetadata": usage,
    }))
}
