//! The wordings of `catalogue/errors.toml`.

use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::rules::Globs;

pub(crate) static WORDINGS: LazyLock<Wordings> =
    LazyLock::new(|| toml::from_str(include_str!("../../catalogue/errors.toml")).expect("the catalogue is valid"));

/// Each part is described in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wordings {
    pub types: Vec<TypeRule>,
    pub kinds: Vec<KindRule>,
    pub figures: Figures,
    pub phrases: Phrases,
    pub fields: Fields,
    pub repairs: Vec<RepairRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TypeRule {
    pub status: u16,
    pub words: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KindRule {
    pub kind: Class,
    pub statuses: Vec<u16>,
    pub says: Pattern,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Class {
    Policy,
    Request,
    Account,
    Credentials,
    Spent,
    Oversized,
    Throttled,
    Overloaded,
    Overflow,
    Reasoning,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Figures {
    pub window: Pattern,
    pub prompt: Pattern,
    pub most: Pattern,
    pub below: Pattern,
    pub least: Pattern,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Phrases {
    pub unknown: Pattern,
    pub unsupported: Pattern,
    pub about_value: Pattern,
    pub malformed: Pattern,
    pub advice: Pattern,
    pub listed: Pattern,
    pub renamed: Pattern,
    pub schema: Pattern,
    pub at_least: Pattern,
    pub search_denied: Pattern,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fields {
    pub common_words: Globs,
    pub context: Globs,
    pub content: Globs,
    pub labels: Globs,
    pub schemas: Globs,
    pub opaque: Globs,
    pub structural_keywords: Globs,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RepairRule {
    pub field: String,
    pub about: Option<Globs>,
    pub says: Option<Pattern>,
    #[serde(default)]
    pub any_status: bool,
    pub fixes: Vec<toml::Table>,
}

/// A list of regular expressions, any of which may match. It is compiled when first used.
#[derive(Deserialize)]
#[serde(from = "Vec<String>")]
pub(crate) struct Pattern {
    source: String,
    regex: OnceLock<Regex>,
}

impl From<Vec<String>> for Pattern {
    fn from(alternatives: Vec<String>) -> Self {
        Self { source: alternatives.join("|"), regex: OnceLock::new() }
    }
}

impl Pattern {
    fn regex(&self) -> &Regex {
        self.regex.get_or_init(|| {
            let regex = RegexBuilder::new(&self.source).unicode(false).dot_matches_new_line(true).build();
            regex.expect("the catalogue is valid")
        })
    }

    /// `text` is in lower case, here and below.
    pub fn is_in(&self, text: &str) -> bool {
        self.regex().is_match(text.as_bytes())
    }

    pub fn find(&self, text: &str) -> Option<std::ops::Range<usize>> {
        let found = self.regex().find(text.as_bytes())?;
        Some(text.floor_char_boundary(found.start())..text.ceil_char_boundary(found.end()))
    }

    /// The first group that took part in the first match.
    pub fn capture<'t>(&self, text: &'t str) -> Option<&'t str> {
        let captures = self.regex().captures(text.as_bytes())?;
        let group = captures.iter().skip(1).flatten().next()?;
        text.get(group.range())
    }

    pub fn figure(&self, text: &str) -> Option<f64> {
        self.capture(text)?
            .replace(',', "")
            .trim_end_matches('.')
            .parse()
            .ok()
            .filter(|figure: &f64| figure.is_finite())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wording_compiles_and_none_matches_nothing() {
        let Wordings { kinds, figures: f, phrases: p, repairs, .. } = &*WORDINGS;
        let figures = [&f.window, &f.prompt, &f.most, &f.below, &f.least];
        let phrases = [
            &p.unknown,
            &p.unsupported,
            &p.about_value,
            &p.malformed,
            &p.advice,
            &p.listed,
            &p.renamed,
            &p.schema,
            &p.at_least,
        ];
        let of_rules = kinds.iter().map(|rule| &rule.says).chain(repairs.iter().flat_map(|rule| &rule.says));
        for pattern in of_rules.chain(figures).chain(phrases) {
            assert!(!pattern.is_in(""), "{}", pattern.source);
        }
    }
}
