//! The search target: what it is sent, who may use it, and what it costs.

use super::*;

const PRICES: &str = "[prices.'aws/*']\ninput = 0\ncache_read = 0\ncache_write = 0\noutput = 500\n\
                      [prices.'google-search/*']\ninput = 100\noutput = 0\nsearch = 0.25\n";

#[tokio::test]
async fn a_model_that_searches_gets_the_query_alone() {
    let Setup { upstream, engine, proxy } = Setup::model("").await;
    let place = json!({"user_location": {"type": "approximate", "city": "Private"}});
    let ask = with_search_tool(with_function(Messages.ask("to-invoke")), place).saying("Private question");
    let ask = ask.with("system", "Private rules").with("metadata", json!({"user_id": "Private"}));
    let reply = proxy.send(ask.request().header("anthropic-beta", "Private")).await;
    assert_eq!(block_types(&reply.json()), ["text", "server_tool_use", "web_search_tool_result", "text"]);
    assert_eq!(reply.json()["content"][2]["content"][0]["url"], LINK);
    assert_contains(reply.header("x-tolmach-degradation").unwrap(), "user_location=dropped");

    let search = engine.take_one();
    assert_eq!(search.json()["tools"], json!([{"googleSearch": {}}]));
    assert_contains(search.json()["contents"][0]["parts"][0]["text"].as_str().unwrap(), QUERY);
    assert!(!format!("{search:?}").contains("Private") && !search.text().contains("look_up"), "{search:?}");
    assert_contains(upstream.take()[1].text(), FACT);
}

#[tokio::test]
async fn a_model_with_its_own_search_keeps_it() {
    let Setup { upstream, engine, proxy } = Setup::searxng("").await;
    upstream.always(Reply::default());
    proxy.ask(&with_search(Responses.ask("to-messages"))).await.assert_whole();
    assert_contains(upstream.take_one().json()["tools"][0]["type"].as_str().unwrap(), "web_search_20");
    assert_eq!(engine.requests(), 0);
}

#[tokio::test]
async fn domain_filters_are_enforced_on_the_results() {
    let Setup { upstream, engine, proxy } = Setup::searxng("").await;
    for (ask, operator) in [
        (with_search_tool(Messages.ask("to-invoke"), json!({"blocked_domains": ["shop.test"]})), "-site:shop.test"),
        (
            with_search_tool(Responses.ask("to-invoke"), json!({"filters": {"allowed_domains": ["tides.test"]}})),
            "site:tides.test",
        ),
    ] {
        let reply = proxy.send(&ask).await;
        assert_searched_answer(&ask.read(&reply));
        assert_eq!(query_of(&engine.take_one()), format!("{QUERY} {operator}"));
        assert!(!reply.text().contains("/boats") && !upstream.take()[1].text().contains("/boats"));
    }
}

#[tokio::test]
async fn every_round_and_fee_is_charged_and_they_count_as_one_request() {
    let limits = "requests_per_minute = 2\nbudget = { usd = 100, per = 'month' }";
    let Setup { proxy, upstream: _upstream, engine: _engine } =
        Setup::model(&format!("{EMBEDDED}{PRICES}{}", key("team", limits))).await;
    let ask = with_search(Messages.ask("to-invoke").streamed());
    assert_searched_answer(&ask_as(&proxy, "team", &ask).await);
    ask_as(&proxy, "team", &ask.clone().saying("Perform a web search for the query: tides")).await.assert_whole();
    ask_as(&proxy, "team", &ask).await.assert_error(429);

    // A round is a cent, and a search is its fee and a tenth of a cent.
    let records = proxy.records(3).await;
    assert_eq!((&records[0]["cost_usd"], &records[1]["cost_usd"]), (&json!(0.271), &json!(0.261)));
    assert_eq!((&records[0]["searches"], &records[0]["provider"]), (&json!(1), &json!("aws")));
    assert_eq!(until_stored(&proxy, 5).await, 0.532);
    assert_eq!(proxy.metrics_after(3).await.tokens(&[("provider", "google-search")]).input, 20);
}

#[tokio::test]
async fn the_status_page_has_the_search_models_cost_and_health() {
    let Setup { proxy, engine, upstream: _upstream } = Setup::model(&format!("{NO_RETRIES}\n{PRICES}")).await;
    let report_after = async |requests: u64| {
        let report = async || proxy.admin_get("/status.json").await.json();
        eventually("the request", async || Some(report().await).filter(|it| it["total"]["requests"] == requests)).await
    };
    let search_model = |report: &Value| {
        let mut rows = report["targets"]["rows"].as_array().unwrap().iter();
        rows.find(|row| row["name"] == Form::Gemini.target("-search")).unwrap().clone()
    };
    let ask = with_search(Messages.ask("to-invoke"));
    assert_searched_answer(&proxy.ask(&ask).await);
    let report = report_after(1).await;
    let (request, key) = (&report["requests"]["rows"][0], &report["keys"]["rows"][0]["used"]);
    for (row, cost) in [(&report["total"], 0.271), (request, 0.271), (key, 0.271), (&search_model(&report), 0.251)] {
        assert!((row["cost"].as_f64().unwrap() - cost).abs() < 1e-9, "{row}");
    }

    engine.always(Reply::error(500, "Out of order"));
    assert_searched_answer(&proxy.ask(&ask).await);
    let report = report_after(2).await;
    assert_eq!(search_model(&report)["health"], "failing");
    // The problem's link finds the request, which says what happened.
    let link = format!("/status.json?outcome=retried&request={}", report["problems"][0]["search"].as_str().unwrap());
    let found = &proxy.admin_get(&link).await.json()["requests"];
    assert_eq!(found["matching"], 1);
    assert_contains(found["rows"][0]["steps"][1]["reason"].as_str().unwrap(), "Out of order");
}

#[tokio::test]
async fn a_budget_that_runs_out_ends_the_rounds() {
    let budget = key("team", "budget = { usd = 0.005, per = 'month' }");
    let Setup { upstream, engine, proxy } = Setup::model(&format!("{PRICES}{budget}")).await;
    let ask = with_search(Messages.ask("to-invoke").streamed()).with("max_tokens", 5);
    assert_contains(ask_as(&proxy, "team", &ask).await.assert_error(200), "budget");
    assert_eq!((upstream.requests(), engine.requests()), (1, 0));
}

#[tokio::test]
async fn without_a_search_to_use_an_offered_one_is_dropped_and_a_lone_or_forced_one_is_refused() {
    let keys = key("narrow", "models = ['aws/*']") + &key("wide", "models = ['aws/*', 'searxng/*', 'google-search/*']");
    let unset = Setup::start(keys.clone(), StandIn::plain()).await;
    for (setup, is_set) in [(Setup::searxng(&keys).await, true), (Setup::model(&keys).await, true), (unset, false)] {
        let Setup { upstream, engine, proxy } = setup;
        for lone in Protocol::ALL.map(|protocol| protocol.ask("to-invoke")) {
            upstream.next(Reply::default());
            let outcome = ask_as(&proxy, "narrow", &with_search(with_function(lone.clone()))).await;
            outcome.assert_whole();
            assert_contains(outcome.header("x-tolmach-degradation").unwrap(), "=dropped");
            if lone.protocol != Chat {
                assert_contains(ask_as(&proxy, "narrow", &with_search(lone)).await.assert_error(400), "[search]");
            }
        }
        let offered = with_search(with_function(Responses.ask("to-invoke")));
        let forced = offered.clone().with("tool_choice", json!({"type": "web_search"}));
        assert_contains(ask_as(&proxy, "narrow", &forced).await.assert_error(400), "[search]");
        assert_eq!(engine.requests(), 0);
        if is_set {
            assert_searched_answer(&ask_as(&proxy, "wide", &offered).await);
            assert!(!proxy.log().contains("`searxng/*` matches nothing"), "{}", proxy.log());
        }
    }
}

#[tokio::test]
async fn a_search_target_that_cannot_work_stops_the_start() {
    let upstream = StandIn::plain();
    for (table, complaint) in [
        ("", "set one of"),
        ("to = 'to-gemini'\nsearxng = 'http://127.0.0.1:1'", "set one of"),
        ("to = 'to-invoke'", "has no web search of its own"),
        ("searxng = 'searxng:8080'", "not a URL"),
    ] {
        let launch = launch().config(format!("[search]\n{table}")).upstream(&upstream);
        assert_contains(&refusal_to_start(&launch).await, complaint);
    }
}

#[tokio::test]
async fn a_search_that_the_iam_policy_forbids_counts_as_none() {
    for (model, action, tool) in [
        ("aws/us.amazon.nova-2-lite-v1:0", "bedrock:InvokeTool", "nova_grounding"),
        ("to-responses", "bedrock-websearch:InvokeSearch", r#""type":"web_search""#),
    ] {
        let denial = Reply::error(403, &format!("User: arn:aws:iam::1:user/a is not authorized to perform: {action}"));
        let lone = with_search(Messages.ask(model));
        let offered = with_search(with_function(Responses.ask(model)));

        let (upstream, proxy) = start("").await;
        let refusal = denial.clone();
        upstream.respond_with(move |seen| if seen.text().contains(tool) { refusal.clone() } else { Reply::default() });
        assert_contains(proxy.ask(&lone).await.assert_error(400), "[search]");
        upstream.take();
        for calls in [2, 1] {
            let outcome = proxy.ask(&offered).await;
            outcome.assert_whole();
            assert_contains(outcome.header("x-tolmach-degradation").unwrap(), "web_search=dropped");
            assert_eq!(upstream.take().len(), calls, "the refusal is learnt");
        }

        let Setup { upstream, proxy, engine: _engine } = Setup::searxng("").await;
        upstream.next(denial);
        assert_searched_answer(&proxy.ask(&lone).await);
    }
}
