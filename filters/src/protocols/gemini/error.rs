use crate::json::{Json, WriteJson};
use crate::protocols::error_members;
use crate::{Error, Protocol};

pub(crate) fn write_error(error: &Error, out: &mut Vec<u8>) {
    let status = match error.status() {
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        402 | 429 => "RESOURCE_EXHAUSTED",
        408 | 504 => "DEADLINE_EXCEEDED",
        502 | 503 => "UNAVAILABLE",
        424 | 500.. => "INTERNAL",
        _ => "INVALID_ARGUMENT",
    };
    let original = error_members::original(error, &[Protocol::Gemini]);
    let original = error_members::inner(original.as_ref());
    let is_unchanged =
        original.get("code").as_count() == Some(error.status().into()) && !original.get("status").word().is_empty();
    let status = if is_unchanged { original.get("status").word() } else { status };
    out.object(|out| {
        out.key("error").object(|out| {
            out.key("code").count(error.status().into());
            out.key("message").plain(error.message());
            out.key("status").word(status);
            write_details(error, original.get("details"), out);
            error_members::write_others(original, &["code", "message", "status", "details", "error"], out);
        });
    });
}

fn write_details(error: &Error, original: Json<'_>, out: &mut Vec<u8>) {
    let details = Vec::from_iter(original.items().filter(|detail| error_members::is_readable(*detail)));
    // Gemini CLI ignores Retry-After.
    let delay = error.retry_seconds().filter(|_| !details.iter().any(|detail| detail.has("retryDelay")));
    if delay.is_none() && details.is_empty() {
        return;
    }
    out.key("details").array(|out| {
        details.iter().for_each(|detail| out.raw_line(detail.raw()));
        if let Some(seconds) = delay {
            out.raw(&format!(r#"{{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"{seconds}s"}}"#));
        }
    });
}
