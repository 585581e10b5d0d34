//! Teams: what their members may use, all together.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::models::Models;
use crate::accounting::{Allowance, team_account};
use crate::config::Quota;

/// By name.
pub type Teams = BTreeMap<String, Arc<Team>>;

/// An entry of `[teams]`.
#[derive(Debug)]
pub struct Team {
    pub name: Arc<str>,
    /// The name of its account.
    pub account: Arc<str>,
    pub allowance: Allowance,
    pub(super) models: Option<Models>,
}

impl Team {
    pub(super) fn new(name: &str, quota: &Quota) -> Self {
        let (allowance, models) = (Allowance::of(quota), quota.model_globs().map(Models::new));
        Self { name: name.into(), account: team_account(name), allowance, models }
    }

    /// `None` if it has no list of its own.
    pub fn model_globs(&self) -> Option<&[String]> {
        self.models.as_ref().map(|models| &*models.globs)
    }

    /// For a message.
    pub fn title(&self) -> String {
        format!("the team `{}`", self.name)
    }
}
