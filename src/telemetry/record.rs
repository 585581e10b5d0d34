//! The usage record: all that is kept of a request. It holds no prompt, reply or secret.

use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderName, HeaderValue};
use tolmach_filters::{Degradation, Operation, Protocol, Usage};

use super::{RequestId, Trace};
use crate::access::Caller;
use crate::accounting::Cost;
use crate::attempts::{Attempt, Fault, Outcome, Search, Wait};
use crate::config::LogErrors;

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
/// Where proxies and the SDKs of OpenAI, Azure and AWS put an id of their own.
static CLIENT_IDS: [HeaderName; 4] = [
    HeaderName::from_static("x-request-id"),
    HeaderName::from_static("x-client-request-id"),
    HeaderName::from_static("x-ms-client-request-id"),
    HeaderName::from_static("amz-sdk-invocation-id"),
];
const MAX_CLIENT_ID: usize = 128;

/// Receives each request's record, exactly once. It runs on a worker thread and must not block.
pub trait Sink: Send + Sync {
    fn record(&self, record: &Record);
}

pub struct Record {
    pub id: RequestId,
    /// The client's own id for the request; [`Self::client_id`] gives it as bounded text.
    pub client_id: Option<HeaderValue>,
    pub started: Instant,
    pub protocol: Protocol,
    /// `None` if the path matched no endpoint.
    pub operation: Option<Operation>,
    pub caller: Caller,
    pub traceparent: Option<HeaderValue>,
    /// `None` unless traces are on and the request is sampled. Only this may hold a prompt, if the operator asks.
    pub trace: Option<Box<Trace>>,
    /// The name that the client asked for: its own text, of any length.
    pub model: Option<String>,
    pub streams: bool,
    /// In order. The client got the last one's answer or error.
    pub attempts: Vec<Attempt>,
    /// In order. Each came before an attempt, or ended the request.
    pub waits: Vec<Wait>,
    /// Whether it ended up elsewhere than at its own member. `None` unless its route begins with a pool.
    pub left_own_member: Option<bool>,
    /// Those that the proxy ran for the model, in order.
    pub searches: Vec<Search>,
    /// The fields whose refusal was mended.
    pub repairs: Vec<String>,
    /// `None` if the client left before a header went out.
    pub status: Option<u16>,
    pub outcome: Outcome,
    /// Why it failed: the proxy's own refusal, or else the message of the last attempt's reason.
    pub cause: Option<String>,
    pub duration: Duration,
}

impl Record {
    pub fn begin() -> Self {
        Self {
            id: RequestId::fresh(),
            client_id: None,
            started: Instant::now(),
            protocol: Protocol::Chat,
            operation: None,
            caller: Caller::default(),
            traceparent: None,
            trace: None,
            model: None,
            streams: false,
            attempts: Vec::new(),
            waits: Vec::new(),
            left_own_member: None,
            searches: Vec::new(),
            repairs: Vec::new(),
            status: None,
            outcome: Outcome::Ok,
            cause: None,
            duration: Duration::ZERO,
        }
    }

    /// Takes the ids that the client has given the request.
    pub fn note_ids(&mut self, headers: &HeaderMap) {
        self.traceparent = headers.get(TRACEPARENT).cloned();
        self.client_id = CLIENT_IDS.iter().find_map(|name| headers.get(name)).cloned();
    }

    pub fn note(&mut self, fault: &Fault) {
        self.outcome = Outcome::of(Some(fault));
        self.cause = match fault {
            Fault::Refused(error) => error.reason(None).message,
            _ => None,
        };
    }

    /// The request is over.
    pub fn close(&mut self, attempts: Vec<Attempt>, log_errors: LogErrors) {
        self.attempts = attempts;
        self.duration = self.started.elapsed();
        if log_errors == LogErrors::Codes {
            self.cause = None;
            // A failure with no status is the connection's, and has no code to stand for it.
            let reasons = self.attempts.iter_mut().filter_map(|attempt| attempt.reason.as_deref_mut());
            reasons.filter(|reason| reason.status.is_some()).for_each(|reason| reason.message = None);
        }
        if self.cause.is_none() && matches!(self.outcome, Outcome::Failed(_)) {
            self.cause = self.attempts.last().and_then(|attempt| attempt.reason.as_ref()?.message.clone());
        }
    }

    pub fn client_id(&self) -> Option<&str> {
        let id = self.client_id.as_ref()?.to_str().ok()?;
        Some(&id[..id.len().min(MAX_CLIENT_ID)])
    }

    /// Those on a model that searched for it.
    pub fn search_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.searches.iter().flat_map(|search| &search.attempts)
    }

    pub fn all_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().chain(self.search_attempts())
    }

    /// What the providers counted, over all attempts.
    pub fn usage(&self) -> Usage {
        self.sum(|attempt| attempt.usage)
    }

    /// What they probably bill on top of that.
    pub fn estimated(&self) -> Usage {
        self.sum(|attempt| attempt.estimated)
    }

    /// `None` if it used nothing.
    pub fn cost(&self) -> Option<Cost> {
        self.all_attempts().filter_map(|attempt| attempt.cost).reduce(|sum, cost| sum + cost)
    }

    /// The wait for a stream's first output.
    pub fn first_token(&self) -> Option<Duration> {
        Some(self.attempts.iter().find_map(|attempt| attempt.first_output)? - self.started)
    }

    /// The providers may bill more than `usage` says.
    pub fn is_partial(&self) -> bool {
        self.all_attempts().any(|attempt| attempt.is_partial)
    }

    pub fn operation_name(&self) -> &'static str {
        match self.operation {
            Some(Operation::Generate) => "generate",
            Some(Operation::StoredResponse) => "stored_response",
            Some(Operation::CountTokens) => "count_tokens",
            Some(Operation::Embed) => "embed",
            Some(Operation::ListModels) => "list_models",
            Some(Operation::Task(task)) => task.name(),
            _ => "none",
        }
    }

    pub fn degradations(&self) -> impl Iterator<Item = &Degradation> {
        self.attempts.last().into_iter().flat_map(|attempt| attempt.provenance.degradations.iter())
    }

    fn sum(&self, part: impl Fn(&Attempt) -> Usage) -> Usage {
        let mut sum = Usage::default();
        self.all_attempts().for_each(|attempt| sum += part(attempt));
        sum
    }
}
