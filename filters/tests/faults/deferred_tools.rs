//! Deferred tools, on a target with no tool search of its own.

use tolmach_filters::Target;

use crate::support::*;

fn deferred(name: &str) -> Value {
    json!({"name": name, "input_schema": {"type": "object"}, "defer_loading": true})
}

fn reference(name: &str) -> Value {
    json!({"type": "tool_reference", "tool_name": name})
}

fn claudes_tools() -> Value {
    json!([deferred("a"), deferred("b"), claude_tool("find"), deferred("c")])
}

/// A search for each of these tools in turn.
fn having_found(names: &[&str]) -> Ask {
    let search = |name: &&str| {
        [assistant(json!([tool_use(name, "find")])), user(json!([tool_result(name, json!([reference(name)]))]))]
    };
    let messages = Value::from_iter([user("Hi")].into_iter().chain(names.iter().flat_map(search)));
    ask(Messages, json!({"tools": claudes_tools(), "messages": messages}))
}

fn offered(request: &Ask, target: &Target) -> (Vec<String>, String) {
    let sent = request.to(target);
    let tools = tolmach_oracle::wire::server(target.api()).read_request(&sent.body).tools;
    (tools.into_iter().map(|(name, _)| name).collect(), sent.notes)
}

#[track_caller]
fn assert_offered(request: &Ask, target: &Target, names: &[&str], notes: &str) {
    let (offered, reported) = offered(request, target);
    assert_eq!((Vec::from_iter(offered.iter().map(String::as_str)), &*reported), (names.to_vec(), notes), "{target}");
}

#[test]
fn a_model_gets_the_tools_that_were_found_in_the_order_of_their_finding() {
    for target in [nova(), gemini(), mantle(), gpt(), bedrock("us.anthropic.claude-3-5-haiku-20241022-v1:0")] {
        assert_offered(&having_found(&[]), &target, &["find"], "");
        assert_offered(&having_found(&["c"]), &target, &["find", "c"], "");
        assert_offered(&having_found(&["c", "gone", "a"]), &target, &["find", "c", "a"], "");
        assert_has(&having_found(&["c"]).to(&target).raw, "The tool c is now available.");
    }
}

#[test]
fn a_model_that_searches_its_own_tools_gets_all_of_them_as_they_were_sent() {
    for target in [anthropic(), claude()] {
        let body = having_found(&["c"]).to(&target).body;
        assert_eq!(each(&body["tools"], "/name"), json!(["a", "b", "find", "c"]));
        assert_eq!(each(&body["tools"], "/defer_loading"), json!([true, true, true]));
    }
}

#[test]
fn a_tool_that_was_called_added_or_forced_is_loaded() {
    let called = [user("Hi"), assistant(json!([tool_use("1", "b")])), user(json!([tool_result("1", "Done")]))];
    let addition = json!({"type": "tool_addition", "tool": {"type": "tool_reference", "name": "b"}});
    for mut fields in [
        json!({"messages": called}),
        json!({"messages": [user("Hi"), {"role": "system", "content": [addition]}]}),
        json!({"tool_choice": {"type": "tool", "name": "b"}}),
    ] {
        fields["tools"] = claudes_tools();
        assert_offered(&ask(Messages, fields), &mantle(), &["find", "b"], "");
    }
}

#[test]
fn every_tool_goes_if_nothing_is_left_to_find_them_with() {
    let vendors_search = json!({"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"});
    let request = ask(Messages, json!({"tools": [vendors_search, claude_tool("read"), deferred("a")]}));
    let notes = "defer_loading=dropped, tool_search_tool_bm25_20251119=dropped";
    assert_offered(&request, &gemini(), &["read", "a"], notes);
    assert_offered(&ask(Messages, json!({"tools": [deferred("a")]})), &gemini(), &["a"], "defer_loading=dropped");

    let request =
        ask(Responses, json!({"tools": [{"type": "tool_search"}, function("read", false), function("a", true)]}));
    assert_offered(&request, &gemini(), &["read", "a"], "defer_loading=dropped, tool_search=dropped");
}

fn function(name: &str, is_deferred: bool) -> Value {
    json!({"type": "function", "name": name, "parameters": {"type": "object"}, "strict": false, "defer_loading": is_deferred})
}

#[test]
fn a_responses_client_that_searches_its_own_tools_loads_them_from_its_results() {
    let space = |members: Value| json!({"type": "namespace", "name": "crm", "tools": members});
    let tools = json!([
        function("a", true),
        space(json!([function("open", false), function("b", true), function("c", true)])),
        {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
    ]);
    let input = [
        user("Hi"),
        json!({"type": "tool_search_call", "execution": "client", "call_id": "1", "arguments": {}}),
        json!({"type": "tool_search_output", "execution": "client", "call_id": "1", "tools": [space(json!([function("c", true)])), function("a", true)]}),
        json!({"type": "function_call", "call_id": "2", "name": "a", "arguments": "{}"}),
        json!({"type": "function_call_output", "call_id": "2", "output": "Done"}),
    ];
    let after = |items: usize| ask(Responses, json!({"tools": tools, "input": input[..items]}));
    for target in [gemini(), gpt(), anthropic()] {
        assert_offered(&after(1), &target, &["crm__open", "tool_search"], "");
        for items in [3, 5] {
            assert_offered(&after(items), &target, &["crm__open", "tool_search", "crm__c", "a"], "");
        }
    }
    let relayed = after(1).to(&mantle()).body["tools"].take();
    assert_eq!((&relayed[0]["defer_loading"], &relayed[1]), (&json!(true), &tools[1]));
}
