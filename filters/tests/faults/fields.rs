use tolmach_filters::{Host, ModelTable, Target};

use crate::replies::*;
use crate::support::*;

#[test]
fn betas_pass_an_allow_list_that_operators_can_edit() {
    let request = ask(Messages, json!({}))
        .header("anthropic-beta", "context-1m-2025-08-07, made-up-2027")
        .header("anthropic-beta", "advanced-tool-use-2025-11-20");
    let sent = request.to(&claude());
    assert_eq!(sent.body["anthropic_beta"], json!(["context-1m-2025-08-07", "tool-search-tool-2025-10-19"]));
    assert_eq!(sent.notes, "anthropic-beta:made-up-2027=dropped");
    assert_eq!(
        request.to(&anthropic()).headers["anthropic-beta"],
        "context-1m-2025-08-07,made-up-2027,advanced-tool-use-2025-11-20"
    );
    assert_lacks(
        request.to(&target(Host::Vertex, "claude-haiku-4-5@20251001")).headers["anthropic-beta"].to_str().unwrap(),
        "made-up",
    );

    let table =
        ModelTable::with_rules(vec![toml::from_str("match = '*claude*'\nbedrock_betas = ['made-up-*']").unwrap()]);
    let edited = Target::new(Host::Bedrock, claude().id(), table.lookup(claude().id()));
    assert_eq!(request.to(&edited).body["anthropic_beta"], json!(["made-up-2027"]));
}

#[test]
fn a_flag_and_its_field_travel_together() {
    let tool = json!({"name": "f", "input_schema": {"type": "object"}, "defer_loading": true, "input_examples": [{}]});
    let edits = json!([{"type": "clear_thinking_20251015"}, {"type": "clear_tool_uses_20250919"}]);
    let history = json!([
        user("Go"),
        assistant(json!([tool_use("a", "f")])),
        user(json!([tool_result("a", json!([{"type": "tool_reference", "tool_name": "f"}]))]))
    ]);
    let request = ask(
        Messages,
        json!({"messages": history, "tools": [tool], "context_management": {"edits": edits}, "made_up": 1}),
    );
    let sent = request.to(&claude());
    assert_eq!(sent.body["anthropic_beta"], json!(["context-management-2025-06-27", "tool-search-tool-2025-10-19"]));
    assert_eq!(sent.body["context_management"], json!({"edits": [edits[1]]}));
    assert_eq!(sent.notes, "context_management=clamped, made_up=dropped, input_examples=dropped");
    assert_has(&sent.raw, "tool_reference");

    let older = request.to(&bedrock("us.anthropic.claude-3-7-sonnet-20250219-v1:0"));
    ["anthropic_beta", "defer_loading", "context_management", "tool_reference"]
        .into_iter()
        .for_each(|word| assert_lacks(&older.raw, word));
    assert_has(&older.raw, "The tool f is now available");
    assert_eq!((&request.to(&anthropic()).body["made_up"], request.to(&anthropic()).notes), (&json!(1), String::new()));
}

#[test]
fn safeguards_are_forwarded_where_they_work_and_reported_elsewhere() {
    let request = ask(Messages, json!({"safeguards": [{"type": "dangerous_tool_use"}]}));
    let sent = request.to(&newest_claude());
    assert!(
        sent.body["safeguards"].is_array() && sent.body["anthropic_beta"] == json!(["dangerous-tool-use-2026-09-03"])
    );
    assert_eq!(request.to(&gemini()).notes, "safeguards=dropped");
    assert_lacks(
        &ask(Messages, json!({})).header("anthropic-beta", "dangerous-tool-use-2026-09-03").to(&newest_claude()).raw,
        "dangerous",
    );
}

#[test]
fn what_a_model_refuses_is_dropped_and_named() {
    let sampling = |fields, target: &Target| {
        let sent = ask(Chat, fields).to(target);
        json!([sent.body["temperature"], sent.body["top_p"], sent.notes])
    };
    let both = json!({"temperature": 0.5, "top_p": 0.9});
    assert_eq!(sampling(both.clone(), &claude()), json!([0.5, null, "top_p=dropped"]));
    assert_eq!(sampling(both.clone(), &newest_claude()), json!([null, null, "temperature=dropped, top_p=dropped"]));
    assert_eq!(sampling(both.clone(), &mantle()), json!([null, null, "temperature=dropped, top_p=dropped"]));
    assert_eq!(sampling(both, &gpt()), json!([0.5, 0.9, ""]));
    assert_eq!(sampling(json!({"temperature": 1.5}), &claude()), json!([1, null, "temperature=clamped"]));
    assert_eq!(
        sampling(
            json!({"temperature": 1, "top_p": 1, "n": 1, "presence_penalty": 0, "store": false}),
            &newest_claude()
        ),
        json!([null, null, ""])
    );
    assert_eq!(
        sampling(json!({"n": 2, "seed": 1, "frequency_penalty": 1}), &claude())[2],
        "n=dropped, frequency_penalty=dropped, seed=dropped"
    );
    assert_lacks(&ask(Chat, json!({"n": 1})).to(&target(Host::OpenAiChat, "gpt-6-luna")).raw, r#""n""#);

    let with_user = |id: String| ask(Messages, json!({"metadata": {"user_id": id}})).to(&gpt()).body["user"].take();
    assert_eq!(with_user("ann".into()), "ann");
    assert_eq!(with_user("{".repeat(150)).as_str().unwrap().len(), 32);
    assert_ne!(with_user("{".repeat(150)), with_user("{".repeat(151)));
}

#[test]
fn a_dropped_stop_string_is_enforced_across_chunks() {
    let request = |stop| ask(Messages, json!({"stream": true, "stop_sequences": [stop]}));
    let deltas = ["one é", "ÉN", "D two"].map(|text| converse_delta(0, json!({"text": text})));
    let qwen = bedrock("qwen.qwen3-32b-v1:0");
    let mut sent = request("ÉND").to(&qwen);
    assert_lacks(&sent.raw, "stopSequences");
    assert_eq!(sent.notes, "stop=emulated");
    let events = sent.stream(&converse_stream(&deltas, "max_tokens"));
    assert_eq!(joined(&events, "/delta/text"), "one é");
    assert_eq!(
        events[events.len() - 2]["delta"],
        json!({"stop_reason": "stop_sequence", "stop_sequence": "ÉND", "stop_details": null, "container": null})
    );
    assert_eq!(
        joined(&request("two!").to(&qwen).stream(&converse_stream(&deltas, "end_turn")), "/delta/text"),
        "one éÉND two"
    );

    let mut sent = ask(Chat, json!({"stop": ["\n", "END"]})).to(&claude());
    assert_eq!(sent.body["stop_sequences"], json!(["END"]));
    assert_eq!(
        sent.whole(claude_message(json!([text("a\nb"), tool_use("t", "f")]), "tool_use"))["choices"][0]["message"],
        json!({"role": "assistant", "content": "a", "refusal": null, "annotations": []})
    );
    assert_has(&ask(Chat, json!({"stop": vec!["x"; 65]})).refused(&mantle()), "at most 64");
}

#[test]
fn the_output_cap_is_roomy_and_legal() {
    assert_eq!(ask(Chat, json!({})).to(&claude()).body["max_tokens"], 32_000);
    assert_eq!(ask(Chat, json!({})).to(&nova()).body["inferenceConfig"]["maxTokens"], 10_000);
    let huge = ask(Chat, json!({"max_completion_tokens": 1_000_000})).to(&claude());
    assert_eq!((&huge.body["max_tokens"], huge.notes.as_str()), (&json!(64_000), "max_tokens=clamped"));
    let probe = ask(Messages, json!({"max_tokens": 1}));
    assert_eq!(probe.to(&gpt()).body["max_completion_tokens"], 1);
    assert_eq!(probe.to(&server("llama-3")).body["max_tokens"], 1);

    let mut sent = probe.to(&mantle());
    assert_eq!(sent.body["max_output_tokens"], 16);
    let mut cut = response(json!([]));
    (cut["status"], cut["incomplete_details"]) = ("incomplete".into(), json!({"reason": "max_output_tokens"}));
    let reply = sent.whole(cut);
    assert_eq!((&reply["stop_reason"], &reply["usage"]["input_tokens"]), (&json!("max_tokens"), &json!(10)));
}

#[test]
fn each_model_has_its_path_and_mantle_stores_nothing() {
    let request = streamed(Chat);
    for (host, id, path) in [
        (Host::Mantle, "openai.gpt-5.5", "/openai/v1/responses"),
        (Host::Mantle, "openai.gpt-oss-120b", "/v1/responses"),
        (Host::Mantle, "qwen.qwen3-32b", "/v1/chat/completions"),
        (Host::Mantle, "anthropic.claude-opus-5", "/anthropic/v1/messages"),
        (
            Host::Vertex,
            "claude-haiku-4-5@20251001",
            "/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict",
        ),
        (Host::Vertex, "gemini-2.5-pro", "/publishers/google/models/gemini-2.5-pro:streamGenerateContent?alt=sse"),
        (Host::Gemini, "../x?y#z", "/v1beta/models/..%2Fx%3Fy%23z:streamGenerateContent?alt=sse"),
        (
            Host::Bedrock,
            "arn:aws:bedrock:us-east-1:1:profile/x",
            "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Aprofile%2Fx/converse-stream",
        ),
    ] {
        assert_eq!(request.to(&target(host, id)).path, path);
    }
    assert_has(&request.refused(&bedrock("..")), "not a model id");
    assert_eq!(request.to(&mantle()).body["store"], false);
}

#[test]
fn mantle_gets_the_body_untouched_but_for_what_it_refuses() {
    let input = json!([
        {"type": "message", "role": "developer", "id": "m", "content": [{"type": "input_text", "text": "Rules", "new": 1}]}, user("Go"),
        {"type": "new_item", "x": [1]}
    ]);
    let fields = json!({"input": input, "instructions": "Be brief", "new_field": {"a": 1}, "tools": [], "reasoning": {"effort": "low", "mode": "pro"}});
    let sent = ask(Responses, fields.clone()).to(&mantle());
    let mut expected = fields;
    expected["model"] = "openai.gpt-5.5".into();
    assert_eq!((sent.body, sent.notes), (expected, String::new()));

    let items = json!([
        {"type": "agent_message", "content": [{"type": "encrypted_content", "encrypted_content": "Do this"}]},
        {"type": "local_shell_call", "call_id": "a", "action": {"command": ["ls"]}}, {"type": "local_shell_call_output", "call_id": "a", "output": "x"}
    ]);
    let sent = ask(Responses, json!({"input": items, "service_tier": "priority"})).to(&mantle());
    assert_eq!(sent.body["input"][0], user(json!([{"type": "input_text", "text": "Do this"}])));
    assert_eq!(
        (each(&sent.body["input"], "/type"), sent.notes),
        (json!(["function_call", "function_call_output"]), "service_tier=dropped".into())
    );
    let refusal = ask(Responses, json!({"input": [user("Go"), {"type": "compaction", "encrypted_content": "theirs"}]}))
        .refused(&mantle());
    assert_has(&refusal, "input[1]: this compaction");
}

#[test]
fn state_that_we_do_not_hold_is_a_clear_400() {
    let reference = |id: &str| json!({"type": "item_reference", "id": id});
    for (fields, name) in [
        (json!({"previous_response_id": "resp_1"}), "previous_response_id"),
        (json!({"conversation": "conv_1"}), "conversation"),
        (json!({"input": [user("Go"), reference("msg_1")]}), "input[1]: this item_reference"),
    ] {
        let refusal = ask(Responses, fields.clone()).refused(&claude());
        assert!(refusal.contains(name) && refusal.contains("store: false"), "{refusal}");
        assert!(ask(Responses, fields).attempt(&mantle()).is_ok());
    }
    assert_eq!(
        ask(Responses, json!({"input": [user("Go"), reference("rs_1")]})).to(&claude()).notes,
        "item_reference=dropped"
    );
    assert_has(&ask(Gemini, json!({"cachedContent": "cachedContents/1"})).refused(&claude()), "cachedContent");

    let output = json!({"type": "function_call_output", "call_id": "stored", "output": "ok"});
    assert_eq!(
        ask(Responses, json!({"previous_response_id": "resp_1", "input": [output]})).to(&mantle()).body["input"],
        json!([output])
    );
}

#[test]
fn our_own_items_resolve_from_the_store() {
    let content =
        json!([{"type": "thinking", "thinking": "Hm", "signature": "c2ln"}, text("Sure"), tool_use("a", "f")]);
    let mut first = ask(Responses, json!({})).to(&claude());
    let ids = each(&first.whole(claude_message(content.clone(), "tool_use"))["output"], "/id");
    let references = ids.as_array().unwrap().iter().map(|id| json!({"type": "item_reference", "id": id}));
    let input: Value = [user("Hi")]
        .into_iter()
        .chain(references)
        .chain([json!({"type": "function_call_output", "call_id": "a", "output": "ok"})])
        .collect();
    let second = || ask(Responses, json!({"input": input}));
    assert_eq!(
        second().remembering(first.reply.take_keepsakes()).to(&claude()).body["messages"][1]["content"],
        content
    );
    assert_has(&second().refused(&claude()), "item_reference");

    let mut unstored = ask(Responses, json!({"store": false})).to(&claude());
    unstored.whole(claude_message(content, "tool_use"));
    assert!(unstored.reply.take_keepsakes().is_empty());
}

#[test]
fn a_named_key_reaches_only_its_own_state_and_model() {
    let as_key = |fields| Ask { key_name: Some("search"), ..ask(Responses, fields) };
    let mut first = as_key(json!({})).to(&mantle());
    first.whole(response(json!([output_message("Hello")])));
    let keepsakes = first.reply.take_keepsakes();
    for follow_up in [json!({"previous_response_id": "resp_1"}), json!({"input": [{"id": "msg_1"}]})] {
        assert!(as_key(follow_up.clone()).remembering(keepsakes.clone()).attempt(&mantle()).is_ok());
        assert_has(&as_key(follow_up).refused(&mantle()), "store: false");
    }
    assert_has(&as_key(json!({"tools": [{"type": "advisor", "model": "dearer"}]})).refused(&mantle()), "advisor");
    for field in ["models", "Model", "conversation", "prompt"] {
        assert_has(&as_key(json!({field: "x"})).refused(&mantle()), field);
    }
}

#[test]
fn codexs_compaction_works_on_any_model() {
    let history = json!([user("Go"), assistant("Done"), {"type": "compaction_trigger"}]);
    let mut sent =
        ask(Responses, json!({"input": history, "stream": true, "tools": [{"type": "function", "name": "f"}]}))
            .to(&claude());
    assert_eq!(sent.body["tool_choice"]["type"], "none");
    let events = sent.stream(&claude_stream(json!([text("We did "), text("it.")]), "end_turn"));
    let items = &events.last().unwrap()["response"]["output"];
    assert_eq!(each(items, "/type"), json!(["compaction"]));
    for target in every_form() {
        assert_has(&ask(Responses, json!({"input": [items[0], user("Next")]})).to(&target).raw, "We did it.");
    }
    assert_eq!(
        ask(Responses, json!({"input": [{"type": "compaction", "encrypted_content": "theirs"}]})).to(&claude()).notes,
        "compaction=converted"
    );
    assert_has(
        &ask(Responses, json!({"input": history})).to(&target(Host::OpenAiResponses, "gpt-5.5")).raw,
        "compaction_trigger",
    );
}

#[test]
fn cursors_mixed_dialects_are_read_and_answered_as_chat() {
    let body = json!({"model": "m", "input": [user("Go")], "tools": [{"type": "custom", "name": "patch"}], "stream_options": {"include_usage": true}});
    let request = ask(Chat, json!({})).raw(&body.to_string());
    let custom_call = json!({"id": "a", "type": "custom", "custom": {"name": "patch", "input": "diff"}});
    let from_claude = claude_message(
        json!([{"type": "tool_use", "id": "a", "name": "patch", "input": {"input": "diff"}}]),
        "tool_use",
    );
    assert_eq!(request.to(&claude()).whole(from_claude)["choices"][0]["message"]["tool_calls"][0], custom_call);
    let from_gpt = response(json!([{"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": "diff"}]));
    assert_eq!(request.to(&mantle()).whole(from_gpt)["choices"][0]["message"]["tool_calls"][0], custom_call);

    let messages = json!([
        user("Go"),
        assistant(json!([text("Sure"), tool_use("a", "f")])),
        user(json!([tool_result("a", json!([text("ok")]))]))
    ]);
    let sent = ask(Chat, json!({"messages": messages, "tools": [claude_tool("f")], "tool_choice": {"type": "auto"}}))
        .to(&gpt())
        .body;
    assert_eq!(
        (&sent["tools"][0], &sent["tool_choice"], &sent["messages"][2]),
        (&chat_tool("f"), &json!("auto"), &chat_result("a", "ok"))
    );

    let tools = json!([{"type": "custom", "custom": {"name": "patch"}}]);
    let own = ask(
        Chat,
        json!({"tools": tools, "messages": [user("Go"), {"role": "assistant", "tool_calls": [custom_call]}, chat_result("a", "ok")]}),
    );
    assert_eq!(own.to(&gpt()).body["messages"][1]["tool_calls"][0], custom_call);
    assert_eq!(own.to(&claude()).body["messages"][1]["content"][0]["input"], json!({"input": "diff"}));
}

#[test]
fn bedrock_is_asked_to_stream_tool_input() {
    let sent = ask(Chat, json!({"stream": true, "tools": [chat_tool("f")]})).to(&claude());
    assert_eq!(sent.body["anthropic_beta"], json!(["fine-grained-tool-streaming-2025-05-14"]));
}

#[test]
fn lossy_reject_refuses_all_but_the_allowed_changes() {
    let mut request = ask(Chat, json!({"temperature": 2, "seed": 1}));
    request.policy.reject_lossy = true;
    assert_has(&request.refused(&claude()), "seed=dropped, temperature=clamped");
    request.policy.lossy_allow = vec!["SEED".into(), "temperature=clamped".into()];
    assert_eq!(request.to(&claude()).notes, "seed=dropped, temperature=clamped");
}

#[test]
fn a_clients_field_names_stay_text_and_bounded_in_the_report() {
    let fields: serde_json::Map<_, _> = (0..100).map(|n| (format!("é\r\n{n}{}", "x".repeat(500)), json!(1))).collect();
    let notes = ask(Chat, fields.into()).to(&claude()).notes;
    assert!(
        notes.len() < 4000
            && notes.ends_with("more=dropped")
            && http::HeaderValue::from_str(&notes).unwrap().to_str().is_ok()
    );
}

#[test]
fn a_service_tier_goes_where_each_provider_takes_it() {
    let request = ask(Chat, json!({"service_tier": "flex"}));
    assert_eq!(request.to(&claude()).headers["x-amzn-bedrock-service-tier"], "flex");
    assert_lacks(&request.to(&claude()).raw, "service_tier");
    assert_eq!(request.to(&nova()).body["serviceTier"], json!({"type": "flex"}));
    assert_eq!(request.to(&gemini()).body["serviceTier"], "flex");
    assert_eq!(request.to(&anthropic()).notes, "service_tier=dropped");
    let mut sent = request.to(&gpt());
    sent.whole(json!({"service_tier": "Flex", "choices": [{"message": assistant("x")}]}));
    assert_eq!(sent.reply.service_tier(), Some("flex"));
}

#[test]
fn dearer_options_are_named_only_if_they_go_upstream() {
    let fields =
        json!({"speed": "Fast", "inference_geo": "global", "bedrock_performance_config": {"latency": "optimized"}});
    let surcharges = |target| {
        ask(Messages, fields.clone()).with(|incoming, context| incoming.translate(&target, context)).unwrap().surcharges
    };
    assert_eq!([anthropic(), claude(), gpt()].map(surcharges), [vec!["fast"], vec!["optimized"], vec![]]);
}

#[test]
fn a_gemini_client_may_write_numbers_as_strings() {
    let with = |config| ask(Gemini, json!({"generationConfig": config}));
    let body = with(json!({"maxOutputTokens": "50", "temperature": "0.5"})).to(&claude()).body;
    assert_eq!((&body["max_tokens"], &body["temperature"]), (&json!(50), &json!(0.5)));
    assert_has(&with(json!({"temperature": "NaN"})).refused(&claude()), "expected a number");
}

#[test]
fn a_gemini_client_may_write_enums_as_numbers() {
    let tool =
        json!({"functionDeclarations": [{"name": "f", "parameters": {"type": 6, "properties": {"a": {"type": 1}}}}]});
    let with = |mode: Value| {
        ask(Gemini, json!({"tools": [tool], "toolConfig": {"functionCallingConfig": {"mode": mode}}})).to(&claude())
    };
    for (mode, choice, notes) in [
        (json!(1), "auto", ""),
        (json!(2), "any", ""),
        (json!(3), "none", ""),
        (json!("VALIDATED"), "auto", "mode=dropped"),
    ] {
        let sent = with(mode);
        assert_eq!((&sent.body["tool_choice"]["type"], &*sent.notes), (&json!(choice), notes));
        assert_eq!(
            sent.body["tools"][0]["input_schema"],
            json!({"type": "object", "properties": {"a": {"type": "string"}}})
        );
    }
}

#[test]
fn any_client_may_ask_for_one_of_claudes_betas() {
    const BETA: &str = "context-1m-2025-08-07";
    for protocol in tolmach_filters::Protocol::ALL {
        let request = ask(protocol, json!({})).header("anthropic-beta", BETA);
        assert_eq!(request.to(&claude()).body["anthropic_beta"], json!([BETA]));
        assert_eq!(request.to(&anthropic()).headers["anthropic-beta"], BETA);
        assert_has(&request.to(&nova()).notes, BETA);
    }
}

#[test]
fn an_effort_that_we_do_not_know_beats_the_one_that_a_budget_stands_for() {
    let thinking = json!({"type": "enabled", "budget_tokens": 2000});
    let request =
        ask(Messages, json!({"max_tokens": 4000, "thinking": thinking, "output_config": {"effort": "utmost"}}));
    let sent = request.to(&target(Host::Anthropic, "claude-opus-4-7"));
    assert_eq!(sent.body["thinking"]["type"], "adaptive");
    assert_has(&sent.raw, r#""output_config":{"effort":"utmost"}"#);
}
