//! `[teams]`, and what a key gains beside them: weeks, expiry, a file of its own, and its own standing.

use super::*;

const DISCOVERY: &str = "team = 'discovery'";

fn team(settings: &str) -> String {
    format!("{CENT_A_REQUEST}[teams.discovery]\n{settings}\n{}{}", key("ann", DISCOVERY), key("bob", DISCOVERY))
}

async fn me(proxy: &Proxy, name: &str) -> Value {
    proxy.send(from(name, Request::get("/tolmach/me"))).await.json()
}

async fn rows(proxy: &Proxy, by: &str) -> Vec<Value> {
    serde_json::from_str(&usage(&proxy.path("tolmach.toml"), &["--by", by, "--format", "json"]).await).unwrap()
}

async fn restart(mut proxy: Proxy, config: &str) -> Proxy {
    proxy.signal("TERM");
    proxy.exited().await;
    proxy.reconfigure(config);
    proxy.kill().start().await
}

#[tokio::test]
async fn members_share_a_budget_that_outlasts_a_restart_and_is_reported_once() {
    let config = team("budget = { usd = 0.03, per = 'week' }") + &key("outsider", "");
    let (upstream, proxy) = start(&config).await;
    for name in ["ann", "bob", "ann", "outsider"] {
        ask_as(&proxy, name, &one_cent()).await.assert_whole();
    }
    let refused = ask_as(&proxy, "bob", &one_cent()).await;
    assert_contains(refused.assert_error(402), "the team `discovery` has spent its budget of $0.03 a week");
    let metrics = proxy.metrics().await;
    for gauge in ["tolmach_team_budget_usd", "tolmach_team_budget_spent_usd"] {
        assert_eq!(metrics.sum(gauge, &[("team", "discovery")]), 0.03);
    }

    let proxy = restart(proxy, &config).await;
    ask_as(&proxy, "ann", &one_cent()).await.assert_error(402);
    assert_eq!(me(&proxy, "ann").await["team_limits"]["budget"]["spent_usd"], 0.03);
    assert_eq!(upstream.requests(), 4);
    let by_provider = rows(&proxy, "provider").await;
    assert_eq!(by_provider.len(), 1);
    assert_eq!((&by_provider[0]["provider"], &by_provider[0]["cost_usd"]), (&json!("anthropic"), &json!(0.04)));
}

#[tokio::test]
async fn a_new_team_budget_counts_what_was_spent_under_the_label() {
    let (_upstream, mut proxy) = start(&format!("{CENT_A_REQUEST}{EMBEDDED}{}", key("ann", DISCOVERY))).await;
    for _ in 0..2 {
        ask_as(&proxy, "ann", &one_cent()).await.assert_whole();
    }
    until_stored(&proxy, 2).await;
    let config = team("budget = { usd = 0.04, per = 'month' }") + EMBEDDED;
    proxy.reconfigure(&config);
    proxy.logged("reloaded the configuration").await;
    ask_as(&proxy, "bob", &one_cent()).await.assert_whole();
    assert_eq!(me(&proxy, "ann").await["team_limits"]["budget"]["spent_usd"], 0.03);

    let proxy = restart(proxy, &config).await;
    ask_as(&proxy, "ann", &one_cent()).await.assert_whole();
    assert_contains(ask_as(&proxy, "ann", &one_cent()).await.assert_error(402), "the team");
}

/// It may be in the month before.
pub fn monday() -> jiff::civil::Date {
    let today = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
    today.tomorrow().unwrap().nth_weekday(-1, jiff::civil::Weekday::Monday).unwrap()
}

#[tokio::test]
async fn a_ledger_of_the_first_format_gives_a_week_its_spend_from_monday_on() {
    let weekly = "budget = { usd = 1, per = 'week' }";
    let config = team(weekly) + &key("cat", weekly);
    let launch = launch().config(config).file(embedded::FILE, embedded::FORMAT_1);
    let ledger = rusqlite::Connection::open(launch.path(embedded::FILE)).unwrap();
    for day in [monday().yesterday().unwrap(), monday()] {
        let insert = "INSERT INTO spend VALUES (?, 'cat', 'discovery', 'p/m', '00ff', 1, 0, 0, 0, 0, 0, 250000000, 0)";
        ledger.execute(insert, [day.to_string()]).unwrap();
    }
    drop(ledger);
    // No proxy has added the newer tables yet.
    let arguments = ["usage", "--config", "tolmach.toml", "--from", "2021", "--by", "key,provider", "--format", "csv"];
    assert_contains(&String::from_utf8(launch.run(&arguments, "").await.stdout).unwrap(), "\ncat,p,2,");

    let proxy = launch.start().await;
    assert_eq!(me(&proxy, "cat").await["budget"]["spent_usd"], 0.25);
    assert_eq!(me(&proxy, "ann").await["team_limits"]["budget"]["spent_usd"], 0.25);
}

#[tokio::test]
async fn check_warns_of_a_misspelt_team_and_of_what_a_budget_shuts_out() {
    let provider = "[providers.p]\nkind = 'openai'\nbase_url = 'http://127.0.0.1:1'\n";
    let (route, budget) = ("[[routes]]\nmatch = 'm'\nto = 'p/m'\n", "budget = { usd = 1, per = 'day' }\n");
    for (tables, warning) in [
        (format!("[teams.red]\n{}", key("ann", "team = 'rde'")), "keys.ann.team: [teams] has no `rde`"),
        (format!("[teams.red]\n{budget}"), "p/m has no price, so the team `red`"),
        (format!("{ISSUER}{budget}"), "p/m has no price, so the people of the issuer `x`"),
    ] {
        let launch = launch().config(format!("{provider}{route}{tables}"));
        let output = launch.run(&["check", "--config", "tolmach.toml"], "").await;
        assert_contains(&String::from_utf8([output.stdout, output.stderr].concat()).unwrap(), warning);
    }
}

const ISSUER: &str = "[issuers.x]\nurl = 'https://login.invalid'\naudience = 'a'\n";

async fn checked(tables: &str) -> String {
    let config = format!("[providers.Main]\nkind = 'openai'\nbase_url = 'http://127.0.0.1:1'\n{tables}");
    let output = launch().config(config).run(&["check", "--config", "tolmach.toml"], "").await;
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

async fn assert_no_warning(tables: &str) {
    let report = checked(tables).await;
    assert!(report.contains("The config is valid") && !report.contains("warning"), "{report}");
}

#[tokio::test]
async fn a_teams_name_in_another_letter_case_is_refused() {
    for member in [key("ann", "team = 'Red'"), format!("{ISSUER}team = 'RED'")] {
        let launch = launch().config(format!("{member}\n[teams.red]"));
        assert_contains(&refusal_to_start(&launch).await, "team: [teams] spells it `red`");
    }
}

#[tokio::test]
async fn check_warns_of_a_team_that_an_issuers_people_cannot_be_in() {
    assert_contains(&checked(&format!("{ISSUER}[teams.red]")).await, "teams.red: it has no members");
    for member in ["team = 'red'", "team_claim = 'groups'", &key("ann", "team = 'red'")] {
        assert_no_warning(&format!("{ISSUER}{member}\n[teams.red]")).await;
    }
}

#[tokio::test]
async fn check_warns_of_a_glob_that_starts_with_a_models_name() {
    let report = checked("[teams.red]\nmodels = ['claude-*']").await;
    assert_contains(&report, "`claude-*` matches nothing: targets are provider/model; write `*/claude-*`");
    assert_no_warning("[teams.red]\nmodels = ['*claude*', 'mAi*', 'm?in/*', 'Main/claude-*', 'echo*']").await;
}

#[tokio::test]
async fn a_discovery_document_is_not_taken_for_an_issuers_url() {
    let report = checked(&ISSUER.replace("invalid", "invalid/.well-known/openid-configuration/")).await;
    assert_contains(&report, "issuers.x.url: this is the discovery document");
}

#[tokio::test]
async fn no_key_is_made_that_has_already_expired() {
    let output = launch().run(&["key", "new", "ann", "--expires", "2020-01-01"], "").await;
    assert!(!output.status.success() && output.stdout.is_empty());
    assert_contains(&String::from_utf8(output.stderr).unwrap(), "--expires is in the past");
}

#[tokio::test]
async fn a_member_is_held_to_both_limits_and_a_refusal_uses_neither() {
    let config = team("requests_per_minute = 3") + &key("cat", "team = 'discovery'\nrequests_per_minute = 1");
    let (_upstream, proxy) = start(&config).await;
    ask_as(&proxy, "cat", &one_cent()).await.assert_whole();
    assert_contains(ask_as(&proxy, "cat", &one_cent()).await.assert_error(429), "the key `cat`");
    for name in ["ann", "bob"] {
        ask_as(&proxy, name, &one_cent()).await.assert_whole();
    }
    assert_contains(ask_as(&proxy, "ann", &one_cent()).await.assert_error(429), "the team `discovery`");
}

#[tokio::test]
async fn a_target_must_be_in_the_models_of_both_the_key_and_its_team() {
    let cat = key("cat", "team = 'discovery'\nmodels = ['anthropic/*', 'openai/*']");
    let (_upstream, proxy) = start(&(team("models = ['anthropic/*', 'google/*']") + &cat)).await;
    ask_as(&proxy, "cat", &one_cent()).await.assert_whole();
    assert_contains(ask_as(&proxy, "cat", &Chat.ask("to-chat")).await.assert_error(403), "the team `discovery`");
    assert_contains(ask_as(&proxy, "cat", &Chat.ask("to-gemini")).await.assert_error(403), "the key `cat`");
    ask_as(&proxy, "ann", &Chat.ask("to-gemini")).await.assert_whole();
}

#[tokio::test]
async fn a_caller_sees_their_own_standing() {
    let cat = key("cat", "team = 'discovery'\nrequests_per_minute = 5\nbudget = { usd = 2, per = 'day' }");
    let (_upstream, proxy) = start(&(team("requests_per_minute = 100\ntokens_per_minute = 1000") + &cat)).await;
    let whole = proxy.send(from("cat", one_cent())).await;
    assert_eq!(whole.header("anthropic-ratelimit-requests-limit"), Some("5"));
    assert_eq!(whole.header("anthropic-ratelimit-requests-remaining"), Some("4"));
    let reset: jiff::Timestamp = whole.header("anthropic-ratelimit-requests-reset").unwrap().parse().unwrap();
    assert!((1..=61).contains(&(reset.as_second() - jiff::Timestamp::now().as_second())));

    let standing = me(&proxy, "cat").await;
    assert_eq!((&standing["name"], &standing["team"]), (&json!("cat"), &json!("discovery")));
    assert_eq!((&standing["budget"]["usd"], &standing["budget"]["spent_usd"]), (&json!(2.0), &json!(0.01)));
    assert_eq!((&standing["requests_per_minute"], &standing["requests_remaining"]), (&json!(5), &json!(4)));
    assert_eq!(standing["team_limits"]["tokens_remaining"], 830);
    assert_eq!(proxy.send(from("cat", Request::get("/v1/tolmach/me"))).await.json()["name"], "cat");

    let streamed = proxy.send(from("ann", Chat.ask("to-messages").streamed())).await;
    assert_eq!(streamed.header("x-ratelimit-remaining-requests"), Some("98"));
    assert_eq!(streamed.header("x-ratelimit-limit-tokens"), Some("1000"));
    assert!(streamed.header("x-ratelimit-reset-requests").unwrap().ends_with('s'));
    assert_eq!(proxy.send(Request::get("/tolmach/me")).await.status, 401);
}

#[tokio::test]
async fn a_key_works_through_its_last_day_and_no_longer() {
    let today = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
    let old = key("old", &format!("expires = {}", today.yesterday().unwrap()));
    let timed = key("timed", "expires = '2020-01-01T09:00:00+09:00'");
    let (_upstream, proxy) = start(&(old + &timed + &key("new", "expires = 2999-06-30"))).await;
    assert_eq!(me(&proxy, "new").await["expires"], "2999-07-01T00:00:00Z");
    assert_contains(ask_as(&proxy, "old", &one_cent()).await.assert_error(401), &format!("at {today}T00:00:00Z"));
    assert_contains(ask_as(&proxy, "timed", &one_cent()).await.assert_error(401), "expired at 2020-01-01T00:00:00Z");
    assert_contains(&refusal_to_start(&launch().config(key("ann", "expires = 'soon'"))).await, "keys.ann.expires");
}

#[tokio::test]
async fn a_script_adds_and_removes_keys_in_a_file_of_their_own() {
    let upstream = StandIn::plain();
    let proxy = launch().config("keys_file = 'keys.toml'").file("keys.toml", "").upstream(&upstream).start().await;
    assert_eq!(proxy.send(one_cent()).await.status, 401);

    let arguments = ["key", "new", "a b", "--team", "x", "--expires", "2999-01-01", "--format", "json"];
    let made: Value = serde_json::from_slice(&launch().run(&arguments, "").await.stdout).unwrap();
    let status = async || proxy.send(Request::from(one_cent()).bearer(made["key"].as_str().unwrap())).await.status;
    proxy.write("keys.toml", made["config"].as_str().unwrap().replace('\n', "\r\n"));
    until("the new key to work", async || status().await == 200).await;

    proxy.write("keys.toml", "[keys.broken]\nteam = 'x'\nbudgte = 1");
    assert_contains(&proxy.logged("keeping the old configuration").await, "keys.toml, line 3");
    assert_eq!(status().await, 200);
    std::fs::remove_file(proxy.path("keys.toml")).unwrap();
    until("the key to stop", async || status().await == 401).await;
}

#[tokio::test]
async fn a_budget_in_the_keys_file_is_kept_in_a_store() {
    let (upstream, keys) = (StandIn::plain(), key("ann", "budget = { usd = 1, per = 'day' }"));
    let config = format!("keys_file = 'keys.toml'\n{CENT_A_REQUEST}");
    let proxy = launch().config(config).file("keys.toml", keys).upstream(&upstream).start().await;
    ask_as(&proxy, "ann", &one_cent()).await.assert_whole();
    assert_eq!(until_stored(&proxy, 1).await, 0.01);
}

#[tokio::test]
async fn metrics_key_closes_the_metrics_and_not_the_probes() {
    let launch = launch().config("metrics_key = { env = 'SCRAPER' }").env("SCRAPER", "the-key-of-the-scraper");
    let proxy = launch.start().await;
    let scrape = async |key: &str| {
        let mut connection = Connection::open(proxy.admin).await.unwrap();
        connection.send(Request::get("/metrics").bearer(key)).await.unwrap().status
    };
    assert_eq!(proxy.admin_get("/metrics/").await.status, 401);
    assert_eq!((scrape("another").await, scrape("the-key-of-the-scraper").await), (401, 200));
    assert!(proxy.is_ready().await);
}
