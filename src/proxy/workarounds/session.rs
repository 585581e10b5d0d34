//! Writing to the client, and watching it while something else is awaited. Pingora does either only while it proxies.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use pingora::protocols::http::ServerSession;

use super::ClientSocket;
use crate::access::{cors, rate_headers};
use crate::capture::Recorder;
use crate::proxy::response::Output;

/// The write timeout applies to each write, and a slow client is not a stalled one.
const LARGEST_WRITE: usize = 256 << 10;

/// Sends a piece of the reply; a small one in one write, even with the header and the end of the body.
pub async fn send(client: &mut ServerSession, output: Output) -> pingora::Result<()> {
    write(client, output).await.map_err(pingora::Error::into_down)
}

async fn write(client: &mut ServerSession, output: Output) -> pingora::Result<()> {
    let Output { head, body, is_last, storing } = output;
    if let Some(storing) = storing {
        Box::pin(storing.wait()).await;
    }
    if let Some(recorder) = Recorder::of(client.req_header()) {
        recorder.reply(head.as_ref(), &body);
    }
    let mut body = Bytes::from(body);
    if let Some(mut head) = head {
        cors::share(client.req_header(), &mut head.headers);
        rate_headers::add(client.req_header(), &mut head.headers);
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
        let time_limit = client.get_write_timeout().unwrap_or_default();
        let finished = pingora_timeout::timeout(time_limit, client.finish_body()).await;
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
pub async fn linger(client: &mut ServerSession, time_limit: Duration) {
    client.set_total_drain_timeout(Some(time_limit));
    // The connection closes either way.
    let _ = client.drain_request_body().await;
}

/// Stands where a session has been taken out. Any use of it panics.
pub(super) fn placeholder() -> ServerSession {
    ServerSession::new_custom(Box::new(()))
}
