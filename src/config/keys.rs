//! The `[keys]` tables.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::values::{self, OneOrMany};
use super::{Problem, Secret, SecretSource, Surroundings};
use crate::access::{Digest, Key, Keyring};
use crate::cost;
use crate::quota::{Allowance, Budget, Period};

const LONGEST_NAME: usize = 128;
const HOW_TO_WRITE: &str = r#"{ env = "VARIABLE" }, { file = "path" } or { sha256 = "..." }"#;

/// A client key. Spend is kept under the table's name, so it survives a change of `key`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyEntry {
    /// Where the key is kept, or its hash. With a list, each of them works.
    key: KeySources,
    /// A label on metrics and reports.
    team: Option<String>,
    /// Globs on `provider/model` targets, after routing. Default: all.
    models: Option<OneOrMany>,
    requests_per_minute: Option<NonZeroU64>,
    /// Cache reads do not count.
    tokens_per_minute: Option<NonZeroU64>,
    pub(super) budget: Option<BudgetEntry>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BudgetEntry {
    usd: f64,
    /// A calendar day or month, in UTC.
    #[serde(deserialize_with = "values::word")]
    per: Period,
}

#[derive(Debug, JsonSchema)]
#[serde(untagged)]
enum KeySources {
    One(KeySource),
    Many(Vec<KeySources>),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KeySource {
    /// The name of an environment variable.
    env: Option<String>,
    /// A file, relative to the config.
    file: Option<PathBuf>,
    /// The key's SHA-256, as `tolmach key new` prints it.
    sha256: Option<String>,
}

/// `unnamed` is the one key that needs no table.
pub(super) fn keyring(
    entries: BTreeMap<String, KeyEntry>,
    unnamed: Option<&Secret>,
    around: &mut Surroundings,
) -> Result<Keyring, Problem> {
    let mut keyring = Keyring::default();
    if let Some(secret) = unnamed {
        keyring.insert(Digest::of(secret.expose().as_bytes()), None);
    }
    for (name, entry) in entries {
        let table = format!("keys.{name}");
        check_name(&name).map_err(|why| Problem::at(&table, why))?;
        let key = Arc::new(entry.to_key(&name).map_err(|problem| problem.within(&table))?);
        let at_key = |why: String| Problem::at("key", why).within(&table);
        for digest in entry.key.digests(around).map_err(at_key)? {
            if let Some(other) = keyring.insert(digest, Some(key.clone())) {
                let other = other.name().map_or("client_key".into(), |name| format!("keys.{name}"));
                return Err(at_key(format!("this key is also given in {other}; each needs its own")));
            }
        }
    }
    Ok(keyring)
}

/// Each glob in a key's `models`, after the place where it stands.
pub(super) fn model_globs(entries: &BTreeMap<String, KeyEntry>) -> impl Iterator<Item = (String, String)> {
    entries.iter().flat_map(|(name, entry)| {
        let globs = entry.models.iter().flat_map(OneOrMany::as_slice);
        globs.map(move |glob| (format!("keys.{name}.models"), glob.clone()))
    })
}

/// For the names of keys and teams, which go into logs, labels and reports.
pub fn check_name(name: &str) -> Result<(), String> {
    let fits = (1..=LONGEST_NAME).contains(&name.chars().count());
    if fits && name.trim() == name && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(format!("a name takes 1 to {LONGEST_NAME} printable characters, with no space at either end"))
}

/// Catches a model's name where a target's is needed.
pub(super) fn check_target_glob(glob: &str) -> Result<(), String> {
    if glob.contains(['/', '*']) {
        return Ok(());
    }
    Err(format!("`{glob}` can match no target, as those are provider/model; write `*/{glob}`"))
}

impl KeyEntry {
    fn to_key(&self, name: &str) -> Result<Key, Problem> {
        if let Some(team) = &self.team {
            check_name(team).map_err(|why| Problem::at("team", why))?;
        }
        let models = self.models.as_ref().map(OneOrMany::as_slice);
        for glob in models.unwrap_or_default() {
            check_target_glob(glob).map_err(|why| Problem::at("models", why))?;
        }
        if self.budget.as_ref().is_some_and(|budget| !(0.0..=1e9).contains(&budget.usd)) {
            return Err(Problem::at("budget.usd", "expected a number from 0 to 1000000000"));
        }
        let allowance = Allowance {
            requests_per_minute: self.requests_per_minute.map(NonZeroU64::get),
            tokens_per_minute: self.tokens_per_minute.map(NonZeroU64::get),
            budget: (self.budget.as_ref())
                .map(|budget| Budget { amount: cost::from_usd(budget.usd), period: budget.per }),
        };
        Ok(Key::new(name, self.team.as_deref(), models, allowance))
    }
}

impl KeySources {
    fn digests(&self, around: &mut Surroundings) -> Result<Vec<Digest>, String> {
        let source = match self {
            Self::Many(list) if list.is_empty() => return Err("the list is empty".into()),
            Self::Many(list) => {
                let each = list.iter().map(|sources| sources.digests(around));
                return Ok(each.collect::<Result<Vec<_>, _>>()?.concat());
            }
            Self::One(source) => source,
        };
        let secret = match (&source.env, &source.file, &source.sha256) {
            (Some(name), None, None) => SecretSource::Env(name.clone()),
            (None, Some(path), None) => SecretSource::File(path.clone()),
            (None, None, Some(hash)) => {
                return Ok(vec![Digest::from_hex(hash).ok_or("`sha256` takes 64 hexadecimal digits")?]);
            }
            _ => return Err(format!("write one of {HOW_TO_WRITE}")),
        };
        if around.offline {
            return Ok(Vec::new());
        }
        Ok(vec![Digest::of(around.secret(&secret)?.expose().as_bytes())])
    }
}

impl<'de> Deserialize<'de> for KeySources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KeySourcesVisitor)
    }
}

struct KeySourcesVisitor;

impl<'de> Visitor<'de> for KeySourcesVisitor {
    type Value = KeySources;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(HOW_TO_WRITE)
    }

    /// Serde's own message would quote the key.
    fn visit_str<E: Error>(self, _: &str) -> Result<KeySources, E> {
        Err(E::custom(format!("keep secrets out of the file: write {HOW_TO_WRITE}")))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<KeySources, A::Error> {
        KeySource::deserialize(MapAccessDeserializer::new(map)).map(KeySources::One)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<KeySources, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(KeySources::Many)
    }
}
