//! Keys, people and teams against their budgets. Those who need attention come first.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::civil::Date;
use serde_json::{Value, json};

use super::query::Query;
use super::requests;
use crate::access::{Key, Keyring};
use crate::accounting::{Accounts, Allowance, Budget, Moment, NanoUsd, usd};
use crate::telemetry::board::{Amounts, Callers, Entry, RECENT_MINUTES, Usage};

const USUAL_ROWS: usize = 10;
const NEARLY_SPENT: f64 = 0.9;

#[derive(Default)]
pub struct Spender<'a> {
    pub name: &'a str,
    team: &'a str,
    pub budget: Option<(Budget, NanoUsd)>,
    used: Amounts,
    /// Its latest refusal, if that is recent.
    pub refused: Option<&'a Entry>,
}

pub struct Spenders<'a> {
    pub keys: Vec<Spender<'a>>,
    pub teams: Vec<Spender<'a>>,
    pub today: Date,
}

pub struct Sources<'a> {
    pub keyring: &'a Keyring,
    pub accounts: &'a Accounts,
    pub callers: &'a Callers,
    /// `None` while the ledger has not been read.
    pub usage: Option<&'a Usage>,
    pub entries: &'a [Arc<Entry>],
}

impl<'a> Spenders<'a> {
    pub fn gather(Sources { keyring, accounts, callers, usage, entries }: Sources<'a>, now: Instant) -> Self {
        let today = Moment::now().day;
        // From the accounts, which are what admits a request, and are ahead of the ledger.
        let standing = |account: &str, allowance: &Allowance| {
            allowance.budget.map(|budget| (budget, accounts.get(account).spent_since(budget.first_day(today))))
        };
        let (mut keys, mut teams) = (HashMap::<&str, Spender>::new(), HashMap::<&str, Spender>::new());
        let refused = callers.refused.iter().map(|(_, entry)| entry);
        let refused = refused.filter(|entry| now.saturating_duration_since(entry.ended) < recently());
        // The config does not list people, so a person's budget is known from a request of theirs.
        let callers = entries.iter().chain(refused.clone()).filter_map(|entry| entry.caller.key.as_ref());
        let people = callers.filter(|key| key.person.is_some());
        for key in keyring.named().iter().chain(people) {
            let Key { name, team, allowance, .. } = &**key;
            let new = || Spender { team, budget: standing(name, allowance), ..Spender::default() };
            keys.entry(key.name_in_reports()).or_insert_with(new);
        }
        for team in keyring.teams() {
            teams.entry(&team.name).or_default().budget = standing(&team.account, &team.allowance);
        }
        for (key, entry) in refused.filter_map(|entry| Some((entry.caller.key.as_ref()?, entry))) {
            keys.entry(key.name_in_reports()).or_default().refused = Some(entry);
        }
        if let Some(Usage { by_key, by_team }) = usage {
            by_key.iter().for_each(|(name, used)| keys.entry(name).or_default().used = *used);
            by_team.iter().for_each(|(name, used)| teams.entry(name).or_default().used = *used);
        }
        Self { keys: in_order(keys), teams: in_order(teams), today }
    }

    pub fn list(&self, name: &str, all: &[Spender], query: &Query, now: Instant) -> Value {
        let search = query.search("key");
        let matching = Vec::from_iter(all.iter().filter(|spender| search.finds([spender.name, spender.team])));
        let mut list = query.list(name, USUAL_ROWS, &matching, |spender| spender.row(self.today, now));
        list["all"] = all.len().into();
        list
    }
}

fn recently() -> Duration {
    Duration::from_secs(60) * RECENT_MINUTES
}

fn in_order<'a>(by_name: HashMap<&'a str, Spender<'a>>) -> Vec<Spender<'a>> {
    let mut all = Vec::from_iter(by_name.into_iter().map(|(name, spender)| Spender { name, ..spender }));
    // The bits of a positive number sort as the number does.
    let rank = |it: &Spender| {
        (it.refused.is_some(), it.is_spent(), it.is_nearly_spent(), it.used.cost.to_bits(), it.used.requests)
    };
    all.sort_unstable_by(|one, other| rank(other).cmp(&rank(one)).then(one.name.cmp(other.name)));
    all
}

impl Spender<'_> {
    pub fn is_spent(&self) -> bool {
        self.budget.is_some_and(|(budget, spent)| spent >= budget.amount)
    }

    pub fn is_nearly_spent(&self) -> bool {
        self.budget.is_some_and(|(budget, spent)| usd(spent) >= NEARLY_SPENT * usd(budget.amount))
    }

    fn row(&self, today: Date, now: Instant) -> Value {
        let budget = self.budget.map(|(budget, spent)| {
            let resets = budget.next_first_day(today).to_string();
            json!({"usd": usd(budget.amount), "spent_usd": usd(spent), "per": budget.period.name(), "resets": resets})
        });
        let refused = self.refused.map(|entry| {
            let seconds_ago = now.saturating_duration_since(entry.ended).as_secs();
            json!({"seconds_ago": seconds_ago, "reason": requests::cause(entry), "request": entry.id.as_str()})
        });
        json!({"name": self.name, "team": self.team, "budget": budget, "used": self.used, "refused": refused})
    }
}
