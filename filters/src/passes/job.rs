//! What the passes share.

use std::ops::Range;

use crate::conversation::{Degradations, Extra, Request, Weight};
use crate::reply::Plan;
use crate::rules::{Body, Rules};
use crate::{Context, Error, Rounds, Target};

pub(crate) struct Job<'a> {
    /// For messages, and for whose reasoning it takes. All that it needs of a request is in `rules`.
    pub target: &'a Target,
    pub rules: &'a Rules,
    pub context: &'a Context<'a>,
    /// The client speaks the target's protocol.
    pub same_protocol: bool,
    /// The turns that the user has just written, until turns are merged. The rest is history.
    pub newest_turns: Range<usize>,
    /// The model will reason. Known once its thinking has been fitted.
    pub reasons: bool,
    /// Fields that say in the target's dialect what the client asked for.
    pub dialect_fields: Option<&'a Body>,
    /// How many searches the caller will run for a model that has none, and the rounds that this has taken so far.
    pub max_searches: u8,
    pub rounds: Option<&'a Rounds>,
    /// How many deferred tools are left out until they are found.
    pub withheld_tools: usize,
    pub degradations: Degradations,
    /// What the reply's translation must undo or enforce.
    pub plan: Plan,
}

impl<'a> Job<'a> {
    pub fn new(request: &Request<'_>, target: &'a Target, context: &'a Context<'a>) -> Self {
        Self {
            target,
            rules: target.rules(),
            context,
            same_protocol: request.protocol.is_some() && request.protocol == target.api().protocol(),
            newest_turns: request.newest_turns(),
            reasons: false,
            dialect_fields: None,
            max_searches: 0,
            rounds: None,
            withheld_tools: 0,
            degradations: Degradations::default(),
            plan: Plan::new(target.rules()),
        }
    }

    /// Whether turns are merged and tidied. Within a protocol, few targets need that.
    pub(super) fn reshapes(&self) -> bool {
        !self.same_protocol || self.rules.strict_turns
    }

    /// Whether a setting reaches the model: its protocol has it, and the model does not refuse it.
    pub(super) fn takes(&self, field: &str) -> bool {
        let rules = self.rules;
        let is_known = self.same_protocol || !rules.unproven.matches(field);
        is_known && !rules.absent.matches(field) && !rules.refused.matches(field)
    }

    pub(super) fn takes_beta(&self, beta: &str) -> bool {
        self.rules.betas.as_ref().is_none_or(|betas| betas.matches(beta)) && !self.rules.refused_betas.matches(beta)
    }

    /// False for a field whose beta the target lacks.
    pub(super) fn takes_beta_field(&self, field: &str) -> bool {
        self.rules.beta_fields.get(field).is_none_or(|beta| self.takes_beta(beta))
    }

    /// Reports fields that are left out. One that stands for part of the prompt is an error.
    pub(super) fn drop_extras(&mut self, extras: Vec<Extra<'_>>) -> Result<(), Error> {
        for extra in &extras {
            if let Weight::Essential(remedy) = extra.weight {
                return Err(
                    Error::invalid(format!("this cannot be sent to {}: {remedy}", self.target)).located(extra.key)
                );
            }
        }
        self.degradations.dropped_extras(extras);
        Ok(())
    }

    /// Where the rules do not say, a client of the target's own protocol knows best.
    pub(super) fn trusts(&self, rule: Option<bool>) -> bool {
        rule.unwrap_or(self.same_protocol)
    }
}
