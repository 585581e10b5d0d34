//! What completions, images, audio, moderation and reranking cost, and what a key may do with them.

use super::*;
use crate::tasks::*;

const BUDGET: &str = "budget = { usd = 100, per = 'month' }";

/// Ten seconds at MP3's usual rate.
fn recording(fields: &[(&str, &str)]) -> Request {
    Request::form(TRANSCRIPTIONS, fields, ("file", &[0; 160_000]))
}

fn ranking(model: &str, documents: usize) -> Request {
    Request::post("/v1/rerank", json!({"model": model, "query": "a", "documents": vec!["b"; documents], "top_n": 1}))
}

/// Two images, in Amazon's own body.
fn invocation(model: &str) -> Request {
    Request::post(&format!("/model/{model}/invoke"), json!({"imageGenerationConfig": {"numberOfImages": 2}}))
}

fn cost_of(record: &Value) -> (f64, &str) {
    (record["cost_usd"].as_f64().unwrap_or(-1.0), record["cost_basis"].as_str().unwrap_or("listed"))
}

#[tokio::test]
async fn each_is_charged_by_its_own_measure() {
    let (upstream, proxy) = start(&(JSON_LOG.to_owned() + &key("budget", BUDGET) + &key("free", ""))).await;
    let ok = |body| Reply::json(200, body);
    let sound = || Reply::whole(200, "ID3").header("content-type", "audio/mpeg");
    let whisper = || recording(&[("model", "whisper-1")]);
    let image_usage =
        json!({"input_tokens": 300, "input_tokens_details": {"image_tokens": 200}, "output_tokens": 1000});
    let audio_usage =
        json!({"input_tokens": 1100, "input_token_details": {"audio_tokens": 1000}, "output_tokens": 100});
    let ranked = json!({"results": [{"index": 0, "relevance_score": 1}]});
    let two = || json!({"n": 2});
    let cases = [
        ("budget", completion("davinci-002"), completion_stream(), (0.003, "listed")),
        (
            "budget",
            drawing("gpt-image-1", json!({})),
            ok(json!({"data": [{}], "usage": image_usage})),
            (0.0425, "listed"),
        ),
        ("budget", drawing("gemini-2.5-flash-image", two()), gemini_image(image_part(), "STOP"), (0.06006, "listed")),
        (
            "budget",
            drawing("gemini-2.5-flash-image", json!({})),
            gemini_image(json!([]), "IMAGE_SAFETY"),
            (0.03003, "listed"),
        ),
        ("budget", drawing("stability.sd3-5-large-v1:0", two()), ok(json!({"images": [PNG]})), (0.16, "listed")),
        ("budget", speech("tts-1", &"é".repeat(1000)), sound(), (0.015, "listed")),
        ("budget", speech("gpt-4o-mini-tts", &"a".repeat(998)), sound(), (0.024_102, "estimated")),
        ("budget", whisper(), ok(json!({"text": "", "usage": {"seconds": 60}})), (0.006, "listed")),
        ("free", whisper(), ok(json!({"text": ""})), (0.001, "estimated")),
        // The longest that the file could be.
        ("budget", whisper(), ok(json!({"text": ""})), (0.0214, "estimated")),
        (
            "budget",
            recording(&[("model", "gpt-4o-transcribe")]),
            ok(json!({"text": "", "usage": audio_usage})),
            (0.00725, "listed"),
        ),
        ("budget", ranking("cohere.rerank-v3-5:0", 101), ok(ranked), (0.004, "listed")),
        (
            "budget",
            Request::post("/v1/moderations", json!({"input": "a"})),
            ok(json!({"results": []})),
            (0.0, "estimated"),
        ),
        (
            "budget",
            invocation("amazon.titan-image-generator-v2:0"),
            ok(json!({"images": [PNG, PNG]})),
            (0.016, "listed"),
        ),
        ("free", drawing("dall-e-3", json!({})), ok(json!({"data": [{}]})), (0.0, "unpriced")),
        ("budget", speech("tts-1", "Hello"), Reply::error(400, "No such voice"), (-1.0, "listed")),
    ];
    for (index, (name, request, reply, expected)) in cases.into_iter().enumerate() {
        upstream.always(reply);
        proxy.send(from(name, request)).await;
        let record = &proxy.records(index + 1).await[index];
        assert_eq!(cost_of(record), expected, "{record}");
    }
}

#[tokio::test]
async fn a_budget_refuses_what_cannot_be_priced() {
    let prices = "[prices.'openai/by-tokens']\ninput = 1\noutput = 1\n";
    let (upstream, proxy) = start(&(key("budget", BUDGET) + prices)).await;
    let whisper = ("model", "whisper-1");
    for (request, reason) in [
        (drawing("dall-e-3", json!({})), "has no price"),
        (drawing("amazon.nova-canvas-v1:0", json!({})), "Set `image`"),
        (invocation("amazon.nova-canvas-v1:0"), "Set `image`"),
        (drawing("openai/by-tokens", json!({})), "Set `image`"),
        (drawing("gpt-image-1", json!({"output_format": "svg"})), "`svg` has no price"),
        (speech("openai/by-tokens", "Hello"), "Set `characters`"),
        (ranking("cohere.rerank-v9:0", 1), "Set `query`"),
        (recording(&[("model", "openai/by-tokens")]), "Set `minute`"),
        (recording(&[whisper, ("response_format", "text")]), "verbose_json"),
        (recording(&[whisper, ("url", "https://example.com/long.mp3")]), "Upload it"),
        (Chat.ask("whisper-1").into(), "Set `input`"),
    ] {
        let reply = proxy.send(from("budget", request)).await;
        assert!(reply.status == 403 && reply.text().contains(reason), "{reply:?}");
    }
    assert_eq!(upstream.requests(), 0);
}

#[tokio::test]
async fn images_spend_a_budget() {
    let (upstream, proxy) = start(&key("budget", "budget = { usd = 0.16, per = 'month' }")).await;
    upstream.always(Reply::json(200, json!({"images": [PNG]})));
    for status in [200, 200, 402] {
        assert_eq!(proxy.send(from("budget", drawing("stability.sd3-5-large-v1:0", json!({})))).await.status, status);
    }
}

#[tokio::test]
async fn a_client_that_leaves_before_the_count_is_still_charged() {
    let (upstream, proxy) = start(&(JSON_LOG.to_owned() + &key("budget", BUDGET))).await;
    let partial = event(json!({"type": "image_generation.partial_image", "b64_json": PNG}));
    upstream.next(Reply::stream([partial, Step::Wait(Gate::default())]));
    drop(proxy.open(from("budget", drawing("gpt-image-1", json!({"stream": true})))).await.until(PNG).await);
    let record = &proxy.records(1).await[0];
    assert_eq!((cost_of(record), &record["outcome"]), ((0.16641, "estimated"), &json!("cancelled")));
    upstream.until_open_replies(0).await;

    let delta = event(json!({"type": "transcript.text.delta", "delta": "Hello"}));
    upstream.next(Reply::stream([delta, Step::Wait(Gate::default())]));
    let request = recording(&[("model", "gpt-4o-transcribe"), ("stream", "true")]);
    drop(proxy.open(from("budget", request)).await.until("Hello").await);
    // The 214 seconds that the file could hold.
    assert_eq!(proxy.records(2).await[1]["estimated_input"], 214 * 17);
}

#[tokio::test]
async fn a_key_reaches_only_its_own_models() {
    let (upstream, proxy) = start(&key("narrow", "models = ['openai/whisper-1', 'openai/gpt-image-1']")).await;
    for (request, reason) in [
        (recording(&[("model", "gpt-4o-transcribe")]), "may not use"),
        (Request::post("/v1/moderations", json!({"input": "a"})), "may not use openai/omni-moderation-latest"),
        (recording(&[("model", "whisper-1"), ("Model", "other")]), "Model: a client key cannot"),
        (recording(&[("model", "whisper-1"), ("svg[model]", "other")]), "svg[model]: a client key cannot"),
        (drawing("gpt-image-1", json!({"models": ["other"]})), "models: a client key cannot"),
        (drawing("gpt-image-1", json!({"svg": {"model": "other"}})), "svg: a client key cannot"),
    ] {
        assert_refused(&proxy.send(from("narrow", request)).await, 403, reason);
    }
    assert_eq!(upstream.requests(), 0);
}

/// Asks for 100 completions, and leaves once the provider has had the request for `wait`.
async fn abandon_completions(upstream: &StandIn, proxy: &Proxy, name: &str, wait: Duration) {
    let body = json!({"model": "davinci-002", "prompt": "Tell", "n": 100, "max_tokens": 1000});
    let patience = async {
        upstream.until_open_replies(1).await;
        tokio::time::sleep(wait).await;
    };
    tokio::select! {
        reply = proxy.send(from(name, Request::post("/v1/completions", body))) => panic!("{reply:?} was to be held"),
        () = patience => {}
    }
}

#[tokio::test]
async fn abandoned_completions_are_left_to_finish_for_a_budget() {
    let (upstream, proxy) = start(&(JSON_LOG.to_owned() + &key("budget", BUDGET))).await;
    let usage = json!({"prompt_tokens": 1, "completion_tokens": 99_999});
    let cases = [
        (Reply::json(200, json!({"choices": [{"text": "a"}], "usage": usage})), (0.2, "listed")),
        (Reply::error(500, "On fire"), (-1.0, "listed")),
    ];
    for (index, (reply, cost)) in cases.into_iter().enumerate() {
        let gate = Gate::default();
        upstream.next(reply.held(Moment::BeforeHeader, &gate));
        abandon_completions(&upstream, &proxy, "budget", Duration::ZERO).await;
        tokio::time::sleep(Duration::from_millis(300)).await;
        gate.open();
        let record = &proxy.records(index + 1).await[index];
        assert_eq!((cost_of(record), upstream.requests()), (cost, index + 1), "{record}");
    }
}

#[tokio::test]
async fn every_candidate_of_an_abandoned_completion_is_in_its_estimate() {
    let (upstream, proxy) = start(&(JSON_LOG.to_owned() + &key("free", ""))).await;
    upstream.next(Reply::default().failing(Moment::BeforeHeader, Fault::Stall));
    abandon_completions(&upstream, &proxy, "free", Duration::from_millis(400)).await;
    let record = &proxy.records(1).await[0];
    // Each has had time for 20 tokens at least.
    assert!(record["estimated_output"].as_u64() >= Some(100 * 20), "{record}");
    upstream.until_open_replies(0).await;
}
