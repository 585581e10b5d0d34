//! What a process uses, from Linux's `/proc`. For the soak and the benchmark.

use std::fs;
use std::time::Duration;

/// `/proc` counts CPU time in hundredths of a second, whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);

/// A view of one process.
#[derive(Clone, Copy)]
pub struct Resources(pub u32);

impl Resources {
    /// User and system time of all threads.
    pub fn cpu(self) -> Duration {
        self.ticks(14)
    }

    /// As `cpu`, but to the nanosecond, and only of the threads that still run.
    pub fn exact_cpu(self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0)).expect("this needs Linux's /proc");
        let stats = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        Duration::from_nanos(stats.filter_map(|stat| stat.split(' ').next()?.parse::<u64>().ok()).sum())
    }

    /// The soft limit on open files.
    pub fn most_files(self) -> usize {
        let limits = self.read("limits");
        let values = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
        values.split_whitespace().next().unwrap().parse().unwrap_or(usize::MAX)
    }

    /// User and system time of the children that have been waited for.
    pub fn children_cpu(self) -> Duration {
        self.ticks(16)
    }

    pub fn resident_mb(self) -> f64 {
        self.status("VmRSS:") as f64 / 1024.0
    }

    /// The most memory that was ever resident.
    pub fn peak_mb(self) -> f64 {
        self.status("VmHWM:") as f64 / 1024.0
    }

    pub fn threads(self) -> u64 {
        self.status("Threads:")
    }

    pub fn sockets(self) -> usize {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.0)).expect("this needs Linux's /proc");
        let targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    }

    /// The sum of this field of `stat` and the next, numbered as in proc(5).
    fn ticks(self, field: usize) -> Duration {
        let stat = self.read("stat");
        let from_third = stat.rsplit_once(')').unwrap().1.split_whitespace();
        TICK * from_third.skip(field - 3).take(2).map(|ticks| ticks.parse::<u32>().unwrap()).sum::<u32>()
    }

    fn status(self, key: &str) -> u64 {
        let status = self.read("status");
        let value = status.lines().find_map(|line| line.strip_prefix(key)).expect("the process should be running");
        value.trim().trim_end_matches(" kB").parse().unwrap()
    }

    fn read(self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0)).expect("this needs Linux's /proc")
    }
}
