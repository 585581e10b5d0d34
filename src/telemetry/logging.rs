//! The logger: the proxy's own lines only, on stderr, written in batches while it serves.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use log::{LevelFilter, Log, Metadata, Record};
use parking_lot::{Condvar, Mutex, MutexGuard};

/// Lines with this target are whole JSON objects, and get no prefix.
pub(super) const JSON_TARGET: &str = "tolmach::access::json";
const BATCH_INTERVAL: Duration = Duration::from_millis(20);
/// Past this, a stalled reader of stderr costs log lines rather than memory or traffic.
const MAX_BACKLOG: usize = 4 << 20;

/// `RUST_LOG` overrides the level.
pub fn init_logging(default: LevelFilter) {
    let logger = env_logger::Builder::new()
        .filter_level(default)
        .parse_default_env()
        .format(|line, record| match record.target() {
            JSON_TARGET => writeln!(line, "{}", record.args()),
            _ => writeln!(line, "{} {} {}", line.timestamp_millis(), record.level(), record.args()),
        })
        .target(env_logger::Target::Pipe(Box::new(Stderr)))
        .build();
    let level = logger.filter();
    if log::set_boxed_logger(Box::new(OwnLines(logger))).is_ok() {
        log::set_max_level(level);
    }
}

/// Libraries log headers, bodies and credentials, so no setting lets their lines through.
struct OwnLines(env_logger::Logger);

impl Log for OwnLines {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("tolmach") && self.0.enabled(metadata)
    }

    fn log(&self, record: &Record) {
        if record.target().starts_with("tolmach") {
            self.0.log(record);
        }
    }

    fn flush(&self) {}
}

struct Backlog {
    batching: bool,
    writing: bool,
    lines: Vec<u8>,
    dropped: u64,
}

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog { batching: false, writing: false, lines: Vec::new(), dropped: 0 });
static CHANGED: Condvar = Condvar::new();

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut backlog = BACKLOG.lock();
        if !backlog.batching {
            return io::stderr().write(line);
        }
        if backlog.lines.len() < MAX_BACKLOG {
            backlog.lines.extend_from_slice(line);
            CHANGED.notify_all();
        } else {
            backlog.dropped += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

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
        let (lines, dropped) = (std::mem::take(&mut backlog.lines), std::mem::take(&mut backlog.dropped));
        backlog.writing = true;
        // There is nowhere to report a failure of stderr itself.
        let _ = MutexGuard::unlocked(&mut backlog, || io::stderr().write_all(&lines));
        backlog.writing = false;
        drop(backlog);
        CHANGED.notify_all();
        if dropped > 0 {
            log::warn!("{dropped} log lines were dropped because stderr was not being read");
        }
        std::thread::sleep(BATCH_INTERVAL);
    }
}
