//! A client's web search on a target's own, and citations of documents.

use tolmach_filters::{Api, Target};
use tolmach_oracle::fold::fold;
use tolmach_oracle::wire;

use crate::support::*;

fn openai() -> Target {
    at("openai", "gpt-4.1")
}

fn grounded_nova() -> Target {
    at("bedrock", "us.amazon.nova-2-lite-v1:0")
}

fn claude_on_converse() -> Target {
    claude().with_api(Api::Converse)
}

fn search_tool(options: Value) -> Value {
    let mut tool = json!({"type": "web_search_20250305", "name": "web_search"});
    tool.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
    tool
}

#[test]
fn filters_and_limits_are_honoured_or_reported() {
    let place = json!({"type": "approximate", "city": "Oslo"});
    let tool = search_tool(json!({"max_uses": 3, "allowed_domains": ["a.org"], "user_location": place}));
    let allowing = ask(Messages, json!({"tools": [tool]}));
    let sent = allowing.to(&openai());
    let filters = json!({"allowed_domains": ["a.org"]});
    assert_eq!(sent.body["tools"], json!([{"type": "web_search", "filters": filters, "user_location": place}]));
    assert_eq!((&sent.body["max_tool_calls"], sent.notes.as_str()), (&json!(3), ""));
    assert_eq!(sent.body["include"], json!(["web_search_call.action.sources"]));
    for target in [gemini(), grounded_nova()] {
        assert_eq!(allowing.to(&target).notes, "allowed_domains=dropped, max_uses=dropped, user_location=dropped");
    }
    let sent = allowing.to(&at("openai", "gpt-4o-search-preview"));
    assert_eq!(sent.body["web_search_options"]["user_location"]["approximate"], json!({"city": "Oslo"}));
    assert_eq!((sent.body.get("tools"), sent.notes.as_str()), (None, "allowed_domains=dropped"));

    let blocking = ask(Messages, json!({"tools": [search_tool(json!({"blocked_domains": ["b.org"], "new": 1}))]}));
    let sent = blocking.to(&at("vertex", "gemini-3-flash-preview"));
    assert_eq!(sent.body["tools"], json!([{"googleSearch": {"excludeDomains": ["b.org"]}}]));
    assert_eq!(blocking.to(&openai()).notes, "blocked_domains=dropped, new=dropped");

    let tool = json!({"type": "web_search", "filters": filters, "external_web_access": false});
    let sent = ask(Responses, json!({"tools": [tool], "max_tool_calls": 2})).to(&anthropic());
    assert_eq!(sent.body["tools"], json!([search_tool(json!({"max_uses": 2, "allowed_domains": ["a.org"]}))]));
    assert_eq!(sent.notes, "external_web_access=dropped");
}

#[test]
fn the_hold_covers_the_limit_that_reaches_the_target() {
    let request = ask(Messages, json!({"tools": [search_tool(json!({"max_uses": 3}))]}));
    let held = |request: &Ask, target: Target| {
        request.with(|incoming, context| incoming.translate(&target, context)).unwrap().ceiling.searches
    };
    assert_eq!([anthropic(), openai(), gemini()].map(|target| held(&request, target)), [3, 3, 10]);
    let options = ask(Chat, json!({"web_search_options": {}}));
    assert_eq!([at("openai", "gpt-4o-search-preview"), claude()].map(|target| held(&options, target)), [1, 0]);
}

#[test]
fn a_search_holds_an_allowance_and_not_the_whole_window() {
    let held = |tool: Value| {
        let request = Ask { key_name: Some("team"), ..ask(Messages, json!({"tools": [tool]})) };
        let target = at("anthropic", "claude-opus-5");
        request.with(|incoming, context| incoming.translate(&target, context)).unwrap().ceiling.prompt
    };
    assert!((200_001..202_000).contains(&held(search_tool(json!({})))));
    assert!((40_001..42_000).contains(&held(search_tool(json!({"max_uses": 2})))));
    assert_eq!(held(search_tool(json!({"max_uses": 5000}))), 1_000_000);
    assert_eq!(held(json!({"type": "web_fetch_20250910", "name": "web_fetch"})), 1_000_000);
}

#[test]
fn claude_on_vertex_gets_the_beta_with_a_search_tool_but_not_for_a_count() {
    const BETA: &str = "web-search-2025-03-05";
    let vertex = at("vertex", "claude-sonnet-4-5");
    let searching = || ask(Messages, json!({"tools": [search_tool(json!({}))]}));
    let codex = ask(Responses, json!({"tools": [{"type": "web_search"}]}));
    for request in [searching(), searching().header("anthropic-beta", BETA), codex] {
        let sent = request.to(&vertex);
        assert_eq!((sent.headers["anthropic-beta"].to_str().unwrap(), sent.notes.as_str()), (BETA, ""));
    }
    assert_eq!(searching().to(&anthropic()).headers.get("anthropic-beta"), None);
    assert_eq!(ask(Messages, json!({})).to(&vertex).headers.get("anthropic-beta"), None);

    let counting = searching().header("anthropic-beta", BETA).at("/v1/messages/count_tokens");
    let count = counting.with(|incoming, context| incoming.count_tokens(&vertex, context)).unwrap();
    assert!(count.request.unwrap().headers.iter().all(|(name, _)| name != "anthropic-beta"));
}

#[test]
fn nova_searches_neither_under_a_global_profile_nor_in_govcloud() {
    let codex = ask(Responses, json!({"tools": [{"type": "function", "name": "f"}, {"type": "web_search"}]}));
    let arn = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/global.amazon.nova-2-lite-v1:0";
    let in_govcloud = at("bedrock", "us-gov.amazon.nova-2-lite-v1:0").with_region("us-gov-west-1");
    for target in [at("bedrock", "global.amazon.nova-2-lite-v1:0"), at("bedrock", arn), in_govcloud] {
        assert_eq!(codex.to(&target).notes, "web_search=dropped", "{target}");
    }
    assert_has(&codex.to(&grounded_nova().with_region("us-west-2")).raw, "nova_grounding");
}

#[test]
fn openais_small_models_get_no_filters() {
    let tool = json!({"type": "web_search", "filters": {"allowed_domains": ["a.org"]}});
    let own = ask(Responses, json!({"tools": [tool], "max_tool_calls": 2}));
    let other = ask(Messages, json!({"tools": [search_tool(json!({"allowed_domains": ["a.org"], "max_uses": 2}))]}));
    for model in ["gpt-4o-mini", "gpt-4.1-mini-2025-04-14"] {
        for sent in [&own, &other].map(|request| request.to(&at("openai", model))) {
            assert_eq!(sent.body["tools"], json!([{"type": "web_search"}]));
            assert_eq!((&sent.body["max_tool_calls"], sent.notes.as_str()), (&json!(2), "allowed_domains=dropped"));
        }
    }
    assert_eq!(own.to(&openai()).body["tools"], json!([tool]));
}

#[test]
fn options_are_fitted_within_a_protocol_too() {
    let grok = served_by("xai", "grok-4.3", &table_with("match = 'grok-*'\napi = 'responses'"));
    for (is_live, notes) in [(false, "external_web_access=dropped"), (true, "")] {
        let sent = ask(Responses, json!({"tools": [{"type": "web_search", "external_web_access": is_live}]})).to(&grok);
        assert_eq!((&sent.body["tools"], sent.notes.as_str()), (&json!([{"type": "web_search"}]), notes));
    }
    let own = json!([{"type": "web_search", "enable_image_understanding": true}]);
    assert_eq!(ask(Responses, json!({"tools": own})).to(&grok).body["tools"], own);

    let live = json!({"type": "web_search", "external_web_access": true, "filters": {"blocked_domains": ["b.org"]}});
    let sent = ask(Responses, json!({"tools": [live]})).to(&at("mantle", "openai.gpt-5.5"));
    assert_eq!(sent.body["tools"], json!([{"type": "web_search"}]));

    let tools = json!([{"functionDeclarations": [{"name": "f"}]}, {"googleSearch": {"excludeDomains": ["b.org"]}}]);
    let config = json!({"includeServerSideToolInvocations": true});
    let sent = ask(Gemini, json!({"tools": tools, "toolConfig": config})).to(&gemini());
    assert_eq!((&sent.body["toolConfig"], sent.notes.as_str()), (&config, "blocked_domains=dropped"));
}

#[test]
fn json_mode_is_asked_for_in_words_beside_openais_search() {
    let asking = |format: Value| ask(Responses, json!({"tools": [{"type": "web_search"}], "text": {"format": format}}));
    let chat = ask(Chat, json!({"web_search_options": {}, "response_format": {"type": "json_object"}}));
    for request in [asking(json!({"type": "json_object"})), chat] {
        let sent = request.to(&openai());
        assert_lacks(&sent.raw, "json_object");
        assert_has(&sent.raw, "Answer with a JSON object alone.");
        assert_eq!(each(&sent.body["tools"], "/type"), json!(["web_search"]));
        assert_eq!(sent.notes, "response_format=emulated");
    }
    let with_schema = asking(json!({"type": "json_schema", "name": "a", "schema": {"type": "object"}}));
    assert_eq!(with_schema.to(&openai()).body["text"]["format"]["type"], "json_schema");
}

#[test]
fn gemini_is_not_sent_mode_auto_with_functions_beside_its_search() {
    let tools = json!([{"type": "function", "name": "f"}, {"type": "web_search"}]);
    let config = |choice| ask(Responses, json!({"tools": tools, "tool_choice": choice})).to(&gemini()).body;
    assert_eq!(config("auto")["toolConfig"], json!({"includeServerSideToolInvocations": true}));
    assert_eq!(config("required")["toolConfig"]["functionCallingConfig"]["mode"], "ANY");
}

#[test]
fn a_search_target_cannot_be_kept_from_live_pages() {
    let request = ask(Responses, json!({"tools": [{"type": "web_search", "external_web_access": false}]}));
    let endpoint = tolmach_filters::Endpoint::of(&http::Method::POST, &request.path, &request.headers).unwrap();
    let incoming = tolmach_filters::Incoming::parse(&endpoint, &request.headers, request.body.as_bytes()).unwrap();
    let translation = incoming.searching(8, None).translate(&claude(), &Default::default()).unwrap();
    assert_eq!(translation.degradations.to_string(), "external_web_access=dropped");
}

#[test]
fn a_forced_search_is_forced_or_asked_for() {
    let choice = json!({"type": "tool", "name": "web_search"});
    let forced = ask(Messages, json!({"tools": [search_tool(json!({}))], "tool_choice": choice}));
    assert_eq!(forced.to(&openai()).body["tool_choice"], "required");
    for target in [gemini(), grounded_nova()] {
        let sent = forced.to(&target);
        assert_has(&sent.raw, "Search the web before you answer.");
        assert_lacks(&sent.raw, "functionCallingConfig");
        assert_lacks(&sent.raw, "toolChoice");
        assert_eq!(sent.notes, "tool_choice=emulated");
    }
    let forbidden = ask(Messages, json!({"tools": [search_tool(json!({}))], "tool_choice": {"type": "none"}}));
    assert_lacks(&forbidden.to(&gemini()).raw, "googleSearch");
    assert_lacks(&forbidden.to(&grounded_nova()).raw, "nova_grounding");
}

#[test]
fn only_targets_that_can_search_are_asked_to() {
    let codex = ask(Responses, json!({"tools": [{"type": "function", "name": "f"}, {"type": "web_search"}]}));
    let in_europe = at("bedrock", "eu.amazon.nova-2-lite-v1:0").with_region("eu-west-1");
    for target in [at("gemini", "gemini-2.5-flash"), in_europe, at("openai", "gpt-4o-search-preview"), claude()] {
        assert_eq!(codex.to(&target).notes, "web_search=dropped", "{target}");
    }
    assert_eq!(codex.to(&gemini()).body["toolConfig"], json!({"includeServerSideToolInvocations": true}));
    assert_lacks(&codex.to(&at("vertex", "gemini-3-flash-preview")).raw, "includeServerSide");
    let on_mantle = codex.to(&at("mantle", "openai.gpt-5.5"));
    assert_eq!(on_mantle.body["tools"][1], json!({"type": "web_search", "external_web_access": false}));

    let without = served_by("anthropic", "claude-sonnet-4-5", &table_with("match = '*'\nsearch = false"));
    assert_eq!(codex.to(&without).notes, "web_search=dropped");
    let namesake = json!({"tools": [{"type": "function", "name": "web_search"}, {"type": "web_search"}]});
    assert_eq!(ask(Responses, namesake).to(&anthropic()).notes, "web_search=dropped");
}

#[test]
fn openai_is_asked_in_a_way_that_its_model_can_search() {
    let request = ask(Messages, json!({"tools": [search_tool(json!({}))], "thinking": {"type": "disabled"}}));
    assert_eq!(request.to(&at("responses", "gpt-5-search-api")).path, "/chat/completions");
    assert_eq!(request.to(&at("responses", "gpt-5-mini")).body["reasoning"]["effort"], "low");
}

#[test]
fn chats_search_options_are_dropped_where_nothing_searches_and_kept_for_its_own_servers() {
    let request = ask(Chat, json!({"web_search_options": {"search_context_size": "low"}}));
    assert_eq!(request.to(&claude()).notes, "web_search_options=dropped");
    let sent = request.to(&server("some-model"));
    assert_eq!(
        (&sent.body["web_search_options"]["search_context_size"], sent.body.get("tools")),
        (&json!("low"), None)
    );
}

#[test]
fn a_failed_search_arrives_as_one() {
    let failed = json!({"type": "web_search_tool_result_error", "error_code": "too_many_requests"});
    let content = json!([
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": failed}, text("No luck."),
    ]);
    let reply = json!({"content": content, "stop_reason": "end_turn", "usage": {"input_tokens": 1}});
    let heard = ask(Responses, json!({"tools": [{"type": "web_search"}]})).to(&anthropic()).whole(reply);
    assert_eq!(heard["output"][0]["status"], "failed");

    let reply = json!({"status": "completed", "output": [heard["output"][0]]});
    let heard = ask(Messages, json!({"tools": [search_tool(json!({}))]})).to(&openai()).whole(reply);
    assert_eq!(heard["content"][1]["content"]["error_code"], "unavailable");
}

#[test]
fn geminis_searches_beside_calls_return_to_it_and_become_a_note_elsewhere() {
    let parts = json!([
        {"toolCall": {"id": "s", "toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["q"]}}, "thoughtSignature": "b25l"},
        {"toolResponse": {"id": "s", "toolType": "GOOGLE_SEARCH_WEB", "response": {}}, "thoughtSignature": "dHdv"},
        {"functionCall": {"id": "c", "name": "f", "args": {}}, "thoughtSignature": "dGhyZWU="},
    ]);
    let grounding =
        json!({"webSearchQueries": ["q"], "groundingChunks": [{"web": {"uri": "https://a.org", "title": "A"}}]});
    let candidate = json!({"content": {"parts": parts}, "groundingMetadata": grounding, "finishReason": "STOP"});
    let tools = json!([{"type": "function", "name": "f"}, {"type": "web_search"}]);
    let heard = ask(Responses, json!({"tools": tools})).to(&gemini()).whole(json!({"candidates": [candidate]}));

    let result = json!({"type": "function_call_output", "call_id": "c", "output": "ok"});
    let input = [&[user("Hi")][..], heard["output"].as_array().unwrap(), &[result]].concat();
    let next = ask(Responses, json!({"tools": tools, "input": input}));
    let sent = next.to(&gemini());
    assert_eq!((&sent.body["contents"][1]["parts"], sent.notes.as_str()), (&parts, ""));
    assert_has(&next.to(&claude()).raw, r"[Searched the web for: q\n- https://a.org]");

    // An item with no id is taken only if nothing is stored.
    let sent = next.to(&openai());
    assert_has(&sent.raw, "[Searched the web for: q");
    assert_lacks(&sent.raw, "web_search_call");
    assert_has(&sent.notes, "web_search=converted");
    let unstored = ask(Responses, json!({"tools": tools, "input": input, "store": false}));
    assert_eq!(unstored.to(&openai()).body["input"][1]["action"]["query"], "q");
}

#[test]
fn a_model_that_always_searches_leaves_the_first_block_to_the_answer() {
    let message = json!({"role": "assistant", "content": "Paris.[1]"});
    let reply = json!({"citations": ["https://a.org"], "choices": [{"message": message, "finish_reason": "stop"}]});
    let heard = ask(Messages, json!({})).to(&server("sonar")).whole(reply);
    assert_eq!(each(&heard["content"], "/type"), json!(["text"]));
    assert_eq!(heard["content"][0]["citations"][0]["url"], "https://a.org");
}

#[test]
fn a_request_for_citations_crosses_between_messages_and_converse() {
    let on = json!({"enabled": true});
    let messages = json!([
        {"type": "document", "title": "A", "source": {"type": "text", "media_type": "text/plain", "data": "One."}, "citations": on},
        {"type": "document", "title": "B", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}, "citations": on},
        {"type": "document", "title": "C", "context": "Old", "source": {"type": "content", "content": [text("Two.")]}, "citations": on},
        {"type": "search_result", "title": "D", "source": "kb", "content": [text("Three.")], "citations": on},
        text("Well?"),
    ]);
    let converse = json!([
        {"document": {"name": "A", "format": "txt", "source": {"text": "One."}, "citations": on}},
        {"document": {"name": "B", "format": "pdf", "source": {"bytes": PDF}, "citations": on}},
        {"document": {"name": "C", "format": "txt", "context": "Old", "source": {"content": [{"text": "Two."}]}, "citations": on}},
        {"searchResult": {"title": "D", "source": "kb", "content": [{"text": "Three."}], "citations": on}},
        {"text": "Well?"},
    ]);
    for (client, asked, target, expected) in
        [(Messages, &messages, claude_on_converse(), &converse), (Converse, &converse, claude(), &messages)]
    {
        let request = ask(client, json!({"messages": [user(asked.clone())]}));
        let sent = request.to(&target);
        let content = &sent.body["messages"][0]["content"];
        if client == Messages {
            assert_eq!((content, sent.notes.as_str()), (expected, ""));
        } else {
            // Converse's search result goes as text.
            (0..3).for_each(|at| assert_eq!(content[at], expected[at]));
            assert_eq!((&content[4], sent.notes.as_str()), (&text("Three."), "citations=dropped"));
        }
        let sent = request.to(&gemini());
        assert_eq!(sent.notes, "citations=dropped");
        assert_lacks(&sent.raw, "enabled");
        ["One.", "Two.", "Three.", "Old"].iter().for_each(|words| assert_has(&sent.raw, words));
    }
}

#[test]
fn citations_of_documents_cross_between_messages_and_converse() {
    let messages = json!([
        {"type": "char_location", "cited_text": "a", "document_index": 0, "document_title": "A", "start_char_index": 1, "end_char_index": 2},
        {"type": "page_location", "cited_text": "b", "document_index": 1, "document_title": "B", "start_page_number": 3, "end_page_number": 4},
        {"type": "content_block_location", "cited_text": "c", "document_index": 2, "document_title": "C", "start_block_index": 5, "end_block_index": 6},
        {"type": "search_result_location", "cited_text": "d", "search_result_index": 0, "title": "D", "source": "kb", "start_block_index": 7, "end_block_index": 8},
    ]);
    let converse = json!([
        {"title": "A", "sourceContent": [{"text": "a"}], "location": {"documentChar": {"documentIndex": 0, "start": 1, "end": 2}}},
        {"title": "B", "sourceContent": [{"text": "b"}], "location": {"documentPage": {"documentIndex": 1, "start": 3, "end": 4}}},
        {"title": "C", "sourceContent": [{"text": "c"}], "location": {"documentChunk": {"documentIndex": 2, "start": 5, "end": 6}}},
        {"title": "D", "source": "kb", "sourceContent": [{"text": "d"}], "location": {"searchResultLocation": {"searchResultIndex": 0, "start": 7, "end": 8}}},
    ]);
    let blocks = |citations: Value, words: &str| json!({"type": "text", "text": words, "citations": citations});
    let from_claude = json!([blocks(Value::Null, "So "), blocks(messages, "it is"), blocks(Value::Null, ".")]);
    let cited = json!({"citationsContent": {"content": [{"text": "it is"}], "citations": converse}});
    let from_converse = json!([{"text": "So "}, cited, {"text": "."}]);
    let claudes_reply = json!({"content": from_claude, "stop_reason": "end_turn"});
    let converses_reply = json!({"output": {"message": {"content": from_converse}}, "stopReason": "end_turn"});

    assert_eq!(ask(Messages, json!({})).to(&claude_on_converse()).whole(converses_reply)["content"], from_claude);
    let heard = ask(Converse, json!({})).to(&claude()).whole(claudes_reply.clone());
    assert_eq!(heard["output"]["message"]["content"], from_converse);
    let heard = ask(Responses, json!({})).to(&claude()).whole(claudes_reply);
    assert_eq!(each(&heard["output"][1]["content"][0]["annotations"], "/filename"), json!(["A", "B", "C"]));

    let delta = |delta: Value| ("contentBlockDelta".to_owned(), json!({"contentBlockIndex": 0, "delta": delta}));
    let mut events = Vec::from_iter(converse.as_array().unwrap().iter().map(|it| delta(json!({"citation": it}))));
    events.extend([delta(json!({"text": "it is"})), ("messageStop".into(), json!({"stopReason": "end_turn"}))]);
    let (out, _) =
        streamed(Messages).to(&claude_on_converse()).try_play(&wire::framed(Api::Converse, &events).concat());
    assert_eq!(fold(Messages, out.as_bytes()).unwrap()["content"], json!([from_claude[1]]));
}
