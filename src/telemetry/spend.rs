//! The metrics that say who used what: tokens, cost, refusals and budgets.

use std::collections::HashMap;

use parking_lot::RwLock;
use prometheus::{Counter, CounterVec, GaugeVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry};
use tolmach_filters::ErrorKind::{Permission, QuotaSpent, RateLimited};

use super::{Record, registry::register};
use crate::access::{Caller, Key, Keyring};
use crate::accounting::{Accounts, Basis, Moment, usd};
use crate::attempts::{Attempt, Outcome};

pub struct Spend {
    tokens: IntCounterVec,
    reasoning_tokens: IntCounterVec,
    estimated_tokens: IntCounterVec,
    cost: CounterVec,
    unpriced: IntCounterVec,
    refusals: IntCounterVec,
    budget: GaugeVec,
    budget_spent: GaugeVec,
    team_budget: GaugeVec,
    team_budget_spent: GaugeVec,
    store_up: IntGauge,
}

/// The handles of one provider and model for each `key` label and then each team, looked up once.
#[derive(Default)]
pub(super) struct ByKey(RwLock<HashMap<String, Vec<Handles>>>);

struct Handles {
    team: String,
    /// Input, cache read, cache write and output.
    tokens: [IntCounter; 4],
    reasoning_tokens: IntCounter,
    listed_cost: Counter,
    estimated_cost: Counter,
}

impl Spend {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let labels = |more: &[&'static str]| [&["provider", "model", "key", "team"], more].concat();
        let counter =
            |name, help, labels: &[&str]| register(registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let gauge = |name, help| register(registry, GaugeVec::new(Opts::new(name, help), &["key", "team"])?);
        let team_gauge = |name, help| register(registry, GaugeVec::new(Opts::new(name, help), &["team"])?);
        let cost = Opts::new("tolmach_cost_usd_total", "What requests cost, in US dollars.");
        let store_up = IntGauge::new("tolmach_store_up", "0 while the store is failing, and otherwise 1.")?;
        Ok(Self {
            tokens: counter(
                "tolmach_tokens_total",
                "Tokens as the provider counted them. The types are disjoint.",
                &labels(&["type"]),
            )?,
            reasoning_tokens: counter(
                "tolmach_reasoning_tokens_total",
                "The part of the output tokens that was reasoning.",
                &labels(&[]),
            )?,
            estimated_tokens: counter(
                "tolmach_estimated_tokens_total",
                "Estimated tokens that the provider never reported, as on an aborted stream.",
                &labels(&["type"]),
            )?,
            cost: register(registry, CounterVec::new(cost, &labels(&["basis"]))?)?,
            unpriced: counter(
                "tolmach_unpriced_requests_total",
                "Requests that used a model with no price, and so are missing from the cost.",
                &labels(&[]),
            )?,
            refusals: counter(
                "tolmach_key_refusals_total",
                "Requests that their key's models, limits or budget turned away.",
                &["key", "team", "reason"],
            )?,
            budget: gauge("tolmach_budget_usd", "A key's budget.")?,
            budget_spent: gauge(
                "tolmach_budget_spent_usd",
                "What a key has spent of its budget in this period, over all replicas.",
            )?,
            team_budget: team_gauge("tolmach_team_budget_usd", "A team's budget.")?,
            team_budget_spent: team_gauge(
                "tolmach_team_budget_spent_usd",
                "What a team has spent of its budget in this period, over all replicas.",
            )?,
            store_up: register(registry, store_up)?,
        })
    }

    /// Sets the gauges, before a scrape.
    pub fn observe(&self, keys: &Keyring, accounts: &Accounts, store_is_up: bool) {
        self.store_up.set(store_is_up.into());
        // A reload may have taken a budget away.
        [&self.budget, &self.budget_spent, &self.team_budget, &self.team_budget_spent]
            .into_iter()
            .for_each(GaugeVec::reset);
        let today = Moment::now().day;
        for key in keys.named() {
            let Some(budget) = key.allowance.budget else { continue };
            let spent = accounts.get(&key.name).spent_since(budget.first_day(today));
            let labels = [&*key.name, &*key.team];
            self.budget.with_label_values(&labels).set(usd(budget.amount));
            self.budget_spent.with_label_values(&labels).set(usd(spent));
        }
        for team in keys.teams() {
            let Some(budget) = team.allowance.budget else { continue };
            let spent = accounts.get(&team.account).spent_since(budget.first_day(today));
            self.team_budget.with_label_values(&[&*team.name]).set(usd(budget.amount));
            self.team_budget_spent.with_label_values(&[&*team.name]).set(usd(spent));
        }
    }

    /// For a request that reached no provider.
    pub(super) fn count_refusal(&self, record: &Record) {
        if let (Some(key), Outcome::Failed(kind @ (Permission | RateLimited | QuotaSpent))) =
            (&record.caller.key, record.outcome)
        {
            self.refusals.with_label_values(&[key.series(), &*key.team, kind.name()]).inc();
        }
    }

    pub(super) fn count_usage(&self, [provider, model]: [&str; 2], by_key: &ByKey, caller: &Caller, attempt: &Attempt) {
        let (key, team) = (caller.key.as_deref().map_or("", Key::series), caller.team().unwrap_or_default());
        let (labels, with) = ([provider, model, key, team], |last| [provider, model, key, team, last]);
        let is_known = by_key
            .0
            .read()
            .get(key)
            .and_then(|teams| teams.iter().find(|known| known.team == team).map(|known| known.count(attempt)));
        if is_known.is_none() {
            let handles = Handles {
                team: team.to_owned(),
                tokens: ["input", "cache_read", "cache_write", "output"]
                    .map(|kind| self.tokens.with_label_values(&with(kind))),
                reasoning_tokens: self.reasoning_tokens.with_label_values(&labels),
                listed_cost: self.cost.with_label_values(&with(Basis::Listed.name())),
                estimated_cost: self.cost.with_label_values(&with(Basis::Estimated.name())),
            };
            handles.count(attempt);
            by_key.0.write().entry(key.to_owned()).or_default().push(handles);
        }
        for (kind, tokens) in [("input", attempt.estimated.prompt()), ("output", attempt.estimated.output)] {
            if tokens > 0 {
                self.estimated_tokens.with_label_values(&with(kind)).inc_by(tokens);
            }
        }
        if attempt.cost.is_some_and(|cost| cost.basis == Basis::Unpriced) {
            self.unpriced.with_label_values(&labels).inc();
        }
    }
}

impl Handles {
    fn count(&self, Attempt { usage, cost, .. }: &Attempt) {
        let counts = [usage.input, usage.cache_read, usage.cache_write(), usage.output];
        self.tokens.iter().zip(counts).for_each(|(counter, tokens)| counter.inc_by(tokens));
        self.reasoning_tokens.inc_by(usage.reasoning);
        match cost {
            Some(cost) if cost.basis == Basis::Listed => self.listed_cost.inc_by(cost.usd()),
            Some(cost) => self.estimated_cost.inc_by(cost.usd()),
            None => {}
        }
    }
}
