//! Request to request: each pass does one job to make a request fit its target.
//!
//! Passes are deterministic, and look at a turn's past but never at its future, so appending a
//! turn changes nothing earlier but cache markers. Prompt caches and signed thinking depend on it.

mod bedrock;
mod betas;
mod caching;
mod call_ids;
mod dialects;
mod foreign;
mod format;
mod guardrail;
mod media;
mod pairing;
mod reasoning;
mod results;
mod sampling;
mod schemas;
mod state;
mod system;
mod thinking;
mod tool_names;
mod tools;
mod turns;

pub(crate) use bedrock::BedrockHeaders;

use crate::conversation::{Degradations, Request};
use crate::reply::Plan;
use crate::{Api, Context, Error, Model, Target};

/// What the passes share.
pub(crate) struct Job<'a> {
    pub target: &'a Target,
    pub model: &'a Model,
    pub api: Api,
    pub context: &'a Context<'a>,
    /// The client speaks the target's protocol.
    pub native: bool,
    pub notes: Degradations,
    /// What the reply's translation must undo or enforce.
    pub plan: Plan,
}

impl<'a> Job<'a> {
    pub fn new(request: &Request<'_>, target: &'a Target, context: &'a Context<'a>) -> Self {
        let (api, notes, plan) = (target.api(), Degradations::default(), Plan::default());
        let native = request.dialect.is_some() && request.dialect == api.protocol();
        Self { target, model: target.model(), api, context, native, notes, plan }
    }

    /// Whether turns are merged and tidied. Within a protocol, only Claude needs that.
    fn reshapes(&self) -> bool {
        !self.native || self.api.is_messages()
    }
}

pub(crate) fn run<'a>(
    request: &mut Request<'a>,
    headers: &'a BedrockHeaders<'a>,
    job: &mut Job<'a>,
) -> Result<(), Error> {
    bedrock::read_options(request, headers, job)?;
    state::check(request, job)?;
    foreign::convert(request, job)?;

    turns::merge(request, job);
    reasoning::restore(request, job);
    system::drop_billing_line(request, job);
    turns::drop_blanks(request, job);
    tools::select(request, job)?;
    tool_names::fit(request, job);
    pairing::repair(request, job)?;
    media::fit(request, job)?;

    sampling::cap_output(request, job);
    thinking::fit(request, job);
    tools::fit_choice(request, job);
    schemas::fit(request, job)?;
    format::fit(request, job)?;
    sampling::fit(request, job)?;

    results::fit(request, job);
    guardrail::tag_input(request, job);
    system::place(request, job);
    turns::fit_order(request, job);
    caching::mark(request, job);
    betas::fit(request, job);
    Ok(())
}
