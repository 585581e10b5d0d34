//! One request, from its header to its usage record.

use std::sync::Arc;
use std::time::Instant;

use http::header::UPGRADE;
use http::{HeaderValue, Response};
use pingora::protocols::http::ServerSession;
use pingora::upstreams::peer::HttpPeer;
use tolmach_filters::{Embedding, Endpoint, Error, ErrorKind, Operation, Protocol, TaskRequest, TokenCount};

use super::rounds::LaterRounds;
use super::side::{self, Answer, SideCall};
use super::workarounds::decorator::{self, Undo};
use super::workarounds::{self, Activity, Busy, CLIENT_IDLE_SECONDS, ClientSocket, Parked, halt};
use super::{body, call::Call, generation::Generation, me, response};
use crate::attempts::{Attempts, Fault};
use crate::capture::Recorder;
use crate::gateway::{Gateway, Snapshot};
use crate::telemetry::{InFlight, Record};
use crate::{access, providers};

pub struct Exchange {
    gateway: Arc<Gateway>,
    snapshot: Arc<Snapshot>,
    record: Record,
    attempts: Attempts,
    pub(super) generation: Option<Generation>,
    decorated: Option<Undo>,
    parked: Option<Parked>,
    busy: Option<Busy>,
    /// The request was answered while the client was still sending it.
    upload_unread: bool,
    in_flight: Option<InFlight>,
    recorder: Option<Recorder>,
}

enum Accepted {
    Answer(Vec<u8>),
    Generation(Generation),
    /// The reply has gone out as it came.
    Streamed,
    /// Part of it has, and only a broken connection can tell the client so.
    Torn,
}

impl From<Answer> for Accepted {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Whole(body) => Self::Answer(body),
            Answer::Streamed => Self::Streamed,
            Answer::Torn => Self::Torn,
        }
    }
}

impl Exchange {
    pub(super) fn new(gateway: Arc<Gateway>) -> Self {
        let snapshot = gateway.snapshot.load_full();
        Self {
            attempts: Attempts::new(gateway.shared.clone(), snapshot.config.retry),
            snapshot,
            parked: None,
            busy: None,
            in_flight: Some(gateway.metrics.begin_request()),
            gateway,
            record: Record::begin(),
            generation: None,
            recorder: None,
            decorated: None,
            upload_unread: false,
        }
    }

    /// Takes the request in. Returns true if it has been answered, and false if it goes upstream.
    pub(super) async fn begin(&mut self, client: &mut Box<ServerSession>) -> bool {
        ClientSocket::await_header(client, false);
        client.set_write_timeout(Some(self.snapshot.config.timeouts.client_write));
        if client.get_keepalive().is_some() {
            client.set_keepalive(Some(CLIENT_IDLE_SECONDS));
        }
        let origins = &self.snapshot.config.allowed_origins;
        if let Some(preflight) = access::cors::screen(client.req_header_mut(), origins) {
            Box::pin(self.reply(client, preflight)).await;
            return true;
        }
        if is_for_favicon(client.req_header()) {
            // The browser asks by itself, so it is no client's error, and is not recorded.
            self.in_flight = None;
            Box::pin(self.reply(client, response::no_content())).await;
            return true;
        }
        match self.accept(client).await {
            Ok(Accepted::Generation(mut generation)) => {
                let (answered, relay) = (generation.answer_locally(), generation.relay.clone());
                self.generation = Some(generation);
                if !answered {
                    self.decorated = Some(decorator::install(client, relay));
                    return false;
                }
                Box::pin(self.conclude(client)).await;
            }
            Ok(Accepted::Answer(body)) => Box::pin(self.reply(client, response::ok("application/json", body))).await,
            Ok(Accepted::Streamed) => {}
            Ok(Accepted::Torn) => Box::pin(self.abandon(client)).await,
            Err(fault) => Box::pin(self.refuse(client, &fault)).await,
        }
        true
    }

    async fn accept(&mut self, client: &mut ServerSession) -> Result<Accepted, Fault> {
        let endpoint = self.classify(client.req_header());
        refuse_loop(client.req_header())?;
        self.record.caller = match access::identify(&self.snapshot.config, &self.snapshot.keys, client.req_header()) {
            Ok(caller) => caller,
            Err(refusal) => Box::pin(access::sign_in(&self.snapshot.keys, client.req_header(), refusal)).await?,
        };
        self.attempts.caller = self.record.caller.clone();
        refuse_websocket(client.req_header())?;
        if endpoint.is_err() && me::is_asked(client.req_header()) {
            return Ok(Accepted::Answer(Box::pin(me::answer(&self.gateway, &self.record.caller)).await));
        }
        let endpoint = endpoint?;
        let operation = endpoint.operation;
        if operation == Operation::ListModels {
            let list = side::list_models(self.snapshot.clone(), self.record.caller.clone(), endpoint);
            return Ok(Accepted::Answer(Box::pin(list).await?));
        }
        if let Some(call) = endpoint.stored {
            let answer = super::stored::answer(&self.gateway, &self.snapshot, &self.record.caller, *call);
            return Ok(Accepted::Answer(Box::pin(answer).await?));
        }
        let takes_uploads = matches!(operation, Operation::Task(task) if task.takes_uploads());
        let is_form = takes_uploads && access::is_form(&client.req_header().headers)?;
        if !is_form {
            access::require_json(&client.req_header().headers)?;
        }
        let Self { gateway, snapshot, attempts, record, .. } = self;
        access::rate_headers::note(
            client.req_header_mut(),
            &record.caller,
            &gateway.shared.accounts,
            endpoint.protocol,
        );
        gateway.require_room(&record.caller, endpoint.protocol)?;
        let (activity, memory) = (ClientSocket::activity(client), gateway.reservation(snapshot, &record.caller));
        let note_progress = || activity.iter().for_each(|activity| activity.note_progress());
        let body = body::read(client, &snapshot.config, memory, note_progress).await?;
        self.busy = activity.map(Activity::begin_request);
        if let Some(settings) = &snapshot.config.capture {
            self.recorder = gateway.captures.begin(settings, client.req_header_mut(), &body.bytes);
        }
        let headers = client.req_header().headers.clone();
        let body = if is_form { Box::pin(body.into_form(headers.clone())).await? } else { body };
        let mut call = Call::new(gateway.clone(), snapshot.clone(), record.caller.clone(), endpoint, headers, body)?;
        call.record_with(self.recorder.as_ref());
        if operation == Operation::Generate {
            let generation = Generation::begin(gateway.clone(), snapshot.clone(), call, client, attempts, record);
            return generation.await.map(Accepted::Generation);
        }
        // Boxed, so that the future made for every request stays small.
        let side = SideCall { gateway, snapshot, client, attempts, record, call };
        match operation {
            Operation::Embed => Box::pin(side.answer::<Embedding>()).await.map(Accepted::from),
            Operation::Task(_) => Box::pin(side.answer::<TaskRequest>()).await.map(Accepted::from),
            _ => Box::pin(side.answer::<TokenCount>()).await.map(Accepted::from),
        }
    }

    /// Notes what the header asks for.
    fn classify(&mut self, request: &http::request::Parts) -> Result<Endpoint, Error> {
        let target = request.uri.path_and_query().map_or("/", |target| target.as_str());
        let endpoint = Endpoint::of(&request.method, access::path_key::split(target).1, &request.headers);
        (self.record.protocol, self.record.operation) = match &endpoint {
            Ok(endpoint) => (endpoint.protocol, Some(endpoint.operation)),
            Err(_) => (Protocol::guess(request.uri.path(), &request.headers), None),
        };
        self.record.note_ids(&request.headers);
        self.record.trace = self.gateway.tracer.as_ref().and_then(|tracer| tracer.begin(request));
        endpoint
    }

    pub(super) async fn prepare_attempt(&mut self, client: &mut Box<ServerSession>) -> pingora::Result<Box<HttpPeer>> {
        self.reclaim(client).await?;
        let generation = self.generation.as_mut().ok_or_else(halt)?;
        let peer = generation.prepare_attempt(client, &mut self.attempts).await?;
        self.parked = self.record.streams.then(|| Parked::park(client));
        Ok(peer)
    }

    /// Takes the client's session back once Pingora has connected, or has failed to.
    pub(super) async fn reclaim(&mut self, client: &mut Box<ServerSession>) -> pingora::Result<()> {
        match self.parked.take() {
            Some(parked) => parked.reclaim(client).await,
            None => Ok(()),
        }
    }

    pub(super) fn translate_chunk(&mut self, chunk: &[u8]) {
        if let Some(generation) = &mut self.generation {
            generation.translate_chunk(chunk, &mut self.attempts, &mut self.record);
        }
    }

    /// Whether another attempt follows the one that `error` has ended.
    pub(super) fn recover(&mut self, error: &pingora::Error, reused: bool) -> bool {
        let Self { generation, attempts, record, .. } = self;
        generation.as_mut().is_some_and(|generation| generation.recover(error, reused, attempts, record))
    }

    /// Pingora has ended a round, and the answer is not over.
    pub(super) fn awaits_searches(&self) -> bool {
        self.decorated.is_some() && self.generation.as_ref().is_some_and(Generation::awaits_searches)
    }

    pub(super) async fn send_rounds(&mut self, client: &mut Box<ServerSession>) {
        let Self { generation: Some(generation), attempts, record, .. } = self else { return };
        if !(LaterRounds { generation, client, attempts, record }).send().await {
            self.undecorate(client).await;
            self.conclude(client).await;
        }
    }

    /// Writes whatever is left of a generation's reply: the rest, an error event or an error status.
    pub(super) async fn conclude(&mut self, client: &mut ServerSession) {
        let Some(generation) = &mut self.generation else { return };
        generation.end_attempt(&mut self.attempts, &mut self.record);
        let relay = &generation.relay.clone();
        let (fault, client_lost) = {
            let relay = relay.lock();
            (relay.fault().filter(|_| !relay.is_open()).cloned(), relay.client_lost())
        };
        match fault {
            _ if client_lost => self.abandon(client).await,
            Some(fault) => self.refuse(client, &fault).await,
            None if decorator::write_ending(client, relay).await.is_err() => self.abandon(client).await,
            None => {}
        }
    }

    async fn refuse(&mut self, client: &mut ServerSession, fault: &Fault) {
        self.record.note(fault);
        match fault.error() {
            Some(error) => self.reply(client, self.record.id.mark(error).response(self.record.protocol)).await,
            None => self.abandon(client).await,
        }
    }

    async fn reply(&mut self, client: &mut ServerSession, mut response: Response<Vec<u8>>) {
        self.record.id.add_to(response.headers_mut(), self.record.protocol);
        if let Some(attempt) = self.attempts.history().last() {
            response::describe(response.headers_mut(), self.record.protocol, &attempt.provenance);
        }
        self.upload_unread = !client.is_body_done() && !body::awaits_invitation(client);
        if workarounds::send(client, response.into()).await.is_err() {
            self.abandon(client).await;
        }
    }

    async fn abandon(&mut self, client: &mut ServerSession) {
        self.upload_unread = false;
        client.set_keepalive(None);
        client.shutdown().await;
    }

    pub(super) async fn undecorate(&mut self, client: &mut Box<ServerSession>) {
        // If the client has left, the next write says so too.
        let _ = self.reclaim(client).await;
        if let Some(undo) = self.decorated.take() {
            undo.restore(client);
        }
    }

    pub(super) async fn end(&mut self, client: &mut ServerSession) {
        self.record.status = client.response_written().map(|head| head.status.as_u16()).filter(|status| *status >= 200);
        self.account();
        if self.upload_unread {
            Box::pin(workarounds::linger(client, self.snapshot.config.timeouts.client_read)).await;
        }
        ClientSocket::await_header(client, true);
    }

    /// Hands over the one usage record.
    fn account(&mut self) {
        let Some(_in_flight) = self.in_flight.take() else { return };
        if let Some(mut generation) = self.generation.take() {
            generation.end_attempt(&mut self.attempts, &mut self.record);
            if let Some(description) = self.record.trace.as_mut().and_then(|trace| trace.description.as_mut()) {
                generation.relay.lock().describe(description);
            }
            generation.relay.lock().fault().into_iter().for_each(|fault| self.record.note(fault));
        }
        self.record.waits = self.attempts.take_waits(Instant::now);
        self.record.left_own_member = self.attempts.targets.has_left_own_member();
        self.record.searches = std::mem::take(&mut self.attempts.searches);
        self.record.close(self.attempts.take_history(), self.snapshot.config.log_errors);
        if let Some(recorder) = self.recorder.take() {
            self.gateway.captures.finish(&recorder, &self.snapshot.config, &self.record);
        }
        self.gateway.report(&self.snapshot, &self.record);
    }
}

fn refuse_loop(request: &http::request::Parts) -> Result<(), Error> {
    if providers::is_own_request(&request.headers) {
        // A 400, since the sending side would retry a 5xx.
        let message = "this request has looped back to the Tolmach process that sent it: a provider's base_url, \
                       or AWS_ENDPOINT_URL_BEDROCK_RUNTIME in the proxy's own environment, points at the proxy \
                       itself. Set that variable for the app alone";
        return Err(Error::new(ErrorKind::InvalidRequest, message));
    }
    Ok(())
}

fn refuse_websocket(request: &http::request::Parts) -> Result<(), Error> {
    let is_websocket = |value: &HeaderValue| value.as_bytes().eq_ignore_ascii_case(b"websocket");
    if request.headers.get(UPGRADE).is_some_and(is_websocket) {
        // On this status, and no other, Codex falls back to HTTP at once.
        return Err(Error::new(ErrorKind::InvalidRequest, "WebSocket is not served; use POST").with_status(426));
    }
    Ok(())
}

fn is_for_favicon(request: &http::request::Parts) -> bool {
    request.method == http::Method::GET && request.uri.path() == "/favicon.ico"
}

/// A request that is cut off at shutdown never reaches the logging phase, and has still cost money.
impl Drop for Exchange {
    fn drop(&mut self) {
        if self.in_flight.is_some() {
            self.record.note(&Fault::shutting_down());
            self.generation.iter().for_each(|generation| generation.relay.lock().stop(Fault::shutting_down()));
            self.record.status = self.generation.as_ref().is_some_and(|it| it.relay.lock().is_open()).then_some(200);
            self.account();
        }
    }
}
