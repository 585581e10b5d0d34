//! Model output that clients refer to later but do not send back: reasoning, items and response ids.
//!
//! The store never holds a prompt, and one caller never reads another's entries.

use std::sync::Arc;
use std::time::Duration;

use moka::{policy::EvictionPolicy, sync::Cache};

use crate::access::Caller;

/// Counted from an entry's last use, so a live conversation keeps all of its entries.
const LIFETIME: Duration = Duration::from_secs(6 * 60 * 60);
/// About what the cache spends on an entry beside its text.
const ENTRY_OVERHEAD: usize = 400;

pub struct Store {
    entries: Cache<(Caller, String), Arc<str>>,
}

impl Store {
    pub fn new(capacity_in_bytes: usize) -> Self {
        let entries = Cache::builder()
            .max_capacity(capacity_in_bytes as u64)
            .weigher(|(_, key): &(Caller, String), value: &Arc<str>| {
                (key.len() + value.len() + ENTRY_OVERHEAD).try_into().unwrap_or(u32::MAX)
            })
            // The default policy turns new entries away when full, and those are the ones needed next.
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(LIFETIME)
            .build();
        Self { entries }
    }

    pub fn of<'a>(&'a self, caller: &'a Caller) -> Scope<'a> {
        Scope { store: self, caller }
    }
}

/// One caller's part of the store.
pub struct Scope<'a> {
    store: &'a Store,
    caller: &'a Caller,
}

impl Scope<'_> {
    pub fn keep(&self, entries: Vec<(String, String)>) {
        for (key, value) in entries {
            self.store.entries.insert((self.caller.clone(), key), value.into());
        }
    }
}

impl tolmach_filters::Recall for Scope<'_> {
    fn get(&self, key: &str) -> Option<Arc<str>> {
        self.store.entries.get(&(self.caller.clone(), key.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use tolmach_filters::Recall;

    use super::*;

    #[test]
    fn one_caller_never_reads_anothers_entries() {
        let store = Store::new(1 << 20);
        let [search, billing] =
            ["search", "billing"].map(|name| Caller { name: Some(name.into()) });
        store.of(&search).keep(vec![("call_1".into(), "thought".into())]);
        assert_eq!(store.of(&search).get("call_1").as_deref(), Some("thought"));
        assert_eq!(store.of(&billing).get("call_1"), None);
        assert_eq!(store.of(&Caller::default()).get("call_1"), None);
    }

    #[test]
    fn a_full_store_forgets_its_oldest_entries() {
        let (store, caller) = (Store::new(100_000), Caller::default());
        store.of(&caller).keep((0..100).map(|n| (n.to_string(), "x".repeat(10_000))).collect());
        store.entries.run_pending_tasks();
        assert!(store.entries.weighted_size() <= 100_000);
        assert!(store.of(&caller).get("0").is_none());
        assert!(store.of(&caller).get("99").is_some());
    }
}
