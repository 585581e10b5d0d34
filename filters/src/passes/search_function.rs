//! Offers the caller's search as a function, to a model that has no search of its own.

use http::HeaderMap;
use http::header::USER_AGENT;

use super::{Job, search, tools};
use crate::Protocol;
use crate::conversation::{Choice, Function, Request, Role, Schema, SearchTool, Tool, Turn};
use crate::json::Text;
use crate::reply::SearchPlan;
use crate::rounds::Query;

const ABOUT: &str = "Searches the web, and returns the best pages with a little of their text. Use it for what is \
                     recent, or what you are not sure of. Name the pages that your answer rests on.";
const SCHEMA: &str = r#"{"type":"object","properties":{"query":{"type":"string","description":"What to search for."}},"required":["query"]}"#;
/// Claude Code's search is a request of its own, whose one message is this and the query.
const CLAUDE_CODES_LEAD: &str = "Perform a web search for the query: ";

/// The answer so far, for a further round.
pub(super) fn add_rounds<'a>(request: &mut Request<'a>, job: &Job<'a>) {
    request.turns.extend(job.rounds.map(|rounds| rounds.to_turn()));
}

/// Whether the request's search tool becomes a function. An answer that has begun in this way goes on in it.
pub(super) fn is_needed(request: &Request<'_>, job: &Job<'_>) -> bool {
    // A server of the client's own protocol may take the tool and still not search, as local ones do.
    let has_own = || job.rules.search.is_some() && search::is_native(request, job);
    job.max_searches > 0 && request.search_tool().is_some() && (job.rounds.is_some() || (job.rules.tools && !has_own()))
}

/// A name that none of the client's tools has.
pub(super) fn name(request: &Request<'_>, job: &Job<'_>) -> Text<'static> {
    let has_own_search = request.search_tool().is_some() && !is_needed(request, job);
    let mut name = String::from(if has_own_search { "earlier_search" } else { SearchTool::NAME });
    while request.functions().any(|function| function.name.as_str() == name) {
        name = format!("search_{}", crate::digest::token(&[&name], 8));
    }
    Text::escaped(name)
}

pub(super) fn offer<'a>(request: &mut Request<'a>, headers: &HeaderMap, job: &mut Job<'a>) {
    if !is_needed(request, job) {
        return;
    }
    let (name, is_forced) = (name(request, job), request.forces_search());
    let first_query = lone_query(request, headers, job.rounds.is_some());
    let Some(mut tool) = request.take_search_tool() else { return };
    report_options(&mut tool, job);
    // Chat's is a setting, which is among the extras.
    request.extras.take(tool.label);
    let allowed = request.allowed_tools.iter_mut().flatten();
    allowed.filter(|allowed| tool.is_called(allowed.as_str())).for_each(|allowed| *allowed = name.clone());

    let is_withdrawn = job.rounds.is_some_and(|rounds| rounds.are_spent());
    if is_forced {
        let is_still_due = first_query.is_none() && !is_withdrawn;
        request.set_choice(Some(if is_still_due { Choice::named(name.clone()) } else { Choice::Auto }));
    }
    if !is_withdrawn {
        let (description, schema) = (Some(Text::escaped(ABOUT)), Some(Schema::fixed(SCHEMA)));
        let strict = job.rules.strict_by_default.then_some(false);
        request.tools.push(Tool::Function(Function {
            name: name.clone(),
            description,
            schema,
            strict,
            ..Function::default()
        }));
    }

    if request.tools.is_empty() {
        request.set_choice(None);
    }

    let decoded = |domains: &[Text<'_>]| domains.iter().map(|domain| domain.decode().into_owned()).collect();
    let (allowed_domains, blocked_domains) = (decoded(&tool.allowed_domains), decoded(&tool.blocked_domains));
    job.plan.search = Some(Box::new(SearchPlan {
        function: name,
        max_uses: tool.max_uses.unwrap_or(u64::MAX).min(job.max_searches.into()) as usize,
        domains: Query { text: String::new(), allowed_domains, blocked_domains },
        first_query: first_query.filter(|_| job.rounds.is_none()),
        // Codex takes the prompt's count for the size of its conversation, and compacts by it.
        shows_last_prompt: starts_with(headers.get("originator"), "codex"),
    }));
}

/// The search target gets the query alone.
fn report_options(tool: &mut SearchTool<'_>, job: &mut Job<'_>) {
    if tool.location.is_some() {
        job.degradations.dropped("user_location");
    }
    if tool.context_size.is_some() {
        job.degradations.dropped("search_context_size");
    }
    if tool.is_offline {
        job.degradations.dropped("external_web_access");
    }
    job.degradations.dropped_extras(tool.extras.take_all());
}

/// The query of an agent's request that holds nothing else, and so needs no model to write one.
fn lone_query(request: &Request<'_>, headers: &HeaderMap, has_rounds: bool) -> Option<Text<'static>> {
    // A guardrail has to read the query before it leaves.
    if request.tools.len() > 1 || request.bedrock.guardrail.is_some() || request.choice == Some(Choice::None) {
        return None;
    }
    let (first, later) = request.split_system().1.split_first().filter(|(turn, _)| turn.role == Role::User)?;
    let is_round = |turn: &Turn<'_>| has_rounds && (turn.role == Role::Assistant || turn.has_results());
    let ([block], true) = (&first.blocks[..], later.iter().all(is_round)) else { return None };
    let text = block.as_text()?.as_str();
    let query = Text::escaped(match request.protocol? {
        Protocol::Messages => text.strip_prefix(CLAUDE_CODES_LEAD)?,
        Protocol::Gemini if starts_with(headers.get(USER_AGENT), "GeminiCLI") => text,
        _ => return None,
    });
    let query = query.decode();
    (Query::check(&query).is_ok() && !query.contains('\n')).then(|| Text::plain(&query))
}

fn starts_with(header: Option<&http::HeaderValue>, start: &str) -> bool {
    header.is_some_and(|value| value.as_bytes().starts_with(start.as_bytes()))
}

/// A forced search is forced in the first round alone. What the prompt says must be the same in all.
pub(super) fn fit_choice<'a>(request: &mut Request<'a>, job: &mut Job<'a>) {
    let Some(plan) = job.plan.search.as_ref().filter(|_| request.forces_a_call()) else { return };
    let is_search = matches!(&request.choice, Some(Choice::Named { name, .. }) if *name == plan.function);
    if !tools::can_force(request, job) && is_search {
        request.instruct(Text::escaped(super::search::SEARCH_FIRST));
        request.set_choice(Some(Choice::Auto));
        job.degradations.note("tool_choice", "emulated");
    } else if is_search && job.rounds.is_some() {
        request.set_choice(Some(Choice::Auto));
    }
}
