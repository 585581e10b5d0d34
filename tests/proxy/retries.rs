//! Retry, fail-over, cool-down and the retry budget.

use std::collections::HashSet;

use crate::prelude::*;

async fn start_with_spare(config: &str) -> (StandIn, StandIn, Proxy) {
    let (first, spare) = (StandIn::plain(), StandIn::plain());
    let proxy = launch().config(config).upstreams(&first, &spare).start().await;
    (first, spare, proxy)
}

#[tokio::test]
async fn a_passing_failure_is_retried_and_the_headers_say_so() {
    let (upstream, proxy) = start(QUICK_RETRIES).await;
    upstream.next(Reply::error(503, "Busy")).next(Reply::error(429, "Slow down"));
    let outcome = proxy.ask(&Chat.ask("to-invoke").streamed()).await;
    outcome.assert_whole();
    assert_eq!(upstream.requests(), 3);
    assert_eq!(outcome.header("x-tolmach-attempts"), Some("3"));
    assert_eq!(outcome.header("x-tolmach-provider"), Some("aws"));
    assert_eq!(outcome.header("x-tolmach-model"), Some(Form::Invoke.model()));
}

#[tokio::test]
async fn a_lasting_failure_reaches_the_client_after_the_last_retry() {
    let (upstream, proxy) = start(&format!("{QUICK_RETRIES}\nretries = 2")).await;
    upstream.always(Reply::error(503, "Down for the night"));
    assert_contains(proxy.ask(&Chat.ask("to-converse")).await.assert_error(503), "Down for the night");
    assert_eq!(upstream.requests(), 3);
}

#[tokio::test]
async fn a_refused_request_is_neither_retried_nor_failed_over() {
    let (first, spare, proxy) = start_with_spare(QUICK_RETRIES).await;
    first.always(Reply::error(400, "Malformed input request"));
    proxy.ask(&Chat.ask("to-invoke")).await.assert_error(400);
    assert_eq!((first.requests(), spare.requests()), (1, 0));
}

#[tokio::test]
async fn fail_over_translates_afresh_for_each_vendor() {
    let targets = Form::ALL.map(|form| form.target(""));
    let config = format!("{NO_RETRIES}\ncooldown = 0\n[[routes]]\nmatch = 'chain'\nto = {targets:?}");
    for ask in every_ask("chain") {
        let (upstream, proxy) = start(&config).await;
        upstream.respond_with(|seen| match seen.form {
            Form::Invoke => Reply::error(429, "Slow down"),
            Form::Converse => Reply::default().failing(Moment::BeforeFirstEvent, Fault::Exception(503)),
            Form::Gemini => Reply::default().failing(Moment::BeforeFirstEvent, Fault::Close),
            Form::Responses => Reply::default().failing(Moment::BeforeFirstEvent, Fault::BadJson),
            Form::Chat => Reply::error(500, "Oops"),
            Form::Messages => Reply::default(),
        });
        let outcome = proxy.ask(&ask).await;
        outcome.assert_whole();
        assert_eq!(outcome.header("x-tolmach-provider"), Some("anthropic"));

        let attempts = upstream.take();
        assert_eq!(Vec::from_iter(attempts.iter().map(|seen| seen.form)), Form::ALL);
        assert_eq!(attempts[2].json()["contents"][0]["parts"][0]["text"], "What is a tolmach?");
        assert_eq!(attempts[5].json()["model"], Form::Messages.model());
        assert_eq!(attempts[2].header("authorization"), None, "one provider's credentials reached the next");
    }
}

#[tokio::test]
async fn a_long_retry_after_is_not_waited_for() {
    let (first, spare, proxy) = start_with_spare("").await;
    let throttled = Reply::error(429, "Slow down").header("retry-after", "3000");
    first.always(throttled.clone());
    proxy.ask(&Chat.ask("to-chat")).await.assert_whole();
    assert_eq!((first.requests(), spare.requests()), (1, 1));

    spare.always(throttled);
    let outcome = proxy.ask(&Chat.ask("to-messages")).await;
    outcome.assert_error(429);
    assert_eq!(outcome.header("retry-after"), Some("3000"));
    assert_eq!((first.requests(), spare.requests()), (2, 2));
}

#[tokio::test]
async fn a_short_retry_after_is_honoured() {
    let (upstream, proxy) = start(QUICK_RETRIES).await;
    upstream.next(Reply::error(429, "Slow down").header("retry-after", "1"));
    let start = std::time::Instant::now();
    proxy.ask(&Chat.ask("to-chat")).await.assert_whole();
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_failing_target_moves_to_the_end_of_the_list_but_is_still_tried() {
    let (first, spare, proxy) = start_with_spare(&format!("{QUICK_RETRIES}\ncooldown = '1h'")).await;
    first.always(Reply::error(503, "Down"));
    let ask = |number: usize| Chat.ask("to-invoke").saying(&format!("Conversation {number}"));
    for number in 0..3 {
        proxy.ask(&ask(number)).await.assert_whole();
    }
    let before = first.requests();
    proxy.ask(&ask(3)).await.assert_whole();
    assert_eq!(first.requests(), before, "a target that is cooling down was tried first");

    first.always(Reply::default());
    spare.always(Reply::error(503, "Down too"));
    let outcome = proxy.ask(&ask(4)).await;
    outcome.assert_whole();
    assert_eq!(outcome.header("x-tolmach-provider"), Some("aws"));
}

#[tokio::test]
async fn a_conversation_stays_on_its_target_while_new_ones_return_to_the_first() {
    let (first, spare, proxy) = start_with_spare(&format!("{NO_RETRIES}\ncooldown = '200ms'")).await;
    let provider_of = async |turns: &[&str]| {
        let outcome = proxy.ask(&Messages.ask("to-invoke").turns(turns)).await;
        outcome.assert_whole();
        outcome.header("x-tolmach-provider").unwrap().to_owned()
    };
    first.next(Reply::error(503, "Down"));
    assert_eq!(provider_of(&["Begin"]).await, "aws-spare");

    until("the cool-down to end", async || provider_of(&[&format!("New {}", fastrand::u64(..))]).await == "aws").await;
    assert_eq!(provider_of(&["Begin", "Begun", "Go on"]).await, "aws-spare");

    spare.always(Reply::error(503, "Down"));
    assert_eq!(provider_of(&["Begin", "Begun", "Go on", "Gone", "Finish"]).await, "aws");
}

#[tokio::test]
async fn the_retry_budget_keeps_an_outage_from_being_multiplied() {
    let (upstream, proxy) = start(QUICK_RETRIES).await;
    upstream.always(Reply::error(500, "Outage"));
    let mut statuses = HashSet::new();
    for _ in 0..300 {
        statuses.insert(proxy.send(Chat.ask("to-chat")).await.status);
    }
    assert!(statuses.len() == 1 && !statuses.contains(&200), "{statuses:?}");
    assert!((301..450).contains(&upstream.requests()), "300 requests became {}", upstream.requests());
}

#[tokio::test]
async fn after_output_a_failure_is_an_error_event_and_never_a_retry() {
    let (first, spare, proxy) = start_with_spare(QUICK_RETRIES).await;
    for (_, ask) in every_pair().filter(|(_, ask)| ask.stream) {
        for fault in [Fault::Exception(500), Fault::EarlyEnd, Fault::Reset] {
            let gate = Gate::default();
            let reply = Reply::default().held(Moment::MidStream, &gate).failing(Moment::MidStream, fault);
            first.always(reply.clone());
            spare.always(reply);
            let stream = proxy.open(&ask).await.until(Answer::OPENING).await;
            gate.open();
            let outcome = ask.read(&stream.finish().await);

            let message = outcome.assert_error(200);
            if let Fault::Exception(_) = fault {
                assert_contains(message, Fault::EXCEPTION);
            }
            assert_eq!(outcome.text, Answer::OPENING);
            assert_eq!(first.take().len() + spare.take().len(), 1, "{outcome:?}");
        }
    }
}

#[tokio::test]
async fn a_200_whose_first_event_is_an_error_gets_a_real_status() {
    let (upstream, proxy) = start(NO_RETRIES).await;
    upstream.always(Reply::default().failing(Moment::BeforeFirstEvent, Fault::Exception(429)));
    for (_, ask) in every_pair().filter(|(_, ask)| ask.stream) {
        assert_contains(proxy.ask(&ask).await.assert_error(429), Fault::EXCEPTION);
    }
}

#[tokio::test]
async fn a_refused_signature_is_retried_once_without_reasoning() {
    let (upstream, proxy) = start("").await;
    upstream.respond_with(|seen| match seen.text().contains("c3RhbGU=") {
        true => Reply::error(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        false => Reply::default(),
    });
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "c3RhbGU="});
    let turns = json!([
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": [thinking, {"type": "text", "text": "Hi"}]},
        {"role": "user", "content": "Go on"},
    ]);
    let ask = Messages.ask("to-invoke").with("messages", turns).with("max_tokens", 4096);
    let outcome = proxy.ask(&ask.with("thinking", json!({"type": "enabled", "budget_tokens": 1024}))).await;
    outcome.assert_whole();
    assert_eq!(upstream.requests(), 2);
    assert!(outcome.header("x-tolmach-degradation").is_some(), "{outcome:?}");
}

#[tokio::test]
async fn a_400_about_the_account_is_failed_over_and_a_403_about_the_prompt_is_not() {
    let (first, spare, proxy) = start_with_spare("[retry]\ncooldown = 0").await;
    for message in
        ["Your credit balance is too low to access the API.", "User location is not supported for the API use."]
    {
        first.next(Reply::error(400, message));
        proxy.ask(&Chat.ask("to-messages").saying(message)).await.assert_whole();
    }
    first.next(Reply::error(403, "This model requires moderation. Your input was flagged."));
    assert_contains(proxy.ask(&Chat.ask("to-chat")).await.assert_error(403), "was flagged");
    assert_eq!((first.requests(), spare.requests()), (3, 2));
}

#[tokio::test]
async fn a_reply_from_some_other_web_server_points_at_the_base_url() {
    let (upstream, proxy) = start(NO_RETRIES).await;
    for (reply, status) in [
        (Reply::whole(404, "404 page not found"), 404),
        (Reply::whole(200, "<html>").header("content-type", "text/html"), 502),
    ] {
        upstream.always(reply);
        for ask in [Chat.ask("to-chat"), Messages.ask("to-chat").streamed()] {
            assert_contains(proxy.ask(&ask).await.assert_error(status), "`base_url` of provider `openai`");
        }
    }
    upstream.always(Reply::error(404, "No such model"));
    assert!(proxy.ask(&Chat.ask("to-chat")).await.assert_error(404).starts_with("No such model (Tolmach request id"));
}

#[tokio::test]
async fn a_relayed_stream_fails_over_after_an_empty_opening_block() {
    let (first, spare, proxy) = start_with_spare(NO_RETRIES).await;
    for (form, ask) in [(Form::Messages, Messages.ask("to-messages")), (Form::Responses, Responses.ask("to-responses"))]
    {
        let frames = form.frames(&Answer::default());
        let has_no_text = |frame: &&bytes::Bytes| !String::from_utf8_lossy(frame).contains(Answer::OPENING);
        let opening = frames.iter().take_while(has_no_text).cloned().map(Step::Send);
        first.next(Reply::stream(opening.chain([Step::Sleep(Duration::from_millis(100)), Step::Close])));
        proxy.ask(&ask.streamed()).await.assert_whole();
    }
    assert_eq!((first.requests(), spare.requests()), (2, 2));
}

#[tokio::test]
async fn a_bad_certificate_and_an_oversize_reply_are_not_tried_again() {
    let (upstream, proxy) = start_over(Transport::UntrustedTls, QUICK_RETRIES).await;
    proxy.ask(&Chat.ask("to-chat")).await.assert_error(502);
    assert_eq!(upstream.connections(), 1);

    let (upstream, proxy) = start(QUICK_RETRIES).await;
    upstream.always(Reply::stream([Step::Repeat(vec![b'x'; 1 << 20].into())]));
    for ask in [Chat.ask("to-chat"), Chat.ask("to-chat").streamed()] {
        assert_eq!(proxy.ask(&ask).await.header("x-tolmach-attempts"), Some("1"));
    }
}
