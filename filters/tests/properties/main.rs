//! What holds of every conversation and every reply, checked on generated ones. The seeds are
//! fixed, and `EFFORT=100` tries a hundred times as many.

mod chains;
mod fields;
mod fuzzing;
mod generate;
mod hostile;
mod json;
mod reasoning;
mod repairs;
mod replies;
mod requests;
mod rules;
mod searches;

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::Value;
use tolmach_filters::{Context, Error, Translation};
use tolmach_oracle::pair::Pair;

use crate::generate::Generator;

fn effort() -> u64 {
    std::env::var("EFFORT").map_or(1, |effort| effort.parse().expect("EFFORT is a number"))
}

/// Checks `cases` seeds on each pair, and reports the first that fails on each.
fn for_cases(pairs: impl Iterator<Item = Pair>, cases: u64, check: impl Fn(Pair, &mut Generator)) {
    let mut failures = Vec::new();
    for (pair, first) in pairs.zip((0..).step_by(1_000_000)) {
        let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| check(pair, &mut Generator::new(seed)))).is_err();
        if let Some(seed) = (first..first + cases * effort()).find(fails) {
            eprintln!("that was {pair}, with the seed {seed}");
            failures.push(pair.to_string());
        }
    }
    assert!(failures.is_empty(), "it fails for {}", failures.join(", "));
}

/// The translation of a request that is not streamed, and its body.
fn send(pair: Pair, request: &Value, context: &Context<'_>) -> Result<(Translation, Value), Error> {
    let translation = pair.translate(request.to_string().as_bytes(), false, context)?;
    let body = tolmach_oracle::strict_json(&translation.request.body);
    Ok((translation, body))
}

/// Describes the case in hand, if a check fails while it is in scope.
struct Case<F: Fn() -> String>(F);

impl<F: Fn() -> String> Drop for Case<F> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the failing case: {}", self.0());
        }
    }
}
