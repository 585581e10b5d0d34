//! How each provider fails: as an HTTP error, and inside a stream.

use bytes::Bytes;
use serde_json::{Value, json};

use super::Form;
use super::framing::aws_frame;

impl Form {
    pub(crate) fn error_body(self, status: u16, message: &str) -> Value {
        let kind = self.error_kind(status);
        match self {
            Self::Invoke | Self::Converse => json!({"message": message}),
            Self::Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
            Self::Gemini => json!({"error": {"code": status, "message": message, "status": kind}}),
            Self::Chat | Self::Responses => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": null}})
            }
        }
    }

    pub(crate) fn error_kind(self, status: u16) -> &'static str {
        let (aws, anthropic, google, openai) = match status {
            400 => ("ValidationException", "invalid_request_error", "INVALID_ARGUMENT", "invalid_request_error"),
            401 => ("UnrecognizedClientException", "authentication_error", "UNAUTHENTICATED", "invalid_request_error"),
            403 => ("AccessDeniedException", "permission_error", "PERMISSION_DENIED", "invalid_request_error"),
            404 => ("ResourceNotFoundException", "not_found_error", "NOT_FOUND", "invalid_request_error"),
            429 => ("ThrottlingException", "rate_limit_error", "RESOURCE_EXHAUSTED", "rate_limit_error"),
            503 | 529 => ("ServiceUnavailableException", "overloaded_error", "UNAVAILABLE", "server_error"),
            _ => ("InternalServerException", "api_error", "INTERNAL", "server_error"),
        };
        match self {
            Self::Invoke | Self::Converse => aws,
            Self::Messages => anthropic,
            Self::Gemini => google,
            Self::Chat | Self::Responses => openai,
        }
    }

    /// The frame with which the provider gives up after its 200.
    pub fn exception_frame(self, status: u16, message: &str) -> Bytes {
        let body = self.error_body(status, message).to_string();
        match self {
            Self::Invoke | Self::Converse => {
                let (initial, rest) = self.error_kind(status).split_at(1);
                aws_frame("exception", &(initial.to_lowercase() + rest), &body)
            }
            Self::Messages | Self::Chat | Self::Gemini => self.frame("error", &body),
            Self::Responses => {
                let code = if status == 429 { "rate_limit_exceeded" } else { "server_error" };
                let error = json!({"code": code, "message": message});
                let response =
                    json!({"id": "resp_1", "object": "response", "status": "failed", "output": [], "error": error});
                let event = json!({"type": "response.failed", "sequence_number": 99, "response": response});
                self.frame("response.failed", &event.to_string())
            }
        }
    }
}
