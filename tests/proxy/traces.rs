//! OpenTelemetry traces, read here in OTLP's JSON. `make test-traces` has the official classes read the other forms.

use crate::prelude::*;
use crate::reasons::ID;

const TRACE: &str = "5e1f3c9a7b2d4e6f8a0b1c2d3e4f5a6b";
const PARENT: &str = "1a2b3c4d5e6f7a8b";
const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

pub fn collector() -> StandIn {
    let collector = StandIn::plain();
    collector.always(Reply::json(200, json!({})));
    collector
}

pub fn traced(collector: &StandIn) -> Launch {
    let launch = launch().env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    launch.env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json").env("OTEL_BSP_SCHEDULE_DELAY", "10")
}

/// Stops the proxy, which sends its last spans. Each has its attributes as members of its own.
pub async fn spans(mut proxy: Proxy, collector: &StandIn) -> Vec<Value> {
    proxy.signal("TERM");
    assert!(proxy.exited().await.success());
    let of_export = |seen: Seen| seen.json()["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone();
    collector.take().into_iter().flat_map(of_export).map(flattened).collect()
}

fn flattened(mut holder: Value) -> Value {
    for attribute in holder["attributes"].take().as_array().unwrap() {
        holder[attribute["key"].as_str().unwrap()] = plain(&attribute["value"]);
    }
    holder
}

fn plain(value: &Value) -> Value {
    match value.as_object().unwrap().iter().next().unwrap() {
        (kind, digits) if kind == "intValue" => digits.as_str().unwrap().parse().unwrap(),
        (kind, list) if kind == "arrayValue" => list["values"].as_array().unwrap().iter().map(plain).collect(),
        (_, value) => value.clone(),
    }
}

#[track_caller]
fn assert_has(span: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&span[name], value, "{name} of {span}");
    }
}

fn under_parent(ask: &Ask, flags: &str) -> Request {
    ask.request().header("traceparent", &format!("00-{TRACE}-{PARENT}-{flags}"))
}

fn time(span: &Value, edge: &str) -> u64 {
    span[format!("{edge}TimeUnixNano")].as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_request_is_a_span_under_its_callers_with_a_child_for_each_attempt() {
    let (upstream, collector) = (StandIn::plain(), collector());
    let proxy = traced(&collector).config(QUICK_RETRIES).upstream(&upstream).start().await;
    upstream.next(Reply::error(529, "Shard 7 is rebalancing"));
    let ask = Chat.ask("to-invoke").with("temperature", 1.5).with("max_tokens", 300).streamed();
    let reply = proxy.send(under_parent(&ask, "01").header("tracestate", "vendor=1")).await;
    let id = reply.headers[ID].to_str().unwrap();

    let [request, failed, answered] = &spans(proxy, &collector).await[..] else { panic!("not three spans") };
    assert_has(request, json!({"traceId": TRACE, "parentSpanId": PARENT, "kind": 2, "traceState": "vendor=1"}));
    assert_has(request, json!({"tolmach.request.id": id, "status": null, "gen_ai.usage.input_tokens": null}));
    for attempt in [failed, answered] {
        let name = format!("chat {}", Form::Invoke.model());
        assert_has(attempt, json!({"traceId": TRACE, "parentSpanId": request["spanId"], "kind": 3, "name": name}));
        assert_has(attempt, json!({"gen_ai.provider.name": "aws.bedrock", "gen_ai.request.max_tokens": 300}));
    }
    assert_has(failed, json!({"error.type": "overloaded", "tolmach.error.status": 529, "gen_ai.usage.cost": null}));
    assert_contains(failed["status"]["message"].as_str().unwrap(), "Shard 7 is rebalancing");
    assert_has(
        answered,
        json!({
            "status": null,
            "gen_ai.usage.input_tokens": 950,
            "gen_ai.usage.cache_read.input_tokens": 800,
            "gen_ai.usage.cache_write.input_tokens": 50,
            "gen_ai.usage.cache_creation.input_tokens": 50,
            "gen_ai.usage.output_tokens": 20,
            "gen_ai.usage.cost": request["tolmach.cost_usd"].as_f64().unwrap(),
            "gen_ai.request.temperature": 1.5,
            "gen_ai.response.finish_reasons": ["stop"],
            "gen_ai.input.messages": null,
            "gen_ai.output.messages": null,
            "tolmach.degradations": ["temperature=clamped"],
        }),
    );
    let edges = [(request, "start"), (failed, "start"), (failed, "end"), (answered, "start"), (answered, "end")];
    assert!(edges.into_iter().chain([(request, "end")]).map(|(span, edge)| time(span, edge)).is_sorted());
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    assert!(now - time(request, "start") < 600_000_000_000);
}

#[tokio::test]
async fn a_cut_stream_and_a_refusal_are_told_apart() {
    let (upstream, collector) = (StandIn::plain(), collector());
    let proxy = traced(&collector).upstream(&upstream).start().await;
    upstream.next(Reply::default().failing(Moment::MidStream, Fault::Close));
    proxy.logged(proxy.ask(&Messages.ask("to-gemini").streamed()).await.header(ID).unwrap()).await;
    proxy.ask(&Chat.ask(&"\"\n€".repeat(300))).await;

    let [cut, attempt, refused] = &spans(proxy, &collector).await[..] else { panic!("not three spans") };
    assert_has(cut, json!({"parentSpanId": null, "http.response.status_code": 200, "error.type": "upstream"}));
    assert_has(attempt, json!({"gen_ai.response.finish_reasons": ["error"], "tolmach.usage.estimated": true}));
    assert_has(attempt, json!({"gen_ai.operation.name": "generate_content", "gen_ai.provider.name": "gcp.gemini"}));
    assert_eq!((&cut["status"]["code"], &attempt["status"]["code"]), (&json!(2), &json!(2)));
    assert_has(refused, json!({"status": null, "tolmach.model": "\"\n€".repeat(51) + "\""}));
    assert!(refused["tolmach.cause"].is_string() && refused["traceId"] != cut["traceId"]);
}

#[tokio::test]
async fn a_wait_for_room_is_a_span() {
    let (upstream, collector, gate) = (StandIn::plain(), collector(), Gate::default());
    let provider = format!("[providers.gpu]\nkind = 'openai'\nbase_url = '{}/v1'\nmax_concurrent = 1", upstream.url());
    let proxy = traced(&collector).config("[retry]\nqueue = '200ms'").config(provider).start().await;
    let ask = Chat.ask("gpu/qwen3").streamed();
    let held = open_held_stream(&upstream, &proxy, &ask, &gate).await;
    assert_ne!(proxy.send(under_parent(&ask, "01")).await.status, 200);
    gate.open();
    held.finish().await;

    let spans = Vec::from_iter(spans(proxy, &collector).await.into_iter().filter(|span| span["traceId"] == TRACE));
    let [request, wait] = &spans[..] else { panic!("not two spans") };
    assert_has(wait, json!({"name": "queue", "parentSpanId": request["spanId"], "tolmach.target": "gpu/qwen3"}));
    assert_has(wait, json!({"tolmach.queue.result": "timed_out", "error.type": "timed_out"}));
    assert!(time(wait, "end") - time(wait, "start") >= 190_000_000);
}

#[tokio::test]
async fn the_standard_variables_name_the_service_and_choose_the_samples() {
    for (sampler, expected) in [("", 4), ("always_on", 6), ("parentbased_always_off", 2), ("always_off", 0)] {
        let collector = collector();
        let launch = traced(&collector).env("OTEL_TRACES_SAMPLER", sampler).env("OTEL_SERVICE_NAME", "edge");
        let launch = launch.env("OTEL_RESOURCE_ATTRIBUTES", "service.name=other, zone=a%2Cb");
        let proxy = launch.env("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20YTpi==").start().await;
        collector.respond_with(|seen| {
            let resource = flattened(seen.json()["resourceSpans"][0]["resource"].take());
            assert_has(&resource, json!({"service.name": "edge", "zone": "a,b"}));
            assert_eq!((&*seen.path, seen.header("authorization")), ("/v1/traces", Some("Basic YTpi==")));
            Reply::json(200, json!({}))
        });
        let ask = Chat.ask("echo");
        for request in [under_parent(&ask, "01"), under_parent(&ask, "00"), ask.request().header("traceparent", "x")] {
            assert_eq!(proxy.send(request).await.status, 200);
        }
        proxy.metrics_after(3).await;
        until("the spans to be taken", async || exported(&proxy, "exported").await == f64::from(expected)).await;
        assert_eq!(spans(proxy, &collector).await.len(), expected as usize, "{sampler}");
    }
}

async fn exported(proxy: &Proxy, result: &str) -> f64 {
    proxy.metrics().await.sum("tolmach_spans_total", &[("result", result)])
}

#[tokio::test]
async fn on_request_every_pair_has_its_content_in_the_conventions_form() {
    let (upstream, collector) = (StandIn::plain(), collector());
    let proxy = traced(&collector).env(CONTENT, "SPAN_ONLY").upstream(&upstream).start().await;
    let call = Call { name: "look".to_owned(), arguments: vec![r#"{"at":"#.to_owned(), r#""é"}"#.to_owned()] };
    upstream.always(Reply::answer(Answer { call: Some(call), ..Answer::saying(["Let me ", "\"look\""]) }));
    for (_, ask) in every_pair() {
        proxy.send(ask.saying("What is\nthis?")).await;
    }
    let attempts = Vec::from_iter(spans(proxy, &collector).await.into_iter().filter(|span| span["kind"] == 3));
    assert_eq!(attempts.len(), every_pair().count());
    for span in attempts {
        let read = |name: &str| span[name].as_str().unwrap().parse::<Value>().unwrap();
        let question = json!([{"role": "user", "parts": [{"type": "text", "content": "What is\nthis?"}]}]);
        assert_eq!(read("gen_ai.input.messages"), question);
        let reply = &read("gen_ai.output.messages")[0];
        assert_has(reply, json!({"role": "assistant", "finish_reason": "tool_call"}));
        assert_eq!(reply["parts"][0], json!({"type": "text", "content": "Let me \"look\""}), "{span}");
        assert_has(&reply["parts"][1], json!({"type": "tool_call", "name": "look", "arguments": {"at": "é"}}));
    }
}

#[tokio::test]
async fn long_content_keeps_the_latest_messages_and_stays_json() {
    let (upstream, collector) = (StandIn::plain(), collector());
    let proxy = traced(&collector).env(CONTENT, "true").upstream(&upstream).start().await;
    let long = "é\"".repeat(50_000);
    upstream.always(Reply::answer(Answer::saying([&long; 5])));
    let mut messages = vec![json!({"role": "system", "content": "Be brief"})];
    messages.extend(["user", "assistant"].repeat(5).iter().map(|role| json!({"role": role, "content": long})));
    messages.extend([
        json!({"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": "{}"}}]}),
        json!({"role": "tool", "tool_call_id": "c", "content": "A cat"}),
    ]);
    let tool = json!({"name": "look", "parameters": {"type": "object"}});
    let ask =
        Chat.ask("to-chat").with("messages", messages).with("tools", json!([{"type": "function", "function": tool}]));
    assert_eq!(proxy.send(ask.streamed()).await.status, 200);

    let span = &spans(proxy, &collector).await[1];
    assert!(span.to_string().len() < 400_000);
    let read = |name: &str| span[name].as_str().unwrap().parse::<Value>().unwrap();
    assert_eq!(read("gen_ai.system_instructions"), json!([{"type": "text", "content": "Be brief"}]));
    assert_has(&read("gen_ai.tool.definitions")[0], tool);
    let result = json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "A cat"}]});
    assert_eq!(read("gen_ai.input.messages").as_array().unwrap().last(), Some(&result));
    assert!(read("gen_ai.output.messages")[0]["parts"][0]["content"].as_str().unwrap().ends_with('…'));
}

#[tokio::test]
async fn a_busy_collector_is_asked_again_and_one_that_refuses_is_not() {
    let collector = collector();
    let proxy = traced(&collector).start().await;
    collector.next(Reply::whole(503, "")).next(Reply::whole(429, ""));
    proxy.ask(&Chat.ask("echo")).await;
    until("the spans to be taken", async || exported(&proxy, "exported").await == 2.0).await;
    collector.next(Reply::whole(401, ""));
    proxy.ask(&Chat.ask("echo")).await;
    until("the spans to be dropped", async || exported(&proxy, "dropped").await == 2.0).await;
    assert_eq!(collector.requests(), 4);
    proxy.logged(&format!("cannot export spans to {}: it answered 401", collector.url())).await;

    let problems = async || proxy.admin_get("/status.json").await.json()["problems"].to_string();
    assert_contains(&problems().await, &format!("{}: it answered 401", collector.url()));
    proxy.ask(&Chat.ask("echo")).await;
    until("the outage to leave the status page", async || problems().await == "[]").await;
}

#[tokio::test]
async fn a_dead_or_hung_collector_costs_no_request_and_no_shutdown() {
    let hung = StandIn::plain();
    hung.always(Reply::default().failing(Moment::BeforeHeader, Fault::Stall));
    for collector in [StandIn::start(Transport::Refusing), hung] {
        let launch =
            traced(&collector).env("OTEL_BSP_MAX_QUEUE_SIZE", "20").env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000");
        let mut proxy = launch.start().await;
        for _ in 0..100 {
            assert_eq!(proxy.ask(&Chat.ask("echo")).await.end, End::Finished);
        }
        until("all but the queue and a batch to be dropped", async || exported(&proxy, "dropped").await >= 170.0).await;
        proxy.signal("TERM");
        assert!(proxy.exited().await.success());
    }
}

#[tokio::test]
async fn a_shutdown_sends_the_spans_that_wait() {
    let collector = collector();
    let proxy = traced(&collector).env("OTEL_BSP_SCHEDULE_DELAY", "3600000").start().await;
    proxy.ask(&Chat.ask("echo")).await;
    assert_eq!(spans(proxy, &collector).await.len(), 2);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_process_metrics_agree_with_the_system() {
    let proxy = launch().start().await;
    let (process, before) = (Resources(proxy.pid()), proxy.metrics().await);
    let mut connections = join_all((0..20).map(|_| proxy.connect())).await;
    for connection in &mut connections {
        connection.send(Chat.ask("echo")).await.unwrap();
    }
    let after = proxy.metrics().await;
    let grown = |name| after.sum(name, &[]) - before.sum(name, &[]);
    assert!(grown("process_open_fds") >= 19.0 && grown("process_cpu_seconds_total") > 0.0);
    assert!(after.sum("process_cpu_seconds_total", &[]) < process.cpu().as_secs_f64() + 0.05);
    assert_eq!(after.sum("process_threads", &[]), process.threads() as f64);
    assert!((1e6..1e9).contains(&after.sum("process_resident_memory_bytes", &[])));
    let age = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - after.sum("process_start_time_seconds", &[]);
    assert!((0.0..600.0).contains(&age));
}

#[tokio::test]
#[ignore = "needs OpenTelemetry's Python packages: make test-traces"]
async fn the_official_classes_read_a_trace_under_a_clients_span_with_the_ledgers_counts() {
    let python = std::env::var("TOLMACH_TEST_PYTHON").expect("`make test-traces` sets TOLMACH_TEST_PYTHON");
    let upstream = StandIn::plain();
    for (protocol, compression) in
        [("http/protobuf", "none"), ("http/protobuf", "gzip"), ("grpc", "none"), ("grpc", "gzip")]
    {
        let address = free_address().to_string();
        let launch = launch().env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}"));
        let launch =
            launch.env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol).env("OTEL_EXPORTER_OTLP_COMPRESSION", compression);
        let mut proxy = launch.config("[store]\npath = 'state'").upstream(&upstream).start().await;
        upstream.next(Reply::error(503, "Not now"));

        let mut command = tokio::process::Command::new(&python);
        command.env_clear().env("HOME", proxy.path("")).kill_on_drop(true);
        command.args(["tests/traces/collect.py", protocol, &address, &proxy.url()]);
        let output = command.args(Form::ALL.map(Form::route)).output().await.unwrap();
        assert!(output.status.success(), "{}\n{}", String::from_utf8_lossy(&output.stderr), proxy.log());
        let traced: Value = serde_json::from_slice(&output.stdout).unwrap();

        proxy.signal("TERM");
        proxy.exited().await;
        assert!(!proxy.log().contains("cannot export spans"), "{}", proxy.log());
        let arguments = ["usage", "--config", &proxy.path("tolmach.toml"), "--by", "key", "--format", "json"];
        let ledger = &serde_json::from_slice::<Value>(&self::launch().run(&arguments, "").await.stdout).unwrap()[0];
        println!("{protocol}, {compression}: {traced}");
        assert_eq!(ledger["requests"], 2 * Form::ALL.len());
        assert_has(ledger, traced);
    }
}
