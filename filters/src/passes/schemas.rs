//! Fits tool definitions and their schemas. A schema that the target takes is not touched.

use super::{Job, schema_dialects as dialects};
use crate::conversation::{Function, Request, Schema};
use crate::json::{Json, Kind, Tree};
use crate::{Api, Error, Host, Protocol};

const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// Claude compiles a grammar for strict tools, within these limits for the whole request.
const MAX_STRICT_TOOLS: usize = 20;
const MAX_OPTIONAL_FIELDS: usize = 24;

pub(super) fn fit<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    let from_gemini = request.dialect == Some(Protocol::Gemini) && !job.native;
    if let Some(schema) =
        request.format.as_mut().and_then(|format| format.schema.as_mut()).filter(|_| from_gemini)
    {
        dialects::from_gemini(schema);
    }
    if !job.reshapes() {
        return Ok(());
    }
    let (mut strict_tools, mut optional_fields, mut budget) = (0, 0, dialects::INLINING_BUDGET);
    for function in request.functions_mut() {
        function.description =
            function.description.take().filter(|description| !description.is_blank());
        let schema =
            function.schema.get_or_insert(Schema::fixed(r#"{"type":"object","properties":{}}"#));
        if from_gemini {
            dialects::from_gemini(schema);
        }
        fit_root(schema, job);
        if job.model.plain_schemas && job.api == Api::Gemini {
            dialects::to_gemini(schema, &mut budget, job).map_err(|error| {
                error.located(&format!("the tool {:.128}", function.name.as_str()))
            })?;
        }
        fit_strict(function, &mut strict_tools, &mut optional_fields, job);
    }
    Ok(())
}

fn fit_strict(
    function: &mut Function<'_>,
    strict_tools: &mut usize,
    optional_fields: &mut usize,
    job: &mut Job<'_>,
) {
    if job.native && job.target.host() == Host::Anthropic {
        return;
    }
    let is_wanted = function.strict == Some(true);
    let survey = function.schema.as_ref().filter(|_| is_wanted).map(dialects::survey);
    let is_kept = survey.is_some_and(|survey| match job.api {
        Api::Gemini => false,
        Api::Chat | Api::Responses => survey.suits_openai(),
        Api::Invoke | Api::Messages | Api::Converse => {
            let within_limits = *strict_tools < MAX_STRICT_TOOLS
                && *optional_fields + survey.optional_fields <= MAX_OPTIONAL_FIELDS;
            let qualifies = within_limits && survey.suits_claude() && job.target.has_json_schema();
            if qualifies {
                (*strict_tools, *optional_fields) =
                    (*strict_tools + 1, *optional_fields + survey.optional_fields);
            }
            qualifies
        }
    });
    if is_wanted && !is_kept {
        job.notes.dropped("strict");
    }
    // Responses takes a missing `strict` as true.
    function.strict = (is_kept || job.api == Api::Responses).then_some(is_kept);
}

/// Providers take only a plain object at the root.
fn fit_root(schema: &mut Schema<'_>, job: &mut Job<'_>) {
    let fitted = schema.json.inspect(|root| {
        let is_composite = root.members().any(|(key, _)| key == "$ref" || UNIONS.contains(&key));
        let lacks_properties = job.api.is_openai() && !root.has("properties");
        if root.get("type").word() == "object" && !is_composite && !lacks_properties {
            return None;
        }
        if root.has("anyOf") || root.has("oneOf") {
            job.notes.note("schema", "converted");
        }
        let mut tree = Tree::of(root);
        for key in UNIONS.into_iter().chain(["$ref"]) {
            tree.remove(key);
        }
        let mut merged = Merged { budget: MERGING_BUDGET, ..Merged::default() };
        let required = merged.add(root, root, 0);
        tree.set("type", Tree::leaf(r#""object""#));
        if is_composite || lacks_properties {
            tree.set("properties", merged.properties());
        }
        if is_composite && !required.is_empty() {
            tree.set("required", Tree::Array(required.into_iter().map(Tree::leaf).collect()));
        }
        Some(tree.to_raw())
    });
    schema.json = fitted.unwrap_or_else(|| schema.json.clone());
}

/// How many branches and properties a merge may visit. Shared references multiply them.
const MERGING_BUDGET: usize = 2000;

/// The properties of every branch of a root schema, each with all the forms that it takes.
#[derive(Default)]
struct Merged<'a> {
    properties: Vec<(&'a str, Vec<&'a str>)>,
    budget: usize,
}

impl<'a> Merged<'a> {
    /// Returns the names that `schema` requires whichever branch is taken.
    fn add(&mut self, schema: Json<'a>, root: Json<'a>, depth: usize) -> Vec<&'a str> {
        if schema.kind() != Kind::Object || depth > 8 || self.budget == 0 {
            return Vec::new();
        }
        self.budget -= 1;
        for (name, form) in schema.get("properties").members().take(self.budget) {
            self.budget -= 1;
            match self.properties.iter_mut().find(|(known, _)| *known == name) {
                Some((_, forms)) if forms.contains(&form.raw()) => {}
                Some((_, forms)) => forms.push(form.raw()),
                None => self.properties.push((name, vec![form.raw()])),
            }
        }
        let mut required: Vec<_> =
            schema.get("required").items().take(MERGING_BUDGET).map(Json::raw).collect();
        for part in schema.get("allOf").items().chain([dialects::resolve(root, schema.get("$ref"))])
        {
            required.extend(self.add(part, root, depth + 1));
        }
        let branches = schema.get("anyOf").items().chain(schema.get("oneOf").items());
        let in_all =
            branches.map(|branch| self.add(branch, root, depth + 1)).reduce(|mut shared, next| {
                shared.retain(|name| next.contains(name));
                shared
            });
        required.extend(in_all.unwrap_or_default());
        let mut seen = std::collections::HashSet::new();
        required.retain(|name| seen.insert(*name));
        required
    }

    fn properties(self) -> Tree<'a> {
        let property = |(name, forms): (&'a str, Vec<&'a str>)| match forms.as_slice() {
            [only] => (name, Tree::leaf(only)),
            _ => (
                name,
                Tree::Object(vec![(
                    "anyOf",
                    Tree::Array(forms.into_iter().map(Tree::leaf).collect()),
                )]),
            ),
        };
        Tree::Object(self.properties.into_iter().map(property).collect())
    }
}
