//! The budget for bodies held in memory, so that a burst of large requests gets 503s instead of a kill.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;
use tolmach_filters::{Error, ErrorKind};

use crate::providers::ReadLimit;

/// The memory that a body needs at its peak, as a multiple of its size: itself, its parse and its translation.
pub const PEAK: usize = 3;
/// Less than this is not worth a system call.
const WORTH_RETURNING: usize = 1 << 20;
/// So many callers stay known although they hold nothing.
const KEYS_KEPT: usize = 1000;

#[derive(Default)]
pub struct Memory(Arc<Use>);

#[derive(Default)]
struct Use {
    total: AtomicUsize,
    by_key: RwLock<HashMap<String, Arc<AtomicUsize>>>,
}

impl Use {
    fn add_key(&self, key: &str) -> Arc<AtomicUsize> {
        let mut by_key = self.by_key.write();
        // People come and go, so those with no request make room before the map grows.
        if by_key.len() >= by_key.capacity().max(KEYS_KEPT) {
            by_key.retain(|_, held| Arc::strong_count(held) > 1);
        }
        by_key.entry(key.to_owned()).or_default().clone()
    }
}

impl Memory {
    /// An empty share of a budget of `limit` bytes, for a request of the named `key` or of none.
    pub fn reservation(&self, limit: usize, key: Option<&str>) -> Reservation {
        let of_key = key.map(|key| {
            let known = self.0.by_key.read().get(key).cloned();
            known.unwrap_or_else(|| self.0.add_key(key))
        });
        Reservation { used: self.0.clone(), of_key, limit, held: 0, was_refused: false }
    }

    pub fn used(&self) -> usize {
        self.0.total.load(Relaxed)
    }
}

pub struct Reservation {
    used: Arc<Use>,
    of_key: Option<Arc<AtomicUsize>>,
    limit: usize,
    held: usize,
    was_refused: bool,
}

impl Reservation {
    /// Grows to `bytes` if there is room. A request that is alone always has room: no wait would help it.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Error> {
        self.grow(bytes, 0)
    }

    /// A reply is paid for, so it has room as long as all else is within the limit.
    pub fn grow_for_reply(&mut self, bytes: usize) -> Result<(), Error> {
        self.grow(bytes, bytes)
    }

    fn grow(&mut self, bytes: usize, overdraft: usize) -> Result<(), Error> {
        let before = self.held;
        if bytes <= before {
            return Ok(());
        }
        // No body is this large, and no sum of such sizes overflows.
        self.set(bytes.min(usize::MAX >> 20));
        let total = self.used.total.load(Relaxed);
        if total == self.held || total.saturating_sub(overdraft) <= self.limit || self.fits_beside_greediest(total) {
            return Ok(());
        }
        self.set(before);
        self.was_refused = true;
        let message = format!(
            "the proxy is holding as many bytes as it may (limits.in_flight is {} bytes); try again shortly",
            self.limit
        );
        Err(Error::new(ErrorKind::Overloaded, message).with_retry_after(Duration::from_secs(1)))
    }

    /// What one named key holds beyond half of the limit does not count against the others.
    fn fits_beside_greediest(&self, total: usize) -> bool {
        let by_key = self.used.by_key.read();
        let others = by_key.values().filter(|other| self.of_key.as_ref().is_none_or(|own| !Arc::ptr_eq(own, other)));
        let excess = others.map(|other| other.load(Relaxed).saturating_sub(self.limit / 2)).max().unwrap_or(0);
        total.saturating_sub(excess) <= self.limit
    }

    /// Runs `work`, growing by `factor` times what it reads under `limit`. Drops it as soon as there is no room.
    pub async fn grow_with<T>(
        &mut self,
        limit: &ReadLimit,
        factor: usize,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let (before, mut work) = (self.held, pin!(work));
        poll_fn(|context| {
            let progress = work.as_mut().poll(context);
            self.grow_to(before + limit.received() * factor)?;
            progress.map(Ok)
        })
        .await
    }

    /// Runs `work`, and holds at least `base` and what it has read, whether or not there is room.
    pub async fn count_with<T>(&mut self, limit: &ReadLimit, base: usize, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            let progress = work.as_mut().poll(context);
            self.set(self.held.max(base + limit.received()));
            progress
        })
        .await
    }

    /// Records what is in fact held, whether or not there is room.
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.held {
            let change = bytes.wrapping_sub(self.held);
            self.used.total.fetch_add(change, Relaxed);
            self.of_key.iter().for_each(|held| _ = held.fetch_add(change, Relaxed));
            self.held = bytes;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // The allocator keeps freed pages for seconds, and those of a crowd of refused bodies would pass any limit.
        if self.was_refused && self.held >= WORTH_RETURNING {
            // SAFETY: it takes no pointer, and any thread may call it at any time.
            unsafe { mimalloc::sys::mi_collect(true) };
        }
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_comes_back_when_a_request_shrinks_or_ends() {
        let memory = Memory::default();
        let (mut first, mut second) = (memory.reservation(100, None), memory.reservation(100, None));
        assert!(first.grow_to(70).is_ok());
        assert!(second.grow_to(31).is_err());
        assert_eq!(memory.used(), 70);
        first.set(40);
        assert!(second.grow_to(60).is_ok());
        drop((first, second));
        assert_eq!(memory.used(), 0);
    }

    #[test]
    fn one_key_leaves_half_of_the_limit_to_the_others() {
        let memory = Memory::default();
        let [mut greedy, mut more, mut other] = ["a", "a", "b"].map(|key| memory.reservation(100, Some(key)));
        assert!(greedy.grow_to(500).is_ok() && more.grow_to(1).is_err());
        assert!(other.grow_to(50).is_ok() && other.grow_to(51).is_err());
    }

    #[test]
    fn a_lone_request_may_pass_the_limit() {
        let memory = Memory::default();
        let mut lone = memory.reservation(100, None);
        assert!(lone.grow_to(90).is_ok() && lone.grow_to(500).is_ok());
        assert!(memory.reservation(100, None).grow_to(1).is_err());
    }
}
