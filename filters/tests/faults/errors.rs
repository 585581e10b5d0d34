use http::HeaderMap;
use tolmach_filters::{Error, ErrorKind, Protocol};

use crate::replies::*;
use crate::support::*;

fn upstream(status: u16, headers: &[(&'static str, &str)], body: Value) -> Error {
    let headers: HeaderMap =
        headers.iter().map(|(name, value)| (http::HeaderName::from_static(name), value.parse().unwrap())).collect();
    Error::from_upstream(&claude(), status, &headers, body.to_string().as_bytes(), 1_445_412_470)
}

fn shown(error: &Error, protocol: Protocol) -> (u16, Value, HeaderMap) {
    let (head, body) = error.response(protocol).into_parts();
    let mut body: Value = serde_json::from_slice(&body).unwrap();
    (head.status.as_u16(), if protocol.is_bedrock() { body } else { body["error"].take() }, head.headers)
}

#[test]
fn an_overflow_is_said_in_the_words_that_each_client_acts_on() {
    for (reason, opening) in [
        (
            "The input token count (1250074) exceeds the maximum number of tokens allowed (1048576).",
            "prompt is too long: 1250074 tokens > 1048576 maximum [",
        ),
        (
            "This model's maximum context length is 128,000 tokens. However, you requested 130000 tokens.",
            "prompt is too long: 130000 tokens > 128000 maximum [",
        ),
        (
            "This model's maximum prompt length is 131072 but the request contains 150000 tokens.",
            "prompt is too long: 150000 tokens > 131072 maximum [",
        ),
        ("Input is too long for requested model.", "prompt is too long [Input is"),
        ("prompt is too long: 9 tokens > 8 maximum", "prompt is too long: 9 tokens > 8 maximum"),
    ] {
        let error = upstream(400, &[], json!({"error": {"message": reason}}));
        assert!(!error.is_retryable());
        let (status, body, _) = shown(&error, Messages);
        assert_eq!((status, &body["type"]), (400, &json!("invalid_request_error")));
        assert!(body["message"].as_str().unwrap().starts_with(opening), "{body}");
        assert_eq!(shown(&error, Chat).1["code"], "context_length_exceeded");
    }
    let stream =
        [text_streams("Half")[1].1.clone(), aws_exception("validationException", "Input is too long")].concat();
    let events = events(&streamed(Responses).to(&nova()).try_play(&stream).0);
    assert_eq!(events.last().unwrap()["response"]["error"]["code"], "context_length_exceeded");
}

#[test]
fn status_and_type_come_before_wording() {
    let throttled = upstream(
        429,
        &[("x-amzn-errortype", "ThrottlingException:x"), ("x-amz-retry-after", "1500")],
        json!({"message": "Too many input tokens"}),
    );
    for protocol in Protocol::ALL {
        let (status, body, headers) = shown(&throttled, protocol);
        assert_eq!(
            (status, &body["message"], headers["retry-after"].to_str().unwrap()),
            (429, &json!("Too many input tokens"), "2")
        );
    }
    let google = upstream(429, &[], json!([{"error": {"message": "Quota", "details": [{"retryDelay": "45.8s"}]}}]));
    assert_eq!(shown(&google, Chat).2["retry-after"], "46");
    assert_eq!(shown(&google, Gemini).1["details"][0]["retryDelay"], "46s");
    assert_eq!(
        upstream(503, &[("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT")], json!({})).retry_after().unwrap().as_secs(),
        10
    );
    assert_eq!(shown(&upstream(429, &[], json!({})), Responses).2["retry-after"], "1");

    let overloaded = upstream(529, &[], json!({"error": {"message": "Overloaded"}}));
    assert_eq!(Protocol::ALL.map(|protocol| shown(&overloaded, protocol).0), [503, 529, 503, 503, 503, 503]);
    for (status, anthropic, google, retryable) in [
        (400, "invalid_request_error", "INVALID_ARGUMENT", false),
        (402, "billing_error", "RESOURCE_EXHAUSTED", false),
        (404, "not_found_error", "NOT_FOUND", false),
        (408, "timeout_error", "DEADLINE_EXCEEDED", true),
        (413, "request_too_large", "INVALID_ARGUMENT", false),
        (424, "api_error", "INTERNAL", true),
        (500, "api_error", "INTERNAL", true),
    ] {
        let error = upstream(status, &[], json!({"detail": "Because"}));
        assert_eq!((shown(&error, Chat).0, error.message(), error.is_retryable()), (status, "Because", retryable));
        assert_eq!(
            (&shown(&error, Messages).1["type"], &shown(&error, Gemini).1["status"]),
            (&json!(anthropic), &json!(google))
        );
    }
    for spent in [
        upstream(429, &[], json!({"error": {"code": "insufficient_quota"}})),
        upstream(500, &[("x-should-retry", "false")], json!({})),
    ] {
        assert_eq!(shown(&spent, Chat).2["x-should-retry"], "false");
    }
    assert_eq!(shown(&upstream(999, &[], json!({})), Chat).0, 502);
    assert_has(upstream(302, &[], json!({})).message(), "redirects are not followed");
    assert_eq!(
        upstream(400, &[], json!({"message": "Invalid `signature` in `thinking` block"})).kind(),
        ErrorKind::BadSignature
    );
}

#[test]
fn a_refusal_of_our_credentials_is_put_in_our_own_words() {
    for (status, said, kind, kept) in [
        (
            403,
            "The request signature does not match. x-amz-security-token:MARKER",
            ErrorKind::Credentials,
            "AWS credentials",
        ),
        (401, "Incorrect API key provided: MARKER", ErrorKind::Credentials, "not at fault"),
        (400, "API key not valid: MARKER", ErrorKind::Credentials, "were refused"),
        (403, "The security token MARKER is expired", ErrorKind::ExpiredCredentials, "have expired"),
        (403, "You don't have access to the model MARKER", ErrorKind::Credentials, "enable it"),
        (
            403,
            "User: MARKER is not authorized to perform: bedrock:InvokeModel on resource: arn:aws:bedrock:::model/x because no",
            ErrorKind::Credentials,
            "bedrock:InvokeModel on arn:aws:bedrock:::model/x;",
        ),
    ] {
        let error = upstream(status, &[], json!({"message": said}));
        assert_eq!((error.kind(), error.is_retryable()), (kind, false));
        assert_has(error.message(), kept);
        assert_lacks(error.message(), "MARKER");
    }
    let mut echoed = upstream(500, &[], json!({"message": "Bad header MARKER"}));
    echoed.redact("");
    echoed.redact("MARKER");
    assert_eq!(echoed.to_string(), "Bad header [redacted]");
}

#[test]
fn a_member_that_a_strict_client_cannot_parse_is_left_out_and_the_rest_arrives() {
    let said_with = |limit: &str| {
        let body = format!(r#"{{"error":{{"message":"Too hot","limit":{limit},"unit":"K"}}}}"#);
        shown(&Error::from_upstream(&server("qwen3"), 400, &HeaderMap::new(), body.as_bytes(), 0), Chat).1
    };
    assert_eq!(said_with("2")["limit"], 2);
    for limit in ["1e999", r#"{"range":[0,-1e999]}"#, &("[".repeat(127) + &"]".repeat(127))] {
        let error = said_with(limit);
        assert_eq!((&error["message"], &error["unit"], error.get("limit")), (&json!("Too hot"), &json!("K"), None));
    }
}
