//! The dialects of JSON Schema that providers speak.

use std::borrow::Cow;

use super::Job;
use crate::Error;
use crate::conversation::Schema;
use crate::json::{Json, Kind, Tree};

/// The bytes that inlining references may add to one request.
pub(super) const INLINING_BUDGET: usize = 2 << 20;
const MAX_INLINING_DEPTH: usize = 32;

const SCHEMA_MAPS: [&str; 5] = ["properties", "$defs", "definitions", "defs", "patternProperties"];
const SCHEMA_PLACES: [&str; 8] =
    ["items", "prefixItems", "additionalProperties", "anyOf", "any_of", "oneOf", "allOf", "not"];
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
const GEMINI_KEYWORDS: [&str; 19] = [
    "type",
    "title",
    "description",
    "nullable",
    "enum",
    "items",
    "minItems",
    "maxItems",
    "properties",
    "required",
    "minProperties",
    "maxProperties",
    "minLength",
    "maxLength",
    "pattern",
    "anyOf",
    "minimum",
    "maximum",
    "default",
];

/// Calls `visit` on a schema and then on each within it, but not on data such as defaults.
fn walk<'a>(schema: &mut Tree<'a>, visit: &mut impl FnMut(&mut Tree<'a>)) {
    if let Tree::Array(schemas) = schema {
        return schemas.iter_mut().for_each(|schema| walk(schema, visit));
    }
    visit(schema);
    let Tree::Object(members) = schema else { return };
    for (key, value) in members {
        match value {
            Tree::Object(named) if SCHEMA_MAPS.contains(key) => {
                named.iter_mut().for_each(|(_, schema)| walk(schema, visit))
            }
            _ if SCHEMA_PLACES.contains(key) => walk(value, visit),
            _ => {}
        }
    }
}

fn rewrite(schema: &mut Schema<'_>, mut visit: impl FnMut(&mut Tree<'_>)) {
    schema.json = schema.json.inspect(|root| {
        let mut tree = Tree::of(root);
        walk(&mut tree, &mut visit);
        tree.to_raw()
    });
}

fn too_large() -> Error {
    Error::invalid("its schema is too large once references are inlined, as this model needs")
}

/// Follows a local `$ref`, and pays for the search and for a copy of what it finds.
pub(super) fn follow<'a>(root: Json<'a>, reference: Json<'_>, budget: &mut usize) -> Result<Json<'a>, Error> {
    let target = resolve(root, reference);
    *budget = budget.checked_sub(target.raw().len() + root.raw().len() / 256).ok_or_else(too_large)?;
    Ok(target)
}

fn resolve<'a>(root: Json<'a>, reference: Json<'_>) -> Json<'a> {
    let reference = reference.as_text();
    let pointer = reference.decode();
    let step = |holder: Json<'a>, name: &str| match name.parse() {
        Ok(position) if holder.kind() == Kind::Array => holder.items().nth(position).unwrap_or(Json::ABSENT),
        _ => holder.get(&name.replace("~1", "/").replace("~0", "~")),
    };
    pointer.strip_prefix('#').map_or(Json::ABSENT, |path| path.split('/').skip(1).fold(root, step))
}

/// Upper-case types, `nullable`, snake_case keys and numbers in strings become JSON Schema.
pub(super) fn from_gemini(schema: &mut Schema<'_>) {
    const RENAMES: [(&str, &str); 9] = [
        ("any_of", "anyOf"),
        ("min_items", "minItems"),
        ("max_items", "maxItems"),
        ("min_length", "minLength"),
        ("max_length", "maxLength"),
        ("min_properties", "minProperties"),
        ("max_properties", "maxProperties"),
        ("additional_properties", "additionalProperties"),
        ("defs", "$defs"),
    ];
    let has_upper_case = |root: Json<'_>| root.get("type").word().contains(|c: char| c.is_ascii_uppercase());
    if !std::mem::take(&mut schema.openapi) && !schema.json.inspect(has_upper_case) {
        return;
    }
    rewrite(schema, |node| {
        let is_nullable = node.remove("nullable").is_some_and(|nullable| nullable.text() == "true");
        let Tree::Object(members) = node else { return };
        members.retain(|(key, value)| {
            !matches!(*key, "propertyOrdering" | "property_ordering")
                && (value.text() != "null" || matches!(*key, "default" | "const"))
        });
        for (key, value) in members {
            *key = RENAMES.iter().find(|(old, _)| old == key).map_or(*key, |(_, new)| new);
            let is_count = (key.starts_with("min") || key.starts_with("max"))
                && value.text().trim_matches('"').parse::<u64>().is_ok();
            let text = match (*key, &*value) {
                ("type", Tree::Leaf(kind)) if is_nullable => {
                    format!(r#"[{},"null"]"#, kind.to_ascii_lowercase())
                }
                ("type", Tree::Leaf(kind)) => kind.to_ascii_lowercase(),
                ("ref", Tree::Leaf(pointer)) => pointer.replace("#/defs/", "#/$defs/"),
                (_, Tree::Leaf(count)) if is_count => count.trim_matches('"').parse::<u64>().unwrap_or(0).to_string(),
                _ => continue,
            };
            *key = if *key == "ref" { "$ref" } else { key };
            *value = Tree::Leaf(text.into());
        }
    });
}

/// For models without the full JSON Schema field: references are inlined, and only keywords that
/// Gemini knows are kept.
pub(super) fn to_gemini(schema: &mut Schema<'_>, budget: &mut usize, job: &mut Job<'_>) -> Result<(), Error> {
    let mut lost_something = false;
    schema.json = schema.json.inspect(|root| {
        let mut tree = Inliner { root, budget, open: Vec::new(), cut: &mut lost_something }.inline(root, 0)?;
        walk(&mut tree, &mut |node| lost_something |= simplify(node));
        Ok::<_, Error>(tree.to_raw())
    })?;
    schema.openapi = true;
    if lost_something {
        job.notes.note("schema", "converted");
    }
    Ok(())
}

struct Inliner<'i, 'a> {
    root: Json<'a>,
    budget: &'i mut usize,
    /// The references that are being expanded.
    open: Vec<&'a str>,
    cut: &'i mut bool,
}

impl<'a> Inliner<'_, 'a> {
    fn inline(&mut self, value: Json<'a>, depth: usize) -> Result<Tree<'a>, Error> {
        if depth > MAX_INLINING_DEPTH * 4 {
            return Err(too_large());
        }
        let reference = value.get("$ref");
        if reference.kind() == Kind::String {
            if self.open.contains(&reference.word()) || self.open.len() == MAX_INLINING_DEPTH {
                *self.cut = true;
                return Ok(Tree::leaf(r#"{"type":"object"}"#));
            }
            let target = follow(self.root, reference, self.budget)?
                .present()
                .ok_or_else(|| Error::invalid("its schema has a $ref that leads nowhere"))?;

            self.open.push(reference.word());
            let mut tree = self.inline(target, depth + 1)?;
            self.open.pop();
            value.get("description").present().into_iter().for_each(|about| tree.set("description", Tree::of(about)));
            return Ok(tree);
        }
        Ok(match value.kind() {
            Kind::Array => {
                Tree::Array(value.items().map(|item| self.inline(item, depth + 1)).collect::<Result<_, _>>()?)
            }
            Kind::Object => {
                let members = value.members().filter(|(key, _)| depth > 0 || !matches!(*key, "$defs" | "definitions"));
                Tree::Object(
                    members
                        .map(|(key, member)| Ok((key, self.inline(member, depth + 1)?)))
                        .collect::<Result<_, Error>>()?,
                )
            }
            _ => Tree::of(value),
        })
    }
}

/// True if a constraint was lost.
fn simplify(node: &mut Tree<'_>) -> bool {
    if let Some(value) = node.remove("const") {
        node.set("enum", Tree::Array(vec![value]));
    }
    for (old, new) in [("oneOf", "anyOf"), ("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        node.remove(old).into_iter().for_each(|value| node.set(new, value));
    }
    if let Some(Tree::Array(kinds)) = node.get("type").cloned() {
        let (nulls, others): (Vec<_>, Vec<_>) = kinds.into_iter().partition(|kind| kind.text() == r#""null""#);
        node.set("type", others.into_iter().next().unwrap_or(Tree::leaf(r#""string""#)));
        node.set("nullable", Tree::leaf(if nulls.is_empty() { "false" } else { "true" }));
    }
    if let Some(Tree::Array(mut names)) = node.get("required").cloned() {
        let properties: std::collections::HashSet<_> =
            node.get("properties").into_iter().flat_map(Tree::keys).collect();
        names.retain(|name| properties.contains(name.text().trim_matches('"')));
        node.set("required", Tree::Array(names));
    }
    let Tree::Object(members) = node else { return false };
    let is_known = |key: &str, value: &Tree<'_>| match value {
        Tree::Array(values) if key == "enum" => values.iter().all(|value| value.text().starts_with('"')),
        _ => GEMINI_KEYWORDS.contains(&key),
    };
    members.extract_if(.., |(key, value)| !is_known(key, value)).filter(|(key, _)| !key.starts_with('$')).count() > 0
}

/// What stands between a schema and constrained decoding.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Survey {
    /// Objects that do not say `additionalProperties: false`.
    unclosed: bool,
    /// Objects that are meant to hold other keys than those listed, and references to the root.
    pub open_ended: bool,
    bounded: bool,
    has_one_of: bool,
    pub optional_fields: usize,
}

impl Survey {
    pub fn suits_claude(self) -> bool {
        !(self.unclosed || self.open_ended || self.bounded || self.has_one_of)
    }

    pub fn suits_openai(self) -> bool {
        !self.unclosed && !self.has_one_of && self.optional_fields == 0
    }
}

pub(super) fn survey(schema: &Schema<'_>) -> Survey {
    let mut survey = Survey::default();
    let mut visit = |node: &mut Tree<'_>| {
        survey.bounded |= BOUNDS.into_iter().any(|key| is_unenforceable(key, node));
        survey.has_one_of |= node.get("oneOf").is_some();
        survey.open_ended |= node.get("$ref").is_some_and(|pointer| pointer.text() == r##""#""##);
        if is_object(node) {
            let others = node.get("additionalProperties").map(Tree::text);
            let properties = node.get("properties").map_or(0, |properties| properties.keys().count());
            let required = if let Some(Tree::Array(names)) = node.get("required") { names.len() } else { 0 };
            survey.unclosed |= others != Some("false");
            survey.open_ended |= others.map_or(properties == 0, |others| others != "false");
            survey.optional_fields += properties.saturating_sub(required);
        }
    };
    schema.json.inspect(|root| walk(&mut Tree::of(root), &mut visit));
    survey
}

/// Closes every object, and moves bounds into descriptions. True if there were any bounds.
pub(super) fn close_for_claude(schema: &mut Schema<'_>) -> bool {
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
    node.get("properties").is_some() || node.get("type").is_some_and(|kind| kind.text() == r#""object""#)
}
