//! What the proxy says about itself. Each request ends in one [`Record`], which every sink reads.

pub mod access_log;
pub mod board;
mod id;
mod logging;
mod metrics;
mod process;
mod queue;
mod record;
mod registry;
mod spend;
mod totals;
mod trace_context;
mod traces;
mod vocabulary;

pub use id::RequestId;
pub use logging::{BatchedLogs, init_logging};
pub use metrics::{InFlight, Metrics};
pub use record::{Record, Sink};
pub use totals::Totals;
pub use trace_context::Trace;
pub use traces::{TraceSettings, Tracer};
