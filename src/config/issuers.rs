//! The `[issuers]` tables.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{self, OneOrMany};
use super::{BudgetEntry, Problem, Quota, SecretSource, check_name};

/// The models, limits and budget apply to each person separately.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IssuerEntry {
    /// This is the `iss` claim of the tokens. Tolmach finds the signing keys from it by OpenID discovery.
    pub url: String,
    /// A token's `aud` claim must hold this value, or one of these.
    pub audience: OneOrMany,
    /// This claim labels a person in logs and reports. The person's identity is always the `sub` claim.
    pub name_claim: Option<String>,
    /// The first value of this claim that names a `[teams.NAME]` table is the person's team. Tolmach refuses a token
    /// that has no such value.
    pub team_claim: Option<String>,
    /// Everyone who signs in here belongs to this team. Set it in place of `team_claim`.
    pub team: Option<String>,
    /// A token must have each of these claims with the given value. Where a list is given, one of its values is enough.
    #[serde(default)]
    claims: BTreeMap<String, ClaimValue>,
    /// Tolmach reads the signing keys from this file, in place of discovery.
    pub jwks_file: Option<PathBuf>,
    /// Tolmach fetches the signing keys from this address, in place of discovery.
    pub jwks_url: Option<String>,
    /// Tolmach sends this bearer token when it fetches the signing keys, as Kubernetes needs.
    pub jwks_token: Option<SecretSource>,
    /// Tolmach trusts the certificate authorities in this PEM file for this issuer, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Tolmach fetches the signing keys again this often. It cannot be 0.
    #[serde(
        default = "usual_refresh",
        deserialize_with = "values::time_limit",
        serialize_with = "values::write_duration"
    )]
    #[schemars(with = "values::Time")]
    pub refresh: Duration,
    /// Each person may use only the `provider/model` targets that match these globs, after routing. If this is not set,
    /// every target is allowed.
    models: Option<OneOrMany>,
    /// Each person may send this many requests a minute.
    requests_per_minute: Option<NonZeroU64>,
    /// Each person may use this many tokens a minute. Cache reads do not count.
    tokens_per_minute: Option<NonZeroU64>,
    /// Each person may spend this much.
    budget: Option<BudgetEntry>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text in quotes, a list of texts, true or false")]
#[schemars(title = "text, list of text, true or false")]
enum ClaimValue {
    Text(OneOrMany),
    Bool(bool),
    /// What TOML makes of a name with dots that is not in quotes.
    Nested(BTreeMap<String, ClaimValue>),
}

fn usual_refresh() -> Duration {
    Duration::from_secs(300)
}

impl IssuerEntry {
    /// What its people's accounts are kept under. People type the URL with or without its last slash.
    pub fn identity(&self) -> &str {
        self.url.trim_end_matches('/')
    }

    pub fn quota(&self) -> Quota {
        let Self { requests_per_minute, tokens_per_minute, budget, .. } = *self;
        Quota { models: self.models.clone(), requests_per_minute, tokens_per_minute, budget }
    }

    /// Each claim's name, with the values of which it must have one.
    pub fn required_claims(&self) -> Vec<(String, Vec<String>)> {
        flatten("", &self.claims)
    }

    fn check(&self, has_teams: bool) -> Result<(), Problem> {
        if self.identity().is_empty() || self.url.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(Problem::at("url", "write the `iss` of the tokens, such as https://login.example.com"));
        }
        if let Some(issuer) = self.identity().strip_suffix("/.well-known/openid-configuration") {
            return Err(Problem::at(
                "url",
                format!("this is the discovery document; write the tokens' `iss`, {issuer}"),
            ));
        }
        if self.audience.as_slice().is_empty() || self.audience.as_slice().iter().any(String::is_empty) {
            return Err(Problem::at("audience", "write the `aud` of the tokens that are meant for this proxy"));
        }
        if self.jwks_file.is_some() && self.jwks_url.is_some() {
            return Err(Problem::at("jwks_url", "set either `jwks_file` or `jwks_url`"));
        }
        if self.team.is_some() && self.team_claim.is_some() {
            return Err(Problem::at("team", "set either `team` or `team_claim`"));
        }
        if self.team_claim.is_some() && !has_teams {
            return Err(Problem::at("team_claim", "every token would be refused; add a [teams.NAME] for each group"));
        }
        if let Some(team) = &self.team {
            check_name(team).map_err(|why| Problem::at("team", why))?;
        }
        if let Some((claim, _)) = self.required_claims().iter().find(|(_, values)| values.is_empty()) {
            return Err(Problem::at("claims", format!("no token can pass, as `{claim}` has no value")));
        }
        self.quota().check()
    }
}

fn flatten(prefix: &str, claims: &BTreeMap<String, ClaimValue>) -> Vec<(String, Vec<String>)> {
    let one = |(name, required): (&String, &ClaimValue)| match required {
        ClaimValue::Text(values) => vec![(format!("{prefix}{name}"), values.as_slice().to_vec())],
        ClaimValue::Bool(value) => vec![(format!("{prefix}{name}"), vec![value.to_string()])],
        ClaimValue::Nested(inner) if inner.is_empty() => vec![(format!("{prefix}{name}"), Vec::new())],
        ClaimValue::Nested(inner) => flatten(&format!("{prefix}{name}."), inner),
    };
    claims.iter().flat_map(one).collect()
}

/// A team's name in another letter case would be only a label, and so escape the team's budget.
pub(super) fn check_team(team: Option<&str>, teams: &BTreeMap<String, Quota>) -> Result<(), Problem> {
    let Some(team) = team.filter(|team| !teams.contains_key(*team)) else { return Ok(()) };
    match teams.keys().find(|name| name.eq_ignore_ascii_case(team)) {
        Some(name) => Err(Problem::at("team", format!("[teams] spells it `{name}`, and letter case counts"))),
        None => Ok(()),
    }
}

pub(super) fn check(issuers: &BTreeMap<String, IssuerEntry>, teams: &BTreeMap<String, Quota>) -> Result<(), Problem> {
    for (name, team) in teams {
        let table = format!("teams.{name}");
        check_name(name).map_err(|why| Problem::at(&table, why))?;
        team.check().map_err(|problem| problem.within(&table))?;
    }
    let mut names = BTreeMap::new();
    for (name, issuer) in issuers {
        let table = format!("issuers.{name}");
        check_name(name).map_err(|why| Problem::at(&table, why))?;
        issuer.check(!teams.is_empty()).map_err(|problem| problem.within(&table))?;
        check_team(issuer.team.as_deref(), teams).map_err(|problem| problem.within(&table))?;
        if let Some(other) = names.insert(issuer.identity(), name) {
            let why = format!("issuers.{other} has this URL too; write one table, with a list for `audience`");
            return Err(Problem::at(format!("{table}.url"), why));
        }
    }
    Ok(())
}
