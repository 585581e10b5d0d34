//! The `process_*` metrics that every Prometheus client gives. They are read at a scrape, and cost nothing between.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{Counter, Gauge};

pub struct Process {
    started: SystemTime,
}

impl Process {
    pub fn new() -> Self {
        Self { started: SystemTime::now() }
    }

    /// Those that come from `/proc` are left out where there is none.
    pub fn gather(&self) -> prometheus::Result<Vec<MetricFamily>> {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let figure = |name: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(name))?;
            value.split_whitespace().next()?.parse::<f64>().ok()
        };
        let bytes = |name| figure(name).map(|kibibytes| kibibytes * 1024.0);
        // Listing the directory opens one descriptor, which is not counted.
        let open_files = fs::read_dir("/dev/fd").ok().map(|files| files.count().saturating_sub(1) as f64);
        let most_files = rlimit::Resource::NOFILE.get_soft().ok().map(|limit| limit as f64);
        let started = self.started.duration_since(UNIX_EPOCH).ok().map(|time| time.as_secs_f64());

        let cpu = Counter::new("process_cpu_seconds_total", "User and system CPU time spent, in seconds.")?;
        cpu.inc_by(cpu_seconds());
        let mut families = cpu.collect();
        for (name, help, value) in [
            ("process_max_fds", "The most file descriptors that may be open.", most_files),
            ("process_open_fds", "Open file descriptors.", open_files),
            ("process_resident_memory_bytes", "Resident memory, in bytes.", bytes("VmRSS:")),
            ("process_start_time_seconds", "When the process started, in Unix time.", started),
            ("process_threads", "Threads of the operating system.", figure("Threads:")),
            ("process_virtual_memory_bytes", "Virtual memory, in bytes.", bytes("VmSize:")),
        ] {
            let Some(value) = value else { continue };
            let gauge = Gauge::new(name, help)?;
            gauge.set(value);
            families.extend(gauge.collect());
        }
        Ok(families)
    }
}

fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`, which outlives it.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
