//! The keys that the proxy accepts, and what each may do. Only their hashes are kept.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;
use tolmach_filters::ModelMap;

use super::Caller;
use crate::quota::Allowance;

/// A named client key.
#[derive(Debug)]
pub struct Key {
    pub name: Arc<str>,
    /// Empty if it has none.
    pub team: Arc<str>,
    pub allowance: Allowance,
    models: Option<ModelMap<()>>,
}

impl Key {
    pub fn new(name: &str, team: Option<&str>, models: Option<&[String]>, allowance: Allowance) -> Self {
        let models = models.map(|globs| {
            let mut models = ModelMap::default();
            globs.iter().for_each(|glob| models.insert(glob, ()));
            models
        });
        Self { name: name.into(), team: team.unwrap_or_default().into(), allowance, models }
    }

    /// `target` is `provider/model`.
    pub fn allows(&self, target: &str) -> bool {
        self.models.as_ref().is_none_or(|models| models.get(target).is_some())
    }
}

#[derive(Default)]
pub struct Keyring {
    callers: HashMap<Digest, Caller>,
    named: Vec<Arc<Key>>,
}

impl Keyring {
    /// Returns whoever had this secret before.
    pub fn insert(&mut self, digest: Digest, key: Option<Arc<Key>>) -> Option<Caller> {
        let is_last = |key: &Arc<Key>| self.named.last().is_some_and(|last| Arc::ptr_eq(last, key));
        self.named.extend(key.clone().filter(|key| !is_last(key)));
        self.callers.insert(digest, Caller { key })
    }

    /// No step of this takes a time that depends on how much of a key is right.
    pub fn find(&self, presented: &[u8]) -> Option<&Caller> {
        self.callers.get(&Digest::of(presented))
    }

    pub fn is_empty(&self) -> bool {
        self.callers.is_empty()
    }

    pub fn named(&self) -> &[Arc<Key>] {
        &self.named
    }
}

/// The SHA-256 of a key.
#[derive(Clone, Copy)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(key: &[u8]) -> Self {
        Self(Sha256::digest(key).into())
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text).ok().map(Self)
    }

    pub fn to_hex(self) -> String {
        hex::encode(self.0)
    }
}

impl PartialEq for Digest {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl Eq for Digest {}

impl Hash for Digest {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.0);
    }
}
