//! The logger: the proxy's own lines only, on stderr, written in batches while it serves.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::mem::take;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::{Condvar, Mutex, MutexGuard};

/// Lines with this target are whole JSON objects, and get no prefix.
pub(super) const JSON_TARGET: &str = "tolmach::access::json";
const BATCH_INTERVAL: Duration = Duration::from_millis(20);
/// Past this, a stalled reader of stderr costs log lines rather than memory or traffic.
const MAX_BACKLOG: usize = 4 << 20;

/// `RUST_LOG` overrides the level.
pub fn init_logging(default: LevelFilter) {
    let filter = env_logger::Builder::new().filter_level(default).parse_default_env().build();
    let level = filter.filter();
    if log::set_boxed_logger(Box::new(OwnLines { filter })).is_ok() {
        log::set_max_level(level);
    }
}

/// Libraries log headers, bodies and credentials, so no setting lets their lines through.
struct OwnLines {
    filter: env_logger::Logger,
}

impl Log for OwnLines {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("tolmach") && self.filter.enabled(metadata)
    }

    fn log(&self, record: &Record) {
        if !record.target().starts_with("tolmach") || !self.filter.matches(record) {
            return;
        }
        let mut backlog = BACKLOG.lock();
        if backlog.lines.text.len() >= MAX_BACKLOG {
            backlog.dropped += 1;
            return;
        }
        // This formats under the lock, so no `Display` may log.
        backlog.lines.add(record);
        if backlog.batching {
            CHANGED.notify_all();
        } else {
            take(&mut backlog.lines).write();
        }
    }

    fn flush(&self) {}
}

/// Their times are formatted only as they are written, since many in a row take far less than each by itself.
#[derive(Default)]
struct Lines {
    text: String,
    /// Where each ends in `text`, and its prefix.
    ends: Vec<(usize, Option<(SystemTime, Level)>)>,
}

impl Lines {
    fn add(&mut self, record: &Record) {
        let _ = self.text.write_fmt(*record.args());
        let prefix = (record.target() != JSON_TARGET).then(|| (SystemTime::now(), record.level()));
        self.ends.push((self.text.len(), prefix));
    }

    fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    fn write(self) {
        let (mut batch, mut start) = (String::with_capacity(self.text.len() + 32 * self.ends.len()), 0);
        for (end, prefix) in self.ends {
            if let Some((time, level)) = prefix {
                let _ = write!(batch, "{:.3} {level} ", Timestamp::try_from(time).unwrap_or_default());
            }
            batch.extend([&self.text[start..end], "\n"]);
            start = end;
        }
        // There is nowhere to report a failure of stderr itself.
        let _ = io::stderr().write_all(batch.as_bytes());
    }
}

#[derive(Default)]
struct Backlog {
    batching: bool,
    writing: bool,
    lines: Lines,
    dropped: u64,
}

static BACKLOG: LazyLock<Mutex<Backlog>> = LazyLock::new(Mutex::default);
static CHANGED: Condvar = Condvar::new();

/// While this lives, a thread of its own writes the log, so that no request waits for stderr.
pub struct BatchedLogs(());

impl BatchedLogs {
    pub fn start() -> io::Result<Self> {
        std::thread::Builder::new().name("log".into()).spawn(write_batches)?;
        BACKLOG.lock().batching = true;
        Ok(Self(()))
    }
}

impl Drop for BatchedLogs {
    fn drop(&mut self) {
        let mut backlog = BACKLOG.lock();
        let deadline = Instant::now() + Duration::from_secs(2);
        CHANGED.wait_while_until(&mut backlog, |backlog| backlog.writing || !backlog.lines.is_empty(), deadline);
        backlog.batching = false;
    }
}

fn write_batches() {
    loop {
        let mut backlog = BACKLOG.lock();
        CHANGED.wait_while(&mut backlog, |backlog| backlog.lines.is_empty());
        let (lines, dropped) = (take(&mut backlog.lines), take(&mut backlog.dropped));
        backlog.writing = true;
        MutexGuard::unlocked(&mut backlog, || lines.write());
        backlog.writing = false;
        drop(backlog);
        CHANGED.notify_all();
        if dropped > 0 {
            log::warn!("{dropped} log lines were dropped because stderr was not being read");
        }
        std::thread::sleep(BATCH_INTERVAL);
    }
}
