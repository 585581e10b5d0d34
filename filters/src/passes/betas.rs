//! Claude's betas on the clouds, where one unknown flag or field fails the request. A flag and the
//! fields that belong to it travel together or not at all.

use std::mem::take;

use super::{Job, foreign};
use crate::Api;
use crate::conversation::{Extra, Request};
use crate::json::{Raw, Tree};
use crate::models::matches_any;
use crate::protocols::cache_control;

/// Without it, Bedrock holds a tool's input back until it is whole.
const FINE_GRAINED: &str = "fine-grained-tool-streaming-2025-05-14";
const CONTEXT_MANAGEMENT: &str = "context_management";

pub(super) fn fit<'a>(request: &mut Request<'a>, job: &mut Job<'a>) {
    if !job.api.is_messages() {
        take(&mut request.betas).iter().for_each(|beta| job.notes.dropped(&beta_field(beta)));
    }
    if !job.target.is_cloud_claude() {
        return;
    }
    for beta in take(&mut request.betas) {
        let renamed = job.model.beta_renames.get(&beta).unwrap_or(&beta);
        // Bedrock refuses this flag without its field.
        let is_alone =
            job.model.beta_fields.get("safeguards") == Some(renamed) && request.extras.get("safeguards").is_none();
        match takes_beta(renamed, job) && !is_alone {
            true => request.add_beta(renamed),
            false => job.notes.dropped(&beta_field(&beta)),
        }
    }
    if job.api == Api::Invoke && request.stream && !request.tools.is_empty() && takes_beta(FINE_GRAINED, job) {
        request.add_beta(FINE_GRAINED);
    }

    let mut needed = fit_context_edits(request, job);
    let mut is_outermost = true;
    request.for_each_extras(|extras| {
        let at_top = take(&mut is_outermost);
        let refused = extras.take_if(|extra| !takes_extra(extra, at_top, job));
        job.notes.dropped_extras(refused);
        needed.extend(extras.iter().filter_map(|extra| job.model.beta_fields.get(extra.key)));
    });
    needed.into_iter().for_each(|beta| request.add_beta(beta));
}

fn beta_field(beta: &str) -> String {
    format!("anthropic-beta:{beta}")
}

fn takes_beta(beta: &str, job: &Job<'_>) -> bool {
    let listed = matches_any(&job.model.bedrock_betas, beta)
        || (job.api != Api::Invoke && matches_any(&job.model.cloud_betas, beta));
    listed && !matches_any(&job.model.refused_betas, beta)
}

pub(super) fn takes_field(key: &str, job: &Job<'_>) -> bool {
    job.model.beta_fields.get(key).is_none_or(|beta| takes_beta(beta, job))
}

fn takes_extra(extra: &Extra<'_>, at_top: bool, job: &Job<'_>) -> bool {
    let listed =
        if at_top && extra.scope.is_empty() { &job.model.bedrock_fields } else { &job.model.bedrock_nested_fields };
    let in_envelope = job.api != Api::Invoke || matches_any(listed, extra.key);
    in_envelope && extra.scope != cache_control::KEY && takes_field(extra.key, job)
}

/// Removes the edits that the host refuses, and returns the betas that the others need.
fn fit_context_edits<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Vec<&'a String> {
    let Some(&Raw::Given(settings)) = request.extras.get(CONTEXT_MANAGEMENT) else {
        return Vec::new();
    };
    let (kept, refused): (Vec<_>, Vec<_>) = settings.get("edits").items().partition(|edit| {
        let kind = edit.get("type").word();
        !foreign::host_refuses(kind, job) && takes_field(kind, job)
    });
    if !refused.is_empty() {
        job.notes.note(CONTEXT_MANAGEMENT, if kept.is_empty() { "dropped" } else { "clamped" });
        request.extras.take(CONTEXT_MANAGEMENT);
        if !kept.is_empty() {
            let mut settings = Tree::of(settings);
            settings.set("edits", Tree::Array(kept.iter().map(|edit| Tree::leaf(edit.raw())).collect()));
            request.extras.set("", CONTEXT_MANAGEMENT, settings.to_raw());
        }
    }
    kept.iter().filter_map(|edit| job.model.beta_fields.get(edit.get("type").word())).collect()
}
