//! The conditions of a long run. One that fails does not stop the run, but decides its exit status.

use std::fmt::Display;
use std::process::ExitCode;

#[derive(Default)]
pub struct Verdict {
    failures: Vec<String>,
}

impl Verdict {
    pub fn check(&mut self, holds: bool, condition: impl Display) {
        println!("  {} {condition}", if holds { "ok    " } else { "FAILED" });
        if !holds {
            self.failures.push(condition.to_string());
        }
    }

    pub fn conclude(self) -> ExitCode {
        if self.failures.is_empty() {
            println!("\nEvery condition holds.");
            return ExitCode::SUCCESS;
        }
        println!("\nFailed:\n  {}", self.failures.join("\n  "));
        ExitCode::FAILURE
    }
}
