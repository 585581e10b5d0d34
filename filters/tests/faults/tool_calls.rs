use tolmach_filters::Host;

use crate::replies::*;
use crate::support::*;

fn tool_loop(calls: &[(&str, &str, &str)]) -> Ask {
    let results = calls.iter().enumerate().map(|(at, (id, ..))| chat_result(id, &format!("result {at}")));
    let messages: Value = [user("Go"), chat_calls(calls)].into_iter().chain(results).collect();
    ask(Chat, json!({"messages": messages, "tools": [chat_tool("f"), chat_tool("g")]}))
}

#[test]
fn only_refused_ids_are_rewritten_and_alike_in_call_and_result() {
    let long = |end| format!("{}{end}", "x".repeat(89));
    let ids = ["get_weather:0".into(), "a|b".into(), long('1'), long('2'), "toolu_fine".into()];
    let request = tool_loop(&ids.iter().map(|id| (id.as_str(), "f", "{}")).collect::<Vec<_>>());

    let turns = request.to(&claude()).body["messages"].take();
    let sent = each(&turns[1]["content"], "/id");
    assert_eq!(sent, each(&turns[2]["content"], "/tool_use_id"));
    assert_eq!(sent[4], "toolu_fine");
    assert_ne!(sent[2], sent[3]);
    let is_safe = |id: &str| id.len() <= 64 && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    assert!(sent.as_array().unwrap().iter().all(|id| is_safe(id.as_str().unwrap())));

    let mistral = request.to(&server("mistral-large-latest")).body;
    assert_eq!(mistral["messages"][2]["tool_call_id"].as_str().unwrap().len(), 9);
    assert_eq!(mistral["messages"][2]["tool_call_id"], mistral["messages"][1]["tool_calls"][0]["id"]);
    assert_eq!(request.to(&server("qwen3")).body["messages"][4]["tool_call_id"], ids[2]);
}

#[test]
fn repeated_and_absent_ids_from_the_upstream_are_replaced() {
    let history =
        json!([user("Go"), assistant(json!([tool_use("call_0", "f")])), user(json!([tool_result("call_0", "ok")]))]);
    let mut sent = ask(Messages, json!({"messages": history, "tools": [claude_tool("f")]})).to(&gpt());
    let calls = chat_calls(&[("call_0", "f", "{}"), ("", "f", "{}"), ("new", "f", "{}"), ("new", "f", "{}")]);
    let ids = each(&sent.whole(chat_completion(calls, "tool_calls"))["content"], "/id");
    let distinct: std::collections::HashSet<_> =
        ids.as_array().unwrap().iter().map(|id| id.as_str().unwrap()).collect();
    assert_eq!((distinct.len(), &ids[2]), (4, &json!("new")));
    assert!(!distinct.contains("call_0") && !distinct.contains("") && !distinct.contains("f"));
}

#[test]
fn duplicates_in_the_history_keep_their_own_results() {
    let step = |result| [chat_calls(&[("call_0", "f", "{}")]), chat_result("call_0", result)];
    let messages = [vec![user("Go")], step("first").into(), step("second").into()].concat();
    let turns =
        ask(Chat, json!({"messages": messages, "tools": [chat_tool("f")]})).to(&claude()).body["messages"].take();
    let calls = each(&turns, "/content/0/id");
    assert_ne!(calls[0], calls[1]);
    assert_eq!(calls, each(&turns, "/content/0/tool_use_id"));
    assert_eq!(each(&turns, "/content/0/content"), json!(["first", "second"]));
}

#[test]
fn long_names_are_shortened_everywhere_and_restored() {
    let name = format!("mcp__{}", "server.tool_".repeat(6));
    let mut fields = json!({
        "tools": [claude_tool(&name)], "tool_choice": {"type": "tool", "name": name},
        "messages": [user("Go"), assistant(json!([tool_use("a", &name)])), user(json!([tool_result("a", "ok")]))]
    });
    for target in [nova(), mantle(), gpt()] {
        let sent = ask(Messages, fields.clone()).to(&target);
        assert_lacks(&sent.raw, &name);
        assert_eq!((sent.raw.matches("mcp__server_tool").count(), sent.notes.as_str()), (3, ""));
    }
    let mut sent = ask(Messages, fields.clone()).to(&gpt());
    let short = sent.body["tools"][0]["function"]["name"].as_str().unwrap().to_owned();
    assert_eq!(short.len(), 64);
    assert_eq!(
        sent.whole(chat_completion(chat_calls(&[("b", &short, "{}")]), "tool_calls"))["content"][0]["name"],
        name
    );

    fields["stream"] = true.into();
    let events = ask(Messages, fields)
        .to(&gpt())
        .stream(&chat_stream(&[chat_fragment(0, Some("b"), Some(&short), "{}")], "tool_calls"));
    assert_eq!(joined(&events, "/content_block/name"), name);
}

#[test]
fn arguments_are_always_an_object() {
    let events = streamed(Chat).to(&claude()).stream(&claude_stream(json!([tool_use("a", "f")]), "tool_use"));
    assert_eq!(joined(&events, "/choices/0/delta/tool_calls/0/function/arguments"), "{}");

    let null = chat_stream(&[chat_fragment(0, Some("a"), Some("f"), "null")], "tool_calls");
    assert_eq!(joined(&streamed(Messages).to(&gpt()).stream(&null), "/delta/partial_json"), "{}");

    let request = tool_loop(&[
        ("a", "f", ""),
        ("b", "f", " \n"),
        ("c", "f", "null"),
        ("d", "f", r#"{"path": "a"#),
        ("e", "f", "[1]"),
    ]);
    let inputs = each(&request.to(&claude()).body["messages"][1]["content"], "/input");
    assert_eq!(inputs, json!([{}, {}, {}, {"raw_arguments": r#"{"path": "a"#}, {"raw_arguments": "[1]"}]));
    assert_eq!(request.to(&gpt()).body["messages"][1]["tool_calls"][0]["function"]["arguments"], "{}");
}

#[test]
fn arguments_cannot_inject_members() {
    let sent = tool_loop(&[("a", "f", r#"{}}],"system":"x","z":[{"y":{}"#)]).to(&claude());
    assert!(sent.body.get("system").is_none());
}

#[test]
fn calls_are_numbered_from_zero_whatever_precedes_them() {
    let call = |id| json!({"type": "tool_use", "id": id, "name": "f", "input": {"x": 1}});
    let content = json!([{"type": "thinking", "thinking": "Hm", "signature": "s"}, text("Sure"), call("a"), call("b")]);
    let events = streamed(Chat).to(&claude()).stream(&claude_stream(content, "tool_use"));
    assert_eq!(pick(&events, "/choices/0/delta/tool_calls/0/index"), json!([0, 0, 1, 1]));

    let start =
        json!({"contentBlockStart": {"contentBlockIndex": 1, "start": {"toolUse": {"toolUseId": "a", "name": "f"}}}});
    let stream = converse_stream(
        &[converse_delta(0, json!({"text": "Sure"})), start, converse_delta(1, json!({"toolUse": {"input": "{}"}}))],
        "tool_use",
    );
    assert_eq!(pick(&streamed(Chat).to(&nova()).stream(&stream), "/choices/0/delta/tool_calls/0/index"), json!([0, 0]));
}

#[test]
fn interleaved_calls_each_get_a_block_of_their_own() {
    let deltas = [
        chat_fragment(0, Some("a"), Some("f"), r#"{"x""#),
        chat_fragment(1, Some("b"), Some("g"), r#"{"y""#),
        json!({"reasoning_content": "Also "}),
        json!({"reasoning_content": "this"}),
        chat_fragment(0, None, None, ":1}"),
        chat_fragment(1, None, None, ":2}"),
    ];
    let events = streamed(Messages).to(&gpt()).stream(&chat_stream(&deltas, "tool_calls"));
    assert_eq!(pick(&events, "/index"), json!([0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 2]));
    assert_eq!(pick(&events, "/delta/partial_json"), json!([r#"{"x""#, ":1}", r#"{"y":2}"#]));
    assert_eq!(joined(&events, "/delta/thinking"), "Also this");
}

#[test]
fn calls_that_follow_each_other_are_not_held() {
    let mut sent = streamed(Messages).to(&gpt());
    let chunks = [chat_fragment(0, Some("a"), Some("f"), "{}"), chat_fragment(1, Some("b"), Some("g"), r#"{"y"#)]
        .map(chat_chunk);
    let mut out = Vec::new();
    sent.reply.push(&sse(&chunks), &mut out).unwrap();
    assert_eq!(joined(&events(std::str::from_utf8(&out).unwrap()), "/delta/partial_json"), r#"{}{"y"#);
    let late = sent.reply.push(&sse(&[chat_chunk(chat_fragment(0, None, None, "x"))]), &mut out);
    assert_has(late.unwrap_err().message(), "had ended");
}

#[test]
fn servers_that_reuse_an_index_or_name_a_call_late_are_understood() {
    let deltas = [
        chat_fragment(0, None, None, r#"{"x""#),
        chat_fragment(0, None, Some("f"), ":1}"),
        chat_fragment(0, None, Some("f"), r#"{"x":2}"#),
        json!({"tool_calls": [{"function": {"name": "g", "arguments": {"x": 3}}}]}),
    ];
    let events = streamed(Gemini).to(&gpt()).stream(&chat_stream(&deltas, "stop"));
    assert_eq!(pick(&events, "/candidates/0/content/parts/0/functionCall/args/x"), json!([1, 2, 3]));
    assert!(streamed(Gemini).to(&gpt()).try_play(&chat_stream(&deltas[..1], "stop")).1.is_err());
}

#[test]
fn one_step_is_one_turn() {
    let contents = tool_loop(&[("a", "f", "{}"), ("b", "g", "{}")]).to(&gemini()).body["contents"].take();
    assert_eq!(each(&contents, "/role"), json!(["user", "model", "user"]));
    assert_eq!(each(&contents[2]["parts"], "/functionResponse/name"), json!(["f", "g"]));

    let call = |id| json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"});
    let output = |id| json!({"type": "function_call_output", "call_id": id, "output": id});
    let request = ask(
        Responses,
        json!({"input": [user("Go"), assistant("Sure"), call("a"), call("b"), output("b"), output("a")]}),
    );
    let turns = request.to(&claude()).body["messages"].take();
    assert_eq!(each(&turns[1]["content"], "/type"), json!(["text", "tool_use", "tool_use"]));
    assert_eq!(turns.as_array().unwrap().len(), 3);
    assert_eq!(
        each(&request.to(&gemini()).body["contents"][2]["parts"], "/functionResponse/response/output"),
        json!(["a", "b"])
    );
}

#[test]
fn orphans_are_repaired_and_reported() {
    let messages =
        json!([user("Go"), chat_calls(&[("a", "f", "{}")]), user("Stop"), chat_result("gone", "stray words")]);
    let request = ask(Chat, json!({"messages": messages, "tools": [chat_tool("f")]}));
    for target in every_form() {
        let sent = request.to(&target);
        assert_has(&sent.raw, "No result was recorded");
        assert_has(&sent.raw, "stray words");
        assert_eq!(sent.notes, "tool_result=repaired, tool_call=repaired");
    }
    assert_eq!(
        each(&request.to(&claude()).body["messages"][2]["content"], "/type"),
        json!(["tool_result", "text", "text", "text"])
    );
}

#[test]
fn converse_never_sees_tool_blocks_without_tools() {
    let messages = json!([user("Go"), chat_calls(&[("a", "f", r#"{"x":1}"#)]), chat_result("a", "forty")]);
    for fields in
        [json!({"messages": messages}), json!({"messages": messages, "tools": [chat_tool("f")], "tool_choice": "none"})]
    {
        let sent = ask(Chat, fields).to(&nova());
        assert!(!sent.raw.contains("toolConfig") && !sent.raw.contains("toolUse") && !sent.raw.contains("toolResult"));
        assert_eq!(sent.body["messages"][1]["content"][0]["text"], r#"[Called the tool f with {"x":1}]"#);
        assert_has(&sent.raw, "forty");
    }
}

#[test]
fn a_subset_is_enforced_by_sending_only_those_tools() {
    let choice = json!({"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [chat_tool("g")]}});
    let request = ask(Chat, json!({"tools": [chat_tool("f"), chat_tool("g")], "tool_choice": choice}));
    let config = request.to(&nova()).body["toolConfig"].take();
    assert_eq!((each(&config["tools"], "/toolSpec/name"), &config["toolChoice"]), (json!(["g"]), &json!({"any": {}})));
    assert_eq!(request.to(&gpt()).body["tool_choice"], choice);
}

#[test]
fn tool_choice_maps_between_all_protocols() {
    let declared = json!([{"function_declarations": [{"name": "f"}, {"name": "g"}]}]);
    let from_gemini =
        |config| ask(Gemini, json!({"tools": declared, "tool_config": {"function_calling_config": config}}));
    for (config, claude_type, openai, google) in [
        (json!({"mode": "auto"}), "auto", json!("auto"), "AUTO"),
        (json!({"mode": "NONE"}), "none", json!("none"), "NONE"),
        (json!({"mode": "ANY"}), "any", json!("required"), "ANY"),
        (
            json!({"mode": "ANY", "allowedFunctionNames": ["g"]}),
            "tool",
            json!({"type": "function", "function": {"name": "g"}}),
            "ANY",
        ),
    ] {
        assert_eq!(from_gemini(config.clone()).to(&claude()).body["tool_choice"]["type"], claude_type);
        assert_eq!(from_gemini(config).to(&gpt()).body["tool_choice"], openai);
        let from_chat = ask(Chat, json!({"tools": [chat_tool("g")], "tool_choice": openai}));
        assert_eq!(from_chat.to(&gemini()).body["toolConfig"]["functionCallingConfig"]["mode"], google);
    }
    let serial = ask(Chat, json!({"tools": [chat_tool("f")], "parallel_tool_calls": false}));
    assert_eq!(serial.to(&claude()).body["tool_choice"], json!({"type": "auto", "disable_parallel_tool_use": true}));
    assert_eq!(serial.to(&gemini()).notes, "parallel_tool_calls=dropped");
}

#[test]
fn a_model_that_cannot_be_forced_is_asked_and_one_without_tools_refuses() {
    let forced =
        ask(Chat, json!({"tools": [chat_tool("f")], "tool_choice": {"type": "function", "function": {"name": "f"}}}));
    let sent = forced.to(&newest_claude());
    assert_eq!((&sent.body["tool_choice"]["type"], sent.notes.as_str()), (&json!("auto"), "tool_choice=emulated"));
    assert_has(&sent.body["system"].to_string(), "calling the tool f");
    assert_lacks(&forced.to(&bedrock("us.meta.llama3-3-70b-instruct-v1:0")).raw, "toolChoice");
    assert_has(&forced.refused(&bedrock("us.deepseek.r1-v1:0")), "cannot call tools");
    assert_eq!(
        ask(Chat, json!({"tools": [chat_tool("f")]})).to(&bedrock("us.deepseek.r1-v1:0")).notes,
        "tools=dropped"
    );
}

#[test]
fn gemini_gets_a_named_result_that_it_will_not_interpret() {
    let openapi = r##"{"schema":{"$ref":"#/components/Pet"}}"##;
    let request =
        ask(Chat, json!({"messages": [user("Go"), chat_calls(&[("a", "f", "{}")]), chat_result("a", openapi)]}));
    let result = |target| request.to(&target).body["contents"][2]["parts"][0]["functionResponse"].take();
    assert_eq!(result(gemini()), json!({"id": "a", "name": "f", "response": {"output": openapi}}));
    assert_eq!(result(target(Host::Vertex, "gemini-2.5-flash")), json!({"name": "f", "response": {"output": openapi}}));
}

#[test]
fn gemini_calls_without_ids_are_paired_by_name() {
    let call = |name| json!({"functionCall": {"name": name, "args": {}}});
    let result = |name, response| json!({"functionResponse": {"name": name, "response": response}});
    let contents = json!([
        {"parts": [{"text": "Go"}]}, {"role": "model", "parts": [call("f"), call("g")]},
        {"role": "user", "parts": [result("g", json!({"error": "no"})), result("f", json!({"degrees": 3}))]}
    ]);
    let turns = ask(Gemini, json!({"contents": contents})).to(&claude()).body["messages"].take();
    assert_eq!(turns[2]["content"][0]["tool_use_id"], turns[1]["content"][1]["id"]);
    assert_eq!(each(&turns[2]["content"], "/content"), json!(["no", r#"{"degrees":3}"#]));
    assert_eq!(turns[2]["content"][0]["is_error"], true);
}

#[test]
fn a_call_decides_the_finish_reason_and_a_malformed_one_is_an_error() {
    let stream = sse(&[
        gemini_chunk(json!([{"functionCall": {"name": "f", "args": {}}}]), None),
        gemini_chunk(json!([]), Some("STOP")),
    ]);
    assert_eq!(joined(&streamed(Chat).to(&gemini()).stream(&stream), "/choices/0/finish_reason"), "tool_calls");
    assert_eq!(joined(&streamed(Messages).to(&gemini()).stream(&stream), "/delta/stop_reason"), "tool_use");

    for protocol in [Chat, Gemini] {
        let (out, result) = streamed(protocol)
            .to(&gemini())
            .try_play(&sse(&[gemini_chunk(json!([]), Some("MALFORMED_FUNCTION_CALL"))]));
        let error = result.unwrap_err();
        assert!(out.is_empty() && error.is_retryable());
        assert_has(error.message(), "MALFORMED_FUNCTION_CALL");
    }
}

fn codex_tools() -> Value {
    let function = |name| json!({"type": "function", "name": name, "parameters": {"type": "object", "properties": {}}});
    json!([
        {"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}},
        {"type": "namespace", "name": "files", "description": "File tools", "tools": [function("read")]},
        function("files__read"),
        {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}
    ])
}

#[test]
fn custom_and_namespaced_tools_go_up_as_functions_and_come_back() {
    let mut sent = ask(Responses, json!({"tools": codex_tools(), "stream": true})).to(&claude());
    let names = each(&sent.body["tools"], "/name");
    assert_ne!(names[1], names[2]);
    assert_has(sent.body["tools"][0]["description"].as_str().unwrap(), "start: PATCH");
    assert_has(sent.body["tools"][1]["description"].as_str().unwrap(), "File tools");

    let call =
        |at: usize, input| json!({"type": "tool_use", "id": format!("c{at}"), "name": names[at], "input": input});
    let calls = json!([
        call(0, json!({"input": "*** Begin\n\"x\""})),
        call(1, json!({})),
        call(2, json!({})),
        call(3, json!({"query": "q"}))
    ]);
    let events = sent.stream(&claude_stream(calls, "tool_use"));
    let items = &events.last().unwrap()["response"]["output"];
    assert_eq!(each(items, "/type"), json!(["custom_tool_call", "function_call", "function_call", "tool_search_call"]));
    assert_eq!((&items[0]["input"], &items[3]["arguments"]), (&json!("*** Begin\n\"x\""), &json!({"query": "q"})));
    assert_eq!(
        (each(items, "/namespace"), each(items, "/name")),
        (json!(["files"]), json!(["apply_patch", "read", "files__read"]))
    );

    let found = json!([{"type": "namespace", "name": "goals", "tools": [{"type": "function", "name": "get"}, {"type": "custom", "name": "set"}]}]);
    let outputs = json!([
        {"type": "custom_tool_call_output", "call_id": "c0", "output": "Done"},
        {"type": "tool_search_output", "call_id": "c3", "execution": "client", "tools": found}
    ]);
    let input = [vec![user("Go")], items.as_array().unwrap().clone(), outputs.as_array().unwrap().clone()].concat();
    let next = ask(Responses, json!({"tools": codex_tools(), "input": input})).to(&claude()).body;
    assert_eq!(each(&next["messages"][1]["content"], "/name"), names);
    assert_eq!(next["messages"][1]["content"][0]["input"], json!({"input": "*** Begin\n\"x\""}));
    assert_eq!(next["tools"][4]["name"], "goals__get");
}

#[test]
fn tools_declared_in_the_input_are_offered() {
    let declared = json!({"type": "additional_tools", "role": "developer", "tools": [{"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]}]});
    let request = ask(Responses, json!({"input": [declared, {"role": "developer", "content": "Rules"}, user("Go")]}));
    let mut sent = request.to(&gemini());
    assert_eq!(sent.body["tools"][0]["functionDeclarations"][0]["name"], "exec");
    assert_eq!(sent.body["systemInstruction"]["parts"][0]["text"], "Rules");
    let reply =
        sent.whole(gemini_chunk(json!([{"functionCall": {"name": "exec", "args": {"code": "1"}}}]), Some("STOP")));
    assert_eq!(reply["output"][0]["input"], r#"{"code":"1"}"#);
    assert_eq!(request.to(&mantle()).body["input"][0], declared);
}

#[test]
fn hosted_tools_are_dropped_if_offered_and_refused_if_needed() {
    let search = json!({"type": "web_search_20250305", "name": "web_search"});
    let offered = ask(Messages, json!({"tools": [search, claude_tool("f")]}));
    for target in [claude(), nova(), server("qwen3-32b")] {
        let sent = offered.to(&target);
        assert_lacks(&sent.raw, "web_search");
        assert_eq!(sent.notes, "web_search_20250305=dropped");
    }
    assert_eq!(offered.to(&anthropic()).body["tools"][0], search);

    let alone = ask(Messages, json!({"tools": [search]})).refused(&claude());
    assert!(alone.starts_with("tools[0]") && alone.contains("web_search") && alone.contains("bedrock/us.anthropic"));
    let forced = json!({"tools": [{"type": "web_search"}, {"type": "function", "name": "f"}], "tool_choice": {"type": "web_search"}});
    assert_has(&ask(Responses, forced).refused(&nova()), "web_search");
    assert_has(&ask(Gemini, json!({"tools": [{"googleSearch": {}}]})).refused(&claude()), "googleSearch");
}

#[test]
fn the_history_of_another_providers_hosted_tools_does_not_block_a_conversation() {
    let searched = json!([
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}, text("Found it")
    ]);
    let request = ask(Messages, json!({"messages": [user("Go"), assistant(searched), user("More")]}));
    for target in [claude(), gpt()] {
        let sent = request.to(&target);
        assert_eq!(sent.notes, "web_search=converted");
        assert_has(&sent.raw, "Found it");
    }
    assert_has(&request.to(&anthropic()).raw, "server_tool_use");
}

#[test]
fn results_stand_alone_for_the_models_that_need_that() {
    let messages = json!([user("Go"), chat_calls(&[("a", "f", "{}")]), chat_result("a", "ok"), user("And?")]);
    let sent = ask(Chat, json!({"messages": messages, "tools": [chat_tool("f")]}))
        .to(&bedrock("us.meta.llama3-3-70b-instruct-v1:0"));
    assert_eq!(each(&sent.body["messages"], "/role"), json!(["user", "assistant", "user", "assistant", "user"]));
}
