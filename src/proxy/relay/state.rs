//! Where an attempt's reply stands, and what moves it on.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode, Version, header::CONTENT_TYPE};
use tokio::time::Instant;
use tolmach_filters::{Description, Error, ErrorKind, Protocol, ReplyTranslator};

use crate::access::Caller;
use crate::attempts::{Counts, Ending, Fault, Progress, Provenance};
use crate::capture::Tap;
use crate::gateway::{Gateway, Reservation, Snapshot};
use crate::proxy::{blocking::INLINE_LIMIT, response};
use crate::telemetry::board::Silence;
use crate::telemetry::{Record, RequestId};

const MAX_ERROR_BODY: usize = 256 << 10;
/// A reply counts against the memory budget once this much of it is buffered.
const UNCOUNTED_REPLY: usize = 1 << 20;

pub struct Relay {
    pub(super) gateway: Arc<Gateway>,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) id: RequestId,
    pub(super) caller: Caller,
    pub(super) protocol: Protocol,
    pub(super) streams: bool,
    pub(super) chunked: bool,
    pub attempt: Provenance,
    /// Set while the attempt is being captured.
    pub tap: Option<Tap>,
    pub(super) translator: ReplyTranslator,
    pub(super) state: State,
    /// What this attempt has received.
    pub(super) received: usize,
    progress: Progress,
    is_web_page: bool,
    keeps_transcript: bool,
    memory: Reservation,
    pub(super) unsent: Vec<u8>,
    pub(super) head_sent: bool,
    /// Nothing more may be written: it could pass a cut reply off as whole.
    pub(super) client_lost: bool,
    /// How long the reply is read on if the client leaves.
    pub grace: Option<Duration>,
    /// Set once the client has left such a reply.
    pub(super) end_of_grace: Option<Instant>,
    pub(super) heard_at: Instant,
    pub(super) wrote_at: Instant,
    /// Shows on the status page that the provider has been silent for long.
    pub(super) silence: Option<Arc<Silence>>,
    first_output_at: Option<Instant>,
}

pub(super) enum State {
    /// Backing off, or getting credentials and a connection.
    Preparing,
    AwaitingHeader,
    Answering,
    /// An error status has come, and its body is being collected.
    Refusing(Box<(StatusCode, HeaderMap, Vec<u8>)>),
    Done,
    Failed(Fault),
}

impl Relay {
    pub fn new(
        gateway: Arc<Gateway>,
        snapshot: Arc<Snapshot>,
        record: &Record,
        version: Version,
        attempt: Provenance,
        translator: ReplyTranslator,
    ) -> Self {
        let now = Instant::now();
        Self {
            memory: gateway.reservation(&snapshot, &record.caller),
            gateway,
            snapshot,
            id: record.id,
            caller: record.caller.clone(),
            protocol: record.protocol,
            streams: record.streams,
            chunked: version == Version::HTTP_11,
            attempt,
            translator,
            tap: None,
            state: State::Preparing,
            received: 0,
            progress: Progress::Unsent,
            is_web_page: false,
            keeps_transcript: record.trace.as_ref().is_some_and(|trace| trace.has_content),
            unsent: Vec::new(),
            head_sent: false,
            client_lost: false,
            grace: None,
            end_of_grace: None,
            heard_at: now,
            wrote_at: now,
            silence: None,
            first_output_at: None,
        }
    }

    /// Starts another attempt, with a new translation or else the same one.
    pub fn restart(&mut self, attempt: Provenance, translator: Option<ReplyTranslator>) {
        match translator {
            Some(mut translator) => {
                translator.take_over(&mut self.translator);
                self.translator = translator;
            }
            None => self.translator.restart(),
        }
        self.attempt = attempt;
        self.tap = None;
        self.silence = None;
        self.state = State::Preparing;
        self.received = 0;
        self.progress = Progress::Unsent;
        self.first_output_at = None;
        self.unsent.truncate(self.unsent());
        self.memory.set(0);
    }

    pub fn request_sent(&mut self) {
        self.state = State::AwaitingHeader;
        self.progress = Progress::Sent;
        self.heard_at = Instant::now();
    }

    /// No connection could be made for it after all.
    pub fn request_unsent(&mut self) {
        self.progress = Progress::Unsent;
    }

    pub fn header(&mut self, status: StatusCode, headers: &HeaderMap) {
        if status.is_informational() {
            return;
        }
        self.tap.iter().for_each(|tap| tap.header(status, headers));
        self.attempt.request_id = response::request_id(headers);
        self.progress = if status.is_success() { Progress::Accepted } else { Progress::Declined };
        if status.is_success() {
            self.is_web_page = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
            self.translator.begin(headers);
            if self.keeps_transcript {
                self.translator.keep_transcript();
            }
            self.state = State::Answering;
        } else {
            self.heard_at = Instant::now();
            self.state = State::Refusing(Box::new((status, headers.clone(), Vec::new())));
        }
    }

    pub fn body(&mut self, bytes: &[u8]) {
        self.tap.iter().for_each(|tap| tap.body(bytes));
        self.received = self.received.saturating_add(bytes.len());
        match &mut self.state {
            State::Answering => {
                if self.streams {
                    self.unsent.reserve(2 * bytes.len());
                }
                let pushed = self.translator.push(bytes, &mut self.unsent);
                self.translated(pushed);
                if self.client_lost {
                    self.unsent.clear();
                }
            }
            State::Refusing(refusal) => {
                refusal.2.extend_from_slice(bytes);
                if self.received > MAX_ERROR_BODY {
                    self.body_ended();
                }
            }
            _ => {}
        }
    }

    pub fn body_ended(&mut self) {
        match &self.state {
            State::Answering => {
                let finished = self.translator.finish(&mut self.unsent);
                if finished.is_ok() {
                    self.state = State::Done;
                }
                self.translated(finished);
            }
            State::Refusing(refusal) => {
                let (status, headers, body) = &**refusal;
                let error = self.attempt.destination.upstream_error(status.as_u16(), headers, body);
                self.state = State::Failed(Fault::Provider(error));
            }
            State::Preparing | State::AwaitingHeader => {
                self.stop(Fault::Transport(Error::new(ErrorKind::Upstream, "the provider sent no reply")));
            }
            State::Done | State::Failed(_) => {}
        }
    }

    fn translated(&mut self, result: Result<(), Error>) {
        if self.translator.has_output() {
            self.first_output_at.get_or_insert_with(Instant::now);
            if self.streams {
                self.memory.set(self.translator.held_prompt_size());
            }
        } else if self.received > UNCOUNTED_REPLY
            && let Err(error) = self.memory.grow_for_reply(self.received.saturating_mul(2))
        {
            return self.stop(Fault::Refused(error));
        }
        if let Err(error) = result {
            let destination = &self.attempt.destination;
            let error = if self.is_web_page && !self.has_output() { destination.doubt_address(error) } else { error };
            self.stop(Fault::Provider(destination.sanitize(error)));
        }
    }

    /// The connection to the provider could not be made, or broke.
    pub fn connection_failed(&mut self, error: &pingora::Error, reused: bool) {
        let error = self.attempt.destination.transport_error(error);
        let unanswered = matches!(self.state, State::Preparing | State::AwaitingHeader);
        self.stop(Fault::of_connection(error, reused && unanswered));
    }

    /// The client has gone. Returns whether the reply is read on, as a budget needs its true counts.
    pub fn outlast_client(&mut self) -> bool {
        let is_under_way = matches!(self.state, State::AwaitingHeader | State::Answering);
        let Some(grace) = self.grace.filter(|_| is_under_way && !self.translator.is_complete()) else { return false };
        self.client_lost = true;
        self.end_of_grace.get_or_insert_with(|| Instant::now() + grace);
        true
    }

    /// Its end will take too long to translate on a worker thread.
    pub fn has_large_reply(&self) -> bool {
        self.received > INLINE_LIMIT && !self.has_output()
    }

    /// Ends the attempt early.
    pub fn stop(&mut self, fault: Fault) {
        self.client_lost |= matches!(fault, Fault::ClientLeft);
        match &self.state {
            // The provider's status says more than the way that its error body broke off.
            State::Refusing(_) if fault.upstream_error().is_some() => self.body_ended(),
            State::Failed(_) if fault.upstream_error().is_some() || self.has_output() => {}
            // The provider has said all of its round, but the client has yet to get the rest of the answer.
            _ if self.translator.awaits_searches() && fault.upstream_error().is_some() => self.state = State::Done,
            _ if self.translator.awaits_searches() => self.state = State::Failed(fault),
            State::Done => {}
            _ if self.translator.is_complete() => self.state = State::Done,
            _ => self.state = State::Failed(fault),
        }
    }

    pub fn replace_fault(&mut self, fault: Fault) {
        self.client_lost |= matches!(fault, Fault::ClientLeft);
        self.state = State::Failed(fault);
    }

    /// The client did not take what was written, so even a complete reply has not arrived.
    pub fn write_failed(&mut self) {
        self.client_lost = true;
        if self.fault().is_none() {
            self.state = State::Failed(Fault::ClientLeft);
        }
    }

    pub fn client_lost(&self) -> bool {
        self.client_lost
    }

    pub fn has_output(&self) -> bool {
        self.translator.has_output()
    }

    /// The status has been promised, by output or by a keep-alive.
    pub fn is_open(&self) -> bool {
        self.head_sent || self.unsent() > 0
    }

    /// The answer is whole.
    pub fn is_done(&self) -> bool {
        self.has_ended() && !self.translator.awaits_searches()
    }

    /// The provider's reply is whole, though another round may follow.
    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Done)
    }

    pub fn fault(&self) -> Option<&Fault> {
        match &self.state {
            State::Done | State::Failed(_) if self.end_of_grace.is_some() => Some(&Fault::ClientLeft),
            State::Failed(fault) => Some(fault),
            _ => None,
        }
    }

    pub fn unsent(&self) -> usize {
        if self.streams && !self.client_lost { self.unsent.len() } else { 0 }
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn describe(&self, description: &mut Description) {
        self.translator.describe(description);
    }

    /// With what the reply has lost, too.
    pub(super) fn provenance(&self) -> Provenance {
        let mut attempt = self.attempt.clone();
        attempt.degradations.merge(self.translator.degradations());
        attempt
    }

    /// How the attempt went and what it used.
    pub fn ending(&self) -> Ending {
        let unread = if self.streams || self.has_output() { 0 } else { self.received };
        let mut counts = Counts::of(&self.translator);
        counts.estimated_output = counts.estimated_output.max(unread as u64 / 4);
        let upstream_fault = match &self.state {
            State::Failed(fault) if fault.upstream_error().is_some() => Some(fault),
            _ => None,
        };
        Ending {
            provenance: self.provenance(),
            fault: upstream_fault.or(self.fault()).cloned(),
            progress: if self.has_output() { Progress::Output } else { self.progress },
            counts,
            first_output: self.first_output_at.filter(|_| self.streams).map(Instant::into_std),
            is_abandoned: self.end_of_grace.is_some(),
            has_advanced: false,
        }
    }
}
