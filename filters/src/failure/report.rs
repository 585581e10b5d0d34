//! What the providers' various error bodies have in common.

use std::time::Duration;

use crate::json::{Document, Json, Kind};

pub(super) const MAX_MESSAGE_CHARS: usize = 4000;
const MAX_VIOLATIONS: usize = 64;
/// How often one server's error may be wrapped in another's.
const MAX_WRAPPINGS: usize = 3;

#[derive(Default)]
pub(crate) struct ErrorReport {
    pub status: Option<u16>,
    /// Every type, code and status word, in lower case.
    pub types: String,
    pub code: Option<String>,
    /// The first of those that is not just `error`, as the provider spells it.
    pub first_type: Option<String>,
    pub message: String,
    pub delay: Option<Duration>,
    /// The fields that the error's structure names.
    pub violations: Vec<Violation>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Violation {
    /// As the provider spells it; empty if only the text tells.
    pub path: String,
    pub text: String,
}

impl ErrorReport {
    pub fn of_bytes(body: &[u8]) -> Self {
        match Document::from_bytes(body) {
            Ok(document) => Self::of(document.root()),
            Err(_) => Self { message: String::from_utf8_lossy(body).trim().to_owned(), ..Self::default() },
        }
    }

    pub(super) fn of(body: Json<'_>) -> Self {
        let error = error_object(body);
        let keys = ["message", "Message", "detail", "error", "originalMessage", "msg", "status_msg"];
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
            code: error.get("code").as_text().filled().map(|code| format!("{:.64}", code.decode())),
            message,
            delay: delays.find_map(|delay| seconds(delay.strip_suffix('s')?)),
            ..Self::default()
        };
        ["type", "code", "status", "__type"].into_iter().for_each(|key| report.add_type(error.get(key).word()));
        report.add_type(error.get("innererror").get("code").word());
        error.get("details").items().take(8).for_each(|detail| report.add_type(detail.get("reason").word()));
        find_violations(error, MAX_WRAPPINGS, &mut report.violations);
        report
    }

    pub(super) fn add_type(&mut self, word: &str) {
        if !word.is_empty() {
            if word != "error" {
                self.first_type.get_or_insert_with(|| format!("{word:.64}"));
            }
            self.types.extend([" ", &format!("{word:.64}").to_ascii_lowercase()]);
        }
    }

    /// The message and its types, in lower case, as wordings are matched.
    pub fn words(&self) -> String {
        format!("{:.MAX_MESSAGE_CHARS$} {}", self.message, self.types).to_ascii_lowercase()
    }
}

fn error_object(body: Json<'_>) -> Json<'_> {
    let body = body.items().next().unwrap_or(body);
    Some(body.get("error")).filter(|error| error.kind() == Kind::Object).unwrap_or(body)
}

/// OpenAI's `param`, Pydantic's `loc`, Zod's `path` and Google's field violations, in this error or in one that it wraps.
fn find_violations(value: Json<'_>, wrappings: usize, found: &mut Vec<Violation>) {
    if found.len() >= MAX_VIOLATIONS {
        return;
    }
    if value.kind() == Kind::String {
        let text = string(value);
        if let Some(inner) =
            Document::parse(text.trim()).ok().filter(|inner| wrappings > 0 && inner.root().kind() != Kind::String)
        {
            find_violations(inner.root(), wrappings - 1, found);
        }
        return;
    }
    let place = ["param", "loc", "path", "field"].into_iter().map(|key| value.get(key)).find(|place| !place.is_empty());
    if let Some(place) = place {
        let steps = place.items().map(|step| step.raw().trim_matches('"'));
        let path = if place.kind() == Kind::Array { Vec::from_iter(steps).join(".") } else { string(place) };
        let said = ["message", "msg", "description", "type", "code"].map(|key| string(value.get(key)));
        found.push(Violation { path: format!("{path:.512}"), text: format!("{:.MAX_MESSAGE_CHARS$}", said.join(" ")) });
    }
    // `input` is the request's own text.
    let members = value.members().filter(|(key, _)| *key != "input").map(|(_, member)| member);
    members.chain(value.items()).for_each(|inner| find_violations(inner, wrappings, found));
}

fn string(value: Json<'_>) -> String {
    value.as_text().decode().into_owned()
}

pub(super) fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}
