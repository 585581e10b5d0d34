//! Request to request: each pass does one job to make a request fit its target.
//!
//! Passes are deterministic, and look at a turn's past but never at its future, so appending a
//! turn changes nothing earlier but cache markers. Prompt caches and signed thinking depend on it.
//! They read the target's rules, and never ask which API or host it is.

mod bedrock;
mod betas;
mod caching;
mod call_ids;
mod deferred;
mod foreign;
mod format;
mod guardrail;
mod headers;
mod idle;
mod job;
mod media;
mod model_fields;
mod pairing;
mod properties;
mod reasoning;
mod results;
mod sampling;
mod schema;
mod schemas;
mod search;
mod search_function;
mod search_history;
mod state;
mod system;
mod thinking;
mod tool_names;
mod tools;
mod turns;

use http::HeaderMap;

pub(crate) use self::bedrock::BedrockHeaders;
pub(crate) use self::job::Job;
pub(crate) use self::schema::each_schema;
pub(crate) use self::state::{MODEL_FIELDS, out_of_reach, providers_response_id};
use crate::Error;
use crate::conversation::Request;

pub(crate) fn run<'a>(
    request: &mut Request<'a>,
    headers: &'a HeaderMap,
    bedrock_headers: &'a BedrockHeaders<'a>,
    job: &mut Job<'a>,
) -> Result<(), Error> {
    bedrock::read_options(request, bedrock_headers, job)?;
    model_fields::fit(request, job)?;
    headers::fit(request, headers, job);
    state::check(request, job)?;
    idle::weigh(request);
    deferred::withhold(request, job);
    foreign::convert(request, job)?;
    media::fit(request, job)?;

    search_function::add_rounds(request, job);
    turns::merge(request, job);
    reasoning::restore(request, job);
    search_history::restore(request, job);
    search::fit_history(request, job);
    system::drop_billing_line(request, job);
    turns::drop_blanks(request, job);
    search_function::offer(request, headers, job);
    search::fit_tool(request, job);
    tools::select(request, job)?;
    tool_names::fit(request, job);
    pairing::repair(request, job)?;

    sampling::cap_output(request, job);
    thinking::fit(request, job);
    search_function::fit_choice(request, job);
    tools::fit_choice(request, job);
    schemas::fit(request, job)?;
    properties::fit(request, job);
    format::fit(request, job)?;
    sampling::fit(request, job)?;

    results::fit(request, job);
    guardrail::tag_input(request, job);
    system::place(request, job);
    turns::fit_order(request, job);
    reasoning::place(request, job);
    caching::mark(request, job);
    betas::fit(request, job)?;
    idle::strike_from_report(job);
    Ok(())
}

/// For a body that is relayed unread. `request` is empty, and gathers the options that travel as headers.
pub(crate) fn run_on_headers<'a>(
    request: &mut Request<'a>,
    headers: &'a HeaderMap,
    bedrock_headers: &'a BedrockHeaders<'a>,
    job: &mut Job<'a>,
) -> Result<(), Error> {
    bedrock::read_options(request, bedrock_headers, job)?;
    headers::fit(request, headers, job);
    sampling::fit_service_tier(request, job);
    Ok(())
}
