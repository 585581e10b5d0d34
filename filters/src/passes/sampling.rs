//! Fits the output cap, sampling, stop sequences and the other small settings.

use std::mem::take;

use super::Job;
use crate::conversation::{Effort, Mode, Request};
use crate::json::{Raw, Text};
use crate::models::{Sampling, matches_any};
use crate::{Api, Error, Host, digest};

/// Each sequence that we enforce is searched for in every piece of text.
const MAX_ENFORCED_STOPS: usize = 64;

pub(super) fn cap_output(request: &mut Request<'_>, job: &mut Job<'_>) {
    let most = job.model.max_output.map_or(u64::MAX, u64::from);
    let Some(asked) = request.max_tokens else {
        // Bedrock's own defaults cut off a long answer, and the maximum reserves a whole quota.
        if job.api.is_messages() || (job.api == Api::Converse && job.model.max_output.is_some()) {
            let budget = if let Some(Mode::Budget(budget)) = request.thinking.mode { budget } else { 0 };
            request.max_tokens = Some(budget.saturating_add(job.model.default_output.into()).min(most));
        }
        return;
    };
    let least = match job.api {
        Api::Responses => 16,
        _ if job.native => 0,
        _ => 1,
    };
    let fitted = if job.native && job.target.is_third_party() && job.api == Api::Chat {
        asked
    } else {
        asked.min(most).max(least)
    };
    if fitted != asked {
        job.notes.note("max_tokens", if fitted > asked { "raised" } else { "clamped" });
    }
    request.max_tokens = Some(fitted);
}

pub(super) fn fit<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    fit_sampling(request, job);
    fit_labels(request, job);
    fit_service_tier(request, job);
    let refused = request.extras.take_if(|extra| matches_any(&job.model.refused, extra.key));
    job.notes.dropped_extras(refused);

    if job.api == Api::Responses && !job.native {
        request.extras.set("", "store", Raw::Made("false".into()));
        if job.model.efforts.as_ref().is_some_and(|efforts| !efforts.is_empty()) {
            request.extras.set("", "include", Raw::Made(r#"["reasoning.encrypted_content"]"#.into()));
        }
    }
    fit_stops(request, job)
}

/// Whether a field reaches the model: its protocol has it, and the model does not refuse it.
fn takes(field: &str, job: &Job<'_>) -> bool {
    let in_protocol = match field {
        "top_k" => job.api.is_messages() || job.api == Api::Gemini || (job.native && job.target.is_third_party()),
        "presence_penalty" | "frequency_penalty" | "seed" => {
            matches!(job.api, Api::Chat | Api::Gemini)
        }
        "user" | "parallel_tool_calls" => job.api.is_messages() || job.api.is_openai(),
        "prompt_cache_key" => job.api.is_openai() && (job.native || !job.target.is_third_party()),
        _ => true,
    };
    in_protocol && !matches_any(&job.model.refused, field)
}

/// Drops a value that the target does not take, and reports that unless it was the default.
fn keep_if<T>(allowed: bool, field: &str, value: &mut Option<T>, is_default: impl Fn(&T) -> bool, job: &mut Job<'_>) {
    if value.take_if(|_| !allowed || !takes(field, job)).is_some_and(|value| !is_default(&value)) {
        job.notes.dropped(field);
    }
}

fn fit_sampling(request: &mut Request<'_>, job: &mut Job<'_>) {
    let claude_thinks = job.api.is_messages() && request.thinking.is_on();
    let reasons = request.thinking.effort.map_or(job.model.thinks_by_default, |effort| effort != Effort::None);
    let rule = if job.native && job.api.is_openai() && job.target.is_third_party() {
        Sampling::All
    } else {
        job.model.sampling
    };
    let samples = rule != Sampling::None && !(rule == Sampling::UnlessReasoning && reasons);

    let sampling = &mut request.sampling;
    keep_if(samples && !claude_thinks, "temperature", &mut sampling.temperature, |&t| t == 1.0, job);
    let top_p_clashes =
        (rule == Sampling::One && sampling.temperature.is_some()) || (claude_thinks && sampling.top_p < Some(0.95));
    keep_if(samples && !top_p_clashes, "top_p", &mut sampling.top_p, |&p| p == 1.0, job);
    keep_if(samples && !claude_thinks, "top_k", &mut sampling.top_k, |_| false, job);
    for (field, penalty) in
        [("presence_penalty", &mut sampling.presence_penalty), ("frequency_penalty", &mut sampling.frequency_penalty)]
    {
        // Several Gemini models refuse a penalty even at zero.
        let is_needed = job.native || *penalty != Some(0.0);
        keep_if(samples && is_needed, field, penalty, |&p| p == 0.0, job);
    }
    keep_if(true, "seed", &mut sampling.seed, |_| false, job);

    let hottest = if job.api.is_messages() || job.api == Api::Converse { 1.0 } else { 2.0 };
    if job.reshapes() && sampling.temperature > Some(hottest) {
        sampling.temperature = Some(hottest);
        job.notes.note("temperature", "clamped");
    }
}

fn fit_labels(request: &mut Request<'_>, job: &mut Job<'_>) {
    keep_if(true, "parallel_tool_calls", &mut request.parallel_calls, |&allowed| allowed, job);
    keep_if(true, "prompt_cache_key", &mut request.cache_key, |_| false, job);
    keep_if(true, "user", &mut request.user, |_| false, job);
    if job.native {
        return;
    }
    let longest = if job.api.is_openai() { 64 } else { 256 };
    for label in [&mut request.user, &mut request.cache_key].into_iter().flatten() {
        if label.as_str().len() > longest {
            *label = Text::escaped(digest::token(&[label.as_str()], 32));
        }
    }
    if request.cache_key.is_none() && takes("prompt_cache_key", job) && super::caching::is_worthwhile(request, job) {
        request.cache_key = Some(Text::escaped(request.fingerprint()));
    }
}

fn fit_service_tier(request: &mut Request<'_>, job: &mut Job<'_>) {
    let Some(tier) = request.service_tier.take() else { return };
    let name = tier.as_str().to_ascii_lowercase();
    let is_default = matches!(name.as_str(), "auto" | "default" | "standard" | "standard_only" | "unspecified");
    request.service_tier = match (job.target.host(), name.as_str()) {
        (Host::Bedrock, "priority" | "flex" | "reserved") => Some(Text::escaped(name)),
        (Host::Mantle, "auto" | "default") if job.native && job.api.is_openai() => Some(tier),
        (Host::Bedrock | Host::Mantle, _) => None,
        _ if job.target.is_cloud_claude() => None,
        _ if job.native => Some(tier),
        (_, "priority" | "flex") if !job.api.is_messages() => Some(Text::escaped(name)),
        _ => None,
    };
    if request.service_tier.is_none() && !is_default {
        job.notes.dropped("service_tier");
    }
}

/// Sequences that the target refuses are enforced on its reply instead.
fn fit_stops(request: &mut Request<'_>, job: &mut Job<'_>) -> Result<(), Error> {
    let room = match job.api {
        Api::Responses => 0,
        Api::Chat if job.native && job.target.is_third_party() => return Ok(()),
        _ => job.model.max_stops as usize,
    };
    let refuses_blank = job.api.is_messages() || job.api == Api::Converse;
    for stop in take(&mut request.stop).into_iter().filter(|stop| !stop.is_empty()) {
        if request.stop.len() < room && !(refuses_blank && stop.is_blank()) {
            request.stop.push(stop);
        } else if job.plan.stops.len() < MAX_ENFORCED_STOPS && stop.as_str().len() <= 1024 {
            job.plan.stops.push(stop.decode().into_owned());
            job.notes.note("stop", "emulated");
        } else {
            let reason = format!("{} takes no more, and the proxy enforces at most 64, of up to 1 KB each", job.target);
            return Err(Error::invalid(reason).located("stop"));
        }
    }
    Ok(())
}
