//! The calls of one translated request. An attempt sends those that have no reply yet.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Response;
use tolmach_filters::{Context, Error, Incoming};

use super::operation::{Billed, Operation};
use super::stream::OpenStream;
use crate::attempts::{Counts, Ending, Fault, Progress, Provenance, Quote};
use crate::capture::{Recorder, Tap};
use crate::providers::{Broken, Destination, Prepared, ReadLimit};
use crate::proxy::response;

/// For models that embed one text a call.
const PARALLEL_CALLS: usize = 8;
/// What the calls of one request may bring back together.
const LARGEST_REPLIES: usize = 256 << 20;

pub struct Batch<O> {
    pub operation: O,
    pub limit: Arc<ReadLimit>,
    calls: Vec<Call>,
}

struct Call {
    request: Prepared,
    reply: Option<Response<Bytes>>,
    /// In the open attempt, the provider has been sent it and has not refused it.
    is_billed: bool,
    /// Set while the request is being captured, with the open attempt.
    recorder: Option<Box<(Recorder, Provenance)>>,
}

pub type Failure = (Fault, Progress);
/// `None` if the replies have been read whole.
pub type Sent = Result<Option<Box<OpenStream>>, Failure>;

impl<O: Operation> Batch<O> {
    pub fn translate(incoming: &Incoming, destination: &Destination, context: &Context) -> Result<Self, Error> {
        let (operation, requests) = O::translate(incoming, destination, context)?;
        let call = |request| {
            let mut request = destination.prepare(request);
            request.tail = operation.tail();
            Call { request, reply: None, is_billed: false, recorder: None }
        };
        let calls = requests.into_iter().map(call).collect();
        let limit = Arc::new(ReadLimit::up_to(LARGEST_REPLIES));
        Ok(Self { operation, limit, calls })
    }

    pub fn quote(&self) -> Quote {
        self.operation.quote(self.calls.iter().map(|call| call.request.body.len()))
    }

    pub fn record_with(&mut self, recorder: &Recorder, attempt: &Provenance) {
        self.calls.iter_mut().for_each(|call| call.recorder = Some(Box::new((recorder.clone(), attempt.clone()))));
    }

    /// How many it would like to have under way.
    pub fn calls_at_once(&self) -> usize {
        self.calls.iter().filter(|call| call.reply.is_none()).count().min(PARALLEL_CALLS)
    }

    /// After a failure no more calls begin, but those under way are paid for, and so are waited for.
    pub async fn send(&mut self, to: &Destination, is_pooled: bool, at_once: usize, time_limit: Duration) -> Sent {
        let (operation, limit, has_failed) = (&self.operation, &*self.limit, &AtomicBool::new(false));
        let unanswered = self.calls.iter_mut().filter(|call| call.reply.is_none());
        let sends = Vec::from_iter(unanswered.map(|call| async move {
            if has_failed.load(Relaxed) {
                return Ok(None);
            }
            let sent = call.send(operation, to, is_pooled, limit, time_limit).await;
            has_failed.fetch_or(sent.is_err(), Relaxed);
            sent
        }));
        let sent: Vec<_> = stream::iter(sends).buffer_unordered(at_once).collect().await;
        sent.into_iter().find_map(Result::transpose).transpose()
    }

    /// The client's reply, if there is one, and the attempt's ending. It reads every reply.
    pub fn conclude(&mut self, mut provenance: Provenance, sent: Result<(), Failure>) -> (Option<Vec<u8>>, Ending) {
        let replies = Vec::from_iter(self.calls.iter().filter_map(|call| call.reply.as_ref()));
        let is_sent = sent.is_ok();
        let unusable = |error| (Fault::Provider(provenance.destination.sanitize(error)), Progress::Accepted);
        let (answer, failure) = match sent.and_then(|()| self.operation.answer(&replies).map_err(unusable)) {
            Ok(answer) => (Some(answer), None),
            Err(failure) => (None, Some(failure)),
        };
        provenance.request_id = replies.first().and_then(|reply| response::request_id(reply.headers()));
        provenance.degradations = self.operation.degradations(answer.is_some());

        let (body, counts) = answer.unzip();
        // The answer's counts include those of earlier attempts, which have been charged.
        let counts = counts.filter(|_| self.calls.iter().all(|call| call.is_billed)).unwrap_or_else(|| self.counts());
        let has_advanced = !is_sent && self.calls.iter().any(|call| call.is_billed && call.reply.is_some());
        for call in &mut self.calls {
            call.is_billed = false;
            call.reply.take_if(|_| is_sent);
        }
        let (fault, progress) = failure.map_or((None, Progress::Output), |(fault, progress)| (Some(fault), progress));
        (body, Ending { provenance, fault, progress, counts, first_output: None, is_abandoned: false, has_advanced })
    }

    fn counts(&self) -> Counts {
        let billed = self.calls.iter().filter(|call| call.is_billed);
        self.operation.counts(billed.map(|call| Billed { size: call.request.body.len(), reply: call.reply.as_ref() }))
    }
}

impl Call {
    async fn send(
        &mut self,
        operation: &impl Operation,
        to: &Destination,
        is_pooled: bool,
        limit: &ReadLimit,
        time_limit: Duration,
    ) -> Sent {
        let Ok(sent) = tokio::time::timeout(time_limit, self.exchange(operation, to, is_pooled, limit)).await else {
            let message = format!("provider {} did not answer within {time_limit:?}", to.provider.name());
            return Err((Fault::Transport(to.timed_out(message)), Progress::Sent));
        };
        self.is_billed = matches!(sent, Ok(None));
        sent
    }

    fn tap(&self) -> Option<Tap> {
        let (recorder, attempt) = self.recorder.as_deref()?;
        recorder.call(attempt.number, &attempt.destination, &self.request)
    }

    async fn exchange(
        &mut self,
        operation: &impl Operation,
        to: &Destination,
        is_pooled: bool,
        limit: &ReadLimit,
    ) -> Sent {
        let failure = |broken: Broken, progress| {
            let fault = Fault::of_connection(to.transport_error(&broken.error), broken.may_have_been_dead);
            (fault, if broken.is_connected { progress } else { Progress::Unsent })
        };
        let tap = self.tap();
        let header = to.request_header(&self.request).await;
        let header = header.map_err(|error| (Fault::Transport(error), Progress::Unsent))?;
        self.is_billed = true;
        let reply =
            to.open(header, &self.request, is_pooled).await.map_err(|broken| failure(broken, Progress::Sent))?;
        tap.iter().for_each(|tap| tap.header(reply.head.status, &reply.head.headers));
        let is_success = reply.head.status.is_success();
        if is_success && let Some(reader) = operation.stream(&reply.head.headers) {
            return Ok(Some(Box::new(OpenStream { reply, reader, tap })));
        }
        let progress = if is_success { Progress::Accepted } else { Progress::Sent };
        let reply = reply.read_whole(limit).await.map_err(|broken| failure(broken, progress))?;
        tap.iter().for_each(|tap| tap.body(reply.body()));
        if !is_success {
            let error = to.upstream_error(reply.status().as_u16(), reply.headers(), reply.body());
            return Err((Fault::Provider(error), Progress::Declined));
        }
        self.reply = Some(reply);
        Ok(None)
    }
}
