//! The process around the filter chain: listeners, threads, signals, reloads and the way out.
//!
//! The main thread accepts connections and serves the admin port. Each worker thread has its own
//! runtime and connection pool, so a request never changes threads.

mod admin;
mod embedded;
mod http2;
mod listener;
mod reload;
mod shutdown;
mod status;
mod tls;
mod workers;

use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};

pub use self::embedded::Embedded;
use self::{listener::Listener, shutdown::Shutdown, workers::Workers};
use crate::config::{Config, ConfigError};
use crate::{proxy::Gateway, telemetry::BatchedLogs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Reads the configuration, at start-up and for each reload.
pub type Loader = dyn Fn() -> std::result::Result<Config, ConfigError> + Send + Sync;

/// Serves until SIGTERM or Ctrl-C. Call it outside any runtime.
pub fn serve(load: Box<Loader>) -> Result<()> {
    let config = load()?;
    listener::raise_open_file_limit();
    let _logs = BatchedLogs::start()?;
    config.log_warnings();
    let runtime = runtime()?;
    let served = runtime.block_on(serve_until_signalled(config, load.into()));
    // A reload may be stuck on a file.
    runtime.shutdown_background();
    served
}

async fn serve_until_signalled(config: Config, load: Arc<Loader>) -> Result<()> {
    // Before any port opens, so that whoever sees the proxy ready may signal it.
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let hangup = signal(SignalKind::hangup())?;
    let mut stop_signal = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let clients = Listener::bind(config.listen, "listen")?;
    let admin = config.admin.map(|address| Listener::bind(address, "admin")).transpose()?;
    let gateway = Arc::new(Gateway::new(config, Vec::new())?);
    let shutdown = Shutdown::new(gateway.clone());
    let workers = Workers::start(gateway.clone(), shutdown.watch())?;
    log::info!("listening on {}://{}", gateway.config.load().scheme(), clients.address());
    if let Some(admin) = admin {
        log::info!("admin port on http://{}", admin.address());
        tokio::spawn(admin::serve(admin, gateway.clone(), shutdown.has_begun()));
    }
    tokio::spawn(reload::watch(load, gateway.clone(), hangup));

    workers.serve(clients, stop_signal()).await;
    let drain = gateway.config.load().shutdown.drain;
    shutdown.drain(drain, stop_signal()).await;
    Ok(())
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
