//! Reads a provider's failure: by its status and structure first, and only then by its wording.

mod classify;
mod own_words;
mod reason;
mod report;
mod wordings;

pub use reason::Reason;
pub(crate) use report::{ErrorReport, Violation};
pub(crate) use wordings::{Pattern, RepairRule, WORDINGS};
