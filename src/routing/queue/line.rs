//! Who is next at one target. Keys take turns, and each key's oldest request goes first.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashlink::LinkedHashMap;

/// `None` for all callers without a name.
pub type Key = Option<Arc<str>>;

/// The numbers of each key's tickets. The key whose turn it is comes first.
#[derive(Default)]
pub struct Line(LinkedHashMap<Key, BTreeSet<u64>>);

impl Line {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn join(&mut self, key: &Key, ticket: u64) {
        // Not through `entry`, which would send the key to the back.
        match self.0.get_mut(key) {
            Some(tickets) => drop(tickets.insert(ticket)),
            None => drop(self.0.insert(key.clone(), [ticket].into())),
        }
    }

    pub fn leave(&mut self, key: &Key, ticket: u64) {
        if self.0.get_mut(key).is_some_and(|tickets| tickets.remove(&ticket) && tickets.is_empty()) {
            self.0.remove(key);
        }
    }

    /// The next ticket, whose key goes to the back. The ticket stays until it leaves.
    pub fn take_turn(&mut self) -> Option<u64> {
        let key = self.0.keys().next()?.clone();
        self.0.to_back(&key)?.first().copied()
    }

    /// A probe is likely to be refused, so the key with the most to gain makes it, and it costs no turn.
    pub fn prober(&self) -> Option<u64> {
        self.0.values().rev().max_by_key(|tickets| tickets.len())?.first().copied()
    }

    pub fn tickets(&self) -> impl Iterator<Item = u64> {
        self.0.values().flatten().copied()
    }
}
