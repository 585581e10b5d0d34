//! Model output that clients refer to later but do not send back: reasoning, items and response ids.
//!
//! It is never a prompt, and one caller never reads another's. It is kept in memory, in front of the store if
//! there is one. Stored responses do hold prompts, and so are kept apart, in [`Responses`].

mod blocks;
mod cache;
mod responses;

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::cache::Cache;
pub use self::responses::{Chain, ResponseScope, Responses};
use crate::accounting::store::{Entry, Pending, Store};

/// Marks the ids of what providers store, which they do for 30 days.
const STORED: &str = "stored:";
const STORED_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// For the rest. The store does not see an entry being used, so this counts from its making.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// What one request may ask of the store. Real keys are far shorter.
const MOST_LOOKUPS: usize = 10_000;
const LONGEST_KEY: usize = 512;

pub struct Recall(Mutex<Cache>);

/// One caller's part of it.
pub struct Scope<'a> {
    cache: &'a Mutex<Cache>,
    store: Option<&'a Store>,
    owner: &'a str,
    /// Not in memory, but perhaps in the store.
    missed: RefCell<Vec<String>>,
}

impl Recall {
    pub fn new(capacity_in_bytes: usize) -> Self {
        Self(Mutex::new(Cache::new(capacity_in_bytes)))
    }

    pub fn of<'a>(&'a self, owner: &'a str, store: Option<&'a Store>) -> Scope<'a> {
        Scope { cache: &self.0, store, owner, missed: RefCell::default() }
    }
}

impl Scope<'_> {
    /// The result completes once the store has the entries, and so other replicas can read them.
    pub fn keep(&self, entries: Vec<(String, String)>) -> Option<Pending<()>> {
        let mut lasting = Vec::new();
        for (key, value) in entries {
            if self.may_be_in_store(&key) {
                let lifetime = if key.starts_with(STORED) { STORED_LIFETIME } else { LIFETIME };
                lasting.push(Entry::new(self.owner, key.clone(), &value, lifetime));
            }
            self.cache.lock().insert(self.owner, key, &value, Instant::now());
        }
        self.store.filter(|_| !lasting.is_empty())?.keep(lasting)
    }

    /// Takes entries out of this replica's memory, and out of the store.
    pub fn forget(&self, keys: Vec<String>) {
        keys.iter().for_each(|key| self.cache.lock().remove(self.owner, key));
        if let Some(store) = self.store {
            store.keep(keys.into_iter().map(|key| Entry::erasing(self.owner, key)).collect());
        }
    }

    /// The keys to [`fetch`](Self::fetch). `asked` has those of the request's earlier translations.
    pub fn take_missed(&self, asked: &mut HashSet<String>) -> Vec<String> {
        let mut missed = self.missed.take();
        missed.retain(|key| asked.len() < MOST_LOOKUPS && asked.insert(key.clone()));
        missed
    }

    /// Brings entries from the store into memory. Returns whether any was there, or `None` if the store fails.
    pub async fn fetch(self, keys: Vec<String>) -> Option<bool> {
        let found = self.store?.recall(self.owner, keys)?.wait().await?;
        let is_any_found = !found.is_empty();
        for (key, value) in found {
            self.cache.lock().insert(self.owner, key, &value, Instant::now());
        }
        Some(is_any_found)
    }

    fn may_be_in_store(&self, key: &str) -> bool {
        self.store.is_some() && key.len() <= LONGEST_KEY
    }
}

impl tolmach_filters::Recall for Scope<'_> {
    fn get(&self, key: &str) -> Option<Arc<str>> {
        let value = self.cache.lock().get(self.owner, key, Instant::now());
        if value.is_none() && self.may_be_in_store(key) {
            self.missed.borrow_mut().push(key.to_owned());
        }
        value
    }
}
