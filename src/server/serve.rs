//! `tolmach serve`, from start-up to exit.

use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};

use super::listener::{self, Listener};
use super::runtime::{Result, runtime};
use super::{admin, reload, shutdown::Shutdown, workers::Workers};
use crate::config::Source;
use crate::gateway::{Gateway, Snapshot};
use crate::telemetry::BatchedLogs;

/// Serves until SIGTERM or Ctrl-C. Call it outside any runtime.
pub fn serve(source: Source) -> Result<()> {
    let snapshot = Snapshot::load(&source)?;
    listener::raise_open_file_limit();
    let _logs = BatchedLogs::start()?;
    snapshot.log_warnings();
    let runtime = runtime()?;
    let served = runtime.block_on(serve_until_signalled(snapshot, source));
    // A reload may be stuck on a file.
    runtime.shutdown_background();
    served
}

async fn serve_until_signalled(snapshot: Snapshot, source: Source) -> Result<()> {
    // Before any port opens, so that whoever sees the proxy ready may signal it.
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let hangup = signal(SignalKind::hangup())?;
    let mut stop_signal = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let clients = Listener::bind(snapshot.config.listen, "listen")?;
    let admin = snapshot.config.admin.map(|address| Listener::bind(address, "admin")).transpose()?;
    let gateway = Arc::new(Gateway::new(snapshot, Vec::new())?);
    let shutdown = Shutdown::new(gateway.clone());
    let workers = Workers::start(gateway.clone(), shutdown.watch())?;
    log::info!("listening on {}://{}", gateway.snapshot.load().config.scheme(), clients.address());
    if let Some(admin) = admin {
        log::info!("admin port on http://{}", admin.address());
        tokio::spawn(admin::serve(admin, clients.address(), gateway.clone(), shutdown.has_begun()));
    }
    tokio::spawn(reload::watch(source, gateway.clone(), hangup));

    workers.serve(clients, stop_signal()).await;
    let drain = gateway.snapshot.load().config.shutdown.drain;
    shutdown.drain(drain, stop_signal()).await;
    Ok(())
}
