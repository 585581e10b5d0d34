//! Reloads the configuration on SIGHUP, or when one of its files changes.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;

use super::Loader;
use crate::proxy::Gateway;

/// Polling follows the symbolic links that Kubernetes swaps, which file notifications miss.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub async fn watch(load: Arc<Loader>, gateway: Arc<Gateway>, mut hangup: Signal) {
    let mut loaded = Stamps::of(&gateway);
    let (mut previous, mut refusal) = (loaded.clone(), None);
    loop {
        let signalled = tokio::select! {
            _ = hangup.recv() => true,
            () = tokio::time::sleep(POLL_INTERVAL) => false,
        };
        let current = Stamps::of(&gateway);
        let is_news = signalled || current != loaded;
        // A file that is still being written may be valid and yet incomplete, so it must hold still first. A refused
        // config is tried again, since it may name a file that has yet to arrive.
        if signalled || (current == previous && (is_news || refusal.is_some())) {
            let result = reload(load.clone(), &gateway).await.err();
            if is_news || result != refusal {
                gateway.metrics.count_reload(result.is_none());
                match &result {
                    None => log::info!("reloaded the configuration"),
                    Some(reason) => log::error!("keeping the old configuration, as the new one is refused: {reason}"),
                }
            }
            (loaded, refusal) = (Stamps::of(&gateway).preferring(&current), result);
        }
        previous = current;
    }
}

async fn reload(load: Arc<Loader>, gateway: &Gateway) -> Result<(), String> {
    let load = tokio::task::spawn_blocking(move || load().map_err(|error| error.to_string()));
    let new = load.await.map_err(|error| error.to_string())??;
    let old = gateway.config.load();
    // The rule that demands a key off loopback was checked against the new address, not the bound one.
    if (new.listen, new.admin) != (old.listen, old.admin) {
        return Err("a change of `listen` or `admin` needs a restart".into());
    }
    if new.store != old.store {
        return Err("a change of the store, or a first budget without one, needs a restart".into());
    }
    if (new.threads, new.limits.recall) != (old.threads, old.limits.recall) {
        log::warn!("a change of `threads` or `limits.recall` takes effect only after a restart");
    }
    new.log_warnings();
    gateway.config.store(Arc::new(new));
    Ok(())
}

/// Each watched file's identity, size and time of change; `None` while it is missing.
#[derive(Clone, PartialEq)]
struct Stamps(BTreeMap<PathBuf, Option<(u64, u64, i64, i64)>>);

impl Stamps {
    fn of(gateway: &Gateway) -> Self {
        let stamp = |file: std::fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        Self(gateway.config.load().watched.iter().map(|path| (path.clone(), path.metadata().ok().map(stamp))).collect())
    }

    /// Prefers the stamps from before a reload, so that a change during it is not missed.
    fn preferring(mut self, earlier: &Self) -> Self {
        for (path, stamp) in &mut self.0 {
            *stamp = earlier.0.get(path).copied().unwrap_or(*stamp);
        }
        self
    }
}
