//! The queue: waiting for room at a busy target, in place of a 429.

use std::sync::{Arc, Mutex};

use super::*;

const ONE_AT_ONCE: &str = "max_concurrent = 1";

/// The route `busy` leads to `upstream`, and then to `more` targets.
fn config(upstream: &StandIn, settings: &str, more: &str) -> String {
    let provider = format!("[providers.p]\nkind = 'openai'\nbase_url = '{}/v1'\n{settings}\n", upstream.url());
    let keys = key("batch", "") + &key("person", "");
    format!("{provider}{keys}[[routes]]\nmatch = 'busy'\nto = ['p/model', {more}]\n")
}

pub async fn until_waiting(proxy: &Proxy, requests: usize) {
    let is_reached = async || proxy.metrics().await.sum("tolmach_queue_waiting", &[]) == requests as f64;
    until(&format!("{requests} requests to wait"), is_reached).await;
}

/// Opens a stream, which is under way until the gate opens.
async fn occupy(upstream: &StandIn, proxy: &Proxy) -> (Gate, Receiving) {
    let gate = Gate::default();
    upstream.next(Reply::default().held(Moment::MidStream, &gate));
    let stream = proxy.open(from("batch", Chat.ask("busy").streamed())).await;
    (gate, stream)
}

fn embedding(text: &str) -> Request {
    Request::post("/v1/embeddings", json!({"model": "busy", "input": text}))
}

/// Sends 200 requests at once to a provider that takes 20 at a time for a second each, and another key's meanwhile.
/// Returns the attempts that were made, and how many requests were served between that one's arrival and its turn.
async fn burst(settings: &str) -> (usize, usize) {
    let (upstream, served) = (StandIn::plain().forgetful(), Arc::new(Mutex::new(Vec::new())));
    let log = served.clone();
    upstream
        .take_at_once(20, Duration::from_secs(1), move |seen| log.lock().unwrap().push(seen.text().contains("Mine")));
    // No retries, to show that the queue needs none.
    let retry = "[retry]\nretries = 0\nbudget = 0";
    let proxy = launch().config(retry).config(config(&upstream, settings, "")).start().await;
    let asks = every_ask("busy").collect::<Vec<_>>();
    let batch = join_all(asks.iter().cycle().take(200).map(|ask| ask_as(&proxy, "batch", ask)));
    let (outcomes, served_before) = tokio::join!(batch, async {
        until("a long queue", async || proxy.metrics().await.sum("tolmach_queue_waiting", &[]) > 120.0).await;
        let served_before = served.lock().unwrap().len();
        ask_as(&proxy, "person", &Chat.ask("busy").saying("Mine")).await.assert_whole();
        served_before
    });
    outcomes.iter().for_each(Outcome::assert_whole);
    let turn = served.lock().unwrap().iter().position(|is_mine| *is_mine).unwrap();
    (upstream.requests(), turn - served_before)
}

#[tokio::test]
async fn a_burst_of_ten_times_the_limit_is_served_whole_and_another_key_goes_ahead_of_it() {
    let (attempts, overtaken_by) = burst("").await;
    println!("{attempts} attempts; overtaken by {overtaken_by}");
    assert!(attempts < 500 && overtaken_by < 40, "{attempts} attempts; overtaken by {overtaken_by}");
}

#[tokio::test]
async fn with_max_concurrent_a_burst_takes_one_attempt_each() {
    let (attempts, overtaken_by) = burst("max_concurrent = 20").await;
    assert!(attempts == 201 && overtaken_by < 40, "{attempts} attempts; overtaken by {overtaken_by}");
}

#[tokio::test]
async fn keys_take_turns_and_each_keys_oldest_goes_first() {
    let upstream = StandIn::plain();
    let proxy = launch().config(config(&upstream, ONE_AT_ONCE, "")).start().await;
    let (gate, _stream) = occupy(&upstream, &proxy).await;
    let ask = async |(number, name): (usize, &str)| {
        until_waiting(&proxy, number).await;
        ask_as(&proxy, name, &Chat.ask("busy").saying(&format!("Number {number}"))).await.assert_whole();
    };
    tokio::join!(join_all(["batch", "batch", "batch", "person", "person"].into_iter().enumerate().map(ask)), async {
        until_waiting(&proxy, 5).await;
        gate.open();
    });
    assert_eq!(Vec::from_iter(upstream.take()[1..].iter().map(|seen| seen.number_after("Number "))), [0, 3, 1, 4, 2]);
}

#[tokio::test]
async fn a_waiting_stream_gets_keep_alives_in_every_protocol_and_then_its_answer() {
    let upstream = StandIn::plain();
    let config = config(&upstream, ONE_AT_ONCE, "");
    let proxy = launch().config("timeouts.keep_alive = '50ms'").config(config).start().await;
    let (gate, _stream) = occupy(&upstream, &proxy).await;
    let asks = Protocol::ALL.map(|protocol| protocol.ask("busy").streamed());
    // Only a keep-alive can have brought these headers.
    let streams = join_all(asks.iter().map(|ask| proxy.open(from("person", ask)))).await;
    assert_eq!(upstream.requests(), 1);
    gate.open();
    for (ask, stream) in asks.iter().zip(streams) {
        ask.read(&stream.finish().await).assert_whole();
    }
}

#[tokio::test]
async fn a_wait_that_runs_out_is_a_429_that_names_the_setting_and_is_not_blamed_on_the_key() {
    for queue in ["'100ms'", "0"] {
        let upstream = StandIn::plain();
        let config = config(&upstream, ONE_AT_ONCE, "");
        let proxy = launch().config(format!("retry.queue = {queue}")).config(config).start().await;
        let _held = occupy(&upstream, &proxy).await;
        for request in [Chat.ask("busy").request(), Messages.ask("busy").streamed().request(), embedding("text")] {
            let reply = proxy.send(from("person", request)).await;
            assert_eq!((reply.status, reply.header("retry-after")), (429, Some("1")));
            assert_contains(&reply.text(), "retry.queue");
        }
        let metrics = proxy.metrics_after(3).await;
        assert_eq!(metrics.sum("tolmach_queue_waits_total", &[("model", "model"), ("result", "timed_out")]), 3.0);
        assert_eq!((metrics.sum("tolmach_key_refusals_total", &[]), upstream.requests()), (0.0, 1));
    }
}

#[tokio::test]
async fn a_waiting_request_counts_against_in_flight_and_is_forgotten_when_its_client_leaves() {
    let upstream = StandIn::plain();
    let proxy = launch().config("retry.queue = '1h'").config(config(&upstream, ONE_AT_ONCE, "")).start().await;
    let (gate, stream) = occupy(&upstream, &proxy).await;
    let long = "long ".repeat(20_000);
    for request in [Chat.ask("busy").saying(&long).request(), embedding(&long)] {
        let held = async {
            until_waiting(&proxy, 1).await;
            proxy.metrics().await.sum("tolmach_bytes_in_flight", &[])
        };
        tokio::select! {
            _ = proxy.send(from("person", request)) => panic!("it did not wait"),
            bytes = held => assert!(bytes > 1e5, "{bytes}"),
        }
        until_waiting(&proxy, 0).await;
    }
    gate.open();
    stream.finish().await;
    let metrics = proxy.metrics_after(3).await;
    assert_eq!(metrics.sum("tolmach_queue_waits_total", &[("result", "cancelled")]), 2.0);
    assert_eq!((metrics.sum("tolmach_bytes_in_flight", &[]), upstream.requests()), (0.0, 1));
}

#[tokio::test]
async fn every_operation_outlasts_throttling_while_another_request_is_under_way() {
    let upstream = StandIn::plain();
    let proxy = launch().config(NO_RETRIES).config(config(&upstream, "", "")).start().await;
    let _held = occupy(&upstream, &proxy).await;
    let moderation = Request::post("/v1/moderations", json!({"model": "busy", "input": "text"}));
    let in_stream = Reply::default().failing(Moment::BeforeFirstEvent, Fault::Exception(429));
    for (request, refusal, answer) in [
        (Chat.ask("busy").streamed().request(), in_stream, Reply::default()),
        (embedding("text"), Reply::error(429, "Slow down"), Reply::default()),
        (moderation, Reply::error(429, "Slow down"), Reply::json(200, json!({"results": [{"flagged": false}]}))),
    ] {
        upstream.next(refusal).next(answer);
        let reply = proxy.send(from("person", request)).await;
        assert_eq!((reply.status, reply.header("x-tolmach-attempts")), (200, Some("2")), "{}", reply.text());
    }
}

#[tokio::test]
async fn a_retry_after_beyond_the_queues_time_reaches_the_client_at_once() {
    let upstream = StandIn::plain();
    let proxy = launch().config(config(&upstream, "", "")).start().await;
    let _held = occupy(&upstream, &proxy).await;
    upstream.next(Reply::error(429, "Slow down").header("retry-after", "3000"));
    let reply = proxy.send(from("person", Chat.ask("busy"))).await;
    assert_eq!((reply.status, reply.header("retry-after"), upstream.requests()), (429, Some("3000"), 2));
}

#[tokio::test]
async fn a_request_larger_than_the_whole_quota_moves_on_at_once_and_is_not_held_against_the_target() {
    const REFUSAL: &str = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 37313.";
    for more in ["", "'openai/spare'"] {
        let (upstream, spare) = (StandIn::plain(), StandIn::plain());
        let proxy = launch().config(config(&upstream, "", more)).upstream(&spare).start().await;
        let _held = occupy(&upstream, &proxy).await;
        // Enough failures for a cool-down, if they counted.
        for number in 0..6 {
            upstream.next(Reply::error(429, REFUSAL));
            let outcome = ask_as(&proxy, "person", &Chat.ask("busy").saying(&format!("Large {number}"))).await;
            match more {
                "" => assert_contains(outcome.assert_error(429), REFUSAL),
                _ => outcome.assert_whole(),
            }
            assert_eq!(upstream.requests(), number + 2);
        }
        assert_eq!(proxy.metrics().await.sum("tolmach_queue_limit", &[]), 0.0);
        let small = ask_as(&proxy, "person", &Chat.ask("busy")).await;
        assert_eq!(small.header("x-tolmach-provider"), Some("p"));
    }
}

#[tokio::test]
async fn a_wait_that_runs_out_keeps_the_providers_last_words() {
    let upstream = StandIn::plain();
    let proxy = launch().config("retry.queue = '500ms'").config(config(&upstream, "", "")).start().await;
    let _held = occupy(&upstream, &proxy).await;
    upstream.always(Reply::error(429, "Slow down"));
    for ask in [Chat.ask("busy"), Messages.ask("busy")] {
        let outcome = ask_as(&proxy, "person", &ask).await;
        assert_contains(outcome.assert_error(429), "Slow down [p/model is busy, and had no room within 500ms");
    }
}

#[tokio::test]
async fn a_refusal_that_comes_after_the_wait_has_run_out_keeps_its_words_too() {
    let upstream = StandIn::plain();
    let launch = launch().config(QUICK_RETRIES).config("queue = '500ms'");
    let proxy = launch.config(config(&upstream, "", "")).start().await;
    let _held = occupy(&upstream, &proxy).await;
    let refusal = Reply::error(429, "Slow down");
    upstream.next(refusal.clone());
    upstream.always(refusal.at(Moment::BeforeHeader, Step::Sleep(Duration::from_millis(500))));
    assert_contains(ask_as(&proxy, "person", &Chat.ask("busy")).await.assert_error(429), "Slow down");
}

#[tokio::test]
async fn a_target_that_serves_nobody_keeps_no_crowd_waiting() {
    let upstream = StandIn::plain();
    upstream.always(Reply::error(429, "Slow down").at(Moment::BeforeHeader, Step::Sleep(Duration::from_millis(50))));
    let proxy = launch().config("retry.queue = '1h'").config(config(&upstream, "", "")).start().await;
    let ask = Chat.ask("busy");
    for outcome in join_all((0..50).map(|_| ask_as(&proxy, "batch", &ask))).await {
        assert_contains(outcome.assert_error(429), "Slow down");
    }
    assert!(upstream.requests() <= 3 * 50, "{} attempts", upstream.requests());
}

#[tokio::test]
async fn a_healthy_fall_back_is_taken_at_once_and_a_failed_one_leaves_the_request_its_wait() {
    let (upstream, spare) = (StandIn::plain(), StandIn::plain());
    let config = config(&upstream, ONE_AT_ONCE, "'openai/spare'");
    let proxy = launch().config(NO_RETRIES).config(config).upstream(&spare).start().await;
    let (gate, _stream) = occupy(&upstream, &proxy).await;
    let provider = async |text| {
        let outcome = ask_as(&proxy, "person", &Chat.ask("busy").saying(text)).await;
        outcome.assert_whole();
        outcome.header("x-tolmach-provider").unwrap().to_owned()
    };
    assert_eq!(provider("One").await, "openai");
    spare.always(Reply::error(500, "Down"));
    let (provider, ()) = tokio::join!(provider("Two"), async {
        until_waiting(&proxy, 1).await;
        gate.open();
    });
    assert_eq!(provider, "p");
}

#[tokio::test]
async fn max_concurrent_holds_over_models_reloads_and_the_calls_of_one_request() {
    let upstream = StandIn::plain();
    upstream.take_at_once(3, Duration::from_millis(30), |_| ());
    let config = format!(
        "[providers.aws]\nkind = 'bedrock'\nregion = 'us-east-1'\nbase_url = '{}'\nmax_concurrent = 3",
        upstream.url()
    );
    let proxy = launch().config(&config).start().await;
    let titan = json!({"model": "aws/amazon.titan-embed-text-v2:0", "input": vec!["text"; 10]});
    let requests = [Request::post("/v1/embeddings", titan), Chat.ask("aws/claude-sonnet-4-5").request()];
    for wave in 0..2 {
        let (replies, ()) = tokio::join!(join_all(requests.iter().cycle().take(20).map(|it| proxy.send(it))), async {
            until("a queue", async || proxy.metrics().await.sum("tolmach_queue_waiting", &[]) > 0.0).await;
            proxy.signal("HUP");
            let reloads = async || proxy.metrics().await.sum("tolmach_config_reloads_total", &[]);
            until("the reload", async || reloads().await > f64::from(wave)).await;
            assert_eq!(proxy.send(&requests[1]).await.status, 200);
        });
        assert!(replies.iter().all(|reply| reply.status == 200));
    }
    assert_eq!(upstream.requests(), 2 * (10 * 10 + 10 + 1));
}

#[tokio::test]
async fn at_the_shutdown_deadline_waiting_requests_get_an_error() {
    let upstream = StandIn::plain();
    let config = config(&upstream, ONE_AT_ONCE, "");
    let proxy = launch().config("retry.queue = '1h'\nshutdown.drain = 0").config(config).start().await;
    let _held = occupy(&upstream, &proxy).await;
    let waiting = [Chat.ask("busy").request(), embedding("text")].map(|request| proxy.send(from("person", request)));
    let (replies, ()) = tokio::join!(join_all(waiting), async {
        until_waiting(&proxy, 2).await;
        proxy.signal("TERM");
    });
    assert!(replies.iter().all(|reply| reply.status == 503), "{replies:?}");
}
