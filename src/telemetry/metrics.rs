//! Prometheus metrics. A label whose values a client can influence has a fixed number of them.

use std::collections::HashMap;
use std::sync::Arc;

use http::StatusCode;
use parking_lot::RwLock;
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

use super::process::Process;
use super::queue::QueueMetrics;
use super::spend::{ByKey, Spend};
use super::{Record, Sink, registry::register, vocabulary::Vocabulary};
use crate::attempts::Attempt;
use crate::providers::Destination;
use crate::routing::LaneStatus;

const MAX_UNCONFIGURED_MODELS: usize = 200;
const MAX_DEGRADED_FIELDS: usize = 200;
const OTHER: &str = "other";
const NONE: &str = "none";
const SECONDS: [f64; 14] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 90.0, 300.0, 900.0];

pub struct Metrics {
    registry: Registry,
    process: Process,
    requests: IntCounterVec,
    pub spend: Spend,
    queue: QueueMetrics,
    degradations: IntCounterVec,
    repairs: IntCounterVec,
    upstream_failures: IntCounterVec,
    reloads: IntCounterVec,
    duration: HistogramVec,
    first_token: HistogramVec,
    in_flight: IntGauge,
    bytes_in_flight: IntGauge,
    /// By the destination's label.
    series: RwLock<HashMap<String, Arc<Series>>>,
    models: Vocabulary,
    fields: Vocabulary,
}

/// The handles of one provider and model, looked up once.
struct Series {
    model: String,
    by_key: ByKey,
    duration: Histogram,
    first_token: Histogram,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter =
            |name, help, labels: &[&str]| register(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let gauge = |name, help| register(&registry, IntGauge::new(name, help)?);
        let histogram = |name, help| {
            let options = HistogramOpts::new(name, help).buckets(SECONDS.into());
            register(&registry, HistogramVec::new(options, &["provider", "model"])?)
        };
        let metrics = Self {
            requests: counter(
                "tolmach_requests_total",
                "Finished requests.",
                &["protocol", "operation", "provider", "model", "status", "outcome"],
            )?,
            spend: Spend::new(&registry)?,
            queue: QueueMetrics::new(&registry)?,
            degradations: counter(
                "tolmach_degradations_total",
                "Changes that translation made to the meaning of a request or reply.",
                &["field", "action"],
            )?,
            repairs: counter(
                "tolmach_repairs_total",
                "Refusals that were repaired, so that the client got an answer.",
                &["provider", "model", "field"],
            )?,
            upstream_failures: counter(
                "tolmach_upstream_failures_total",
                "Attempts that a provider failed, including those that a retry made good.",
                &["provider", "model", "kind"],
            )?,
            reloads: counter("tolmach_config_reloads_total", "Reloads of the configuration.", &["result"])?,
            duration: histogram("tolmach_request_duration_seconds", "From a request's header to its reply's end.")?,
            first_token: histogram(
                "tolmach_time_to_first_token_seconds",
                "From a streamed request's header to the model's first output.",
            )?,
            in_flight: gauge("tolmach_requests_in_flight", "Requests being served.")?,
            bytes_in_flight: gauge("tolmach_bytes_in_flight", "Memory set aside for bodies, of limits.in_flight.")?,
            process: Process::new(),
            series: RwLock::default(),
            models: Vocabulary::new(MAX_UNCONFIGURED_MODELS),
            fields: Vocabulary::new(MAX_DEGRADED_FIELDS),
            registry,
        };
        // A counter that first appears at 1 shows no increase.
        for result in ["applied", "refused"] {
            metrics.reloads.with_label_values(&[result]);
        }
        Ok(metrics)
    }

    pub fn render(&self, bytes_in_flight: usize) -> prometheus::Result<String> {
        self.bytes_in_flight.set(bytes_in_flight as i64);
        let mut families = self.process.gather()?;
        families.extend(self.registry.gather());
        TextEncoder::new().encode_to_string(&families)
    }

    pub(super) fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Sets the queue's gauges, before a scrape.
    pub fn observe_queue(&self, targets: &[LaneStatus]) {
        self.queue.observe(targets.iter().map(|target| (self.model_label(&target.destination), target)));
    }

    pub fn count_reload(&self, applied: bool) {
        self.reloads.with_label_values(&[if applied { "applied" } else { "refused" }]).inc();
    }

    pub fn begin_request(&self) -> InFlight {
        self.in_flight.inc();
        InFlight(self.in_flight.clone())
    }

    pub fn requests_in_flight(&self) -> i64 {
        self.in_flight.get()
    }

    /// A model that the client named gets a label of its own only once it has answered, so that
    /// mistyped names do not use up the labels.
    fn series(&self, attempt: &Attempt, key: Option<&str>) -> Arc<Series> {
        let destination = attempt.destination();
        if let Some(series) = self.series.read().get(&destination.label) {
            return series.clone();
        }
        let (provider, id) = (destination.provider.name(), destination.target.id());
        let answered = attempt.first_output.is_some() || attempt.usage.prompt() > 0;
        let named = destination.configured || (answered && self.models.admits(&destination.label, key));
        let (key, model) = if named { (destination.label.as_str(), id) } else { (provider, OTHER) };
        let new = || Series {
            model: model.to_owned(),
            by_key: ByKey::default(),
            duration: self.duration.with_label_values(&[provider, model]),
            first_token: self.first_token.with_label_values(&[provider, model]),
        };
        self.series.write().entry(key.to_owned()).or_insert_with(|| new().into()).clone()
    }

    /// The label that `series` has given it, or would without an answer.
    fn model_label<'d>(&self, destination: &'d Destination) -> &'d str {
        let is_named = destination.configured || self.series.read().contains_key(&destination.label);
        if is_named { destination.target.id() } else { OTHER }
    }

    fn count_attempt(&self, attempt: &Attempt, record: &Record) -> Arc<Series> {
        let (provider, series) = (attempt.destination().provider.name(), self.series(attempt, record.caller.name()));
        self.spend.count_usage([provider, &series.model], &series.by_key, &record.caller, attempt);
        if attempt.is_upstream_failure {
            self.upstream_failures.with_label_values(&[provider, &series.model, attempt.outcome.name()]).inc();
        }
        series
    }

    fn count_request(&self, provider: &str, model: &str, record: &Record) {
        let status = record.status.and_then(|status| StatusCode::from_u16(status).ok());
        let status = status.as_ref().map_or(NONE, StatusCode::as_str);
        let labels = [record.protocol.name(), record.operation_name(), provider, model, status, record.outcome.name()];
        self.requests.with_label_values(&labels).inc();
    }
}

impl Sink for Metrics {
    fn record(&self, record: &Record) {
        for wait in &record.waits {
            self.queue.count_wait([wait.destination.provider.name(), self.model_label(&wait.destination)], wait);
        }
        record.search_attempts().for_each(|attempt| drop(self.count_attempt(attempt, record)));
        let Some((last, earlier)) = record.attempts.split_last() else {
            // The queue's 429 says nothing about the key.
            if !record.waits.last().is_some_and(|wait| wait.end.is_refusal()) {
                self.spend.count_refusal(record);
            }
            return self.count_request(NONE, NONE, record);
        };
        earlier.iter().for_each(|attempt| drop(self.count_attempt(attempt, record)));
        let (provider, series) = (last.destination().provider.name(), self.count_attempt(last, record));
        series.duration.observe(record.duration.as_secs_f64());
        if let Some(wait) = record.first_token() {
            series.first_token.observe(wait.as_secs_f64());
        }
        let label = |field| if self.fields.admits(field, record.caller.name()) { field } else { OTHER };
        for degradation in record.degradations() {
            self.degradations.with_label_values(&[label(&degradation.field), degradation.action]).inc();
        }
        for field in &record.repairs {
            self.repairs.with_label_values(&[provider, &series.model, label(field)]).inc();
        }
        if let Some(has_moved) = record.left_own_member {
            self.queue.count_pool_request([provider, &series.model], has_moved);
        }
        self.count_request(provider, &series.model, record);
    }
}

/// Counts a request as in flight until it is dropped.
pub struct InFlight(IntGauge);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.dec();
    }
}
