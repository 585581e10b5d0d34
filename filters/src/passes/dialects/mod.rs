//! The dialects of JSON Schema that providers speak.

mod constrained;
mod from_gemini;
mod to_gemini;

pub(super) use self::constrained::{close_for_claude, survey};
pub(super) use self::{from_gemini::from_gemini, to_gemini::to_gemini};
use crate::Error;
use crate::conversation::Schema;
use crate::json::{Json, Kind, Tree};

/// The bytes that inlining references may add to one request.
pub(super) const INLINING_BUDGET: usize = 2 << 20;

const SCHEMA_MAPS: [&str; 5] = ["properties", "$defs", "definitions", "defs", "patternProperties"];
const SCHEMA_PLACES: [&str; 8] =
    ["items", "prefixItems", "additionalProperties", "anyOf", "any_of", "oneOf", "allOf", "not"];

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

/// Keeps local references true in a schema that moves to `place`, while its definitions stay at the root.
pub(super) fn move_references(schema: &mut Schema<'_>, place: &str) {
    rewrite(schema, |node| {
        let pointer = node.get("$ref").map(|reference| reference.text().replace(r"\/", "/")).unwrap_or_default();
        if let Some(rest) = pointer.strip_prefix("\"#")
            && rest.starts_with(['"', '/'])
            && !["/$defs/", "/definitions/"].iter().any(|kept| rest.starts_with(kept))
        {
            node.set("$ref", Tree::Leaf(format!("\"#{place}{rest}").into()));
        }
    });
}
