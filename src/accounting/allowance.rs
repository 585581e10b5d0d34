//! What a key, a person or a team may use, and whether one more request fits.

use std::num::NonZeroU64;
use std::time::Duration;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use tolmach_filters::{Error, ErrorKind};

use super::money::{NanoUsd, from_usd, usd};
use super::tally::{Moment, Tally};
use crate::config::{Period, Quota};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    pub requests_per_minute: Option<u64>,
    pub tokens_per_minute: Option<u64>,
    pub budget: Option<Budget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub amount: NanoUsd,
    pub period: Period,
}

impl Budget {
    /// Of the period that holds `today`.
    pub fn first_day(self, today: Date) -> Date {
        self.period.first_day(today)
    }

    pub fn next_first_day(self, today: Date) -> Date {
        self.period.next_first_day(today)
    }
}

/// What attempts in flight may come to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Demand {
    pub tokens: u64,
    pub amount: NanoUsd,
}

impl Demand {
    pub(super) fn plus(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), amount: self.amount.saturating_add(other.amount) }
    }

    pub(super) fn minus(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_sub(other.tokens), amount: self.amount.saturating_sub(other.amount) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    BudgetSpent {
        budget: Budget,
        resets: Date,
    },
    RateReached {
        limit: u64,
        unit: &'static str,
        seconds: u64,
    },
    /// What is left is held for requests in flight, which mostly use less.
    Held,
    /// The store has failed, and this replica has used its share of what was left.
    ShareUsed,
}

impl Allowance {
    pub fn of(quota: &Quota) -> Self {
        Self {
            requests_per_minute: quota.requests_per_minute.map(NonZeroU64::get),
            tokens_per_minute: quota.tokens_per_minute.map(NonZeroU64::get),
            budget: quota.budget.map(|budget| Budget { amount: from_usd(budget.usd), period: budget.per }),
        }
    }

    pub(super) fn share_of_rates(&self, replicas: u64) -> Self {
        let share = |limit: Option<u64>| limit.map(|limit| limit.div_ceil(replicas.max(1)));
        Self {
            requests_per_minute: share(self.requests_per_minute),
            tokens_per_minute: share(self.tokens_per_minute),
            budget: None,
        }
    }

    pub fn has_rates(&self) -> bool {
        self.requests_per_minute.is_some() || self.tokens_per_minute.is_some()
    }

    pub fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }

    /// A request is let in while anything is left, so one that is larger than a limit is not shut out for ever.
    pub(super) fn check(&self, used: &Tally, held: Demand, now: Moment) -> Result<(), Refusal> {
        let mut is_held = false;
        if let Some(budget) = self.budget {
            let spent = used.spent_since(budget.first_day(now.day));
            if spent >= budget.amount {
                return Err(Refusal::BudgetSpent { budget, resets: budget.next_first_day(now.day) });
            }
            is_held = held.amount >= budget.amount - spent;
        }
        if let Some(limit) = self.requests_per_minute
            && let Some(seconds) = used.wait_below(limit, now, |load| load.requests)
        {
            return Err(Refusal::RateReached { limit, unit: "requests", seconds });
        }
        if let Some(limit) = self.tokens_per_minute
            && used.in_window(now, |load| load.tokens).saturating_add(held.tokens) >= limit
        {
            return Err(match used.wait_below(limit, now, |load| load.tokens) {
                Some(seconds) => Refusal::RateReached { limit, unit: "tokens", seconds },
                None => Refusal::Held,
            });
        }
        if is_held { Err(Refusal::Held) } else { Ok(()) }
    }
}

impl Refusal {
    /// `holder` is such as "the key `search`".
    pub fn error(self, holder: &str) -> Error {
        let come_back = |seconds, why: String| {
            Error::new(ErrorKind::RateLimited, format!("{why}; try again in {seconds}s"))
                .with_retry_after(Duration::from_secs(seconds))
        };
        match self {
            Self::BudgetSpent { budget, resets } => {
                let usd = usd(budget.amount);
                let period = budget.period.name();
                let why =
                    format!("{holder} has spent its budget of ${usd} a {period}; it resets at {resets}T00:00:00Z");
                Error::new(ErrorKind::QuotaSpent, why)
            }
            Self::RateReached { limit, unit, seconds } => {
                come_back(seconds, format!("{holder} has reached its limit of {limit} {unit} a minute"))
            }
            Self::ShareUsed => come_back(
                5,
                format!("the proxy's store is failing, and this replica has used its share of the limits of {holder}"),
            ),
            Self::Held => come_back(
                1,
                format!("requests in flight may use all that is left of the budget or token limit of {holder}"),
            ),
        }
    }
}
