//! The account of every key and team, and of the people who have called lately.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use hashlink::LinkedHashMap;
use parking_lot::{Mutex, RwLock};

use super::{Account, holder};

/// Past this, the accounts that were used longest ago are closed. The store keeps their spend.
pub(super) const PEOPLE_KEPT: usize = 10_000;
/// An account stays open until the store has it. Past this, newcomers are turned away.
pub(super) const MOST_PEOPLE: usize = 2 * PEOPLE_KEPT;

/// By name, so that they outlast reloads and rotations. Requests without a named key go under "".
#[derive(Default)]
pub struct Accounts {
    by_name: RwLock<HashMap<Arc<str>, Arc<Account>>>,
    /// In the order of their last use.
    people: Mutex<LinkedHashMap<Arc<str>, Arc<Account>>>,
    /// How many accounts of people have been closed.
    closed: AtomicU64,
    are_stored: AtomicBool,
}

impl Accounts {
    pub fn get(&self, name: &str) -> Arc<Account> {
        if holder::is_person(name) {
            return self.of_person(name);
        }
        if let Some(account) = self.by_name.read().get(name) {
            return account.clone();
        }
        self.by_name.write().entry(name.into()).or_insert_with(|| Account::new(name, 0).into()).clone()
    }

    /// False for a person whose account would have to be opened while too many others wait for the store.
    pub fn has_room_for(&self, name: &str) -> bool {
        if !holder::is_person(name) {
            return true;
        }
        let people = self.people.lock();
        people.len() < MOST_PEOPLE || people.contains_key(name)
    }

    pub fn all(&self) -> Vec<Arc<Account>> {
        let mut all = Vec::from_iter(self.by_name.read().values().cloned());
        all.extend(self.people.lock().values().cloned());
        all
    }

    /// Without a store, only a key with limits needs an account.
    pub fn are_stored(&self) -> bool {
        self.are_stored.load(Relaxed)
    }

    pub(super) fn begin_storing(&self) {
        self.are_stored.store(true, Relaxed);
    }

    /// Call it only when the store has taken every report so far.
    pub(super) fn close_saved(&self) {
        self.close_oldest(|account| account.is_reported());
    }

    fn of_person(&self, name: &str) -> Arc<Account> {
        let mut people = self.people.lock();
        if let Some(account) = people.to_back(name) {
            return account.clone();
        }
        let account = Arc::new(Account::new(name, self.closed.load(Relaxed)));
        people.insert(account.name.clone(), account.clone());
        drop(people);
        if !self.are_stored() {
            self.close_oldest(|_| true);
        }
        account
    }

    fn close_oldest(&self, may_close: impl Fn(&Account) -> bool) {
        let mut people = self.people.lock();
        // Any other reference belongs to a request, which may yet charge the account.
        let idle = people.values().filter(|account| Arc::strong_count(account) == 1 && may_close(account));
        let surplus = people.len().saturating_sub(PEOPLE_KEPT);
        for name in Vec::from_iter(idle.take(surplus).map(|account| account.name.clone())) {
            people.remove(&name);
            self.closed.fetch_add(1, Relaxed);
        }
    }
}
