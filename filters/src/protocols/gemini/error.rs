use crate::Error;
use crate::json::WriteJson;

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
    out.object(|out| {
        out.key("error").object(|out| {
            out.key("code").count(error.status().into());
            out.key("message").plain(error.message());
            out.key("status").word(status);
            // Gemini CLI ignores Retry-After.
            if let Some(seconds) = error.retry_seconds() {
                out.key("details").put(r#"[{"@type":"type.googleapis.com/google.rpc.RetryInfo""#);
                out.key("retryDelay").word(&format!("{seconds}s"));
                out.put("}]");
            }
        });
    });
}
