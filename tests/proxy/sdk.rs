//! Has the vendors' Python SDKs make the requests. `make test-sdk` installs them and runs the tests that need them.

use std::fs::File;

use crate::prelude::*;

/// Runs `tests/sdk/call.py` on these calls, and returns what each gave.
pub async fn call(proxy: &Proxy, calls: &[Value]) -> Vec<Value> {
    run("tests/sdk/call.py", proxy, calls).await
}

pub async fn run(script: &str, proxy: &Proxy, calls: &[Value]) -> Vec<Value> {
    let python = std::env::var("TOLMACH_TEST_PYTHON").expect("`make test-sdk` sets TOLMACH_TEST_PYTHON");
    proxy.write("calls.json", json!(calls).to_string());
    let mut command = tokio::process::Command::new(python);
    command.env_clear().env("HOME", proxy.path("")).stdin(File::open(proxy.path("calls.json")).unwrap());
    let output = command.args([script, &proxy.url()]).kill_on_drop(true).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Each question, with its text, as its vendor's SDK reads the reply. Whatever the SDK returns counts as finished.
pub async fn ask(proxy: &Proxy, questions: &[(Ask, String)]) -> Vec<Outcome> {
    let calls = questions.iter().map(|(ask, prompt)| {
        json!({"call": ask.protocol.name(), "model": ask.model, "prompt": prompt, "stream": ask.stream})
    });
    let outcome = |result: Value| Outcome {
        text: result["text"].as_str().unwrap().to_owned(),
        output_tokens: result["tokens"].as_u64().unwrap_or_default(),
        end: match (result["error"].as_str(), result["crash"].as_str()) {
            (Some(message), _) => End::Failed(message.to_owned()),
            (_, Some(message)) => End::Malformed(message.to_owned()),
            (None, None) => End::Finished,
        },
        ..Outcome::default()
    };
    call(proxy, &Vec::from_iter(calls)).await.into_iter().map(outcome).collect()
}

#[tokio::test]
#[ignore = "needs the vendors' SDKs: make test-sdk"]
async fn the_sdks_read_every_pair_through_beats() {
    let (upstream, proxy) = start_over(Transport::Tls, "[timeouts]\nkeep_alive = '100ms'").await;
    let silence = Step::Sleep(Duration::from_millis(400));
    upstream.always(Reply::default().at(Moment::BeforeHeader, silence.clone()).at(Moment::MidStream, silence));
    let questions = Vec::from_iter(every_pair().map(|(_, ask)| (ask, "What is a tolmach?".to_owned())));
    for ((ask, _), outcome) in questions.iter().zip(ask(&proxy, &questions).await) {
        assert!(outcome.is_answer(&Answer::default()) && outcome.output_tokens == 20, "{ask:?}: {outcome:?}");
    }
}
