//! Tells a caller what is left of their rate limits, in the headers that their SDK knows.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, request::Parts};
use jiff::Timestamp;
use pingora::http::RequestHeader;
use tolmach_filters::Protocol;

use super::{Caller, Key};
use crate::accounting::{Accounts, Moment, Rate};

/// The limit, what remains of it, and when it is whole again: for requests, and then for tokens.
type Names = [[HeaderName; 3]; 2];

static OPENAI: Names = [
    [
        HeaderName::from_static("x-ratelimit-limit-requests"),
        HeaderName::from_static("x-ratelimit-remaining-requests"),
        HeaderName::from_static("x-ratelimit-reset-requests"),
    ],
    [
        HeaderName::from_static("x-ratelimit-limit-tokens"),
        HeaderName::from_static("x-ratelimit-remaining-tokens"),
        HeaderName::from_static("x-ratelimit-reset-tokens"),
    ],
];
static ANTHROPIC: Names = [
    [
        HeaderName::from_static("anthropic-ratelimit-requests-limit"),
        HeaderName::from_static("anthropic-ratelimit-requests-remaining"),
        HeaderName::from_static("anthropic-ratelimit-requests-reset"),
    ],
    [
        HeaderName::from_static("anthropic-ratelimit-tokens-limit"),
        HeaderName::from_static("anthropic-ratelimit-tokens-remaining"),
        HeaderName::from_static("anthropic-ratelimit-tokens-reset"),
    ],
];

/// Marks a request whose caller has a rate limit.
#[derive(Clone)]
struct Limited {
    key: Arc<Key>,
    accounts: Arc<Accounts>,
    protocol: Protocol,
}

pub fn note(request: &mut RequestHeader, caller: &Caller, accounts: &Arc<Accounts>, protocol: Protocol) {
    if let Some(key) = caller.key.as_ref().filter(|key| key.limits().any(|(_, allowance)| allowance.has_rates())) {
        request.extensions_mut().insert(Limited { key: key.clone(), accounts: accounts.clone(), protocol });
    }
}

/// Of the caller's own limit and their team's, it gives the one with less left.
pub fn add(request: &Parts, reply: &mut HeaderMap) {
    let Some(Limited { key, accounts, protocol }) = request.extensions.get() else { return };
    let (now, mut tightest) = (Moment::now(), [None::<Rate>; 2]);
    for (account, allowance) in key.limits().filter(|(_, allowance)| allowance.has_rates()) {
        let standing = accounts.get(account).standing(allowance, now);
        for (so_far, rate) in tightest.iter_mut().zip([standing.requests, standing.tokens]) {
            *so_far = so_far.iter().copied().chain(rate).min_by_key(|rate| rate.remaining);
        }
    }
    // Google and Bedrock have no such headers, and other gateways use OpenAI's.
    let is_anthropic = *protocol == Protocol::Messages;
    for (names, rate) in if is_anthropic { &ANTHROPIC } else { &OPENAI }.iter().zip(tightest) {
        let Some(Rate { limit, remaining, reset_seconds }) = rate else { continue };
        let time = || Timestamp::from_second(now.second.saturating_add_unsigned(reset_seconds)).ok();
        let reset = match is_anthropic.then(time).flatten() {
            Some(time) => time.to_string(),
            None => [itoa::Buffer::new().format(reset_seconds), "s"].concat(),
        };
        let values = [limit.into(), remaining.into()].into_iter().chain(HeaderValue::try_from(reset));
        reply.extend(names.iter().cloned().zip(values));
    }
}
