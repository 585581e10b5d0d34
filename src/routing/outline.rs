//! The routes as the config has them, for the status page.

use tolmach_filters::Protocol;

use super::{Router, target::Choice};

/// The name under which `--model` is shown.
const ANY_OTHER: &str = "any other name";

pub struct WrittenRoute {
    pub names: Vec<String>,
    /// Each entry is a pool, or one target.
    pub to: Vec<Vec<WrittenTarget>>,
}

#[derive(PartialEq)]
pub struct WrittenTarget {
    pub name: String,
    pub weight: u32,
    provider: String,
    /// Its destination's. `None` for `provider/*`.
    label: Option<String>,
}

impl WrittenTarget {
    /// Whether the destination with this label is, or may be, this target.
    pub fn covers(&self, label: &str) -> bool {
        match &self.label {
            Some(own) => own == label,
            None => label.split_once('/').is_some_and(|(provider, _)| provider == self.provider),
        }
    }
}

impl Router {
    /// Neighbours with the same targets are one route.
    pub fn outline(&self) -> Vec<WrittenRoute> {
        let written = self.written.iter().map(|(pattern, choices)| (pattern.as_str(), choices));
        let mut routes: Vec<WrittenRoute> = Vec::new();
        for (name, choices) in written.chain(self.fallback.iter().map(|choices| (ANY_OTHER, choices))) {
            let entries = choices.chunk_by(Choice::shares_pool_with);
            let to = entries.map(|pool| pool.iter().map(|choice| self.written_target(choice)).collect()).collect();
            match routes.last_mut().filter(|last| last.to == to) {
                Some(last) => last.names.push(name.to_owned()),
                None => routes.push(WrittenRoute { names: vec![name.to_owned()], to }),
            }
        }
        routes
    }

    fn written_target(&self, choice: &Choice) -> WrittenTarget {
        WrittenTarget {
            name: choice.to_string(),
            weight: choice.provider.weight,
            provider: choice.provider.name().to_owned(),
            label: choice.destination("", Protocol::Chat, &self.table).ok().map(|destination| destination.label),
        }
    }
}
