//! The rounds of one answer, as the client and the model see them.

use super::*;

const ONE_LINE: &str = "Perform a web search for the query: tides";

#[tokio::test]
async fn every_client_gets_one_answer_with_its_sources_from_a_model_that_has_no_search() {
    let Setup { upstream, engine, proxy } = Setup::searxng("").await;
    for model in ["to-invoke", "to-chat", "aws/openai.gpt-oss-120b-1:0", "mantle/openai.gpt-oss-120b"] {
        for ask in every_ask(model).map(with_search) {
            let ask = if ask.protocol == Responses {
                ask.with("include", json!(["web_search_call.action.sources"]))
            } else {
                ask
            };
            let reply = proxy.send(&ask).await;
            let outcome = ask.read(&reply);
            assert_searched_answer(&outcome);
            assert_contains(&ask.fold(&reply).to_string(), LINK);
            assert_eq!((outcome.prompt_tokens, outcome.output_tokens), (1900, 40), "{outcome:?}");
            assert_eq!(outcome.header("x-tolmach-degradation"), None, "{outcome:?}");
            // Converse shows a search as a call that has its result.
            assert!(outcome.arguments.is_empty() || ask.protocol == Converse, "{outcome:?}");
            assert_eq!((query_of(&engine.take_one()), upstream.take().len()), (QUERY.to_owned(), 2));
        }
    }
    assert!(upstream.connections() + engine.connections() <= 4, "connections are kept from round to round");
}

#[tokio::test]
async fn text_and_keep_alives_reach_the_client_while_the_search_runs() {
    let Setup { engine, proxy, upstream: _upstream } = Setup::searxng("[timeouts]\nkeep_alive = '50ms'").await;
    for (protocol, begun, beat) in
        [(Messages, "server_tool_use", "ping"), (Responses, "web_search_call.searching", "keepalive")]
    {
        let (gate, ask) = (Gate::default(), with_search(protocol.ask("to-invoke").streamed()));
        engine.next(searxng_results().held(Moment::BeforeHeader, &gate));
        let mut stream = proxy.open(&ask).await.until(PREAMBLE).await.until(begun).await;
        while !stream.so_far.text().rsplit(begun).next().unwrap().contains(beat) {
            assert!(stream.read().await);
        }
        gate.open();
        assert_searched_answer(&ask.read(&stream.finish().await));
    }
}

#[tokio::test]
async fn a_client_keeps_its_connection() {
    let Setup { proxy, upstream: _upstream, engine: _engine } = Setup::searxng("").await;
    for mut connection in [proxy.connect().await, Connection::open_http2(proxy.address).await.unwrap()] {
        for ask in every_ask("to-invoke").map(with_search) {
            assert_searched_answer(&ask.read(&connection.send(&ask).await.unwrap()));
        }
    }
}

#[tokio::test]
async fn a_model_is_told_when_its_searches_are_used_up_and_then_loses_the_tool() {
    let Setup { upstream, engine, proxy } = Setup::searxng("max_uses = 3").await;
    let is_offered = |seen: &Seen| seen.json()["tools"].is_array();
    upstream
        .respond_with(move |seen| Reply::answer(if is_offered(seen) { searching(QUERY) } else { Answer::default() }));
    for (asked, allowed) in [(1, 1), (200, 3)] {
        let ask = with_search_tool(Messages.ask("to-invoke"), json!({"max_uses": asked}));
        let message = proxy.send(&ask).await.json();
        assert_eq!((engine.take().len(), upstream.take().len()), (allowed, allowed + 3));
        assert_eq!(message.to_string().matches("max_uses_exceeded").count(), 2);
        assert_eq!(message["usage"]["server_tool_use"]["web_search_requests"], allowed);
        assert_eq!(message["stop_reason"], "end_turn");
    }

    upstream.always(Reply::answer(searching(QUERY)));
    assert_eq!(proxy.send(with_search(Messages.ask("to-invoke"))).await.json()["stop_reason"], "max_tokens");
    assert_eq!((engine.take().len(), upstream.take().len()), (3, 6));
}

#[tokio::test]
async fn a_call_without_a_usable_query_fails_and_sends_nothing() {
    let Setup { upstream, engine, proxy } = Setup::searxng("").await;
    for (query, code) in [(" ".to_owned(), "invalid_tool_input"), ("x".repeat(5000), "query_too_long")] {
        upstream.next(Reply::answer(searching(&query)));
        let message = proxy.send(with_search(Messages.ask("to-invoke"))).await.json();
        assert_eq!(message["content"][2]["content"]["error_code"], code);
        assert_eq!((&message["stop_reason"], engine.requests()), (&json!("end_turn"), 0));
    }
}

#[tokio::test]
async fn only_the_first_round_is_forced_to_search() {
    let Setup { upstream, proxy, engine: _engine } = Setup::searxng("").await;
    let forced =
        with_search(Messages.ask("to-invoke")).with("tool_choice", json!({"type": "tool", "name": "web_search"}));
    assert_searched_answer(&proxy.ask(&forced).await);
    let choices = Vec::from_iter(upstream.take().iter().map(|seen| seen.json()["tool_choice"]["type"].clone()));
    assert_eq!(choices, ["tool", "auto"]);
}

#[tokio::test]
async fn a_clients_own_function_keeps_its_name() {
    let Setup { upstream, engine, proxy } = Setup::searxng("").await;
    let ask = with_search(Responses.ask("to-invoke").tools([("web_search".into(), json!({"type": "object"}))]));
    assert_eq!(proxy.ask(&ask).await.arguments, json!({"query": QUERY}).to_string());
    assert_eq!((upstream.take_one().json()["tools"].as_array().unwrap().len(), engine.requests()), (2, 0));
}

#[tokio::test]
async fn an_agents_one_line_search_skips_the_first_round() {
    let Setup { upstream, engine, proxy } = Setup::searxng("").await;
    let choice = json!({"type": "tool", "name": "web_search"});
    let claude_code = with_search(Messages.ask("to-invoke").saying(ONE_LINE)).with("tool_choice", choice);
    let gemini_cli = with_search(Gemini.ask("to-invoke").saying("tides"));
    for ask in [claude_code.clone().streamed(), claude_code, gemini_cli.clone()] {
        let reply = proxy.send(ask.request().header("user-agent", "GeminiCLI/0.72.0")).await;
        ask.read(&reply).assert_whole();
        assert_contains(&reply.text(), LINK);
        assert_contains(upstream.take_one().text(), FACT);
        assert_eq!(query_of(&engine.take_one()), "tides");
    }

    // Any other program's prompt is not known to be a query.
    assert_searched_answer(&proxy.ask(&gemini_cli).await);
    assert_eq!(query_of(&engine.take_one()), QUERY);
}

#[tokio::test]
async fn a_guardrail_reads_a_one_line_search_before_anything_leaves() {
    let guarded = StandIn::plain();
    let provider = format!(
        "[providers.guarded]\nkind = 'bedrock'\nregion = 'us-east-1'\nbase_url = '{}'\n\
         guardrail = {{ id = 'abc123', version = '1' }}",
        guarded.url()
    );
    let Setup { engine, proxy, upstream: _upstream } = Setup::searxng(&provider).await;
    let ask = with_search(Messages.ask(&format!("guarded/{}", Form::Invoke.model())).saying(ONE_LINE));
    proxy.ask(&ask).await.assert_whole();
    assert_eq!((guarded.requests(), engine.requests()), (1, 0));
}

/// Codex takes the prompt's count for the size of its conversation, and would compact far too early.
#[tokio::test]
async fn codex_is_shown_the_last_rounds_prompt() {
    let Setup { proxy, upstream: _upstream, engine: _engine } = Setup::searxng("").await;
    let ask = with_search(Responses.ask("to-invoke").streamed());
    let outcome = ask.read(&proxy.send(ask.request().header("originator", "codex_exec")).await);
    assert_eq!((outcome.prompt_tokens, outcome.output_tokens), (950, 40));
    assert_eq!(proxy.records(1).await[0]["input"], 200);
}
