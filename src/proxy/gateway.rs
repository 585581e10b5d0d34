//! What all requests share, on all threads.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use super::{billing, health::Health, memory::Memory};
use crate::config::Config;
use crate::telemetry::{Metrics, Record, Sink, access_log};
use crate::{quota::Accounts, recall, store::Store};

pub struct Gateway {
    /// A request keeps the one that it began with, so a reload disturbs none.
    pub config: ArcSwap<Config>,
    pub metrics: Metrics,
    pub health: Health,
    pub memory: Memory,
    pub recall: recall::Store,
    pub accounts: Arc<Accounts>,
    pub store: Option<Arc<Store>>,
    /// Set at the shutdown deadline: open requests must end now, with an error.
    pub out_of_time: watch::Sender<bool>,
    sinks: Vec<Arc<dyn Sink>>,
}

impl Gateway {
    /// `sinks` get each record after the metrics and the log.
    pub fn new(config: Config, sinks: Vec<Arc<dyn Sink>>) -> Result<Self, Box<dyn std::error::Error>> {
        let store = config.store.as_ref().map(Store::open).transpose()?.map(Arc::new);
        let accounts = store.as_ref().map_or_else(|| Accounts::new(false).into(), |store| store.accounts.clone());
        // From now on, a shared store tells us of these even if only other replicas serve them.
        config.keys.named().iter().for_each(|key| drop(accounts.get(&key.name)));
        Ok(Self {
            metrics: Metrics::new()?,
            health: Health::default(),
            memory: Memory::default(),
            recall: recall::Store::new(config.limits.recall, store.clone()),
            accounts,
            store,
            out_of_time: watch::Sender::new(false),
            config: ArcSwap::from_pointee(config),
            sinks,
        })
    }

    pub fn render_metrics(&self) -> prometheus::Result<String> {
        let store_is_up = self.store.as_ref().is_none_or(|store| store.is_up());
        self.metrics.spend.observe(self.config.load().keys.named(), &self.accounts, store_is_up);
        self.metrics.render(self.memory.used())
    }

    pub(super) fn account(&self, config: &Config, record: &mut Record) {
        record.cost = billing::cost(config, record);
        billing::charge(self, record);
        self.metrics.record(record);
        access_log::write(config.access_log, record);
        self.sinks.iter().for_each(|sink| sink.record(record));
    }
}
