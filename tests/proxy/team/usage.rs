//! `tolmach usage`, on a store with spend from January and February 2020.

use super::embedded::{FILE, FORMAT_1};
use super::*;

async fn report(arguments: &str) -> std::process::Output {
    let command = format!("usage --config tolmach.toml {arguments}");
    launch().config(EMBEDDED).file(FILE, FORMAT_1).run(&Vec::from_iter(command.split(' ')), "").await
}

async fn printed(arguments: &str) -> String {
    String::from_utf8(report(arguments).await.stdout).unwrap()
}

#[tokio::test]
async fn a_table_has_a_total() {
    assert_eq!(
        printed("--from 2020-01 --to 2020-02 --by Month").await,
        "From 2020-01-01 to 2020-02-29, in UTC

MONTH    REQUESTS  INPUT  CACHE_READ  CACHE_WRITE  OUTPUT  COST_USD  ESTIMATED_USD  UNPRICED_REQUESTS
2020-01         5    500        4000          250     100    0.0500         0.0100                  0
2020-02         2    200        1600          100      40    0.0100         0.0000                  1
TOTAL           7    700        5600          350     140    0.0600         0.0100                  1
"
    );
}

#[tokio::test]
async fn a_period_includes_both_of_its_ends() {
    let rows: Value = serde_json::from_str(&printed("--from 2020-01-31 --to 2020-01-31 --format JSON").await).unwrap();
    let row = json!({
        "key": "search", "team": "discovery", "model": "anthropic/claude-sonnet-4-5", "day": "2020-01-31",
        "requests": 5, "input_tokens": 500, "cache_read_tokens": 4000, "cache_write_tokens": 250, "output_tokens": 100,
        "cost_usd": 0.05, "estimated_usd": 0.01, "unpriced_requests": 0,
    });
    assert_eq!(rows, json!([row]));
    assert_eq!(serde_json::from_str::<Value>(&printed("--format json").await).unwrap(), json!([]));
}

#[tokio::test]
async fn csv_cells_stay_text() {
    let csv = printed("--to 2020 --by key,team --format csv").await;
    assert_contains(&csv, "\n'@batch,\"'=SUM(1,\"\"2\"\")\",1,");
}

#[tokio::test]
async fn what_cannot_be_reported_is_named() {
    for (arguments, cause) in [
        ("--from 2020-02-30", "expected a day"),
        ("--from 2021 --to 2020", "after its end"),
        ("--by colour", "expected key, team"),
    ] {
        assert_contains(&String::from_utf8_lossy(&report(arguments).await.stderr), cause);
    }
    let unused = launch().config(EMBEDDED);
    let output = unused.run(&["usage", "--config", "tolmach.toml"], "").await;
    assert_contains(&String::from_utf8_lossy(&output.stderr), &format!("{FILE}: it does not exist yet"));
    assert!(!std::path::Path::new(&unused.path("state")).exists());
}

#[tokio::test]
async fn a_report_with_many_rows_needs_no_memory_for_them() {
    let launch = launch().under(&["/bin/sh", "-c", r#"ulimit -d 150000 && exec "$0" "$@""#]);
    let launch = launch.env("MIMALLOC_ARENA_RESERVE", "32MiB").config(EMBEDDED).file(FILE, FORMAT_1);
    let fill = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 200000) \
                INSERT INTO spend SELECT '2021-01-01', format('%0100d', i), '', 'p/m', 'run', 1,0,1,1,1,1,1,0 FROM n";
    rusqlite::Connection::open(launch.path(FILE)).unwrap().execute(fill, []).unwrap();
    for format in ["table", "csv", "json"] {
        let output = launch.run(&["usage", "--config", "tolmach.toml", "--from", "2021", "--format", format], "").await;
        assert!(output.status.success() && output.stdout.len() > 200_000 * 100, "{format}: {:?}", output.status);
    }
}
