//! A request's id, and the reasons that it finds in the log.

use std::collections::HashSet;

use crate::prelude::*;

pub const ID: &str = "x-tolmach-request-id";

#[tokio::test]
async fn every_response_has_an_id_of_its_own_which_its_log_line_has_too() {
    let (_upstream, proxy) = start("access_log = 'json'").await;
    let mut requests = Vec::from_iter(every_ask("to-invoke").chain(every_ask("echo")).map(|ask| ask.request()));
    requests.extend([
        Request::get("/v1/models"),
        Request::get("/nowhere"),
        Request::post("/v1/embeddings", json!({"model": "to-chat", "input": "Hi"})),
        Request::post("/v1/messages", "{").header(ID, "chosen-by-the-client"),
    ]);
    let (count, mut ids) = (requests.len(), HashSet::new());
    for request in requests {
        ids.insert(proxy.send(request).await.headers[ID].to_str().unwrap().to_owned());
    }
    assert_eq!(ids.len(), count);
    let records = proxy.records(count).await;
    assert_eq!(HashSet::from_iter(records.iter().map(|record| record["id"].as_str().unwrap().to_owned())), ids);
}

#[tokio::test]
async fn the_proxys_own_refusal_is_logged_under_the_id_in_its_text() {
    let (_upstream, proxy) = start("").await;
    let outcome = proxy.ask(&Chat.ask("to-invoke").with("messages", "a private prompt")).await;
    let id = outcome.header(ID).unwrap();
    assert_contains(outcome.assert_error(400), id);
    assert_contains(&proxy.logged(id).await, r#"cause="messages: expected an array""#);
}

#[tokio::test]
async fn each_failed_attempt_has_the_providers_status_code_and_message() {
    let (upstream, proxy) = start(&format!("access_log = 'json'\n{QUICK_RETRIES}")).await;
    let refusal = |status, code, message| {
        Reply::json(status, json!({"message": message})).header("x-amzn-errortype", &format!("{code}:http://x/"))
    };
    upstream.next(refusal(529, "ServiceUnavailableException", "Shard 7 is rebalancing"));
    upstream.next(refusal(400, "ValidationException", "image exceeds 5 MB maximum"));
    proxy.send(Chat.ask("to-invoke").saying("What is in this image?").request()).await;
    let record = &proxy.records(1).await[0];
    let told =
        |number: usize| json!(["attempt", "status", "code", "message"].map(|key| &record["reasons"][number][key]));
    assert_eq!(told(0), json!([1, 529, "ServiceUnavailableException", "Shard 7 is rebalancing"]));
    assert_eq!(told(1), json!([2, 400, "ValidationException", "image exceeds 5 MB maximum"]));
    assert_eq!(record["cause"], "image exceeds 5 MB maximum");
}

#[tokio::test]
async fn the_clients_own_id_is_logged_as_bounded_text() {
    let (_upstream, proxy) = start("").await;
    let long = format!("a\" status=500 {}", "x".repeat(5000));
    proxy.send(Chat.ask("to-invoke").request().header("x-request-id", &long)).await;
    let expected = format!(" client_request_id={:?} protocol=", &long[..128]);
    assert_contains(&proxy.logged("client_request_id").await, &expected);
}

#[tokio::test]
async fn embeddings_have_their_reasons_too() {
    let (upstream, proxy) = start("").await;
    upstream.next(Reply::error(400, "Cannot embed lupus in 7 dimensions"));
    let reply = proxy.send(Request::post("/v1/embeddings", json!({"model": "to-chat", "input": "lupus"}))).await;
    let id = reply.headers[ID].to_str().unwrap();
    assert_contains(&reply.text(), id);
    assert_contains(&proxy.logged(id).await, ": Cannot embed … in 7 dimensions");
}

#[tokio::test]
async fn a_setting_keeps_only_the_codes() {
    let (upstream, proxy) = start("log_errors = 'codes'").await;
    upstream.next(Reply::json(400, json!({"error": {"code": "bad_image", "message": "Too blurred"}})));
    let outcome = proxy.ask(&Chat.ask("to-chat")).await;
    assert_contains(outcome.assert_error(400), "Too blurred");
    let line = proxy.logged(outcome.header(ID).unwrap()).await;
    assert!(line.ends_with(" 400 bad_image\"") && !line.contains("blurred"), "{line}");
}

#[tokio::test]
async fn bedrocks_clients_get_the_proxys_id_where_no_provider_gave_one() {
    let (_upstream, proxy) = start("").await;
    let converse = |model: &str, operation: &str, messages: &Value| {
        Request::post(&format!("/model/{model}/{operation}"), json!({"messages": messages}))
    };
    let hello = json!([{"role": "user", "content": [{"text": "Hi"}]}]);
    for (operation, messages) in [("converse", &hello), ("converse-stream", &hello), ("converse", &json!(1))] {
        let reply = proxy.send(converse("echo", operation, messages)).await;
        assert_eq!(reply.headers["x-amzn-requestid"], reply.headers[ID]);
    }
    let reply = proxy.send(converse("to-invoke", "converse", &hello)).await;
    assert_ne!(reply.headers["x-amzn-requestid"], reply.headers[ID]);
}
