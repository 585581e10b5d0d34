//! A proxy that a team shares: client keys, limits, cost and the stores.

mod cost;
mod embedded;
mod example;
mod keys;
mod limits;
mod money;
mod neighbours;
mod pools;
mod prices;
mod queue;
mod reloads;
mod responses;
mod search;
mod tasks;
mod teams;
pub mod tokens;
mod usage;
mod valkey;

use crate::prelude::*;

/// Makes each default answer of `to-messages` cost one cent.
const CENT_A_REQUEST: &str = "[prices.'anthropic/*']\ninput = 0\noutput = 500\n";
const JSON_LOG: &str = "access_log = 'json'\n";
const EMBEDDED: &str = "[store]\npath = 'state'\n";

/// The table of a key whose secret is `secret_of(name)`.
fn key(name: &str, settings: &str) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, secret_of(name).as_bytes());
    format!("[keys.{name}]\nkey = {{ sha256 = '{}' }}\n{settings}\n", hex::encode(hash))
}

fn secret_of(name: &str) -> String {
    format!("secret-of-{name}")
}

fn from(name: &str, request: impl Into<Request>) -> Request {
    request.into().bearer(&secret_of(name))
}

async fn ask_as(proxy: &Proxy, name: &str, ask: &Ask) -> Outcome {
    ask.read(&proxy.send(from(name, ask)).await)
}

/// Under `CENT_A_REQUEST`, it holds a cent and costs a cent.
fn one_cent() -> Ask {
    Messages.ask("to-messages").with("max_tokens", 20)
}

/// What `tolmach usage` prints for the config at `path`, with none of the proxy's environment.
async fn usage(path: &str, arguments: &[&str]) -> String {
    let output = launch().run(&[&["usage", "--config", path], arguments].concat(), "").await;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The requests and the dollars that the store has for its one key.
async fn stored(config: &str) -> (u64, f64) {
    let text = usage(config, &["--by", "key", "--from", "2000", "--format", "json"]).await;
    let row = &serde_json::from_str::<Value>(&text).unwrap()[0];
    (row["requests"].as_u64().unwrap_or(0), row["cost_usd"].as_f64().unwrap_or(0.0))
}

async fn until_stored(proxy: &Proxy, requests: u64) -> f64 {
    let config = proxy.path("tolmach.toml");
    let enough = async || Some(stored(&config).await).filter(|(count, _)| *count >= requests);
    let (count, usd) = eventually("the spend to be stored", enough).await;
    assert_eq!(count, requests);
    usd
}

/// What `tolmach serve` says when it refuses to start.
async fn refusal_to_start(launch: &Launch) -> String {
    let output = launch.run(&["serve", "--config", "tolmach.toml"], "").await;
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

fn following_up(id: &Value) -> Ask {
    Responses.ask("to-responses").with("previous_response_id", id.clone())
}

/// Has the provider store a response for this key, and returns its id.
async fn stored_response(proxy: &Proxy, name: &str) -> Value {
    let ask = Responses.ask("to-responses").with("store", true);
    proxy.send(from(name, &ask)).await.json()["id"].clone()
}

const THOUGHT: &str = "A deep thought";

/// Has a Chat client get a call that follows [`THOUGHT`], and returns its next request, which lacks the thought.
async fn turn_after_thought(upstream: &StandIn, proxy: &Proxy, name: &str) -> Ask {
    let call = Call { name: "look_up".into(), arguments: vec!["{}".into()] };
    upstream.next(Reply::answer(Answer { reasoning: vec![THOUGHT.into()], call: Some(call), ..Answer::default() }));
    let ask =
        Chat.ask("to-invoke").with("reasoning_effort", "low").tools([("look_up".into(), json!({"type": "object"}))]);
    let call = proxy.send(from(name, &ask)).await.json()["choices"][0]["message"]["tool_calls"][0].clone();
    let turns = json!([
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "tool_calls": [{"id": call["id"], "type": "function", "function": call["function"]}]},
        {"role": "tool", "tool_call_id": call["id"], "content": "Found"},
    ]);
    ask.with("messages", turns)
}

async fn recalls_thought(upstream: &StandIn, proxy: &Proxy, name: &str, next_turn: &Ask) -> bool {
    upstream.take();
    ask_as(proxy, name, next_turn).await.assert_whole();
    upstream.take_one().text().contains(THOUGHT)
}

/// Whether any file under `directory` holds the thought, plain or as a carrier, or the id of its call.
fn reveals_thought(directory: &std::path::Path, next_turn: &Ask) -> bool {
    use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

    // Base64 gives a text one of three forms, by where it starts.
    let encoded = (0..3).map(|skip| BASE64_STANDARD_NO_PAD.encode(&THOUGHT[skip..skip + 9]));
    let id = next_turn.body()["messages"][2]["tool_call_id"].as_str().unwrap().to_owned();
    let secrets = Vec::from_iter(encoded.chain([THOUGHT.to_owned(), id]));
    std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).any(|path| match std::fs::read(&path) {
        Ok(bytes) => secrets.iter().any(|secret| memchr::memmem::find(&bytes, secret.as_bytes()).is_some()),
        Err(_) => reveals_thought(&path, next_turn),
    })
}

/// Eight clients on each replica, each of which asks until `goes_on` says otherwise of a status.
async fn load(replicas: &[Proxy], goes_on: impl Fn(u16) -> bool) {
    let client = async |replica: &Proxy| {
        let mut connection = replica.connect().await;
        while goes_on(connection.send(from("search", one_cent())).await.unwrap().status) {}
    };
    join_all(replicas.iter().cycle().take(8 * replicas.len()).map(client)).await;
}
