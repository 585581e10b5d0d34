//! The metrics of pools and of the queue.

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry};

use super::registry::register;
use crate::attempts::{Wait, WaitEnd};
use crate::routing::LaneStatus;

const TARGET: [&str; 2] = ["provider", "model"];
const SECONDS: [f64; 10] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0];

pub(super) struct QueueMetrics {
    pool_requests: IntCounterVec,
    waits: IntCounterVec,
    wait_time: HistogramVec,
    waiting: IntGaugeVec,
    under_way: IntGaugeVec,
    limit: IntGaugeVec,
}

impl QueueMetrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name, help, label| {
            register(registry, IntCounterVec::new(Opts::new(name, help), &["provider", "model", label])?)
        };
        let gauge = |name, help| register(registry, IntGaugeVec::new(Opts::new(name, help), &TARGET)?);
        let wait_time = HistogramOpts::new("tolmach_queue_wait_seconds", "Each wait for room at a busy target.");
        Ok(Self {
            pool_requests: counter(
                "tolmach_pool_requests_total",
                "Requests to a pool, by whether they ended at their own member.",
                "placement",
            )?,
            waits: counter("tolmach_queue_waits_total", "Waits for room, by how they ended.", "result")?,
            wait_time: register(registry, HistogramVec::new(wait_time.buckets(SECONDS.into()), &TARGET)?)?,
            waiting: gauge("tolmach_queue_waiting", "Requests that are waiting for room.")?,
            under_way: gauge("tolmach_queue_under_way", "Requests under way at a target that has a limit.")?,
            limit: gauge("tolmach_queue_limit", "How many requests a target is given at once, while it has a limit.")?,
        })
    }

    pub fn count_pool_request(&self, [provider, model]: [&str; 2], has_moved: bool) {
        self.pool_requests.with_label_values(&[provider, model, if has_moved { "moved" } else { "own" }]).inc();
    }

    pub fn count_wait(&self, [provider, model]: [&str; 2], wait: &Wait) {
        // A counter that first appears at 1 shows no increase.
        for end in WaitEnd::ALL {
            self.waits.with_label_values(&[provider, model, end.name()]).inc_by((end == wait.end).into());
        }
        self.wait_time.with_label_values(&[provider, model]).observe(wait.duration.as_secs_f64());
    }

    /// Each target comes with its `model` label, which several may share.
    pub fn observe<'a>(&self, targets: impl Iterator<Item = (&'a str, &'a LaneStatus)>) {
        [&self.waiting, &self.under_way, &self.limit].into_iter().for_each(IntGaugeVec::reset);
        for (model, LaneStatus { destination, under_way, waiting, limit }) in targets {
            let labels = [destination.provider.name(), model];
            self.waiting.with_label_values(&labels).add(*waiting as i64);
            self.under_way.with_label_values(&labels).add(*under_way as i64);
            limit.iter().for_each(|limit| self.limit.with_label_values(&labels).add(*limit as i64));
        }
    }
}
