//! Writing to the client, and watching it while something else is awaited.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, response::Parts};
use pingora::protocols::http::ServerSession;
use tolmach_filters::Protocol;

use super::socket::ClientSocket;
use crate::{access::cors, store::Pending, telemetry::Attempt};

/// The write timeout applies to each write, and a slow client is not a stalled one.
const LARGEST_WRITE: usize = 256 << 10;

const PROVIDER: HeaderName = HeaderName::from_static("x-tolmach-provider");
const MODEL: HeaderName = HeaderName::from_static("x-tolmach-model");
const ATTEMPTS: HeaderName = HeaderName::from_static("x-tolmach-attempts");
const DEGRADATION: HeaderName = HeaderName::from_static("x-tolmach-degradation");
const AMZN_REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");
const REQUEST_ID: HeaderName = HeaderName::from_static("request-id");
const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// A piece of a reply.
pub struct Output {
    pub head: Option<Parts>,
    pub body: Vec<u8>,
    pub is_last: bool,
    /// The store is still taking what the client may refer to once it has these bytes.
    pub storing: Option<Pending<()>>,
}

impl From<Response<Vec<u8>>> for Output {
    fn from(response: Response<Vec<u8>>) -> Self {
        let (mut head, body) = response.into_parts();
        head.headers.insert(CONTENT_LENGTH, body.len().into());
        Self { head: Some(head), body, is_last: true, storing: None }
    }
}

pub fn ok(content_type: &'static str, body: Vec<u8>) -> Response<Vec<u8>> {
    let mut response = Response::new(body);
    response.headers_mut().reserve(10);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// The provider's id for a call, from its reply's headers.
pub fn request_id(headers: &HeaderMap) -> Option<HeaderValue> {
    [AMZN_REQUEST_ID, REQUEST_ID, X_REQUEST_ID].iter().find_map(|name| headers.get(name)).cloned()
}

/// Names who answered, and what was lost on the way.
pub fn describe(headers: &mut HeaderMap, protocol: Protocol, attempt: &Attempt) {
    let (provider, model) = (attempt.destination.provider.name(), attempt.destination.target.id());
    for (name, text) in [(PROVIDER, Some(provider)), (MODEL, Some(model)), (DEGRADATION, attempt.losses.text())] {
        if let Some(value) = text.and_then(|text| HeaderValue::from_str(text).ok()) {
            headers.insert(name, value);
        }
    }
    headers.insert(ATTEMPTS, attempt.number.into());
    if let Some(id) = &attempt.request_id {
        // Under the name that the client's SDK reads.
        headers.insert(if protocol == Protocol::Messages { REQUEST_ID } else { X_REQUEST_ID }, id.clone());
    }
}

/// Sends a piece of the reply; a small one in one write, even with the header and the end of the body.
pub async fn send(client: &mut ServerSession, output: Output) -> pingora::Result<()> {
    write(client, output).await.map_err(pingora::Error::into_down)
}

async fn write(client: &mut ServerSession, output: Output) -> pingora::Result<()> {
    let Output { head, body, is_last, storing } = output;
    if let Some(storing) = storing {
        Box::pin(storing.wait()).await;
    }
    let mut body = Bytes::from(body);
    if let Some(mut head) = head {
        cors::share(client.req_header(), &mut head.headers);
        if client.req_header().method == Method::HEAD {
            body.clear();
        }
        ClientSocket::cork(client, true);
        client.write_response_header(Box::new(head.into())).await?;
    }
    ClientSocket::cork(client, is_last);
    while !body.is_empty() {
        client.write_response_body(body.split_to(body.len().min(LARGEST_WRITE)), false).await?;
    }
    if is_last {
        ClientSocket::cork(client, false);
        // Pingora's write timeout does not cover this.
        let patience = client.get_write_timeout().unwrap_or_default();
        let finished = pingora_timeout::timeout(patience, client.finish_body()).await;
        finished.map_err(|_| pingora::Error::new(pingora::WriteTimedout))??;
    }
    Ok(())
}

/// Awaits `work`, unless the client leaves first. Keep-alives that fall due meanwhile go out.
pub async fn attend<T>(client: &mut ServerSession, work: impl Future<Output = T>) -> pingora::Result<T> {
    let mut work = std::pin::pin!(work);
    loop {
        tokio::select! {
            biased;
            tick = client.read_body_or_idle(true) => {
                tick.map_err(pingora::Error::into_down)?;
                flush(client).await?;
            }
            result = &mut work => return Ok(result),
        }
    }
}

/// Has the decorated session write what the relay holds.
pub async fn flush(client: &mut ServerSession) -> pingora::Result<()> {
    client.response_duplex_vec(Vec::new()).await.map(drop)
}

/// Closing on a client that is still sending resets the connection, and it would never read our refusal.
pub async fn linger(client: &mut ServerSession, patience: Duration) {
    client.set_total_drain_timeout(Some(patience));
    // The connection closes either way.
    let _ = client.drain_request_body().await;
}
