//! Classifies a provider's failure: by status and type first, and only then by wording.

use std::time::{Duration, UNIX_EPOCH};

use http::HeaderMap;

use super::{Error, ErrorKind};
use crate::json::{Document, Json, Kind};
use crate::{Host, Target};

const MAX_MESSAGE_CHARS: usize = 4000;

/// The statuses that error types stand for when they arrive inside a 200. In lower case.
const TYPE_STATUSES: [(u16, &[&str]); 8] = [
    (429, &["throttl", "rate_limit", "resource_exhausted", "insufficient_quota", "modelnotready"]),
    (503, &["overloaded", "unavailable"]),
    (504, &["timeout", "deadline"]),
    (401, &["authentication", "unauthenticated"]),
    (403, &["permission", "accessdenied"]),
    (404, &["not_found", "notfound"]),
    (413, &["too_large"]),
    (400, &["invalid", "validation", "context_length"]),
];

const OVERFLOW_WORDING: [&str; 13] = [
    "context_length_exceeded",
    "maximum prompt length",
    "reduce the length of the messages",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "context length",
    "context window",
    "context size",
    "too many input tokens",
    "too_many_prompt_tokens",
    "exceeds the maximum number of tokens",
    "input tokens exceeded",
];

const SPENT_WORDING: [&str; 3] = ["insufficient_quota", "credit balance is too low", "api usage limits"];

const BAD_KEY_WORDING: [&str; 4] = ["api key not valid", "api key expired", "incorrect api key", "invalid api key"];

/// What the various error bodies have in common.
#[derive(Default)]
struct Report {
    status: Option<u16>,
    /// Every type, code and status word, in lower case.
    types: String,
    code: Option<String>,
    message: String,
    delay: Option<Duration>,
}

impl Error {
    /// Reads a provider's reply that is not a success. `now` is in Unix seconds.
    ///
    /// A refusal of the caller's credentials is put in our own words, since providers echo keys
    /// and signed headers in theirs.
    pub fn from_upstream(target: &Target, status: u16, headers: &HeaderMap, body: &[u8], now: u64) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let mut report = Report::of_bytes(body);
        report.status = Some(status);
        report.add_type(header("x-amzn-errortype").and_then(|kind| kind.split(':').next()).unwrap_or_default());

        let milliseconds = header("retry-after-ms").or(header("x-amz-retry-after")).and_then(seconds);
        let date = |text| httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok();
        let until = |text| Some(date(text)?.saturating_sub(Duration::from_secs(now)));
        let retry_after = header("retry-after").and_then(|text| seconds(text).or_else(|| until(text)));
        report.delay = milliseconds.map(|delay| delay / 1000).or(retry_after).or(report.delay);

        let mut error = report.classify(Some(target));
        error.0.is_final |= header("x-should-retry") == Some("false");
        error
    }

    /// Reads an error object that came inside a 200.
    pub(crate) fn in_reply(error: Json<'_>) -> Self {
        Report::of(error).classify(None)
    }

    /// Reads an exception frame of an AWS event stream.
    pub(crate) fn exception(name: &[u8], payload: &[u8]) -> Self {
        let mut report = Report::of_bytes(payload);
        report.add_type(&String::from_utf8_lossy(name));
        report.classify(None)
    }
}

impl Report {
    fn of_bytes(body: &[u8]) -> Self {
        match Document::from_bytes(body) {
            Ok(document) => Self::of(document.root()),
            Err(_) => Self { message: String::from_utf8_lossy(body).trim().to_owned(), ..Self::default() },
        }
    }

    fn of(body: Json<'_>) -> Self {
        let body = body.items().next().unwrap_or(body);
        let error = Some(body.get("error")).filter(|error| error.kind() == Kind::Object).unwrap_or(body);
        let string = |value: Json<'_>| value.as_text().decode().into_owned();

        let keys = ["message", "Message", "detail", "error", "originalMessage"];
        let said = keys.into_iter().map(|key| error.get(key)).find(|value| !value.is_empty()).unwrap_or(error);
        let mut message = if said.kind() == Kind::String { string(said) } else { said.raw().to_owned() };
        // OpenRouter's own message only says that the provider behind it failed.
        if let Some(cause) = error.get("metadata").get("raw").as_text().filled() {
            message = format!("{message}: {}", cause.decode());
        }

        let statuses = ["code", "status_code", "status"].into_iter().filter_map(|key| error.get(key).as_count());
        let mut delays = error.get("details").items().map(|detail| detail.get("retryDelay").word());
        let mut report = Self {
            status: statuses.filter_map(|code| u16::try_from(code).ok()).find(|code| (400..600).contains(code)),
            types: String::new(),
            code: error.get("code").as_text().filled().map(|code| format!("{:.64}", code.decode())),
            message,
            delay: delays.find_map(|delay| seconds(delay.strip_suffix('s')?)),
        };
        ["type", "code", "status", "__type"].into_iter().for_each(|key| report.add_type(error.get(key).word()));
        report
    }

    fn add_type(&mut self, word: &str) {
        self.types.extend([" ", &word.to_ascii_lowercase()]);
    }

    fn classify(self, target: Option<&Target>) -> Error {
        let by_type = || TYPE_STATUSES.iter().find(|(_, words)| words.iter().any(|word| self.types.contains(word)));
        let status = self.status.or_else(|| by_type().map(|(status, _)| *status)).unwrap_or(502);
        let message = match self.message.as_str() {
            "" | "null" | "{}" => {
                format!("the provider failed with status {status}{}", self.types.trim_end())
            }
            message => format!("{message:.MAX_MESSAGE_CHARS$}"),
        };
        let words = format!("{} {}", self.types, message.to_lowercase());
        let says = |wording: &[&str]| wording.iter().any(|phrase| words.contains(phrase));

        let kind = match status {
            ..400 => {
                return Error::upstream(format!("the provider answered {status}; redirects are not followed"));
            }
            // OpenRouter refuses one prompt with the status of a missing permission.
            403 if says(&["requires moderation", "was flagged"]) => ErrorKind::InvalidRequest,
            401 | 403 => return refused_credentials(target, status, &message, &words),
            400 if says(&BAD_KEY_WORDING) || says(&["expiredtoken", "invalidsignatureexception"]) => {
                return refused_credentials(target, status, &message, &words);
            }
            400 | 429 if says(&SPENT_WORDING) => ErrorKind::QuotaSpent,
            400 if says(&["user location is not supported"]) => ErrorKind::Permission,
            429 => ErrorKind::RateLimited,
            400 if says(&["throttlingexception"]) => {
                return self.into_error(ErrorKind::RateLimited, 429, message);
            }
            400 | 413 | 422 if says(&OVERFLOW_WORDING) => {
                return self.into_error(ErrorKind::ContextOverflow, 400, message);
            }
            400 if is_about_reasoning(&words) => ErrorKind::BadSignature,
            402 => ErrorKind::QuotaSpent,
            404 => ErrorKind::NotFound,
            413 => ErrorKind::TooLarge,
            408 | 504 => ErrorKind::Timeout,
            503 | 529 => return self.into_error(ErrorKind::Overloaded, 503, message),
            600.. => return self.into_error(ErrorKind::Upstream, 502, message),
            424 | 500.. => ErrorKind::Upstream,
            _ => ErrorKind::InvalidRequest,
        };
        self.into_error(kind, status, message)
    }

    fn into_error(self, kind: ErrorKind, status: u16, message: String) -> Error {
        let mut error = Error::new(kind, message).with_status(status);
        (error.0.code, error.0.retry_after, error.0.is_providers) = (self.code, self.delay, true);
        error
    }
}

fn is_about_reasoning(words: &str) -> bool {
    let signature = words.contains("signature") && (words.contains("thinking") || words.contains("thought"));
    let phrases = ["encrypted_content", "encrypted content", "redacted_thinking", "prefix_mismatch"];
    signature || phrases.iter().any(|phrase| words.contains(phrase))
}

fn refused_credentials(target: Option<&Target>, status: u16, message: &str, words: &str) -> Error {
    let (provider, model) = target.map_or(("the provider", "the model"), |target| (target.account(), target.id()));
    let says = |phrase: &str| words.contains(phrase);
    // An action, an ARN or a permission: only characters that cannot spell out a header or a key's context.
    let name_after = |marker: &str| {
        let is_name = |c: char| c.is_ascii_alphanumeric() || ":/._-*".contains(c);
        let name = message.split_once(marker)?.1.split(|c| !is_name(c)).next()?;
        Some(name.trim_end_matches('.')).filter(|name| !name.is_empty())
    };

    let forbidden = |advice: String| Error::new(ErrorKind::Credentials, advice).with_status(403);
    if let Some(action) = name_after("not authorized to perform: ").or_else(|| name_after("Permission '")) {
        let resource = name_after("on resource: ").or_else(|| name_after("on resource '")).unwrap_or(model);
        return forbidden(format!(
            "the proxy's credentials for {provider} may not perform {action} on {resource}; allow that in their policy"
        ));
    }
    if says("access to the model") || says("model access") || says("marketplace") || says("access to model") {
        return forbidden(format!(
            "the proxy's credentials for {provider} have no access to the model {model}; \
             enable it for that account and region in the provider's console"
        ));
    }
    let remedy = match target.map(Target::host) {
        Some(Host::Bedrock | Host::Mantle) => "check the AWS credentials or Bedrock API key, the region and the clock",
        Some(Host::Vertex) => "check Google's default credentials and the project",
        _ => "check the provider's api_key",
    };
    let (kind, verdict) = match says("expired") {
        true => (ErrorKind::ExpiredCredentials, "have expired"),
        // Google answers a token that is no longer good like any other wrong one.
        false if status == 401 && target.is_some_and(|target| target.host() == Host::Vertex) => {
            (ErrorKind::ExpiredCredentials, "were refused")
        }
        false => (ErrorKind::Credentials, "were refused"),
    };
    let message = format!(
        "the proxy's credentials for {provider} {verdict} (status {status}); the client's key is not at fault. \
         On the proxy, {remedy}; `tolmach check` shows where they come from"
    );
    Error::new(kind, message)
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}
