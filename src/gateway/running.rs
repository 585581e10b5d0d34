//! What all requests share, on all threads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Snapshot;
use super::memory::{Memory, Reservation};
use crate::access::Caller;
use crate::accounting::store::Store;
use crate::attempts::Shared;
use crate::capture::Captures;
use crate::config::Source;
use crate::recall::{Recall, ResponseScope, Responses, Scope};
use crate::telemetry::board::Board;
use crate::telemetry::{Metrics, Record, Sink, Tracer, access_log};

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

pub struct Gateway {
    pub snapshot: ArcSwap<Snapshot>,
    pub metrics: Metrics,
    pub tracer: Option<Tracer>,
    pub shared: Arc<Shared>,
    pub captures: Captures,
    /// `None` without an admin port.
    pub board: Option<Box<Board>>,
    /// Why the config on disk is not the one in use.
    pub refused_reload: Mutex<Option<String>>,
    /// Set at the shutdown deadline: open requests must end now, with an error.
    pub out_of_time: watch::Sender<bool>,
    memory: Memory,
    recall: Recall,
    responses: Responses,
    pub(super) store: OnceLock<Store>,
    /// A reload has asked for a first store, which could not be opened.
    lacks_store: AtomicBool,
    sinks: Vec<Arc<dyn Sink>>,
}

impl Gateway {
    /// `sinks` get each record after the metrics and the log.
    pub fn new(snapshot: Snapshot, sinks: Vec<Arc<dyn Sink>>) -> Result<Self> {
        let metrics = Metrics::new()?;
        let gateway = Self {
            tracer: snapshot.traces.clone().map(|settings| Tracer::start(settings, &metrics)).transpose()?,
            metrics,
            shared: Arc::default(),
            captures: Captures::default(),
            board: snapshot.config.admin.map(|_| Box::new(Board::starting_at(Instant::now()))),
            refused_reload: Mutex::default(),
            out_of_time: watch::Sender::new(false),
            memory: Memory::default(),
            recall: Recall::new(snapshot.config.limits.recall),
            responses: Responses::new(snapshot.config.limits.responses),
            store: OnceLock::new(),
            lacks_store: false.into(),
            snapshot: ArcSwap::from_pointee(snapshot),
            sinks,
        };
        gateway.open_accounts(&gateway.snapshot.load())?;
        gateway.count_earlier_spend(&gateway.snapshot.load(), None);
        Ok(gateway)
    }

    /// Reads the config again, and swaps it in. It blocks.
    pub fn reload(&self, source: &Source) -> Result<()> {
        let running = self.snapshot.load_full();
        let mut next = running.reload(source).inspect_err(|_| {
            // A mistake elsewhere in the file must not keep a deleted key alive.
            if source.keys().is_ok_and(|(keys, issuers)| running.keys.keep_only(&keys, &issuers) > 0) {
                log::warn!("the keys and issuers that the new configuration lacks are no longer accepted");
            }
        })?;
        next.log_warnings();
        let opened = self.open_accounts(&next);
        self.lacks_store.store(opened.is_err(), Relaxed);
        if let Err(error) = opened {
            // So that the next reload may name another.
            next.config.store = None;
            log::error!("no spend is saved until a reload or a restart can open the store: {error}");
        }
        self.count_earlier_spend(&next, Some(&running));
        self.snapshot.store(Arc::new(next));
        Ok(())
    }

    /// Saves what the store and the captures still lack.
    pub fn close(&self) {
        self.store.get().into_iter().for_each(Store::close);
        self.tracer.iter().for_each(Tracer::close);
        self.captures.flush();
    }

    /// True too if there is no need of one.
    pub fn store_is_up(&self) -> bool {
        self.store.get().map_or(!self.lacks_store.load(Relaxed), Store::is_up)
    }

    pub fn render_metrics(&self) -> prometheus::Result<String> {
        let snapshot = self.snapshot.load();
        let store_is_up = self.store_is_up();
        self.metrics.spend.observe(&snapshot.keys, &self.shared.accounts, store_is_up);
        self.metrics.observe_queue(&self.shared.queue.standing(std::time::Instant::now()));
        self.metrics.render(self.memory.used())
    }

    pub fn recall_of<'a>(&'a self, caller: &'a Caller) -> Scope<'a> {
        self.recall.of(caller.name().unwrap_or_default(), self.store.get())
    }

    pub fn responses_of<'a>(&'a self, snapshot: &Snapshot, caller: &'a Caller) -> ResponseScope<'a> {
        let store = self.store.get().zip(snapshot.config.stored_responses);
        self.responses.of(caller.name().unwrap_or_default(), store)
    }

    /// An empty share of the memory for bodies.
    pub fn reservation(&self, snapshot: &Snapshot, caller: &Caller) -> Reservation {
        self.memory.reservation(snapshot.config.limits.in_flight, caller.name())
    }

    /// Takes a finished request's record.
    pub fn report(&self, snapshot: &Snapshot, record: &Record) {
        if !record.attempts.is_empty() {
            self.announce(&record.caller);
        }
        self.metrics.record(record);
        access_log::write(snapshot.config.access_log, record);
        self.board.iter().for_each(|board| board.record(record));
        self.tracer.iter().for_each(|tracer| tracer.record(record));
        self.sinks.iter().for_each(|sink| sink.record(record));
    }

    /// From now on, the store tells us of each key and team, even if only other replicas serve it.
    fn open_accounts(&self, snapshot: &Snapshot) -> Result<()> {
        let Some(location) = &snapshot.config.store else { return Ok(()) };
        snapshot.keys.named().iter().for_each(|key| drop(self.shared.accounts.get(&key.name)));
        snapshot.keys.teams().for_each(|team| drop(self.shared.accounts.get(&team.account)));
        if self.store.get().is_none() {
            let store = Store::open(location, self.shared.accounts.clone())?;
            self.store.get_or_init(|| store);
            self.board.iter().for_each(|board| board.leave_use_to_ledger());
        }
        Ok(())
    }
}
