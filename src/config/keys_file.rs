//! `keys_file`: more `[keys]` tables, in a file that a script can append to.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::document::Document;
use super::{Inputs, KeyEntry, Problem};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeysFile {
    #[serde(default)]
    keys: BTreeMap<String, KeyEntry>,
}

/// Adds the file's keys to the config's. On a reload, which has `warnings`, a file that has gone takes its keys along.
pub(super) fn merge(
    path: Option<&Path>,
    keys: &mut BTreeMap<String, KeyEntry>,
    inputs: &mut Inputs,
    warnings: Option<&mut Vec<String>>,
) -> Result<(), Problem> {
    let Some(path) = path else { return Ok(()) };
    let problem = |why: String| Problem::at("keys_file", why);
    let text = match (inputs.read(path), warnings) {
        (Ok(text), _) => text,
        (Err(_), _) if inputs.offline => return Ok(()),
        (Err(why), Some(warnings)) if !inputs.path(path).exists() => {
            warnings.push(format!("the keys of keys_file are not accepted: {why}"));
            return Ok(());
        }
        (Err(why), _) => return Err(problem(why)),
    };
    let document = Document::new(inputs.path(path), text);
    let file: KeysFile = document.parse().map_err(|error| problem(error.to_string()))?;
    for (name, entry) in file.keys {
        let located = |inner| problem(document.locate(inner).to_string());
        entry.check(&name).map_err(located)?;
        if keys.contains_key(&name) {
            return Err(located(Problem::at(format!("keys.{name}"), "the config has a key of this name too")));
        }
        keys.insert(name, entry);
    }
    Ok(())
}
