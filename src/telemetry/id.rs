//! The id of a request, and the random numbers that it and the ids of spans are made from.

use std::cell::RefCell;
use std::fmt;

use fastrand::Rng;
use http::{HeaderMap, HeaderName, HeaderValue};
use tolmach_filters::{Error, Protocol};

const HEADER: HeaderName = HeaderName::from_static("x-tolmach-request-id");
const AWS_HEADER: HeaderName = HeaderName::from_static("x-amzn-requestid");
const LENGTH: usize = 20;
/// Clients search an error's text for statuses such as `429`, and for words. An id of consonants holds neither.
const LETTERS: &[u8; 16] = b"bcdfghjkmnpqrvwz";

thread_local! {
    static RANDOM: RefCell<Rng> = RefCell::new(getrandom::u64().map_or_else(|_| Rng::new(), Rng::with_seed));
}

/// Quick, and different on every replica. It is not fit for a secret.
pub(super) fn random() -> u64 {
    RANDOM.with_borrow_mut(|random| random.u64(1..))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RequestId([u8; LENGTH]);

impl RequestId {
    pub fn fresh() -> Self {
        let bits = u128::from(random()) << 64 | u128::from(random());
        Self(std::array::from_fn(|place| LETTERS[(bits >> (4 * place)) as usize % LETTERS.len()]))
    }

    /// The first id in a text, such as an error or a log line.
    pub fn quoted_in(text: &str) -> Option<&str> {
        let is_id = |word: &&str| word.len() == LENGTH && word.bytes().all(|letter| LETTERS.contains(&letter));
        text.split(|letter: char| !letter.is_ascii_alphanumeric()).find(is_id)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    pub fn add_to(&self, headers: &mut HeaderMap, protocol: Protocol) {
        if let Ok(value) = HeaderValue::from_bytes(&self.0) {
            // Bedrock always gives one, so apps read it without checking. The provider's own takes its place.
            if matches!(protocol, Protocol::Converse | Protocol::Invoke) {
                headers.entry(AWS_HEADER).or_insert_with(|| value.clone());
            }
            headers.insert(HEADER, value);
        }
    }

    /// The error as the client gets it. Most programs show an error's text and none of its headers.
    pub fn mark(&self, error: &Error) -> Error {
        error.clone().with_note(&format!("(Tolmach request id: {self})"))
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn ids_differ_within_and_between_threads() {
        let make = || Vec::from_iter((0..5000).map(|_| RequestId::fresh()));
        let threads = [(); 4].map(|()| std::thread::spawn(make));
        let ids: HashSet<_> = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
        assert_eq!(ids.len(), 20_000);
    }
}
