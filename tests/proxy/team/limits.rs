//! Rate limits and budgets in one process.

use super::*;

#[tokio::test]
async fn a_burst_gets_exactly_the_request_limit() {
    let (upstream, proxy) = start(&(key("search", "requests_per_minute = 10") + &key("other", ""))).await;
    let ask = Chat.ask("to-chat");
    let outcomes = join_all((0..30).map(|_| ask_as(&proxy, "search", &ask))).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.status == 200).count(), 10);
    for ask in every_ask("to-chat") {
        let outcome = ask_as(&proxy, "search", &ask).await;
        assert_contains(outcome.assert_error(429), "`search` has reached its limit of 10 requests a minute");
        assert!((1..=61).contains(&outcome.header("retry-after").unwrap().parse::<u64>().unwrap()));
    }
    let embed = json!({"model": "openai/text-embedding-3-small", "input": "text"});
    assert_eq!(proxy.send(from("search", Request::post("/v1/embeddings", embed))).await.status, 429);
    assert_eq!(upstream.requests(), 10);
    ask_as(&proxy, "other", &ask).await.assert_whole();
}

#[tokio::test]
async fn a_request_that_falls_back_counts_once() {
    let (first, spare) = (StandIn::plain(), StandIn::plain());
    first.always(Reply::error(503, "Busy"));
    let launch = launch().config(key("search", "requests_per_minute = 1")).config(NO_RETRIES);
    let proxy = launch.upstreams(&first, &spare).start().await;
    ask_as(&proxy, "search", &one_cent()).await.assert_whole();
    ask_as(&proxy, "search", &one_cent()).await.assert_error(429);
}

#[tokio::test]
async fn the_token_limit_leaves_cache_reads_aside() {
    // Each answer has 170 tokens beside its 800 cache reads.
    let (_upstream, proxy) = start(&key("search", "tokens_per_minute = 400")).await;
    for sent in 1..=3 {
        ask_as(&proxy, "search", &one_cent()).await.assert_whole();
        proxy.metrics_after(sent).await;
    }
    assert_contains(ask_as(&proxy, "search", &one_cent()).await.assert_error(429), "400 tokens a minute");
}

#[tokio::test]
async fn a_spent_budget_names_the_key_and_the_reset_and_asks_for_no_retry() {
    let config = key("search", "budget = { usd = 0.01, per = 'month' }") + CENT_A_REQUEST;
    let (upstream, proxy) = start(&config).await;
    ask_as(&proxy, "search", &one_cent()).await.assert_whole();
    let metrics = proxy.metrics_after(1).await;
    for gauge in ["tolmach_budget_usd", "tolmach_budget_spent_usd"] {
        assert_eq!(metrics.sum(gauge, &[("key", "search")]), 0.01);
    }
    for ask in every_ask("to-messages") {
        let outcome = ask_as(&proxy, "search", &ask).await;
        let message = outcome.assert_error(if ask.protocol == Responses { 429 } else { 402 });
        assert_contains(message, "`search` has spent its budget of $0.01 a month; it resets at 2");
        assert_contains(message, "-01T00:00:00Z");
        assert!(outcome.status == 402 || outcome.header("x-should-retry") == Some("false"));
    }
    assert_eq!(upstream.requests(), 1);
}

#[tokio::test]
async fn requests_in_flight_count_against_the_budget_until_they_fail() {
    let config = key("search", "budget = { usd = 0.03, per = 'month' }") + CENT_A_REQUEST + NO_RETRIES;
    let (upstream, proxy) = start(&config).await;
    let (ask, gate) = (one_cent(), Gate::default());
    upstream.always(Reply::error(500, "Broken").held(Moment::BeforeHeader, &gate));
    let one_more = async {
        upstream.until_open_replies(3).await;
        assert_contains(ask_as(&proxy, "search", &ask).await.assert_error(429), "requests in flight");
        gate.open();
    };
    tokio::join!(join_all((0..3).map(|_| ask_as(&proxy, "search", &ask))), one_more);
    proxy.metrics_after(4).await;
    upstream.always(Reply::default());
    join_all((0..3).map(|_| ask_as(&proxy, "search", &ask))).await.iter().for_each(Outcome::assert_whole);
}

#[tokio::test]
async fn nothing_unpriced_gets_round_a_budget() {
    let (upstream, proxy) = start(&key("search", "budget = { usd = 100, per = 'day' }")).await;
    let asks = [
        (Chat.ask("openai/qwen3"), r#"[prices."openai/qwen3"] with `input` and `output`"#),
        (Chat.ask("to-chat").with("service_tier", "Platinum"), "`platinum` has no price on openai/gpt-4o"),
        (one_cent().with("speed", "fast"), "`fast` has no price"),
        (
            Chat.ask("to-converse").with("bedrock_performance_config", json!({"latency": "optimized"})),
            "`optimized` has no price",
        ),
    ];
    for (ask, cause) in asks {
        assert_contains(ask_as(&proxy, "search", &ask).await.assert_error(403), cause);
    }
    assert_eq!(upstream.requests(), 0);
    ask_as(&proxy, "search", &Chat.ask("to-chat").with("service_tier", "priority")).await.assert_whole();
}

#[tokio::test]
async fn a_target_is_priced_and_allowed_as_its_route_spells_it_but_not_as_a_client_does() {
    let target = "aws/claude-sonnet-4-5";
    let route = format!("[[routes]]\nmatch = 'smart'\nto = '{target}'\n[prices.'{target}']\ninput = 0\noutput = 500\n");
    let keys = key("search", &format!("models = ['{target}']"));
    let (_upstream, proxy) = start(&format!("{route}{keys}{EMBEDDED}")).await;
    ask_as(&proxy, "search", &Chat.ask("smart")).await.assert_whole();
    let usd = until_stored(&proxy, 1).await;
    assert!((usd - 0.01).abs() < 1e-9, "{usd}");
    ask_as(&proxy, "search", &Chat.ask(target)).await.assert_error(403);
}
