//! What a provider's error means, and how much of it the client gets.

use http::HeaderMap;
use tolmach_filters::{Error, ErrorKind, Protocol, Target};

use crate::replies::*;
use crate::support::*;

fn failure(target: &Target, status: u16, body: Value) -> Error {
    Error::from_upstream(target, status, &HeaderMap::new(), body.to_string().as_bytes(), 0)
}

fn saying(status: u16, message: &str) -> Error {
    failure(&gemini(), status, json!({"error": {"message": message}}))
}

fn shown(error: &Error, protocol: Protocol) -> (u16, Value) {
    let response = error.response(protocol);
    (response.status().as_u16(), serde_json::from_slice::<Value>(response.body()).unwrap()["error"].take())
}

#[test]
fn a_policy_refusal_is_final_and_keeps_its_code() {
    for code in ["misalignment_policy_violation", "bio_policy"] {
        let said = json!({"code": code, "message": "This request was stopped."});
        let failed = sse(&[json!({"type": "response.failed", "response": {"status": "failed", "error": said}})]);
        let in_stream = streamed(Chat).to(&mantle()).try_play(&failed).1.unwrap_err();
        for error in [failure(&gpt(), 403, json!({"error": said})), in_stream] {
            assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::Policy, false));
            assert_eq!(shown(&error, Chat).1["code"], code);
        }
    }
}

#[test]
fn a_403_that_is_not_about_credentials_keeps_its_status_and_reason() {
    for reason in [
        "CachedContent not found (or permission denied)",
        "You do not have permission to access the File abc or it may not exist.",
        "Vertex AI API has not been used in project 1 before or it is disabled.",
        "This API method requires billing to be enabled.",
        "anthropic.claude-opus-5 is not available for this account.",
    ] {
        let (status, error) = shown(&saying(403, reason), Chat);
        assert_eq!((status, &error["message"]), (403, &json!(reason)));
    }
}

#[test]
fn an_error_keeps_its_members_within_its_protocol_less_secrets() {
    let details = json!({"error_code": "thread_not_found"});
    let said =
        json!({"type": "error", "error": {"type": "invalid_request_error", "message": "No", "details": details}});
    assert_eq!(shown(&failure(&anthropic(), 400, said), Messages).1["details"], details);

    let inner = json!({"content_filter_result": {"hate": {"filtered": true}}, "key": "sk-secret-value"});
    let mut error = failure(&gpt(), 400, json!({"error": {"message": "No", "param": "prompt", "innererror": inner}}));
    error.redact("sk-secret-value");
    let (_, body) = shown(&error, Chat);
    assert_eq!(
        (&body["param"], &body["innererror"]["content_filter_result"]),
        (&json!("prompt"), &inner["content_filter_result"])
    );
    assert_lacks(&body.to_string(), "sk-secret-value");
}

#[test]
fn an_overflow_in_other_words_has_true_figures_or_none() {
    for reason in [
        "Invalid request: Your request exceeded model token limit: 262144",
        "Prompt exceeds max length",
        "'max_tokens' is too large: 32000. This model's maximum context length is 32768 tokens and your request has 1500 input tokens",
    ] {
        let error = saying(400, reason);
        assert_eq!(shown(&error, Chat).1["code"], "context_length_exceeded");
        assert!(shown(&error, Messages).1["message"].as_str().unwrap().starts_with("prompt is too long ["));
    }
}

#[test]
fn throttling_under_another_status_is_throttling() {
    let headers =
        HeaderMap::from_iter([("x-amzn-errortype".parse().unwrap(), "ServiceQuotaExceededException".parse().unwrap())]);
    for error in [
        Error::from_upstream(&claude(), 400, &headers, br#"{"message":"Your request exceeds the quota."}"#, 0),
        saying(498, "Flex tier capacity exceeded"),
        failure(&server("m"), 413, json!({"error": {"message": "Request too large", "code": "rate_limit_exceeded"}})),
    ] {
        assert_eq!((error.kind(), error.is_retryable(), shown(&error, Chat).0), (ErrorKind::RateLimited, true, 429));
    }
}

#[test]
fn a_429_that_no_short_wait_can_mend_is_not_throttling() {
    let openai = "Request too large for gpt-4o in organization org-1 on tokens per min (TPM): Limit 30000, \
                  Requested 37313. The input or output tokens must be reduced in order to run successfully.";
    let groq = "Request too large for model `llama` on tokens per minute (TPM): Limit 6000, Requested 10338, \
                please reduce your message size and try again.";
    for (status, message) in [(429, openai), (413, groq)] {
        let error = failure(&gpt(), status, json!({"error": {"message": message, "code": "rate_limit_exceeded"}}));
        assert!(error.exceeds_whole_quota() && !error.is_retryable(), "{message}");
        for protocol in [Chat, Messages] {
            let (status, shown) = shown(&error, protocol);
            assert_eq!((status, &shown["message"]), (429, &json!(message)));
        }
    }
    let daily = json!({"message": "Too many tokens per day, please wait before trying again."});
    assert_eq!(failure(&claude(), 429, daily).kind(), ErrorKind::QuotaSpent);
    for passing in [
        "Rate limit reached for gpt-4o on tokens per min (TPM): Limit 30000, Used 29000, Requested 2000.",
        "Too many tokens, please wait before trying again.",
    ] {
        assert_eq!(saying(429, passing).kind(), ErrorKind::RateLimited);
    }
}

#[test]
fn an_error_in_a_stream_that_a_retry_cannot_mend_is_not_the_providers_failure() {
    for code in ["data_residency_mismatch", "image_too_small", "image_parse_error", "empty_image_file"] {
        let said = json!({"code": code, "message": "No"});
        let failed = sse(&[json!({"type": "response.failed", "response": {"status": "failed", "error": said}})]);
        let error = streamed(Chat).to(&mantle()).try_play(&failed).1.unwrap_err();
        assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::InvalidRequest, false));
    }
    let failed = sse(&[json!({"type": "error", "error": {"type": "billing_error", "message": "No"}})]);
    let error = streamed(Chat).to(&anthropic()).try_play(&failed).1.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::QuotaSpent);
}
