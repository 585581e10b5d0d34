//! What a key, a person or a team may use: models, rate limits and a budget.

use std::num::NonZeroU64;

use jiff::{ToSpan, civil::Date};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Problem;
use super::values::{self, OneOrMany};

/// A team's members share its models, limits and budget.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    /// The team may use only the `provider/model` targets that match these globs, after routing. If this is not set,
    /// every target is allowed.
    pub(super) models: Option<OneOrMany>,
    /// The team may send this many requests a minute.
    pub requests_per_minute: Option<NonZeroU64>,
    /// The team may use this many tokens a minute. Cache reads do not count.
    pub tokens_per_minute: Option<NonZeroU64>,
    /// The team may spend this much.
    pub budget: Option<BudgetEntry>,
}

/// A budget limits spend in each period, as in `budget = { usd = 50, per = "month" }`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetEntry {
    /// This is the most that may be spent in one period, in US dollars.
    pub usd: f64,
    /// The period is a calendar day, week or month in UTC. A week begins on Monday.
    #[serde(deserialize_with = "values::word")]
    pub per: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    Day,
    Week,
    Month,
}

impl Quota {
    pub fn model_globs(&self) -> Option<&[String]> {
        self.models.as_ref().map(OneOrMany::as_slice)
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        for glob in self.model_globs().unwrap_or_default() {
            check_target_glob(glob).map_err(|why| Problem::at("models", why))?;
        }
        if self.budget.is_some_and(|budget| !(0.0..=1e9).contains(&budget.usd)) {
            return Err(Problem::at("budget.usd", "expected a number from 0 to 1000000000"));
        }
        Ok(())
    }
}

impl Period {
    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }

    /// Of the period that holds `today`.
    pub fn first_day(self, today: Date) -> Date {
        match self {
            Self::Day => today,
            Self::Week => today.saturating_sub(today.weekday().to_monday_zero_offset().days()),
            Self::Month => today.first_of_month(),
        }
    }

    pub fn next_first_day(self, today: Date) -> Date {
        let length = match self {
            Self::Day => 1.day(),
            Self::Week => 1.week(),
            Self::Month => 1.month(),
        };
        self.first_day(today).saturating_add(length)
    }
}

/// Catches a model's name where a target's is needed.
pub(super) fn check_target_glob(glob: &str) -> Result<(), String> {
    if glob.contains(['/', '*']) {
        return Ok(());
    }
    Err(format!("`{glob}` can match no target, as those are provider/model; write `*/{glob}`"))
}
