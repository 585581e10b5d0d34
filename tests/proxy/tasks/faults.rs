//! The fault matrix for the endpoints that do not generate a conversation: every provider fault, at every moment.
//! Each case ends in the whole answer or an error, with exactly one usage record.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;

const FIRST: &str = "Opening";
const LAST: &str = "Closing";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    Status(u16),
    At(Moment, Fault),
}

#[derive(Clone)]
enum Body {
    Json(Reply),
    /// The first holds `FIRST`, and the last `LAST`.
    Events([Value; 2]),
    /// Bytes of this type, which have no end of their own.
    Raw(&'static str),
}

struct Service {
    request: Request,
    body: Body,
}

fn services() -> Vec<Service> {
    let whole = |request, body| Service { request, body: Body::Json(Reply::json(200, body)) };
    let events = |request, events| Service { request, body: Body::Events(events) };
    let typed = |kinds: [&str; 2]| [json!({"type": kinds[0], "data": FIRST}), json!({"type": kinds[1], "data": LAST})];
    let choice = |text, reason: Option<&str>| json!({"choices": [{"index": 0, "text": text, "finish_reason": reason}]});
    let form = |path, model, more: &[_]| {
        let file = if model == "whisper-1" { "file" } else { "image" };
        Request::form(path, &[&[("model", model), ("prompt", "A hat")], more].concat(), (file, b"RIFF"))
    };
    let ranking = |model| Request::post("/v1/rerank", json!({"model": model, "query": "a", "documents": ["b"]}));
    let ranked = || json!({"results": [{"index": 0, "relevance_score": 0.5}]});
    let (drawn, heard) = (|| json!({"data": [{"b64_json": PNG}]}), || json!({"text": "Hello"}));
    let streaming = [("stream", "true")];
    let mut services = vec![
        whole(
            Request::post("/v1/completions", json!({"model": "davinci-002", "prompt": "a"})),
            choice(LAST, Some("stop")),
        ),
        events(completion("davinci-002"), [choice(FIRST, None), choice(LAST, Some("stop"))]),
        whole(drawing("gpt-image-1", json!({})), drawn()),
        events(
            drawing("gpt-image-1", json!({"stream": true})),
            typed(["image_generation.partial_image", "image_generation.completed"]),
        ),
        whole(form("/v1/images/edits", "gpt-image-1", &[]), drawn()),
        whole(form("/v1/images/variations", "dall-e-2", &[]), drawn()),
        Service {
            request: drawing("gemini-2.5-flash-image", json!({})),
            body: Body::Json(gemini_image(image_part(), "STOP")),
        },
        whole(drawing("amazon.nova-canvas-v1:0", json!({})), json!({"images": [PNG]})),
        whole(drawing("stability.sd3-5-large-v1:0", json!({})), json!({"images": [PNG]})),
        Service { request: speech("tts-1", "Hello"), body: Body::Raw("audio/mpeg") },
        whole(form(TRANSCRIPTIONS, "whisper-1", &[]), heard()),
        events(form(TRANSCRIPTIONS, "whisper-1", &streaming), typed(["transcript.text.delta", "transcript.text.done"])),
        Service {
            request: form(TRANSCRIPTIONS, "whisper-1", &[("response_format", "srt")]),
            body: Body::Raw("text/plain"),
        },
        whole(form("/v1/audio/translations", "whisper-1", &[]), heard()),
        whole(Request::post("/v1/moderations", json!({"input": "a"})), json!({"results": [{"flagged": false}]})),
        whole(ranking("reranker"), ranked()),
        whole(ranking("cohere.rerank-v3-5:0"), ranked()),
    ];
    for model in ["text-embedding-3-small", "gemini-embedding-001", "amazon.titan-embed-text-v2:0", "cohere.embed-v4:0"]
    {
        let content = json!({"content": {"parts": [{"text": "a"}]}});
        for (verb, body) in [("batchEmbedContents", json!({"requests": [content]})), ("embedContent", content)] {
            let request = Request::post(&format!("/v1beta/models/{model}:{verb}"), body);
            services.push(Service { request, body: Body::Json(Reply::default()) });
        }
    }
    services
}

impl Body {
    fn troubles(&self) -> Vec<Trouble> {
        let mut in_body = vec![Fault::Reset, Fault::Close];
        match self {
            Self::Json(_) => in_body.push(Fault::EarlyEnd),
            Self::Events(_) => in_body.extend([Fault::EarlyEnd, Fault::BadJson, Fault::Exception(500)]),
            // Nothing tells a short recording from one that the provider has ended early.
            Self::Raw(_) => {}
        }
        let mut troubles = Vec::from([429, 500, 529].map(Trouble::Status));
        troubles.extend([Fault::Reset, Fault::Close].map(|fault| Trouble::At(Moment::BeforeHeader, fault)));
        for moment in [Moment::BeforeFirstEvent, Moment::MidStream] {
            troubles.extend(in_body.iter().map(|fault| Trouble::At(moment, *fault)));
        }
        troubles
    }

    fn reply(&self, trouble: Option<Trouble>) -> Reply {
        let (moment, fault) = match trouble {
            Some(Trouble::Status(status)) => return Reply::error(status, "Not now"),
            Some(Trouble::At(moment, fault)) => Some((moment, fault)),
            None => None,
        }
        .unzip();

        let reply = match self {
            Self::Json(reply) => reply.clone(),
            Self::Events(events) => Reply::stream(interrupted(events.clone().map(event), moment, fault)),
            Self::Raw(content_type) => {
                let pieces = [FIRST, LAST].map(|piece| Step::Send(piece.into()));
                Reply::stream(interrupted(pieces, moment, fault)).header("content-type", content_type)
            }
        };
        moment.zip(fault).into_iter().fold(reply, |reply, (moment, fault)| reply.failing(moment, fault))
    }
}

fn interrupted(steps: [Step; 2], moment: Option<Moment>, fault: Option<Fault>) -> Vec<Step> {
    let mut steps = Vec::from(steps);
    let at = usize::from(moment == Some(Moment::MidStream));
    match fault {
        None => {}
        Some(Fault::EarlyEnd) => steps.truncate(at),
        Some(Fault::Reset) => steps.insert(at, Step::Reset),
        Some(Fault::Close) => steps.insert(at, Step::Close),
        Some(Fault::Stall) => steps.insert(at, Step::Wait(Gate::default())),
        Some(Fault::Exception(code)) => steps.insert(at, event(json!({"error": {"message": "On fire", "code": code}}))),
        Some(Fault::BadJson | Fault::BadChecksum) => steps.insert(at, Step::Send("data: {\"lost\n\n".into())),
    }
    steps
}

/// `sound` is what the client gets when nothing goes wrong.
fn judge(reply: &Received, sound: &Received, record: &Value, is_lasting: bool) -> Result<(), &'static str> {
    if reply.status == 200 && !reply.is_torn && timeless(reply) == timeless(sound) {
        return match record["outcome"] == "ok" {
            _ if is_lasting => Err("an answer that the provider never finished"),
            false => Err("an answer was recorded as a failure"),
            true => Ok(()),
        };
    }
    let text = reply.text();
    let ends_in_error = text.trim_end().rsplit("\n\n").next().is_some_and(|last| last.starts_with(r#"data: {"error""#));
    match reply.status {
        _ if record["outcome"] == "ok" => Err("a failure was recorded as a success"),
        200 if !reply.is_torn && !ends_in_error => Err("neither the answer nor an error"),
        200 if text.matches(FIRST).count() != 1 || text.contains(LAST) => Err("output was repeated or invented"),
        200 => Ok(()),
        _ if !reply.json()["error"]["message"].is_string() => Err("an error that the client cannot read"),
        _ if !is_lasting => Err("no second attempt succeeded, though nothing had been output"),
        _ => Ok(()),
    }
}

fn timeless(reply: &Received) -> Value {
    let Ok(Value::Object(mut members)) = serde_json::from_slice(&reply.body) else { return reply.text().into() };
    members.remove("created");
    members.into()
}

/// Returns the cases that went wrong.
async fn run(service: &Service, troubles: &[Trouble], timeouts: &str) -> Vec<String> {
    let config = format!("access_log = 'json'\n[timeouts]\n{timeouts}\n{QUICK_RETRIES}\nretries = 1\ncooldown = 0");
    let upstream = StandIn::plain();
    // After a time-out, only another target is tried.
    let routes = [("gemini-*", "google"), ("*:0", "aws"), ("*", "openai")]
        .map(|(names, to)| format!("[[routes]]\nmatch = '{names}'\nto = ['{to}/*', '{to}-spare/*']\n"));
    let proxy = launch().config(config).config(routes.concat()).upstreams(&upstream, &upstream).start().await;
    upstream.always(service.body.reply(None));
    let sound = proxy.send(&service.request).await;
    assert_eq!((sound.status, sound.is_torn), (200, false), "{sound:?}");

    let (mut findings, mut sent) = (Vec::new(), 1);
    // Those that a retry mends go first, before the others have spent the retry budget.
    for (trouble, is_lasting) in [false, true].into_iter().flat_map(|lasts| troubles.iter().map(move |it| (*it, lasts)))
    {
        let (body, is_first) = (service.body.clone(), AtomicBool::new(true));
        upstream.respond_with(move |_| body.reply((is_first.swap(false, Relaxed) || is_lasting).then_some(trouble)));
        let reply = proxy.send(&service.request).await;
        sent += 1;
        let record = proxy.records(sent).await.remove(sent - 1);
        if let Err(verdict) = judge(&reply, &sound, &record, is_lasting) {
            let path = &service.request.path;
            findings.push(format!("{verdict}: {path}, {trouble:?}, lasting: {is_lasting}\n{reply:?}\n{record}"));
        }
    }
    assert_eq!(proxy.metrics_after(sent).await.sum("tolmach_requests_total", &[]), sent as f64);
    upstream.until_open_replies(0).await;
    findings
}

#[track_caller]
fn assert_none(findings: &[String]) {
    assert!(findings.is_empty(), "{} cases went wrong:\n{:.6000}", findings.len(), findings.join("\n\n"));
}

#[tokio::test]
async fn every_fault_ends_in_the_answer_or_an_error() {
    let mut findings = Vec::new();
    for services in services().chunks(5) {
        let runs = services.iter().map(async |service| run(service, &service.body.troubles(), "").await);
        findings.extend(join_all(runs).await.concat());
    }
    assert_none(&findings);
}

#[tokio::test]
async fn every_stall_ends_in_the_answer_or_an_error() {
    let moments = [Moment::BeforeHeader, Moment::BeforeFirstEvent, Moment::MidStream];
    let stalls = moments.map(|moment| Trouble::At(moment, Fault::Stall));
    let within =
        async |service, limit| run(service, &stalls, &format!("first_byte = '{limit}'\nidle = '{limit}'")).await;
    let (services, mut findings) = (services(), Vec::new());
    for services in services.chunks(13) {
        let runs = services.iter().map(async |service| match within(service, "400ms").await {
            // On a busy machine a short time limit may strike a sound attempt too.
            findings if !findings.is_empty() => within(service, "3s").await,
            none => none,
        });
        findings.extend(join_all(runs).await.concat());
    }
    assert_none(&findings);
}
