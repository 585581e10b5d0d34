//! The keys and tokens that the proxy accepts. Only their hashes are kept.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;

use super::team::{Team, Teams};
use super::tokens::Issuers;
use super::{Caller, Key};
use crate::config::{ClientKey, Config, Digest, Inputs, Problem};
use crate::providers::Network;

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

    pub fn teams(&self) -> impl Iterator<Item = &Team> {
        self.teams.values().map(|team| &**team)
    }
}
