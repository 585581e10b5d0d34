//! The targets that a `models` list allows.

use tolmach_filters::ModelMap;

use crate::providers::{Destination, Provider};

#[derive(Debug)]
pub(super) struct Models {
    pub globs: Vec<String>,
    targets: ModelMap<()>,
    /// Those that `targets` can match.
    providers: ModelMap<()>,
}

impl Models {
    pub fn new(globs: &[String]) -> Self {
        Self {
            globs: globs.to_vec(),
            targets: set_of(globs.iter().map(String::as_str)),
            providers: set_of(globs.iter().map(|glob| provider_part(glob))),
        }
    }

    pub fn allows(&self, target: &Destination) -> bool {
        target.names().any(|name| self.allows_name(name))
    }

    pub fn allows_name(&self, name: &str) -> bool {
        self.targets.get(name).is_some()
    }

    /// False if it rules out every model of the provider.
    pub fn reaches(&self, provider: &Provider) -> bool {
        self.providers.get(provider.name()).is_some()
    }
}

fn set_of<'a>(globs: impl Iterator<Item = &'a str>) -> ModelMap<()> {
    let mut set = ModelMap::default();
    globs.for_each(|glob| set.insert(glob, ()));
    set
}

/// A glob on the providers whose targets `glob` can match. A wildcard may stand for the slash too.
fn provider_part(glob: &str) -> &str {
    match glob.split_once('/') {
        Some((provider, _)) if !provider.contains(['*', '?']) => provider,
        _ => "*",
    }
}
