//! What all requests share, on all threads.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use super::{health::Health, memory::Memory};
use crate::config::Config;
use crate::recall;
use crate::telemetry::{Metrics, Record, Sink, access_log};

pub struct Gateway {
    /// A request keeps the one that it began with, so a reload disturbs none.
    pub config: ArcSwap<Config>,
    pub metrics: Metrics,
    pub health: Health,
    pub memory: Memory,
    pub recall: recall::Store,
    /// Set at the shutdown deadline: open requests must end now, with an error.
    pub out_of_time: watch::Sender<bool>,
    sinks: Vec<Arc<dyn Sink>>,
}

impl Gateway {
    /// `sinks` get each record after the metrics and the log.
    pub fn new(config: Config, sinks: Vec<Arc<dyn Sink>>) -> prometheus::Result<Self> {
        Ok(Self {
            metrics: Metrics::new()?,
            health: Health::default(),
            memory: Memory::default(),
            recall: recall::Store::new(config.limits.recall),
            out_of_time: watch::Sender::new(false),
            config: ArcSwap::from_pointee(config),
            sinks,
        })
    }

    pub(super) fn account(&self, config: &Config, record: &Record) {
        self.metrics.record(record);
        access_log::write(config.access_log, record);
        self.sinks.iter().for_each(|sink| sink.record(record));
    }
}
