//! One issuer: the checks that its tokens must pass, and who their bearers are.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind as Failed;
use jsonwebtoken::{Algorithm, Validation};
use serde_json::Value;
use tolmach_filters::{Error, ErrorKind};

use super::claims::Claims;
use super::key_set::KeySet;
use super::signing_keys::{PAUSE, SigningKeys};
use super::token::{Token, excerpt, refusal};
use crate::access::models::Models;
use crate::access::team::Teams;
use crate::access::{Key, Person};
use crate::accounting::{Allowance, person_account};
use crate::config::{Inputs, IssuerEntry, Problem};
use crate::providers::Network;

/// OpenID Connect's own limit.
const LONGEST_SUBJECT: usize = 255;
/// A new token works at once although its issuer's clock is so far ahead.
const CLOCK_SKEW_SECONDS: u64 = 60;

pub struct Issuer {
    pub name: Arc<str>,
    /// With no slash at its end.
    pub url: String,
    pub keys: Arc<SigningKeys>,
    /// A config that was refused for some other reason no longer has it.
    pub is_removed: AtomicBool,
    validation: Validation,
    required_claims: Vec<(String, Vec<String>)>,
    name_claim: Option<String>,
    team_claim: Option<String>,
    team: String,
    pub allowance: Allowance,
    pub(in crate::access) models: Option<Arc<Models>>,
    series: Arc<str>,
}

/// Why a token did not pass.
enum Failure {
    /// Newer keys might pass it.
    NotSigned(Error),
    Final(Error),
}

impl Issuer {
    pub fn new(name: &str, entry: &IssuerEntry, network: &Network, inputs: &mut Inputs) -> Result<Self, Problem> {
        let (table, url, quota) = (format!("issuers.{name}"), entry.identity(), entry.quota());
        let keys = SigningKeys::new(&table, entry, network, inputs).map_err(|problem| problem.within(&table))?;
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        validation.set_issuer(&[url, &format!("{url}/"), &entry.url]);
        validation.set_audience(entry.audience.as_slice());
        // `exp` is checked as a key's expiry is: on every request, and with no leeway.
        validation.validate_exp = false;
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_SECONDS;
        Ok(Self {
            name: name.into(),
            url: url.to_owned(),
            keys: keys.into(),
            is_removed: false.into(),
            validation,
            required_claims: entry.required_claims(),
            name_claim: entry.name_claim.clone(),
            team_claim: entry.team_claim.clone(),
            team: entry.team.clone().unwrap_or_default(),
            allowance: Allowance::of(&quota),
            models: quota.model_globs().map(|globs| Models::new(globs).into()),
            series: format!("issuer:{name}").into(),
        })
    }

    /// Returns its bearer, and the keys that vouch for it.
    pub async fn verify(&self, token: &Token<'_>, teams: &Teams) -> Result<(Key, Arc<KeySet>), Error> {
        self.keys.watch();
        let mut keys = self.keys.current();
        let mut checked = self.check(token, keys.as_ref());
        if let Err(Failure::NotSigned(_)) = checked
            && let Some(newer) = self.keys.renew(keys.as_ref()).await
        {
            keys = Some(newer);
            checked = self.check(token, keys.as_ref());
        }
        let (claims, keys) = checked.map_err(|(Failure::NotSigned(error) | Failure::Final(error))| error)?;
        Ok((self.bearer(&claims, teams)?, keys))
    }

    fn check(&self, token: &Token, keys: Option<&Arc<KeySet>>) -> Result<(Claims, Arc<KeySet>), Failure> {
        let name = &self.name;
        let Some(keys) = keys else {
            // Not a 401, on which a client would throw a good token away.
            let message = format!("the proxy cannot fetch the signing keys of the issuer `{name}`; its log says why");
            let error = Error::new(ErrorKind::Overloaded, message).with_status(503).with_retry_after(PAUSE);
            return Err(Failure::NotSigned(error));
        };
        let mut validation = self.validation.clone();
        validation.algorithms = vec![token.algorithm];
        for key in keys.candidates(token) {
            match jsonwebtoken::decode(token.text, key, &validation) {
                Ok(decoded) => return Ok((decoded.claims, keys.clone())),
                Err(error) if matches!(error.kind(), Failed::InvalidSignature) => {}
                Err(error) => return Err(Failure::Final(refusal(self.explain(error.kind())))),
            }
        }
        let message = if !keys.knows(token) {
            let id = excerpt(token.key_id.as_deref().unwrap_or_default());
            format!("the token's signature is by an unknown key: the issuer `{name}` has no key id `{id}`")
        } else if keys.candidates(token).next().is_none() {
            format!("the token's algorithm {:?} is not that of its signing key", token.algorithm)
        } else {
            format!("the token's signature is not that of the issuer `{name}`")
        };
        Err(Failure::NotSigned(refusal(message)))
    }

    fn explain(&self, failed: &Failed) -> String {
        match failed {
            Failed::InvalidAudience => {
                format!("the token's audience (`aud`) is not one that this proxy takes from the issuer `{}`", self.name)
            }
            Failed::InvalidIssuer => format!("the token's issuer (`iss`) is not {}", self.url),
            Failed::ImmatureSignature => "the token is not valid yet: its `nbf` is in the future".into(),
            Failed::MissingRequiredClaim(claim) | Failed::InvalidClaimFormat(claim) => {
                let meaning = match claim.as_str() {
                    "aud" => "audience",
                    "exp" => "expiry",
                    "sub" => "subject",
                    _ => "claim",
                };
                format!("the token's {meaning} (`{claim}`) is missing or malformed")
            }
            _ => "the token's header or signature is malformed".into(),
        }
    }

    fn bearer(&self, claims: &Claims, teams: &Teams) -> Result<Key, Error> {
        let seconds = claims.get("exp").and_then(Value::as_f64).unwrap_or_default();
        let expires = Timestamp::from_second(seconds as i64).unwrap_or(Timestamp::MAX);
        if expires <= Timestamp::now() {
            return Err(refusal(format!("the token expired at {expires}")));
        }
        let subject = claims.text("sub").unwrap_or_default();
        if !(1..=LONGEST_SUBJECT).contains(&subject.len()) || subject.contains(char::is_control) {
            return Err(refusal(format!("the token's subject (`sub`) must be 1 to {LONGEST_SUBJECT} printable bytes")));
        }
        for (claim, wanted) in &self.required_claims {
            if !claims.values(claim).iter().any(|value| wanted.contains(value)) {
                let message = match claims.get(claim) {
                    Some(_) => format!("the token's claim `{claim}` lacks the value that this proxy asks for"),
                    None => format!("the token has no claim `{claim}`, which this proxy asks for"),
                };
                return Err(Error::new(ErrorKind::Permission, message));
            }
        }
        let team = self.team_of(claims, teams)?;
        Ok(Key {
            name: person_account(&self.url, subject),
            team_entry: teams.get(&team).cloned(),
            team: team.into(),
            allowance: self.allowance,
            expires: Some(expires),
            person: Some(self.person(claims, subject)),
            models: self.models.clone(),
        })
    }

    fn team_of(&self, claims: &Claims, teams: &Teams) -> Result<String, Error> {
        let Some(claim) = &self.team_claim else { return Ok(self.team.clone()) };
        let team = claims.values(claim).into_iter().find(|value| teams.contains_key(value));
        let message = || match claims.get(claim) {
            Some(_) => format!("the token's claim `{claim}` names no team that this proxy serves"),
            None => format!("the token has no claim `{claim}`, so it names no team"),
        };
        team.ok_or_else(|| Error::new(ErrorKind::Permission, message()))
    }

    fn person(&self, claims: &Claims, subject: &str) -> Person {
        let name = self.name_claim.as_ref().and_then(|claim| claims.values(claim).into_iter().next());
        let name = name.map(|name| excerpt(&name)).filter(|name| !name.is_empty());
        let identity = format!("{}:{subject}", self.name);
        Person {
            issuer: self.name.clone(),
            subject: subject.into(),
            in_reports: name.as_ref().map_or(identity.clone(), |name| format!("{name} ({identity})")).into(),
            label: name.unwrap_or_else(|| excerpt(subject)).into(),
            series: self.series.clone(),
        }
    }
}
