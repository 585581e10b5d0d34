//! What is logged of a provider's error.

use http::HeaderMap;
use serde_json::{Value, json};
use tolmach_filters::{Error, Host, Reason};

use crate::support::target;

fn error(status: u16, body: &Value) -> Error {
    let target = target(Host::OpenAiChat, "gpt-5");
    Error::from_upstream(&target, status, &HeaderMap::new(), body.to_string().as_bytes(), 0)
}

fn request(prompt: &str) -> String {
    json!({"model": "gpt-5", "max_tokens": 64000, "messages": [{"role": "user", "content": prompt}]}).to_string()
}

fn reason(message: &str, request: &str) -> Reason {
    error(400, &json!({"error": {"message": message}})).reason(Some(request.as_bytes()))
}

fn kept(message: &str, prompt: &str) -> String {
    reason(message, &request(prompt)).message.unwrap_or_default()
}

#[test]
fn a_message_that_quotes_nothing_is_kept_whole() {
    for message in [
        "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum: 7340032 bytes > 5242880 bytes",
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        "max_tokens: 64000 > 8192, which is the maximum allowed for gpt-5",
        "You don't have a flux capacitor; see https://example.com/billing",
        "请求过于频繁",
    ] {
        assert_eq!(kept(message, "What is the maximum size of this image? Don't guess."), message);
    }
}

#[test]
fn a_large_attachment_does_not_cost_the_message() {
    let request = json!({"text": "Look", "data": "QUJD".repeat(2 << 20)}).to_string();
    let said = reason("image exceeds 5 MB maximum: 8388608 bytes, QUJDQUJDQUJDQUJDQUJDQUJD", &request);
    assert_eq!(said.to_string(), "400: image exceeds 5 MB maximum: 8388608 bytes, …");
}

#[test]
fn a_quotation_is_left_out_however_it_is_escaped_or_cut() {
    let prompt = "Zoë's \"diagnosis\" is\nlupus & gout, PIN 4921, 患者の病名は狼瘡です";
    let escaped = |escape: fn(char) -> String| String::from_iter(prompt.chars().map(escape));
    let mut quotations = vec![
        prompt.to_uppercase(),
        json!(prompt).to_string(),
        json!(json!(prompt).to_string()).to_string(),
        format!("{prompt:?}").replace('"', "'"),
        prompt.escape_default().to_string(),
        prompt.as_bytes().escape_ascii().to_string(),
        prompt.replace([' ', '\n'], ""),
        prompt.replace(' ', "+"),
        prompt.replace('&', "&amp;").replace('"', "&quot;").replace('\'', "&#39;"),
        String::from_iter(prompt.bytes().map(|byte| format!("%{byte:02X}"))),
        String::from_iter(prompt.bytes().map(|byte| format!("{byte:02x}"))),
        escaped(|letter| format!("\\u{:04x}", u32::from(letter))),
        escaped(|letter| format!("&#{};", u32::from(letter))),
    ];
    for (cut, _) in prompt.char_indices() {
        let (start, end) = prompt.split_at(cut);
        quotations.extend([start.to_owned(), end.to_owned(), format!("{start}..."), format!("'{start}")]);
    }
    // Python's clients escape all that is not ASCII.
    let in_ascii =
        |letter: char| if letter.is_ascii() { letter.into() } else { format!("\\u{:04x}", u32::from(letter)) };
    let as_arguments = request(&json!({"note": prompt}).to_string());
    for request in [request(prompt), request(prompt).chars().map(in_ascii).collect(), as_arguments] {
        for quotation in &quotations {
            let said = reason(&format!("Frobnication refused for {quotation} at offset 12"), &request).to_string();
            assert!(said.starts_with("400: Frobnication refused for"), "{said}");
            for part in ["zoë", "dia", "sis", "lup", "pus", "gout", "pin", "492", "921", "患者", "狼瘡", "5a", "90"]
            {
                assert!(!said.to_lowercase().contains(part), "{quotation:?} gave {said:?}");
            }
        }
    }
}

#[test]
fn a_long_run_of_common_words_is_a_quotation_too() {
    let prompt = "please cancel the order of the first user";
    assert_eq!(kept(&format!("Blocked: {prompt} (category 7)"), prompt), "Blocked: … (category 7)");
}

#[test]
fn a_prompts_numbers_are_left_out_and_those_of_settings_stay() {
    let tool_use = r#"{"messages":[{"content":[{"input":{"card":4111111111111111,"max_tokens":-7.25e11}}]}]}"#;
    for (request, message, expected) in [
        (r#"{"input":[15339,1917,374]}"#, "Invalid input_value=[15339, 1917, 374] given", "Invalid … given"),
        (r#"{"input":[[15339],[1917]],"dimensions":256}"#, "Invalid 1917 for 256", "Invalid … for 256"),
        (r#"{"input":15339}"#, "Invalid 15339 given", "Invalid … given"),
        (tool_use, "Invalid card=4111111111111111 or -7.25e11 given", "Invalid … or … given"),
        (r#"{"messages":[{"a":"]}"}],"max_tokens":64000}"#, "64000 > 8192", "64000 > 8192"),
        (r#"{"inferenceConfig":{"maxTokens":64000}}"#, "64000 > 8192", "64000 > 8192"),
        (r#"{"generationConfig":{"responseSchema":{"const":4921}}}"#, "Invalid 4921", "Invalid …"),
    ] {
        assert_eq!(reason(message, request).message.unwrap(), expected);
    }
    let too_many = format!(r#"{{"input":[{}7654]}}"#, "15339,".repeat(300_000));
    assert_eq!(reason("Invalid 7654", &too_many).message.unwrap(), "Invalid …");
}

#[test]
fn what_the_model_wrote_is_left_out() {
    assert_eq!(kept("Failed to parse input at pos 0: Zoe has lupus", "Hi"), "Failed to parse input at … 0: … has …");
    let in_stream = error(500, &json!({"error": {"message": "Internal server error after Zoe has lupus"}}));
    assert_eq!(in_stream.reason(None).message.unwrap(), "Internal server error after … has …");
}

#[test]
fn an_error_inside_another_is_read() {
    let inner = json!({"error": {"message": "Tenant quota frozen", "input": "lupus"}}).to_string();
    let outer = json!({"error": {"message": "Provider returned error", "metadata": {"raw": inner}}});
    let said = error(400, &outer).reason(Some(request("lupus").as_bytes()));
    assert_eq!(said.message.unwrap(), "Provider returned error: Tenant quota frozen");
}

#[test]
fn the_status_and_code_are_the_providers_own() {
    let said = |status, body| error(status, &body).reason(Some(request("my lupus").as_bytes()));
    let overloaded =
        said(529, json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}));
    assert_eq!(overloaded.to_string(), "529 overloaded_error: Overloaded");
    let refused = said(401, json!({"error": {"code": "invalid_api_key", "message": "Wrong key sk-12***34"}}));
    assert_eq!((refused.status, refused.code.as_deref()), (Some(401), Some("invalid_api_key")));
    assert!(!refused.to_string().contains("sk-"));
    for code in ["lupus", "two words", "a\nb"] {
        assert_eq!(said(400, json!({"error": {"code": code, "message": "No"}})).code, None);
    }
}

#[test]
fn a_message_is_one_short_line() {
    let said = kept(&format!("a\r\nb \u{1b}[2J {}", "word € ".repeat(10_000)), "Hi");
    assert!(said.starts_with("a b … word €") && said.len() <= 400, "{said}");
}
