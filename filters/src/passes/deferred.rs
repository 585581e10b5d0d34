//! Gives a target that has no tool search of its own only the deferred tools that have been found so far.

use std::collections::HashMap;

use super::{Job, foreign};
use crate::Protocol;
use crate::conversation::{Block, CallKind, Choice, Content, Function, Request, Tool};
use crate::json::Text;

const FIELD: &str = "defer_loading";
const REFERENCE: &str = "tool_reference";

/// A function's namespace, or an empty text, and its name.
type Name<'n> = (&'n str, &'n str);

pub(super) fn withhold(request: &mut Request<'_>, job: &mut Job<'_>) {
    if has_own_search(job) {
        return;
    }
    // A tool that is declared in the history is loaded from there on.
    for function in request.history_tools.iter_mut().flat_map(functions_mut) {
        function.extras.take(FIELD);
    }
    if !request.tools.iter().flat_map(functions).any(is_deferred) || !client_can_search(request) {
        return;
    }

    let mut deferred = Vec::new();
    for tool in std::mem::take(&mut request.tools) {
        match tool {
            Tool::Function(function) if is_deferred(&function) => deferred.push(function),
            mut tool => {
                if let Tool::Native { equivalent: Some(members), .. } = &mut tool {
                    deferred.extend(members.extract_if(.., |member| is_deferred(member)));
                }
                request.tools.push(tool);
            }
        }
    }
    let ranks = found(request);
    let mut loaded = Vec::new();
    for function in deferred {
        match ranks.get(&name_of(&function)).copied() {
            Some(rank) => loaded.push((rank, function)),
            None => job.withheld_tools += 1,
        }
    }
    // Each goes after those that were there before it, so that as much as possible of a cached prefix holds.
    loaded.sort_by_key(|(rank, _)| *rank);
    for (_, mut function) in loaded {
        function.extras.take(FIELD);
        request.tools.push(Tool::Function(function));
    }
}

fn has_own_search(job: &Job<'_>) -> bool {
    foreign::keeps_tools(job) && job.takes_beta_field(FIELD) && !job.rules.refused_types.matches(REFERENCE)
}

/// Otherwise a tool that is held back could never be found, so all of them go.
fn client_can_search(request: &Request<'_>) -> bool {
    let is_vendors_search = |tool: &Tool<'_>| matches!(tool, Tool::Native { label, equivalent: None, .. } if label.starts_with("tool_search"));
    // Responses has a kind of tool for it. In Messages, any tool may answer with references.
    let may_search = |function: &Function<'_>| match request.protocol {
        Some(Protocol::Responses) => function.kind == CallKind::ToolSearch,
        _ => !is_deferred(function),
    };
    let tools = || request.tools.iter().chain(&request.history_tools);
    !tools().any(is_vendors_search) && tools().flat_map(functions).any(may_search)
}

/// The tools that the history names or the request demands, numbered in that order.
fn found<'r>(request: &'r Request<'_>) -> HashMap<Name<'r>, usize> {
    let mut names = Vec::new();
    request.blocks().for_each(|block| gather(block, &mut names));
    if let Some(Choice::Named { name, namespace }) = &request.choice {
        names.push(qualified(namespace.as_ref(), name));
    }
    names.extend(request.allowed_tools.iter().flatten().map(|name| qualified(None, name)));

    let mut ranks = HashMap::new();
    for (rank, name) in names.into_iter().enumerate() {
        ranks.entry(name).or_insert(rank);
    }
    // These come with a definition of their own.
    for function in request.history_tools.iter().flat_map(functions) {
        ranks.remove(&name_of(function));
    }
    ranks
}

fn gather<'r>(block: &'r Block<'_>, names: &mut Vec<Name<'r>>) {
    match &block.content {
        Content::Call(call) => names.push(qualified(call.namespace.as_ref(), &call.name)),
        Content::Result(result) => result.content.iter().for_each(|inner| gather(inner, names)),
        Content::Native(native) => {
            let source = native.source;
            match native.label {
                REFERENCE => names.push(("", source.get("tool_name").word())),
                "tool_addition" => names.push(("", source.get("tool").get("name").word())),
                "tool_search_tool_result" => {
                    let references = source.get("content").get("tool_references").items();
                    names.extend(references.map(|reference| ("", reference.get("tool_name").word())));
                }
                _ => {}
            }
        }
        _ => {}
    }
}

fn is_deferred(function: &Function<'_>) -> bool {
    function.extras.get(FIELD).is_some_and(|flag| flag.as_str() == "true")
}

fn name_of<'f>(function: &'f Function<'_>) -> Name<'f> {
    qualified(function.namespace.as_ref(), &function.name)
}

fn qualified<'t>(namespace: Option<&'t Text<'_>>, name: &'t Text<'_>) -> Name<'t> {
    (namespace.map_or("", Text::as_str), name.as_str())
}

fn functions<'t, 'a>(tool: &'t Tool<'a>) -> &'t [Function<'a>] {
    match tool {
        Tool::Function(function) => std::slice::from_ref(function),
        Tool::Native { equivalent: Some(members), .. } => members,
        _ => &[],
    }
}

fn functions_mut<'t, 'a>(tool: &'t mut Tool<'a>) -> &'t mut [Function<'a>] {
    match tool {
        Tool::Function(function) => std::slice::from_mut(function),
        Tool::Native { equivalent: Some(members), .. } => members,
        _ => &mut [],
    }
}
