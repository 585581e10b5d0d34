//! Gives each call in the history an id that the target takes, and that no earlier call has.

use std::collections::HashMap;

use super::Job;
use super::tool_names::is_safe;
use crate::json::Text;
use crate::{Api, Host, digest};

pub(super) struct CallIds<'a> {
    uses: HashMap<Text<'a>, u32>,
}

impl<'a> CallIds<'a> {
    pub fn for_calls(count: usize) -> Self {
        Self { uses: HashMap::with_capacity(count) }
    }

    /// Depends only on the id and on how often it came before, so it is the same on every turn.
    pub fn fit(&mut self, id: &Text<'a>, job: &Job<'_>) -> Text<'a> {
        match (job.api, job.native) {
            (Api::Gemini, true) => return id.clone(),
            // Gemini pairs by name and order. Vertex has refused ids.
            (Api::Gemini, false) if id.is_empty() || job.target.host() == Host::Vertex => {
                return Text::default();
            }
            _ => {}
        }
        let uses = self.uses.entry(id.clone()).or_default();
        *uses += 1;
        if *uses == 1 && accepts(id.as_str(), job) {
            return id.clone();
        }
        let source = [id.as_str(), &uses.to_string()];
        match job.model.short_call_ids {
            true => Text::escaped(digest::token(&source, 9)),
            false => Text::concat(&["call_", &digest::token(&source, 24)]),
        }
    }
}

fn accepts(id: &str, job: &Job<'_>) -> bool {
    match job.api {
        _ if job.model.short_call_ids => id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
        Api::Chat if job.native && job.target.is_third_party() => !id.is_empty(),
        Api::Chat => (1..=40).contains(&id.len()),
        Api::Responses => (1..=64).contains(&id.len()),
        _ => (1..=64).contains(&id.len()) && id.chars().all(is_safe),
    }
}
