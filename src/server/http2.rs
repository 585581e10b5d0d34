//! A client's HTTP/2 connection, which closes when it has gone unused.
//!
//! Pingora's own idle limit keeps each of its timers until the deadline, even once cancelled, which under load holds
//! megabytes for each thread.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use pingora::apps::{HttpServerApp, ReusedHttpStream, ServerApp};
use pingora::protocols::Stream;
use pingora::protocols::http::ServerSession;
use pingora::protocols::http::v2::server::{H2Options, default_h2_options};
use pingora::server::ShutdownWatch;
use pingora_proxy::HttpProxy;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::proxy::{CLIENT_IDLE_SECONDS, FilterChain};

/// `patience` is the wait for the first request.
pub async fn serve(proxy: Arc<HttpProxy<FilterChain>>, stream: Stream, shutdown: &ShutdownWatch, patience: Duration) {
    let (open_requests, watched) = watch::channel(0);
    let connection = Arc::new(Connection { proxy, open_requests });
    tokio::select! {
        biased;
        _ = connection.process_new(stream, shutdown) => {}
        () = until_unused(watched, patience) => {}
    }
}

async fn until_unused(mut open_requests: watch::Receiver<usize>, mut patience: Duration) {
    while let Ok(Ok(())) = timeout(patience, open_requests.changed()).await {
        let _ = open_requests.wait_for(|count| *count == 0).await;
        patience = Duration::from_secs(CLIENT_IDLE_SECONDS);
    }
}

struct Connection {
    proxy: Arc<HttpProxy<FilterChain>>,
    open_requests: watch::Sender<usize>,
}

#[async_trait]
impl HttpServerApp for Connection {
    async fn process_new_http(
        self: &Arc<Self>,
        session: ServerSession,
        shutdown: &ShutdownWatch,
    ) -> Option<ReusedHttpStream> {
        self.open_requests.send_modify(|count| *count += 1);
        // A worker's load is the number of these clones.
        let reused = self.proxy.clone().process_new_http(session, shutdown).await;
        self.open_requests.send_modify(|count| *count -= 1);
        reused
    }

    fn h2_options(&self) -> Option<H2Options> {
        let mut options = default_h2_options();
        // The default windows of 64 KB would make a large upload wait on round trips.
        options.max_concurrent_streams(1000).initial_window_size(1 << 20).initial_connection_window_size(4 << 20);
        Some(options)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_idle_time_counts_from_the_end_of_the_last_request() {
        let ((open_requests, watched), start) = (watch::channel(0), Instant::now());
        let requests = async {
            for (seconds, count) in [(30, 1), (2000, 0), (600, 1), (0, 0)] {
                sleep(Duration::from_secs(seconds)).await;
                open_requests.send_replace(count);
            }
        };
        tokio::join!(until_unused(watched, Duration::from_secs(60)), requests);
        assert_eq!(start.elapsed().as_secs(), 2630 + CLIENT_IDLE_SECONDS);
    }
}
