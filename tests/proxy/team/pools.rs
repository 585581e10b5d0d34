//! Pools: how conversations spread, where they stay, and what a member's failure does.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

/// A provider on each stand-in, named `m0`, `m1` and so on, and the route `pooled` to all of them.
fn pool_of(members: &[StandIn], settings: &[&str], fall_back: &str) -> String {
    let provider = |(at, member): (usize, &StandIn)| {
        let (url, settings) = (member.url(), settings.get(at).unwrap_or(&""));
        format!("[providers.m{at}]\nkind = 'openai'\nbase_url = '{url}/v1'\n{settings}\n")
    };
    let providers = String::from_iter(members.iter().enumerate().map(provider));
    let targets = Vec::from_iter((0..members.len()).map(|at| format!("m{at}/model")));
    format!("{providers}[[routes]]\nmatch = 'pooled'\nto = [{targets:?}, {fall_back}]\n")
}

fn members<const N: usize>() -> [StandIn; N] {
    std::array::from_fn(|_| StandIn::plain().forgetful())
}

/// Every conversation has the same system prompt. Turns count from 0.
fn turn_of(conversation: usize, turn: usize) -> Ask {
    let later = (0..2 * turn).map(|at| format!("Message {at}"));
    let texts = [format!("Question {conversation}")].into_iter().chain(later);
    Messages.ask("pooled").turns(texts).with("system", "You are the one assistant of this app.")
}

fn provider(reply: &Received) -> String {
    assert_eq!(reply.status, 200, "{}", reply.text());
    reply.header("x-tolmach-provider").unwrap().to_owned()
}

async fn homes(proxy: &Proxy, conversations: usize, turn: usize) -> Vec<String> {
    let (mut connection, mut homes) = (proxy.connect().await, Vec::new());
    for conversation in 0..conversations {
        homes.push(provider(&connection.send(turn_of(conversation, turn)).await.unwrap()));
    }
    homes
}

/// Sends each turn through the other of two proxies. Returns how far the shares are from 2:1:1 at most, in points.
async fn spread_by_two_proxies(conversations: usize, turns: usize) -> f64 {
    let members = members::<3>();
    let config = format!("access_log = 'off'\n{}", pool_of(&members, &["weight = 2"], ""));
    let proxies = [launch().config(&config).start().await, launch().config(&config).start().await];
    let by_turn = join_all((0..turns).map(|turn| homes(&proxies[turn % 2], conversations, turn))).await;
    assert!(by_turn.iter().all(|homes| *homes == by_turn[0]), "a conversation has moved");
    let requests = conversations * turns;
    let metrics = proxies[0].metrics_after(requests / 2).await;
    assert_eq!(metrics.sum("tolmach_pool_requests_total", &[("placement", "own")]) as usize, requests / 2);
    let shares = members.each_ref().map(|member| 100.0 * member.requests() as f64 / requests as f64);
    println!("shares: {shares:.1?}");
    shares.iter().zip([50.0, 25.0, 25.0]).map(|(share, due)| (share - due).abs()).fold(0.0, f64::max)
}

#[tokio::test]
async fn two_proxies_that_share_nothing_spread_conversations_by_weight_and_move_none() {
    assert!(spread_by_two_proxies(400, 4).await < 8.0);
}

#[tokio::test]
#[ignore = "30,000 requests: make test-pools"]
async fn three_thousand_conversations_of_ten_turns_keep_to_their_shares_within_three_points() {
    assert!(spread_by_two_proxies(3_000, 10).await < 3.0);
}

#[tokio::test]
async fn a_member_that_fails_loses_only_its_own_conversations_and_they_stay_where_they_went() {
    let members = members::<3>();
    let proxy = launch().config("retry.cooldown = 0").config(pool_of(&members, &[], "")).start().await;
    let before = homes(&proxy, 60, 0).await;
    members[1].always(Reply::error(500, "Down"));
    let during = homes(&proxy, 60, 1).await;
    let moved = Vec::from_iter(before.iter().zip(&during).filter(|(before, during)| before != during));
    assert_eq!(moved.len(), before.iter().filter(|home| *home == "m1").count());
    assert!(moved.iter().all(|(from, _)| *from == "m1"));
    assert_eq!(BTreeSet::from_iter(moved.iter().map(|(_, to)| to.as_str())), ["m0", "m2"].into());

    members[1].always(Reply::default());
    assert_eq!(homes(&proxy, 60, 2).await, during);
    let metrics = proxy.metrics_after(180).await;
    assert_eq!(metrics.sum("tolmach_pool_requests_total", &[("placement", "moved")]), 2.0 * moved.len() as f64);
}

#[tokio::test]
async fn each_member_is_tried_once_before_any_twice_and_the_fall_back_comes_last() {
    let (members, spare) = (members::<6>(), StandIn::plain());
    let order = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    for (at, member) in members.iter().enumerate() {
        let order = order.clone();
        member.respond_with(move |_| {
            order.lock().unwrap().push(at);
            Reply::error(429, "Slow down")
        });
    }
    let pool = pool_of(&members, &[], "'openai/spare'");
    let proxy = launch().config(QUICK_RETRIES).config(pool).upstream(&spare).start().await;
    let reply = proxy.send(turn_of(0, 0)).await;
    assert_eq!((provider(&reply).as_str(), reply.header("x-tolmach-attempts")), ("openai", Some("9")));
    let order = order.lock().unwrap().clone();
    assert_eq!(BTreeSet::from_iter(&order[..6]).len(), 6);
    assert_eq!(order[6..], order[..2]);
}

#[tokio::test]
async fn a_conversation_waits_for_its_own_member_and_moves_only_if_that_takes_too_long() {
    for (max_wait, moves) in [("'10m'", false), ("'50ms'", true)] {
        let (members, gate) = (members::<2>(), Gate::default());
        let config = format!("[retry]\nqueue = '1h'\nmax_wait = {max_wait}");
        let proxy = launch().config(config).config(pool_of(&members, &["max_concurrent = 1"; 2], "")).start().await;
        members.iter().for_each(|member| member.always(Reply::default().held(Moment::MidStream, &gate)));
        let _first = proxy.open(turn_of(0, 0).streamed()).await;
        members.iter().for_each(|member| member.always(Reply::default()));
        let own = members.iter().position(|member| member.requests() == 1).unwrap();
        let (reply, ()) = tokio::join!(proxy.send(turn_of(0, 1)), async {
            if !moves {
                super::queue::until_waiting(&proxy, 1).await;
                gate.open();
            }
        });
        assert_eq!(provider(&reply) != format!("m{own}"), moves);
    }
}

#[tokio::test]
async fn requests_with_the_same_words_spread_if_their_files_differ_or_they_are_no_conversation() {
    let members = members::<2>();
    let proxy = launch().config(pool_of(&members, &[], "")).start().await;
    let picture = |number: usize| {
        let image = json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,iVBORw0KGgoA{number:04}")}});
        let content = json!([{"type": "text", "text": "Describe this."}, image]);
        Chat.ask("pooled").with("messages", json!([{"role": "user", "content": content}])).request()
    };
    let long_tail = |number: usize| Chat.ask("pooled").saying(&format!("{number} {}", "shared ".repeat(999))).request();
    let embedding = |_| Request::post("/v1/embeddings", json!({"model": "pooled", "input": ["the same"]}));
    for request in [&picture as &dyn Fn(usize) -> Request, &long_tail, &embedding] {
        let mut counts = BTreeMap::<String, usize>::new();
        for number in 0..100 {
            *counts.entry(provider(&proxy.send(request(number)).await)).or_default() += 1;
        }
        assert!(counts.values().all(|count| (20..=80).contains(count)), "{counts:?}");
    }
}

#[tokio::test]
async fn check_shows_a_pool_and_names_the_mistakes_in_one() {
    let provider = "[providers.p]\nkind = 'openai'\nbase_url = 'http://127.0.0.1:1'";
    for (weight, to, expected) in [
        ("3", "[['p/a', 'p/b'], 'p/c']", "m -> a pool of p/a (weight 3) and p/b (weight 3), then p/c"),
        ("1", "[['p/a', 'P/a']]", "is in this pool twice"),
        ("1", "['p/a', []]", "a pool needs targets"),
        ("1", "[[['p/a']]]", "in which a pool is a list"),
        ("0", "'p/a'", "expected a whole number from 1 to"),
    ] {
        let launch = launch().config(format!("{provider}\nweight = {weight}\n[[routes]]\nmatch = 'm'\nto = {to}"));
        let output = launch.run(&["check", "--config", "tolmach.toml"], "").await;
        assert_contains(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), expected);
    }
}
