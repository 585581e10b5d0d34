//! Tells whose fault a provider's failure is, and whether a retry can help.

use std::time::{Duration, UNIX_EPOCH};

use http::HeaderMap;

use super::report::{ErrorReport, MAX_MESSAGE_CHARS, seconds};
use super::wordings::{Class, WORDINGS};
use crate::error::Upstream;
use crate::json::Json;
use crate::{Error, ErrorKind, Host, Target};

/// A larger body is no error that a client or a repair could use.
const MAX_KEPT_BODY: usize = 256 << 10;

impl Error {
    /// Reads a provider's reply that is not a success. `now` is in Unix seconds.
    ///
    /// A refusal of the caller's credentials is put in our own words, since providers echo keys
    /// and signed headers in theirs.
    pub fn from_upstream(target: &Target, status: u16, headers: &HeaderMap, body: &[u8], now: u64) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let mut report = ErrorReport::of_bytes(body);
        report.status = Some(status);
        report.add_type(header("x-amzn-errortype").and_then(|kind| kind.split(':').next()).unwrap_or_default());

        let milliseconds = header("retry-after-ms").or(header("x-amz-retry-after")).and_then(seconds);
        let date = |text| httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok();
        let until = |text| Some(date(text)?.saturating_sub(Duration::from_secs(now)));
        let retry_after = header("retry-after").and_then(|text| seconds(text).or_else(|| until(text)));
        report.delay = milliseconds.map(|delay| delay / 1000).or(retry_after).or(report.delay);

        let error = classify(report, body, Some(target)).in_protocol(target.api().protocol());
        error.final_if(header("x-should-retry") == Some("false"))
    }

    /// Reads an error object that came inside a 200.
    pub(crate) fn in_reply(error: Json<'_>) -> Self {
        // Only the error itself is kept, and not the event around it.
        let kept = if error.get("error").has("message") { error.get("error") } else { error };
        classify(ErrorReport::of(error), kept.raw().as_bytes(), None)
    }

    /// Reads an exception frame of an AWS event stream.
    pub(crate) fn exception(name: &[u8], payload: &[u8]) -> Self {
        let mut report = ErrorReport::of_bytes(payload);
        report.add_type(&String::from_utf8_lossy(name));
        classify(report, payload, None)
    }
}

fn classify(report: ErrorReport, body: &[u8], target: Option<&Target>) -> Error {
    let by_type = || WORDINGS.types.iter().find(|rule| rule.words.iter().any(|word| report.types.contains(word)));
    let status = report.status.or_else(|| by_type().map(|rule| rule.status)).unwrap_or(502);
    let code = report.code.clone().or_else(|| report.first_type.clone());
    read(report, status, body, target).answered_with(status, code)
}

fn read(report: ErrorReport, status: u16, body: &[u8], target: Option<&Target>) -> Error {
    if status < 400 {
        return Error::upstream(format!("the provider answered {status}; redirects are not followed"));
    }
    let is_silent = matches!(report.message.as_str(), "" | "null" | "{}");
    let message = match is_silent {
        true => format!("the provider failed with status {status}{}", report.types),
        false => format!("{:.MAX_MESSAGE_CHARS$}", report.message),
    };
    let words = report.words();
    let mut rules = WORDINGS.kinds.iter().filter(|rule| rule.statuses.contains(&status));
    let class = rules.find(|rule| rule.says.is_in(&words)).map(|rule| rule.kind);

    let (kind, status) = match (class, status) {
        (Some(Class::Credentials), _) | (None, 401) => return refused_credentials(target, status, &message, &words),
        (None, 403) if is_silent => return refused_credentials(target, status, &message, &words),
        (Some(Class::Policy), 500..) => (ErrorKind::Policy, 400),
        (Some(Class::Policy), _) => (ErrorKind::Policy, status),
        (Some(Class::Request), _) => (ErrorKind::InvalidRequest, status),
        (Some(Class::Account), _) | (None, 403) => (ErrorKind::Permission, status),
        (Some(Class::Spent), _) | (None, 402) => (ErrorKind::QuotaSpent, status),
        (Some(Class::Oversized), _) => (ErrorKind::TooLarge, 429),
        (Some(Class::Throttled), _) | (None, 429 | 498) => (ErrorKind::RateLimited, 429),
        (Some(Class::Overloaded), _) | (None, 503 | 529) => (ErrorKind::Overloaded, 503),
        (Some(Class::Overflow), _) => (ErrorKind::ContextOverflow, 400),
        (Some(Class::Reasoning), _) => (ErrorKind::BadSignature, status),
        (None, 404) => (ErrorKind::NotFound, status),
        (None, 413) => (ErrorKind::TooLarge, status),
        (None, 408 | 504) => (ErrorKind::Timeout, status),
        (None, 600..) => (ErrorKind::Upstream, 502),
        (None, 424 | 500..) => (ErrorKind::Upstream, status),
        (None, _) => (ErrorKind::InvalidRequest, status),
    };
    let upstream = Upstream {
        protocol: None,
        body: String::from_utf8_lossy(&body[..body.len().min(MAX_KEPT_BODY)]).into_owned(),
        overflow: (kind == ErrorKind::ContextOverflow).then(|| overflow(&words)).flatten(),
        is_about_account: class == Some(Class::Account),
        notes: String::new(),
    };
    let delay = report.delay.filter(|_| class != Some(Class::Oversized));
    Error::new(kind, message).with_status(status).said_by_provider(upstream, report.code, delay)
}

/// Only where the prompt alone is too long, and the provider has counted it.
fn overflow(words: &str) -> Option<(u64, u64)> {
    let figures = &WORDINGS.figures;
    let (prompt, window) = (figures.prompt.figure(words)? as u64, figures.window.figure(words)? as u64);
    (prompt > window).then_some((prompt, window))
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
    // As AWS, Google and Azure put it.
    let markers = ["not authorized to perform: ", "Permission '", "required data action `"];
    if let Some(action) = markers.into_iter().find_map(name_after) {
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
    let (kind, outcome) = match says("expired") {
        true => (ErrorKind::ExpiredCredentials, "have expired"),
        // Google answers a token that is no longer good like any other wrong one.
        false if status == 401 && target.is_some_and(|target| target.host() == Host::Vertex) => {
            (ErrorKind::ExpiredCredentials, "were refused")
        }
        false => (ErrorKind::Credentials, "were refused"),
    };
    let message = format!(
        "the proxy's credentials for {provider} {outcome} (status {status}); the client's key is not at fault. \
         On the proxy, {remedy}; `tolmach check` shows where they come from"
    );
    Error::new(kind, message)
}
