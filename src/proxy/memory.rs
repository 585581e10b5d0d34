//! The budget for bodies held in memory, so that a burst of large requests gets 503s instead of a kill.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tolmach_filters::{Error, ErrorKind};

use crate::providers::Intake;

/// The memory that a body needs at its peak, as a multiple of its size: itself, its parse and its translation.
pub const PEAK: usize = 3;
/// Less than this is not worth a system call.
const WORTH_RETURNING: usize = 1 << 20;

#[derive(Default)]
pub struct Memory {
    used: Arc<AtomicUsize>,
}

impl Memory {
    /// An empty share of a budget of `limit` bytes.
    pub(super) fn reservation(&self, limit: usize) -> Reservation {
        Reservation { used: self.used.clone(), limit, held: 0, was_refused: false }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

pub(super) struct Reservation {
    used: Arc<AtomicUsize>,
    limit: usize,
    held: usize,
    was_refused: bool,
}

impl Reservation {
    /// Grows to `bytes` if there is room. A request that is alone always has room: no wait would help it.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Error> {
        let more = bytes.saturating_sub(self.held);
        if more == 0 {
            return Ok(());
        }
        let before = self.used.fetch_add(more, Relaxed);
        if before != self.held && before.saturating_add(more) > self.limit {
            self.used.fetch_sub(more, Relaxed);
            self.was_refused = true;
            let message = format!(
                "the proxy is holding as many bytes as it may (limits.in_flight is {} bytes); try again shortly",
                self.limit
            );
            return Err(Error::new(ErrorKind::Overloaded, message).with_retry_after(Duration::from_secs(1)));
        }
        self.held = bytes;
        Ok(())
    }

    /// Runs `work`, growing by `factor` times what it reads into `intake`. Drops it as soon as there is no room.
    pub async fn grow_with<T>(
        &mut self,
        intake: &Intake,
        factor: usize,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let (before, mut work) = (self.held, pin!(work));
        poll_fn(|context| {
            let progress = work.as_mut().poll(context);
            self.grow_to(before + intake.received() * factor)?;
            progress.map(Ok)
        })
        .await
    }

    /// Records what is in fact held, whether or not there is room.
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.held {
            self.used.fetch_add(bytes.wrapping_sub(self.held), Relaxed);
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
        let (mut first, mut second) = (memory.reservation(100), memory.reservation(100));
        assert!(first.grow_to(70).is_ok());
        assert!(second.grow_to(31).is_err());
        assert_eq!(memory.used(), 70);
        first.set(40);
        assert!(second.grow_to(60).is_ok());
        drop((first, second));
        assert_eq!(memory.used(), 0);
    }

    #[test]
    fn a_lone_request_may_pass_the_limit() {
        let memory = Memory::default();
        let mut lone = memory.reservation(100);
        assert!(lone.grow_to(90).is_ok() && lone.grow_to(500).is_ok());
        assert!(memory.reservation(100).grow_to(1).is_err());
    }
}
