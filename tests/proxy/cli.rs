//! `tolmach check`, `translate` and `schema`.

use crate::prelude::*;

const CHECK: [&str; 3] = ["check", "--config", "tolmach.toml"];

/// The exit status, standard output and standard error.
async fn run(launch: &Launch, arguments: &[&str], input: &str) -> (i32, String, String) {
    let output = launch.run(arguments, input).await;
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[tokio::test]
async fn check_shows_routes_and_the_source_of_each_credential_without_calling_anyone() {
    let upstream = StandIn::plain();
    let (status, out, _) = run(&launch().upstream(&upstream), &CHECK, "").await;
    assert_eq!(status, 0);
    for part in ["aws (bedrock, us-east-1)", "AWS_ACCESS_KEY_ID", "variable PROVIDER_KEY", "to-chat -> openai/"] {
        assert_contains(&out, part);
    }
    assert!(!out.contains(API_KEY) && !out.contains(&aws_secret_of(AWS_KEY_ID)));
    assert_eq!(upstream.connections(), 0);
}

#[tokio::test]
async fn a_wrong_config_stops_check_and_serve_with_its_line() {
    let launch = launch().config("losy = 'reject'");
    for command in ["check", "serve"] {
        let (status, _, error) = run(&launch, &[command, "--config", "tolmach.toml"], "").await;
        assert_eq!(status, 1);
        assert_eq!(error, "tolmach: tolmach.toml, line 3: losy: unknown key; did you mean `lossy`?\n");
    }
}

#[tokio::test]
async fn a_variable_names_the_config_unless_it_is_empty() {
    for (value, expected) in [("tolmach.toml", 1), ("", 0)] {
        let launch = launch().config("losy = 'reject'").env("TOLMACH_CONFIG", value);
        let (status, _, error) = run(&launch, &["check"], "").await;
        assert_eq!((status, error.contains("losy")), (expected, expected == 1), "{error}");
    }
}

#[tokio::test]
async fn a_live_check_makes_one_call_in_each_form_and_reports_a_refusal() {
    let upstream = StandIn::start(Transport::Http2);
    let launch = launch().upstream(&upstream);
    let live = async |model| run(&launch, &[&CHECK[..], &["--live", model]].concat(), "").await;
    for form in Form::ALL {
        let (status, out, error) = live(form.route()).await;
        assert_eq!(status, 0, "{error}");
        assert_contains(&out, Answer::OPENING);
        assert_eq!(upstream.take_one().form, form);
    }
    assert_eq!(live("echo").await.0, 0);

    upstream.next(Reply::error(401, &format!("Incorrect API key: {API_KEY}")));
    let (status, _, error) = live("to-chat").await;
    assert!(status == 1 && error.contains("PROVIDER_KEY") && !error.contains(API_KEY), "{error}");
}

#[tokio::test]
async fn translate_prints_what_the_proxy_sends_and_needs_no_secret() {
    let (upstream, proxy) = start("").await;
    let offline = launch().upstream(&upstream).without_env("PROVIDER_KEY");
    for (protocol, form) in Protocol::ALL.into_iter().cycle().zip(Form::ALL) {
        let ask = protocol.ask(form.route());
        let arguments = ["translate", "--config", "tolmach.toml", "--from", protocol.name(), "--model", form.route()];
        let (status, body, notes) = run(&offline, &arguments, &ask.body().to_string()).await;
        assert_eq!(status, 0, "{notes}");

        proxy.ask(&ask).await.assert_whole();
        let sent = upstream.take_one();
        assert_eq!(body.trim_end(), sent.text());
        assert_contains(&notes, &format!("POST {}{}\n", upstream.url(), sent.path));
    }
}

#[tokio::test]
async fn translate_works_on_a_bare_machine_and_names_losses_and_faults() {
    let (launch, arguments) = (launch(), ["translate", "--from", "Chat"]);
    let request = Chat.ask("claude-sonnet-4-5").with("seed", 1).body();
    let (status, body, notes) = run(&launch, &arguments, &format!("\u{feff}{request:#}\r\n")).await;
    assert_eq!(status, 0, "{notes}");
    assert_eq!(serde_json::from_str::<Value>(&body).unwrap()["anthropic_version"], "bedrock-2023-05-31");
    assert_contains(&notes, "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.");
    assert_contains(&notes, "x-tolmach-degradation: seed=dropped");

    let (status, body, error) = run(&launch, &arguments, r#"{"model": "echo", "messages": 1}"#).await;
    assert_eq!((status, body.as_str()), (1, ""));
    assert_contains(&error, "messages");
}

#[tokio::test]
async fn the_schema_describes_the_keys_and_forbids_others() {
    let schema: Value = serde_json::from_str(&run(&launch(), &["schema"], "").await.1).unwrap();
    assert_eq!(schema["additionalProperties"], false);
    assert_eq!(schema["properties"]["listen"]["default"], "127.0.0.1:8080");
    assert_contains(&schema["$defs"]["Kind"].to_string(), "bedrock");
}
