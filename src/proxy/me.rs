//! `GET /tolmach/me`: who the proxy takes the caller for, and what they have left.

use http::{Method, request::Parts};
use serde_json::{Value, json};

use crate::access::{Caller, path_key};
use crate::accounting::{Allowance, Moment, usd};
use crate::gateway::Gateway;

/// An OpenAI SDK's base URL ends in `/v1`.
pub fn is_asked(request: &Parts) -> bool {
    request.method == Method::GET
        && matches!(path_key::split(request.uri.path()).1.trim_end_matches('/'), "/tolmach/me" | "/v1/tolmach/me")
}

pub async fn answer(gateway: &Gateway, caller: &Caller) -> Vec<u8> {
    let (key, person) = (caller.key.as_deref(), caller.person());
    let (account, allowance) = key.map_or(("", Allowance::default()), |key| (&key.name, key.allowance));
    let mut me = standing(gateway, account, &allowance, key.and_then(|key| key.model_globs())).await;
    me["name"] = json!(caller.label());
    me["team"] = json!(caller.team());
    me["issuer"] = json!(person.map(|person| &person.issuer));
    me["subject"] = json!(person.map(|person| &person.subject));
    me["expires"] = json!(key.and_then(|key| key.expires).map(|time| time.to_string()));
    me["team_limits"] = match key.and_then(|key| key.team_entry.as_ref()) {
        Some(team) => standing(gateway, &team.account, &team.allowance, team.model_globs()).await,
        None => Value::Null,
    };
    format!("{me:#}\n").into_bytes()
}

async fn standing(gateway: &Gateway, account: &str, allowance: &Allowance, models: Option<&[String]>) -> Value {
    let (standing, today) = (gateway.standing(account, allowance).await, Moment::now().day);
    let budget = standing.budget.map(|(budget, spent)| {
        json!({
            "usd": usd(budget.amount),
            "spent_usd": usd(spent),
            "per": budget.period.name(),
            "resets": format!("{}T00:00:00Z", budget.next_first_day(today)),
        })
    });
    json!({
        "models": models,
        "requests_per_minute": allowance.requests_per_minute,
        "requests_remaining": standing.requests.map(|rate| rate.remaining),
        "tokens_per_minute": allowance.tokens_per_minute,
        "tokens_remaining": standing.tokens.map(|rate| rate.remaining),
        "budget": budget,
    })
}
