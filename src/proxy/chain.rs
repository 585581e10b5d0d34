//! The filter chain: Pingora's phases, in the order in which a request meets them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use pingora::Result;
use pingora::http::{RequestHeader, ResponseHeader};
use pingora::modules::http::HttpModules;
use pingora::upstreams::peer::HttpPeer;
use pingora_proxy::{FailToProxy, ProxyHttp, ProxyWarnLogContext, Session};

use super::workarounds::{self, halt};
use super::{exchange::Exchange, generation::Generation};
use crate::gateway::Gateway;
use crate::providers::cork_for_this_turn;

pub struct FilterChain(pub Arc<Gateway>);

#[async_trait]
impl ProxyHttp for FilterChain {
    /// Boxed, because Pingora's futures hold several copies of it.
    type CTX = Box<Exchange>;

    fn new_ctx(&self) -> Self::CTX {
        Box::new(Exchange::new(self.0.clone()))
    }

    /// Leaves out Pingora's compression module.
    fn init_downstream_modules(&self, _: &mut HttpModules) {}

    /// Checks access, reads the body, and routes, translates and hashes it.
    async fn request_filter(&self, session: &mut Session, exchange: &mut Self::CTX) -> Result<bool> {
        Ok(exchange.begin(&mut session.downstream_session).await)
    }

    /// Once for each attempt.
    async fn upstream_peer(&self, session: &mut Session, exchange: &mut Self::CTX) -> Result<Box<HttpPeer>> {
        let peer = exchange.prepare_attempt(&mut session.downstream_session).await;
        peer.map_err(|error| decide_retry(exchange, error, false))
    }

    /// The client may have left during the handshakes, and a request costs money once it is sent.
    async fn connected_to_upstream(
        &self,
        session: &mut Session,
        reused: bool,
        _: &HttpPeer,
        socket: std::os::fd::RawFd,
        _: Option<&pingora::protocols::Digest>,
        exchange: &mut Self::CTX,
    ) -> Result<()> {
        exchange.reclaim(&mut session.downstream_session).await?;
        if !reused {
            Box::pin(workarounds::attend(&mut session.downstream_session, async {})).await?;
        }
        cork_for_this_turn(socket);
        Ok(())
    }

    /// Replaces the whole header with the freshly signed one.
    async fn upstream_request_filter(
        &self,
        _: &mut Session,
        request: &mut RequestHeader,
        exchange: &mut Self::CTX,
    ) -> Result<()> {
        let version = request.version;
        *request = generation(exchange)?.take_header().ok_or_else(halt)?;
        request.set_version(version);
        Ok(())
    }

    /// Substitutes the translated body. Any later call is a tick of the decorator.
    async fn request_body_filter(
        &self,
        session: &mut Session,
        body: &mut Option<Bytes>,
        end: bool,
        exchange: &mut Self::CTX,
    ) -> Result<()> {
        if !end {
            return workarounds::flush(&mut session.downstream_session).await;
        }
        *body = generation(exchange)?.body();
        Ok(())
    }

    async fn upstream_response_filter(
        &self,
        _: &mut Session,
        response: &mut ResponseHeader,
        exchange: &mut Self::CTX,
    ) -> Result<()> {
        generation(exchange)?.relay.lock().header(response.status, &response.headers);
        Ok(())
    }

    /// Translates chunk by chunk. The output gathers in the relay, so that chunks that came together leave together.
    fn response_body_filter(
        &self,
        _: &mut Session,
        body: &mut Option<Bytes>,
        _: bool,
        exchange: &mut Self::CTX,
    ) -> Result<Option<Duration>> {
        if let Some(chunk) = body.take() {
            exchange.translate_chunk(&chunk);
        }
        Ok(None)
    }

    fn fail_to_connect(
        &self,
        _: &mut Session,
        _: &HttpPeer,
        exchange: &mut Self::CTX,
        error: Box<pingora::Error>,
    ) -> Box<pingora::Error> {
        decide_retry(exchange, error, false)
    }

    fn error_while_proxy(
        &self,
        _: &HttpPeer,
        _: &mut Session,
        error: Box<pingora::Error>,
        exchange: &mut Self::CTX,
        reused: bool,
    ) -> Box<pingora::Error> {
        decide_retry(exchange, error, reused)
    }

    /// No attempt follows: tells the client, in its own protocol.
    async fn fail_to_proxy(&self, session: &mut Session, _: &pingora::Error, exchange: &mut Self::CTX) -> FailToProxy {
        exchange.undecorate(&mut session.downstream_session).await;
        // Pingora closes the connection after this phase, so the client should not count on it.
        session.set_keepalive(None);
        exchange.conclude(&mut session.downstream_session).await;
        FailToProxy { error_code: 0, can_reuse_downstream: false }
    }

    /// Sends any rounds that follow a search, and takes the usage.
    async fn logging(&self, session: &mut Session, _: Option<&pingora::Error>, exchange: &mut Self::CTX) {
        if exchange.awaits_searches() {
            Box::pin(exchange.send_rounds(&mut session.downstream_session)).await;
        }
        exchange.undecorate(&mut session.downstream_session).await;
        exchange.end(&mut session.downstream_session).await;
    }

    fn suppress_proxy_warn_log(&self, _: &Session, _: &Self::CTX, _: &pingora::Error, _: ProxyWarnLogContext) -> bool {
        true
    }

    fn suppress_error_log(&self, _: &Session, _: &Self::CTX, _: &pingora::Error) -> bool {
        true
    }
}

fn generation(exchange: &mut Exchange) -> Result<&mut Generation> {
    exchange.generation.as_mut().ok_or_else(halt)
}

fn decide_retry(exchange: &mut Exchange, mut error: Box<pingora::Error>, reused: bool) -> Box<pingora::Error> {
    let retry = exchange.recover(&error, reused);
    error.set_retry(retry);
    error
}
