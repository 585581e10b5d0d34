//! Fits the output cap, sampling, stop sequences and the other small settings.

use std::mem::take;

use super::Job;
use crate::conversation::{Mode, Request};
use crate::json::{Raw, Text};
use crate::rules::{DefaultCap, ReasoningControl, Sampling};
use crate::{Error, digest};

/// For a server whose limit we do not know: the least that any has.
const USUAL_MAX_LABEL: u32 = 64;
const HOTTEST_IN_ANY_PROTOCOL: f64 = 2.0;
/// Each sequence that we enforce is searched for in every piece of text.
const MAX_ENFORCED_STOPS: usize = 64;

pub(super) fn cap_output(request: &mut Request<'_>, job: &mut Job<'_>) {
    let rules = job.rules;
    keep_if(true, "max_tokens", &mut request.max_tokens, |_| false, job);
    let most = rules.max_output.map_or(u64::MAX, u64::from);
    let Some(asked) = request.max_tokens else {
        if rules.default_cap == DefaultCap::Always
            || (rules.default_cap == DefaultCap::IfKnown && rules.max_output.is_some())
        {
            let budget = if let Some(Mode::Budget(budget)) = request.thinking.mode { budget } else { 0 };
            request.max_tokens = Some(budget.saturating_add(rules.default_output.into()).min(most));
        }
        return;
    };
    // A cap of 0 has a meaning of its own in some protocols.
    let least = rules.min_output.max((!job.same_protocol).into());
    let fitted = asked.min(most).max(least.into());
    if fitted != asked {
        job.degradations.note("max_tokens", if fitted > asked { "raised" } else { "clamped" });
    }
    request.max_tokens = Some(fitted);
}

pub(super) fn fit<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    fit_sampling(request, job);
    fit_labels(request, job);
    fit_service_tier(request, job);
    let refused = request.extras.take_if(|extra| job.rules.refused.matches(extra.key));
    job.drop_extras(refused)?;
    // A client's empty list is forwarded, but not beside tools of ours.
    if !request.tools.is_empty() {
        request.extras.take("tools");
    }

    if job.rules.stores_items && !job.same_protocol {
        request.extras.set("", "store", Raw::Made("false".into()));
        let reasons = job.rules.efforts.as_ref().is_some_and(|efforts| !efforts.is_empty());
        let included = match (reasons, request.search_tool().is_some()) {
            (true, true) => Some(r#"["reasoning.encrypted_content","web_search_call.action.sources"]"#),
            (true, false) => Some(r#"["reasoning.encrypted_content"]"#),
            (false, true) => Some(r#"["web_search_call.action.sources"]"#),
            (false, false) => None,
        };
        included.into_iter().for_each(|list| request.extras.set("", "include", Raw::Made(list.into())));
    }
    fit_stops(request, job)
}

/// Drops a value that the target does not take, and reports that unless it was the default.
fn keep_if<T>(allowed: bool, field: &str, value: &mut Option<T>, is_default: impl Fn(&T) -> bool, job: &mut Job<'_>) {
    if value.take_if(|_| !allowed || !job.takes(field)).is_some_and(|value| !is_default(&value)) {
        job.degradations.dropped(field);
    }
}

fn fit_sampling(request: &mut Request<'_>, job: &mut Job<'_>) {
    let claude_thinks = job.rules.reasoning_control == ReasoningControl::Thinking && request.thinking.is_on();
    let rule = job.rules.sampling;
    let samples = rule != Sampling::None && !(rule == Sampling::UnlessReasoning && job.reasons);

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
        let is_needed = job.same_protocol || *penalty != Some(0.0);
        keep_if(samples && is_needed, field, penalty, |&p| p == 0.0, job);
    }
    keep_if(true, "seed", &mut sampling.seed, |_| false, job);

    let hottest = job.rules.max_temperature;
    // Beyond its own protocol's range, a client has made a mistake, and should hear of it from the provider.
    let is_fitted = job.reshapes() || sampling.temperature <= Some(HOTTEST_IN_ANY_PROTOCOL);
    if is_fitted && sampling.temperature > Some(hottest) {
        sampling.temperature = Some(hottest);
        job.degradations.note("temperature", "clamped");
    }
}

fn fit_labels(request: &mut Request<'_>, job: &mut Job<'_>) {
    keep_if(true, "parallel_tool_calls", &mut request.parallel_calls, |&allowed| allowed, job);
    keep_if(true, "prompt_cache_key", &mut request.cache_key, |_| false, job);
    keep_if(true, "user", &mut request.user, |_| false, job);
    let longest = job.rules.max_label.unwrap_or(if job.same_protocol { u32::MAX } else { USUAL_MAX_LABEL });
    for label in [&mut request.user, &mut request.cache_key].into_iter().flatten() {
        if label.as_str().len() > longest as usize {
            *label = Text::escaped(digest::token(&[label.as_str()], 32));
        }
    }
    if !job.same_protocol
        && request.cache_key.is_none()
        && job.takes("prompt_cache_key")
        && super::caching::is_worthwhile(request, job)
    {
        request.cache_key = Some(Text::escaped(request.fingerprint()));
    }
}

pub(super) fn fit_service_tier(request: &mut Request<'_>, job: &mut Job<'_>) {
    let Some(tier) = request.service_tier.take() else { return };
    let name = tier.as_str().to_ascii_lowercase();
    let is_default = matches!(name.as_str(), "auto" | "default" | "standard" | "standard_only" | "unspecified");
    if job.same_protocol && job.rules.own_service_tiers.matches(&name) {
        request.service_tier = Some(tier);
    } else if job.rules.service_tiers.matches(&name) {
        request.service_tier = Some(Text::escaped(name));
    }
    if request.service_tier.is_none() && !is_default {
        job.degradations.dropped("service_tier");
    }
}

/// Sequences that the target refuses are enforced on its reply instead.
fn fit_stops(request: &mut Request<'_>, job: &mut Job<'_>) -> Result<(), Error> {
    let room = if job.takes("stop") { job.rules.max_stops as usize } else { 0 };
    for stop in take(&mut request.stop).into_iter().filter(|stop| !stop.is_empty()) {
        if request.stop.len() < room && (job.rules.blank_stops || !stop.is_blank()) {
            request.stop.push(stop);
        } else if job.plan.stops.len() < MAX_ENFORCED_STOPS && stop.as_str().len() <= 1024 {
            job.plan.stops.push(stop.decode().into_owned());
            job.degradations.note("stop", "emulated");
        } else {
            let reason = format!("{} takes no more, and the proxy enforces at most 64, of up to 1 KB each", job.target);
            return Err(Error::invalid(reason).located("stop"));
        }
    }
    Ok(())
}
