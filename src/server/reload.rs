//! Reloads the configuration on SIGHUP, or when one of its files changes.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;

use crate::{config::Source, gateway::Gateway};

/// Polling follows the symbolic links that Kubernetes swaps, which file notifications miss.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub async fn watch(source: Source, gateway: Arc<Gateway>, mut hangup: Signal) {
    let mut tried = gateway.snapshot.load().files.clone();
    let (mut previous, mut refusal) = (tried.clone(), None);
    loop {
        gateway.snapshot.load().keys.issuers.iter().for_each(|issuers| issuers.watch());
        let signalled = tokio::select! {
            _ = hangup.recv() => true,
            () = tokio::time::sleep(POLL_INTERVAL) => false,
        };
        let current = tried.renewed();
        let is_news = signalled || current != tried;
        // A file that is still being written may be valid and yet incomplete, so it must hold still first. A refused
        // config is tried again, since it may name a file that has yet to arrive.
        if signalled || (current == previous && (is_news || refusal.is_some())) {
            let result = reload(source.clone(), gateway.clone()).await.err();
            if is_news || result != refusal {
                gateway.metrics.count_reload(result.is_none());
                match &result {
                    None => log::info!("reloaded the configuration"),
                    Some(reason) => log::error!("keeping the old configuration, as the new one is refused: {reason}"),
                }
            }
            tried = if result.is_none() { gateway.snapshot.load().files.clone() } else { current.clone() };
            gateway.refused_reload.lock().clone_from(&result);
            refusal = result;
        }
        previous = current;
    }
}

async fn reload(source: Source, gateway: Arc<Gateway>) -> Result<(), String> {
    let reloaded = tokio::task::spawn_blocking(move || gateway.reload(&source)).await;
    reloaded.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}
