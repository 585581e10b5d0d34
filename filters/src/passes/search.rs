//! Gives a client's web search to a target that has its own, and makes earlier searches readable to any target.

use std::mem::take;

use super::Job;
use crate::conversation::{Block, Choice, Content, Form, Request, Search, SearchTool, Tool, Turn};
use crate::json::{Json, Raw, Text};
use crate::protocols::{chat, messages};

pub(super) const FIELD: &str = "web_search";
/// For a target that cannot be forced to search.
pub(super) const SEARCH_FIRST: &str = "Search the web before you answer.";

/// Whether the target can search at all, and so can read its own earlier searches.
pub(super) fn is_known(job: &Job<'_>) -> bool {
    job.trusts(job.rules.search) && !job.rules.refused_types.matches(FIELD)
}

/// Whether the target runs this request's search tool itself.
pub(crate) fn is_native(request: &Request<'_>, job: &Job<'_>) -> bool {
    let Some(tool) = request.search_tool() else { return false };
    if job.same_protocol {
        return job.trusts(job.rules.search) && !job.rules.refused_types.matches(tool.label);
    }
    let is_alone = request.functions().next().is_none() && request.format.is_none();
    let name_is_taken = request.functions().any(|function| function.name.as_str() == SearchTool::NAME);
    is_known(job) && (is_alone || job.rules.search_with_tools) && !name_is_taken
}

/// A tool that the target cannot run is left for the pass that drops or refuses it.
pub(super) fn fit_tool<'a>(request: &mut Request<'a>, job: &mut Job<'a>) {
    let Some(tool) = request.search_tool() else { return };
    job.plan.offers_search = true;
    job.plan.only_searches = request.tools.len() == 1;
    let is_listed = |names: &Vec<Text<'_>>| names.iter().any(|name| tool.is_called(name.as_str()));
    let is_allowed = job.same_protocol || request.allowed_tools.as_ref().is_none_or(is_listed);
    let is_forced = request.forces_search();
    if !is_native(request, job) {
        return;
    }
    if job.same_protocol {
        // Chat's is a setting, which is among the extras.
        request.tools.retain(|tool| !(matches!(tool, Tool::Search(_)) && job.rules.search_in_options));
        return fit_own_options(request, job);
    }
    let Some(mut tool) = request.take_search_tool() else { return };
    if !is_allowed || (request.choice == Some(Choice::None) && !job.rules.forced_search) {
        return;
    }
    fit_options(&mut tool, job);
    if is_forced && job.rules.forced_search {
        request.tools.clear();
        request.set_choice(Some(Choice::Required));
    } else if is_forced {
        request.set_choice(None);
        if !job.rules.search_in_options {
            request.instruct(Text::escaped(SEARCH_FIRST));
            job.degradations.note("tool_choice", "emulated");
        }
    } else if !job.rules.forced_search && request.functions().next().is_none() {
        // The choice is one among functions, and is refused without any.
        request.set_choice(None);
    }
    match job.rules.search_in_options {
        true => {
            request.extras.set("", chat::SEARCH_OPTIONS, Raw::written(|out| chat::write_search_options(&tool, out)))
        }
        false => request.tools.push(Tool::Search(tool)),
    }
}

/// A tool of the target's own protocol goes as it came, unless it has an option that the target lacks.
fn fit_own_options(request: &mut Request<'_>, job: &mut Job<'_>) {
    for tool in &mut request.tools {
        let Tool::Search(tool) = tool else { continue };
        if !has_refused_option(tool, job) {
            continue;
        }
        if tool.max_uses.is_some() {
            // The limit is now written from the tool, or not at all.
            request.extras.take("max_tool_calls");
        }
        fit_options(tool, job);
    }
}

fn has_refused_option(tool: &SearchTool<'_>, job: &Job<'_>) -> bool {
    let options = [
        ("allowed_domains", !tool.allowed_domains.is_empty()),
        ("blocked_domains", !tool.blocked_domains.is_empty()),
        ("max_uses", tool.max_uses.is_some()),
        ("user_location", tool.location.is_some()),
        ("search_context_size", tool.context_size.is_some()),
        ("external_web_access", tool.is_offline),
    ];
    // An option is refused at its default value too.
    let mut given = options.into_iter().filter(|(option, is_set)| *is_set || tool.source.has(option));
    given.any(|(option, _)| !job.rules.search_options.matches(option))
}

fn fit_options(tool: &mut SearchTool<'_>, job: &mut Job<'_>) {
    tool.is_verbatim = false;
    let mut keeps = |option: &str, is_set: bool| {
        let is_taken = job.rules.search_options.matches(option);
        if is_set && !is_taken {
            job.degradations.dropped(option);
        }
        is_taken
    };
    if !keeps("allowed_domains", !tool.allowed_domains.is_empty()) {
        tool.allowed_domains.clear();
    }
    if !keeps("blocked_domains", !tool.blocked_domains.is_empty()) {
        tool.blocked_domains.clear();
    }
    tool.max_uses.take_if(|_| !keeps("max_uses", true));
    tool.location.take_if(|_| !keeps("user_location", true));
    tool.context_size.take_if(|_| !keeps("search_context_size", true));
    tool.is_offline &= keeps("external_web_access", tool.is_offline);
    job.degradations.dropped_extras(tool.extras.take_all());
}

/// What is left of earlier searches is not the target's own.
pub(super) fn fit_history(request: &mut Request<'_>, job: &mut Job<'_>) {
    // An item of ours has no id, and needs one unless the provider is told to store nothing.
    let takes_items = job.rules.search_items && is_unstored(request, job);
    for turn in &mut request.turns {
        if job.same_protocol {
            turn.blocks.iter_mut().for_each(|block| drop_unreadable_citations(block, job));
        }
        if turn.blocks.iter().any(|block| matches!(block.content, Content::Search(_))) {
            fit_searches(turn, takes_items, job);
        }
    }
}

/// Whether the target is sent `store: false`.
fn is_unstored(request: &Request<'_>, job: &Job<'_>) -> bool {
    match job.same_protocol {
        true => request.extras.get("store").is_some_and(|store| store.as_str() == "false") && job.takes("store"),
        false => job.rules.stores_items,
    }
}

fn drop_unreadable_citations(block: &mut Block<'_>, job: &mut Job<'_>) {
    let Some(citations) = block.extras.get("citations") else { return };
    let is_unreadable = |citation: Json<'_>| {
        citation.has("encrypted_index") && (!is_known(job) || !messages::is_anthropics(citation.get("encrypted_index")))
    };
    if citations.inspect(|citations| citations.items().any(is_unreadable)) {
        block.extras.take("citations");
        job.degradations.dropped("citations");
    }
}

fn fit_searches(turn: &mut Turn<'_>, takes_items: bool, job: &mut Job<'_>) {
    let is_trace = |block: &Block<'_>| matches!(&block.content, Content::Reasoning(it) if it.form == Form::Search);
    // A carrier has brought back the issuer's own account of them.
    let is_restored = turn.blocks.iter().any(is_trace);
    for mut block in take(&mut turn.blocks) {
        match &block.content {
            Content::Search(_) if is_restored => continue,
            Content::Search(search) if !(takes_items && is_known(job) && !search.query.is_empty()) => {
                block.content = Content::Text(note(search));
                job.degradations.note(FIELD, "converted");
            }
            _ => {}
        }
        turn.blocks.push(block);
    }
}

fn note(search: &Search) -> Text<'static> {
    let mut pieces = vec!["[Searched the web"];
    if !search.query.is_empty() {
        pieces.extend([" for: ", search.query.as_str()]);
    }
    if search.failure.is_some() {
        pieces.push(r"\nThe search failed.");
    }
    for page in &search.pages {
        pieces.extend([r"\n- ", page.url.as_str()]);
        if page.title_or_url() != &page.url {
            pieces.extend([" (", page.title.as_str(), ")"]);
        }
    }
    pieces.push(r"]\n");
    Text::concat(&pieces)
}
