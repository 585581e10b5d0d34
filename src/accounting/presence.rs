//! What replicas tell each other of a key, through the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::tally::Load;
use super::{Demand, NanoUsd, Row};
use crate::config::Period;

/// How long a replica and its holds count after it was last heard of.
pub const LEASE_SECONDS: i64 = 15;

/// One replica's present use of a key. Each replaces the last, so a store may be given one twice.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Presence {
    /// When it was written, in Unix seconds.
    pub second: i64,
    pub held: Demand,
    /// By Unix second.
    pub window: BTreeMap<i64, Load>,
}

/// What a store needs to hear of an account.
pub struct AccountReport {
    pub key: Arc<str>,
    /// What reports call a person. It comes with their rows.
    pub label: Option<Arc<str>>,
    pub rows: Vec<Row>,
    /// `None` if the last one stands.
    pub presence: Option<Presence>,
    pub wants_view: bool,
    /// All that this process had spent by now.
    pub(super) spent: BTreeMap<Date, NanoUsd>,
}

/// What a store knows of an account, once it has a report.
#[derive(Default)]
pub struct View {
    /// Since [`first_day_in_view`], by all processes.
    pub spent: BTreeMap<Date, NanoUsd>,
    pub others: Vec<Presence>,
}

/// No budget looks back further. A week may have begun in the month before.
pub fn first_day_in_view(today: Date) -> Date {
    Period::Week.first_day(today).min(Period::Month.first_day(today))
}
