//! One key's spend since this process started, by day, team and model.
//!
//! Rows are running totals, not increments, so a store may be given one twice and still counts it once.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::NanoUsd;

/// A server that answers to any name would otherwise let a client add rows without end.
const MOST_MODELS: usize = 1000;
/// A store that lost its data is given this many days again, which covers any budget.
const DAYS_KEPT: i32 = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub day: Date,
    pub key: Arc<str>,
    pub team: Arc<str>,
    /// `provider/model`.
    pub model: Arc<str>,
    pub totals: Totals,
    /// What follows the process's name in the store, where one process has several running totals for the rest.
    pub run_suffix: String,
}

/// Ends the run's name in a row that a team's own account has counted too.
pub(super) const IN_TEAM_ACCOUNT: char = 't';

/// What one attempt adds to an account.
#[derive(Default)]
pub struct Charge<'c> {
    pub team: &'c str,
    /// The team's own account is charged as well.
    pub is_in_team_account: bool,
    /// `provider/model`.
    pub model: &'c str,
    /// What reports call the account, if not by its name.
    pub label: Option<&'c Arc<str>>,
    pub totals: Totals,
}

/// The names of the fields are a part of the stores' format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub requests: u64,
    pub unpriced_requests: u64,
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    pub nano_usd: NanoUsd,
    /// The part of `nano_usd` that is an estimate.
    pub estimated_nano_usd: NanoUsd,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        // The stores' integers are signed.
        let add = |sum: &mut u64, part| *sum = sum.saturating_add(part).min(i64::MAX as u64);
        add(&mut self.requests, other.requests);
        add(&mut self.unpriced_requests, other.unpriced_requests);
        add(&mut self.input, other.input);
        add(&mut self.cache_read, other.cache_read);
        add(&mut self.cache_write, other.cache_write);
        add(&mut self.output, other.output);
        add(&mut self.nano_usd, other.nano_usd);
        add(&mut self.estimated_nano_usd, other.estimated_nano_usd);
    }
}

#[derive(Default)]
pub(super) struct SpendByModel {
    by_model: HashMap<Arc<str>, Vec<Line>>,
}

struct Line {
    day: Date,
    team: Arc<str>,
    is_in_team_account: bool,
    totals: Totals,
    is_reported: bool,
}

impl SpendByModel {
    pub fn add(&mut self, day: Date, charge: &Charge) {
        let Charge { team, is_in_team_account, model, totals, .. } = *charge;
        let lines = match self.by_model.get_mut(model) {
            Some(lines) => lines,
            None => {
                let model = if self.by_model.len() < MOST_MODELS { model } else { "other" };
                self.by_model.entry(model.into()).or_default()
            }
        };
        let wanted = (day, team, is_in_team_account);
        match lines.iter_mut().rfind(|line| (line.day, &*line.team, line.is_in_team_account) == wanted) {
            Some(line) => {
                line.totals += totals;
                line.is_reported = false;
            }
            None => {
                lines.retain(|line| !line.is_reported || (day - line.day).get_days() <= DAYS_KEPT);
                lines.reserve_exact(1);
                lines.push(Line { day, team: team.into(), is_in_team_account, totals, is_reported: false });
            }
        }
    }

    /// The rows that have changed since the last call. An account that is opened again starts its totals anew, so
    /// each `opening` has rows of its own.
    pub fn report(&mut self, key: &Arc<str>, opening: u64) -> Vec<Row> {
        let mut rows = Vec::new();
        for (model, lines) in &mut self.by_model {
            for line in lines.iter_mut().filter(|line| !line.is_reported) {
                let (key, team, model) = (key.clone(), line.team.clone(), model.clone());
                let mut run_suffix = if opening == 0 { String::new() } else { format!(".{opening}") };
                run_suffix.extend(line.is_in_team_account.then_some(IN_TEAM_ACCOUNT));
                rows.push(Row { day: line.day, key, team, model, totals: line.totals, run_suffix });
                line.is_reported = true;
            }
        }
        rows
    }

    pub fn forget_reports(&mut self) {
        self.by_model.values_mut().flatten().for_each(|line| line.is_reported = false);
    }
}
