//! Whom a request is from, and what they may reach.

use std::sync::Arc;

use jiff::Timestamp;
use tolmach_filters::{Error, ErrorKind};

use super::models::Models;
use super::team::{Team, Teams};
use crate::accounting::Allowance;
use crate::config::KeyEntry;
use crate::providers::{Destination, Provider};

/// Stored model output is kept apart by caller.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// `None` for the single unnamed key, or no key.
    pub key: Option<Arc<Key>>,
}

/// A named client key, or a person's token.
#[derive(Debug)]
pub struct Key {
    /// What its spend and stored state are kept under. A person's is not for show.
    pub name: Arc<str>,
    /// Empty if it has none.
    pub team: Arc<str>,
    pub allowance: Allowance,
    /// Its team, if that is more than a label.
    pub team_entry: Option<Arc<Team>>,
    pub expires: Option<Timestamp>,
    pub person: Option<Person>,
    pub(super) models: Option<Arc<Models>>,
}

/// A person or a service account that an issuer vouches for.
#[derive(Debug)]
pub struct Person {
    /// The name of the `[issuers]` entry.
    pub issuer: Arc<str>,
    pub subject: Box<str>,
    /// From `name_claim`, or else the subject. Several people may have the same.
    pub label: Box<str>,
    /// What a report on spend calls them: the label together with the identity.
    pub in_reports: Arc<str>,
    /// The `key` label of the metrics, which all of the issuer's people share.
    pub(super) series: Arc<str>,
}

impl Caller {
    /// Who they are. No two callers have the same.
    pub fn name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| &*key.name)
    }

    /// What they are called.
    pub fn label(&self) -> Option<&str> {
        self.key.as_deref().map(Key::label)
    }

    pub fn person(&self) -> Option<&Person> {
        self.key.as_ref()?.person.as_ref()
    }

    pub fn team(&self) -> Option<&str> {
        self.key.as_ref().map(|key| &*key.team).filter(|team| !team.is_empty())
    }

    /// Its key, if that or its team has a rate limit or a budget.
    pub fn limited(&self) -> Option<&Key> {
        self.key.as_deref().filter(|key| key.limits().next().is_some())
    }

    pub fn has_budget(&self) -> bool {
        self.key.as_deref().is_some_and(Key::has_budget)
    }

    /// Those of a route's targets that it may use, or the reason against the first if there is none.
    pub fn permitted(&self, route: impl Iterator<Item = Arc<Destination>>) -> Result<Vec<Arc<Destination>>, Error> {
        let (mut targets, mut reasons) = (Vec::new(), Vec::new());
        for target in route {
            match self.permit(&target) {
                Ok(()) => targets.push(target),
                Err(reason) => reasons.push(reason),
            }
        }
        match reasons.into_iter().next() {
            Some(reason) if targets.is_empty() => Err(reason),
            _ => Ok(targets),
        }
    }

    /// False if the `models` of its key or team rule out every model of the provider.
    pub fn may_reach(&self, provider: &Provider) -> bool {
        self.key.as_ref().is_none_or(|key| key.model_lists().all(|models| models.reaches(provider)))
    }

    /// For a target that is no model, and so has a name alone.
    pub fn may_use(&self, name: &str) -> bool {
        self.key.as_ref().is_none_or(|key| key.model_lists().all(|models| models.allows_name(name)))
    }

    pub fn permit(&self, target: &Destination) -> Result<(), Error> {
        let Some(key) = &self.key else { return Ok(()) };
        let label = &target.label;
        let message = if !key.allows(target) {
            let by_team = key.models.as_ref().is_none_or(|own| own.allows(target));
            format!("{} may not use {label}", key.title(by_team))
        } else if key.has_budget() && target.tariff().is_none() {
            format!(
                "{} has a budget, and {label} has no price. To price it, add to the proxy's config \
                 [prices.\"{label}\"] with `input` and `output` in US dollars for a million tokens",
                key.budget_holder()
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Permission, message))
    }
}

impl Key {
    pub(super) fn new(name: &str, entry: &KeyEntry, teams: &Teams) -> Self {
        let (quota, team) = (entry.quota(), entry.team.as_deref().unwrap_or_default());
        Self {
            name: name.into(),
            team: team.into(),
            allowance: Allowance::of(&quota),
            team_entry: teams.get(team).cloned(),
            expires: entry.expires.map(|expiry| expiry.0),
            person: None,
            models: quota.model_globs().map(|globs| Models::new(globs).into()),
        }
    }

    pub fn label(&self) -> &str {
        self.person.as_ref().map_or(&self.name, |person| &person.label)
    }

    /// What a report on spend calls it. No two have the same.
    pub fn name_in_reports(&self) -> &Arc<str> {
        self.person.as_ref().map_or(&self.name, |person| &person.in_reports)
    }

    /// The `key` label of its metrics.
    pub fn series(&self) -> &str {
        self.person.as_ref().map_or(&self.name, |person| &person.series)
    }

    /// Names it, or its team, in a message.
    pub fn title(&self, of_team: bool) -> String {
        match (&self.team_entry, &self.person) {
            (Some(team), _) if of_team => team.title(),
            (_, Some(person)) => format!("the user `{}`", person.label),
            (_, None) => format!("the key `{}`", self.name),
        }
    }

    /// Names whose budget it spends: its own, or else its team's.
    pub fn budget_holder(&self) -> String {
        self.title(self.allowance.budget.is_none())
    }

    /// The accounts on which it has a limit, each by name: its own, and then its team's.
    pub fn limits(&self) -> impl Iterator<Item = (&str, &Allowance)> {
        let team = self.team_entry.as_ref().map(|team| (&*team.account, &team.allowance));
        [(&*self.name, &self.allowance)].into_iter().chain(team).filter(|(_, allowance)| !allowance.is_unlimited())
    }

    pub fn has_budget(&self) -> bool {
        self.limits().any(|(_, allowance)| allowance.budget.is_some())
    }

    pub fn has_token_limit(&self) -> bool {
        self.limits().any(|(_, allowance)| allowance.tokens_per_minute.is_some())
    }

    /// `None` if it has no list of its own.
    pub fn model_globs(&self) -> Option<&[String]> {
        self.models.as_ref().map(|models| &*models.globs)
    }

    /// By its own `models` and its team's alone.
    pub fn allows(&self, target: &Destination) -> bool {
        self.model_lists().all(|models| models.allows(target))
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }

    fn model_lists(&self) -> impl Iterator<Item = &Models> {
        self.models.as_deref().into_iter().chain(self.team_entry.as_ref().and_then(|team| team.models.as_ref()))
    }
}
