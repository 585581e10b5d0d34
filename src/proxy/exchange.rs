//! One request, from its header to its usage record.

use std::sync::Arc;

use http::header::UPGRADE;
use http::{HeaderName, HeaderValue, Response};
use pingora::protocols::http::ServerSession;
use tolmach_filters::{Endpoint, Error, ErrorKind, Operation, Protocol};

use super::decorator::{self, Undo};
use super::side::{self, SideCall};
use super::{ClientSocket, Gateway, body, call::Call, client, fault::Fault, generation::Generation};
use crate::telemetry::{InFlight, Record};
use crate::{access, config::Config};

/// Longer than load balancers keep a connection, so that it is never ours that closes under a request.
pub const CLIENT_IDLE_SECONDS: u64 = 650;
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

pub struct Exchange {
    gateway: Arc<Gateway>,
    config: Arc<Config>,
    pub(super) record: Record,
    pub(super) generation: Option<Generation>,
    decorated: Option<Undo>,
    /// The request was answered while the client was still sending it.
    upload_unread: bool,
    in_flight: Option<InFlight>,
}

enum Accepted {
    Answer(Vec<u8>),
    Generation(Generation),
}

impl Exchange {
    pub(super) fn new(gateway: Arc<Gateway>) -> Self {
        Self {
            config: gateway.config.load_full(),
            in_flight: Some(gateway.metrics.begin_request()),
            gateway,
            record: Record::begin(),
            generation: None,
            decorated: None,
            upload_unread: false,
        }
    }

    /// Takes the request in. Returns true if it has been answered, and false if it goes upstream.
    pub(super) async fn begin(&mut self, client: &mut Box<ServerSession>) -> bool {
        ClientSocket::await_header(client, false);
        client.set_write_timeout(Some(self.config.timeouts.client_write));
        if client.get_keepalive().is_some() {
            client.set_keepalive(Some(CLIENT_IDLE_SECONDS));
        }
        let origins = &self.config.allowed_origins;
        if let Some(preflight) = access::cors::screen(client.req_header_mut(), origins) {
            Box::pin(self.reply(client, preflight)).await;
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
            Ok(Accepted::Answer(body)) => Box::pin(self.reply(client, client::ok("application/json", body))).await,
            Err(fault) => Box::pin(self.refuse(client, &fault)).await,
        }
        true
    }

    async fn accept(&mut self, client: &mut ServerSession) -> Result<Accepted, Fault> {
        let endpoint = self.admit(client.req_header())?;
        let operation = endpoint.operation;
        if operation == Operation::ListModels {
            return Ok(Accepted::Answer(side::list_models(&self.config, &self.record.caller, &endpoint)?));
        }
        access::require_json(&client.req_header().headers)?;
        let Self { gateway, config, record, .. } = self;
        let body = body::read(client, config, gateway.memory.reservation(config.limits.in_flight)).await?;
        let headers = client.req_header().headers.clone();
        let call = Call::new(gateway.clone(), config.clone(), record.caller.clone(), endpoint, headers, body)?;
        if operation == Operation::Generate {
            let generation = Generation::begin(gateway.clone(), config.clone(), call, client, record);
            return generation.await.map(Accepted::Generation);
        }
        // Boxed, so that the future made for every request stays small.
        let side = SideCall { gateway, config, client, record, call };
        match operation {
            Operation::Embed => Box::pin(side.embed()).await.map(Accepted::Answer),
            _ => Box::pin(side.count_tokens()).await.map(Accepted::Answer),
        }
    }

    /// The checks that need only the header.
    fn admit(&mut self, request: &http::request::Parts) -> Result<Endpoint, Error> {
        let target = request.uri.path_and_query().map_or("/", |target| target.as_str());
        let endpoint = Endpoint::of(&request.method, target, &request.headers);
        (self.record.protocol, self.record.operation) = match &endpoint {
            Ok(endpoint) => (endpoint.protocol, Some(endpoint.operation)),
            Err(_) => (Protocol::guess(request.uri.path(), &request.headers), None),
        };
        self.record.traceparent = request.headers.get(TRACEPARENT).cloned();
        self.record.caller = access::identify(&self.config, request)?;
        let is_websocket = |value: &HeaderValue| value.as_bytes().eq_ignore_ascii_case(b"websocket");
        if request.headers.get(UPGRADE).is_some_and(is_websocket) {
            // On this status, and no other, Codex falls back to HTTP at once.
            return Err(Error::new(ErrorKind::InvalidRequest, "WebSocket is not served; use POST").with_status(426));
        }
        endpoint
    }

    /// Writes whatever is left of a generation's reply: the rest, an error event or an error status.
    pub(super) async fn conclude(&mut self, client: &mut ServerSession) {
        let Some(Generation { relay, .. }) = &self.generation else { return };
        let (fault, client_lost) = {
            let relay = relay.lock();
            self.record.attempt = Some(relay.attempt.clone());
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
        fault.note_in(&mut self.record);
        match fault.error() {
            Some(error) => self.reply(client, error.response(self.record.protocol)).await,
            None => self.abandon(client).await,
        }
    }

    async fn reply(&mut self, client: &mut ServerSession, mut response: Response<Vec<u8>>) {
        if let Some(attempt) = &self.record.attempt {
            client::describe(response.headers_mut(), self.record.protocol, attempt);
        }
        self.upload_unread = !client.is_body_done() && !body::awaits_invitation(client);
        if client::send(client, response.into()).await.is_err() {
            self.abandon(client).await;
        }
    }

    async fn abandon(&mut self, client: &mut ServerSession) {
        self.upload_unread = false;
        client.set_keepalive(None);
        client.shutdown().await;
    }

    pub(super) fn undecorate(&mut self, client: &mut Box<ServerSession>) {
        if let Some(undo) = self.decorated.take() {
            undo.restore(client);
        }
    }

    pub(super) async fn end(&mut self, client: &mut ServerSession) {
        self.record.status = client.response_written().map(|head| head.status.as_u16()).filter(|status| *status >= 200);
        self.account();
        if self.upload_unread {
            Box::pin(client::linger(client, self.config.timeouts.client_read)).await;
        }
        ClientSocket::await_header(client, true);
    }

    /// Hands over the one usage record.
    fn account(&mut self) {
        let Some(_in_flight) = self.in_flight.take() else { return };
        if let Some(generation) = self.generation.take() {
            generation.end(&self.gateway, &self.config, &mut self.record);
        }
        self.record.duration = self.record.started.elapsed();
        self.gateway.account(&self.config, &mut self.record);
    }
}

/// A request that is cut off at shutdown never reaches the logging phase, and has still cost money.
impl Drop for Exchange {
    fn drop(&mut self) {
        if self.in_flight.is_some() {
            Fault::shutting_down().note_in(&mut self.record);
            self.record.status = self.generation.as_ref().is_some_and(|it| it.relay.lock().is_open()).then_some(200);
            self.account();
        }
    }
}
