//! Counts for each minute of the last hour.

use std::collections::VecDeque;
use std::ops::AddAssign;

use serde::Serialize;

use crate::accounting::Basis;
use crate::attempts::{Attempt, Outcome};
use crate::telemetry::Record;

pub const MINUTES: u32 = 60;
/// How far back "now" looks.
pub const RECENT_MINUTES: u32 = 5;

/// Only the minutes in which something happened, the oldest first. They are counted from start-up.
#[derive(Clone, Default)]
pub struct Hour<T>(VecDeque<(u32, T)>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Amounts {
    /// For a target, these three count attempts.
    pub requests: u64,
    pub errors: u64,
    pub cancelled: u64,
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    /// In US dollars.
    pub cost: f64,
    /// Attempts that are missing from `cost`.
    pub unpriced: u64,
}

impl<T: AddAssign + Copy + Default> Hour<T> {
    pub fn add(&mut self, minute: u32, amount: T) {
        match self.0.back_mut() {
            // Another thread may have begun the next minute a moment ago.
            Some((last, sum)) if minute <= *last => *sum += amount,
            _ => {
                self.0.retain(|(earlier, _)| minute - earlier < MINUTES);
                self.0.push_back((minute, amount));
            }
        }
    }

    /// Over so many `minutes`, of which `now` is the last.
    pub fn sum(&self, now: u32, minutes: u32) -> T {
        let mut sum = T::default();
        self.0.iter().filter(|(minute, _)| minute + minutes > now).for_each(|(_, amount)| sum += *amount);
        sum
    }

    pub fn during(&self, minute: u32) -> T {
        self.0.iter().find(|(other, _)| *other == minute).map(|(_, amount)| *amount).unwrap_or_default()
    }

    pub fn is_over(&self, now: u32) -> bool {
        self.0.back().is_none_or(|(last, _)| last + MINUTES <= now)
    }
}

impl Amounts {
    pub fn of_request(record: &Record) -> Self {
        let mut amounts = Self::ending(record.outcome);
        record.all_attempts().for_each(|attempt| amounts += Self::used_by(attempt));
        amounts
    }

    pub fn ending(outcome: Outcome) -> Self {
        let (is_error, is_cancelled) = (matches!(outcome, Outcome::Failed(_)), outcome == Outcome::Cancelled);
        Self { requests: 1, errors: is_error.into(), cancelled: is_cancelled.into(), ..Self::default() }
    }

    /// As the ledger counts it, estimates included.
    pub fn used_by(attempt: &Attempt) -> Self {
        let usage = attempt.billed();
        Self {
            input: usage.input,
            cache_read: usage.cache_read,
            cache_write: usage.cache_write(),
            output: usage.output,
            cost: attempt.cost.map_or(0.0, |cost| cost.usd()),
            unpriced: attempt.cost.is_some_and(|cost| cost.basis == Basis::Unpriced).into(),
            ..Self::default()
        }
    }
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        // A provider may report any count.
        let add = |sum: &mut u64, part| *sum = sum.saturating_add(part);
        add(&mut self.requests, other.requests);
        add(&mut self.errors, other.errors);
        add(&mut self.cancelled, other.cancelled);
        add(&mut self.input, other.input);
        add(&mut self.cache_read, other.cache_read);
        add(&mut self.cache_write, other.cache_write);
        add(&mut self.output, other.output);
        add(&mut self.unpriced, other.unpriced);
        self.cost += other.cost;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_last_hour_and_no_more() {
        let mut hour = Hour::<u64>::default();
        (0..200).chain([199, 198]).for_each(|minute| hour.add(minute, 1));
        assert_eq!((hour.0.len(), hour.during(199)), (60, 3));
        assert_eq!([hour.sum(199, MINUTES), hour.sum(199, 5), hour.sum(203, 5), hour.sum(204, 5)], [62, 7, 3, 0]);
        assert!(!hour.is_over(258) && hour.is_over(259));
    }
}
