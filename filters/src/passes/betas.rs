//! Fits betas and unmodelled fields to a host that fails a request for one that it does not know. A flag and the
//! fields that belong to it travel together or not at all.

use std::mem::take;

use super::Job;
use crate::Error;
use crate::conversation::{Extra, Request};
use crate::json::{Raw, Tree};
use crate::protocols::cache_control;

const CONTEXT_MANAGEMENT: &str = "context_management";

pub(super) fn fit<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    let rules = job.rules;
    for beta in take(&mut request.betas) {
        let renamed = rules.beta_renames.get(&beta).unwrap_or(&beta);
        let is_missing =
            |field: &String| rules.beta_fields.get(field) == Some(renamed) && request.extras.get(field).is_none();
        match job.takes_beta(renamed) && !rules.paired_fields.iter().any(is_missing) {
            true => request.add_beta(renamed),
            false => job.degradations.dropped(&format!("anthropic-beta:{beta}")),
        }
    }
    let for_tools = rules.tool_streaming_beta.iter().filter(|_| request.stream && !request.tools.is_empty());
    let for_window = rules.long_context_beta.iter().filter(|_| request.wants_long_context);
    let mut needed = Vec::from_iter(for_tools.chain(for_window).filter(|beta| job.takes_beta(beta)));
    let for_search = rules.search_beta.iter().filter(|_| request.search_tool().is_some());
    needed.extend(for_search.filter(|beta| !rules.refused_betas.matches(beta)));

    needed.extend(fit_context_edits(request, job));
    if rules.known_fields.is_some() || rules.known_nested_fields.is_some() || !rules.beta_fields.is_empty() {
        let mut is_outermost = true;
        let mut refused = Vec::new();
        request.for_each_extras(|extras| {
            let at_top = take(&mut is_outermost);
            refused.extend(extras.take_if(|extra| !takes_extra(extra, at_top, job)));
            needed.extend(extras.iter().filter_map(|extra| rules.beta_fields.get(extra.key)));
        });
        job.drop_extras(refused)?;
    }
    needed.into_iter().for_each(|beta| request.add_beta(beta));
    Ok(())
}

fn takes_extra(extra: &Extra<'_>, at_top: bool, job: &Job<'_>) -> bool {
    let known = if at_top && extra.scope.is_empty() { &job.rules.known_fields } else { &job.rules.known_nested_fields };
    let is_known = known.as_ref().is_none_or(|known| known.matches(extra.key));
    is_known && extra.scope != cache_control::KEY && job.takes_beta_field(extra.key)
}

/// Removes the edits that the host refuses, and returns the betas that the others need.
fn fit_context_edits<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Vec<&'a String> {
    let Some(&Raw::Given(settings)) = request.extras.get(CONTEXT_MANAGEMENT) else {
        return Vec::new();
    };
    let (kept, refused): (Vec<_>, Vec<_>) = settings.get("edits").items().partition(|edit| {
        let kind = edit.get("type").word();
        // An edit that clears thinking is refused once we have had to switch thinking off.
        let is_idle = kind.starts_with("clear_thinking") && job.plan.asked_for_reasoning && !job.reasons;
        !is_idle && !job.rules.refused_types.matches(kind) && job.takes_beta_field(kind)
    });
    if !refused.is_empty() {
        job.degradations.note(CONTEXT_MANAGEMENT, if kept.is_empty() { "dropped" } else { "clamped" });
        request.extras.take(CONTEXT_MANAGEMENT);
        if !kept.is_empty() {
            let mut settings = Tree::of(settings);
            settings.set("edits", Tree::Array(kept.iter().map(|edit| Tree::leaf(edit.raw())).collect()));
            request.extras.set("", CONTEXT_MANAGEMENT, settings.to_raw());
        }
    }
    kept.iter().filter_map(|edit| job.rules.beta_fields.get(edit.get("type").word())).collect()
}
