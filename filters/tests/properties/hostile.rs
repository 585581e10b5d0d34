//! Small requests that would cost far more than their size, each refused or kept in proportion.

use http::HeaderMap;
use serde_json::{Value, json};
use tolmach_filters::{Context, Host, Incoming, Protocol};
use tolmach_oracle::pair::{Pair, TARGETS, endpoint, target};

use crate::send;

fn to_invoke(client: Protocol, request: &Value) -> Result<Value, String> {
    let sent = send(Pair { client, target: &TARGETS[0] }, request, &Context::default());
    sent.map(|(_, body)| body).map_err(|error| error.to_string())
}

fn with_tool(schema: Value) -> Value {
    json!({"model": "m", "input": "Hi", "tools": [{"type": "function", "name": "f", "parameters": schema}]})
}

#[test]
fn a_root_that_refers_to_one_large_schema_many_times_is_refused() {
    let shared = json!({"description": "a".repeat(20_000), "required": ["a"]});
    let schema = json!({"anyOf": vec![json!({"$ref": "#/$defs/a"}); 1000], "$defs": {"a": shared}});
    let error = to_invoke(Protocol::Responses, &with_tool(schema)).unwrap_err();
    assert!(error.contains("the tool f") && error.contains("too large"), "{error}");
}

#[test]
fn a_wide_union_keeps_every_property() {
    let properties: Value = (0..3000).map(|at| (format!("p{at}"), json!({}))).collect();
    let request = with_tool(json!({"anyOf": [{"properties": properties}]}));
    let body = to_invoke(Protocol::Responses, &request).unwrap();
    assert!(body["tools"][0]["input_schema"]["properties"] == properties);
}

#[test]
fn a_long_namespace_is_not_copied_for_each_tool() {
    let tools = [json!({"type": "function", "name": "f"})];
    let namespace = json!({"type": "namespace", "name": "n".repeat(257), "tools": tools});
    let request = json!({"model": "m", "input": "Hi", "tools": [namespace]});
    assert!(to_invoke(Protocol::Responses, &request).unwrap_err().contains("256"));
}

#[test]
fn additional_fields_are_limited() {
    let fields: Value = (0..101).map(|at| (format!("f{at}"), 1)).collect();
    let request = json!({"model": "m", "input": "Hi", "bedrock_additional_model_request_fields": fields});
    assert!(to_invoke(Protocol::Responses, &request).unwrap_err().contains("100 fields"));
}

#[test]
fn a_long_title_is_not_copied_for_each_embedding() {
    let request = json!({"model": "m", "input": ["a", "b"], "title": "t".repeat(3000)}).to_string();
    let (endpoint, headers) = (endpoint("/v1/embeddings"), HeaderMap::new());
    let incoming = Incoming::parse(&endpoint, &headers, request.as_bytes()).unwrap();
    let embedder = target(Host::Gemini, "gemini-embedding-001");
    let error = incoming.embed(&embedder, &Context::default()).unwrap_err();
    assert!(error.to_string().contains("title"), "{error}");
}
