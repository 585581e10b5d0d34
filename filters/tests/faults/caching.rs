use tolmach_filters::Host;

use crate::replies::*;
use crate::support::*;

fn marked(mut holder: Value, ttl: Option<&str>) -> Value {
    holder["cache_control"] = ttl.map_or(json!({"type": "ephemeral"}), |ttl| json!({"type": "ephemeral", "ttl": ttl}));
    holder
}

/// The JSON pointer of each marker, with its lifetime.
fn markers(value: &Value, at: &str) -> Vec<String> {
    let own = value
        .get("cache_control")
        .or(value.get("cachePoint"))
        .map(|marker| format!("{at}{}", marker["ttl"].as_str().map_or(String::new(), |ttl| format!(" {ttl}"))));
    let inner: Vec<_> = match value {
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(n, item)| markers(item, &format!("{at}/{n}"))).collect()
        }
        Value::Object(members) => {
            members.iter().flat_map(|(key, member)| markers(member, &format!("{at}/{key}"))).collect()
        }
        _ => Vec::new(),
    };
    let mut all: Vec<_> = own.into_iter().chain(inner).collect();
    all.sort();
    all
}

#[test]
fn turn_two_reads_what_turn_one_wrote() {
    let mut messages = vec![json!({"role": "system", "content": "Rules"}), user("Go")];
    let sent = |messages: &[Value]| ask(Chat, json!({"messages": messages, "tools": [chat_tool("f")]})).to(&claude());
    assert_eq!(markers(&sent(&messages).body, ""), ["/messages/0/content/0", "/system/0"]);
    messages.extend([chat_calls(&[("a", "f", "{}")]), chat_result("a", "ok")]);
    assert_eq!(markers(&sent(&messages).body, ""), ["/messages/0/content/0", "/messages/2/content/0", "/system/0"]);
    assert_eq!(sent(&messages).notes, "");
}

#[test]
fn our_markers_can_be_switched_and_never_join_the_clients() {
    let count = |request: Ask| markers(&request.to(&claude()).body, "").len();
    let with_tools = || ask(Chat, json!({"tools": [chat_tool("f")]}));
    assert_eq!((count(ask(Chat, json!({}))), count(with_tools())), (0, 2));
    assert_eq!(count(ask(Chat, json!({"bedrock_auto_cache": true}))), 1);
    assert_eq!(count(ask(Chat, json!({"bedrock_prompt_caching": {"type": "default"}}))), 1);
    assert_eq!(count(with_tools().header("x-bedrock-auto-cache", "False")), 0);
    assert_eq!(count(with_tools().header("x-bedrock-prompt-caching", r#"{"enabled":false}"#)), 0);
    assert_eq!(count(ask(Chat, json!({"tools": [marked(chat_tool("f"), None)]}))), 1);
    let mut switched_off = with_tools();
    switched_off.policy.auto_cache = false;
    assert_eq!(count(switched_off), 0);
}

#[test]
fn markers_arrive_at_the_matching_position() {
    let request = ask(
        Chat,
        json!({
            "tools": [marked(chat_tool("f"), Some("1h"))],
            "messages": [user(json!([marked(text("Go"), Some("5m"))])), marked(chat_calls(&[("a", "f", "{}")]), None), marked(chat_result("a", "ok"), None)]
        }),
    );
    let expected = ["/messages/0/content/0 5m", "/messages/1/content/0", "/messages/2/content/0", "/tools/0 1h"];
    assert_eq!(markers(&request.to(&claude()).body, ""), expected);
    assert_eq!(markers(&request.to(&nova()).body, ""), ["/messages/0/content/1"]);

    let whole = ask(Messages, marked(json!({}), Some("1h")));
    assert_eq!(markers(&whole.to(&claude()).body, ""), ["/messages/0/content/0 1h"]);
    assert_eq!(markers(&whole.to(&anthropic()).body, ""), [" 1h"]);

    let breakpoint = json!({"type": "input_text", "text": "Go", "prompt_cache_breakpoint": {"mode": "explicit"}});
    assert_eq!(
        markers(&ask(Responses, json!({"input": [user(json!([breakpoint]))]})).to(&claude()).body, ""),
        ["/messages/0/content/0"]
    );
}

#[test]
fn a_hint_never_fails_a_request() {
    let blocks: Value = [None, None, None, Some("1h"), None].into_iter().map(|ttl| marked(text("x"), ttl)).collect();
    let request = ask(Messages, json!({"messages": [user(blocks)]}));
    let at = |ends: &[&str]| ends.iter().map(|end| format!("/messages/0/content/{end}")).collect::<Vec<_>>();
    assert_eq!(markers(&request.to(&claude()).body, ""), at(&["0 1h", "2 1h", "3 1h", "4"]));
    assert_eq!(
        markers(&request.to(&bedrock("us.anthropic.claude-sonnet-4-20250514-v1:0")).body, ""),
        at(&["0", "2", "3", "4"])
    );
    // The last two cache a prompt unasked.
    let llama = bedrock("us.meta.llama3-3-70b-instruct-v1:0");
    for (target, notes) in [(llama, "cache_control=dropped"), (gemini(), ""), (gpt(), "")] {
        let sent = request.to(&target);
        assert_eq!((markers(&sent.body, "").len(), sent.notes.as_str()), (0, notes));
    }
    let mut scoped = marked(text("x"), None);
    scoped["cache_control"]["scope"] = "global".into();
    let request = ask(Messages, json!({"system": [scoped]}));
    assert_lacks(&request.to(&claude()).raw, "scope");
    assert_has(&request.to(&anthropic()).raw, "scope");
}

#[test]
fn the_billing_line_reaches_only_anthropic() {
    let request = |value| {
        let system = json!([text(&format!("x-anthropic-billing-header: cch={value};")), text("Rules")]);
        ask(Messages, json!({"system": system, "tools": [claude_tool("f")]}))
    };
    for target in [claude(), nova(), gemini(), mantle(), gpt()] {
        assert_eq!(request(1).to(&target).raw, request(2).to(&target).raw);
    }
    assert_has(&request(1).to(&anthropic()).raw, "cch=1");
    assert_eq!(
        request(1).with(|incoming, _| Ok(incoming.conversation())).unwrap(),
        request(2).with(|incoming, _| Ok(incoming.conversation())).unwrap()
    );
}

#[test]
fn a_shared_reading_changes_neither_the_conversation_nor_any_translation() {
    let request = ask(Messages, json!({"system": "Rules", "tools": [claude_tool("f")]}));
    let compared = request.with(|incoming, context| {
        let shared = incoming.reading_once();
        assert_eq!(shared.conversation(), incoming.conversation());
        for target in [nova(), claude(), gpt()] {
            let [once, apart] = [shared.translate(&target, context)?, incoming.translate(&target, context)?];
            assert_eq!(once.request.body, apart.request.body);
        }
        Ok(())
    });
    compared.unwrap();
}

#[test]
fn a_conversation_keeps_one_cache_key_and_another_gets_its_own() {
    let key = |messages| {
        ask(Messages, json!({"messages": messages, "tools": [claude_tool("f")]})).to(&mantle()).body["prompt_cache_key"]
            .take()
    };
    assert_eq!(key(json!([user("A")])), key(json!([user("A"), assistant("B"), user("C")])));
    assert_ne!(key(json!([user("A")])), key(json!([user("Z")])));
    assert_eq!(ask(Responses, json!({"prompt_cache_key": "mine"})).to(&gpt()).body["prompt_cache_key"], "mine");
    assert_lacks(&ask(Messages, json!({"tools": [claude_tool("f")]})).to(&server("llama-3")).raw, "prompt_cache_key");
}

#[test]
fn a_later_system_message_keeps_its_place_and_marker() {
    let later =
        json!({"role": "system", "content": [marked(text("Now this"), None)], "output_config": {"effort": "low"}});
    let request = ask(Messages, json!({"system": "Rules", "messages": [user("Hi"), later]}));
    let native = request.to(&newest_claude()).body;
    assert_eq!((&native["messages"][1], &native["system"]), (&later, &json!([text("Rules")])));
    assert_eq!(native["anthropic_beta"], json!(["mid-conversation-output-config-2026-07-01"]));

    let sent = request.to(&claude());
    assert_eq!(
        sent.body["messages"],
        json!([user(json!([text("Hi"), marked(text("<system>\nNow this\n</system>"), None)]))])
    );
    assert_eq!(
        (&sent.body["system"], sent.notes.as_str()),
        (&json!([text("Rules")]), "system=converted, output_config=dropped")
    );
    assert_eq!(each(&request.to(&gpt()).body["messages"], "/role"), json!(["system", "user", "system"]));
    assert_eq!(each(&request.to(&mantle()).body["input"], "/role"), json!(["developer", "user", "developer"]));
    assert_eq!(each(&request.to(&target(Host::Gemini, "gemini-2.5-pro")).body["contents"], "/role"), json!(["user"]));
}

#[test]
fn usage_is_converted_not_copied() {
    let mut reply = claude_message(json!([text("x")]), "end_turn");
    reply["usage"] = json!({
        "input_tokens": 100, "cache_read_input_tokens": 800, "cache_creation_input_tokens": 50, "output_tokens": 7,
        "cache_creation": {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 30}
    });
    let mut sent = ask(Chat, json!({})).to(&claude());
    let usage = sent.whole(reply.clone())["usage"].take();
    assert_eq!(
        json!([usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"], usage["total_tokens"]]),
        json!([950, 800, 957])
    );
    assert_eq!(
        sent.reply.usage().map(|usage| (usage.input, usage.cache_write_5m, usage.cache_write_1h)),
        Some((100, 20, 30))
    );

    reply["usage"]["iterations"] =
        json!([{"input_tokens": 5000, "output_tokens": 90}, {"input_tokens": 100, "output_tokens": 7}]);
    let mut sent = ask(Gemini, json!({})).to(&claude());
    assert_eq!(sent.whole(reply)["usageMetadata"]["promptTokenCount"], 950);
    assert_eq!(sent.reply.usage().map(|usage| (usage.input, usage.output)), Some((5100, 97)));

    let from_chat = |usage| {
        let mut reply = chat_completion(assistant("x"), "stop");
        reply["usage"] = usage;
        let usage = ask(Messages, json!({})).to(&gpt()).whole(reply)["usage"].take();
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"]
            .map(|key| usage[key].as_u64().unwrap())
    };
    let details = json!({"cached_tokens": 800, "cache_write_tokens": 50});
    assert_eq!(
        from_chat(json!({"prompt_tokens": 950, "completion_tokens": 7, "prompt_tokens_details": details})),
        [100, 800, 50, 7]
    );
    assert_eq!(
        from_chat(json!({"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": details})),
        [100, 800, 50, 7]
    );
    let apart = json!({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 41, "prompt_cache_hit_tokens": 4, "completion_tokens_details": {"reasoning_tokens": 30}});
    assert_eq!(from_chat(apart), [5, 4, 0, 32]);

    let mut reply = gemini_chunk(json!([{"text": "x"}]), Some("STOP"));
    reply["usageMetadata"] = json!({"promptTokenCount": 9, "cachedContentTokenCount": 4, "candidatesTokenCount": 20, "thoughtsTokenCount": 30});
    let usage = ask(Responses, json!({})).to(&gemini()).whole(reply)["usage"].take();
    assert_eq!(
        json!([
            usage["output_tokens"],
            usage["output_tokens_details"]["reasoning_tokens"],
            usage["input_tokens_details"]["cached_tokens"]
        ]),
        json!([50, 30, 4])
    );

    let mut reply = converse_message(json!([{"text": "x"}]), "end_turn");
    reply["usage"] = json!({"inputTokens": 3, "cacheReadInputTokens": 17, "cacheWriteInputTokens": 9, "cacheDetails": [{"ttl": "1h", "inputTokens": 4}], "outputTokens": 1});
    let split = ask(Messages, json!({})).to(&nova()).whole(reply)["usage"]["cache_creation"].take();
    assert_eq!(split, json!({"ephemeral_5m_input_tokens": 5, "ephemeral_1h_input_tokens": 4}));
}

#[test]
fn streamed_usage_is_asked_for_and_given_once() {
    assert_eq!(streamed(Messages).to(&gpt()).body["stream_options"], json!({"include_usage": true}));
    for (target, (stream, _)) in every_form().iter().zip(text_streams("x")) {
        let mut unasked = streamed(Chat).to(target);
        assert!(unasked.stream(&stream).iter().all(|chunk| chunk["choices"][0].is_object()));
        assert_eq!(unasked.reply.usage().map(|usage| (usage.input, usage.output)), Some((10, 5)));
        let asked =
            ask(Chat, json!({"stream": true, "stream_options": {"include_usage": true}})).to(target).stream(&stream);
        assert_eq!(pick(&asked, "/usage/total_tokens"), json!([15]));
    }
    let events = streamed(Messages).to(&gpt()).stream(&chat_stream(&[json!({"content": "x"})], "stop"));
    assert_eq!(
        (pick(&events, "/usage/input_tokens"), pick(&events, "/usage/output_tokens")),
        (json!([10]), json!([5]))
    );
}
