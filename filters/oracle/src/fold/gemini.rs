use serde_json::{Value, json};

use super::{End, parsed};
use crate::Loose;
use crate::frames::Sent;

pub(super) fn fold(events: &[Sent<'_>]) -> (Value, End) {
    let (mut parts, mut finish, mut usage) = (Vec::new(), Value::Null, Value::Null);
    let (mut model, mut end) = (Value::Null, End::Cut);
    let mut grounding = Value::Null;
    for (at, event) in events.iter().enumerate() {
        let chunk = parsed(event);
        assert_eq!(event.is_bare, chunk["error"].is_object(), "errors alone go bare: {chunk}");
        if event.is_bare {
            assert_eq!(at + 1, events.len(), "an event after the error");
            end = End::Failed(chunk);
            break;
        }
        for candidate in chunk["candidates"].list() {
            assert!(finish.is_null(), "a candidate after the finish reason");
            parts.extend_from_slice(candidate["content"]["parts"].list());
            grounding = candidate.get("groundingMetadata").cloned().unwrap_or(grounding);
            finish = candidate["finishReason"].clone();
        }
        if finish.is_string() {
            end = End::Finished;
        }
        model = chunk["modelVersion"].clone();
        usage = chunk["usageMetadata"].clone();
    }
    let mut candidate = json!({"content": {"role": "model", "parts": parts}, "finishReason": finish});
    if !grounding.is_null() {
        candidate["groundingMetadata"] = grounding;
    }
    (json!({"modelVersion": model, "candidates": [candidate], "usageMetadata": usage}), end)
}
