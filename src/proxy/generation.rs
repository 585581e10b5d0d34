//! Drives the attempts of a call to a model through Pingora's phases.

use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use pingora::http::RequestHeader;
use pingora::protocols::http::ServerSession;
use pingora::upstreams::peer::HttpPeer;
use tolmach_filters::{Context, Degradations, Error, Host, Incoming, ReplyTranslator};

use super::workarounds::{attend, halt, is_halt};
use super::{call::Call, relay::Relay, search};
use crate::accounting::Moment;
use crate::attempts::{Attempts, Fault, Provenance, Quote, Step};
use crate::gateway::{Gateway, Snapshot};
use crate::providers::{BodyHasher, Destination, Prepared};
use crate::telemetry::Record;

pub struct Generation {
    pub relay: Arc<Mutex<Relay>>,
    /// `None` from the model's first output on, unless a search may need another round.
    call: Option<Box<Call>>,
    outgoing: Option<Outgoing>,
    /// Signed for the attempt that is about to connect.
    header: Option<Box<RequestHeader>>,
    /// What must happen before the next attempt.
    next: Option<Step>,
}

enum Outgoing {
    Request(Prepared),
    /// The built-in model's whole reply.
    Echo(Vec<u8>),
}

struct Translated {
    outgoing: Outgoing,
    degradations: Degradations,
    reply: ReplyTranslator,
    quote: Quote,
}

fn translate(
    incoming: &Incoming,
    destination: &Destination,
    context: &Context,
    hasher: &mut BodyHasher,
) -> Result<Translated, Error> {
    let mut translation = incoming.translate(&destination.target, context)?;
    let quote = Quote::of(&mut translation, incoming.streams());
    // Its last body is let go, unless this target hashes the new one.
    let mut earlier = take(hasher);
    let outgoing = match destination.target.host() {
        Host::Echo => Outgoing::Echo(tolmach_filters::echo(&translation.request)?),
        _ if translation.reply.may_search() => {
            Outgoing::Request(destination.prepare_with(translation.request, |body| {
                let hash = earlier.hash(body);
                *hasher = earlier;
                hash
            }))
        }
        _ => Outgoing::Request(destination.prepare(translation.request)),
    };
    Ok(Translated { outgoing, degradations: translation.degradations, reply: translation.reply, quote })
}

/// Translates for the current target, and describes the attempt that is to go there.
async fn plan_attempt(
    call: &mut Call,
    client: &mut ServerSession,
    attempts: &mut Attempts,
) -> Result<(Provenance, ReplyTranslator, Outgoing), Fault> {
    let (destination, translated) = call.translate(client, attempts, translate).await?;
    if let Outgoing::Request(request) = &translated.outgoing {
        // The peak is over: what stays is the request and its translation.
        call.memory.set(call.size() + request.body.len());
    }
    attempts.quote(translated.quote);
    let planned = Provenance { destination, number: 1, degradations: translated.degradations, request_id: None };
    Ok((planned, translated.reply, translated.outgoing))
}

impl Generation {
    pub async fn begin(
        gateway: Arc<Gateway>,
        snapshot: Arc<Snapshot>,
        mut call: Call,
        client: &mut ServerSession,
        attempts: &mut Attempts,
        record: &mut Record,
    ) -> Result<Self, Fault> {
        call.trace(record);
        let planned = plan_attempt(&mut call, client, attempts).await;
        call.describe(record);
        let (mut attempt, reply, outgoing) = planned?;
        // A search or a wait needs the relay for its keep-alives, so it is left to `prepare_attempt`.
        let next = if reply.awaits_searches() {
            Box::pin(call.skip_round(attempts)).await?;
            Some(Step::Translate)
        } else if attempts.try_enter(Instant::now()) {
            attempt = call.begin(attempts, attempt.destination, attempt.degradations).await?;
            None
        } else {
            Some(Step::Resend(Duration::ZERO))
        };
        let relay = Relay::new(gateway, snapshot, record, client.req_header().version, attempt, reply);
        Ok(Self {
            relay: Arc::new(Mutex::new(relay)),
            call: Some(Box::new(call)),
            outgoing: Some(outgoing),
            header: None,
            next,
        })
    }

    /// If the current target is the built-in model, runs its reply through the relay and returns true.
    pub fn answer_locally(&mut self) -> bool {
        let Some(Outgoing::Echo(reply)) = &self.outgoing else { return false };
        let mut relay = self.relay.lock();
        relay.header(StatusCode::OK, &HeaderMap::new());
        relay.body(reply);
        relay.body_ended();
        true
    }

    /// Gets an attempt ready, signs it, and names the peer.
    pub async fn prepare_attempt(
        &mut self,
        client: &mut ServerSession,
        attempts: &mut Attempts,
    ) -> pingora::Result<Box<HttpPeer>> {
        if let Some(step) = self.next.take()
            && let Err(fault) = Box::pin(self.open_next_attempt(client, attempts, step)).await
        {
            self.relay.lock().replace_fault(attempts.stop(fault));
            return Err(halt());
        }
        if self.answer_locally() {
            return Err(halt());
        }
        let Some(Outgoing::Request(request)) = &self.outgoing else { return Err(halt()) };
        self.relay.lock().grace = attempts.grace();
        let destination = self.relay.lock().attempt.destination.clone();
        if let Some(recorder) = self.call.as_ref().and_then(|call| call.recorder()) {
            let mut relay = self.relay.lock();
            relay.tap = recorder.call(relay.attempt.number, &destination, request);
        }
        match attend(client, destination.request_header(request)).await? {
            Ok(header) => {
                self.header = Some(Box::new(header));
                Ok(destination.peer(attempts.trusts_pool()))
            }
            Err(error) => {
                self.relay.lock().stop(Fault::Transport(error));
                Err(halt())
            }
        }
    }

    async fn open_next_attempt(
        &mut self,
        client: &mut ServerSession,
        attempts: &mut Attempts,
        step: Step,
    ) -> Result<(), Fault> {
        let call = self.call.as_mut().ok_or(Fault::ClientLeft)?;
        let (mut planned, mut reply) = (self.relay.lock().attempt.clone(), None);
        let mut translates = call.follow(client, attempts, step).await?;
        while translates || call.wait_for_room(client, attempts).await? {
            self.outgoing = None;
            if self.relay.lock().awaits_searches() {
                search::run_all(&self.relay, client, attempts).await?;
                let Some(rounds) = self.relay.lock().rounds() else { return Ok(()) };
                call.continue_after(rounds);
            }
            let (attempt, translator, outgoing) = plan_attempt(call, client, attempts).await?;
            if translator.awaits_searches() {
                call.skip_round(attempts).await?;
                self.relay.lock().restart(attempt, Some(translator));
                translates = true;
                continue;
            }
            planned = attempt;
            reply = Some(translator);
            self.outgoing = Some(outgoing);
            translates = false;
        }
        let attempt = call.begin(attempts, planned.destination, planned.degradations).await?;
        self.relay.lock().restart(attempt, reply);
        Ok(())
    }

    pub fn take_header(&mut self) -> Option<RequestHeader> {
        self.relay.lock().request_sent();
        self.header.take().map(|header| *header)
    }

    pub fn request(&self) -> Option<Prepared> {
        match &self.outgoing {
            Some(Outgoing::Request(request)) => Some(request.clone()),
            _ => None,
        }
    }

    pub fn body(&self) -> Option<Bytes> {
        match &self.outgoing {
            Some(Outgoing::Request(request)) => Some(request.body.clone()),
            _ => None,
        }
    }

    pub fn translate_chunk(&mut self, chunk: &[u8], attempts: &mut Attempts, record: &mut Record) {
        let mut relay = self.relay.lock();
        relay.body(chunk);
        if self.outgoing.is_some() && relay.has_output() {
            drop(relay);
            self.settle(attempts, record);
        }
    }

    /// The target has answered, so no retry can follow.
    fn settle(&mut self, attempts: &mut Attempts, record: &mut Record) {
        self.call.iter().for_each(|call| call.settle(attempts, record));
        if !self.relay.lock().may_search() {
            self.call = None;
        }
        self.outgoing = None;
    }

    pub fn awaits_searches(&self) -> bool {
        self.call.is_some() && self.relay.lock().awaits_searches()
    }

    /// Takes note of an error that ended an attempt, and returns whether another attempt follows.
    pub fn recover(
        &mut self,
        error: &pingora::Error,
        reused: bool,
        attempts: &mut Attempts,
        record: &mut Record,
    ) -> bool {
        match error.esource() {
            _ if is_halt(error) => {}
            pingora::ErrorSource::Downstream => self.relay.lock().stop(Fault::ClientLeft),
            _ => self.relay.lock().connection_failed(error, reused),
        }
        self.goes_on(attempts, record)
    }

    /// Ends the attempt, and returns whether another follows: a retry, or the next round.
    pub fn goes_on(&mut self, attempts: &mut Attempts, record: &mut Record) -> bool {
        self.next = match self.end_attempt(attempts, record) {
            Step::Stop if self.awaits_searches() => Some(attempts.next_round(Instant::now())),
            Step::Stop => None,
            step => Some(step),
        };
        self.next.is_some()
    }

    /// Does nothing if the attempt has been ended already.
    pub fn end_attempt(&mut self, attempts: &mut Attempts, record: &mut Record) -> Step {
        if !attempts.is_open() {
            return Step::Stop;
        }
        let ending = self.relay.lock().ending();
        if self.outgoing.is_some() && ending.fault.is_none() {
            self.settle(attempts, record);
        }
        let step = attempts.end(ending, Instant::now(), Moment::now);
        attempts.explain(self.body().as_deref());
        step
    }
}
