//! OpenTelemetry traces. A request's spans are all made from its record once it is over, and exported in batches.
//!
//! ```text
//! settings  the standard OTEL_* variables
//! spans     a record as spans, by the conventions for HTTP and generative AI
//! otlp      spans as bytes
//! queue     the bytes that wait, within a bound
//! export    the thread that sends them
//! ```
//!
//! The OpenTelemetry SDK is not used: it builds each span and attribute on the heap and converts them again to export
//! them, while a record needs only to be written out.

mod export;
mod otlp;
mod queue;
mod settings;
mod spans;

use std::sync::Arc;
use std::thread::JoinHandle;

use http::request::Parts;
use parking_lot::Mutex;

use self::queue::Queue;
pub use self::settings::TraceSettings;
use super::{Metrics, Record, Trace};

pub struct Tracer {
    settings: Arc<TraceSettings>,
    queue: Arc<Queue>,
    exporter: Mutex<Option<JoinHandle<()>>>,
}

impl Tracer {
    pub fn start(
        settings: Arc<TraceSettings>,
        metrics: &Metrics,
    ) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let queue = Arc::new(Queue::new(settings.batches, metrics.registry())?);
        let exporter = Mutex::new(Some(export::start(settings.clone(), queue.clone())?));
        log::info!("traces go to {}", settings.collector.name);
        Ok(Self { settings, queue, exporter })
    }

    /// `None` if the request is not sampled.
    pub fn begin(&self, request: &Parts) -> Option<Box<Trace>> {
        Trace::begin(request, self.settings.sampler, self.settings.has_content)
    }

    pub fn record(&self, record: &Record) {
        if let Some(trace) = &record.trace {
            self.queue.add(|out| spans::write(record, trace, self.settings.encoding, out));
        }
    }

    /// Which collector takes no spans, and why.
    pub fn outage(&self) -> Option<String> {
        self.queue.outage.lock().as_ref().map(|why| format!("{}: {why}", self.settings.collector_name()))
    }

    /// Waits a moment for the last spans to be sent.
    pub fn close(&self) {
        self.queue.close();
        if let Some(exporter) = self.exporter.lock().take() {
            // A panic there has been printed.
            let _ = exporter.join();
        }
    }
}
