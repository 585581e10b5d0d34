//! What all requests share, on all threads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use tokio::sync::watch;
use tolmach_filters::{Error, ErrorKind, Protocol};

use super::Snapshot;
use super::memory::{Memory, Reservation};
use crate::access::Caller;
use crate::accounting::store::Store;
use crate::accounting::{Claim, Hold, Moment, Peers, Refusal};
use crate::attempts::Shared;
use crate::capture::Captures;
use crate::config::Source;
use crate::recall::{Recall, ResponseScope, Responses, Scope};
use crate::telemetry::{Metrics, Record, Sink, access_log};

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

pub struct Gateway {
    pub snapshot: ArcSwap<Snapshot>,
    pub metrics: Metrics,
    pub shared: Arc<Shared>,
    pub captures: Captures,
    /// Set at the shutdown deadline: open requests must end now, with an error.
    pub out_of_time: watch::Sender<bool>,
    memory: Memory,
    recall: Recall,
    responses: Responses,
    store: OnceLock<Store>,
    /// A reload has asked for a first store, which could not be opened.
    lacks_store: AtomicBool,
    sinks: Vec<Arc<dyn Sink>>,
}

impl Gateway {
    /// `sinks` get each record after the metrics and the log.
    pub fn new(snapshot: Snapshot, sinks: Vec<Arc<dyn Sink>>) -> Result<Self> {
        let gateway = Self {
            metrics: Metrics::new()?,
            shared: Arc::default(),
            captures: Captures::default(),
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
        Ok(gateway)
    }

    /// Reads the config again, and swaps it in. It blocks.
    pub fn reload(&self, source: &Source) -> Result<()> {
        let running = self.snapshot.load_full();
        let mut next = running.reload(source).inspect_err(|_| {
            // A mistake elsewhere in the file must not keep a deleted key alive.
            if source.keys().is_ok_and(|keys| running.keys.keep_only(&keys) > 0) {
                log::warn!("the keys that the new configuration lacks are no longer accepted");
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
        self.snapshot.store(Arc::new(next));
        Ok(())
    }

    /// Saves what the store and the captures still lack.
    pub fn close(&self) {
        self.store.get().into_iter().for_each(Store::close);
        self.captures.flush();
    }

    pub fn render_metrics(&self) -> prometheus::Result<String> {
        let snapshot = self.snapshot.load();
        let store_is_up = self.store.get().map_or(!self.lacks_store.load(Relaxed), Store::is_up);
        self.metrics.spend.observe(snapshot.keys.named(), &self.shared.accounts, store_is_up);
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

    /// Refuses a key with nothing left, before it can cause any work.
    pub fn require_room(&self, caller: &Caller, protocol: Protocol) -> Result<(), Error> {
        let Some(key) = caller.limited() else { return Ok(()) };
        let checked = self.shared.accounts.get(&key.name).check_used(&key.allowance, Moment::now());
        checked.map_err(|refusal| refuse(refusal, &key.name, protocol))
    }

    pub async fn admit(&self, claim: Claim, protocol: Protocol) -> Result<Hold, Error> {
        let key = claim.account.name.clone();
        let decision = match self.store.get() {
            Some(store) => store.admit(claim).await,
            None => claim.decide(Peers::None, Moment::now()),
        };
        decision.map_err(|refusal| refuse(refusal, &key, protocol))
    }

    /// Takes a finished request's record.
    pub fn report(&self, snapshot: &Snapshot, record: &Record) {
        if let (Some(store), Some(key), false) = (self.store.get(), record.caller.limited(), record.attempts.is_empty())
        {
            store.announce(self.shared.accounts.get(&key.name));
        }
        self.metrics.record(record);
        access_log::write(snapshot.config.access_log, record);
        self.sinks.iter().for_each(|sink| sink.record(record));
    }

    /// From now on, the store tells us of each key, even if only other replicas serve it.
    fn open_accounts(&self, snapshot: &Snapshot) -> Result<()> {
        let Some(location) = &snapshot.config.store else { return Ok(()) };
        snapshot.keys.named().iter().for_each(|key| drop(self.shared.accounts.get(&key.name)));
        if self.store.get().is_none() {
            let store = Store::open(location, self.shared.accounts.clone())?;
            self.store.get_or_init(|| store);
        }
        Ok(())
    }
}

fn refuse(refusal: Refusal, key: &str, protocol: Protocol) -> Error {
    let error = refusal.error(key);
    // Some SDKs retry any 429. Responses keeps OpenAI's own status, which is the one that Codex knows.
    if error.kind() == ErrorKind::QuotaSpent && protocol != Protocol::Responses {
        return error.with_status(402);
    }
    error
}
