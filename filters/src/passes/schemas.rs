//! Fits tool definitions and their schemas. A schema that the target takes is not touched.

use std::collections::{HashMap, HashSet};

use super::{Job, dialects};
use crate::conversation::{Function, Request, Schema};
use crate::json::{Json, Kind, Tree};
use crate::{Api, Error, Host, Protocol};

const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// Claude compiles a grammar for strict tools, within these limits for the whole request.
const MAX_STRICT_TOOLS: usize = 20;
const MAX_OPTIONAL_FIELDS: usize = 24;

pub(super) fn fit<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    let from_gemini = request.dialect == Some(Protocol::Gemini) && !job.native;
    if let Some(schema) = request.format.as_mut().and_then(|format| format.schema.as_mut()).filter(|_| from_gemini) {
        dialects::from_gemini(schema);
    }
    if !job.reshapes() {
        return Ok(());
    }
    let (mut strict_tools, mut optional_fields, mut budget) = (0, 0, dialects::INLINING_BUDGET);
    for function in request.functions_mut() {
        function.description = function.description.take().filter(|description| !description.is_blank());
        let schema = function.schema.get_or_insert(Schema::fixed(r#"{"type":"object","properties":{}}"#));
        if from_gemini {
            dialects::from_gemini(schema);
        }
        let in_tool = |error: Error| error.located(&format!("the tool {:.128}", function.name.as_str()));
        fit_root(schema, &mut budget, job).map_err(in_tool)?;
        if job.model.plain_schemas && job.api == Api::Gemini {
            dialects::to_gemini(schema, &mut budget, job).map_err(in_tool)?;
        }
        fit_strict(function, &mut strict_tools, &mut optional_fields, job);
    }
    Ok(())
}

fn fit_strict(function: &mut Function<'_>, strict_tools: &mut usize, optional_fields: &mut usize, job: &mut Job<'_>) {
    if job.native && job.target.host() == Host::Anthropic {
        return;
    }
    let is_wanted = function.strict == Some(true);
    let survey = function.schema.as_ref().filter(|_| is_wanted).map(dialects::survey);
    let is_kept = survey.is_some_and(|survey| match job.api {
        Api::Gemini => false,
        Api::Chat | Api::Responses => survey.suits_openai(),
        Api::Invoke | Api::Messages | Api::Converse => {
            let within_limits =
                *strict_tools < MAX_STRICT_TOOLS && *optional_fields + survey.optional_fields <= MAX_OPTIONAL_FIELDS;
            let qualifies = within_limits && survey.suits_claude() && job.target.has_json_schema();
            if qualifies {
                (*strict_tools, *optional_fields) = (*strict_tools + 1, *optional_fields + survey.optional_fields);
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
fn fit_root(schema: &mut Schema<'_>, budget: &mut usize, job: &mut Job<'_>) -> Result<(), Error> {
    let fitted = schema.json.inspect(|root| {
        let is_composite = root.members().any(|(key, _)| key == "$ref" || UNIONS.contains(&key));
        let lacks_properties = job.api.is_openai() && !root.has("properties");
        if root.get("type").word() == "object" && !is_composite && !lacks_properties {
            return Ok(None);
        }
        if root.has("anyOf") || root.has("oneOf") {
            job.notes.note("schema", "converted");
        }
        let mut tree = Tree::of(root);
        for key in UNIONS.into_iter().chain(["$ref"]) {
            tree.remove(key);
        }
        let mut merged = Merged::new(root, budget);
        let required = merged.add(root, 0)?;
        tree.set("type", Tree::leaf(r#""object""#));
        if is_composite || lacks_properties {
            tree.set("properties", merged.properties());
        }
        if is_composite && !required.is_empty() {
            tree.set("required", Tree::Array(required.into_iter().map(Tree::leaf).collect()));
        }
        Ok::<_, Error>(Some(tree.to_raw()))
    })?;
    schema.json = fitted.unwrap_or_else(|| schema.json.clone());
    Ok(())
}

/// The properties of every branch of a root schema, each with all the forms that it takes.
struct Merged<'b, 'a> {
    root: Json<'a>,
    budget: &'b mut usize,
    names: Vec<&'a str>,
    forms: HashMap<&'a str, Vec<&'a str>>,
    seen: HashSet<(&'a str, &'a str)>,
}

impl<'b, 'a> Merged<'b, 'a> {
    fn new(root: Json<'a>, budget: &'b mut usize) -> Self {
        Self { root, budget, names: Vec::new(), forms: HashMap::new(), seen: HashSet::new() }
    }

    /// Returns the names that `schema` requires whichever branch is taken.
    fn add(&mut self, schema: Json<'a>, depth: usize) -> Result<Vec<&'a str>, Error> {
        if schema.kind() != Kind::Object || depth > 8 {
            return Ok(Vec::new());
        }
        for (name, form) in schema.get("properties").members() {
            if self.seen.insert((name, form.raw())) {
                let forms = self.forms.entry(name).or_default();
                self.names.extend(forms.is_empty().then_some(name));
                forms.push(form.raw());
            }
        }
        let mut required: Vec<_> = schema.get("required").items().map(Json::raw).collect();
        let referent =
            schema.get("$ref").present().map(|reference| dialects::follow(self.root, reference, self.budget));
        for part in schema.get("allOf").items().chain(referent.transpose()?) {
            required.extend(self.add(part, depth + 1)?);
        }
        let mut in_all: Option<Vec<_>> = None;
        for branch in schema.get("anyOf").items().chain(schema.get("oneOf").items()) {
            let names = self.add(branch, depth + 1)?;
            let in_branch: HashSet<_> = names.iter().copied().collect();
            in_all.get_or_insert(names).retain(|name| in_branch.contains(name));
        }
        required.extend(in_all.unwrap_or_default());
        let mut seen = HashSet::new();
        required.retain(|name| seen.insert(*name));
        Ok(required)
    }

    fn properties(self) -> Tree<'a> {
        let property = |name| match self.forms[name].as_slice() {
            [only] => (name, Tree::leaf(only)),
            forms => {
                let forms = forms.iter().copied().map(Tree::leaf).collect();
                (name, Tree::Object(vec![("anyOf", Tree::Array(forms))]))
            }
        };
        Tree::Object(self.names.iter().copied().map(property).collect())
    }
}
