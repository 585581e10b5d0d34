//! What a valid config probably does not mean.

use std::collections::BTreeSet;

use tolmach_filters::{ModelMap, Server};

use crate::access::Keyring;
use crate::config::{Config, Quota};
use crate::routing::Router;

const MAKERS: [&str; 2] = ["anthropic", "google"];

pub fn of(config: &Config, keys: &Keyring, router: &Router) -> Vec<String> {
    let mut warnings = idle_globs(config, router);
    warnings.extend(shadowed_routes(config));
    warnings.extend(joined_names(config));
    warnings.extend(idle_hosts(config));
    warnings.extend(idle_model_rules(config, router));
    warnings.extend(unpriced_targets(keys, router));
    warnings.extend(unlisted_teams(config));
    warnings.extend(empty_teams(config));
    warnings
}

/// Each with the name of its table.
fn quotas(config: &Config) -> impl Iterator<Item = (String, Quota)> {
    let keys = config.keys.iter().filter_map(|key| key.entry.as_ref());
    let keys = keys.map(|(name, key)| (format!("keys.{name}"), key.quota()));
    let teams = config.teams.iter().map(|(name, quota)| (format!("teams.{name}"), quota.clone()));
    keys.chain(teams).chain(config.issuers.iter().map(|(name, issuer)| (format!("issuers.{name}"), issuer.quota())))
}

/// Beside `[teams]`, a team that is only a label is probably a slip, and would escape its budget.
fn unlisted_teams(config: &Config) -> impl Iterator<Item = String> {
    let keys = config.keys.iter().filter_map(|key| key.entry.as_ref()).map(|(name, key)| ("keys", name, &key.team));
    let members = keys.chain(config.issuers.iter().map(|(name, issuer)| ("issuers", name, &issuer.team)));
    members.filter_map(|(tables, name, team)| {
        let team = team.as_ref().filter(|team| !config.teams.is_empty() && !config.teams.contains_key(*team))?;
        Some(format!("{tables}.{name}.team: [teams] has no `{team}`, so it is only a label, with no limits"))
    })
}

/// A team that nobody can be in, beside an issuer whose people have none, was probably meant for them.
fn empty_teams(config: &Config) -> Vec<String> {
    let any_team_is_open = config.issuers.values().any(|issuer| issuer.team_claim.is_some());
    let teamless = config.issuers.iter().find(|(_, issuer)| issuer.team.is_none());
    let Some((issuer, _)) = teamless.filter(|_| !any_team_is_open) else { return Vec::new() };
    let of_keys = config.keys.iter().filter_map(|key| key.entry.as_ref()).map(|(_, key)| &key.team);
    let named = BTreeSet::from_iter(of_keys.chain(config.issuers.values().map(|issuer| &issuer.team)).flatten());
    let warning = |team| {
        format!(
            "teams.{team}: it has no members; to put the people of issuers.{issuer} in it, set `team` or `team_claim` there"
        )
    };
    config.teams.keys().filter(|team| !named.contains(team)).map(warning).collect()
}

/// Why a glob such as `claude-*` matches no target: no provider's name starts as it does.
fn doubt_start_of(glob: &str, router: &Router) -> Option<String> {
    let start = glob.split(['*', '?']).next().filter(|start| !start.contains('/'))?.to_ascii_lowercase();
    let mut providers = router.providers.all().map(|provider| provider.name()).chain(["echo", "searxng"]);
    let is_known = providers.any(|name| name.to_ascii_lowercase().starts_with(&start));
    (!is_known).then(|| format!("targets are provider/model; write `*/{glob}`"))
}

fn idle_globs(config: &Config, router: &Router) -> Vec<String> {
    let mut globs = Vec::from_iter(config.prices.iter().map(|(glob, _)| ("prices".to_owned(), glob)));
    let quotas = Vec::from_iter(quotas(config));
    for (table, quota) in &quotas {
        globs.extend(quota.model_globs().unwrap_or_default().iter().map(|glob| (format!("{table}.models"), glob)));
    }
    let warning = |(place, glob): (String, &String)| {
        let is_searxng = glob.trim().starts_with("searxng/");
        let why = router.unknown_provider_in(glob.trim()).filter(|_| !is_searxng);
        let why = why.or_else(|| doubt_start_of(glob.trim(), router))?;
        Some(format!("{place}: `{glob}` matches nothing: {why}"))
    };
    globs.into_iter().filter_map(warning).collect()
}

fn shadowed_routes(config: &Config) -> Vec<String> {
    let (mut earlier, mut warnings) = (ModelMap::default(), Vec::new());
    for (index, route) in config.routes.iter().enumerate() {
        let patterns = route.names.as_slice();
        for glob in patterns.iter().filter(|pattern| pattern.contains(['*', '?'])) {
            if let Some(first) = earlier.first_glob(glob) {
                warnings.push(format!("routes[{index}]: `{glob}` is never used, as `{first}` comes first; move it up"));
            }
        }
        // A glob whose only wildcards are stars covers any glob whose text it matches.
        patterns.iter().filter(|pattern| !pattern.contains('?')).for_each(|pattern| earlier.insert(pattern, pattern));
    }
    warnings
}

/// A name may hold a comma, but a list was probably meant.
fn joined_names(config: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    for (index, route) in config.routes.iter().enumerate() {
        let patterns = route.names.as_slice().iter().map(|name| ("match", name));
        let targets = route.to.entries().into_iter().flatten().map(|name| ("to", name));
        for (key, name) in patterns.chain(targets).filter(|(_, name)| name.contains(',')) {
            warnings.push(format!(r#"routes[{index}].{key}: `{name}` is one name; for several, write ["a", "b"]"#));
        }
    }
    warnings
}

fn idle_hosts(config: &Config) -> impl Iterator<Item = String> {
    let idle = config.allowed_hosts.iter().enumerate().filter(|(_, host)| host.contains(['/', '*']));
    idle.map(|(index, _)| {
        format!("allowed_hosts[{index}]: it matches nothing; write a host, with no scheme, path or wildcard")
    })
}

fn idle_model_rules(config: &Config, router: &Router) -> Vec<String> {
    let is_provider = |name: &str| router.providers.all().any(|provider| provider.name().eq_ignore_ascii_case(name));
    let mut warnings = Vec::new();
    for (index, rule) in config.models.iter().enumerate() {
        for name in rule.provider_globs().filter(|name| !name.contains(['*', '?']) && !is_provider(name)) {
            warnings.push(format!("models[{index}].on.provider: there is no provider `{name}`"));
        }
        let split = rule.match_globs().filter_map(|glob| glob.split_once('/'));
        // A reseller's ids start with the maker, after whom a provider is often named.
        let is_maker = |name: &str| MAKERS.contains(&name) || Server::named(name).is_some();
        for (provider, model) in split.filter(|(start, _)| is_provider(start) && !is_maker(start)) {
            let fix = format!("write match = \"{model}\" and on.provider = \"{provider}\"");
            warnings.push(format!("models[{index}].match: a model's id has no provider in front; {fix}"));
        }
    }
    warnings
}

fn unpriced_targets(keys: &Keyring, router: &Router) -> BTreeSet<String> {
    if !keys.has_budgets() {
        return BTreeSet::new();
    }
    let unpriced = router.written_targets().filter(|target| target.tariff().is_none());
    let warnings = unpriced.filter_map(|target| {
        let (holder, label) = (keys.budget_holder_for(&target)?, &target.label);
        Some(format!("{label} has no price, so {holder} cannot use it; add [prices.\"{label}\"]"))
    });
    warnings.collect()
}
