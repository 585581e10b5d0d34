//! The keys and tokens that the proxy accepts. Only their hashes are kept.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;

use super::models::Models;
use super::team::{Team, Teams};
use super::tokens::Issuers;
use super::{Caller, Key};
use crate::accounting::Allowance;
use crate::config::{ClientKey, Config, Digest, Inputs, Problem};
use crate::providers::{Destination, Network};

#[derive(Default)]
pub struct Keyring {
    callers: RwLock<HashMap<Digest, Caller>>,
    named: Vec<Arc<Key>>,
    teams: Teams,
    pub issuers: Option<Issuers>,
}

impl Keyring {
    /// Touches no network.
    pub fn new(config: &Config, network: &Network, inputs: &mut Inputs) -> Result<Self, Problem> {
        let teams = config.teams.iter().map(|(name, quota)| (name.clone(), Team::new(name, quota).into())).collect();
        let issuers = Issuers::new(&config.issuers, &teams, network, inputs)?;
        Ok(Self { issuers, ..Self::of_keys(&config.keys, teams) })
    }

    pub(super) fn of_keys(keys: &[ClientKey], teams: Teams) -> Self {
        let mut keyring = Self { teams, ..Self::default() };
        for ClientKey { entry, digests } in keys {
            let key = entry.as_ref().map(|(name, entry)| Arc::new(Key::new(name, entry, &keyring.teams)));
            keyring.callers.get_mut().extend(digests.iter().map(|digest| (*digest, Caller { key: key.clone() })));
            keyring.named.extend(key);
        }
        keyring
    }

    /// A key, or a token that has been verified before. Either may have expired.
    ///
    /// No step of this takes a time that depends on how much of a key is right.
    pub fn find(&self, presented: &[u8]) -> Option<Caller> {
        let digest = Digest::of(presented);
        let key = self.callers.read().get(&digest).cloned();
        key.or_else(|| self.issuers.as_ref()?.recall(&digest))
    }

    /// Stops accepting the secrets that are not among `keys`, and the issuers that are not named. Returns how many
    /// those were.
    pub fn keep_only(&self, keys: &[ClientKey], issuers: &[String]) -> usize {
        let kept = HashSet::<&Digest>::from_iter(keys.iter().flat_map(|key| &key.digests));
        let dropped = self.callers.write().extract_if(|digest, _| !kept.contains(digest)).count();
        dropped + self.issuers.as_ref().map_or(0, |running| running.keep_only(issuers))
    }

    pub fn named(&self) -> &[Arc<Key>] {
        &self.named
    }

    /// Names someone whose budget would shut them out of the target if it had no price.
    pub fn budget_holder_for(&self, target: &Destination) -> Option<String> {
        let key = self.named.iter().find(|key| key.has_budget() && key.allows(target));
        let team = || self.teams().find(|team| pays_for(&team.allowance, team.models.as_ref(), target));
        let issuer = || self.issuers.as_ref()?.all().find(|it| pays_for(&it.allowance, it.models.as_deref(), target));
        key.map(|key| format!("keys with a budget, such as `{}`,", key.name))
            .or_else(|| team().map(Team::title))
            .or_else(|| issuer().map(|issuer| format!("the people of the issuer `{}`", issuer.name)))
    }

    pub fn has_budgets(&self) -> bool {
        let of_issuers = self.issuers.iter().flat_map(Issuers::all).map(|issuer| issuer.allowance);
        let of_others = self.named.iter().map(|key| key.allowance).chain(self.teams().map(|team| team.allowance));
        of_others.chain(of_issuers).any(|allowance| allowance.budget.is_some())
    }

    pub fn teams(&self) -> impl Iterator<Item = &Team> {
        self.teams.values().map(|team| &**team)
    }
}

fn pays_for(allowance: &Allowance, models: Option<&Models>, target: &Destination) -> bool {
    allowance.budget.is_some() && models.is_none_or(|models| models.allows(target))
}
