//! The threads that serve clients. Each starts when first needed.

use std::sync::Arc;
use std::time::Duration;

use pingora::apps::ServerApp;
use pingora::protocols::ALPN;
use pingora::server::{ShutdownWatch, configuration::ServerConf};
use pingora_proxy::HttpProxy;
use tokio::net::TcpStream;
use tokio::runtime::Handle;

use super::listener::{self, Listener};
use super::runtime::{Result, runtime};
use super::{connections::Connections, shutdown::LAST_WORDS};
use crate::gateway::Gateway;
use crate::proxy::{FilterChain, http1, http2};

/// One thread serves this many connections with little waiting, fewer wake-ups and one upstream pool.
const LIGHT_LOAD: usize = 16;

pub struct Workers {
    gateway: Arc<Gateway>,
    shutdown: ShutdownWatch,
    started: Vec<Worker>,
    wanted: usize,
}

struct Worker {
    runtime: Handle,
    proxy: Arc<HttpProxy<FilterChain>>,
}

impl Workers {
    pub fn start(gateway: Arc<Gateway>, shutdown: ShutdownWatch) -> Result<Self> {
        // Pingora's own timers need a thread that wakes a hundred times a second, even when idle.
        pingora_timeout::fast_timeout::set_fast_timeout_to_tokio_threshold(Some(Duration::ZERO));
        let started = vec![Worker::start(&gateway, &shutdown)?];
        let wanted = gateway.snapshot.load().config.threads.max(1);
        Ok(Self { gateway, shutdown, started, wanted })
    }

    /// Hands out connections until `stop`, and then closes the listener.
    pub async fn serve(mut self, listener: Listener, stop: impl Future<Output = ()>) {
        let accept = async {
            let mut connections = Connections::of_clients();
            loop {
                let connection = listener.accept().await;
                connections.make_room().await;
                let (gateway, shutdown) = (self.gateway.clone(), self.shutdown.clone());
                self.choose().serve(&mut connections, connection, gateway, shutdown);
            }
        };
        tokio::select! {
            () = accept => {}
            () = stop => {}
        }
    }

    /// The first worker with room, or else a new one, or else the least busy.
    fn choose(&mut self) -> &Worker {
        let has_room = |worker: &Worker| worker.load() < LIGHT_LOAD;
        if self.started.len() < self.wanted && !self.started.iter().any(has_room) {
            match Worker::start(&self.gateway, &self.shutdown) {
                Ok(worker) => self.started.push(worker),
                Err(error) => log::warn!("cannot start another worker thread: {error}"),
            }
        }
        self.started.iter().min_by_key(|worker| worker.load().max(LIGHT_LOAD - 1)).expect("one worker starts at once")
    }
}

impl Worker {
    fn start(gateway: &Arc<Gateway>, shutdown: &ShutdownWatch) -> Result<Self> {
        // Pingora reads the root certificates here, and panics if it cannot.
        let proxy = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| Arc::new(proxy(gateway.clone()))))
            .map_err(|_| "cannot read the system's root certificates; check SSL_CERT_FILE and SSL_CERT_DIR")?;
        let runtime = runtime()?;
        let worker = Self { runtime: runtime.handle().clone(), proxy: proxy.clone() };
        let (mut shutdown, mut out_of_time) = (shutdown.clone(), gateway.out_of_time.subscribe());
        std::thread::Builder::new().name("worker".into()).spawn(move || {
            runtime.block_on(async move {
                // A dropped sender means the same.
                let _ = shutdown.wait_for(|stopping| *stopping).await;
                // Closes the connections that are between requests.
                proxy.cleanup().await;
                drop(shutdown);
                let _ = out_of_time.wait_for(|out| *out).await;
                tokio::time::sleep(LAST_WORDS).await;
            });
            // Cuts off the clients that do not read. Their requests are recorded as they are dropped.
            runtime.shutdown_background();
        })?;
        Ok(worker)
    }

    /// Its open connections and HTTP/2 streams, each of which holds the proxy, as do the worker and its thread.
    fn load(&self) -> usize {
        Arc::strong_count(&self.proxy).saturating_sub(2)
    }

    fn serve(
        &self,
        connections: &mut Connections,
        connection: TcpStream,
        gateway: Arc<Gateway>,
        shutdown: ShutdownWatch,
    ) {
        let snapshot = gateway.snapshot.load();
        let (tls, header_timeout) = (snapshot.tls.clone(), snapshot.config.timeouts.client_read);
        let (connection, proxy) = (connection.into_std(), self.proxy.clone());
        connections.spawn(&self.runtime, |activity| async move {
            let (mut stopping, of_socket) = (shutdown.clone(), activity.clone());
            // Boxed, so that the connection's task does not carry its size for life.
            let opening = Box::pin(async move {
                let connection = TcpStream::from_std(connection.ok()?).ok()?;
                tokio::select! {
                    biased;
                    stream = listener::open(connection, tls, Some(header_timeout), of_socket) => stream.ok(),
                    _ = stopping.wait_for(|stopping| *stopping) => None,
                }
            });
            let Some(stream) = opening.await else { return };
            match stream.selected_alpn_proto() {
                Some(ALPN::H2) => Box::pin(http2::serve(proxy, stream, activity, &shutdown, &gateway)).await,
                _ => http1::serve(&proxy, stream, &shutdown).await,
            }
        });
    }
}

fn proxy(gateway: Arc<Gateway>) -> HttpProxy<FilterChain> {
    // The chain counts attempts itself.
    let conf = ServerConf { max_retries: usize::MAX, upstream_keepalive_pool_size: 256, ..ServerConf::default() };
    pingora_proxy::http_proxy(&Arc::new(conf), FilterChain(gateway))
}
