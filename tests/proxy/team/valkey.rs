//! Replicas that share a real Valkey or Redis. `make test-valkey` runs these.

use std::cell::Cell;
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use super::*;

const PASSWORD: &str = "p@ss/w%41rd";

struct Valkey {
    address: SocketAddr,
    directory: tempfile::TempDir,
    process: Option<Child>,
}

impl Valkey {
    async fn start() -> Self {
        let mut valkey = Self { address: free_address(), directory: tempfile::tempdir().unwrap(), process: None };
        valkey.restart().await;
        valkey
    }

    async fn restart(&mut self) {
        let spawn = |program| {
            Command::new(program)
                .args(["--bind", "127.0.0.1", "--port", &self.address.port().to_string()])
                .args(["--requirepass", PASSWORD, "--appendonly", "yes"])
                .current_dir(self.directory.path())
                .stdout(Stdio::null())
                .spawn()
        };
        self.process = Some(spawn("valkey-server").or_else(|_| spawn("redis-server")).unwrap());
        until("Valkey to listen", async || std::net::TcpStream::connect(self.address).is_ok()).await;
    }

    fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.process.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    fn launch(&self, keys: &str) -> Launch {
        let store = format!("[store]\nurl = 'redis://{}'\npassword = {{ file = 'password' }}", self.address);
        launch().file("password", PASSWORD).config(keys).config(CENT_A_REQUEST).config(store)
    }

    async fn replicas(&self, upstream: &StandIn, keys: &str) -> Vec<Proxy> {
        join_all((0..3).map(|_| self.launch(keys).upstream(upstream).start())).await
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Eight clients on each replica, each of which asks until `goes_on` says otherwise of a status.
async fn load(replicas: &[Proxy], goes_on: impl Fn(u16) -> bool) {
    let client = async |replica: &Proxy| {
        let mut connection = replica.connect().await;
        while goes_on(connection.send(from("search", one_cent())).await.unwrap().status) {}
    };
    join_all(replicas.iter().cycle().take(24).map(client)).await;
}

async fn until_store_up(replicas: &[Proxy], up: f64) {
    for replica in replicas {
        until("the store's gauge", async || replica.metrics().await.sum("tolmach_store_up", &[]) == up).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn three_replicas_admit_exactly_the_request_limit() {
    let (valkey, upstream) = (Valkey::start().await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &key("search", "requests_per_minute = 600")).await;
    load(&replicas, |status| status == 200).await;
    assert_eq!(upstream.requests(), 600);
    assert_contains(ask_as(&replicas[0], "search", &one_cent()).await.assert_error(429), "600 requests");
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn three_replicas_share_the_token_limit() {
    let (valkey, upstream) = (Valkey::start().await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &key("search", "tokens_per_minute = 34_000")).await;
    load(&replicas, |status| status == 200).await;
    // Each answer has 170 tokens, of which only the prompt's are held beforehand.
    assert!((198..=200 + 24).contains(&upstream.requests()), "{}", upstream.requests());
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn three_replicas_stop_at_the_budget() {
    let (valkey, upstream) = (Valkey::start().await, StandIn::plain());
    let keys = key("search", "budget = { usd = 3, per = 'month' }");
    let replicas = valkey.replicas(&upstream, &keys).await;
    load(&replicas, |status| matches!(status, 200 | 429)).await;
    assert_eq!(upstream.requests(), 300);
    assert_eq!(until_stored(&replicas[0], 300).await, 3.0);
    let newcomer = valkey.launch(&keys).upstream(&upstream).start().await;
    ask_as(&newcomer, "search", &one_cent()).await.assert_error(402);
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn spend_is_added_once_through_a_crash_a_freeze_and_the_loss_of_all_data() {
    let (mut valkey, upstream) = (Valkey::start().await, StandIn::plain());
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
                valkey.directory = tempfile::tempdir().unwrap();
            }
            if step == "freeze" {
                valkey.signal("CONT")
            } else {
                valkey.restart().await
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

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn without_valkey_a_replica_enforces_what_it_last_knew() {
    let (mut valkey, upstream) = (Valkey::start().await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &key("search", "budget = { usd = 0.05, per = 'month' }")).await;
    for _ in 0..3 {
        ask_as(&replicas[0], "search", &one_cent()).await.assert_whole();
    }
    until("the news", async || replicas[1].metrics().await.sum("tolmach_budget_spent_usd", &[]) == 0.03).await;
    valkey.kill();
    load(&replicas[1..2], |status| matches!(status, 200 | 429)).await;
    assert_eq!(upstream.requests(), 5);
    assert!(!replicas[1].logged("has failed").await.contains("w%"));
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn reasoning_and_stored_responses_follow_their_key_to_another_replica() {
    let (valkey, upstream) = (Valkey::start().await, StandIn::plain());
    let replicas = valkey.replicas(&upstream, &(key("search", "") + &key("other", ""))).await;
    let id = stored_response(&replicas[0], "search").await;
    ask_as(&replicas[1], "search", &following_up(&id)).await.assert_whole();
    ask_as(&replicas[1], "other", &following_up(&id)).await.assert_error(400);

    let call = Call { name: "look_up".into(), arguments: vec!["{}".into()] };
    upstream.next(Reply::answer(Answer {
        reasoning: vec!["A deep thought".into()],
        call: Some(call),
        ..Answer::default()
    }));
    let ask =
        Chat.ask("to-invoke").with("reasoning_effort", "low").tools([("look_up".into(), json!({"type": "object"}))]);
    let calls = replicas[0].send(from("search", &ask)).await.json()["choices"][0]["message"]["tool_calls"].clone();
    let turns = json!([
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "tool_calls": [{"id": calls[0]["id"], "type": "function", "function": calls[0]["function"]}]},
        {"role": "tool", "tool_call_id": calls[0]["id"], "content": "Found"},
    ]);
    for (name, is_recalled) in [("search", true), ("other", false)] {
        upstream.take();
        ask_as(&replicas[2], name, &ask.clone().with("messages", turns.clone())).await.assert_whole();
        assert_eq!(upstream.take_one().text().contains("A deep thought"), is_recalled);
    }
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn a_store_that_cannot_be_read_stops_start_up() {
    let mut valkey = Valkey::start().await;
    let wrong_password = refusal_to_start(&valkey.launch("").file("password", "hunter2")).await;
    valkey.kill();
    for message in [wrong_password, refusal_to_start(&valkey.launch("")).await] {
        assert_contains(&message, &format!("cannot use the store at redis://{}", valkey.address));
        assert!(!message.contains("hunter2"));
    }
}
