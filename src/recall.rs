//! Model output that clients refer to later but do not send back: reasoning, items and response ids.
//!
//! The store never holds a prompt, and one caller never reads another's entries. It is a cache in memory,
//! in front of the configured [`store`] if there is one.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use moka::{policy::EvictionPolicy, sync::Cache};

use crate::access::Caller;
use crate::store::{self, Keepsake, Pending};

/// Counted from an entry's last use, so a live conversation keeps all of its entries.
const LIFETIME: Duration = Duration::from_secs(6 * 60 * 60);
/// About what the cache spends on an entry beside its text.
const ENTRY_OVERHEAD: usize = 400;
/// Marks the ids of what providers store, which they do for 30 days.
const STORED: &str = "stored:";
const STORED_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// In a shared store, which does not see an entry being used.
const SHARED_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// What one request may ask of the configured store. Real keys are far shorter.
const MOST_LOOKUPS: usize = 10_000;
const LONGEST_KEY: usize = 512;

pub struct Store {
    /// By the caller's name, and the key.
    entries: Cache<(String, String), Arc<str>>,
    behind: Option<Arc<store::Store>>,
}

impl Store {
    pub fn new(capacity_in_bytes: usize, behind: Option<Arc<store::Store>>) -> Self {
        let entries = Cache::builder()
            .max_capacity(capacity_in_bytes as u64)
            .weigher(|(_, key): &(String, String), value: &Arc<str>| {
                (key.len() + value.len() + ENTRY_OVERHEAD).try_into().unwrap_or(u32::MAX)
            })
            // The default policy turns new entries away when full, and those are the ones needed next.
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(LIFETIME)
            .build();
        Self { entries, behind }
    }

    pub fn of<'a>(&'a self, caller: &'a Caller) -> Scope<'a> {
        Scope { store: self, owner: caller.name().unwrap_or_default(), missed: RefCell::default() }
    }

    /// Brings what was missed from the configured store into memory. Returns whether any of it was there.
    pub async fn fetch(&self, caller: &Caller, keys: Vec<String>) -> bool {
        let owner = caller.name().unwrap_or_default();
        let Some(pending) = self.behind.as_ref().and_then(|store| store.recall(owner, keys)) else {
            return false;
        };
        let found = pending.wait().await.unwrap_or_default();
        let any = !found.is_empty();
        for (key, value) in found {
            self.entries.insert((owner.to_owned(), key), value.into());
        }
        any
    }

    /// How long the configured store keeps such an entry, if it does.
    fn lifetime_behind(&self, key: &str) -> Option<Duration> {
        let store = self.behind.as_ref().filter(|_| key.len() <= LONGEST_KEY)?;
        if key.starts_with(STORED) { Some(STORED_LIFETIME) } else { store.is_shared().then_some(SHARED_LIFETIME) }
    }
}

/// One caller's part of the store.
pub struct Scope<'a> {
    store: &'a Store,
    owner: &'a str,
    /// Not in memory, but perhaps in the configured store.
    missed: RefCell<Vec<String>>,
}

impl Scope<'_> {
    /// What is returned tells when other replicas can read the entries.
    pub fn keep(&self, entries: Vec<(String, String)>) -> Option<Pending<()>> {
        let mut lasting = Vec::new();
        for (key, value) in entries {
            let (owner, value) = (self.owner.to_owned(), Arc::<str>::from(value));
            if let Some(lifetime) = self.store.lifetime_behind(&key) {
                lasting.push(Keepsake { owner: owner.clone(), key: key.clone(), value: value.clone(), lifetime });
            }
            self.store.entries.insert((owner, key), value);
        }
        self.store.behind.as_ref().filter(|_| !lasting.is_empty())?.keep(lasting)
    }

    /// The keys to [`fetch`](Store::fetch). `asked` has those of the request's earlier translations.
    pub fn take_missed(&self, asked: &mut HashSet<String>) -> Vec<String> {
        let mut missed = self.missed.take();
        missed.retain(|key| asked.len() < MOST_LOOKUPS && asked.insert(key.clone()));
        missed
    }
}

impl tolmach_filters::Recall for Scope<'_> {
    fn get(&self, key: &str) -> Option<Arc<str>> {
        let entry = (self.owner.to_owned(), key.to_owned());
        let value = self.store.entries.get(&entry);
        if value.is_none() && self.store.lifetime_behind(key).is_some() {
            self.missed.borrow_mut().push(entry.1);
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use tolmach_filters::Recall;

    use super::*;
    use crate::access::Key;

    #[test]
    fn one_caller_never_reads_anothers_entries() {
        let store = Store::new(1 << 20, None);
        let [search, billing] = ["search", "billing"]
            .map(|name| Caller { key: Some(Key::new(name, None, None, Default::default()).into()) });
        store.of(&search).keep(vec![("call_1".into(), "thought".into())]);
        assert_eq!(store.of(&search).get("call_1").as_deref(), Some("thought"));
        assert_eq!(store.of(&billing).get("call_1"), None);
        assert_eq!(store.of(&Caller::default()).get("call_1"), None);
    }

    #[test]
    fn a_full_store_forgets_its_oldest_entries() {
        let (store, caller) = (Store::new(100_000, None), Caller::default());
        store.of(&caller).keep((0..100).map(|n| (n.to_string(), "x".repeat(10_000))).collect());
        store.entries.run_pending_tasks();
        assert!(store.entries.weighted_size() <= 100_000);
        assert!(store.of(&caller).get("0").is_none());
        assert!(store.of(&caller).get("99").is_some());
    }
}
