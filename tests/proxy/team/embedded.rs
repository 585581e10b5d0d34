//! The embedded store through restarts, crashes and damage.

use std::cell::Cell;
use std::fs;

use super::*;

pub const FORMAT_1: &[u8] = include_bytes!("../../fixtures/store-format-1.sqlite3");
pub const FILE: &str = "state/tolmach.sqlite3";

#[tokio::test]
async fn a_budget_stays_spent_after_a_restart_with_no_store_in_the_config() {
    let (_upstream, mut proxy) =
        start(&(key("search", "budget = { usd = 0.01, per = 'month' }") + CENT_A_REQUEST)).await;
    ask_as(&proxy, "search", &one_cent()).await.assert_whole();
    proxy.signal("TERM");
    proxy.exited().await;
    ask_as(&proxy.kill().start().await, "search", &one_cent()).await.assert_error(402);
}

#[tokio::test]
async fn a_kill_under_load_loses_nothing_older_than_a_second() {
    let (upstream, proxy) = start(&(key("search", "") + CENT_A_REQUEST + EMBEDDED)).await;
    let answered = Cell::new(0);
    let client = async || {
        let mut connection = proxy.connect().await;
        while let Ok(reply) = connection.send(from("search", one_cent())).await {
            answered.set(answered.get() + u64::from(reply.status == 200));
        }
    };
    let kill = async {
        until("some load", async || answered.get() >= 100).await;
        let a_second_before = answered.get();
        tokio::time::sleep(Duration::from_secs(1)).await;
        proxy.signal("KILL");
        a_second_before
    };
    let (_, at_least) = tokio::join!(join_all((0..4).map(|_| client())), kill);

    let config = proxy.path("tolmach.toml");
    let (requests, usd) = stored(&config).await;
    assert!((at_least..=upstream.requests() as u64).contains(&requests), "{requests} of {at_least}");
    assert_eq!(usd, requests as f64 / 100.0);
    let proxy = proxy.kill().start().await;
    ask_as(&proxy, "search", &one_cent()).await.assert_whole();
    until_stored(&proxy, requests + 1).await;
}

#[tokio::test]
async fn a_store_of_the_first_format_is_read_and_added_to() {
    let (upstream, launch) = (StandIn::plain(), launch().config(key("search", "") + EMBEDDED));
    let proxy = launch.upstream(&upstream).file(FILE, FORMAT_1).start().await;
    ask_as(&proxy, "search", &following_up(&json!("resp_1"))).await.assert_whole();
    let config = proxy.path("tolmach.toml");
    until("the new row", async || usage(&config, &["--by", "model"]).await.contains("mantle/")).await;
    let old = usage(&config, &["--to", "2020", "--by", "key", "--format", "csv"]).await;
    assert_contains(&old, "\nsearch,6,600,4800,300,120,0.060000000,0.010000000,0\n");
}

#[tokio::test]
async fn an_unreadable_store_stops_start_up_and_is_left_as_it_is() {
    let changed = |at: usize, bytes: &[u8]| [&FORMAT_1[..at], bytes, &FORMAT_1[at + bytes.len()..]].concat();
    for (content, cause) in [
        (b"This is no database, though it is long enough for one. ".repeat(99), "not a database"),
        (Vec::new(), "empty"),
        (FORMAT_1[..5000].to_vec(), "malformed"),
        (changed(4096, &[0xff; 64]), ""),
        (changed(60, &2u32.to_be_bytes()), "format 2"),
        (changed(68, b"Else"), "not a Tolmach store"),
    ] {
        let launch = launch().config(EMBEDDED).file(FILE, &content);
        let message = refusal_to_start(&launch).await;
        assert_contains(&message, FILE);
        assert_contains(&message, cause);
        assert!(fs::read(launch.path(FILE)).unwrap() == content);
    }
    assert_contains(&refusal_to_start(&launch().config(EMBEDDED).file("state", "a file")).await, FILE);
}

#[tokio::test]
async fn a_reload_cannot_move_the_store() {
    let mut proxy = launch().config(EMBEDDED).start().await;
    proxy.reconfigure("[store]\npath = 'elsewhere'");
    proxy.logged("needs a restart").await;
}
