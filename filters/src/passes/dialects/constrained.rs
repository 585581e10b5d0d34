//! What constrained decoding asks of a schema, at Anthropic and at OpenAI.

use std::borrow::Cow;
use std::collections::HashSet;

use super::{rewrite, walk};
use crate::conversation::Schema;
use crate::json::Tree;

/// What Claude's constrained decoding cannot enforce.
const BOUNDS: [&str; 11] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "maxProperties",
];

/// What stands between a schema and constrained decoding.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Survey {
    /// Objects that do not say `additionalProperties: false`.
    unclosed: bool,
    /// Objects that are meant to hold other keys than those listed, and references to the root.
    open_ended: bool,
    /// Values that must fit several schemas at once. Closed, each would forbid the others' keys.
    intersected: bool,
    bounded: bool,
    has_one_of: bool,
    pub optional_fields: usize,
}

impl Survey {
    pub fn can_be_closed(self) -> bool {
        !(self.open_ended || (self.intersected && self.unclosed))
    }

    pub fn suits_claude(self) -> bool {
        !(self.unclosed || self.open_ended || self.bounded || self.has_one_of)
    }

    pub fn suits_openai(self) -> bool {
        !self.unclosed && !self.has_one_of && self.optional_fields == 0
    }
}

pub(crate) fn survey(schema: &Schema<'_>) -> Survey {
    let mut survey = Survey::default();
    let mut visit = |node: &mut Tree<'_>| {
        survey.bounded |= BOUNDS.into_iter().any(|key| is_unenforceable(key, node));
        survey.has_one_of |= node.get("oneOf").is_some();
        survey.open_ended |= node.get("$ref").is_some_and(|pointer| pointer.text() == r##""#""##);
        let sources = ["properties", "$ref", "anyOf", "oneOf"].into_iter().filter(|key| node.get(key).is_some());
        survey.intersected |= sources.count() + node.get("allOf").map_or(0, |parts| parts.items().len()) > 1;
        if is_object(node) {
            let others = node.get("additionalProperties").map(Tree::text);
            let listed: HashSet<_> = node.get("properties").into_iter().flat_map(Tree::keys).collect();
            let required = node.get("required").map_or(&[][..], Tree::items);
            let needs_others =
                listed.is_empty() || required.iter().any(|name| !listed.contains(name.text().trim_matches('"')));
            survey.unclosed |= others != Some("false");
            survey.open_ended |= others.map_or(needs_others, |others| others != "false");
            survey.optional_fields += listed.len().saturating_sub(required.len());
        }
    };
    schema.json.inspect(|root| walk(&mut Tree::of(root), &mut visit));
    survey
}

/// Closes every object, and moves bounds into descriptions. True if there were any bounds.
pub(crate) fn close_for_claude(schema: &mut Schema<'_>) -> bool {
    let mut had_bounds = false;
    rewrite(schema, |node| {
        if is_object(node) {
            node.set("additionalProperties", Tree::leaf("false"));
        }
        node.remove("oneOf").into_iter().for_each(|branches| node.set("anyOf", branches));
        for key in BOUNDS {
            let Some(bound) = is_unenforceable(key, node).then(|| node.remove(key)).flatten() else {
                continue;
            };
            had_bounds = true;
            let about = node.get("description").and_then(|about| about.text().strip_prefix('"')?.strip_suffix('"'));
            let bound = bound.text().replace(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c), "");
            node.set(
                "description",
                Tree::Leaf(Cow::Owned(format!(r#""{} ({key}: {bound})""#, about.unwrap_or_default()))),
            );
        }
    });
    had_bounds
}

fn is_unenforceable(key: &str, node: &Tree<'_>) -> bool {
    node.get(key).is_some_and(|bound| key != "minItems" || !matches!(bound.text(), "0" | "1"))
}

fn is_object(node: &Tree<'_>) -> bool {
    let mut kinds = node.get("type").into_iter().flat_map(|kind| kind.items().iter().chain([kind]));
    node.get("properties").is_some() || kinds.any(|kind| kind.text() == r#""object""#)
}
