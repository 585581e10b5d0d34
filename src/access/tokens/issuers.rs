//! All issuers, and the tokens that have been verified, so that each signature is checked once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hashlink::LruCache;
use parking_lot::Mutex;
use tolmach_filters::Error;

use super::crypto;
use super::issuer::Issuer;
use super::key_set::KeySet;
use super::token::{Token, excerpt, refusal};
use crate::access::team::Teams;
use crate::access::{Caller, Key};
use crate::config::{Digest, Inputs, IssuerEntry, Problem};
use crate::providers::Network;

const TOKENS_KEPT: usize = 10_000;

pub struct Issuers {
    issuers: Vec<Issuer>,
    teams: Teams,
    /// A reload starts with none, so they always have the present limits.
    verified: Mutex<LruCache<Digest, Verified>>,
}

struct Verified {
    bearer: Arc<Key>,
    /// Its place among the issuers.
    issuer: usize,
    /// It is verified again once the issuer has other keys.
    keys: Arc<KeySet>,
}

impl Issuers {
    /// `None` if there are none.
    pub(in crate::access) fn new(
        entries: &BTreeMap<String, IssuerEntry>,
        teams: &Teams,
        network: &Network,
        inputs: &mut Inputs,
    ) -> Result<Option<Self>, Problem> {
        if entries.is_empty() {
            return Ok(None);
        }
        crypto::install();
        let issuers = entries.iter().map(|(name, entry)| Issuer::new(name, entry, network, inputs));
        let issuers = issuers.collect::<Result<_, _>>()?;
        Ok(Some(Self { issuers, teams: teams.clone(), verified: LruCache::new(TOKENS_KEPT).into() }))
    }

    /// Takes over the signing keys that the config before this one had fetched.
    pub fn inherit(&self, earlier: &Self) {
        for issuer in &self.issuers {
            earlier.issuers.iter().filter(|old| old.url == issuer.url).for_each(|old| issuer.keys.inherit(&old.keys));
        }
    }

    /// Begins to fetch the signing keys, before the first token needs them. It needs a runtime.
    pub fn watch(&self) {
        self.issuers.iter().for_each(|issuer| issuer.keys.watch());
    }

    pub(in crate::access) fn all(&self) -> impl Iterator<Item = &Issuer> {
        self.issuers.iter()
    }

    pub(in crate::access) fn recall(&self, token: &Digest) -> Option<Caller> {
        let mut verified = self.verified.lock();
        let Verified { bearer, issuer, keys } = verified.get(token)?;
        let issuer = &self.issuers[*issuer];
        let stands = issuer.keys.is_current(keys) && !issuer.is_removed.load(Relaxed);
        stands.then(|| Caller { key: Some(bearer.clone()) })
    }

    /// The bearer of the first token that passes, or else what is wrong with the first. `None` if there is no token.
    pub(in crate::access) async fn sign_in(&self, mut presented: Vec<&[u8]>) -> Option<Result<Caller, Error>> {
        // Claude Code sends its token in two headers.
        presented.dedup();
        let mut first_error = None;
        for text in presented {
            let verified = match Token::read(text) {
                Some(Ok(token)) => self.verify(&token).await,
                Some(Err(error)) => Err(error),
                None => continue,
            };
            match verified {
                Ok(caller) => return Some(Ok(caller)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map(Err)
    }

    /// Returns how many it has stopped.
    pub(in crate::access) fn keep_only(&self, names: &[String]) -> usize {
        let gone = self.issuers.iter().filter(|issuer| names.iter().all(|name| **name != *issuer.name));
        gone.filter(|issuer| !issuer.is_removed.swap(true, Relaxed)).count()
    }

    async fn verify(&self, token: &Token<'_>) -> Result<Caller, Error> {
        let url = token.issuer.trim_end_matches('/');
        let issuer = self.issuers.iter().position(|issuer| issuer.url == url && !issuer.is_removed.load(Relaxed));
        // The log leaves out anything with a scheme, which could be the address of an attachment.
        let name = url.split_once("://").map_or(url, |(_, rest)| rest);
        let unknown = || refusal(format!("the token's issuer `{}` is not one that this proxy accepts", excerpt(name)));
        let issuer = issuer.ok_or_else(unknown)?;
        let (bearer, keys) = self.issuers[issuer].verify(token, &self.teams).await?;
        let bearer = Arc::new(bearer);
        self.verified.lock().insert(Digest::of(token.text), Verified { bearer: bearer.clone(), issuer, keys });
        Ok(Caller { key: Some(bearer) })
    }
}
