//! Completions, images, audio, moderation and reranking.

mod faults;

use bytes::Bytes;

use crate::prelude::*;

pub const PNG: &str = "iVBORw0KGgo=";
pub const TRANSCRIPTIONS: &str = "/v1/audio/transcriptions";

pub fn event(data: Value) -> Step {
    Step::Send(format!("data: {data}\n\n").into())
}

pub fn piece(text: &str, finish_reason: Option<&str>) -> Step {
    event(json!({"model": "davinci-002", "choices": [{"index": 0, "text": text, "finish_reason": finish_reason}]}))
}

pub fn completion_stream() -> Reply {
    let usage = event(json!({"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 500}}));
    Reply::stream([piece("Once", None), piece(" upon", Some("stop")), usage, Step::Send("data: [DONE]\n\n".into())])
}

pub fn completion(model: &str) -> Request {
    Request::post("/v1/completions", json!({"model": model, "prompt": "Tell", "stream": true}))
}

pub fn drawing(model: &str, mut settings: Value) -> Request {
    (settings["model"], settings["prompt"]) = (model.into(), "A fox".into());
    Request::post("/v1/images/generations", settings)
}

pub fn speech(model: &str, input: &str) -> Request {
    Request::post("/v1/audio/speech", json!({"model": model, "input": input, "voice": "alloy"}))
}

pub fn gemini_image(parts: Value, finish_reason: &str) -> Reply {
    let details = json!([{"modality": "IMAGE", "tokenCount": 1000}]);
    let usage = json!({"promptTokenCount": 100, "candidatesTokenCount": 1000, "candidatesTokensDetails": details});
    let candidate = json!({"content": {"parts": parts}, "finishReason": finish_reason});
    Reply::json(200, json!({"candidates": [candidate], "usageMetadata": usage}))
}

pub fn image_part() -> Value {
    json!([{"inlineData": {"mimeType": "image/png", "data": PNG}}])
}

#[track_caller]
pub fn assert_refused(reply: &Received, status: u16, reason: &str) {
    assert_contains(Chat.ask("").read(reply).assert_error(status), reason);
}

/// Each part's name, file name, type and content.
async fn parts_of(seen: &Seen) -> Vec<(String, Option<String>, Option<String>, Bytes)> {
    let boundary = multer::parse_boundary(seen.header("content-type").unwrap()).unwrap();
    let mut form = multer::Multipart::new(futures::stream::iter([std::io::Result::Ok(seen.body.clone())]), boundary);
    let mut parts = Vec::new();
    while let Some(part) = form.next_field().await.unwrap() {
        let (name, file_name) = (part.name().unwrap().to_owned(), part.file_name().map(str::to_owned));
        parts.push((name, file_name, part.content_type().map(ToString::to_string), part.bytes().await.unwrap()));
    }
    parts
}

#[tokio::test]
async fn json_is_relayed_whole_under_each_sides_name_for_the_model() {
    let (upstream, proxy) = start("[[routes]]\nmatch = 'mine'\nto = ['openai/theirs']").await;
    for (path, request, key) in [
        ("/v1/completions", json!({"prompt": [1, 2], "logprobs": 2}), "choices"),
        ("/v1/images/generations", json!({"prompt": "A fox", "n": 2, "style": "vivid"}), "data"),
        ("/v1/images/edits", json!({"prompt": "A hat", "images": [{"image_url": "data:,"}]}), "data"),
        ("/v1/moderations", json!({"input": ["Hello"]}), "results"),
        ("/v1/rerank", json!({"query": "a", "documents": ["b"], "novel": {"x": 1}}), "results"),
    ] {
        let named = |mut body: Value, model: &str| {
            body["model"] = model.into();
            body
        };
        let answer = json!({key: [{"novel": 1}], "extra": true});
        upstream.next(Reply::json(200, named(answer.clone(), "theirs")));
        let reply = proxy.send(Request::post(path, named(request.clone(), "mine"))).await;
        assert_eq!((reply.json(), reply.header("x-tolmach-model")), (named(answer, "mine"), Some("theirs")));
        let seen = upstream.take_one();
        assert_eq!((seen.path.as_str(), seen.json()), (path, named(request, "theirs")));
    }
}

#[tokio::test]
async fn a_reply_that_is_no_answer_is_an_error() {
    let (upstream, proxy) = start(NO_RETRIES).await;
    let transcription =
        Request::form(TRANSCRIPTIONS, &[("model", "whisper-1"), ("response_format", "text")], ("file", b"RIFF"));
    for (answer, request, reason) in [
        (Reply::whole(200, "<!DOCTYPE html>").header("content-type", "text/html"), transcription, "a web page"),
        (Reply::json(200, json!({})), drawing("dall-e-3", json!({})), "has no `data`"),
        (Reply::json(200, json!({"error": {"message": "On fire"}})), completion("davinci-002"), "On fire"),
        (Reply::whole(200, "<html>").header("content-type", "text/html"), speech("tts-1", "Hi"), "not JSON"),
        (Reply::whole(200, "").header("content-type", "audio/mpeg"), speech("tts-1", "Hi"), "ended before"),
    ] {
        upstream.next(answer);
        assert_refused(&proxy.send(request).await, 502, reason);
    }
}

#[tokio::test]
async fn a_completion_streams_and_is_counted_whether_or_not_the_client_asks() {
    let (upstream, proxy) = start("").await;
    upstream.always(completion_stream());
    for wants_usage in [false, true] {
        let options = json!({"include_usage": wants_usage});
        let request =
            json!({"model": "openai/davinci-002", "prompt": "Tell", "stream": true, "stream_options": options});
        let reply = proxy.send(Request::post("/v1/completions", request)).await;
        let text = reply.text();
        assert!(text.contains(" upon") && text.ends_with("data: [DONE]\n\n") && !reply.is_torn, "{reply:?}");
        assert_eq!((text.matches("openai/davinci-002").count(), text.contains("usage")), (2, wants_usage));
        assert_eq!(upstream.take_one().json()["stream_options"], json!({"include_usage": true}));
    }
    let tokens = proxy.metrics_after(2).await.tokens(&[]);
    assert_eq!(tokens, Tokens { input: 2000, output: 1000, ..Tokens::default() });
}

#[tokio::test]
async fn a_stream_is_retried_until_its_first_output_and_then_ends_in_an_error() {
    let (upstream, proxy) = start(&format!("{QUICK_RETRIES}\n[timeouts]\nidle = '300ms'\nkeep_alive = '50ms'")).await;
    let failure = || event(json!({"error": {"message": "On fire", "code": 500}}));
    upstream.next(Reply::error(503, "Busy")).next(Reply::stream([failure()])).next(completion_stream());
    let reply = proxy.send(completion("davinci-002")).await;
    assert_eq!((reply.header("x-tolmach-attempts"), reply.text().contains("On fire")), (Some("3"), false));

    let pause = || Step::Sleep(Duration::from_millis(50));
    for (ending, reason) in [
        (vec![], "ended before"),
        (vec![failure()], "On fire"),
        (vec![pause(), Step::Reset], "provider `openai`"),
        (vec![Step::Wait(Gate::default())], "timeouts.idle"),
    ] {
        upstream.take();
        upstream.next(Reply::stream([piece("Once", None)].into_iter().chain(ending)));
        let text = proxy.send(completion("davinci-002")).await.text();
        let last = text.trim_end().rsplit("\n\n").next().unwrap();
        assert!(text.contains("Once") && last.starts_with(r#"data: {"error""#) && last.contains(reason), "{text}");
        assert!(reason != "timeouts.idle" || text.contains(": keep-alive"));
        upstream.take_one();
    }
}

#[tokio::test]
async fn an_images_events_keep_their_names() {
    let (upstream, proxy) = start("").await;
    let kinds = ["image_generation.partial_image", "image_generation.completed"];
    upstream.next(Reply::stream(kinds.map(|kind| event(json!({"type": kind})))));
    let reply = proxy.send(drawing("gpt-image-1", json!({"stream": true}))).await;
    assert_eq!(reply.text(), kinds.map(|kind| format!("event: {kind}\ndata: {{\"type\":\"{kind}\"}}\n\n")).concat());
}

#[tokio::test]
async fn speech_arrives_as_it_comes_and_a_break_in_it_shows() {
    let (upstream, proxy) = start("").await;
    for breaks in [false, true] {
        let gate = Gate::default();
        let rest = if breaks { Step::Reset } else { Step::Send(Bytes::from_static(b"\xff\x00\n\n")) };
        let sound = Reply::stream([Step::Send("ID3".into()), Step::Wait(gate.clone()), rest]);
        upstream.next(sound.header("content-type", "audio/mpeg"));
        let opened = proxy.open(speech("tts-1", "Hello")).await.until("ID3").await;
        gate.open();
        let reply = opened.finish().await;
        assert_eq!((reply.header("content-type"), reply.is_torn), (Some("audio/mpeg"), breaks));
        assert_eq!(reply.body, if breaks { &b"ID3"[..] } else { b"ID3\xff\x00\n\n" });
    }
}

#[tokio::test]
async fn a_form_arrives_whole_on_each_attempt() {
    let file = Vec::from_iter(b"\r\n--edg\x00\xff".iter().copied().cycle().take(300_001));
    let fields = [("model", "openai/whisper-1"), ("include[]", "a"), ("include[]", ""), ("response_format", "srt")];
    for transport in [Transport::Plain, Transport::Tls] {
        let (upstream, proxy) = start_over(transport, QUICK_RETRIES).await;
        upstream
            .next(Reply::error(503, "Busy"))
            .next(Reply::whole(200, "1\nHello").header("content-type", "text/plain"));
        let reply = proxy.send(Request::form(TRANSCRIPTIONS, &fields, ("file", &file))).await;
        assert_eq!((reply.text().as_str(), reply.header("content-type")), ("1\nHello", Some("text/plain")));

        let field = |name: &str, value: &'static str| (name.to_owned(), None, None, Bytes::from(value));
        let sent_file =
            ("file".to_owned(), Some("a.bin".to_owned()), Some("audio/wav".to_owned()), file.clone().into());
        let mut expected = vec![field("model", "whisper-1"), sent_file];
        expected.extend(fields[1..].iter().map(|(name, value)| field(name, value)));
        let seen = upstream.take();
        assert_eq!(seen.len(), 2);
        for seen in seen {
            assert!(seen.path == TRANSCRIPTIONS && parts_of(&seen).await == expected);
        }
    }
}

#[tokio::test]
async fn a_deployment_in_the_path_beats_the_forms_model() {
    let (upstream, proxy) = start("").await;
    upstream.next(Reply::json(200, json!({"text": "Hello"})));
    let path = "/openai/deployments/whisper-1/audio/transcriptions?api-version=2024-10-21";
    let reply = proxy.send(Request::form(path, &[("model", "other")], ("file", b"RIFF"))).await;
    assert_eq!(reply.json()["text"], "Hello");
    let models = parts_of(&upstream.take_one()).await.into_iter().filter(|(name, ..)| name == "model");
    assert_eq!(Vec::from_iter(models.map(|(.., content)| content)), ["whisper-1"]);
}

#[tokio::test]
async fn a_bad_form_is_refused_and_so_is_one_from_a_web_page() {
    let (upstream, proxy) = start("").await;
    let form = |fields: &[_]| Request::form(TRANSCRIPTIONS, fields, ("file", b"RIFF"));
    let model = ("model", "whisper-1");
    let good = form(&[model]);
    for (request, status, reason) in [
        (form(&[]), 400, "model: this field is required"),
        (form(&[model, ("model", "other")]), 400, "model: this key is repeated"),
        (form(&[model, ("a%22b", "")]), 400, "needs a name"),
        (form(&[model; 300]), 400, "more than 256 parts"),
        (good.clone().body(good.body.slice(..good.body.len() - 12)), 400, "malformed multipart"),
        (good.clone().body(""), 400, "malformed multipart"),
        (good.clone().body(vec![b'x'; 2 << 20]), 400, "check its boundary"),
        (good.clone().header("content-type", "multipart/form-data"), 400, "boundary"),
        (good.clone().header("origin", "https://example.com"), 403, "allowed_origins"),
        (good.clone().header("origin", "null"), 403, "allowed_origins"),
        (good.clone().header("referer", "https://example.com/"), 403, "allowed_origins"),
        (Request { path: "/v1/completions".into(), ..good.clone() }, 415, "application/json"),
        (form(&[("model", "to-invoke")]), 400, "does not serve /v1/audio/transcriptions"),
    ] {
        assert_refused(&proxy.send(request).await, status, reason);
    }
    assert_eq!(upstream.requests(), 0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_upload_is_held_once() {
    let (upstream, proxy) = start("").await;
    upstream.always(Reply::json(200, json!({"text": "Hello"})));
    let upload = |size| Request::form(TRANSCRIPTIONS, &[("model", "whisper-1")], ("file", &vec![7; size]));
    assert_eq!(proxy.send(upload(1)).await.status, 200);
    let before = Resources(proxy.pid()).resident_mb();
    assert_eq!(proxy.send(upload(25_000_000)).await.status, 200);
    let growth = Resources(proxy.pid()).peak_mb() - before;
    println!("a 25 MB upload took {growth:.1} MB, on top of {before:.1}");
    assert!(growth < 40.0 && upstream.bytes() > 25_000_000);
}

#[tokio::test]
async fn gemini_draws_each_image_in_a_call_of_its_own() {
    let (upstream, proxy) = start("").await;
    upstream.always(gemini_image(image_part(), "STOP"));
    let settings = json!({"n": 2, "size": "1792x1024", "style": "vivid", "quality": "auto"});
    let reply = proxy.send(drawing("gemini-2.5-flash-image", settings)).await;
    let body = reply.json();
    assert_eq!(body["data"], json!([{"b64_json": PNG}, {"b64_json": PNG}]), "{reply:?}");
    assert_eq!((&body["output_format"], &body["usage"]["total_tokens"]), (&json!("png"), &json!(2200)));
    assert_eq!(reply.header("x-tolmach-degradation"), Some("style=dropped, size=converted"));
    let seen = upstream.take();
    let [first, second] = [0, 1].map(|index| seen[index].json());
    assert_eq!(seen[0].path, "/v1beta/models/gemini-2.5-flash-image:generateContent");
    assert_eq!(first["contents"][0]["parts"], json!([{"text": "A fox"}]));
    assert_eq!(first["generationConfig"]["imageConfig"], json!({"aspectRatio": "16:9"}));
    assert_ne!(first["generationConfig"]["seed"], second["generationConfig"]["seed"]);

    for (answer, status, reason) in [
        (gemini_image(json!([]), "IMAGE_SAFETY"), 400, "content filter"),
        (gemini_image(json!([{"text": "Which fox?"}]), "STOP"), 502, "drew no image. Which fox?"),
    ] {
        upstream.next(answer);
        assert_refused(&proxy.send(drawing("gemini-2.5-flash-image", json!({}))).await, status, reason);
    }
    assert_refused(&proxy.send(drawing("gemini-2.5-flash-image", json!({"stream": true}))).await, 400, "cannot stream");
}

#[tokio::test]
async fn bedrocks_image_models_get_their_own_bodies() {
    let (upstream, proxy) = start("").await;
    upstream.always(Reply::json(200, json!({"images": [PNG], "error": null, "finish_reasons": [null]})));
    let settings = json!({"size": "768x512", "quality": "hd", "seed": 7, "response_format": "url"});
    let config = json!({"numberOfImages": 1, "seed": 7, "quality": "premium", "width": 768, "height": 512});
    let amazon =
        json!({"taskType": "TEXT_IMAGE", "textToImageParams": {"text": "A fox"}, "imageGenerationConfig": config});
    for (model, expected) in [
        ("amazon.nova-canvas-v1:0", amazon),
        ("stability.sd3-5-large-v1:0", json!({"prompt": "A fox", "seed": 7, "aspect_ratio": "3:2"})),
    ] {
        let reply = proxy.send(drawing(model, settings.clone())).await;
        assert_eq!(reply.json()["data"], json!([{"url": format!("data:image/png;base64,{PNG}")}]), "{reply:?}");
        let seen = upstream.take_one();
        assert_eq!(seen.path, format!("/model/{}/invoke", model.replace(':', "%3A")));
        assert_eq!((seen.json(), seen.signed.is_some()), (expected, true));
    }
    upstream.next(Reply::json(200, json!({"images": [PNG], "finish_reasons": ["Filter reason: output image"]})));
    assert_refused(&proxy.send(drawing("stability.sd3-5-large-v1:0", json!({}))).await, 400, "Filter reason");
}

#[tokio::test]
async fn bedrock_ranks_documents() {
    let (upstream, proxy) = start("").await;
    let ranking = |index| Reply::json(200, json!({"results": [{"index": index, "relevance_score": 0.75}]}));
    let request = |model| {
        let documents = json!(["Oslo", {"text": "Paris"}]);
        let body =
            json!({"model": model, "query": "France", "documents": documents, "top_n": 1, "return_documents": true});
        Request::post("/v2/rerank", body)
    };
    for (model, version) in [("cohere.rerank-v3-5:0", json!(2)), ("amazon.rerank-v1:0", Value::Null)] {
        upstream.next(ranking(1));
        let results = json!([{"index": 1, "relevance_score": 0.75, "document": {"text": "Paris"}}]);
        assert_eq!(proxy.send(request(model)).await.json(), json!({"model": model, "results": results}));
        let sent = upstream.take_one().json();
        assert_eq!((&sent["documents"], &sent["api_version"]), (&json!(["Oslo", "Paris"]), &version));
    }
    upstream.next(ranking(2));
    assert_refused(&proxy.send(request("amazon.rerank-v1:0")).await, 502, "does not rank");
}
