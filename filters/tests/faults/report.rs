//! The report names what changes meaning, and nothing else.

use tolmach_filters::{Host, Target};

use crate::support::*;

const BETAS: &str = "claude-code-20250219,interleaved-thinking-2025-05-14,context-management-2025-06-27,\
    per-turn-control-2026-07-01,mid-conversation-tool-changes-2026-07-01,thinking-token-count-2026-05-13,\
    advanced-tool-use-2025-11-20,effort-2025-11-24";

fn clearing(keep: Value) -> Value {
    json!({"edits": [{"type": "clear_thinking_20251015", "keep": keep}]})
}

fn setting(effort: &str) -> Value {
    json!({"role": "system", "content": "Go on", "output_config": {"effort": effort}})
}

/// What Claude Code sends with each request, and then `more`.
fn usual(more: Value) -> Ask {
    let mut fields = json!({
        "system": [{"type": "text", "text": "Rules", "cache_control": {"type": "ephemeral"}}],
        "messages": [user("Hi"), setting("high")],
        "tools": [claude_tool("find"), {"name": "unfound", "input_schema": {"type": "object"}, "defer_loading": true}],
        "metadata": {"user_id": "someone"},
        "thinking": {"type": "adaptive"},
        "context_management": clearing("all".into()),
        "output_config": {"effort": "high"},
    });
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    ask(Messages, fields).header("anthropic-beta", BETAS)
}

#[test]
fn what_an_agent_sends_with_every_request_is_not_reported() {
    assert_eq!(usual(json!({})).to(&mantle()).notes, "");
    assert_eq!(usual(json!({})).to(&gemini()).notes, "system=converted");
    assert_eq!(ask(Responses, json!({"prompt_cache_key": "session", "user": "someone"})).to(&gemini()).notes, "");
}

#[test]
fn the_same_fields_are_reported_when_they_ask_for_something() {
    let one_turn = clearing(json!({"type": "thinking_turns", "value": 1}));
    for (more, notes) in [
        (json!({"context_management": one_turn}), "context_management=dropped"),
        (
            json!({"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}),
            "context_management=dropped",
        ),
        (json!({"context_management": {"edits": [], "novel": 1}}), "context_management=dropped"),
        (json!({"context_management": clearing(json!({"type": "all"}))}), ""),
        (json!({"messages": [user("Hi"), setting("high"), setting("low")]}), "output_config=dropped"),
        (json!({"messages": [user("Hi"), setting("low"), setting("high")]}), ""),
    ] {
        assert_eq!(usual(more.clone()).to(&mantle()).notes, notes, "{more}");
    }
    for beta in ["context-1m-2025-08-07", "novel-2027-01-01"] {
        let sent = usual(json!({})).header("anthropic-beta", beta).to(&mantle());
        assert_eq!(sent.notes, format!("anthropic-beta:{beta}=dropped"));
    }
}

#[test]
fn an_operator_chooses_what_goes_unreported() {
    let request = ask(Chat, json!({"user": "someone", "logit_bias": {"1": 1}}));
    for (rule, notes) in [("unreported = []", "logit_bias=dropped, user=dropped"), ("add.unreported = ['logit_*']", "")]
    {
        let table = table_with(&format!("match = '*'\n{rule}"));
        assert_eq!(request.to(&Target::named(Host::Gemini, "gemini-3-flash-preview", &table)).notes, notes);
    }
}
