//! One error type: what failed, whose fault it was, and whether a retry can help.

use std::fmt;
use std::time::Duration;

use percent_encoding::utf8_percent_encode;

use crate::Protocol;
use crate::encoding::SEGMENT;

/// What went wrong. Each kind has a default HTTP status, given first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// 400: the request is wrong, or the target cannot take it.
    InvalidRequest,
    /// 400: the prompt does not fit the model.
    ContextOverflow,
    /// 400: the provider refused replayed reasoning. Retry once without it.
    BadSignature,
    /// 401: the client's key is missing or wrong.
    Authentication,
    /// 403: the client may not do this.
    Permission,
    /// 400: the provider refuses this conversation under its usage policy. No other target should be asked.
    Policy,
    /// 404: no such path or model.
    NotFound,
    /// 413: the request is too large. It is a 429 if the request [exceeds a whole quota](Error::exceeds_whole_quota).
    TooLarge,
    /// 429: too many requests or tokens for now.
    RateLimited,
    /// 429: a budget or an account is spent, so waiting a moment will not help.
    QuotaSpent,
    /// 502: the provider refused the proxy's own credentials.
    Credentials,
    /// 502: the proxy's credentials have expired. Reload them and retry once.
    ExpiredCredentials,
    /// 503: the proxy is overloaded, or the provider is, which on Messages is a 529.
    Overloaded,
    /// 504: the provider took too long.
    Timeout,
    /// 502: the provider is unreachable, failed, or sent a broken reply.
    Upstream,
    /// 500: a fault in the proxy.
    Internal,
}

impl ErrorKind {
    /// A fixed word for logs and metrics.
    pub fn name(self) -> &'static str {
        self.name_and_status().0
    }

    fn name_and_status(self) -> (&'static str, u16) {
        match self {
            Self::InvalidRequest => ("invalid_request", 400),
            Self::ContextOverflow => ("context_overflow", 400),
            Self::BadSignature => ("bad_signature", 400),
            Self::Authentication => ("authentication", 401),
            Self::Permission => ("permission", 403),
            Self::Policy => ("policy", 400),
            Self::NotFound => ("not_found", 404),
            Self::TooLarge => ("too_large", 413),
            Self::RateLimited => ("rate_limited", 429),
            Self::QuotaSpent => ("quota_spent", 429),
            Self::Credentials => ("credentials", 502),
            Self::ExpiredCredentials => ("expired_credentials", 502),
            Self::Overloaded => ("overloaded", 503),
            Self::Timeout => ("timeout", 504),
            Self::Upstream => ("upstream", 502),
            Self::Internal => ("internal", 500),
        }
    }
}

/// A failure that can be written in any client protocol's error shape.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    status: u16,
    message: String,
    /// The JSON path of the value at fault.
    path: Option<String>,
    /// Where that value lies in memory, until its document turns this into a path.
    address: Option<usize>,
    /// The provider's own code.
    code: Option<String>,
    /// The status and the code or type that the provider gave, whatever the client is told.
    answer: Option<(u16, Option<String>)>,
    retry_after: Option<Duration>,
    /// None for an error of our own.
    upstream: Option<Upstream>,
    /// The provider said not to retry.
    is_final: bool,
    urls_to_fetch: Vec<String>,
}

/// What a provider's error holds beside its message.
#[derive(Clone, Debug, Default)]
pub(crate) struct Upstream {
    /// Whose shape the body has, once that is known.
    pub protocol: Option<Protocol>,
    pub body: String,
    /// The tokens of a prompt that is too long, and the most that the model takes.
    pub overflow: Option<(u64, u64)>,
    /// It is about the provider's account.
    pub is_about_account: bool,
    /// What we have added to the end of its message.
    pub notes: String,
}

impl Error {
    /// An error with its kind's default status.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            status: kind.name_and_status().1,
            message: message.into(),
            path: None,
            address: None,
            code: None,
            answer: None,
            retry_after: None,
            upstream: None,
            is_final: false,
            urls_to_fetch: Vec::new(),
        }))
    }

    /// For a `previous_response_id` whose chain is not whole. Clients know its code, and then send their history.
    pub fn previous_response_not_found(reason: &str) -> Self {
        let mut error = Self::invalid(reason).located("previous_response_id");
        error.0.code = Some("previous_response_not_found".to_owned());
        error
    }

    /// Overrides the HTTP status.
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = status;
        self
    }

    /// Tells the client when to come back.
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay);
        self
    }

    /// Says that the same request would fail in the same way.
    pub fn without_retry(self) -> Self {
        self.final_if(true)
    }

    /// Adds a sentence to the message.
    pub fn with_note(mut self, note: &str) -> Self {
        self.0.message.extend([" ", note]);
        self.0.upstream.iter_mut().for_each(|upstream| upstream.notes.extend([" ", note]));
        self
    }

    /// Removes a secret that a provider may have echoed, as it is or as part of a URL.
    pub fn redact(&mut self, secret: &str) {
        let in_url = utf8_percent_encode(secret, SEGMENT).to_string();
        let Details { message, code, answer, upstream, .. } = &mut *self.0;
        let (body, name) = (upstream.as_mut().map(|it| &mut it.body), answer.as_mut().and_then(|it| it.1.as_mut()));
        for text in [Some(message), code.as_mut(), name, body].into_iter().flatten() {
            if !secret.is_empty() {
                *text = text.replace(secret, "[redacted]");
            }
            if in_url != secret {
                *text = text.replace(&in_url, "[redacted]");
            }
        }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// For the client. It may quote the prompt, so log [`Self::reason`] instead.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether the provider says that its account is not set up for this.
    pub fn is_about_account(&self) -> bool {
        self.0.upstream.as_ref().is_some_and(|upstream| upstream.is_about_account)
    }

    /// Whether the request alone is more than the provider's rate limit allows, so that no wait would help.
    pub fn exceeds_whole_quota(&self) -> bool {
        self.kind() == ErrorKind::TooLarge && self.status() == 429
    }

    /// Whether the same request might succeed a moment later.
    pub fn is_retryable(&self) -> bool {
        match self.kind() {
            ErrorKind::RateLimited | ErrorKind::Overloaded | ErrorKind::Timeout | ErrorKind::Upstream => {
                !self.0.is_final
            }
            ErrorKind::Credentials => self.0.retry_after.is_some(),
            _ => false,
        }
    }

    /// How long the provider asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Media that the target cannot fetch itself. Fetch it, and translate again with
    /// [`Context::fetched`](crate::Context::fetched); or send this error as it is.
    pub fn urls_to_fetch(&self) -> &[String] {
        &self.0.urls_to_fetch
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }

    #[cold]
    pub(crate) fn upstream(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Upstream, message)
    }

    pub(crate) fn said_by_provider(
        mut self,
        upstream: Upstream,
        code: Option<String>,
        delay: Option<Duration>,
    ) -> Self {
        self.0.upstream = Some(upstream);
        self.0.code = code;
        self.0.retry_after = delay;
        self
    }

    pub(crate) fn answered_with(mut self, status: u16, code: Option<String>) -> Self {
        self.0.answer = Some((status, code));
        self
    }

    pub(crate) fn provider_status_and_code(&self) -> (Option<u16>, Option<&str>) {
        self.0.answer.as_ref().map_or((None, None), |(status, code)| (Some(*status), code.as_deref()))
    }

    pub(crate) fn in_protocol(mut self, protocol: Option<Protocol>) -> Self {
        self.0.upstream.iter_mut().for_each(|upstream| upstream.protocol = protocol);
        self
    }

    pub(crate) fn final_if(mut self, is_final: bool) -> Self {
        self.0.is_final |= is_final;
        self
    }

    pub(crate) fn provider_said(&self) -> Option<&Upstream> {
        self.0.upstream.as_ref()
    }

    pub(crate) fn upstream_body(&self) -> Option<&str> {
        self.provider_said().map(|upstream| upstream.body.as_str())
    }

    pub(crate) fn status(&self) -> u16 {
        self.0.status
    }

    pub(crate) fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    pub(crate) fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    pub(crate) fn retry_seconds(&self) -> Option<u64> {
        self.0.retry_after.map(|delay| delay.as_secs_f64().ceil() as u64)
    }

    pub(crate) fn needing(mut self, urls: Vec<String>) -> Self {
        self.0.urls_to_fetch = urls;
        self
    }

    pub(crate) fn address(&self) -> Option<usize> {
        self.0.address
    }

    pub(crate) fn at_address(mut self, address: usize) -> Self {
        self.0.address = Some(address);
        self
    }

    /// The error is about this member of the value at its address.
    pub(crate) fn under(mut self, key: &str) -> Self {
        self.0.path = Some(key.to_owned());
        self
    }

    pub(crate) fn located(mut self, path: &str) -> Self {
        let parts = [path, self.path().unwrap_or_default()];
        let path = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");
        self.0.address = None;
        if !path.is_empty() {
            self.0.message = format!("{path}: {}", self.0.message);
            self.0.path = Some(path);
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}
