//! The `[keys]` tables.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::num::NonZeroU64;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::values::OneOrMany;
use super::{BudgetEntry, Digest, Expiry, Inputs, Problem, Quota, Secret, SecretSource};

/// A key with fewer characters, or fewer different ones, could be found by trying.
const SHORTEST_KEY: usize = 16;
const FEWEST_DIFFERENT: usize = 6;
const LONGEST_NAME: usize = 128;
const HOW_TO_WRITE: &str = r#"{ env = "VARIABLE" }, { file = "path" } or { sha256 = "..." }"#;

/// Tolmach records spend under the table's name, so it survives a change of `key`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyEntry {
    /// This says where the key is kept, or gives its hash. With a list, each key in it works.
    key: KeySources,
    /// This labels the key in metrics and reports. If a `[teams.NAME]` table has this name, the team's limits apply as
    /// well as the key's own.
    pub team: Option<String>,
    /// The key works until the end of this day in UTC, such as `2027-06-30`, or until this time, such as
    /// `2027-06-30T17:00:00Z`.
    pub expires: Option<Expiry>,
    /// The key may use only the `provider/model` targets that match these globs, after routing. If this is not set,
    /// every target is allowed.
    models: Option<OneOrMany>,
    /// The key may send this many requests a minute.
    requests_per_minute: Option<NonZeroU64>,
    /// The key may use this many tokens a minute. Cache reads do not count.
    tokens_per_minute: Option<NonZeroU64>,
    /// The key may spend this much.
    budget: Option<BudgetEntry>,
}

#[derive(Debug, JsonSchema)]
#[serde(untagged)]
#[schemars(title = "secret, `{ sha256 = \"...\" }`, or a list of these")]
enum KeySources {
    One(KeySource),
    Many(Vec<KeySources>),
}

/// Set exactly one of these keys.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KeySource {
    /// This environment variable holds the key.
    env: Option<String>,
    /// This file holds the key.
    file: Option<PathBuf>,
    /// This is the key's SHA-256, as `tolmach key new` prints it.
    sha256: Option<String>,
}

/// The keys and issuers of a file whose other settings may be wrong.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct KeysAlone {
    pub client_key: Option<SecretSource>,
    pub keys: BTreeMap<String, KeyEntry>,
    pub keys_file: Option<PathBuf>,
    pub issuers: BTreeMap<String, IgnoredAny>,
}

/// A key whose secrets have been read.
pub struct ClientKey {
    /// The name and table. `None` for the one key that needs no table.
    pub entry: Option<(String, KeyEntry)>,
    pub digests: Vec<Digest>,
}

pub(super) struct KeyReader<'a> {
    pub inputs: &'a mut Inputs,
    /// Other machines can reach the proxy.
    pub is_public: bool,
    /// On a reload, an unusable secret is left out with a warning. Refusing the config would keep its old value alive.
    pub warnings: Option<&'a mut Vec<String>>,
}

impl KeyReader<'_> {
    pub fn read(
        mut self,
        given: Option<&Secret>,
        in_file: Option<&SecretSource>,
        entries: BTreeMap<String, KeyEntry>,
    ) -> Result<Vec<ClientKey>, Problem> {
        let unnamed = self.unnamed(given, in_file)?;
        let mut places = HashMap::<Digest, String>::from_iter(unnamed.map(|digest| (digest, "client_key".to_owned())));
        let mut keys = Vec::from_iter(unnamed.map(|digest| ClientKey { entry: None, digests: vec![digest] }));
        for (name, entry) in entries {
            let table = format!("keys.{name}");
            entry.check(&name)?;
            let place = format!("{table}.key");
            let digests = self.digests(&place, &entry.key)?;
            if let Some(other) = digests.iter().find_map(|digest| places.insert(*digest, table.clone())) {
                return Err(Problem::at(place, format!("this key is also given in {other}; each needs its own")));
            }
            keys.push(ClientKey { entry: Some((name, entry)), digests });
        }
        Ok(keys)
    }

    fn unnamed(&mut self, given: Option<&Secret>, in_file: Option<&SecretSource>) -> Result<Option<Digest>, Problem> {
        const VARIABLE: &str = "TOLMACH_API_KEY";
        match (given.cloned().or_else(|| self.inputs.environment.get(VARIABLE).map(Secret::new)), in_file) {
            (Some(secret), _) => self.digest_of(&secret).map(Some).map_err(|why| Problem::outside(VARIABLE, why)),
            (None, Some(source)) => self.read_secret("client_key", source),
            (None, None) => Ok(None),
        }
    }

    fn digests(&mut self, place: &str, sources: &KeySources) -> Result<Vec<Digest>, Problem> {
        let source = match sources {
            KeySources::Many(list) if list.is_empty() => return Err(Problem::at(place, "the list is empty")),
            KeySources::Many(list) => {
                let each = list.iter().map(|sources| self.digests(place, sources));
                return Ok(each.collect::<Result<Vec<_>, _>>()?.concat());
            }
            KeySources::One(source) => source,
        };
        let secret = match (&source.env, &source.file, &source.sha256) {
            (Some(name), None, None) => SecretSource::Env(name.clone()),
            (None, Some(path), None) => SecretSource::File(path.clone()),
            (None, None, Some(hash)) => {
                let invalid = || Problem::at(place, "`sha256` takes 64 hexadecimal digits");
                return Ok(vec![Digest::from_hex(hash).ok_or_else(invalid)?]);
            }
            _ => return Err(Problem::at(place, format!("write one of {HOW_TO_WRITE}"))),
        };
        Ok(Vec::from_iter(self.read_secret(place, &secret)?))
    }

    fn read_secret(&mut self, place: &str, source: &SecretSource) -> Result<Option<Digest>, Problem> {
        if self.inputs.offline {
            return Ok(None);
        }
        let digest = self.inputs.secret(source).and_then(|secret| self.digest_of(&secret));
        match (digest, &mut self.warnings) {
            (Ok(digest), _) => Ok(Some(digest)),
            (Err(why), None) => Err(Problem::at(place, why)),
            (Err(why), Some(warnings)) => {
                warnings.push(format!("{place} is not accepted: {why}"));
                Ok(None)
            }
        }
    }

    fn digest_of(&self, secret: &Secret) -> Result<Digest, String> {
        if self.is_public {
            check_unguessable(secret)?;
        }
        Ok(Digest::of(secret.expose().as_bytes()))
    }
}

/// For a key on a port that other machines can reach.
pub(super) fn check_unguessable(key: &Secret) -> Result<(), String> {
    let bytes = key.expose().as_bytes();
    if bytes.len() >= SHORTEST_KEY && HashSet::<&u8>::from_iter(bytes).len() >= FEWEST_DIFFERENT {
        return Ok(());
    }
    Err(format!(
        "other machines can reach the proxy, and could guess this key; use at least {SHORTEST_KEY} random characters, \
         as `tolmach key new NAME` makes"
    ))
}

/// For the names of keys and teams, which go into logs, labels and reports.
pub fn check_name(name: &str) -> Result<(), String> {
    let fits = (1..=LONGEST_NAME).contains(&name.chars().count());
    if fits && name.trim() == name && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(format!("a name takes 1 to {LONGEST_NAME} printable characters, with no space at either end"))
}

impl KeyEntry {
    pub fn quota(&self) -> Quota {
        let Self { requests_per_minute, tokens_per_minute, budget, .. } = *self;
        Quota { models: self.models.clone(), requests_per_minute, tokens_per_minute, budget }
    }

    pub(super) fn check(&self, name: &str) -> Result<(), Problem> {
        let table = format!("keys.{name}");
        check_name(name).map_err(|why| Problem::at(&table, why))?;
        if let Some(team) = &self.team {
            check_name(team).map_err(|why| Problem::at(format!("{table}.team"), why))?;
        }
        self.quota().check().map_err(|problem| problem.within(&table))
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
