//! `tolmach run`, with shell scripts as the programs.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::process::{Output, Stdio};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use crate::prelude::*;

/// Reports its environment, arguments and signals, and exits with the code that it reads.
const PROGRAM: &str = r#"#!/bin/sh
for signal in HUP INT QUIT TERM USR1 USR2; do trap "echo got $signal" $signal; done
env
echo "arguments=$*"
echo ready
until read -r code; do kill -0 $PPID || exit; done
exit "$code"
"#;

struct Running {
    tolmach: Child,
    lines: Lines<BufReader<ChildStdout>>,
    seen: HashMap<String, String>,
    _launch: Launch,
}

impl Running {
    async fn start(launch: Launch, model: &str, name: &str) -> Self {
        let launch = launch.file("program", PROGRAM).env("PATH", "/usr/bin:/bin");
        // By a process of its own: a file that this one had open for writing could be busy when it is run.
        let path = launch.path(name);
        assert!(Command::new("cp").args([&launch.path("program"), &path]).status().await.unwrap().success());
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();

        let mut command = Command::from(launch.command());
        command.args(["run", "--config", "tolmach.toml", "--model", model, "--", &path, "--model", "theirs"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut tolmach = command.spawn().unwrap();
        let lines = BufReader::new(tolmach.stdout.take().unwrap()).lines();
        let mut running = Self { tolmach, lines, seen: HashMap::new(), _launch: launch };
        while let Some((name, value)) = running.line().await.split_once('=') {
            running.seen.insert(name.into(), value.into());
        }
        running
    }

    async fn line(&mut self) -> String {
        timeout(PATIENCE, self.lines.next_line()).await.unwrap().unwrap().expect("the program should be running")
    }

    fn address(&self) -> SocketAddr {
        self.seen["TOLMACH_URL"].strip_prefix("http://").unwrap().parse().unwrap()
    }

    async fn ask(&self, ask: &Ask, key: &str) -> Outcome {
        let mut connection = Connection::open(self.address()).await.unwrap();
        ask.read(&connection.send(ask.request().bearer(key)).await.unwrap())
    }

    async fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.tolmach.id().unwrap());
        assert!(Command::new("sh").args(["-c", &script]).status().await.unwrap().success());
    }

    async fn exit_with(mut self, code: u8) -> Output {
        self.tolmach.stdin.as_mut().unwrap().write_all(format!("{code}\n").as_bytes()).await.unwrap();
        timeout(PATIENCE, self.tolmach.wait_with_output()).await.unwrap().unwrap()
    }
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[tokio::test]
async fn every_unrouted_name_reaches_the_model_and_is_summed_up() {
    let upstream = StandIn::start(Transport::Plain);
    let running = Running::start(launch().upstream(&upstream), "to-converse", "app").await;
    let key = &running.seen["OPENAI_API_KEY"];
    for ask in [Chat.ask("gpt-4o"), Gemini.ask("gemini-3-flash-preview"), Messages.ask("claude-haiku-4-5")] {
        running.ask(&ask.with("made_up", 1), key).await.assert_whole();
        assert_eq!(upstream.take().pop().unwrap().form, Form::Converse);
    }
    let summary = stderr(&running.exit_with(0).await);
    for part in ["requests: 3 (0 failed)", "tokens: ", "cache hit rate: ", "made_up=dropped (3)"] {
        assert_contains(&summary, part);
    }
}

#[tokio::test]
async fn the_summary_counts_searches_and_says_why_one_failed() {
    let (upstream, engine) = (StandIn::start(Transport::Plain), StandIn::start(Transport::Plain));
    engine.next(Reply::whole(403, "<html>"));
    engine.always(Reply::json(200, json!({"results": []})));
    let launch = launch().config(format!("[search]\nsearxng = '{}'\n", engine.url())).upstream(&upstream);
    let running = Running::start(launch, "to-invoke", "app").await;
    let ask = Messages.ask("any").saying("Perform a web search for the query: tides");
    let ask = ask.with("tools", json!([{"type": "web_search_20250305", "name": "web_search"}]));
    for _ in 0..2 {
        running.ask(&ask, &running.seen["ANTHROPIC_API_KEY"]).await.assert_whole();
    }
    let summary = stderr(&running.exit_with(0).await);
    for part in ["requests: 2 (0 failed)", "searches: 2 (1 failed)", "add `json` to `search.formats`"] {
        assert_contains(&summary, part);
    }
}

#[tokio::test]
async fn each_run_has_a_loopback_port_and_a_key_of_its_own() {
    let start = || Running::start(launch().env("TOLMACH_API_KEY", "the-shared-key"), "echo", "app");
    let (first, second) = tokio::join!(start(), start());
    assert!(first.address().ip().is_loopback());
    for key in ["the-shared-key", &second.seen["TOLMACH_API_KEY"]] {
        first.ask(&Chat.ask("echo"), key).await.assert_error(401);
    }
    assert!(!stderr(&first.exit_with(0).await).contains("tolmach-"), "the key was printed");
    second.exit_with(0).await;
}

#[tokio::test]
async fn any_program_gets_the_variables_of_every_sdk() {
    let users = launch().env("GOOGLE_API_KEY", "real").env("ANTHROPIC_AUTH_TOKEN", "real").env("no_proxy", ".corp");
    let running = Running::start(users.env("AWS_BEARER_TOKEN_BEDROCK", "real"), "echo", "app").await;
    let (seen, url) = (&running.seen, format!("http://{}", running.address()));
    assert_eq!(seen["OPENAI_BASE_URL"], format!("{url}/v1"));
    assert_eq!([&seen["ANTHROPIC_BASE_URL"], &seen["GOOGLE_GEMINI_BASE_URL"]], [&url; 2]);
    assert_eq!([&seen["ANTHROPIC_API_KEY"], &seen["GEMINI_API_KEY"]], [&seen["OPENAI_API_KEY"]; 2]);
    let with_key = format!("{url}/key/{}", seen["OPENAI_API_KEY"]);
    assert_eq!([&seen["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"], &seen["ANTHROPIC_BEDROCK_BASE_URL"]], [&with_key; 2]);
    assert!(!seen.values().any(|value| value == "real"), "a variable that would beat ours is left");
    assert_eq!([&seen["NO_PROXY"], &seen["no_proxy"]], [".corp,127.0.0.1"; 2]);
    assert_eq!(seen["arguments"], "--model theirs");
    running.exit_with(0).await;
}

#[tokio::test]
async fn claude_code_is_kept_from_other_providers_and_models() {
    let users = launch().env("CLAUDE_CODE_USE_BEDROCK", "1").env("OPENAI_API_KEY", "real");
    let running = Running::start(users.upstream(&StandIn::start(Transport::Plain)), "to-invoke", "claude").await;
    let seen = &running.seen;
    assert_eq!(seen["ANTHROPIC_AUTH_TOKEN"], seen["TOLMACH_API_KEY"]);
    assert_eq!([&seen["ANTHROPIC_MODEL"], &seen["ANTHROPIC_DEFAULT_HAIKU_MODEL"]], ["to-invoke"; 2]);
    assert_eq!(seen["CLAUDE_CODE_MAX_CONTEXT_TOKENS"], "200000");
    assert_eq!(seen["ENABLE_TOOL_SEARCH"], "true");
    assert!(!seen.contains_key("CLAUDE_CODE_USE_BEDROCK"));
    assert!(!seen.contains_key("ANTHROPIC_DEFAULT_OPUS_MODEL"), "it would rewrite the user's settings");
    assert_eq!(seen["OPENAI_API_KEY"], "real", "the commands that it runs may need this");
    running.exit_with(0).await;
}

#[tokio::test]
async fn codex_gets_options_that_do_not_show_the_key() {
    let running = Running::start(launch(), "echo", "codex").await;
    let arguments = &running.seen["arguments"];
    assert_contains(arguments, &format!(r#".base_url="http://{}/v1""#, running.address()));
    assert_contains(arguments, r#".env_key="TOLMACH_API_KEY" --model theirs"#);
    assert!(!arguments.contains(&running.seen["TOLMACH_API_KEY"]));
    running.exit_with(0).await;
}

#[tokio::test]
async fn opencode_keeps_the_users_inline_config() {
    let users = launch().env("OPENCODE_CONFIG_CONTENT", r#"{"share": "disabled", "provider": {"mine": {}}}"#);
    let running = Running::start(users, "echo", "opencode").await;
    let config: Value = serde_json::from_str(&running.seen["OPENCODE_CONFIG_CONTENT"]).unwrap();
    assert_eq!([&config["model"], &config["small_model"]], ["tolmach-run/echo"; 2]);
    assert_eq!((&config["share"], &config["provider"]["mine"]), (&json!("disabled"), &json!({})));
    running.exit_with(0).await;
}

#[tokio::test]
async fn signals_are_passed_on_and_the_proxy_outlives_them() {
    let mut running = Running::start(launch(), "echo", "app").await;
    // A shell starts background jobs, such as a test run, with INT and QUIT ignored.
    for signal in ["TERM", "USR1", "USR2"] {
        running.signal(signal).await;
        assert_eq!(running.line().await, format!("got {signal}"));
    }
    let mut connection = Connection::open(running.address()).await.unwrap();
    let request = Chat.ask("echo").request().bearer(&running.seen["TOLMACH_API_KEY"]);
    assert_eq!(connection.send(request).await.unwrap().status, 200);
    assert_eq!(running.exit_with(42).await.status.code(), Some(42));
}

#[tokio::test]
async fn under_nohup_a_hangup_stays_ignored() {
    let mut running = Running::start(launch().under(&["nohup"]), "echo", "app").await;
    running.signal("HUP").await;
    running.signal("TERM").await;
    assert_eq!(running.line().await, "got TERM");
    running.exit_with(0).await;
}

#[tokio::test]
async fn exit_codes_are_a_shells() {
    for (program, code) in [(&["/bin/sh", "-c", "kill -9 $$"][..], 137), (&["./absent"], 127), (&["./stdin"], 126)] {
        let output = launch().run(&[&["run", "--model", "echo", "--"], program].concat(), "").await;
        assert_eq!(output.status.code(), Some(code), "{}", stderr(&output));
        assert_contains(&stderr(&output), program[0]);
    }
}

#[tokio::test]
async fn a_model_that_cannot_be_reached_stops_the_run_before_the_program_starts() {
    for (model, lack) in [("aws/some-model", "AWS_REGION"), ("gemini-2.5-pro", "GEMINI_API_KEY")] {
        let output = launch().run(&["run", "--model", model, "--", "/bin/echo", "started"], "").await;
        assert!(!output.status.success() && output.stdout.is_empty());
        assert_contains(&stderr(&output), lack);
    }
}
