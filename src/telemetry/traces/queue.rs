//! The encoded spans that wait for the collector. Past a bound new ones are dropped, so no request ever waits.

use std::cell::RefCell;
use std::collections::VecDeque;

use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, Opts, Registry};
use tokio::sync::{Notify, watch};

use super::settings::Batches;
use crate::telemetry::registry::register;

const MAX_WAITING_BYTES: usize = 4 << 20;
/// With one request's spans on top, a batch stays well under the 4 MiB that gRPC servers take by default.
const BATCH_BYTES: usize = 512 << 10;
const KEPT_BUFFER_BYTES: usize = 16 << 10;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct Batch {
    pub bytes: Vec<u8>,
    pub spans: usize,
}

#[derive(Default)]
struct Waiting {
    full: VecDeque<Batch>,
    open: Batch,
    bytes: usize,
    spans: usize,
}

pub struct Queue {
    limits: Batches,
    waiting: Mutex<Waiting>,
    /// The first span is waiting, or a batch is full.
    changed: Notify,
    closed: watch::Sender<bool>,
    pub exported: IntCounter,
    pub dropped: IntCounter,
    /// Why the collector takes no spans, until it does again.
    pub outage: Mutex<Option<String>>,
}

impl Queue {
    pub fn new(mut limits: Batches, registry: &Registry) -> prometheus::Result<Self> {
        // So that a short queue is sent before it overflows.
        limits.spans = limits.spans.min(limits.waiting_spans.div_ceil(2));
        let options = Opts::new("tolmach_spans_total", "Spans that the collector took, or that were dropped.");
        let counter = register(registry, IntCounterVec::new(options, &["result"])?)?;
        Ok(Self {
            limits,
            waiting: Mutex::default(),
            changed: Notify::new(),
            closed: watch::Sender::new(false),
            exported: counter.with_label_values(&["exported"]),
            dropped: counter.with_label_values(&["dropped"]),
            outage: Mutex::default(),
        })
    }

    /// `write` encodes a request's spans, outside the lock, and returns their number.
    pub fn add(&self, write: impl FnOnce(&mut Vec<u8>) -> usize) {
        BUFFER.with_borrow_mut(|buffer| {
            let spans = write(buffer);
            self.push(buffer, spans);
            buffer.clear();
            buffer.shrink_to(KEPT_BUFFER_BYTES);
        });
    }

    fn push(&self, bytes: &[u8], spans: usize) {
        let waiting = &mut *self.waiting.lock();
        if waiting.bytes + bytes.len() > MAX_WAITING_BYTES || waiting.spans >= self.limits.waiting_spans {
            return self.dropped.inc_by(spans as u64);
        }
        let is_first = waiting.spans == 0;
        waiting.bytes += bytes.len();
        waiting.spans += spans;
        waiting.open.bytes.extend_from_slice(bytes);
        waiting.open.spans += spans;
        let is_full = waiting.open.spans >= self.limits.spans || waiting.open.bytes.len() >= BATCH_BYTES;
        if is_full {
            let next = Batch { bytes: Vec::with_capacity(waiting.open.bytes.len() + bytes.len()), spans: 0 };
            waiting.full.push_back(std::mem::replace(&mut waiting.open, next));
        }
        if is_first || is_full {
            self.changed.notify_one();
        }
    }

    /// Waits until a batch is full or has waited long enough. `None` once the queue is closed and empty.
    pub async fn next(&self) -> Option<Batch> {
        let is_due = async {
            self.until(|waiting| waiting.spans > 0).await;
            let _ = tokio::time::timeout(self.limits.delay, self.until(|waiting| !waiting.full.is_empty())).await;
        };
        tokio::select! {
            () = is_due => {}
            () = self.closing() => {}
        }
        let waiting = &mut *self.waiting.lock();
        let batch = waiting.full.pop_front().unwrap_or_else(|| std::mem::take(&mut waiting.open));
        waiting.bytes -= batch.bytes.len();
        waiting.spans -= batch.spans;
        (batch.spans > 0).then_some(batch)
    }

    async fn until(&self, holds: impl Fn(&Waiting) -> bool) {
        while !holds(&self.waiting.lock()) {
            self.changed.notified().await;
        }
    }

    pub fn close(&self) {
        self.closed.send_replace(true);
    }

    pub async fn closing(&self) {
        let _ = self.closed.subscribe().wait_for(|is_closed| *is_closed).await;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::Instant;

    use super::*;

    const DELAY: Duration = Duration::from_secs(1);

    fn queue(requests: usize, bytes: usize) -> Queue {
        let queue =
            Queue::new(Batches { delay: DELAY, spans: 512, waiting_spans: usize::MAX }, &Registry::new()).unwrap();
        (0..requests).for_each(|_| queue.push(&vec![0; bytes], 2));
        queue
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_batch_leaves_at_once_and_the_rest_after_the_delay() {
        let (queue, start) = (queue(257, 10), Instant::now());
        assert_eq!((queue.next().await.unwrap().spans, start.elapsed()), (512, Duration::ZERO));
        assert_eq!((queue.next().await.unwrap().spans, start.elapsed()), (2, DELAY));
    }

    #[tokio::test]
    async fn spans_past_the_bound_are_dropped_and_counted() {
        let queue = queue(10_000, 1024);
        queue.close();
        let mut kept = 0;
        while let Some(batch) = queue.next().await {
            kept += batch.bytes.len();
        }
        assert_eq!((kept, queue.dropped.get()), (MAX_WAITING_BYTES, 2 * (10_000 - 4096)));
    }
}
