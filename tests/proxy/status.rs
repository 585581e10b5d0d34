//! The status page's data, and who may see it. `browser` has the page itself.

use sha2::{Digest, Sha256};

use crate::prelude::*;

const PATHS: [&str; 4] = ["/", "/status.css", "/status.js", "/status.json"];

async fn statuses(proxy: &Proxy, header: (&str, &str)) -> Vec<u16> {
    let mut admin = Connection::open(proxy.admin).await.unwrap();
    let mut statuses = Vec::new();
    for path in PATHS {
        let request = Request::get(path).header(header.0, header.1);
        statuses.push(admin.send(request).await.unwrap().status);
    }
    statuses
}

async fn report_after(proxy: &Proxy, requests: usize) -> Received {
    let report =
        async || Some(proxy.admin_get("/status.json").await).filter(|it| it.json()["total"]["requests"] == requests);
    eventually("the requests to be shown", report).await
}

#[tokio::test]
async fn reports_use_and_health_without_any_text_of_a_call() {
    let (upstream, proxy) = start(NO_RETRIES).await;
    proxy.ask(&Messages.ask("to-invoke").saying("marker-prompt")).await.assert_whole();
    proxy.ask(&Messages.ask("to-chat").with("top_k", 5)).await.assert_whole();
    upstream.next(Reply::error(500, &format!("Cannot parse \"marker-prompt\" with {API_KEY}")));
    proxy.send(Chat.ask("to-gemini").saying("marker-prompt")).await;
    proxy.send(Chat.ask("to-chat").with("messages", "marker-prompt")).await;
    let metrics = proxy.metrics_after(4).await;

    let reply = report_after(&proxy, 4).await;
    assert!(!reply.text().contains("marker") && !reply.text().contains(API_KEY), "{reply:?}");
    let report = reply.json();
    let [failing, healthy] = [0, 1].map(|row| &report["targets"]["rows"][row]);
    assert_eq!([&failing["name"], &failing["health"]], [&Form::Gemini.target(""), "failing"]);
    assert_contains(failing["last_failure"]["reason"].as_str().unwrap(), "Cannot parse");
    assert_eq!([&healthy["name"], &healthy["health"]], [&Form::Invoke.target(""), "healthy"]);
    assert_eq!(["input", "cache_read", "cache_write", "output"].map(|kind| &healthy[kind]), [100, 800, 50, 20]);
    assert_eq!([&report["total"]["requests"], &report["total"]["errors"]], [4, 2]);
    for total in [&report["total"], &report["ledger"]["total"]] {
        assert!((total["cost"].as_f64().unwrap() - metrics.sum("tolmach_cost_usd_total", &[])).abs() < 1e-9);
    }
    let once = json!({"count": 1});
    assert_eq!(report["errors"], json!({"invalid_request": once, "upstream": once}));
    assert_eq!(report["degradations"], json!({"top_k=dropped": once}));
}

#[tokio::test]
async fn of_thousands_of_keys_it_sends_the_few_that_matter_and_finds_any_other() {
    let key = |number| {
        let hash = hex::encode(Sha256::digest(format!("secret-{number}")));
        format!(
            "[keys.key-{number}]\nkey = {{ sha256 = '{hash}' }}\nrequests_per_minute = 1\nbudget = {{ usd = 5, per = 'day' }}\n"
        )
    };
    let proxy = launch().config(String::from_iter((0..5000).map(key))).start().await;
    for status in [200, 429] {
        assert_eq!(proxy.send(Chat.ask("echo").request().bearer("secret-4321")).await.status, status);
    }
    let reply = report_after(&proxy, 2).await;
    assert!(reply.body.len() < 10_000, "{}", reply.body.len());
    let keys = &reply.json()["keys"];
    assert_eq!((&keys["matching"], &keys["rows"][0]["name"]), (&json!(5000), &json!("key-4321")));
    assert_contains(keys["rows"][0]["refused"]["reason"].as_str().unwrap(), "1 requests a minute");

    for (query, rows) in [("key=KEY-4999", 1), ("keys=99999999", 500), ("keys=-1&request=%ff%00&outcome=%", 10)] {
        let report = proxy.admin_get(&format!("/status.json?{query}")).await.json();
        assert_eq!(report["keys"]["rows"].as_array().unwrap().len(), rows, "{query}");
    }
}

#[tokio::test]
async fn mistyped_models_are_no_problem_of_the_provider_and_cannot_push_out_one_that_answers() {
    let (upstream, proxy) = start("").await;
    proxy.ask(&Chat.ask("openai/real")).await.assert_whole();
    upstream.always(Reply::error(404, "No such model"));
    for number in 0..250 {
        proxy.send(Chat.ask(&format!("openai/typo-{number}"))).await;
    }
    report_after(&proxy, 251).await;
    let report = proxy.admin_get("/status.json?targets=500").await.json();
    assert_eq!(
        (&report["targets"]["matching"], &report["targets"]["rows"][0]["name"]),
        (&json!(200), &json!("openai/real"))
    );
    let titles = Vec::from_iter(report["problems"].as_array().unwrap().iter().map(|problem| &problem["title"]));
    assert_eq!(titles, ["Some traffic has no price", "250 of 251 requests failed in the last five minutes"]);
}

#[tokio::test]
async fn lost_captures_are_a_problem() {
    let proxy = launch().config("[capture]\npath = 'taken/captures'\nwhen = 'all'").file("taken", "").start().await;
    assert_eq!(proxy.send(Chat.ask("echo")).await.status, 200);
    proxy.logged("captures are being lost").await;
    assert_eq!(report_after(&proxy, 1).await.json()["problems"][0]["title"], "Captures are being lost");
}

#[tokio::test]
async fn on_loopback_only_a_local_host_name_sees_it() {
    let proxy = launch().start().await;
    assert_eq!(statuses(&proxy, ("host", "localhost:9090")).await, [200; 4]);
    assert_eq!(statuses(&proxy, ("host", "rebound.example:9090")).await, [403; 4]);
}

#[tokio::test]
async fn off_loopback_it_needs_its_own_key_and_probes_need_none() {
    let launch = launch().env("TOLMACH_API_KEY", "client").file("admin.key", "open:sesame\r\n");
    let mut proxy = launch.start().await;
    let everywhere = format!("0.0.0.0:{}", proxy.admin.port());
    proxy = proxy.kill().args(&["--admin", &everywhere]).start().await;
    assert_eq!(statuses(&proxy, ("authorization", "Bearer client")).await, [403; 4]);

    proxy.reconfigure("admin_key = { file = 'admin.key' }");
    proxy.logged("reloaded").await;
    for (authorization, status) in [
        ("Bearer open:sesame", 200),
        // `me:open:sesame`, and `open:sesame` as a user and a password.
        ("basic bWU6b3BlbjpzZXNhbWU=", 200),
        ("Basic b3BlbjpzZXNhbWU=", 401),
        ("Bearer client", 401),
        ("Bearer ", 401),
    ] {
        let got = statuses(&proxy, ("authorization", authorization)).await;
        assert_eq!(got, [status; 4], "{authorization}");
    }
    assert_contains(proxy.admin_get("/").await.header("www-authenticate").unwrap(), "Basic");
    assert_eq!(proxy.send(Chat.ask("echo").request().bearer("open:sesame")).await.status, 401);
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(proxy.admin_get(path).await.status, 200);
    }
}

#[tokio::test]
async fn a_client_key_cannot_double_as_the_admin_key() {
    let named = launch().config("[keys.search]\nkey = { env = 'SEARCH' }").env("SEARCH", "same");
    for launch in [launch().env("TOLMACH_API_KEY", "same"), named] {
        let launch = launch.env("TOLMACH_ADMIN_KEY", "same");
        let output = launch.run(&["check", "-c", "tolmach.toml"], "").await;
        assert_contains(&String::from_utf8(output.stderr).unwrap(), "is also a client's key");
    }
}

#[tokio::test]
async fn a_request_is_found_by_its_whole_error_or_log_line() {
    let proxy = launch().start().await;
    proxy.send(Chat.ask("echo")).await;
    let refused = proxy.send(Chat.ask("echo").with("messages", 1)).await;
    let id = refused.header("x-tolmach-request-id").unwrap();
    report_after(&proxy, 2).await;
    for pasted in [format!("400 {}", refused.text()), proxy.logged(id).await, format!("id={id}"), format!("'{id}'")] {
        let query = String::from_iter(pasted.bytes().map(|byte| format!("%{byte:02x}")));
        let found = &proxy.admin_get(&format!("/status.json?request={query}")).await.json()["requests"];
        assert_eq!((&found["matching"], &found["rows"][0]["id"]), (&json!(1), &json!(id)), "{pasted}");
    }
}
