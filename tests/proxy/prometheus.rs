//! A real Prometheus scrapes the proxy with the config that we ship.

use std::fs::{self, File};
use std::process::Stdio;

use tokio::process::Command;

use crate::prelude::*;
use crate::telemetry::spend_tokens;

#[tokio::test]
#[ignore = "needs prometheus and promtool: make test-prometheus"]
async fn prometheus_scrapes_the_providers_counts() {
    let (upstream, proxy) = start(NO_RETRIES).await;
    let totals = spend_tokens(&upstream, &proxy).await;
    // So that the metrics of failure and degradation are there to be checked too.
    upstream.next(Reply::error(500, "Oops"));
    proxy.send(Messages.ask("to-chat").with("top_k", 5)).await;
    proxy.metrics_after(49).await;

    proxy.write("scrape.txt", proxy.admin_get("/metrics").await.body);
    let scrape = File::open(proxy.path("scrape.txt")).unwrap();
    let lint = Command::new("promtool").args(["check", "metrics"]).stdin(scrape).output().await.expect("promtool");
    assert!(lint.status.success() && lint.stdout.is_empty() && lint.stderr.is_empty(), "{lint:?}");

    // Only the target changes, since the default port may be taken.
    let shipped = fs::read_to_string("conf/prometheus.yml").unwrap();
    assert_contains(&shipped, "127.0.0.1:9090");
    proxy.write("prometheus.yml", shipped.replace("127.0.0.1:9090", &proxy.admin.to_string()));
    let address = free_address();
    let _prometheus = Command::new("prometheus")
        .arg(format!("--config.file={}", proxy.path("prometheus.yml")))
        .arg(format!("--storage.tsdb.path={}", proxy.path("tsdb")))
        .arg(format!("--web.listen-address={address}"))
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .expect("prometheus");

    let series = eventually("Prometheus to scrape", async || {
        let query = Request::get("/api/v1/query?query=tolmach_tokens_total");
        let reply = Connection::open(address).await.ok()?.send(query).await.ok().filter(|reply| reply.status == 200)?;
        reply.json()["data"]["result"].as_array().cloned().filter(|series| !series.is_empty())
    })
    .await;
    for (form, expected) in totals {
        let of = |kind: &str| {
            let series =
                series.iter().filter(|one| one["metric"]["model"] == form.model() && one["metric"]["type"] == kind);
            series.map(|one| one["value"][1].as_str().unwrap().parse::<u64>().unwrap()).sum()
        };
        let scraped = Tokens {
            input: of("input"),
            cache_read: of("cache_read"),
            cache_write: of("cache_write"),
            output: of("output"),
        };
        assert_eq!(scraped, expected, "{form:?}");
    }
}
