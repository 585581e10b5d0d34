//! One state machine for every operation: try, repair, retry, move on, charge. It does no I/O and reads no clock.
//!
//! ```text
//! Targets::current ─▶ translate ─▶ Attempts::admit ─▶ claim ─▶ begin ─▶ send ─▶ Attempts::end ─▶ Step
//!        ▲                                ▲                                                        │
//!        └── Translate, Revisit, Repair ──┴──────────────── Resend ────────────────────────────────┘
//! ```

mod admission;
mod attempt;
mod billing;
mod fault;
mod machine;
mod retry;
mod search;
mod targets;
#[cfg(test)]
mod tests;
mod wait;

pub use self::admission::Admission;
pub use self::attempt::{Attempt, Counts, Ending, Outcome, Progress, Provenance, Quote};
pub use self::fault::Fault;
pub use self::machine::{Attempts, Shared, Step};
pub use self::retry::is_targets_fault;
pub use self::search::Search;
pub use self::targets::Targets;
pub use self::wait::{Wait, WaitEnd};
