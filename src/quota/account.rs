//! One key's use, as this process knows it.

use std::sync::Arc;

use jiff::civil::Date;
use parking_lot::Mutex;

use super::ledger::Ledger;
use super::{Allowance, Demand, Load, Moment, Refusal, Row, Tally, Totals};
use crate::cost::NanoUsd;

/// How long other replicas' holds count after we last heard of them.
pub const LEASE_SECONDS: i64 = 30;

pub struct Account {
    pub name: Arc<str>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By this process, and by others as far as we know.
    used: Tally,
    /// The part of `used` that a shared store has not been told of. `None` without one.
    unreported: Option<Tally>,
    held: Demand,
    held_elsewhere: Demand,
    heard_at: i64,
    ledger: Ledger,
    has_changed: bool,
}

/// What a store needs to hear of an account.
pub struct Report {
    pub key: Arc<str>,
    pub rows: Vec<Row>,
    /// Since the last report.
    pub used: Tally,
    pub held: Demand,
}

/// What a shared store knows of an account.
#[derive(Default)]
pub struct View {
    pub used: Tally,
    pub held_elsewhere: Demand,
}

/// A request's claim on its key's allowance. Dropping it gives the claim back.
pub struct Hold {
    account: Arc<Account>,
    demand: Demand,
}

impl Account {
    pub(super) fn new(name: &str, is_shared: bool) -> Self {
        let state = State { unreported: is_shared.then(Tally::default), ..State::default() };
        Self { name: name.into(), state: Mutex::new(state) }
    }

    /// Decides from what this process knows.
    pub fn admit(self: &Arc<Self>, allowance: &Allowance, demand: Demand, now: Moment) -> Result<Hold, Refusal> {
        let mut state = self.state.lock();
        state.check(allowance, now)?;
        let load = Load { requests: allowance.requests_per_minute.map_or(0, |_| 1), tokens: 0 };
        state.each_tally(|tally| tally.add_load(now.second, load));
        Ok(self.hold_in(&mut state, demand))
    }

    /// For a request that a shared store has admitted and counted.
    pub fn hold(self: &Arc<Self>, demand: Demand) -> Hold {
        self.hold_in(&mut self.state.lock(), demand)
    }

    fn hold_in(self: &Arc<Self>, state: &mut State, demand: Demand) -> Hold {
        state.held = state.held.plus(demand);
        Hold { account: self.clone(), demand }
    }

    /// Refuses only for what has been used, which no fresher news could undo.
    pub fn check_used(&self, allowance: &Allowance, now: Moment) -> Result<(), Refusal> {
        allowance.check(&self.state.lock().used, Demand::default(), now)
    }

    /// Counts `tokens` against the rate limit.
    pub fn count_tokens(&self, tokens: u64, now: Moment) {
        self.state.lock().each_tally(|tally| tally.add_load(now.second, Load { requests: 0, tokens }));
    }

    pub fn charge(&self, team: &str, model: &str, totals: Totals, now: Moment) {
        let mut state = self.state.lock();
        state.each_tally(|tally| tally.add_spend(now.day, totals.nano_usd));
        state.ledger.add(now.day, team, model, totals);
    }

    pub fn spent_since(&self, first: Date) -> NanoUsd {
        self.state.lock().used.spent_since(first)
    }

    /// Takes in the spend of earlier processes.
    pub fn restore(&self, day: Date, amount: NanoUsd) {
        self.state.lock().used.add_spend(day, amount);
    }

    pub fn has_changed(&self) -> bool {
        self.state.lock().has_changed
    }

    /// With `all_rows`, for a store that may have lost or missed earlier reports.
    pub fn report(&self, now: Moment, all_rows: bool) -> Report {
        let mut state = self.state.lock();
        state.has_changed = false;
        Report {
            key: self.name.clone(),
            rows: state.ledger.report(&self.name, now.day, all_rows),
            used: state.unreported.as_mut().map(std::mem::take).unwrap_or_default(),
            held: state.held,
        }
    }

    /// For a report that may not have arrived.
    pub fn take_back(&self, report: &Report) {
        if let Some(unreported) = &mut self.state.lock().unreported {
            unreported.add(&report.used);
        }
    }

    /// `view` includes the last report.
    pub fn learn(&self, view: View, now: Moment) {
        let (mut state, mut used) = (self.state.lock(), view.used);
        state.unreported.iter().for_each(|unreported| used.add(unreported));
        state.used.window = used.window;
        for (day, amount) in used.spent {
            // A store that has lost its data knows less than we do, until every replica has reported.
            let known = state.used.spent.get(&day).copied().unwrap_or_default();
            state.used.add_spend(day, amount.saturating_sub(known));
        }
        (state.held_elsewhere, state.heard_at) = (view.held_elsewhere, now.second);
    }
}

impl State {
    fn check(&self, allowance: &Allowance, now: Moment) -> Result<(), Refusal> {
        let is_fresh = now.second - self.heard_at < LEASE_SECONDS;
        let held = if is_fresh { self.held.plus(self.held_elsewhere) } else { self.held };
        allowance.check(&self.used, held, now)
    }

    fn each_tally(&mut self, change: impl Fn(&mut Tally)) {
        self.has_changed = true;
        change(&mut self.used);
        self.unreported.iter_mut().for_each(change);
    }
}

impl Hold {
    pub fn account(&self) -> &Arc<Account> {
        &self.account
    }

    pub fn is_empty(&self) -> bool {
        self.demand == Demand::default()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.account.state.lock();
        state.held = state.held.minus(self.demand);
        state.has_changed = true;
    }
}
