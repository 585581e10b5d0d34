//! What Bedrock's clients need of the proxy itself: their ways to give a key, their headers, and metering.

use crate::prelude::*;

fn signed_by(access_key_id: &str, request: Request) -> Request {
    let scope = format!("{access_key_id}/20270102/us-east-1/bedrock/aws4_request");
    let signature = format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=00");
    request.header("authorization", &signature).header("x-amz-date", "20270102T000000Z")
}

fn behind_key(key: &str, request: Request) -> Request {
    Request { path: format!("/key/{key}{}", request.path), ..request }
}

#[tokio::test]
async fn a_key_comes_as_a_token_as_an_access_key_id_or_in_the_path_and_goes_no_further() {
    let upstream = StandIn::plain();
    let launch = launch().env("TOLMACH_API_KEY", "sesame").config("access_log = 'json'");
    let proxy = launch.upstream(&upstream).start().await;
    let ask = Converse.ask("to-converse");
    let ways = |key| {
        [ask.request().bearer(key), signed_by(key, ask.request()), behind_key(key, signed_by("AKID", ask.request()))]
    };
    for request in ways("sesame") {
        ask.read(&proxy.send(request).await).assert_whole();
        assert!(!format!("{:?}", upstream.take_one()).contains("sesame"));
    }
    for request in ways("barley") {
        let refusal = ask.read(&proxy.send(request).await);
        assert!(!refusal.assert_error(401).contains("barley"));
        assert_eq!(refusal.header("x-amzn-errortype"), Some("AccessDeniedException"));
    }
    let unknown = proxy.send(behind_key("sesame", Request::post("/model/m/novel", "{}"))).await;
    assert_eq!((unknown.status, unknown.header("x-amzn-errortype")), (404, Some("ResourceNotFoundException")));
    assert!(!unknown.text().contains("sesame") && !json!(proxy.records(7).await).to_string().contains("sesame"));
}

#[tokio::test]
async fn a_misplaced_key_in_the_path_is_not_repeated() {
    let (_upstream, proxy) = start("access_log = 'json'").await;
    let places = ["/v1/key/sesame", "//key/sesame", "/Key/sesame", "/key/sesame/key/sesame", "/v1/chat/key/sesame"];
    for place in places {
        let reply = proxy.send(Request::post(&format!("{place}/model/m/converse"), "{}")).await;
        assert_eq!((reply.status, reply.text().contains("sesame")), (404, false), "{reply:?}");
        assert_contains(&reply.text(), "ey/... here");
    }
    assert!(!json!(proxy.records(places.len()).await).to_string().contains("sesame"));
}

#[tokio::test]
async fn without_a_key_any_signature_will_do_and_boto3_needs_no_content_type() {
    let (_upstream, proxy) = start("").await;
    let ask = Invoke.ask("to-gemini");
    let mut untyped = ask.request();
    untyped.headers.remove("content-type");
    assert_eq!(proxy.send(&untyped).await.status, 415);

    let outcome = ask.read(&proxy.send(signed_by("ANYONE", untyped)).await);
    outcome.assert_whole();
    assert_eq!(outcome.header("x-amzn-bedrock-output-token-count"), Some("20"));
}

#[tokio::test]
async fn another_vendors_body_is_signed_relayed_and_charged() {
    let (upstream, proxy) = start("access_log = 'json'").await;
    let (body, answer) = (r#"{"prompt": "Hi"}"#, json!({"generation": "Hello"}));
    let reply = Reply::json(200, answer.clone()).header("x-amzn-bedrock-input-token-count", "1000");
    upstream.next(reply.header("x-amzn-bedrock-output-token-count", "7"));

    let received = proxy.send(Request::post("/model/aws%2Fus.meta.llama3-3-70b-instruct-v1%3A0/invoke", body)).await;
    assert_eq!((received.status, received.json()), (200, answer));
    assert_eq!(upstream.take_one().text(), body);
    let record = &proxy.records(1).await[0];
    assert_eq!((&record["input"], &record["output"]), (&json!(1000), &json!(7)));
    assert!(record["cost_usd"].as_f64() > Some(0.0), "{record}");
}

#[tokio::test]
async fn a_proxy_that_is_its_own_bedrock_names_the_variable_that_may_be_to_blame() {
    let mut proxy = launch().start().await;
    let provider = format!("[providers.me]\nkind = 'bedrock'\nregion = 'us-east-1'\nbase_url = '{}'", proxy.url());
    proxy.reconfigure(format!("{provider}\n[[routes]]\nmatch = 'circle'\nto = ['me/us.amazon.nova-pro-v1:0']"));
    proxy.signal("HUP");
    until("the route to load", async || proxy.send(Request::get("/v1/models")).await.text().contains("circle")).await;
    let outcome = proxy.ask(&Converse.ask("circle")).await;
    assert_contains(outcome.assert_error(400), "AWS_ENDPOINT_URL_BEDROCK_RUNTIME");
}
