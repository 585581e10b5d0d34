//! A list of names and globs, as rules write them.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use wildmatch::WildMatch;

/// Letter case is ignored. `*` is any text, and `?` one character.
#[derive(Clone, Debug, Default)]
pub(crate) struct Globs(Arc<[Glob]>);

#[derive(Clone, Debug)]
enum Glob {
    Name(Box<str>),
    Pattern(Box<str>, WildMatch),
}

impl Globs {
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let compile = |pattern: &str| match pattern.contains(['*', '?']) {
            true => Glob::Pattern(pattern.into(), WildMatch::new_case_insensitive(pattern)),
            false => Glob::Name(pattern.into()),
        };
        Self(patterns.into_iter().map(|pattern| compile(pattern.as_ref())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, word: &str) -> bool {
        self.0.iter().any(|glob| match glob {
            Glob::Name(name) => name.eq_ignore_ascii_case(word),
            Glob::Pattern(_, pattern) => pattern.matches(word),
        })
    }

    /// Each name or glob, as it was written.
    pub fn written(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(Glob::Name(text) | Glob::Pattern(text, _))| &**text)
    }

    pub fn extend(&mut self, more: &Self) {
        self.0 = self.0.iter().chain(more.0.iter()).cloned().collect();
    }
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(title = "glob or list of globs"))]
#[serde(untagged, expecting = "expected a glob, or a list of globs")]
enum Written {
    One(String),
    Many(Vec<String>),
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Written::deserialize(deserializer)? {
            Written::One(pattern) => Self::new([pattern]),
            Written::Many(patterns) => Self::new(patterns),
        })
    }
}

#[cfg(feature = "schemars")]
impl schemars::JsonSchema for Globs {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Globs".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Written::json_schema(generator)
    }
}
