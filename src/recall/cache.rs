//! Entries in memory, within one size limit that no owner can use to push out the others'.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;

use super::blocks::{BLOCK, Blocks, Text};

/// Counted from an entry's last use, so a live conversation keeps all of its entries.
const LIFETIME: Duration = Duration::from_secs(6 * 60 * 60);
/// About what an entry takes beside its text.
const ENTRY_OVERHEAD: usize = 200;
const MOST_OWNERS: usize = 10_000;

pub struct Cache {
    capacity: usize,
    bytes: usize,
    /// Whoever has added nothing for the longest comes first.
    by_owner: LinkedHashMap<String, Share>,
    blocks: Blocks,
}

#[derive(Default)]
struct Share {
    bytes: usize,
    /// Each with its last use, the oldest first.
    entries: LinkedHashMap<String, (Text, Instant)>,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, bytes: 0, by_owner: LinkedHashMap::new(), blocks: Blocks::default() }
    }

    pub fn get(&mut self, owner: &str, key: &str, now: Instant) -> Option<Arc<str>> {
        let share = self.by_owner.get_mut(owner)?;
        self.bytes -= share.forget_expired(now, &mut self.blocks);
        let (value, used_at) = share.entries.to_back(key)?;
        *used_at = now;
        self.blocks.read(value).map(Arc::from)
    }

    pub fn remove(&mut self, owner: &str, key: &str) {
        self.bytes -= self.by_owner.get_mut(owner).map_or(0, |share| share.remove(key, &mut self.blocks));
    }

    /// Whoever holds the most makes room.
    pub fn insert(&mut self, owner: &str, key: String, value: &str, now: Instant) {
        let size = size_of_entry(&key, value.len());
        if size > self.capacity {
            return;
        }
        let (owner, mut share) =
            self.by_owner.remove_entry(owner).unwrap_or_else(|| (owner.to_owned(), Share::default()));
        self.bytes -= share.forget_expired(now, &mut self.blocks) + share.remove(&key, &mut self.blocks);
        share.entries.insert(key, (self.blocks.write(value), now));
        share.bytes += size;
        self.bytes += size;
        self.by_owner.insert(owner, share);
        self.forget_absent_owners(now);
        while self.bytes > self.capacity
            && let Some(largest) = self.by_owner.values_mut().max_by_key(|share| share.bytes)
        {
            self.bytes -= largest.remove_oldest(&mut self.blocks);
        }
    }

    /// Drops idle owners, and the oldest beyond `MOST_OWNERS`, so that they do not crowd out active ones.
    fn forget_absent_owners(&mut self, now: Instant) {
        let is_absent = |share: &Share| share.entries.back().is_none_or(|(_, (_, used_at))| now - *used_at >= LIFETIME);
        while self.by_owner.front().is_some_and(|(_, share)| self.by_owner.len() > MOST_OWNERS || is_absent(share)) {
            self.bytes -= self.by_owner.pop_front().map_or(0, |(_, share)| share.empty(&mut self.blocks));
        }
    }
}

/// Each of these returns the bytes that it frees.
impl Share {
    fn remove(&mut self, key: &str, blocks: &mut Blocks) -> usize {
        self.entries.remove(key).map_or(0, |(value, _)| self.release(key, value, blocks))
    }

    fn remove_oldest(&mut self, blocks: &mut Blocks) -> usize {
        self.entries.pop_front().map_or(0, |(key, (value, _))| self.release(&key, value, blocks))
    }

    fn empty(self, blocks: &mut Blocks) -> usize {
        self.entries.into_iter().for_each(|(_, (value, _))| blocks.release(value));
        self.bytes
    }

    fn release(&mut self, key: &str, value: Text, blocks: &mut Blocks) -> usize {
        let size = size_of_entry(key, value.len());
        blocks.release(value);
        self.bytes -= size;
        size
    }

    fn forget_expired(&mut self, now: Instant, blocks: &mut Blocks) -> usize {
        let mut freed = 0;
        while self.entries.front().is_some_and(|(_, (_, used_at))| now - *used_at >= LIFETIME) {
            freed += self.remove_oldest(blocks);
        }
        freed
    }
}

fn size_of_entry(key: &str, length: usize) -> usize {
    key.len() + length.next_multiple_of(BLOCK) + ENTRY_OVERHEAD
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_owner_never_reads_or_evicts_anothers_entries() {
        let (mut cache, now) = (Cache::new(100_000), Instant::now());
        cache.insert("quiet", "call".into(), "thought", now);
        (0..100).for_each(|number| cache.insert("noisy", number.to_string(), &"x".repeat(10_000), now));
        assert!(cache.bytes <= 100_000);
        assert_eq!(cache.get("quiet", "call", now).as_deref(), Some("thought"));
        assert_eq!(["call", "0", "99"].map(|key| cache.get("noisy", key, now).is_some()), [false, false, true]);
    }

    #[test]
    fn an_entry_lasts_from_its_last_use() {
        let (mut cache, now) = (Cache::new(100_000), Instant::now());
        ["used", "unused"].into_iter().for_each(|key| cache.insert("", key.into(), "thought", now));
        cache.get("", "used", now + LIFETIME / 2);
        assert_eq!(["used", "unused"].map(|key| cache.get("", key, now + LIFETIME).is_some()), [true, false]);
    }
}
