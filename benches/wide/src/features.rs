//! What is paid beside translation: signing, TLS, side routes, client keys, start-up and threads.

use serde_json::json;
use tolmach_testkit::Protocol::{Chat, Gemini, Messages};
use tolmach_testkit::*;

use crate::meter::{Bench, Job, median};
use crate::workloads::{prose, short_answer};

const KEY: &str = "bench-key-0123456789abcdef0123456789abcdef";
const SIZES: [(&str, usize); 2] = [("1 KB", 900), ("400 KB", 400_000)];

fn job(size: usize) -> Job {
    Job::new(Form::Invoke, Chat.ask("to-invoke").saying(&prose(size)))
}

pub async fn transports(bench: &Bench) {
    if !bench.begins("Transports, signing included (chat to-invoke)") {
        return;
    }
    for (name, transport) in
        [("plain HTTP", Transport::Plain), ("TLS", Transport::Tls), ("HTTP/2 over TLS", Transport::Http2)]
    {
        let upstream = StandIn::start(transport).forgetful();
        let proxy = bench.launch().upstream(&upstream).start().await;
        for (size_name, size) in SIZES {
            let cost = bench.generation(&proxy, &upstream, &job(size), &short_answer()).await.unwrap();
            println!("  {:56}{cost}", format!("{name}, {size_name}"));
        }
        let stream = Job::new(Form::Invoke, Chat.ask("to-invoke").streamed());
        let cost =
            bench.generation(&proxy, &upstream, &stream, &Answer::saying((0..500).map(|_| prose(12)))).await.unwrap();
        println!("  {:56}{cost}", format!("{name}, stream of 500 events"));
    }
}

pub async fn side_routes(bench: &Bench) {
    if !bench.begins("Embeddings (16 texts, 1,024 dimensions) and token counts (400 KB)") {
        return;
    }
    let upstream = StandIn::plain().forgetful();
    let proxy = bench.launch().upstream(&upstream).start().await;
    let texts = Vec::from_iter((0..16).map(|_| prose(500)));
    for model in [
        "aws/amazon.titan-embed-text-v2:0",
        "aws/cohere.embed-v4:0",
        "google/gemini-embedding-001",
        "openai/text-embedding-3-small",
    ] {
        for format in ["float", "base64"] {
            let body = json!({"model": model, "input": texts, "dimensions": 1024, "encoding_format": format});
            let is_right =
                |reply: &Received| reply.json()["data"].as_array().is_some_and(|data| data.len() == texts.len());
            let cost =
                bench.measure(&proxy, &upstream, &Request::post("/v1/embeddings", body), is_right).await.unwrap();
            println!("  {:56}{cost}", format!("{model}, {format}"));
        }
    }
    for model in ["to-invoke", "to-messages", "to-gemini", "to-chat"] {
        let body = json!({"model": model, "messages": [{"role": "user", "content": prose(400_000)}]});
        let is_right = |reply: &Received| reply.json()["input_tokens"].as_u64() > Some(0);
        let cost = bench
            .measure(&proxy, &upstream, &Request::post("/v1/messages/count_tokens", body), is_right)
            .await
            .unwrap();
        println!("  {:56}{cost}", format!("count_tokens {model}"));
    }
}

pub async fn translate_command(bench: &Bench) {
    if !bench.begins("tolmach translate, start-up included") {
        return;
    }
    let launch = bench.launch().upstream(&StandIn::plain());
    for (protocol, model) in [(Chat, "to-invoke"), (Messages, "to-gemini"), (Gemini, "to-responses")] {
        for (size_name, size) in SIZES {
            let arguments = ["translate", "--config", "tolmach.toml", "--from", protocol.name(), "--model", model];
            let text = prose(size);
            let body = protocol.ask(model).saying(&text).request().body;
            let micros = bench.command(&launch, &arguments, &body, &json!(text).to_string()).await.unwrap();
            println!("  {:56}{micros:>9.0} µs", format!("{} {model}, {size_name}", protocol.name()));
        }
    }
}

pub async fn keys(bench: &Bench, verdict: &mut Verdict) {
    const CONFIG: &str = "[keys.bench]\nkey = { env = 'CLIENT_KEY' }\nmodels = ['aws/*']\nrequests_per_minute = 100_000_000\n\
        tokens_per_minute = 100_000_000_000\nbudget = { usd = 100_000_000, per = 'month' }\n[store]\npath = 'state'";
    if !bench.begins("Client keys with limits, a budget and the embedded store (1 KB, chat to-invoke)") {
        return;
    }
    let upstream = StandIn::plain().forgetful();
    let keyless = bench.launch().upstream(&upstream).start().await;
    let keyed = bench.launch().env("CLIENT_KEY", KEY).config(CONFIG).upstream(&upstream).start().await;
    let job = job(900).by(KEY);
    compare(bench, &upstream, [(&keyless, &job), (&keyed, &job)], "keys", verdict).await;
}

pub async fn team(bench: &Bench, verdict: &mut Verdict) {
    const ISSUER: &str = "https://login.example.com";
    const BUDGET: &str = "budget = { usd = 100_000_000, per = 'month' }";
    if !bench.begins("A pool, a token and a team, against a named key with a budget (1 KB, chat to-invoke)") {
        return;
    }
    let (upstream, signer) = (StandIn::plain().forgetful(), Signer::new("bench"));
    let launch = |suffixes: &[&str], to: String| {
        let providers = String::from_iter(suffixes.iter().map(|suffix| upstream.providers(suffix)));
        bench.launch().config(format!("[store]\npath = 'state'\n{providers}[[routes]]\nmatch = 'to-invoke'\nto = {to}"))
    };
    let keyed = launch(&[""], format!("{:?}", Form::Invoke.target("")))
        .config(format!("[keys.bench]\nkey = {{ env = 'CLIENT_KEY' }}\n{BUDGET}"))
        .env("CLIENT_KEY", KEY);
    let members = ["", "-b", "-c"];
    let pooled = launch(&members, format!("[{:?}]", members.map(|suffix| Form::Invoke.target(suffix))))
        .config(format!("[issuers.company]\nurl = '{ISSUER}'\naudience = 'tolmach'\njwks_file = 'keys.json'"))
        .config(format!("name_claim = 'email'\nteam_claim = 'groups'\n{BUDGET}\n[teams.discovery]\n{BUDGET}"))
        .file("keys.json", Signer::jwks(&[&signer]).to_string());
    let (keyed, pooled) = (keyed.start().await, pooled.start().await);
    let mut claims = Signer::claims(ISSUER, "1001");
    (claims["email"], claims["groups"]) = (json!("ann@example.com"), json!(["staff", "discovery"]));
    let ask = job(900).ask;
    let [by_key, by_token] = [KEY, &signer.sign(&claims)].map(|key| Job::new(Form::Invoke, ask.clone()).by(key));
    compare(bench, &upstream, [(&keyed, &by_key), (&pooled, &by_token)], "a pool, a token and a team", verdict).await;
}

/// Checks that the second setup, which has `features`, costs under 10% more than the first.
async fn compare(
    bench: &Bench,
    upstream: &StandIn,
    setups: [(&Proxy, &Job); 2],
    features: &str,
    verdict: &mut Verdict,
) {
    // By turns, so that drift in the machine's speed falls on both.
    let (mut rounds, answer) = ([Vec::new(), Vec::new()], short_answer());
    for _ in 0..7 {
        for ((proxy, job), costs) in setups.into_iter().zip(&mut rounds) {
            costs.push(bench.generation(proxy, upstream, job, &answer).await.unwrap().micros);
        }
    }
    let [without, with] = rounds.map(median);
    let added = (with / without - 1.0) * 100.0;
    verdict.check(added < 10.0, format!("{features} add {added:.1}%: {with:.1} µs against {without:.1} µs"));
}

/// An affinity mask stands in for a container's CPU limit: the standard library reports the lesser of the two.
pub async fn threads(bench: &Bench, verdict: &mut Verdict) {
    let cpus = std::thread::available_parallelism().unwrap().get() as u64;
    if cpus == 1 || !bench.begins("Threads") {
        return;
    }
    let count = async |launch: Launch| {
        let proxy = launch.start().await;
        // A worker starts only when the others have a load.
        let _connections = join_all((0..cpus * 20).map(|_| proxy.connect())).await;
        assert_eq!(proxy.ask(&Chat.ask("echo")).await.end, End::Finished);
        Resources(proxy.pid()).threads()
    };
    let (on_all, on_one) = (count(bench.launch()).await, count(bench.launch().under(&["taskset", "-c", "0"])).await);
    verdict.check(on_all >= on_one + cpus - 1, format!("{on_all} threads on {cpus} CPUs, {on_one} on one"));
}
