//! The proxy inside another command: no signals, no admin port, no TLS and no reloads.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::runtime::{Result, runtime};
use super::{listener::Listener, shutdown::Shutdown, workers::Workers};
use crate::capture::WriterStatus;
use crate::gateway::{Gateway, Snapshot};
use crate::telemetry::Totals;

/// Long enough for requests whose client has just exited to be recorded.
const DRAIN: Duration = Duration::from_secs(1);

pub struct Embedded {
    address: SocketAddr,
    totals: Arc<Mutex<Totals>>,
    gateway: Arc<Gateway>,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Embedded {
    /// Serves on the config's `listen`, whose port may be 0, from threads of its own.
    pub fn start(mut snapshot: Snapshot) -> Result<Self> {
        snapshot.config.admin = None;
        let runtime = runtime()?;
        let listener = {
            let _entered = runtime.enter();
            Listener::bind(snapshot.config.listen, "listen")?
        };
        let (address, totals) = (listener.address(), Arc::new(Mutex::new(Totals::default())));
        let gateway = Arc::new(Gateway::new(Snapshot { tls: None, ..snapshot }, vec![totals.clone()])?);
        let shutdown = Shutdown::new(gateway.clone());
        let workers = Workers::start(gateway.clone(), shutdown.watch())?;
        let (stop, stopped) = oneshot::channel();
        let serve = async move {
            workers.serve(listener, async { stopped.await.unwrap_or_default() }).await;
            shutdown.drain(DRAIN, std::future::pending()).await;
        };
        let thread = std::thread::Builder::new().name("listener".into()).spawn(move || runtime.block_on(serve))?;
        Ok(Self { address, totals, gateway, stop, thread })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops serving, and returns what was used and captured.
    pub fn stop(self) -> (Totals, WriterStatus) {
        drop(self.stop);
        // A panic there has been printed, and the totals still stand.
        let _ = self.thread.join();
        (self.totals.lock().clone(), self.gateway.captures.standing())
    }
}
