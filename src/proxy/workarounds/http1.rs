//! A client's HTTP/1 connection, one request after another.
//!
//! Pingora's own loop shares its future with the one for HTTP/2, which takes 4 KB for each open connection.

use std::sync::Arc;

use futures::future::BoxFuture;
use pingora::apps::{HttpServerApp, ReusedHttpStream};
use pingora::protocols::Stream;
use pingora::protocols::http::ServerSession;
use pingora::server::ShutdownWatch;

/// As in Pingora's loop.
const FIRST_REQUEST_SECONDS: u64 = 60;

pub async fn serve<P: HttpServerApp + Send + Sync>(proxy: &Arc<P>, stream: Stream, shutdown: &ShutdownWatch) {
    let mut request = next_request(proxy, ReusedHttpStream::new(stream, None), shutdown);
    while let Some(connection) = request.await {
        request = next_request(proxy, connection, shutdown);
    }
}

/// Not `async`, so that the session takes no room in the connection's task.
fn next_request<'a, P: HttpServerApp + Send + Sync>(
    proxy: &'a Arc<P>,
    connection: ReusedHttpStream,
    shutdown: &'a ShutdownWatch,
) -> BoxFuture<'a, Option<ReusedHttpStream>> {
    let (stream, settings) = connection.consume();
    let mut session = ServerSession::new_http1(stream);
    match settings {
        Some(settings) => settings.apply_to_session(&mut session),
        None if *shutdown.borrow() => session.set_keepalive(None),
        None => session.set_keepalive(Some(FIRST_REQUEST_SECONDS)),
    }
    proxy.process_new_http(session, shutdown)
}
