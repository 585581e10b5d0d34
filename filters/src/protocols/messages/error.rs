use crate::json::WriteJson;
use crate::{Error, ErrorKind};

pub(crate) fn write_error(error: &Error, out: &mut Vec<u8>) {
    let kind = match (error.kind(), error.status()) {
        (ErrorKind::Overloaded, _) => "overloaded_error",
        (ErrorKind::Timeout, _) => "timeout_error",
        (ErrorKind::Upstream, _) | (_, 500..) => "api_error",
        (_, 401) => "authentication_error",
        (_, 402) => "billing_error",
        (_, 403) => "permission_error",
        (_, 404) => "not_found_error",
        (_, 413) => "request_too_large",
        (_, 429) => "rate_limit_error",
        _ => "invalid_request_error",
    };
    out.object(|out| {
        out.key("type").word("error");
        out.key("error").object(|out| {
            out.key("type").word(kind);
            match error.kind() {
                ErrorKind::ContextOverflow => out.key("message").plain(&overflow_message(error.message())),
                _ => out.key("message").plain(error.message()),
            }
        });
    });
}

/// Claude Code compacts its history on this wording, and reads the two numbers.
fn overflow_message(reason: &str) -> String {
    const WORDING: &str = "prompt is too long";
    if reason.starts_with(WORDING) {
        return reason.to_owned();
    }
    let words = reason.split([' ', '(', ')', ':']).map(|word| word.trim_end_matches('.').replace(',', ""));
    let mut counts = words.filter_map(|word| word.parse::<u64>().ok()).filter(|&count| count >= 500);
    match (counts.next(), counts.next()) {
        (Some(a), Some(b)) if a != b => {
            format!("{WORDING}: {} tokens > {} maximum [{reason}]", a.max(b), a.min(b))
        }
        _ => format!("{WORDING} [{reason}]"),
    }
}
