//! What each model takes, as data.

mod map;
mod model;

use std::sync::LazyLock;

pub use map::ModelMap;
pub(crate) use map::matches_any;
pub(crate) use model::{MantleApi, Sampling, ThinkingKind};
pub use model::{Model, ModelRule, Vendor};

static BUILT_IN: LazyLock<Vec<ModelRule>> = LazyLock::new(|| {
    #[derive(serde::Deserialize)]
    struct File {
        models: Vec<ModelRule>,
    }
    toml::from_str::<File>(include_str!("../../models.toml")).expect("the built-in model table is valid").models
});

/// The built-in rules for model families, and any that are laid over them.
#[derive(Clone, Debug, Default)]
pub struct ModelTable {
    rules: Vec<ModelRule>,
}

impl ModelTable {
    /// The built-in table, with these rules applied after it.
    pub fn with_rules(rules: Vec<ModelRule>) -> Self {
        Self { rules }
    }

    /// Applies every rule that matches `id`, in order. It walks the table, so keep the result.
    pub fn lookup(&self, id: &str) -> Model {
        let own_name = id.trim().to_lowercase();
        let like = self.rules.iter().rev().filter(|rule| rule.matches(&own_name)).find_map(|rule| rule.like.as_deref());
        let name = like.map_or_else(|| own_name.clone(), str::to_lowercase);
        // Some hosts write `claude-sonnet-4.5`.
        let spelled = match name.split_once("claude") {
            Some((host, version)) => format!("{host}claude{}", version.replace('.', "-")),
            None => name.clone(),
        };

        let mut model = Model::unknown(name.clone());
        BUILT_IN.iter().filter(|rule| rule.matches(&spelled)).for_each(|rule| model.apply(rule));
        self.rules
            .iter()
            .filter(|rule| rule.matches(&name) || rule.matches(&own_name))
            .for_each(|rule| model.apply(rule));
        model
    }
}
