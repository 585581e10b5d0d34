//! Why a call failed, in a form that is safe to log.

use std::fmt;

use super::own_words::{self, RequestText};
use super::report::ErrorReport;
use crate::Error;

const MAX_MESSAGE_BYTES: usize = 400;

/// What an [`Error`] says, without anything that it quotes of a prompt or a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reason {
    /// The provider's own status. For an error inside a stream, the one that its type stands for.
    pub status: Option<u16>,
    /// The provider's name for the error, such as `ValidationException`.
    pub code: Option<String>,
    /// One line of at most 400 bytes, with `…` in place of what was left out.
    pub message: Option<String>,
}

impl Error {
    /// `request` is the JSON body that the provider was sent. Without it, nothing shows which of the provider's words
    /// are quoted, so only those that are common in errors are kept.
    pub fn reason(&self, request: Option<&[u8]>) -> Reason {
        let (status, code) = self.provider_status_and_code();
        let sent = request.filter(|_| status.is_some()).and_then(RequestText::of);
        let mut message = match self.provider_said() {
            Some(upstream) => {
                let said = self.message().strip_suffix(&upstream.notes).unwrap_or(self.message());
                own_words::of_provider(&unwrapped(said), sent.as_ref(), MAX_MESSAGE_BYTES / 4 * 3) + &upstream.notes
            }
            None => own_words::of_proxy(self.message()),
        };
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Reason {
            status,
            code: code.filter(|code| own_words::is_code(code, sent.as_ref())).map(str::to_owned),
            message: Some(message).filter(|message| message.contains(char::is_alphanumeric)),
        }
    }
}

/// A router passes on the error of the provider behind it as JSON, in which every word is quoted.
fn unwrapped(message: &str) -> String {
    let Some(start) = message.find("[{").into_iter().chain(message.find('{')).min() else { return message.to_owned() };
    let (before, inner) = message.split_at(start);
    let is_error = ["\"error\"", "\"msg\"", "\"message\""].iter().any(|key| inner.contains(key));
    match is_error {
        true => [before, &ErrorReport::of_bytes(inner.as_bytes()).message].concat(),
        false => message.to_owned(),
    }
}

/// As in `400 ValidationException: image exceeds 5 MB maximum`.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.status.map(|status| status.to_string());
        let label = Vec::from_iter([status.as_deref(), self.code.as_deref()].into_iter().flatten()).join(" ");
        match &self.message {
            Some(message) if label.is_empty() => f.write_str(message),
            Some(message) => write!(f, "{label}: {message}"),
            None => f.write_str(&label),
        }
    }
}
