//! What an operator sees, at the width of a desktop and of a phone.

use super::chromium::{DESKTOP, PHONE, Page};
use crate::prelude::*;

const MARKUP: &str = r#""><img/src=x/onerror=document.title='ran'><b>&amp;</b>"#;
/// Whatever holds text and leaves the screen, is cut off, or is a figure broken over two lines.
const MISFITS: &str = "
    [...document.querySelectorAll('body, body *')].filter((it) => {
      if (!it.checkVisibility() || it.matches('input, select, option') || !it.textContent) return false;
      const box = it.getBoundingClientRect();
      const isCut = it.clientWidth > 0 && it.scrollWidth > it.clientWidth + 1;
      const range = document.createRange();
      range.selectNodeContents(it);
      const isBroken = /^[$\\d.,KM%]+$/.test(it.textContent) && !it.firstElementChild && range.getClientRects().length > 1;
      return box.left < 0 || box.right > screen.width || isCut || isBroken;
    }).map((it) => it.outerHTML.slice(0, 200)).slice(-5)";

async fn open(proxy: &Proxy) -> Page {
    Page::open(&format!("http://{}/", proxy.admin)).await
}

/// At each width, each selector shows its parts, and everything fits.
async fn check(page: &mut Page, name: &str, expected: &[(&str, &[&str])]) {
    for width in [PHONE, DESKTOP] {
        page.resize(width).await;
        for (selector, parts) in expected {
            page.shows(selector, parts).await;
        }
        page.screenshot(name).await;
        assert_eq!(page.evaluate(MISFITS).await, json!([]), "at {width} px");
    }
}

fn provider(name: &str, url: &str) -> String {
    format!("[providers.{name}]\nkind = 'openai'\nbase_url = '{url}'\n")
}

/// Its secret is `secret-NAME`.
fn with_key(launch: Launch, name: &str, settings: &str) -> Launch {
    launch
        .file(name, format!("secret-{name}"))
        .config(format!("[keys.{name}]\nkey = {{ file = '{name}' }}\n{settings}"))
}

async fn send_as(proxy: &Proxy, key: &str, ask: Ask) -> Received {
    proxy.send(ask.request().bearer(&format!("secret-{key}"))).await
}

#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn with_no_traffic_it_gives_the_base_url_and_a_call_that_works() {
    let proxy = launch().env("TOLMACH_API_KEY", "sesame").start().await;
    let mut page = open(&proxy).await;
    check(&mut page, "first-call", &[("#first-call", &[&format!("OpenAI's SDKs {}/v1", proxy.url())])]).await;
    assert_eq!(page.text("#charts").await, "");
    assert!(!page.text("body").await.contains("sesame"));

    page.call("Browser.grantPermissions", json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}))
        .await;
    page.click("#first-call button").await;
    page.shows("#first-call button", &["Copied"]).await;
    let command = page.evaluate("navigator.clipboard.readText()").await;
    let mut shell = tokio::process::Command::new("sh");
    shell.args(["-c", command.as_str().unwrap()]).env_clear().env("TOLMACH_API_KEY", "sesame");
    assert_contains(&String::from_utf8(shell.output().await.unwrap().stdout).unwrap(), "Hello");
    check(&mut page, "first-answer", &[("#problems", &["Nothing is wrong"]), ("#requests", &["answered", "echo"])])
        .await;
    assert_eq!(page.text("#first-call").await, "");
}

#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn each_failing_target_has_its_own_reason_and_routes_show_who_stands_in() {
    let [broken, website, spare] = [(); 3].map(|()| StandIn::plain());
    broken.always(Reply::error(500, "The model has crashed"));
    website.always(Reply::whole(404, "<html>Not here</html>"));
    let urls = [broken.url(), format!("http://{}", free_address()), website.url(), spare.url()];
    let providers = ["broken", "closed", "website", "spare"].iter().zip(&urls).map(|(name, url)| provider(name, url));
    let route = "[[routes]]\nmatch = 'main'\nto = [['broken/gpt-4o', 'closed/gpt-4o'], 'spare/gpt-4o']";
    let proxy = launch().config(NO_RETRIES).config(String::from_iter(providers)).config(route).start().await;
    proxy.ask(&Chat.ask("main")).await.assert_whole();
    proxy.send(Chat.ask("website/named-by-client")).await;

    let mut page = open(&proxy).await;
    let reasons = ["500", "The model has crashed", "refused", "check the `base_url`"];
    let targets = ["broken/gpt-4o", "closed/gpt-4o", "website/named-by-client"];
    let expected: [(_, &[_]); 6] = [
        ("#problems .error", &["website/named-by-client is failing", "base_url"]),
        ("#problems", &["broken/gpt-4o is failing, and its requests go to spare/gpt-4o"]),
        ("#routes .pool", &["broken/gpt-4o failing", "closed/gpt-4o failing"]),
        ("#routes li:last-child", &["spare/gpt-4o healthy", "standing in"]),
        ("#targets", &reasons),
        ("#targets", &targets),
    ];
    check(&mut page, "failures", &expected).await;
    assert!(!page.text("body").await.contains("/other"));
}

#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn keys_and_teams_stand_against_their_budgets_as_the_ledger_has_them_after_a_restart() {
    let upstream = StandIn::plain();
    // A call has 20 output tokens, and so costs $0.60.
    let prices = "[prices.'p/priced']\ninput = 0\ncache_read = 0\ncache_write = 0\noutput = 30000";
    let launch =
        launch().env("TOLMACH_API_KEY", "secret-unnamed").config(provider("p", &upstream.url())).config(prices);
    let launch = with_key(launch, "intern", "budget = { usd = 1, per = 'day' }");
    let launch = with_key(launch, "search", "team = 'discovery'\nbudget = { usd = 10, per = 'month' }");
    let launch = with_key(launch, "local", "").config("[teams.discovery]\nbudget = { usd = 50, per = 'month' }");
    let mut proxy = launch.start().await;
    for key in ["intern", "intern", "search", "unnamed"] {
        assert_eq!(send_as(&proxy, key, Chat.ask("p/priced")).await.status, 200);
    }
    send_as(&proxy, "local", Chat.ask("p/homemade")).await;
    proxy.signal("TERM");
    proxy.exited().await;
    let proxy = proxy.kill().start().await;
    send_as(&proxy, "search", Chat.ask("p/priced")).await;
    assert_eq!(send_as(&proxy, "intern", Chat.ask("p/priced")).await.status, 402);

    let expected: [(_, &[_]); 7] = [
        ("#problems", &["A budget is spent", "intern"]),
        ("#keys tbody tr:nth-child(1)", &["intern", "refused", "$1.20 of $1.00 a day", "$0.00"]),
        ("#keys tbody tr:nth-child(2)", &["search", "$1.20 of $10.00 a month", "$8.80"]),
        ("#keys tbody tr:nth-child(3)", &["unnamed key", "$0.60"]),
        ("#keys tbody tr:nth-child(4)", &["local", "unpriced"]),
        ("#keys", &["All keys: $3.00 + unpriced this month"]),
        ("#teams", &["discovery", "$1.20 of $50.00 a month", "$48.80"]),
    ];
    check(&mut open(&proxy).await, "budgets", &expected).await;
}

#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn one_request_is_found_by_its_id_key_model_or_outcome_with_its_attempts() {
    let upstream = StandIn::plain();
    let launch = with_key(with_key(launch().config(QUICK_RETRIES), "batch", ""), "support", "");
    let proxy = launch.upstream(&upstream).start().await;
    upstream.next(Reply::error(503, "Too busy just now")).next(Reply::error(400, "image exceeds 5 MB maximum"));
    let failed = send_as(&proxy, "support", Messages.ask("to-converse")).await;
    let id = failed.header("x-tolmach-request-id").unwrap();
    for _ in 0..60 {
        send_as(&proxy, "batch", Chat.ask("echo")).await;
    }

    let mut page = open(&proxy).await;
    assert!(!page.shows("#requests", &["Showing 10 of 61"]).await.contains("support"));
    page.click("#requests [data-more]").await;
    page.shows("#requests", &["Showing 50 of 61"]).await;
    for search in [&format!("{id})"), "SUPPORT", "to-converse", "invalid_request"] {
        page.type_in("#request-search", "nothing like it").await;
        page.shows("#requests", &["None of the 61"]).await;
        page.type_in("#request-search", search).await;
        let attempts = ["503", "Too busy just now", "400", "image exceeds 5 MB maximum"];
        check(&mut page, "request", &[("#requests details[open]", &[id]), ("#requests ol", &attempts)]).await;
    }
    page.go_to(&format!("http://{}/#outcome=failed", proxy.admin)).await;
    assert!(!page.shows("#requests details:not([open])", &["support"]).await.contains("batch"));
}

#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn health_blames_a_target_for_hanging_and_failing_but_not_for_its_clients_mistakes() {
    let [hung, picky, down] = [(); 3].map(|()| StandIn::plain());
    hung.always(Reply::default().held(Moment::BeforeHeader, &Gate::default()));
    down.always(Reply::error(500, "Down"));
    let providers = [provider("hung", &hung.url()), provider("picky", &picky.url()), provider("down", &down.url())];
    let proxy = launch().config(NO_RETRIES).config(providers.concat()).start().await;
    proxy.ask(&Chat.ask("picky/gpt-4o")).await.assert_whole();
    picky.always(Reply::error(400, "That makes no sense"));
    join_all((0..20).map(|_| proxy.send(Chat.ask("picky/gpt-4o")))).await;
    join_all((0..5).map(|number| proxy.send(Chat.ask("down/gpt-4o").saying(&number.to_string())))).await;

    let mut page = open(&proxy).await;
    let while_open: [(_, &[_]); 4] = [
        ("#problems", &["hung/gpt-4o is silent", "without an answer: 1"]),
        ("#targets tbody tr:nth-child(1)", &["down/gpt-4o", "failing"]),
        ("#targets tbody tr:nth-child(2)", &["hung/gpt-4o", "silent"]),
        ("#targets tbody tr:nth-child(3)", &["picky/gpt-4o", "healthy"]),
    ];
    tokio::select! {
        _ = proxy.send(Chat.ask("hung/gpt-4o")) => panic!("the provider never answers"),
        () = check(&mut page, "silent", &while_open) => {}
    }
    let afterwards: [(_, &[_]); 2] = [
        ("#targets tbody tr:nth-child(2)", &["hung/gpt-4o", "failing", "the client gave up"]),
        ("#charts .legend", &["1 answered", "25 failed", "1 client left"]),
    ];
    check(&mut page, "hung", &afterwards).await;
}

#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn it_is_not_live_while_frozen_or_draining_or_after_a_refused_reload_or_a_failed_store() {
    let (upstream, store) = (StandIn::plain(), "[store]\npath = 'state'\n");
    let mut proxy = launch().config(store).upstream(&upstream).start().await;
    let mut page = open(&proxy).await;
    page.shows("#connection", &["live"]).await;

    proxy.signal("STOP");
    check(&mut page, "frozen", &[("#connection", &["not answering"]), ("#outage", &["does not answer"])]).await;
    proxy.signal("CONT");
    page.shows("#connection", &["live"]).await;

    proxy.reconfigure(format!("losy = 'reject'\n{store}"));
    check(&mut page, "reload", &[("#connection.failing", &["1 problem"]), ("#problems", &["refused", "`lossy`"])])
        .await;
    proxy.reconfigure(store);
    page.shows("#connection", &["live"]).await;

    std::fs::rename(proxy.path("state"), proxy.path("moved")).unwrap();
    proxy.write("state", "a file is in the way");
    proxy.ask(&Chat.ask("to-chat")).await.assert_whole();
    check(&mut page, "store", &[("#connection.failing", &["problem"]), ("#problems", &["The store is failing"])]).await;

    let _open = open_held_stream(&upstream, &proxy, &Chat.ask("to-chat").streamed(), &Gate::default()).await;
    proxy.signal("TERM");
    check(&mut page, "draining", &[("#connection", &["shutting down"]), ("#problems", &["Still open: 1"])]).await;
    proxy.kill();
    page.shows("#outage", &["cannot be reached"]).await;
}

#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn figures_are_whole_a_selection_outlasts_a_refresh_and_a_favicon_is_no_error() {
    let (_upstream, proxy) = start("").await;
    join_all((0..43).map(|_| proxy.send(Chat.ask("to-invoke")))).await;
    let mut page = Page::open(&format!("{}/v1/models", proxy.url())).await;
    assert_eq!(page.evaluate("fetch('/favicon.ico').then((reply) => reply.status)").await, 204);
    page.go_to(&format!("http://{}/", proxy.admin)).await;
    let expected: [(_, &[_]); 3] = [
        ("#targets tbody tr", &["aws/", "43"]),
        ("#charts .figure", &["44"]),
        ("#charts .scale", &["Tallest bar:", "in a minute"]),
    ];
    check(&mut page, "figures", &expected).await;
    assert_eq!(page.text("#errors").await, "");

    let select =
        "getSelection().selectAllChildren(document.querySelector('#requests .took:not(.columns *)').parentNode)";
    page.evaluate(select).await;
    let selected = page.evaluate("getSelection().toString()").await;
    assert_contains(selected.as_str().unwrap(), "answered");
    proxy.send(Chat.ask("echo")).await;
    page.shows("#charts .figure", &["45"]).await;
    assert_eq!(page.evaluate("getSelection().toString()").await, selected);
    page.evaluate("getSelection().removeAllRanges()").await;
    page.shows("#requests summary", &["echo"]).await;
}

#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn long_names_and_markup_stay_text_and_the_page_needs_its_key() {
    let upstream = StandIn::plain();
    let proxy = launch().config(NO_RETRIES).env("TOLMACH_ADMIN_KEY", "sesame").upstream(&upstream).start().await;
    let name = format!("openai/{MARKUP}");
    proxy.ask(&Chat.ask(&name)).await.assert_whole();
    upstream.always(Reply::error(500, "<b>Bold</b> <script>document.title=1</script>"));
    proxy.send(Chat.ask(&format!("openai/{}", "w".repeat(2000))).request().header("x-request-id", MARKUP)).await;

    let mut page = Page::open(&format!("http://{}/", proxy.admin)).await;
    assert!(!page.text("html").await.contains("Targets"));
    page.go_to(&format!("http://admin:sesame@{}/#request=failed", proxy.admin)).await;
    check(&mut page, "markup", &[("#targets", &[&name, "<b>Bold</b>"]), ("#requests details[open]", &[MARKUP])]).await;
    assert_eq!(page.evaluate("document.querySelectorAll('main :is(img, b, script)').length").await, 0);
}

/// The picture in the docs is this test's `overview`.
#[tokio::test]
#[ignore = "needs Chromium: make test-browser"]
async fn a_busy_proxy_fits_on_the_page_with_its_repairs() {
    let [east, others] = [(); 2].map(|()| StandIn::plain());
    let bedrock =
        |name, region, url| format!("[providers.{name}]\nkind = 'bedrock'\nregion = '{region}'\nbase_url = '{url}'\n");
    let providers = [
        bedrock("east", "us-east-1", east.url()),
        bedrock("west", "us-west-2", others.url()),
        provider("openai", &others.url()),
    ];
    let routes = "[[routes]]\nmatch = 'sonnet'\nto = [['east/claude-sonnet-4-5', 'west/claude-sonnet-4-5'], 'openai/gpt-4o']\n\
                  [[routes]]\nmatch = 'fast'\nto = 'openai/gpt-4o-mini'";
    let launch = launch().config(NO_RETRIES).config(providers.concat()).config(routes);
    let launch = with_key(launch, "search", "team = 'discovery'\nbudget = { usd = 5, per = 'month' }");
    let launch = with_key(launch, "intern", "team = 'discovery'\nbudget = { usd = 0.05, per = 'day' }");
    let proxy = launch.config("[teams.discovery]\nbudget = { usd = 20, per = 'month' }").start().await;
    others.next(Reply::error(400, "Unknown parameter: 'min_p'."));
    send_as(&proxy, "search", Chat.ask("fast").with("min_p", 0.1)).await;
    east.always(Reply::error(503, "Bedrock is unable to process your request"));
    for turn in 0..120 {
        let (key, model) = [("search", "sonnet"), ("intern", "sonnet"), ("search", "fast")][turn % 3];
        send_as(&proxy, key, Messages.ask(model).saying(&format!("Turn {turn}")).streamed()).await;
    }
    let expected: [(_, &[_]); 3] = [
        ("#repairs", &["openai/gpt-4o-mini refused min_p", "[[models]]"]),
        ("#routes .pool", &["west/claude-sonnet-4-5 healthy weight 1", "standing in"]),
        ("#keys", &["this month"]),
    ];
    check(&mut open(&proxy).await, "overview", &expected).await;
}
