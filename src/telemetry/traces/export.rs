//! The thread that sends batches to the collector, one at a time.

use std::io::{self, Write};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, TE};
use http::{HeaderValue, Method, Response, request::Parts};
use tokio::time::{sleep, timeout};

use super::otlp::Encoding;
use super::queue::{Batch, Queue};
use super::settings::TraceSettings;
use crate::providers::{ReadLimit, describe};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// With pauses that double, these take about half a minute.
const TRIES: u32 = 8;
/// How long a shutdown waits for the collector.
const LAST_EXPORT: Duration = Duration::from_secs(2);
const LARGEST_REPLY: usize = 64 << 10;
/// CANCELLED, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, ABORTED, OUT_OF_RANGE, UNAVAILABLE and DATA_LOSS, as OTLP lists them.
const RETRIED_GRPC_CODES: [u64; 7] = [1, 4, 8, 10, 11, 14, 15];

struct Exporter {
    settings: Arc<TraceSettings>,
    queue: Arc<Queue>,
}

struct Failure {
    why: String,
    /// The least pause before another try. `None` if none would help.
    retry_after: Option<Duration>,
}

pub fn start(settings: Arc<TraceSettings>, queue: Arc<Queue>) -> io::Result<JoinHandle<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exporter = Exporter { settings, queue: queue.clone() };
    std::thread::Builder::new().name("traces".into()).spawn(move || {
        let out_of_time = async {
            queue.closing().await;
            sleep(LAST_EXPORT).await;
        };
        runtime.block_on(async {
            tokio::select! {
                () = exporter.run() => {}
                () = out_of_time => log::warn!("the collector did not take the last spans within {LAST_EXPORT:?}"),
            }
        });
        // A look-up of the collector's name may be stuck.
        runtime.shutdown_background();
    })
}

impl Exporter {
    async fn run(&self) {
        while let Some(batch) = self.queue.next().await {
            let spans = batch.spans as u64;
            let is_exported = self.export(batch).await;
            if is_exported { &self.queue.exported } else { &self.queue.dropped }.inc_by(spans);
        }
    }

    async fn export(&self, batch: Batch) -> bool {
        let Ok(body) = self.body(batch) else { return false };
        for tried in 0..TRIES {
            // Whatever failed one pooled connection may have failed them all.
            let Err(failure) = self.send(body.clone(), tried == 0).await else {
                if self.queue.outage.lock().take().is_some() {
                    log::info!("the collector at {} takes spans again", self.settings.collector.name);
                }
                return true;
            };
            // One failure may be no more than a connection that was closed while idle.
            let is_outage = tried > 0 || failure.retry_after.is_none();
            if is_outage && self.queue.outage.lock().replace(failure.why.clone()).is_none() {
                log::warn!("cannot export spans to {}: {}", self.settings.collector.name, failure.why);
            }
            let Some(least) = failure.retry_after.filter(|_| tried + 1 < TRIES) else { break };
            let pause = (FIRST_PAUSE * (1 << tried)).mul_f64(0.75 + fastrand::f64() / 2.0);
            tokio::select! {
                () = sleep(pause.max(least).min(LONGEST_PAUSE)) => {}
                // A shutdown cannot sit out a long pause, and does not wait for a collector that is known to be down.
                () = self.queue.closing(), if tried > 0 => return self.send(body, false).await.is_ok(),
            }
        }
        false
    }

    fn body(&self, batch: Batch) -> io::Result<Bytes> {
        let TraceSettings { collector, encoding, resource, .. } = &*self.settings;
        let mut body = encoding.request(resource, &batch.bytes);
        if collector.compresses {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
            gzip.write_all(&body)?;
            body = gzip.finish()?;
        }
        if collector.is_grpc {
            let length = (body.len() as u32).to_be_bytes();
            body.splice(..0, [collector.compresses.into()].into_iter().chain(length));
        }
        Ok(body.into())
    }

    fn header(&self, length: usize) -> Parts {
        let TraceSettings { collector, encoding, .. } = &*self.settings;
        let mut request = collector.origin.request(Method::POST, collector.path.clone());
        let headers = &mut request.headers;
        headers.extend(collector.headers.clone());
        headers.insert(CONTENT_LENGTH, length.into());
        let content_type = match encoding {
            _ if collector.is_grpc => "application/grpc",
            Encoding::Protobuf => "application/x-protobuf",
            Encoding::Json => "application/json",
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if collector.is_grpc {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
        if collector.compresses {
            let name =
                if collector.is_grpc { http::HeaderName::from_static("grpc-encoding") } else { CONTENT_ENCODING };
            headers.insert(name, HeaderValue::from_static("gzip"));
        }
        request
    }

    async fn send(&self, body: Bytes, is_pooled: bool) -> Result<(), Failure> {
        let (collector, limit) = (&self.settings.collector, ReadLimit::up_to(LARGEST_REPLY));
        let exchange = collector.origin.exchange(self.header(body.len()).into(), body, is_pooled, &limit);
        let passing = |why| Failure { why, retry_after: Some(Duration::ZERO) };
        let reply = timeout(collector.timeout, exchange).await;
        let reply = reply.map_err(|_| passing(format!("no answer within {:?}", collector.timeout)))?;
        judge(&reply.map_err(|broken| passing(describe(&broken.error)))?, collector.is_grpc)
    }
}

/// The reply's own words are not logged, since they may quote a header or a span.
fn judge(reply: &Response<Bytes>, is_grpc: bool) -> Result<(), Failure> {
    let number = |name: &str| reply.headers().get(name)?.to_str().ok()?.parse::<u64>().ok();
    let (why, may_pass) = match (reply.status().as_u16(), number("grpc-status")) {
        (200, Some(code @ 1..)) => (format!("it answered gRPC status {code}"), RETRIED_GRPC_CODES.contains(&code)),
        // The status is in a trailer, and a call that succeeds has a message.
        (200, None) if is_grpc && reply.body().is_empty() => ("it gave no gRPC reply".to_owned(), true),
        (200..300, _) => return Ok(()),
        (status, _) => (format!("it answered {status}"), matches!(status, 429 | 502 | 503 | 504)),
    };
    let delay = Duration::from_secs(number(RETRY_AFTER.as_str()).unwrap_or(0));
    Err(Failure { why, retry_after: may_pass.then_some(delay) })
}
