//! Decides which tools the target is offered, and what it is told about using them.

use std::collections::HashSet;

use super::{Job, foreign, search};
use crate::Error;
use crate::conversation::{Choice, Mode, Request, Tool};
use crate::json::Text;
use crate::protocols::chat;
use crate::rules::ReasoningControl;

const NO_SEARCH: &str = ". The proxy searches for such a model if its config has a [search] table (or `tolmach run` has \
                         --search), and the client's key may use that search target";

pub(super) fn select<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    drop_hosted(request, job)?;
    if job.plan.compaction {
        request.set_choice(Some(Choice::None));
    }
    if !foreign::keeps_tools(job) || job.rules.unique_tools {
        // A client's tool search finds the same tool more than once.
        let mut seen = HashSet::new();
        let allowed: Option<HashSet<_>> =
            request.allowed_tools.take_if(|_| !foreign::keeps_tools(job)).map(HashSet::from_iter);
        request.tools.retain(|tool| match tool {
            Tool::Function(function) => {
                let is_allowed = allowed.as_ref().is_none_or(|names| names.contains(&function.name));
                is_allowed && seen.insert((function.namespace.clone(), function.name.clone()))
            }
            Tool::Search(_) | Tool::Native { .. } => true,
        });
    }

    let wants_none = request.choice == Some(Choice::None);
    job.plan.forbids_calls = wants_none;
    if !job.rules.tools && !request.tools.is_empty() && !wants_none {
        if request.forces_a_call() {
            return Err(Error::invalid(format!("{} cannot call tools", job.target)).located("tool_choice"));
        }
        job.degradations.dropped("tools");
    }
    if !job.rules.tools || (wants_none && !job.rules.none_choice) {
        request.tools.clear();
    }
    if request.tools.is_empty() && (job.reshapes() || job.rules.choice_needs_tools) {
        request.set_choice(None);
        request.parallel_calls = None;
    }
    Ok(())
}

/// Tools that the client's vendor would run or define.
fn drop_hosted(request: &mut Request<'_>, job: &mut Job<'_>) -> Result<(), Error> {
    let searches = search::is_native(request, job);
    let is_refused = |tool: &mut Tool<'_>| match tool {
        Tool::Function(_) => false,
        Tool::Search(_) => !searches,
        Tool::Native { label, .. } => !job.same_protocol || job.rules.refused_types.matches(label),
    };
    let refused: Vec<_> = request.tools.extract_if(.., is_refused).collect();
    let is_alone = request.tools.is_empty() && request.history_tools.is_empty() && request.choice != Some(Choice::None);
    for tool in refused {
        let Some((source, label)) = tool.as_hosted() else { continue };
        // It is a setting, and Chat's clients send it to any model.
        if label == chat::SEARCH_OPTIONS {
            request.extras.take(label);
            job.degradations.dropped(label);
            continue;
        }
        let names = [label, source.get("name").word()];
        if is_alone || matches!(&request.choice, Some(Choice::Named { name, .. }) if names.contains(&name.as_str())) {
            let remedy = if matches!(tool, Tool::Search(_)) { NO_SEARCH } else { "" };
            let message = format!("the tool {label:.64} is its vendor's own, and {} does not have it", job.target);
            return Err(source.error(message + remedy));
        }
        job.degradations.dropped(label);
    }
    Ok(())
}

pub(super) fn can_force(request: &Request<'_>, job: &Job<'_>) -> bool {
    let rules = job.rules;
    let has_budget =
        rules.reasoning_control == ReasoningControl::Thinking && matches!(request.thinking.mode, Some(Mode::Budget(_)));
    rules.forced_calls && !has_budget && (rules.forced_while_reasoning || !job.reasons)
}

/// A model that cannot be made to call a tool is asked to.
pub(super) fn fit_choice<'a>(request: &mut Request<'a>, job: &mut Job<'a>) {
    if request.forces_a_call() && !can_force(request, job) {
        request.instruct(match &request.choice {
            Some(Choice::Named { name, .. }) => {
                Text::concat(&["You must answer by calling the tool ", name.as_str(), "."])
            }
            _ => Text::escaped("You must answer by calling one of the tools."),
        });
        request.set_choice(Some(Choice::Auto));
        job.degradations.note("tool_choice", "emulated");
    }
    if let Some(Choice::Named { name, .. }) = request.choice.clone().filter(|_| !job.rules.named_choice) {
        request.tools.retain(|tool| matches!(tool, Tool::Function(function) if function.name == name));
        request.set_choice(Some(Choice::Required));
    }
    if !job.rules.tool_choice && request.choice == Some(Choice::None) {
        request.instruct(Text::escaped("Do not call any tool."));
        request.set_choice(None);
        job.degradations.note("tool_choice", "emulated");
    }
    if !job.rules.tool_choice && request.choice == Some(Choice::Auto) {
        request.set_choice(None);
    }
}
