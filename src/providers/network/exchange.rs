//! One request and its whole reply, for the calls that do not pass through the proxy's phases.

use std::sync::LazyLock;

use bytes::Bytes;
use http::Response;
use pingora::http::RequestHeader;
use pingora::{Error, ErrorType, Result};
use pingora_core::connectors::http::Connector;
use pingora_core::protocols::http::client::HttpSession;

use super::Origin;

/// The reply's body is longer than the caller allows.
pub const TOO_LARGE: ErrorType = ErrorType::Custom("ReplyTooLarge");

/// Made on first use, since it loads its own copy of the system's certificate authorities.
static CONNECTOR: LazyLock<Connector> = LazyLock::new(|| Connector::new(None));

impl Origin {
    /// Redirects are not followed.
    pub async fn exchange(&self, header: RequestHeader, body: Bytes, limit: usize) -> Result<Response<Bytes>> {
        let peer = self.peer();
        let mut may_retry = true;
        let mut session = loop {
            let (mut session, reused) = CONNECTOR.get_http_session(&peer).await?;
            session.set_read_timeout(Some(self.read_timeout));
            session.set_write_timeout(peer.options.write_timeout);
            match send(&mut session, header.clone(), body.clone()).await {
                Ok(()) => break session,
                Err(error) if reused && may_retry && is_dead_connection(&error) => may_retry = false,
                Err(error) => return Err(error),
            }
        };

        let head = session.response_header().ok_or_else(|| Error::new(ErrorType::InvalidHTTPHeader))?.as_owned_parts();
        let mut reply = Vec::new();
        while let Some(chunk) = session.read_response_body().await? {
            if reply.len() + chunk.len() > limit {
                return Err(Error::new(TOO_LARGE));
            }
            reply.extend_from_slice(&chunk);
        }
        if let HttpSession::H1(session) = &mut session {
            session.respect_keepalive();
        }
        CONNECTOR.release_http_session(session, &peer, peer.options.idle_timeout).await;
        Ok(Response::from_parts(head, reply.into()))
    }
}

async fn send(session: &mut HttpSession, header: RequestHeader, body: Bytes) -> Result<()> {
    session.write_request_header(Box::new(header)).await?;
    if !body.is_empty() {
        session.write_request_body(body, true).await?;
    }
    session.finish_request_body().await?;
    session.read_response_header().await?;
    while session.response_header().is_some_and(|head| head.status.is_informational()) {
        session.read_response_header().await?;
    }
    Ok(())
}

fn is_dead_connection(error: &Error) -> bool {
    use ErrorType::{ConnectionClosed, H2Error, ReadError, WriteError};
    matches!(error.etype(), ConnectionClosed | H2Error | ReadError | WriteError)
}
