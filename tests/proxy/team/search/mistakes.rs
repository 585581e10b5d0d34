//! What people get wrong when they set a search target up, and what they are told.

use super::*;

#[tokio::test]
async fn a_query_in_a_copied_address_does_not_replace_the_models() {
    let engine = StandIn::plain();
    engine.always(searxng_results());
    let config = format!("[search]\nsearxng = '{}/search?q=<query>&language=de&format=html'\n", engine.url());
    let Setup { proxy, engine, upstream: _upstream } = Setup::start(config, engine).await;
    assert_searched_answer(&proxy.ask(&with_search(Messages.ask("to-invoke"))).await);
    assert_eq!(engine.take_one().path, "/search?language=de&q=tide+%22times%22+%26+more&format=json");
}

#[tokio::test]
async fn a_searxng_that_refuses_is_explained() {
    let Setup { proxy, engine, upstream: _upstream } = Setup::searxng("").await;
    for (status, code, advice) in [
        (403, "unavailable", "`search.formats`"),
        (429, "too_many_requests", "its limiter"),
        (308, "unavailable", "redirects are not followed"),
    ] {
        engine.always(Reply::whole(status, "<html>"));
        let message = proxy.send(with_search(Messages.ask("to-invoke"))).await.json();
        assert_eq!(message["content"][2]["content"]["error_code"], code);
        assert_contains(&proxy.logged(advice).await, advice);
    }
}

#[tokio::test]
async fn a_misplaced_address_is_refused_with_advice_and_not_quoted() {
    for (table, advice) in [
        ("to = 'http://me:hidden@127.0.0.1:1'", "for a SearXNG, set `searxng"),
        ("to = 'searxng/search'", "for a SearXNG, set `searxng"),
        ("searxng = 'http://me:hidden@127.0.0.1:1'", "SearXNG asks for none"),
    ] {
        let refusal = refusal_to_start(&launch().config(format!("[search]\n{table}"))).await;
        assert_contains(&refusal, advice);
        assert!(!refusal.contains("hidden"), "{refusal}");
    }
}

#[tokio::test]
async fn a_search_target_without_its_key_is_warned_of() {
    let keyless = || launch().config("[search]\nto = 'google/gemini-3-flash-preview'");
    for (launch, is_warned) in [(keyless(), true), (keyless().env("GEMINI_API_KEY", "made-up"), false)] {
        let output = launch.run(&["check", "--config", "tolmach.toml"], "").await;
        let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(report.contains("searches will fail: the credentials of provider `google`"), is_warned, "{report}");
    }
}
