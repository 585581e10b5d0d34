//! A route passes over a target that cannot take the request.

use crate::prelude::*;

const BLIND: &str = "aws/us.deepseek.r1-v1:0";
const TOO_LONG: &str = "prompt is too long: 250000 tokens > 200000 maximum";

fn route(targets: &[&str], more: &str) -> String {
    format!("[[routes]]\nmatch = 'mine'\nto = {targets:?}\n{more}\n")
}

fn with_image(model: &str) -> Ask {
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}});
    Chat.ask(model).with("messages", json!([{"role": "user", "content": [image]}]))
}

#[tokio::test]
async fn an_image_goes_to_the_next_target_that_sees() {
    let targets = [BLIND, "aws/openai.gpt-oss-120b-1:0", &Form::Gemini.target("")];
    let (upstream, proxy) = start(&route(&targets, "")).await;
    let outcome = proxy.ask(&with_image("mine").streamed()).await;
    outcome.assert_whole();
    assert_eq!(outcome.header("x-tolmach-attempts"), Some("1"));
    let seen = upstream.take_one();
    assert!(seen.form == Form::Gemini && seen.text().contains("iVBORw0KGgo="));

    proxy.ask(&Chat.ask("mine")).await.assert_whole();
    assert_contains(&upstream.take_one().path, "deepseek");
}

#[tokio::test]
async fn if_no_target_can_take_it_the_client_hears_why_the_first_cannot() {
    let (upstream, proxy) = start(&route(&[BLIND, "aws/openai.gpt-oss-120b-1:0"], "")).await;
    assert_contains(proxy.ask(&with_image("mine")).await.assert_error(400), "deepseek.r1-v1:0: it reads no images");
    assert_eq!(upstream.requests(), 0);
}

#[tokio::test]
async fn what_a_key_may_not_ask_of_the_first_target_does_not_go_to_the_next() {
    let targets = [Form::Chat.target(""), Form::Gemini.target("")];
    let config = route(&[&targets[0], &targets[1]], "[keys.a]\nkey = { env = 'CLIENT_KEY' }");
    let (upstream, key) = (StandIn::plain(), "a-key-0123456789abcdef0123456789abcdef");
    let proxy = launch().env("CLIENT_KEY", key).config(config).upstream(&upstream).start().await;
    let reply = proxy.send(Chat.ask("mine").with("models", json!(["other"])).request().bearer(key)).await;
    assert_eq!((reply.status, upstream.requests()), (403, 0));
}

#[tokio::test]
async fn no_request_gets_round_a_guardrail_by_what_it_holds() {
    let upstream = StandIn::plain();
    let guarded = format!(
        "[providers.guarded]\nkind = 'bedrock'\nregion = 'us-east-1'\nbase_url = '{}'\n\
         guardrail = {{ id = 'house', version = '1' }}\n",
        upstream.url()
    );
    let (blind, open, seeing) =
        ("guarded/us.deepseek.r1-v1:0", Form::Gemini.target(""), "guarded/us.amazon.nova-pro-v1:0");
    let config = guarded
        + &route(&[blind, &open], "next_if_too_long = true")
        + &route(&[blind, &open, seeing], "").replace("mine", "longer");
    let proxy = launch().config(config).upstream(&upstream).start().await;

    assert_contains(proxy.ask(&with_image("mine")).await.assert_error(400), "it reads no images");
    upstream.next(Reply::error(400, TOO_LONG));
    proxy.ask(&Chat.ask("mine")).await.assert_error(400);
    assert_eq!(upstream.take_one().form, Form::Converse);

    proxy.ask(&with_image("longer")).await.assert_whole();
    assert_eq!(upstream.take_one().json()["guardrailConfig"]["guardrailIdentifier"], "house");
}

#[tokio::test]
async fn a_prompt_that_is_too_long_goes_on_only_where_the_route_says_so() {
    let targets = [Form::Messages.target(""), Form::Gemini.target("")];
    for goes_on in [false, true] {
        let (upstream, proxy) =
            start(&route(&[&targets[0], &targets[1]], &format!("next_if_too_long = {goes_on}"))).await;
        upstream.respond_with(|seen| match seen.form == Form::Messages && seen.text().contains("Long") {
            true => Reply::error(400, TOO_LONG),
            false => Reply::default(),
        });
        // Enough to cool a target down, if this were its fault.
        for (number, ask) in every_ask("mine").enumerate() {
            let outcome = proxy.ask(&ask.saying(&format!("Long {number}"))).await;
            if goes_on {
                outcome.assert_whole();
            } else {
                outcome.assert_error(400);
            }
            assert_eq!(upstream.take().len(), 1 + usize::from(goes_on));
        }
        assert_eq!(proxy.ask(&Chat.ask("mine")).await.header("x-tolmach-provider"), Some("anthropic"));
    }
}

#[tokio::test]
async fn a_conversation_stays_where_it_fits_until_it_is_too_long_there_too() {
    let targets = [Form::Messages.target(""), Form::Gemini.target("")];
    let (upstream, proxy) = start(&route(&[&targets[0], &targets[1]], "next_if_too_long = true")).await;
    upstream.next(Reply::error(400, TOO_LONG));
    proxy.ask(&Messages.ask("mine").turns(["Long"])).await.assert_whole();
    upstream.take();

    let later = Messages.ask("mine").turns(["Long", "Yes", "More"]);
    proxy.ask(&later).await.assert_whole();
    assert_eq!(upstream.take_one().form, Form::Gemini);

    upstream.always(Reply::error(400, TOO_LONG));
    assert_contains(proxy.ask(&later).await.assert_error(400), "prompt is too long");
}
