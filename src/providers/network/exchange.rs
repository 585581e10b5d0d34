//! One request and its reply, for the calls that do not pass through the proxy's phases.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use http::{Response, header::CONTENT_LENGTH, response::Parts};
use pingora::http::RequestHeader;
use pingora::{Error, ErrorType, Result};
use pingora_core::connectors::http::Connector;
use pingora_core::protocols::http::v1::common::header_value_content_length;
use pingora_core::protocols::{UniqueID, http::client::HttpSession};
use pingora_core::upstreams::peer::HttpPeer;

use super::{Origin, cork_for_this_turn};

/// The replies' bodies are longer than their [`ReadLimit`] allows.
pub const TOO_LARGE: ErrorType = ErrorType::Custom("ReplyTooLarge");

/// The most that is allocated in advance, from a reply's Content-Length.
const MOST_RESERVED: usize = 64 << 20;

/// Made on first use, since it loads its own copy of the system's certificate authorities.
static CONNECTOR: LazyLock<Connector> = LazyLock::new(|| Connector::new(None));

/// Counts the bodies that one or more exchanges read, as they arrive.
pub struct ReadLimit {
    limit: usize,
    received: AtomicUsize,
}

impl ReadLimit {
    pub fn up_to(limit: usize) -> Self {
        Self { limit, received: AtomicUsize::new(0) }
    }

    pub fn received(&self) -> usize {
        self.received.load(Relaxed)
    }

    fn count(&self, bytes: usize) -> Result<()> {
        let before = self.received.fetch_add(bytes, Relaxed);
        if before + bytes > self.limit { Err(Error::new(TOO_LARGE)) } else { Ok(()) }
    }
}

/// A connection that could not be made, or broke.
pub struct Broken {
    pub error: Box<Error>,
    pub is_connected: bool,
    /// It came from the pool, and no reply had begun.
    pub may_have_been_dead: bool,
}

/// A reply whose body is still to be read. Dropping it closes the connection.
pub struct Reply {
    pub head: Parts,
    session: HttpSession,
    peer: HttpPeer,
}

impl Origin {
    /// It is tried once, and redirects are not followed.
    pub async fn exchange(
        &self,
        header: RequestHeader,
        body: Bytes,
        is_pooled: bool,
        limit: &ReadLimit,
    ) -> std::result::Result<Response<Bytes>, Broken> {
        self.open(header, vec![body], is_pooled).await?.read_whole(limit).await
    }

    /// As `exchange`, for a body in pieces, and only as far as the reply's header.
    pub async fn open(
        &self,
        header: RequestHeader,
        body: Vec<Bytes>,
        is_pooled: bool,
    ) -> std::result::Result<Reply, Broken> {
        let broken = |is_connected, may_have_been_dead| move |error| Broken { error, is_connected, may_have_been_dead };
        let peer = self.peer(is_pooled);
        let (mut session, reused) = CONNECTOR.get_http_session(&peer).await.map_err(broken(false, false))?;
        session.set_read_timeout(Some(self.read_timeout));
        session.set_write_timeout(peer.options.write_timeout);
        let head = send(&mut session, header, body).await.map_err(broken(true, reused))?;
        Ok(Reply { head, session, peer })
    }
}

impl Reply {
    /// The next bytes of the body, however long they take. `None` at its end.
    pub async fn read(&mut self) -> Result<Option<Bytes>> {
        self.session.set_read_timeout(None);
        self.session.read_response_body().await
    }

    pub async fn read_whole(mut self, limit: &ReadLimit) -> std::result::Result<Response<Bytes>, Broken> {
        let body = receive(&mut self.session, limit).await;
        let body = body.map_err(|error| Broken { error, is_connected: true, may_have_been_dead: false })?;
        Ok(Response::from_parts(self.release().await, body))
    }

    /// Returns the connection to the pool, once the body has ended.
    pub async fn release(self) -> Parts {
        let Self { head, mut session, peer } = self;
        if let HttpSession::H1(session) = &mut session {
            session.respect_keepalive();
        }
        CONNECTOR.release_http_session(session, &peer, peer.options.idle_timeout).await;
        head
    }
}

async fn send(session: &mut HttpSession, header: RequestHeader, mut body: Vec<Bytes>) -> Result<Parts> {
    body.retain(|piece| !piece.is_empty());
    let count = body.len();
    if let (HttpSession::H1(session), 1..) = (&*session, count) {
        cork_for_this_turn(session.id());
    }
    session.write_request_header(Box::new(header)).await?;
    for (index, piece) in body.into_iter().enumerate() {
        session.write_request_body(piece, index + 1 == count).await?;
    }
    session.finish_request_body().await?;
    session.read_response_header().await?;
    while session.response_header().is_some_and(|head| head.status.is_informational()) {
        session.read_response_header().await?;
    }
    Ok(session.response_header().ok_or_else(|| Error::new(ErrorType::InvalidHTTPHeader))?.as_owned_parts())
}

async fn receive(session: &mut HttpSession, limit: &ReadLimit) -> Result<Bytes> {
    let length =
        header_value_content_length(session.response_header().and_then(|head| head.headers.get(CONTENT_LENGTH)));
    // A buffer that doubled its way to a large image would copy it all again.
    let mut body = Vec::with_capacity(length.unwrap_or(0).min(limit.limit).min(MOST_RESERVED));
    while let Some(chunk) = session.read_response_body().await? {
        limit.count(chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}
