//! The status page and CORS, in a real Chromium.

use std::os::unix::fs::MetadataExt;

use tokio::process::Command;

use crate::prelude::*;

const MARKUP: &str = r#""><img/src=x/onerror=document.title='ran'><b>&amp;</b>"#;

/// The document, once its scripts have run.
async fn render(url: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let is_root = profile.path().metadata().unwrap().uid() == 0;
    let mut chromium = Command::new(std::env::var("CHROMIUM").unwrap_or("chromium".into()));
    chromium
        .args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"])
        .args(["--disable-component-update", "--disable-sync", "--no-proxy-server"])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .args(["--virtual-time-budget=3000", "--dump-dom", url])
        .kill_on_drop(true);
    let output = tokio::time::timeout(PATIENCE, chromium.output()).await.unwrap();
    String::from_utf8(output.expect("chromium").stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn the_status_page_shows_a_model_name_full_of_markup_as_text() {
    let upstream = StandIn::plain();
    let proxy = launch().env("TOLMACH_ADMIN_KEY", "sesame").upstream(&upstream).start().await;
    proxy.ask(&Chat.ask(&format!("openai/{MARKUP}"))).await.assert_whole();
    proxy.metrics_after(1).await;

    let page = render(&format!("http://admin:sesame@{}/", proxy.admin)).await;
    let as_text = MARKUP.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    assert_contains(&page, &format!(r#"<td>openai/{as_text}</td><td><span class="state healthy">"#));
    assert_contains(&page, "<title>Tolmach</title>");
    assert!(!page.contains("<img") && !page.contains("<b>"), "{page}");
    // The tokens, the hit rate, and its bar.
    assert_contains(&page, r#"<p class="figure">970</p>"#);
    assert_contains(&page, r#"<p class="figure">84%</p>"#);
    assert_contains(&page, r#"<div class="cache_read" style="height: 84.2"#);

    assert!(!render(&format!("http://{}/", proxy.admin)).await.contains("Targets"));
}

#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn only_a_listed_page_reads_a_stream_and_its_headers() {
    let (listed, unlisted) = (StandIn::plain(), StandIn::plain());
    let launch = launch().config(format!("allowed_origins = ['{}']", listed.url()));
    let proxy = launch.env("TOLMACH_API_KEY", "sesame").start().await;
    let page = format!(
        "<body><script>
        const headers = {{ authorization: 'Bearer sesame', 'content-type': 'application/json' }};
        fetch('{}/v1/chat/completions', {{ method: 'POST', headers, body: JSON.stringify({}) }})
          .then(async (reply) => reply.headers.get('x-tolmach-provider') + ' ' + await reply.text())
          .catch(() => 'blocked')
          .then((text) => document.body.replaceChildren(text));
        </script>",
        proxy.url(),
        Chat.ask("echo").streamed().body()
    );
    for site in [&listed, &unlisted] {
        site.always(Reply::whole(200, page.clone()).header("content-type", "text/html"));
    }
    let shown = render(&listed.url()).await;
    assert_contains(&shown, "<body>echo data: ");
    assert_contains(&shown, "data: [DONE]");
    assert_contains(&render(&unlisted.url()).await, "<body>blocked");
}
