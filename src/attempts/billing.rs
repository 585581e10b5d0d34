//! What an attempt may cost, what it did cost, and its charge.

use std::time::Duration;

use tolmach_filters::{Error, ErrorKind, Unit, Usage, UsageDetails};

use super::{Attempt, Counts, Ending, Fault, Progress, Quote};
use crate::access::{Caller, Key};
use crate::accounting::prices::{Measure, Tariff, Terms};
use crate::accounting::{Accounts, Allowance, Basis, Charge, Cost, Demand, Moment, Totals};
use crate::providers::Destination;

/// A usual pace, for output that was abandoned before it was seen.
const TOKENS_A_SECOND: f64 = 50.0;
/// A stream's first output takes this long even without reasoning.
const USUAL_LATENCY: Duration = Duration::from_secs(3);
/// A stream that ends this soon after its client has left gives its true counts.
const STREAM_GRACE: Duration = Duration::from_secs(1);
/// A reply that takes longer than this, and this much for each token that it may have, is taken for hung.
const SLOWEST_START: Duration = Duration::from_secs(60);
const SLOWEST_TOKEN: Duration = Duration::from_millis(50);

/// How long a reply is read on once its client has left. Reading on costs money, so a stream that can be estimated
/// gets only a moment.
pub fn grace(quote: &Quote) -> Duration {
    if quote.streams && !quote.ceiling.defies_estimate {
        return STREAM_GRACE;
    }
    SLOWEST_START + SLOWEST_TOKEN.saturating_mul(quote.ceiling.output.try_into().unwrap_or(u32::MAX))
}

/// What `key` must hold for an attempt, or why its cost cannot be bounded.
pub fn demand(key: &Key, target: &Destination, quote: &Quote) -> Result<Demand, Error> {
    let (label, has_budget, counts_tokens) = (&target.label, key.has_budget(), key.has_token_limit());
    if quote.ceiling.is_background && (has_budget || counts_tokens) {
        let holder = key.title(key.allowance.budget.is_none() && key.allowance.tokens_per_minute.is_none());
        let message = format!(
            "{holder} has a budget or a token limit, and the proxy cannot count what a background job uses. \
             Leave `background` out of the request"
        );
        return Err(Error::new(ErrorKind::Permission, message));
    }
    let tokens = if counts_tokens { quote.estimated_input } else { 0 };
    let Some(tariff) = has_budget.then(|| target.tariff()).flatten() else { return Ok(Demand { tokens, amount: 0 }) };
    if let Some(why) = unmeasurable(tariff, label, quote) {
        return Err(Error::new(ErrorKind::Permission, format!("{} has a budget, and {why}", key.budget_holder())));
    }
    let terms = Terms { tier: quote.tier.as_deref(), options: &quote.surcharges };
    if let Some((table, term)) = tariff.unpriced(terms) {
        let message = format!(
            "{} has a budget, and `{term:.32}` has no price on {label}. Leave it out of the request, \
             or add its factor to `{table}` under [prices.\"{label}\"] in the proxy's config",
            key.budget_holder()
        );
        return Err(Error::new(ErrorKind::Permission, message));
    }
    Ok(Demand { tokens, amount: tariff.ceiling(&quote.ceiling, terms) })
}

/// Why the tariff cannot put a price on the request, if it cannot.
fn unmeasurable(tariff: &Tariff, label: &str, quote: &Quote) -> Option<String> {
    match measure(tariff, quote) {
        None => {
            let rate = match unit(quote) {
                None => "input",
                Some(Unit::Image) => "image",
                Some(Unit::Second) => "minute",
                Some(Unit::Character) => "characters",
                Some(Unit::Query) => "query",
            };
            Some(format!(
                "{label} has no price for this kind of request. Set `{rate}` under [prices.\"{label}\"] in the proxy's config"
            ))
        }
        Some(Measure::Tokens | Measure::Units) if quote.ceiling.units.is_some_and(|units| units.are_hidden) => Some(
            "the proxy would not learn how long this recording is. Upload it as `file`, with a `response_format` of \
             `verbose_json`, or of `json` for a transcription"
                .to_owned(),
        ),
        Some(_) => None,
    }
}

fn unit(quote: &Quote) -> Option<Unit> {
    quote.ceiling.units.map(|units| units.unit)
}

fn measure(tariff: &Tariff, quote: &Quote) -> Option<Measure> {
    tariff.measure(unit(quote))
}

/// What the provider probably bills beyond its counts. `silence` is the time before the first output, and `split`
/// divides a prompt into cached and fresh tokens.
pub fn estimate(
    ending: &Ending,
    quote: &Quote,
    has_budget: bool,
    silence: Duration,
    split: impl FnOnce(u64) -> Usage,
) -> Usage {
    let Ending { counts, fault, .. } = ending;
    if let Some(input) = counts.estimated_input {
        return Usage { input, ..Usage::default() };
    }
    let has_final_count = counts.is_final && counts.usage.is_some();
    if has_final_count || quote.ceiling.is_background || !is_billed(ending, quote.streams) {
        return Usage::default();
    }
    // Images and sound have tokens only where they are sold by them.
    let tariff = || ending.provenance.destination.tariff();
    if unit(quote).is_some() && tariff().and_then(|tariff| measure(tariff, quote)) != Some(Measure::Tokens) {
        return Usage::default();
    }
    let counted = counts.usage.unwrap_or_default();
    if is_charged_in_full(quote, has_budget) {
        let most = Usage { input: quote.ceiling.prompt, output: quote.ceiling.output, ..Usage::default() };
        return without(most, &counted);
    }
    let mut output = counts.estimated_output;
    if matches!(fault, Some(Fault::ClientLeft | Fault::Refused(_))) {
        // A model that has shown nothing is reasoning, or writing a whole reply.
        let unseen = if quote.streams { silence.saturating_sub(USUAL_LATENCY) } else { silence };
        let pace = TOKENS_A_SECOND * f64::from(quote.ceiling.candidates.max(1));
        output += (unseen.as_secs_f64() * pace) as u64;
    }
    let output = output.min(quote.ceiling.output);
    let prompt = if counted.prompt() == 0 { split(quote.estimated_input) } else { Usage::default() };
    Usage { output: output.saturating_sub(counted.output), ..prompt }
}

/// A provider that fails before any output does not bill; one that is abandoned does.
fn is_billed(Ending { progress, fault, .. }: &Ending, streams: bool) -> bool {
    match (progress, fault) {
        (Progress::Output, _) => true,
        (Progress::Unsent | Progress::Declined, _) => false,
        // A whole reply has been generated by the time that its status comes.
        (Progress::Accepted, Some(Fault::Transport(_))) if !streams => true,
        (_, Some(Fault::Transport(error))) => error.kind() == ErrorKind::Timeout,
        (_, Some(Fault::Provider(_) | Fault::DeadConnection(_))) => false,
        (_, Some(Fault::ClientLeft | Fault::Refused(_)) | None) => true,
    }
}

/// `None` if the attempt used nothing.
pub fn cost(attempt: &Attempt, ending: &Ending, quote: &Quote, has_budget: bool) -> Option<Cost> {
    let (target, mut usage) = (attempt.destination(), attempt.billed());
    let Counts { details, tier, .. } = &ending.counts;
    if quote.ceiling.is_background && usage == Usage::default() {
        return is_billed(ending, quote.streams).then_some(Cost::UNPRICED);
    }
    let units = used_units(ending, quote, has_budget);
    if usage == Usage::default() && units.is_none() {
        return None;
    }
    let Some(tariff) = target.tariff().filter(|tariff| measure(tariff, quote).is_some()) else {
        return Some(Cost::UNPRICED);
    };
    let terms = Terms { tier: tier.as_deref().or(quote.tier.as_deref()), options: &quote.surcharges };
    let basis = if attempt.estimated == Usage::default() { Basis::Listed } else { Basis::Estimated };
    let mut cost = Cost { amount: 0, basis };
    if let Some((unit, count, basis)) = units.filter(|_| measure(tariff, quote) == Some(Measure::Units)) {
        cost = cost + tariff.cost_of_units(unit, count) + Cost { amount: 0, basis };
    }
    for (model, part) in details.by_model.iter().filter(|(model, _)| !is_same_model(model, target)) {
        usage = without(usage, part);
        cost = cost + cost_of_other(target.tariff_of(model).as_ref(), tariff, *part, details);
    }
    Some(cost + tariff.cost(usage, details, terms))
}

/// Whether a request that goes uncounted is charged the most that it could have used. The client chooses how many
/// seconds fit into a file, and must not get round a budget by that.
fn is_charged_in_full(quote: &Quote, has_budget: bool) -> bool {
    has_budget && unit(quote) == Some(Unit::Second)
}

/// The provider's count, or else ours. `None` if none were used.
fn used_units(ending: &Ending, quote: &Quote, has_budget: bool) -> Option<(Unit, u64, Basis)> {
    let units = quote.ceiling.units?;
    let is_whole = ending.fault.is_none();
    let (count, is_sure) = match ending.counts.details.units {
        Some(0) => return None,
        Some(count) => (count, is_whole),
        None if !is_billed(ending, quote.streams) => return None,
        None if is_charged_in_full(quote, has_budget) => (units.most, false),
        None => (units.likely, is_whole && units.likely == units.most),
    };
    Some((units.unit, count, if is_sure { Basis::Listed } else { Basis::Estimated }))
}

/// Another model runs in the same place, but without the request's tier and speed.
fn cost_of_other(own: Option<&Tariff>, main: &Tariff, usage: Usage, details: &UsageDetails) -> Cost {
    let mut place = UsageDetails::default();
    place.geography.clone_from(&details.geography);
    match own {
        Some(tariff) => tariff.cost(usage, &place, Terms::default()),
        None => Cost { basis: Basis::Estimated, ..main.cost(usage, &place, Terms::default()) },
    }
}

/// A provider may add a date or a version to the name that it was asked for, or leave one off.
fn is_same_model(reported: &str, target: &Destination) -> bool {
    fn stem(name: &str) -> &str {
        let name = name.rsplit_once("anthropic.").map_or(name, |(_, name)| name);
        let suffixes = ["-20", "@", "-v1", "-latest"].iter().filter_map(|suffix| name.find(suffix));
        &name[..suffixes.min().unwrap_or(name.len())]
    }
    stem(reported).eq_ignore_ascii_case(stem(&target.target.model().name))
}

fn without(usage: Usage, part: &Usage) -> Usage {
    Usage {
        input: usage.input.saturating_sub(part.input),
        cache_read: usage.cache_read.saturating_sub(part.cache_read),
        cache_write_5m: usage.cache_write_5m.saturating_sub(part.cache_write_5m),
        cache_write_1h: usage.cache_write_1h.saturating_sub(part.cache_write_1h),
        output: usage.output.saturating_sub(part.output),
        reasoning: usage.reasoning,
    }
}

pub fn charge(accounts: &Accounts, caller: &Caller, attempt: &Attempt, now: impl FnOnce() -> Moment) {
    let Some(cost) = attempt.cost.filter(|_| accounts.are_stored() || caller.limited().is_some()) else { return };
    let (usage, now) = (attempt.billed(), now());
    let totals = Totals {
        requests: 1,
        unpriced_requests: (cost.basis == Basis::Unpriced).into(),
        input: usage.input,
        cache_read: usage.cache_read,
        cache_write: usage.cache_write(),
        output: usage.output,
        nano_usd: cost.amount,
        estimated_nano_usd: if cost.basis == Basis::Estimated { cost.amount } else { 0 },
    };
    let post = |account: &str, allowance: Option<&Allowance>, charge: Charge| {
        let account = accounts.get(account);
        if allowance.is_some_and(|allowance| allowance.tokens_per_minute.is_some()) {
            account.count_tokens(usage.input + usage.cache_write() + usage.output, now);
        }
        account.charge(&charge, now);
    };
    let (key, model) = (caller.key.as_deref(), &*attempt.destination().label);
    let (team, label) = (key.and_then(|key| key.team_entry.as_ref()), caller.person().map(|person| &person.in_reports));
    let own =
        Charge { team: caller.team().unwrap_or_default(), is_in_team_account: team.is_some(), model, label, totals };
    post(caller.name().unwrap_or_default(), key.map(|key| &key.allowance), own);
    if let Some(team) = team {
        post(&team.account, Some(&team.allowance), Charge { totals, ..Charge::default() });
    }
}
