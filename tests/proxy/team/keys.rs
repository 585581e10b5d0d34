//! Who gets in, and to which models.

use super::*;

fn side_routes(model: &str) -> [Request; 2] {
    let messages = json!([{"role": "user", "content": "Hi"}]);
    [
        Request::post("/v1/embeddings", json!({"model": model, "input": "text"})),
        Request::post("/v1/messages/count_tokens", json!({"model": model, "messages": messages})),
    ]
}

#[tokio::test]
async fn a_wrong_key_is_a_401_on_every_route() {
    let (upstream, proxy) = start(&key("search", "")).await;
    for ask in every_ask("to-invoke") {
        ask_as(&proxy, "stranger", &ask).await.assert_error(401);
        proxy.ask(&ask).await.assert_error(401);
    }
    for request in side_routes("to-invoke").into_iter().chain([Request::get("/v1/models")]) {
        assert_eq!(proxy.send(from("stranger", request)).await.status, 401);
    }
    assert_eq!(upstream.requests(), 0);
}

#[tokio::test]
async fn a_keys_name_is_passed_on_and_its_secret_is_not() {
    let (upstream, proxy) = start(&format!("access_log = 'json'\n{}", key("search", "team = 'discovery'"))).await;
    ask_as(&proxy, "search", &Chat.ask("to-converse")).await.assert_whole();
    let seen = upstream.take_one();
    assert_eq!(seen.json()["requestMetadata"]["tolmach_key"], "search");
    let record = &proxy.records(1).await[0];
    assert_eq!((&record["key"], &record["team"]), (&json!("search"), &json!("discovery")));
    let metrics = proxy.admin_get("/metrics").await.text();
    for text in [proxy.log(), metrics, format!("{:?}{}", seen.headers, seen.text())] {
        assert!(!text.contains(&secret_of("search")));
    }
}

#[tokio::test]
async fn a_forbidden_model_is_a_403_on_every_route_and_is_not_listed() {
    let (upstream, proxy) = start(&key("search", "models = ['AWS/*sonnet*', 'google/*']")).await;
    for ask in every_ask("to-converse").chain(every_ask("anthropic/claude-sonnet-4-5")) {
        assert_contains(ask_as(&proxy, "search", &ask).await.assert_error(403), "`search` may not use");
    }
    for request in side_routes("aws/amazon.titan-embed-text-v2:0") {
        assert_eq!(proxy.send(from("search", request)).await.status, 403);
    }
    let list = proxy.send(from("search", Request::get("/v1/models"))).await.json();
    let names = list["data"].as_array().unwrap().iter().map(|model| model["id"].as_str().unwrap());
    let (routes, models): (Vec<_>, Vec<_>) = names.partition(|name| name.starts_with("to-"));
    assert_eq!(routes, ["to-invoke", "to-gemini"]);
    let is_allowed = |name: &&str| name.contains("sonnet") || name.starts_with("gem") || name.starts_with("google/");
    assert!(!models.is_empty() && models.iter().all(is_allowed), "{models:?}");
    assert_eq!(upstream.requests(), 0);
    let refusals = [("key", "search"), ("reason", "permission")];
    assert_eq!(proxy.metrics_after(27).await.sum("tolmach_key_refusals_total", &refusals), 26.0);
}

#[tokio::test]
async fn a_route_uses_only_the_targets_that_the_key_allows() {
    let (first, spare) = (StandIn::plain(), StandIn::plain());
    let keys = key("main", "models = 'aws/*'") + &key("spare", "models = 'aws-spare/*'");
    let proxy = launch().config(keys).config(NO_RETRIES).upstreams(&first, &spare).start().await;
    ask_as(&proxy, "spare", &Chat.ask("to-invoke")).await.assert_whole();
    first.always(Reply::error(503, "Busy"));
    ask_as(&proxy, "main", &Chat.ask("to-invoke")).await.assert_error(503);
    assert_eq!((first.requests(), spare.requests()), (1, 1));
}

#[tokio::test]
async fn no_forwarded_field_picks_another_model() {
    let (upstream, proxy) = start(&key("search", "models = 'openai/gpt-4o'")).await;
    ask_as(&proxy, "search", &Chat.ask("to-chat").with("models", json!(["o1-pro"]))).await.assert_error(403);
    assert_eq!(upstream.requests(), 0);
}

#[tokio::test]
async fn a_stored_response_is_its_keys_alone_even_after_a_restart() {
    let (upstream, mut proxy) = start(&(key("search", "") + &key("other", "") + EMBEDDED)).await;
    let id = stored_response(&proxy, "search").await;
    proxy.signal("TERM");
    proxy.exited().await;
    let proxy = proxy.kill().start().await;
    upstream.take();
    ask_as(&proxy, "other", &following_up(&id)).await.assert_error(400);
    ask_as(&proxy, "search", &following_up(&id)).await.assert_whole();
    assert_eq!(upstream.take_one().json()["previous_response_id"], "resp_1");
}

#[tokio::test]
async fn spend_follows_the_name_through_a_rotation() {
    let config = |key| format!("{CENT_A_REQUEST}[keys.search]\nbudget = {{ usd = 0.02, per = 'Month' }}\nkey = {key}");
    let upstream = StandIn::plain();
    let launch = launch().env("OLD", secret_of("old")).file("new", format!("\u{feff}{}\r\n", secret_of("new")));
    let mut proxy = launch.config(config("[{ env = 'OLD' }, { file = 'new' }]")).upstream(&upstream).start().await;
    for secret in ["old", "new"] {
        ask_as(&proxy, secret, &one_cent()).await.assert_whole();
    }
    proxy.reconfigure(config("{ file = 'new' }"));
    proxy.logged("reloaded the configuration").await;
    ask_as(&proxy, "old", &one_cent()).await.assert_error(401);
    ask_as(&proxy, "new", &one_cent()).await.assert_error(402);
}

#[tokio::test]
async fn a_new_key_works_with_the_block_that_is_printed() {
    let output = launch().run(&["key", "new", "ada@example.com", "--team", "R\"D"], "").await;
    let text = String::from_utf8(output.stdout).unwrap();
    let secret = text.lines().find(|line| line.starts_with("tolmach-")).unwrap();
    let proxy = launch().config(&text[text.find("[keys").unwrap()..]).start().await;
    assert_eq!(proxy.send(Chat.ask("echo").request().header("x-api-key", secret)).await.status, 200);
    let labels = [("key", "ada@example.com")];
    assert!(proxy.metrics_after(1).await.sum("tolmach_tokens_total", &labels) > 0.0);
}

#[tokio::test]
async fn a_faulty_table_stops_start_up_and_no_secret_is_quoted() {
    let twice = key("a", "").replace("keys.a", "keys.b") + &key("a", "");
    for (config, cause) in [
        ("[keys.a]\nkey = 'hunter2'", "keys.a.key: keep secrets out of the file"),
        ("[keys.a]\nkey = ['hunter2']", "keep secrets out of the file"),
        ("[keys.a]\nkey = { sha256 = 'hunter2' }", "64 hexadecimal digits"),
        ("[keys.a]\nkey = { env = 'UNSET' }", "UNSET is not set"),
        (&twice, "also given in keys.a"),
        (&key("a", "models = ['gpt-4o']"), "write `*/gpt-4o`"),
        (&key("a", "budget = { usd = -1, per = 'day' }"), "keys.a.budget.usd"),
        (&key("a", "budget = { usd = 1, per = 'year' }"), "day, week, month"),
        ("[prices.'a/*']\ninput = 1", "`output` is missing"),
        ("[store]\nurl = 'http://:hunter2@valkey'", "store.url: write it like"),
        ("[store]", "set either"),
    ] {
        let message = refusal_to_start(&launch().config(config)).await;
        assert_contains(&message, cause);
        assert!(message.contains(", line ") && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn a_repair_moves_to_a_profile_only_if_the_key_allows_it() {
    let keys = key("narrow", "models = ['aws/acme.new']") + &key("wide", "models = ['aws/*']");
    let (upstream, proxy) = start(&keys).await;
    upstream.respond_with(|seen| match seen.path.contains("/us.acme") {
        true => Reply::default(),
        false => Reply::error(400, "Invocation of model ID acme.new with on-demand throughput isn't supported."),
    });
    let ask = Chat.ask("aws/acme.new");
    assert_contains(ask_as(&proxy, "narrow", &ask).await.assert_error(400), "on-demand");
    assert_eq!(ask_as(&proxy, "wide", &ask).await.header("x-tolmach-model"), Some("us.acme.new"));
    ask_as(&proxy, "narrow", &ask).await.assert_error(403);
    assert_eq!(upstream.requests(), 3);
}
