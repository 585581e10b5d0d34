use crate::support::*;

#[test]
fn a_wrong_type_or_missing_field_is_named_by_its_path() {
    for (protocol, fields, expected) in [
        (Chat, json!({"messages": [{"content": "x"}]}), "messages[0].role: this field is required"),
        (Chat, json!({"messages": [user("x"), {"role": "robot"}]}), "messages[1].role: expected system"),
        (Chat, json!({"messages": [user(5)]}), "messages[0].content: expected a string or an array of parts, found 5"),
        (Chat, json!({"messages": []}), "messages: expected at least one message"),
        (Chat, json!({"messages": null}), "messages: this field is required"),
        (Chat, json!({"temperature": "hot"}), "temperature: expected a number"),
        (Chat, json!({"max_tokens": -5}), "max_tokens: expected a whole number"),
        (Chat, json!({"stream": "yes"}), "stream: expected true or false"),
        (Chat, json!({"tool_choice": "sometimes"}), "tool_choice: expected auto"),
        (
            Chat,
            json!({"tools": [{"type": "function", "function": {"name": "f", "parameters": []}}]}),
            "tools[0].function.parameters: expected an object, found an array",
        ),
        (
            Messages,
            json!({"messages": [user(json!([{"type": "text"}]))]}),
            "messages[0].content[0].text: this field is required",
        ),
        (
            Messages,
            json!({"messages": [user(json!({}))]}),
            "messages[0].content: expected a string or an array of blocks, found an object",
        ),
        (Messages, json!({"messages": [{"role": "tool", "content": "x"}]}), "messages[0].role: expected user"),
        (Messages, json!({"tool_choice": {"type": "some"}}), "tool_choice.type: expected auto"),
        (Messages, json!({"messages": [user(json!([tool_use("a", "f")]))]}), "tool calls belong in assistant messages"),
        (Responses, json!({"input": 5}), "input: expected a string or an array"),
        (
            Responses,
            json!({"input": [{"type": "function_call", "name": "f"}]}),
            "input[0].call_id: this field is required",
        ),
        (Gemini, json!({"contents": [{"role": "robot", "parts": []}]}), "contents[0].role: expected user or model"),
        (Gemini, json!({"generationConfig": {"top_k": []}}), "generationConfig.top_k: expected a number"),
    ] {
        let refusal = ask(protocol, fields).refused(&claude());
        assert!(refusal.starts_with(expected), "{refusal}");
    }
}

#[test]
fn malformed_json_is_placed_by_path_line_and_column() {
    let refusal = |body: &str| ask(Chat, json!({})).raw(body).refused(&claude());
    assert_eq!(
        refusal("{\"messages\":[\n{\"role\":\"user\",}]}"),
        "messages[0]: malformed JSON at line 2, column 16: expected a key in double quotes"
    );
    for (body, problem) in [
        ("", "ends too early"),
        ("{} x", "after the JSON value"),
        (r#"{"a":"b"#, "ends inside a string"),
        ("{\"a\":\"b\nc\"}", "line break"),
        (r#"{"a":"\x"}"#, "bad escape"),
        (r#"{"a" 1}"#, "colon"),
        (r#"{"a":01}"#, "comma"),
        (r#"{"a":tru}"#, "expected a value"),
        ("[]", "expected an object"),
        (&"[".repeat(100_000), "256 levels"),
        (&format!("[{}0]", "0,".repeat(2_000_000)), "more values"),
    ] {
        assert_has(&refusal(body), problem);
    }
}

#[test]
fn a_model_key_cannot_be_repeated_or_disguised() {
    for second in ["model", r"mod\u0065l"] {
        let body = format!(r#"{{"model":"a","{second}":"b","messages":[{}]}}"#, user("Hi"));
        assert_eq!(ask(Chat, json!({})).raw(&body).refused(&gpt()), "model: this key is repeated");
    }
    for model in [json!(" "), json!(5), Value::Null] {
        assert!(
            ask(Chat, json!({"model": model}))
                .with(|incoming, _| incoming.model())
                .unwrap_err()
                .message()
                .starts_with("model: ")
        );
    }
}

#[test]
fn a_request_as_people_save_it_reads_like_a_clean_one() {
    let clean = ask(Chat, json!({"max_tokens": 100}));
    let pretty = serde_json::to_string_pretty(
        &json!({"model": "asked", "max_tokens": 100.0, "stop": null, "messages": [user("Hi")]}),
    )
    .unwrap();
    let saved = ask(Chat, json!({})).raw(&format!("\u{feff}{}\r\n", pretty.replace('\n', "\r\n")));
    assert_eq!(saved.to(&claude()).raw, clean.to(&claude()).raw);
}
