//! The status page and CORS, in a real Chromium.

mod chromium;
mod status;

use self::chromium::Page;
use crate::prelude::*;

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
    let mut page = Page::open(&listed.url()).await;
    page.shows("body", &["echo data: ", "data: [DONE]"]).await;
    page.go_to(&unlisted.url()).await;
    page.shows("body", &["blocked"]).await;
}
