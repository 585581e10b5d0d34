//! From JSON Schema to the subset of OpenAPI that older Gemini models take.

use super::{follow, too_large, walk};
use crate::Error;
use crate::conversation::Schema;
use crate::json::{Json, Kind, Tree};
use crate::passes::Job;

const MAX_INLINING_DEPTH: usize = 32;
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

/// For models without the full JSON Schema field: references are inlined, and only keywords that
/// Gemini knows are kept.
pub(in crate::passes) fn to_gemini(
    schema: &mut Schema<'_>,
    budget: &mut usize,
    job: &mut Job<'_>,
) -> Result<(), Error> {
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
    let mut lost_a_type = false;
    if let Some(Tree::Array(kinds)) = node.get("type").cloned() {
        let (nulls, others): (Vec<_>, Vec<_>) = kinds.into_iter().partition(|kind| kind.text() == r#""null""#);
        lost_a_type = others.len() > 1;
        node.set("type", others.into_iter().next().unwrap_or(Tree::leaf(r#""string""#)));
        node.set("nullable", Tree::leaf(if nulls.is_empty() { "false" } else { "true" }));
    }
    if let Some(Tree::Array(values)) = node.get_mut("enum")
        && values.extract_if(.., |value| value.text() == "null").count() > 0
    {
        node.set("nullable", Tree::leaf("true"));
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
    let unknown = members.extract_if(.., |(key, value)| !is_known(key, value));
    unknown.filter(|(key, _)| !key.starts_with('$')).count() > 0 || lost_a_type
}
