//! Replicas that share a real Valkey or Redis. `make test-valkey` runs these.

mod server;

use std::cell::Cell;

use self::server::{Mode, Valkey};
use super::responses::{KEPT_A_DAY, assert_continues, assert_not_found, delete, get, reveals_chain, two_turns};
use super::*;

/// Runs each on one server, and on a cluster.
macro_rules! in_both_modes {
    ($($test:ident,)*) => {$(
        mod $test {
            #[tokio::test]
            #[ignore = "needs valkey-server or redis-server"]
            async fn single() {
                super::$test(super::Mode::Single).await;
            }

            #[tokio::test]
            #[ignore = "needs valkey-server or redis-server"]
            async fn cluster() {
                super::$test(super::Mode::Cluster).await;
            }
        }
    )*};
}

in_both_modes! {
    three_replicas_admit_exactly_the_request_limit,
    three_replicas_share_the_token_limit,
    three_replicas_stop_at_the_budget,
    three_replicas_stop_at_a_teams_budget,
    spend_is_added_once_through_a_crash_a_freeze_and_the_loss_of_all_data,
    without_valkey_each_replica_spends_its_share_of_what_is_left,
    an_emptied_store_gets_the_spend_of_idle_replicas_again,
    a_frozen_store_holds_up_neither_requests_nor_the_exit,
    the_store_reveals_no_reasoning,
    reasoning_and_stored_responses_follow_their_key_to_another_replica,
    a_chain_and_its_deletion_reach_every_replica,
    a_store_that_is_down_is_not_a_missing_response,
    a_store_that_cannot_be_read_stops_start_up,
}

async fn until_store_up(replicas: &[Proxy], up: f64) {
    for replica in replicas {
        until("the store's gauge", async || replica.metrics().await.sum("tolmach_store_up", &[]) == up).await;
    }
}

async fn three_replicas_admit_exactly_the_request_limit(mode: Mode) {
    let (valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &key("search", "requests_per_minute = 600")).await;
    load(&replicas, |status| status == 200).await;
    assert_eq!(upstream.requests(), 600);
    assert_contains(ask_as(&replicas[0], "search", &one_cent()).await.assert_error(429), "600 requests");
}

async fn three_replicas_share_the_token_limit(mode: Mode) {
    let (valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &key("search", "tokens_per_minute = 34_000")).await;
    load(&replicas, |status| status == 200).await;
    // Each answer has 170 tokens, of which only the prompt's are held beforehand.
    assert!((198..=200 + 24).contains(&upstream.requests()), "{}", upstream.requests());
}

async fn three_replicas_stop_at_the_budget(mode: Mode) {
    let (valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let keys = key("search", "budget = { usd = 3, per = 'month' }");
    let replicas = valkey.replicas(&upstream, &keys).await;
    load(&replicas, |status| matches!(status, 200 | 429)).await;
    assert_eq!(upstream.requests(), 300);
    assert_eq!(until_stored(&replicas[0], 300).await, 3.0);
    let newcomer = valkey.launch(&keys).upstream(&upstream).start().await;
    ask_as(&newcomer, "search", &one_cent()).await.assert_error(402);
}

/// Its members are a key and eleven people. A tenth of the budget was spent before the team had one.
async fn three_replicas_stop_at_a_teams_budget(mode: Mode) {
    let (valkey, upstream, signer) = (Valkey::start(mode).await, StandIn::plain(), Signer::new("only"));
    let member = key("search", "team = 'discovery'");
    let earlier = valkey.launch(&member).upstream(&upstream).start().await;
    join_all((0..30).map(async |_| ask_as(&earlier, "search", &one_cent()).await.assert_whole())).await;
    until_stored(&earlier, 30).await;
    earlier.signal("TERM");

    let config = member
        + "[teams.discovery]\nbudget = { usd = 3, per = 'week' }\n\
           [issuers.company]\nurl = 'company'\naudience = 'tolmach'\njwks_file = 'jwks.json'\nteam = 'discovery'\n\
           budget = { usd = 2, per = 'month' }";
    let jwks = Signer::jwks(&[&signer]).to_string();
    let start = async |_| valkey.launch(&config).file("jwks.json", &jwks).upstream(&upstream).start().await;
    let replicas = join_all((0..3).map(start)).await;
    let mut secrets = Vec::from_iter((1..=11).map(|id| signer.sign(&Signer::claims("company", &id.to_string()))));
    secrets.push(secret_of("search"));
    let client = async |number: usize| {
        let mut connection = replicas[number / 8].connect().await;
        let request = Request::from(one_cent()).bearer(&secrets[number % secrets.len()]);
        while matches!(connection.send(request.clone()).await.unwrap().status, 200 | 429) {}
    };
    join_all((0..24).map(client)).await;
    assert_eq!(upstream.requests(), 300);

    let path = replicas[0].path("tolmach.toml");
    let by_team = async || usage(&path, &["--by", "team", "--format", "csv"]).await;
    until("the spend to be stored", async || by_team().await.contains("\ndiscovery,300,")).await;
    assert_eq!(by_team().await.lines().count(), 2);
    assert_contains(&usage(&path, &["--by", "key", "--format", "csv"]).await, "\ncompany:");
    assert_contains(ask_as(&start(3).await, "search", &one_cent()).await.assert_error(402), "the team `discovery`");
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn a_week_has_its_spend_from_monday_on() {
    let (valkey, monday) = (Valkey::start(Mode::Single).await, teams::monday());
    for day in [monday.yesterday().unwrap(), monday] {
        valkey.nodes[0].run::<()>(&format!("HSET tolmach:spent:{}:search {day} 250000000", day.strftime("%Y-%m")));
    }
    let config = key("search", "budget = { usd = 1, per = 'week' }");
    let proxy = valkey.launch(&config).upstream(&StandIn::plain()).start().await;
    assert_eq!(tokens::me(&proxy, &secret_of("search")).await.json()["budget"]["spent_usd"], 0.25);
}

async fn spend_is_added_once_through_a_crash_a_freeze_and_the_loss_of_all_data(mode: Mode) {
    let (mut valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &key("search", "budget = { usd = 1e6, per = 'month' }")).await;
    let is_running = Cell::new(true);
    let traffic = async || {
        let goal = upstream.requests() + 100;
        until("more traffic", async || upstream.requests() >= goal).await;
    };
    let trouble = async {
        for step in ["crash", "freeze", "loss"] {
            traffic().await;
            if step == "freeze" {
                valkey.signal("STOP")
            } else {
                valkey.kill()
            }
            until_store_up(&replicas, 0.0).await;
            traffic().await;
            if step == "loss" {
                valkey.lose_files();
            }
            if step == "freeze" {
                valkey.signal("CONT")
            } else {
                valkey.spawn().await
            }
            until_store_up(&replicas, 1.0).await;
        }
        traffic().await;
        is_running.set(false);
    };
    let goes_on = |status| {
        assert_eq!(status, 200);
        is_running.get()
    };
    tokio::join!(load(&replicas, goes_on), trouble);

    let usd = upstream.requests() as f64 / 100.0;
    assert_eq!(until_stored(&replicas[0], upstream.requests() as u64).await, usd);
    for replica in &replicas {
        until("the budget to agree", async || replica.metrics().await.sum("tolmach_budget_spent_usd", &[]) == usd)
            .await;
    }
}

async fn without_valkey_each_replica_spends_its_share_of_what_is_left(mode: Mode) {
    let (mut valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &key("search", "budget = { usd = 0.33, per = 'month' }")).await;
    for _ in 0..3 {
        ask_as(&replicas[0], "search", &one_cent()).await.assert_whole();
    }
    for replica in &replicas {
        until("the news", async || replica.metrics().await.sum("tolmach_budget_spent_usd", &[]) == 0.03).await;
    }
    valkey.kill();
    until_store_up(&replicas, 0.0).await;
    load(&replicas, |status| status == 200).await;
    assert_eq!(upstream.requests(), 33);
    assert_contains(ask_as(&replicas[1], "search", &one_cent()).await.assert_error(429), "its share");
    assert!(!replicas[1].logged("has failed").await.contains("w%"));
}

async fn an_emptied_store_gets_the_spend_of_idle_replicas_again(mode: Mode) {
    let (valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &key("search", "")).await;
    for replica in &replicas {
        ask_as(replica, "search", &one_cent()).await.assert_whole();
    }
    until_stored(&replicas[0], 3).await;
    valkey.nodes.iter().for_each(|node| node.run("FLUSHALL"));
    for replica in &replicas {
        replica.logged("has lost data").await;
    }
    assert_eq!(until_stored(&replicas[0], 3).await, 0.03);
}

async fn a_frozen_store_holds_up_neither_requests_nor_the_exit(mode: Mode) {
    let (valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let names = (0..200).map(|number| format!("key{number}")).chain(["search".to_owned()]);
    let keys = String::from_iter(names.map(|name| key(&name, "budget = { usd = 9, per = 'month' }")));
    let mut replicas = valkey.replicas(&upstream, &keys).await;
    valkey.signal("STOP");
    ask_as(&replicas[0], "search", &one_cent()).await.assert_whole();
    assert_contains(&replicas[0].logged("has failed").await, "the store");
    let unknown = following_up(&json!("resp_of_another_replica"));
    assert_contains(ask_as(&replicas[0], "search", &unknown).await.assert_error(503), "store does not answer");
    replicas[0].signal("TERM");
    assert!(replicas[0].exited().await.success());
}

async fn the_store_reveals_no_reasoning(mode: Mode) {
    let (valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &key("search", "")).await;
    let next_turn = turn_after_thought(&upstream, &replicas[0], "search").await;
    assert!(recalls_thought(&upstream, &replicas[1], "search", &next_turn).await);
    assert!(!valkey.nodes.iter().any(|node| reveals_thought(node.directory.path(), &next_turn)));
}

async fn reasoning_and_stored_responses_follow_their_key_to_another_replica(mode: Mode) {
    let (valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &(key("search", "") + &key("other", ""))).await;
    let id = stored_response(&replicas[0], "search").await;
    ask_as(&replicas[1], "search", &following_up(&id)).await.assert_whole();
    ask_as(&replicas[1], "other", &following_up(&id)).await.assert_error(400);

    let next_turn = turn_after_thought(&upstream, &replicas[0], "search").await;
    assert!(recalls_thought(&upstream, &replicas[2], "search", &next_turn).await);
    assert!(!recalls_thought(&upstream, &replicas[2], "other", &next_turn).await);
}

async fn replicas_that_keep_responses(valkey: &Valkey, upstream: &StandIn) -> Vec<Proxy> {
    let keys = key("search", "") + &key("other", "");
    // The config ends in the `[store]` table.
    join_all((0..3).map(|_| valkey.launch(&keys).config(KEPT_A_DAY).upstream(upstream).start())).await
}

async fn a_chain_and_its_deletion_reach_every_replica(mode: Mode) {
    let (valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let replicas = replicas_that_keep_responses(&valkey, &upstream).await;
    let ids = two_turns(&replicas[0], &replicas[1]).await;
    assert_continues(&upstream, &replicas[2], &ids[1]).await;
    assert_not_found(&replicas[2], "other", &ids[1]).await;
    assert!(!valkey.nodes.iter().any(|node| reveals_chain(node.directory.path(), &ids)));

    assert_eq!(replicas[1].send(delete(&ids[0])).await.status, 200);
    for replica in &replicas {
        assert_not_found(replica, "search", &ids[1]).await;
        assert_eq!(replica.send(get(&ids[0], "")).await.status, 404);
    }
}

async fn a_store_that_is_down_is_not_a_missing_response(mode: Mode) {
    let (mut valkey, upstream) = (Valkey::start(mode).await, StandIn::plain());
    let replicas = replicas_that_keep_responses(&valkey, &upstream).await;
    let [_, id] = two_turns(&replicas[0], &replicas[0]).await;
    valkey.kill();
    until_store_up(&replicas, 0.0).await;
    assert_continues(&upstream, &replicas[0], &id).await;
    assert_eq!(replicas[0].send(delete(&id)).await.status, 503);
    ask_as(&replicas[1], "search", &following_up(&id)).await.assert_error(503);
}

async fn a_store_that_cannot_be_read_stops_start_up(mode: Mode) {
    let mut valkey = Valkey::start(mode).await;
    let wrong_password = refusal_to_start(&valkey.launch("").file("password", "hunter2")).await;
    valkey.kill();
    for message in [wrong_password, refusal_to_start(&valkey.launch("")).await] {
        assert_contains(&message, &format!("cannot use the store at redis://{}", valkey.nodes[0].address));
        assert!(!message.contains("hunter2"));
    }
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn a_store_of_the_first_release_opens_whole_and_its_entries_are_encrypted() {
    let (valkey, upstream, today) = (Valkey::start(Mode::Single).await, StandIn::plain(), jiff::Timestamp::now());
    let (day, month, server) = (today.strftime("%F"), today.strftime("%Y-%m"), &valkey.nodes[0]);
    let totals = json!({
        "requests": 2, "unpriced_requests": 0, "input": 1, "cache_read": 0, "cache_write": 0, "output": 40,
        "nano_usd": 20_000_000, "estimated_nano_usd": 0,
    });
    for command in [
        "SET tolmach:format 1".to_owned(),
        format!("SADD tolmach:days {day}"),
        format!(r#"HSET tolmach:ledger:{day} ["search","","anthropic/claude","00ff"] {totals}"#),
        format!("HSET tolmach:spent:{month}:search {day} 20000000"),
        "SET tolmach:recall:6:search:stored:resp_1 resp_1 EX 600".to_owned(),
    ] {
        server.run::<()>(&command);
    }
    let keys = key("search", "budget = { usd = 0.025, per = 'month' }");
    let proxy =
        valkey.launch(&keys).config("[prices.'mantle/*']\ninput = 0\noutput = 500").upstream(&upstream).start().await;
    assert!(server.run::<Vec<String>>("KEYS *resp_1*").is_empty());
    ask_as(&proxy, "search", &following_up(&json!("resp_1"))).await.assert_whole();
    assert_eq!(until_stored(&proxy, 3).await, 0.03);
    ask_as(&proxy, "search", &one_cent()).await.assert_error(402);
}
