//! Keeps the proxy and this process on a core each. Left alone, the kernel at times runs both on one, where waking is
//! cheaper and each takes the other's time.

use std::process::Command;

use tolmach_testkit::Launch;

use crate::meter::Bench;

/// Holds this thread to the second core until it is dropped.
pub struct Apart {
    usual_mask: String,
}

impl Apart {
    /// None if there is no second core.
    pub fn new() -> Option<Self> {
        let usual_mask = taskset(&[])?.split_whitespace().last()?.to_owned();
        taskset(&["2"]).map(|_| Self { usual_mask })
    }

    /// A proxy with one worker thread, on the first core.
    pub fn launch(bench: &Bench) -> Launch {
        bench.launch().under(&["taskset", "-c", "0"]).config("threads = 1")
    }
}

impl Drop for Apart {
    fn drop(&mut self) {
        taskset(&[&self.usual_mask]);
    }
}

/// Sets this thread's mask, or with none prints it.
fn taskset(mask: &[&str]) -> Option<String> {
    let output = Command::new("taskset").arg("-p").args(mask).arg(std::process::id().to_string()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
