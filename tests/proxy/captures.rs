//! Captures, and their replay by `tolmach translate`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::prelude::*;

const ALL: &str = "[capture]\nwhen = 'all'";
const CLIENT_KEY: &str = "client-key-5d41402a";

fn files_in(directory: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
    let is_capture = |name: &str| name.ends_with(".capture.json") && !name.starts_with('.');
    paths.filter(|path| is_capture(path.file_name().unwrap().to_str().unwrap())).collect()
}

async fn capture_of(proxy: &Proxy, reply: &Received) -> PathBuf {
    let id = reply.header("x-tolmach-request-id").unwrap();
    let find = async || files_in(&proxy.path("captures")).into_iter().find(|path| path.to_str().unwrap().contains(id));
    eventually("the capture", find).await
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// On a machine with no config. Returns whether it succeeded, standard output and standard error.
async fn replay(path: &Path, options: &[&str]) -> (bool, Vec<u8>, String) {
    let arguments = [&["translate", "--capture", path.to_str().unwrap()], options].concat();
    let output = launch().without_env("PROVIDER_KEY").run(&arguments, "").await;
    (output.status.success(), output.stdout, String::from_utf8(output.stderr).unwrap())
}

#[tokio::test]
async fn every_pair_replays_from_the_file_alone() {
    let (upstream, proxy) = start(ALL).await;
    for (form, ask) in every_pair() {
        let mut reply = proxy.send(&ask).await;
        let (path, sent) = (capture_of(&proxy, &reply).await, upstream.take_one());
        assert_eq!(read(&path)["calls"][0]["body"]["text"], sent.text());

        let ((is_ok, body, notes), (_, answer, _)) = tokio::join!(replay(&path, &[]), replay(&path, &["--reply"]));
        assert!(is_ok, "{form:?}: {notes}");
        assert_eq!(String::from_utf8(body).unwrap().trim_end(), sent.text(), "{form:?}");
        assert_contains(&notes, &format!("POST {}{}\n", upstream.url(), sent.path));
        assert_contains(&notes, "is the same as");
        reply.body = answer;
        ask.read(&reply).assert_whole();
    }
}

#[tokio::test]
async fn by_default_only_requests_with_a_failure_are_kept_with_every_attempt() {
    let (upstream, proxy) = start(&format!("{QUICK_RETRIES}\n[capture]")).await;
    proxy.ask(&Chat.ask("to-invoke")).await.assert_whole();
    upstream.next(Reply::error(500, "Out of order"));
    let reply = proxy.send(Chat.ask("to-gemini").streamed()).await;
    let path = capture_of(&proxy, &reply).await;
    assert_eq!(files_in(&proxy.path("captures")).len(), 1);

    let capture = read(&path);
    assert_eq!([0, 1].map(|call| &capture["calls"][call]["reply"]["status"]), [500, 200]);
    assert_eq!(capture["reply"]["body"]["text"], reply.text());
    let (is_ok, body, notes) = replay(&path, &["--call", "1", "--reply"]).await;
    assert!(!is_ok, "{notes}");
    assert_contains(
        serde_json::from_slice::<Value>(&body).unwrap()["error"]["message"].as_str().unwrap(),
        "Out of order",
    );
    assert_contains(&replay(&path, &["--call", "3"]).await.2, "the capture has 2");
    assert_contains(&replay(&path, &["--model", "claude-sonnet-4-5"]).await.2, "bedrock-runtime");

    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));
}

#[tokio::test]
async fn our_own_refusal_and_a_broken_stream_happen_again_in_a_replay() {
    let (upstream, proxy) = start("[capture]").await;
    let refused = proxy.send(Chat.ask("to-invoke").with("messages", 1)).await;
    let (is_ok, _, notes) = replay(&capture_of(&proxy, &refused).await, &[]).await;
    assert!(!is_ok && notes.contains("messages"), "{notes}");

    upstream.next(Reply::default().failing(Moment::MidStream, Fault::EarlyEnd));
    let broken = proxy.send(Messages.ask("to-converse").streamed()).await;
    let (is_ok, events, _) = replay(&capture_of(&proxy, &broken).await, &["--reply"]).await;
    let events = String::from_utf8(events).unwrap();
    assert!(!is_ok && events.contains(Answer::OPENING) && events.contains("event: error"), "{events}");
}

#[tokio::test]
async fn a_stored_conversation_and_embeddings_replay_too() {
    let (upstream, proxy) = start(ALL).await;
    let first = proxy.send(Responses.ask("to-invoke").saying("The first turn").with("store", true)).await.json();
    let next = Responses.ask("to-invoke").with("previous_response_id", first["id"].clone()).request();
    let embed = Request::post("/v1/embeddings", json!({"model": "openai/text-embedding-3-small", "input": "Words"}));
    for (request, text) in [(next, "The first turn"), (embed, "Words")] {
        upstream.take();
        let path = capture_of(&proxy, &proxy.send(request).await).await;
        assert_eq!(read(&path)["calls"][0]["reply"]["status"], 200);
        let (_, body, notes) = replay(&path, &[]).await;
        assert_contains(&String::from_utf8(body).unwrap(), text);
        assert_contains(&notes, "is the same as");
    }
}

#[tokio::test]
async fn no_credential_is_kept_even_where_one_is_quoted() {
    let upstream = StandIn::plain();
    let launch = launch().config(ALL).upstream(&upstream).env("TOLMACH_API_KEY", CLIENT_KEY);
    let proxy = launch.env("AWS_SESSION_TOKEN", "session/token+9f86d081").start().await;
    let tool = json!([{"type": "url", "url": "https://mcp.example", "name": "m", "authorization_token": "mcp-token"}]);
    let body = Messages.ask("to-messages").saying(CLIENT_KEY).with("mcp_servers", tool).body();
    let requests = [
        (Request::post("/v1/messages?key=in-the-query", body).header("x-api-key", CLIENT_KEY), API_KEY),
        (
            Request::post(&format!("/key/{CLIENT_KEY}/model/to-invoke/converse"), Converse.ask("").body()),
            "session/token+9f86d081",
        ),
    ];
    for (request, quoted) in requests {
        upstream.always(Reply::error(403, &format!("Refused: {quoted}")).header("set-cookie", "its-cookie"));
        let request = request.header("cookie", "my-cookie").header("x-sign-in-data", "my-identity");
        let text = fs::read_to_string(capture_of(&proxy, &proxy.send(request).await).await).unwrap();
        assert_contains(&text, "Refused: [redacted]");
        let secrets =
            [CLIENT_KEY, API_KEY, AWS_KEY_ID, "9f86d081", "mcp-token", "in-the-query", "-cookie\"", "my-identity"];
        secrets.into_iter().for_each(|secret| assert!(!text.contains(secret), "{secret} in {text}"));
    }

    proxy.send(Chat.ask("to-chat").request().bearer("wrong")).await;
    capture_of(&proxy, &proxy.send(Chat.ask("echo").request().bearer(CLIENT_KEY)).await).await;
    assert_eq!(files_in(&proxy.path("captures")).len(), 3, "a stranger cannot push captures out");
}

#[tokio::test]
async fn an_mcp_servers_headers_are_not_kept_even_where_a_refusal_quotes_them() {
    let (upstream, proxy) = start("[capture]").await;
    let headers = json!({"x-functions-key": "SECRET", "Cookie": "session=SECRET-1"});
    let tools =
        json!([{"type": "mcp", "server_label": "m", "server_url": "https://mcp.example/SECRET", "headers": headers}]);
    upstream.always(Reply::error(400, "Refused: {'Cookie': 'session=SECRET-1'}"));
    let reply = proxy.send(Responses.ask("to-responses").with("tools", tools)).await;
    assert_contains(upstream.take_one().text(), "session=SECRET-1");
    let text = fs::read_to_string(capture_of(&proxy, &reply).await).unwrap();
    assert_contains(&text, "Refused: {'Cookie': '[redacted]'}");
    assert!(text.contains("x-functions-key") && !text.contains("SECRET"), "{text}");
}

#[tokio::test]
async fn a_throttle_is_an_error_only_if_no_answer_follows() {
    let (upstream, proxy) = start(&format!("{QUICK_RETRIES}\n[capture]")).await;
    upstream.next(Reply::error(429, "Slow down"));
    proxy.ask(&Chat.ask("to-chat")).await.assert_whole();
    assert_eq!(upstream.take().len(), 2);
    upstream.always(Reply::error(429, "Slow down").header("retry-after", "3600"));
    capture_of(&proxy, &proxy.send(Chat.ask("to-chat")).await).await;
    assert_eq!(files_in(&proxy.path("captures")).len(), 1);
}

#[tokio::test]
async fn resends_share_one_body_so_the_last_is_whole() {
    // There is room for the client's body and one more.
    let (upstream, proxy) = start(&format!("{QUICK_RETRIES}\n{ALL}\nmax_size = '512KiB'")).await;
    upstream.next(Reply::error(429, "Slow down"));
    let reply = proxy.send(Chat.ask("to-chat").saying(&"a".repeat(100_000))).await;
    let path = capture_of(&proxy, &reply).await;
    let capture = read(&path);
    assert_eq!(capture["calls"][0]["body"], json!({"text": "", "cut": true}));
    assert_eq!(capture["reply"]["body"]["text"], reply.text());
    assert_contains(&replay(&path, &[]).await.2, "is the same as");

    upstream.next(Reply::error(429, "Slow down"));
    let small = read(&capture_of(&proxy, &proxy.send(Chat.ask("to-chat")).await).await);
    assert_eq!(small["calls"][0]["body"], small["calls"][1]["body"]);
}

#[tokio::test]
async fn the_oldest_make_room_and_other_files_are_left_alone() {
    let earlier = "captures/20200101T000000.000Z-old.capture.json";
    let launch = launch().config(format!("{ALL}\nmax_size = '64KiB'")).file("captures/notes.json", [b' '; 100_000]);
    let proxy = launch.file(earlier, [b' '; 60_000]).start().await;
    let mut paths = Vec::new();
    for size in [3_000; 12].into_iter().chain([1_000_000]) {
        let reply = proxy.send(Chat.ask("echo").saying(&"a".repeat(size))).await;
        paths.push(capture_of(&proxy, &reply).await);
        let total: u64 = files_in(&proxy.path("captures")).iter().map(|path| path.metadata().unwrap().len()).sum();
        assert!(total <= 64 << 10, "{total}");
    }
    assert!(!paths[0].exists() && paths[11].exists() && !Path::new(&proxy.path(earlier)).exists());
    assert!(Path::new(&proxy.path("captures/notes.json")).exists());
    assert_eq!(read(&paths[12])["request"]["body"]["cut"], true);
    assert_contains(&replay(&paths[12], &[]).await.2, "only the start");
}

#[tokio::test]
async fn a_write_that_fails_half_way_loses_the_capture_and_not_the_request() {
    // As on a full disk, a write is taken in part and then refused.
    let launch = launch().config(ALL).under(&["/bin/sh", "-c", r#"trap '' XFSZ; ulimit -f 64; exec "$@""#, "sh"]);
    let proxy = launch.start().await;
    for _ in 0..3 {
        assert_eq!(proxy.send(Chat.ask("echo").saying(&"a".repeat(100_000))).await.status, 200);
    }
    capture_of(&proxy, &proxy.send(Chat.ask("echo")).await).await;
    proxy.logged("captures are being lost").await;
    assert_eq!(proxy.log().matches("captures are being lost").count(), 1);
    assert_eq!(fs::read_dir(proxy.path("captures")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_reload_turns_them_on() {
    let mut proxy = launch().start().await;
    proxy.send(Chat.ask("echo").with("messages", 1)).await;
    proxy.reconfigure("[capture]");
    proxy.logged("reloaded").await;
    assert!(!Path::new(&proxy.path("captures")).exists());
    capture_of(&proxy, &proxy.send(Chat.ask("echo").with("messages", 1)).await).await;
}

#[tokio::test]
async fn run_takes_a_directory_and_says_what_it_has_kept() {
    let call = r#"curl -s "$OPENAI_BASE_URL/chat/completions" -H "authorization: Bearer $OPENAI_API_KEY" \
        -H 'content-type: application/json' -d '{"model":"echo","messages":[{"role":"user","content":"Hi"}]}'"#;
    let launch = launch().env("PATH", "/usr/bin:/bin");
    let options = ["run", "--model", "echo", "--capture", "kept", "--capture-when", "all", "--", "sh", "-c", call];
    let output = launch.run(&options, "").await;
    assert_contains(&String::from_utf8(output.stderr).unwrap(), "captures written to kept: 1");
    assert_eq!(files_in(&launch.path("kept")).len(), 1);
}

#[tokio::test]
async fn a_directory_that_cannot_be_made_is_named_before_any_capture_is_lost() {
    let blocked = launch().env("PATH", "/usr/bin:/bin").file("taken", "").config("[capture]\npath = 'taken/captures'");
    let warning = "taken/captures: not a directory";
    assert_contains(
        &String::from_utf8(blocked.run(&["check", "--config", "tolmach.toml"], "").await.stdout).unwrap(),
        warning,
    );
    let output = blocked.run(&["run", "--config", "tolmach.toml", "--model", "echo", "--", "true"], "").await;
    assert_contains(&String::from_utf8(output.stderr).unwrap(), warning);
    blocked.start().await.logged(warning).await;

    let missing = launch().config("[capture]\npath = 'not/yet'");
    let report = String::from_utf8(missing.run(&["check", "--config", "tolmach.toml"], "").await.stdout).unwrap();
    assert_contains(&report, "not/yet (requests with a failure)");
    assert!(!report.contains("warning") && !Path::new(&missing.path("not")).exists(), "{report}");
}

#[tokio::test]
async fn a_replays_options_ask_for_the_capture() {
    let complaint = String::from_utf8(launch().run(&["translate", "--reply"], "").await.stderr).unwrap();
    assert!(complaint.contains("--capture") && !complaint.contains("--from"), "{complaint}");
}

#[tokio::test]
async fn the_first_format_still_opens_and_a_later_or_damaged_file_is_named() {
    let first = include_str!("captures/format-1.json");
    let later = first.replace(r#""tolmach_capture": 1"#, r#""tolmach_capture": 2"#);
    let launch = launch().file("first", format!("\u{feff}{}", first.replace('\n', "\r\n"))).file("later", later);
    let launch = launch.file("half", &first[..first.len() / 2]);
    let (is_ok, reply, notes) = replay(launch.path("first").as_ref(), &["--reply"]).await;
    assert!(is_ok, "{notes}");
    assert_eq!(serde_json::from_slice::<Value>(&reply).unwrap()["content"][0]["text"], "Hello");
    assert_contains(&replay(launch.path("later").as_ref(), &[]).await.2, "needs a later release");
    assert_contains(&replay(launch.path("half").as_ref(), &[]).await.2, "not a whole capture");
}
