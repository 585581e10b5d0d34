//! Prices a finished request, and charges it to its key.

use tolmach_filters::Usage;

use super::Gateway;
use crate::cost::{Basis, Cost};
use crate::quota::{Moment, Totals};
use crate::{config::Config, telemetry::Record};

/// `None` if the request used nothing.
pub fn cost(config: &Config, record: &Record) -> Option<Cost> {
    let usage = Some(record.billed()).filter(|usage| *usage != Usage::default())?;
    let Some(tariff) = config.prices.of(&record.attempt.as_ref()?.destination) else {
        return Some(Cost::UNPRICED);
    };
    let cost = tariff.cost(usage, record.terms());
    let is_counted = record.estimated == Usage::default();
    Some(if is_counted { cost } else { Cost { basis: Basis::Estimated, ..cost } })
}

/// Puts what the request used in the place of its hold.
pub fn charge(gateway: &Gateway, record: &mut Record) {
    let hold = record.hold.take();
    let account = match &hold {
        Some(hold) => hold.account().clone(),
        None if gateway.store.is_none() || record.cost.is_none() => return,
        None => gateway.accounts.get(record.caller.name().unwrap_or_default()),
    };
    if let (Some(cost), Some(attempt)) = (record.cost, &record.attempt) {
        let (usage, now) = (record.billed(), Moment::now());
        if record.caller.limited().is_some_and(|key| key.allowance.tokens_per_minute.is_some()) {
            account.count_tokens(usage.input + usage.cache_write() + usage.output, now);
        }
        if gateway.store.is_some() {
            let team = record.caller.team().unwrap_or_default();
            account.charge(team, &attempt.destination.label, totals(&usage, cost), now);
        }
    }
    let frees_room = hold.is_some_and(|hold| !hold.is_empty());
    if let Some(store) = gateway.store.as_ref().filter(|_| frees_room) {
        store.announce(&account);
    }
}

fn totals(usage: &Usage, cost: Cost) -> Totals {
    Totals {
        requests: 1,
        unpriced_requests: (cost.basis == Basis::Unpriced).into(),
        input: usage.input,
        cache_read: usage.cache_read,
        cache_write: usage.cache_write(),
        output: usage.output,
        nano_usd: cost.amount,
        estimated_nano_usd: if cost.basis == Basis::Estimated { cost.amount } else { 0 },
    }
}
