//! Who may use the proxy, where a request may go, and what must never come out.

use crate::prelude::*;
use crate::side_routes::counts;
use crate::traces;

const CLIENT_KEY: &str = "client-key-b81d44e0c2a7";

fn every_route() -> Vec<Request> {
    let embedding = Request::post("/v1/embeddings", json!({"model": "to-chat", "input": "text"}));
    let generations = every_ask("to-invoke").map(Request::from);
    generations
        .chain(counts("to-invoke").map(|(request, _)| request))
        .chain([embedding, Request::get("/v1/models")])
        .collect()
}

#[tokio::test]
async fn the_client_key_is_checked_on_every_route_and_stays_here() {
    let upstream = StandIn::plain();
    let proxy = launch().env("TOLMACH_API_KEY", CLIENT_KEY).upstream(&upstream).start().await;
    for request in every_route() {
        for refused in [request.clone(), request.clone().bearer("wrong"), request.clone().bearer(&CLIENT_KEY[1..])] {
            assert_eq!(proxy.send(refused).await.status, 401, "{}", request.path);
        }
        assert!(upstream.take().is_empty());
        let keyed = ["x-api-key", "x-goog-api-key"].map(|name| request.clone().header(name, CLIENT_KEY));
        for accepted in keyed.into_iter().chain([request.clone().bearer(CLIENT_KEY)]) {
            assert_eq!(proxy.send(accepted).await.status, 200, "{}", request.path);
        }
        assert!(!format!("{:?}", upstream.take()).contains(CLIENT_KEY));
    }
    for ask in every_ask("to-invoke") {
        proxy.ask(&ask).await.assert_error(401);
    }
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(proxy.admin_get(path).await.status, 200);
    }
}

#[tokio::test]
async fn no_field_or_header_changes_the_destination() {
    let ((upstream, proxy), other) = (start("").await, StandIn::plain());
    for form in Form::ALL {
        let ask = Chat.ask(form.route()).with("api_base", other.url()).with("base_url", other.url());
        let request =
            ask.with("aws_region_name", "eu-west-1").request().header("x-forwarded-host", &other.address.to_string());
        assert_eq!(proxy.send(request.header("x-portkey-custom-host", &other.url())).await.status, 200);
        let seen = upstream.take_one();
        assert_eq!(seen.header("host"), Some(&*upstream.address.to_string()));
        assert!(seen.signed.is_none_or(|signed| signed.region.starts_with("us-east-")));
    }
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn a_model_name_cannot_alter_the_path() {
    let (upstream, proxy) = start(NO_RETRIES).await;
    for (provider, before, after) in
        [("aws", "/model/", "/converse"), ("google", "/v1beta/models/", ":generateContent")]
    {
        for name in ["../../files", "..", "a/b", "a?key=1", "a#b", "a%2Fb/..", "a b", "a\r\nx-injected: 1", "a\\b"] {
            let status = proxy.send(Chat.ask(&format!("{provider}/{name}"))).await.status;
            let Some(seen) = upstream.take().pop() else {
                assert!(matches!(status, 400 | 404), "{name:?} got {status}");
                continue;
            };
            let segment = seen.path.strip_prefix(before).and_then(|path| path.strip_suffix(after));
            let is_one_segment =
                segment.is_some_and(|segment| segment != ".." && !segment.contains(['/', '?', '#', '\\']));
            assert!(is_one_segment && seen.header("x-injected").is_none(), "{name:?} went to {}", seen.path);
        }
    }
}

#[tokio::test]
async fn an_upstream_redirect_is_neither_followed_nor_passed_on() {
    let ((upstream, proxy), other) = (start(NO_RETRIES).await, StandIn::plain());
    upstream.always(Reply::whole(307, "").header("location", &other.url()));
    let embedding = Request::post("/v1/embeddings", json!({"model": "to-chat", "input": "text"}));
    for request in [Chat.ask("to-chat").request(), embedding] {
        let reply = proxy.send(request).await;
        assert_eq!((reply.status, reply.header("location")), (502, None), "{reply:?}");
    }
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn a_request_that_loops_back_is_refused() {
    let mut proxy = launch().start().await;
    let provider = format!("[providers.me]\nkind = 'openai'\napi = 'chat'\nbase_url = '{}/v1'", proxy.url());
    proxy.reconfigure(format!("{provider}\n[[routes]]\nmatch = 'circle'\nto = ['me/circle']"));
    proxy.signal("HUP");
    until("the route to load", async || proxy.send(Request::get("/v1/models")).await.text().contains("circle")).await;
    let reply = proxy.send(Chat.ask("circle")).await;
    assert!(reply.status >= 400 && reply.text().contains("loop"), "{reply:?}");
}

#[tokio::test]
async fn planted_secrets_reach_no_reply_log_line_metric_span_or_page() {
    const SESSION_TOKEN: &str = "session-token-90c1f7";
    const STATIC_HEADER: &str = "gateway-token-33aa17";
    const IN_QUERY: &str = "query-key-5d21c8";
    const FOR_COLLECTOR: &str = "collector-token-7b40e9";
    const PROMPT: &str = "Does \"Zoë\" have\nsarcoidosis, private-prompt-6e02?";
    const REPLY: &str = "She has amyloidosis";
    let pieces = ["Zoë", "sarcoid", "idosis", "private-prompt", "amyloid"];
    let secrets =
        [API_KEY, CLIENT_KEY, SESSION_TOKEN, STATIC_HEADER, IN_QUERY, FOR_COLLECTOR, &aws_secret_of(AWS_KEY_ID)];

    for transport in [Transport::Plain, Transport::Http2, Transport::UntrustedTls] {
        let upstream = StandIn::start(transport);
        let gateway = format!(
            "[providers.gateway]\nkind = 'openai'\nbase_url = '{}/v1?key={IN_QUERY}'\nheaders = {{ x-token = {{ env = 'TOKEN' }} }}",
            upstream.url()
        );
        let collector = traces::collector();
        let launch = traces::traced(&collector)
            .env("OTEL_EXPORTER_OTLP_HEADERS", format!("x-token={FOR_COLLECTOR}"))
            .env("RUST_LOG", "trace")
            .env("TOLMACH_API_KEY", CLIENT_KEY)
            .env("TOKEN", format!("Bearer {STATIC_HEADER}"));
        let launch = launch.env("AWS_SESSION_TOKEN", SESSION_TOKEN).config(NO_RETRIES).config(gateway);
        let proxy = launch.upstream(&upstream).start().await;

        // The provider quotes all that it was sent, as AWS does when a signature is wrong.
        let quote = |seen: &Seen| format!("{} {:?} {}", seen.path, seen.headers, seen.text()).replace("Bearer ", "");
        let behaviours: [fn(&Seen, String) -> Reply; 12] = [
            |_, _| Reply::answer(Answer::saying([PROMPT, REPLY])),
            |_, _| Reply::error(400, &format!("Cannot take {PROMPT} from this account; enable billing")),
            |_, _| Reply::error(422, &format!("Cannot take {:.23}", PROMPT.replace('\n', "\\n"))),
            |_, _| Reply::error(500, &format!("Failed to parse input at pos 0: {REPLY}")),
            |seen, _| {
                let failure = Step::Send(seen.form.exception_frame(500, &format!("Stopped after {REPLY} to {PROMPT}")));
                Reply::answer(Answer::saying([REPLY, "."])).at(Moment::MidStream, failure)
            },
            |_, quote| Reply::error(400, &quote),
            |_, quote| Reply::error(401, &quote),
            |_, quote| Reply::error(403, &quote),
            |_, quote| Reply::error(500, &quote),
            |_, quote| Reply::whole(200, quote),
            |seen, quote| Reply::default().at(Moment::MidStream, Step::Send(seen.form.exception_frame(500, &quote))),
            |_, _| Reply::default().failing(Moment::BeforeHeader, Fault::Reset),
        ];
        let mut replies = String::new();
        for behaviour in behaviours {
            upstream.respond_with(move |seen| behaviour(seen, quote(seen)));
            for model in Form::ALL.map(Form::route).into_iter().chain(["gateway/gpt-4o"]) {
                let embedding = Request::post("/v1/embeddings", json!({"model": model, "input": PROMPT}));
                let messages = json!([{"role": "user", "content": PROMPT}]);
                let count = Request::post("/v1/messages/count_tokens", json!({"model": model, "messages": messages}));
                let ask = Messages.ask(model).saying(PROMPT);
                for request in [ask.request(), ask.streamed().request(), count, embedding] {
                    replies += &format!("{:?}", proxy.send(request.bearer(CLIENT_KEY)).await);
                }
            }
        }
        let keyed_url = Request::post(&format!("/v1beta/models/to-chat:generateContent?key={CLIENT_KEY}"), PROMPT);
        replies += &format!("{:?}", proxy.send(keyed_url).await);
        let misplaced = Messages.ask("to-chat").with("messages", PROMPT).request().bearer(CLIENT_KEY);
        proxy.logged(proxy.send(misplaced).await.headers[crate::reasons::ID].to_str().unwrap()).await;

        let mut records = proxy.log();
        for path in ["/metrics", "/", "/status.json"] {
            let page = proxy.admin_get(path).await;
            assert_eq!(page.status, 200, "{path}");
            records += &page.text();
        }
        let spans = Vec::from_iter(traces::spans(proxy, &collector).await.iter().map(Value::to_string)).join("\n");
        let reason = if transport == Transport::UntrustedTls { "certificate" } else { "Cannot take" };
        [&records, &spans].into_iter().for_each(|text| assert_contains(text, reason));
        records += &spans;
        for (text, marker) in secrets
            .iter()
            .flat_map(|secret| [(&replies, *secret), (&records, *secret)])
            .chain(pieces.map(|piece| (&records, piece)))
        {
            let leak = text.lines().find(|line| line.contains(marker));
            let around = leak.and_then(|line| line.get(line.find(marker)?.saturating_sub(400)..));
            assert!(leak.is_none(), "{marker} leaked over {transport:?}: {:.600}", around.unwrap_or_default());
        }
    }
}

#[tokio::test]
async fn a_failure_of_the_proxys_credentials_is_told_in_its_own_words() {
    let upstream = StandIn::plain();
    let proxy = launch().env("AWS_SECRET_ACCESS_KEY", "mistyped").upstream(&upstream).start().await;
    for ask in every_ask("to-invoke") {
        let outcome = proxy.ask(&ask).await;
        let message = outcome.assert_error(502);
        assert!(message.contains("credentials") && !message.contains("Canonical String"), "{message}");
        assert_eq!(outcome.header("x-should-retry"), Some("false"));
    }
}

#[tokio::test]
async fn access_denied_keeps_the_action_and_the_resource() {
    let (upstream, proxy) = start("").await;
    let resource = "arn:aws:bedrock:us-east-1::foundation-model/amazon.nova-pro-v1:0";
    let denial = format!(
        "User: arn:aws:sts::123456789012:assumed-role/app/pod is not authorized to perform: bedrock:InvokeModel \
         on resource: {resource} because no identity-based policy allows the bedrock:InvokeModel action"
    );
    upstream.always(Reply::error(403, &denial));
    let outcome = proxy.ask(&Chat.ask("to-converse")).await;
    assert_contains(outcome.assert_error(403), &format!("bedrock:InvokeModel on {resource}"));
}

#[tokio::test]
async fn a_web_page_cannot_use_the_proxy() {
    let (upstream, proxy) = start("").await;
    for request in every_route() {
        let mut refused = vec![
            (request.clone().header("origin", "https://page.example"), 403),
            (request.clone().header("origin", "null"), 403),
            (request.clone().header("host", "rebound.example:8080"), 403),
            (request.clone().header("host", "localhost.rebound.example"), 403),
            (
                Request { method: http::Method::OPTIONS, ..request.clone() }.header("origin", "https://page.example"),
                403,
            ),
        ];
        if request.method == http::Method::POST {
            refused.push((request.clone().header("content-type", "text/plain"), 415));
            refused.push((request.clone().header("content-type", "text/plain; application/json"), 415));
        }
        for (request, status) in refused {
            let reply = proxy.send(&request).await;
            assert_eq!((reply.status, reply.header("access-control-allow-origin")), (status, None), "{request:?}");
        }
    }
    assert_eq!(upstream.requests(), 0);

    let usual = Chat.ask("to-chat").request().header("content-type", "Application/JSON; charset=utf-8");
    for host in ["localhost:8080", "LOCALHOST", "127.0.0.1", "[::1]:8080"] {
        assert_eq!(proxy.send(usual.clone().header("host", host)).await.status, 200, "{host}");
    }
}

#[tokio::test]
async fn an_address_off_loopback_needs_a_client_key() {
    let output =
        launch().file("open.toml", "listen = '0.0.0.0:8080'").run(&["check", "--config", "open.toml"], "").await;
    assert!(!output.status.success());
    assert_contains(&String::from_utf8_lossy(&output.stderr), "TOLMACH_API_KEY");
}
