//! The dashboard and the alerts, on a real Prometheus that scrapes real traffic.

use std::fs::read_to_string;
use std::net::SocketAddr;
use std::process::Stdio;

use tokio::process::{Child, Command};

use crate::prelude::*;

const KEY: &str = "the-key-of-search";
const SMALL_KEY: &str = "the-key-of-the-trial";

#[tokio::test]
#[ignore = "needs prometheus and Valkey: make test-monitoring"]
async fn every_panel_has_data_and_every_alert_its_cause() {
    let (upstream, store) = (StandIn::plain(), free_address());
    let launch = launch().env("KEY", KEY).env("SMALL_KEY", SMALL_KEY).upstream(&upstream);
    let arguments = format!("--bind 127.0.0.1 --port {}", store.port());
    let valkey = ["valkey-server", "redis-server"]
        .into_iter()
        .find_map(|program| spawn(program, &arguments, &launch.path("")).ok())
        .expect("valkey-server or redis-server");
    until("Valkey", async || Connection::open(store).await.is_ok()).await;
    let narrow = StandIn::plain();
    narrow.always(Reply::default().failing(Moment::MidStream, Fault::Stall));
    let pool = format!(
        "queue = '2s'\n[providers.narrow]\nkind = 'openai'\nbase_url = '{}/v1'\nmax_concurrent = 1\n\
         [[routes]]\nmatch = 'pooled'\nto = [['narrow/embedder', 'openai/embedder']]",
        narrow.url()
    );
    let config = format!(
        "[keys.search]\nkey = {{ env = 'KEY' }}\nteam = 'discovery'\n\
         [keys.trial]\nkey = {{ env = 'SMALL_KEY' }}\nbudget = {{ usd = 1, per = 'month' }}\nteam = 'trial'\n\
         [teams.trial]\nbudget = {{ usd = 1, per = 'month' }}\n\
         [store]\nurl = 'redis://{store}'\n"
    );
    let mut proxy = launch.config(NO_RETRIES).config(pool).config(config).start().await;
    let replica = crate::prelude::launch().start().await;
    let prometheus = Prometheus::scraping(&proxy, &replica).await;
    let ask = async |proxy: &Proxy, key, ask: Ask| proxy.send(ask.request().bearer(key)).await;

    // In good times, nothing is pending.
    let alerts = prometheus.alerts().await;
    until("some traffic to be scraped", async || {
        assert_eq!(ask(&proxy, KEY, Chat.ask("to-invoke").streamed()).await.status, 200);
        prometheus.has_data("rate(tolmach_requests_total[1m]) > 0").await
    })
    .await;
    for query in &alerts {
        assert!(!prometheus.has_data(query).await, "a false alarm: {query}");
    }

    // Then everything goes wrong at once.
    ask(&proxy, KEY, Chat.ask("to-gemini")).await;
    upstream.next(Reply::default().at(Moment::BeforeFirstEvent, Step::Sleep(Duration::from_secs(21))));
    ask(&proxy, KEY, Chat.ask("to-gemini").streamed()).await;
    let tokens = Tokens { output: 100_000, ..Tokens::default() };
    upstream.next(Reply::answer(Answer { tokens, ..Answer::default() }));
    ask(&proxy, SMALL_KEY, Chat.ask("to-invoke")).await;
    upstream.next(Reply::error(400, "Unknown parameter: 'novelty'."));
    ask(&proxy, KEY, Chat.ask("to-chat").with("novelty", 1)).await;
    let to_narrow = Chat.ask("narrow/model").streamed().request().bearer(KEY);
    let _under_way = proxy.open(&to_narrow).await;
    let address = proxy.address;
    tokio::spawn(async move {
        while let Ok(mut connection) = Connection::open(address).await {
            let _timed_out = connection.send(&to_narrow).await;
        }
    });
    proxy.reconfigure("not a config");
    drop((replica, valkey));
    for query in alerts.into_iter().chain(dashboard_queries()) {
        until(&query, async || {
            for status in [500, 401, 429] {
                upstream.next(Reply::error(status, "No"));
                ask(&proxy, KEY, Chat.ask("to-messages")).await;
            }
            ask(&proxy, KEY, Messages.ask("openai/has-no-price").with("top_k", 5)).await;
            ask(&proxy, SMALL_KEY, Chat.ask("to-invoke")).await;
            proxy.send(Request::post("/v1/embeddings", json!({"model": "pooled", "input": "a"})).bearer(KEY)).await;
            prometheus.has_data(&query).await
        })
        .await;
    }
}

/// With Grafana's variables at their defaults.
fn dashboard_queries() -> Vec<String> {
    let mut text = read_to_string("deploy/monitoring/dashboard.json").unwrap();
    for (name, value) in [("$job", ".*"), ("$provider", ".*"), ("$__rate_interval", "5m"), ("$__range", "6h")] {
        text = text.replace(name, value);
    }
    let dashboard: Value = serde_json::from_str(&text).unwrap();
    let of_panels = list(&dashboard["panels"]).flat_map(|panel| list(&panel["targets"]));
    let of_panels = of_panels.map(|target| target["expr"].as_str().unwrap().to_owned());
    let of_variables = list(&dashboard["templating"]["list"]).filter_map(|variable| {
        let arguments = variable["query"].as_str()?.strip_prefix("label_values(")?;
        let (metric, label) = arguments.trim_end_matches(')').split_once(", ")?;
        Some(format!("{metric}{{{label}!=''}}"))
    });
    let queries = Vec::from_iter(of_panels.chain(of_variables));
    assert_eq!(queries.len(), text.matches("\"expr\"").count() + text.matches("label_values").count());
    queries
}

struct Prometheus {
    address: SocketAddr,
    _process: Child,
}

impl Prometheus {
    /// With the config of the Compose file, but for its targets and its pace.
    async fn scraping(proxy: &Proxy, replica: &Proxy) -> Self {
        let config = read_to_string("deploy/compose/prometheus.yml").unwrap();
        let targets = format!("'{}', '{}'", proxy.admin, replica.admin);
        proxy.write("prometheus.yml", config.replace("\"tolmach:9090\"", &targets).replace("15s", "1s"));
        proxy.write("alerts.yml", read_to_string("deploy/monitoring/alerts.yml").unwrap());
        let address = free_address();
        let process = spawn(
            "prometheus",
            &format!("--config.file=prometheus.yml --storage.tsdb.path=tsdb --web.listen-address={address}"),
            &proxy.path(""),
        );
        let prometheus = Self { address, _process: process.expect("prometheus") };
        until("Prometheus", async || prometheus.get("/-/ready").await.is_some()).await;
        prometheus
    }

    /// The condition of each rule that it has loaded.
    async fn alerts(&self) -> Vec<String> {
        let loaded = self.get("/api/v1/rules").await.unwrap().json();
        let rules = list(&loaded["data"]["groups"]).flat_map(|group| list(&group["rules"]));
        let queries = Vec::from_iter(rules.map(|rule| rule["query"].as_str().unwrap().to_owned()));
        assert!(!queries.is_empty());
        queries
    }

    async fn has_data(&self, query: &str) -> bool {
        let encoded: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let reply = self.get(&format!("/api/v1/query?query={encoded}")).await.expect(query).json();
        list(&reply["data"]["result"]).any(|series| series["value"][1] != "NaN")
    }

    async fn get(&self, path: &str) -> Option<Received> {
        let reply = Connection::open(self.address).await.ok()?.send(Request::get(path)).await;
        reply.ok().filter(|reply| reply.status == 200)
    }
}

fn spawn(program: &str, arguments: &str, directory: &str) -> std::io::Result<Child> {
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).current_dir(directory).kill_on_drop(true);
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
