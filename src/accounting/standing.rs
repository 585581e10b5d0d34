//! How much of an allowance is left.

use super::tally::{Load, Tally, WINDOW_SECONDS};
use super::{Allowance, Budget, Demand, Moment, NanoUsd};

#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub requests: Option<Rate>,
    pub tokens: Option<Rate>,
    /// With what has been spent of it in this period.
    pub budget: Option<(Budget, NanoUsd)>,
}

/// A limit for each minute.
#[derive(Clone, Copy)]
pub struct Rate {
    pub limit: u64,
    pub remaining: u64,
    /// Until nothing that has been used or held so far counts any more.
    pub reset_seconds: u64,
}

impl Standing {
    pub(super) fn of(allowance: &Allowance, used: &Tally, held: Demand, now: Moment) -> Self {
        let rate = |limit: u64, held: u64, part: fn(&Load) -> u64| Rate {
            limit,
            remaining: limit.saturating_sub(used.in_window(now, part)).saturating_sub(held),
            reset_seconds: if held > 0 {
                WINDOW_SECONDS.unsigned_abs()
            } else {
                used.wait_below(1, now, part).unwrap_or(0)
            },
        };
        Self {
            requests: allowance.requests_per_minute.map(|limit| rate(limit, 0, |load| load.requests)),
            tokens: allowance.tokens_per_minute.map(|limit| rate(limit, held.tokens, |load| load.tokens)),
            budget: allowance.budget.map(|budget| (budget, used.spent_since(budget.first_day(now.day)))),
        }
    }
}
