//! The use of one key, person or team, as this process knows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::Date;
use parking_lot::Mutex;

use super::holder;
use super::ledger::SpendByModel;
use super::presence::LEASE_SECONDS;
use super::tally::{Load, Tally};
use super::{AccountReport, Allowance, Charge, Demand, Moment, NanoUsd, Presence, Refusal, Standing, View};

/// How often holds are reported again, so that their lease does not run out.
const RENEWAL_SECONDS: i64 = 3;

pub struct Account {
    pub name: Arc<str>,
    /// Differs from that of any earlier account that this process has had under the name.
    opening: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By this process.
    own: Tally,
    /// By this process, and by others as far as we know.
    used: Tally,
    /// The part of this process's spend that other replicas can know of.
    published: BTreeMap<Date, NanoUsd>,
    /// What a team's members spent while it had no account.
    earlier: BTreeMap<Date, NanoUsd>,
    /// What reports call a person.
    label: Option<Arc<str>>,
    held: Demand,
    held_elsewhere: Demand,
    ledger: SpendByModel,
    has_changed: bool,
    viewed_at: Option<i64>,
    reported_at: i64,
}

/// What this process knows of other replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peers {
    None,
    /// The store tells what they use.
    Heard,
    /// The store has failed. There were so many replicas, this one included, and each keeps to its share.
    Silent(u64),
}

/// An attempt's request for room in its key's allowance.
#[derive(Clone)]
pub struct Claim {
    pub account: Arc<Account>,
    pub allowance: Allowance,
    pub demand: Demand,
    /// The same in its team's allowance. Both are granted, or neither.
    pub team: Option<Box<Claim>>,
}

/// Why a claim is not granted, and on which account.
pub struct Refused {
    pub why: Refusal,
    pub by_team: bool,
}

/// Room that an attempt has been given. Dropping it gives the room back.
pub struct Hold {
    account: Arc<Account>,
    demand: Demand,
    _team: Option<Box<Hold>>,
}

impl Claim {
    /// Decides from what this process knows.
    pub fn decide(&self, peers: Peers, now: Moment) -> Result<Hold, Refused> {
        let mut state = self.account.state.lock();
        state.check(&self.allowance, peers, now).map_err(|why| self.account.refused(why))?;
        // A team's lock is only ever taken after a member's.
        let team = self.team.as_ref().map(|team| team.decide(peers, now)).transpose()?;
        let load = self.load();
        state.each_tally(|tally| tally.add_load(now.second, load));
        state.held = state.held.plus(self.demand);
        Ok(Hold { account: self.account.clone(), demand: self.demand, _team: team.map(Box::new) })
    }

    /// Itself, and its team's.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.team.as_deref())
    }

    fn load(&self) -> Load {
        Load { requests: self.allowance.requests_per_minute.map_or(0, |_| 1), tokens: 0 }
    }
}

impl Account {
    pub(super) fn new(name: &str, opening: u64) -> Self {
        Self { name: name.into(), opening, state: Mutex::default() }
    }

    /// Refuses only for what has been used, which no fresher news could undo.
    pub fn check_used(&self, allowance: &Allowance, now: Moment) -> Result<(), Refused> {
        allowance.check(&self.state.lock().used, Demand::default(), now).map_err(|why| self.refused(why))
    }

    pub fn standing(&self, allowance: &Allowance, now: Moment) -> Standing {
        let state = self.state.lock();
        Standing::of(allowance, &state.used, state.held.plus(state.held_elsewhere), now)
    }

    /// Counts `tokens` against the rate limit.
    pub fn count_tokens(&self, tokens: u64, now: Moment) {
        self.state.lock().each_tally(|tally| tally.add_load(now.second, Load { requests: 0, tokens }));
    }

    pub fn charge(&self, charge: &Charge, now: Moment) {
        let mut state = self.state.lock();
        state.each_tally(|tally| tally.add_spend(now.day, charge.totals.nano_usd));
        state.ledger.add(now.day, charge);
        if state.label.as_ref() != charge.label {
            state.label = charge.label.cloned();
        }
    }

    /// Counts what a team's members spent, by day, while it had no account. It replaces what was given before.
    pub fn count_earlier(&self, spent: BTreeMap<Date, NanoUsd>) {
        let state = &mut *self.state.lock();
        for (day, amount) in spent {
            let counted = state.earlier.entry(day).or_default();
            state.used.add_spend(day, amount.saturating_sub(*counted));
            *counted = amount.max(*counted);
        }
    }

    pub fn spent_since(&self, first: Date) -> NanoUsd {
        self.state.lock().used.spent_since(first)
    }

    #[cfg(test)]
    pub fn held(&self) -> Demand {
        self.state.lock().held
    }

    /// The Unix second at which a store last told it of the key's spend.
    pub(super) fn viewed_at(&self) -> Option<i64> {
        self.state.lock().viewed_at
    }

    pub(super) fn is_reported(&self) -> bool {
        !self.state.lock().has_changed
    }

    pub(super) fn has_news(&self, now: Moment) -> bool {
        self.state.lock().has_news(now)
    }

    /// Has the next report hold everything, for a store that may have lost or missed earlier ones.
    pub(super) fn forget_reports(&self) {
        let mut state = self.state.lock();
        state.ledger.forget_reports();
        state.has_changed = true;
    }

    /// The `waiting` claims are reported as if granted, so that no other replica gives their room away meanwhile.
    pub(super) fn report(&self, waiting: &[&Claim], wants_view: bool, now: Moment) -> AccountReport {
        let mut state = self.state.lock();
        let presence = (state.has_news(now) || !waiting.is_empty()).then(|| {
            let (mut window, mut held) = (state.own.recent(now), state.held);
            for claim in waiting {
                window.add_load(now.second, claim.load());
                held = held.plus(claim.demand);
            }
            state.reported_at = now.second;
            Presence { second: now.second, held, window: window.window }
        });
        state.has_changed = !waiting.is_empty();
        let rows = state.ledger.report(&self.name, self.opening);
        let label = state.label.clone().filter(|_| !rows.is_empty());
        AccountReport { key: self.name.clone(), label, rows, presence, wants_view, spent: state.own.spent.clone() }
    }

    /// The store has taken `report`, and has answered with `view` if that was wanted.
    pub(super) fn learn(&self, report: AccountReport, view: Option<View>, now: Moment) {
        let state = &mut *self.state.lock();
        state.published = report.spent;
        let Some(view) = view else { return };
        for (day, stored) in view.spent {
            let on = |spent: &BTreeMap<Date, NanoUsd>| spent.get(&day).copied().unwrap_or_default();
            let unpublished = on(&state.own.spent).saturating_sub(on(&state.published));
            let total = stored.saturating_add(unpublished).saturating_add(on(&state.earlier));
            // A store that has lost its data may know less than we do.
            state.used.add_spend(day, total.saturating_sub(on(&state.used.spent)));
        }
        state.used.window.clone_from(&state.own.window);
        state.held_elsewhere = Demand::default();
        for other in view.others {
            other.window.into_iter().for_each(|(second, load)| state.used.add_load(second, load));
            if now.second - other.second < LEASE_SECONDS {
                state.held_elsewhere = state.held_elsewhere.plus(other.held);
            }
        }
        state.viewed_at = Some(now.second);
    }

    fn refused(&self, why: Refusal) -> Refused {
        Refused { why, by_team: holder::is_team(&self.name) }
    }
}

impl State {
    fn check(&self, allowance: &Allowance, peers: Peers, now: Moment) -> Result<(), Refusal> {
        let held = if peers == Peers::None { self.held } else { self.held.plus(self.held_elsewhere) };
        allowance.check(&self.used, held, now)?;
        let Peers::Silent(replicas) = peers else { return Ok(()) };
        allowance.share_of_rates(replicas).check(&self.own, self.held, now).map_err(|_| Refusal::ShareUsed)?;
        // Each of the others may have spent and be holding as much as this one.
        let published = |day| self.published.get(day).copied().unwrap_or_default();
        let unpublished: NanoUsd = self.own.spent.iter().map(|(day, own)| own.saturating_sub(published(day))).sum();
        let unseen = unpublished.saturating_add(self.held.amount).saturating_mul(replicas.saturating_sub(1));
        allowance
            .check(&self.used, held.plus(Demand { tokens: 0, amount: unseen }), now)
            .map_err(|_| Refusal::ShareUsed)
    }

    fn has_news(&self, now: Moment) -> bool {
        self.has_changed || (self.held != Demand::default() && (now.second - self.reported_at).abs() >= RENEWAL_SECONDS)
    }

    fn each_tally(&mut self, change: impl Fn(&mut Tally)) {
        self.has_changed = true;
        change(&mut self.own);
        change(&mut self.used);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.account.state.lock();
        state.held = state.held.minus(self.demand);
        state.has_changed = true;
    }
}
